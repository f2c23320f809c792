//! Python as people run it: from a venv, through scripts, and under gunicorn.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use heaptop::Recording;
use heaptop::model::Kind;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::support::holders::{line_with, own_frame};
use crate::support::program::Program;
use crate::support::python::PROGRAMS;
use crate::support::tool::Tool;
use crate::support::{
    Recorder, TIMEOUT, class, heaptop, json_of, listed, records, stdout_of, until,
};

pub fn a_started_program_is_watched_from_its_first_line(python: &Tool) {
    let folder = tempfile::tempdir().unwrap();
    stdout_of(
        python
            .command(&["-m", "venv", "--copies", "--without-pip"])
            .arg(folder.path()),
    );
    let in_venv = folder.path().join("bin/python").display().to_string();
    let script = format!("{in_venv} planted.py; exit $?");
    let ways = [
        &[&*in_venv, "-I", "-S", "planted.py"][..],
        &[&in_venv, "-B", "-m", "planted"],
        &["sh", "-c", &script],
    ];
    for (at, words) in ways.into_iter().enumerate() {
        let path = folder.path().join(format!("{at}.heaptop"));
        let mut record = heaptop(&["record", "--exact", "-o"]);
        let mut record = Program::ready(
            record
                .arg(&path)
                .arg("--")
                .args(words)
                .current_dir(PROGRAMS),
        );
        assert_eq!(
            record.ask("import os; answer = {'LD_PRELOAD', 'HEAPTOP_PYTHON'} & set(os.environ)"),
            "set()"
        );
        record.say("drop(1_000); sys.exit(5)");
        assert_eq!(record.wait().code(), Some(5));
        let all = records(&path);
        assert!(all[0].kind == Kind::Census && class(&all[0], "__main__.Early").is_none());
        let allocated = |name| {
            class(all.last().unwrap(), name)
                .unwrap()
                .allocated
                .unwrap()
                .objects
        };
        assert_eq!(
            ["__main__.Early", "__main__.Brief"].map(allocated),
            [50_000, 1_000]
        );
    }
}

struct Server(Program);

impl Drop for Server {
    fn drop(&mut self) {
        let group = Pid::from_raw(self.0.pid().parse().unwrap()).unwrap();
        let _ = kill_process_group(group, Signal::KILL);
    }
}

pub fn a_leak_in_a_flask_worker_is_named(python: &Tool) {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("shop.sock");
    let mut gunicorn: Command =
        python.command(&["-B", "-m", "gunicorn", "--workers=2", "shop:app"]);
    gunicorn
        .arg(format!("--bind=unix:{}", socket.display()))
        .env("HOME", folder.path());
    let server = Server(Program::start(
        gunicorn.current_dir(PROGRAMS).process_group(0),
    ));
    // One worker can win every race to accept. While it waits for the first request, the other
    // must take the second.
    let check_out_at_both = || {
        let connect = || UnixStream::connect(&socket).ok();
        let (first, second) = (connect()?, connect()?);
        for mut stream in [second, first] {
            let mut reply = String::new();
            stream.write_all(b"GET /checkout HTTP/1.0\r\n\r\n").unwrap();
            stream.read_to_string(&mut reply).unwrap();
            assert!(reply.contains(r#"{"receipts":200}"#), "{reply}");
        }
        Some(())
    };
    until("the server", check_out_at_both);
    let workers = until("the workers to be listed", || {
        let all = json_of(&mut heaptop(&["ps", "--json"]));
        let role = format!("worker of {}", server.0.pid());
        let workers = Vec::from_iter(
            all.as_array()
                .unwrap()
                .iter()
                .filter(|row| row["role"] == role),
        );
        listed(&server.0).filter(|row| row["role"] == "master" && row["name"] == "gunicorn")?;
        (workers.len() == 2)
            .then(|| Vec::from_iter(workers.iter().map(|row| row["pid"].as_u64().unwrap())))
    });

    let recorder = Recorder::start(&server.0, &[]);
    let finding = until("the leak to be named in both workers", || {
        for _ in 0..30 {
            check_out_at_both().unwrap();
        }
        let finding = recorder.report()["findings"][0].clone();
        let pids = finding["pids"].as_array()?;
        let has_both = workers.iter().all(|&pid| pids.contains(&pid.into()));
        (has_both && finding["frames"].is_array()).then_some(finding)
    });
    let line = line_with(include_str!("../python/shop.py"), "# checkout");
    assert!(
        own_frame(&finding)
            .unwrap()
            .ends_with(&format!("shop.py:{line})")),
        "{finding}"
    );
}

/// Debian's uWSGI, which by default never releases the GIL.
fn uwsgi(port: u16) -> Command {
    let mut uwsgi = Command::new("uwsgi_python3");
    uwsgi.args([
        "--master",
        "--processes=1",
        "--max-requests=3",
        "--min-worker-lifetime=0",
        "--die-on-term",
        "--no-orphans",
    ]);
    uwsgi.arg(format!("--http-socket=127.0.0.1:{port}"));
    uwsgi.arg("--eval=def application(_, start): start('200 OK', []); return [b'served']");
    uwsgi
}

fn is_served(port: u16) -> Option<()> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    assert!(std::io::read_to_string(stream).unwrap().ends_with("served"));
    Some(())
}

pub fn the_workers_of_uwsgi_go_on_being_replaced() {
    let free_port = || {
        TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port()
    };
    let serve_through_respawns = |port| {
        for _ in 0..7 {
            until("an answer", || is_served(port));
        }
    };
    let port = free_port();
    let mut master = Program::start(&mut uwsgi(port));
    until("an answer", || is_served(port));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("attached.heaptop");
    let _recorder = Program::start(heaptop(&["record", &master.pid(), "-o"]).arg(&path));
    let first = until("a worker to be watched", || {
        Recording::open(&path).ok()?.description().pid
    });
    assert_eq!(master.children(), [first.to_string()]);
    until("a later worker to be watched", || {
        until("an answer", || is_served(port));
        // An idle worker keeps the GIL, so its agent gets a turn only during a request.
        std::thread::sleep(Duration::from_secs(1));
        records(&path)
            .iter()
            .any(|record| record.heap != 0)
            .then_some(())
    });
    assert!(master.threads_of_ours().is_empty());
    serve_through_respawns(port);
    master.signal(Signal::TERM);
    assert!(master.wait().success());

    // Started by heaptop, it is a worker that is watched.
    let port = free_port();
    let folder = tempfile::tempdir().unwrap();
    let command = uwsgi(port);
    let path = folder.path().join("uwsgi.heaptop");
    let mut record = heaptop(&["record", "-o"]);
    let mut record = Program::start(
        record
            .arg(&path)
            .arg("--")
            .arg(command.get_program())
            .args(command.get_args()),
    );
    let watched = until("a worker to be watched", || {
        Recording::open(&path).ok()?.description().pid
    });
    let master = record.children().remove(0);
    assert_ne!(watched.to_string(), master);
    serve_through_respawns(port);
    kill_process(
        Pid::from_raw(master.parse().unwrap()).unwrap(),
        Signal::TERM,
    )
    .unwrap();
    assert!(record.wait().success());
}
