//! Whatever breaks, the target goes on, the monitor says what happened, and the recording opens.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use heaptop::model::Kind;
use ipc_channel::ipc::{
    IpcBytesReceiver, IpcBytesSender, IpcOneShotServer, IpcSender, bytes_channel,
};
use rustix::process::{Pid, Resource, Rlimit, Signal, geteuid, prlimit};

use crate::support::crowd::Crowd;
use crate::support::program::Program;
use crate::support::pty::{self, Pty};
use crate::support::{HEAPTOP, Recorder, demo, error_of, heaptop, records, stdout_of, until};

type Ends = (IpcBytesSender, IpcBytesReceiver);

/// Each record is of megabytes, and takes a hundred pieces.
const LARGE: Crowd = Crowd {
    classes: 20_000,
    changing: 20_000,
    per_second: 1000,
};

/// As `docs/protocol.md` has it.
fn socket_of(pid: &str) -> PathBuf {
    let namespace = std::fs::metadata(format!("/proc/{pid}/ns/pid"))
        .unwrap()
        .ino();
    let started = procfs::process::Process::new(pid.parse().unwrap())
        .unwrap()
        .stat()
        .unwrap()
        .starttime;
    format!(
        "/tmp/heaptop-{}/{namespace}-{pid}-{started}",
        geteuid().as_raw()
    )
    .into()
}

fn greet(connection: &mut UnixStream, protocol: u32, server: Option<&str>) {
    let mut body = minicbor::Encoder::new(Vec::new());
    body.map(2)
        .unwrap()
        .encode(0)
        .unwrap()
        .encode(protocol)
        .unwrap()
        .encode(1)
        .unwrap()
        .encode(server)
        .unwrap();
    let body = body.into_writer();
    connection
        .write_all(&[&(body.len() as u16).to_le_bytes()[..], &body].concat())
        .unwrap();
}

fn greeting(connection: &mut UnixStream) -> Vec<u8> {
    let mut length = [0; 2];
    connection.read_exact(&mut length).unwrap();
    let mut body = vec![0; u16::from_le_bytes(length).into()];
    connection.read_exact(&mut body).unwrap();
    body
}

/// Calls as a monitor of a later release, and gives the server that the target offers.
fn call(target: &Program) -> (UnixStream, String) {
    let mut connection = UnixStream::connect(socket_of(&target.pid())).unwrap();
    greet(&mut connection, 99, None);
    let body = greeting(&mut connection);
    let mut fields = minicbor::Decoder::new(&body);
    fields.map().unwrap();
    assert_eq!(
        [
            fields.u32().unwrap(),
            fields.u32().unwrap(),
            fields.u32().unwrap()
        ],
        [0, 1, 1]
    );
    (connection, fields.str().unwrap().into())
}

#[track_caller]
fn check_is_served(target: &Program) {
    Recorder::start(target, &[]).until("a collection", |record| record.kind == Kind::Minor);
    let is_idle = || {
        target
            .threads_of_ours()
            .iter()
            .all(|name| !name.contains("-se"))
    };
    until("its threads for monitors to end", || {
        is_idle().then_some(())
    });
}

pub fn a_target_outlives_monitors_that_are_newer_silent_or_garbled() {
    let target = demo("steady");
    let (mut connection, _) = call(&target);
    connection.write_all(&[1]).unwrap();

    let (mut connection, server) = call(&target);
    let (their_messages, messages) = bytes_channel().unwrap();
    let (requests, their_requests) = bytes_channel().unwrap();
    IpcSender::<Ends>::connect(server)
        .unwrap()
        .send((their_messages, their_requests))
        .unwrap();
    connection.write_all(&[1]).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    for length in 1..200 {
        requests
            .send(&Vec::from_iter((0..length).map(|_| random.u8(..))))
            .unwrap();
    }
    for _ in 0..5 {
        drop(messages.recv().unwrap());
    }
    drop((messages, requests));
    check_is_served(&target);
}

/// This process plays the target.
pub fn a_monitor_names_a_target_that_is_newer_or_garbled() {
    let pid = std::process::id().to_string();
    let folder = tempfile::tempdir().unwrap();
    let socket = socket_of(&pid);
    let _ = std::fs::DirBuilder::new()
        .mode(0o700)
        .create(socket.parent().unwrap());
    let listener = UnixListener::bind(&socket).unwrap();
    let said = |name: &str, serve: &dyn Fn(UnixStream)| {
        let mut record = heaptop(&["record", &pid, "-o", name]);
        let monitor = record
            .current_dir(&folder)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut connection = listener.accept().unwrap().0;
        greeting(&mut connection);
        serve(connection);
        String::from_utf8(monitor.wait_with_output().unwrap().stderr).unwrap()
    };
    let newer = said("newer", &|mut connection| greet(&mut connection, 2, None));
    let garbled = said("garbled", &|mut connection| {
        let (server, name) = IpcOneShotServer::<Ends>::new().unwrap();
        std::fs::set_permissions(
            Path::new(&name).parent().unwrap(),
            std::os::unix::fs::PermissionsExt::from_mode(0o700),
        )
        .unwrap();
        greet(&mut connection, 1, Some(&name));
        let (_, (messages, _requests)) = server.accept().unwrap();
        connection.read_exact(&mut [0]).unwrap();
        let of_a_later_release = minicbor::to_vec(BTreeMap::from([(99, "new")])).unwrap();
        messages
            .send(&[&[0], &of_a_later_release[..]].concat())
            .unwrap();
        messages.send(b"\0\xa1\x01\xff garbage").unwrap();
    });
    std::fs::remove_file(socket).unwrap();
    assert!(
        newer.contains("it needs a heaptop with protocol 2"),
        "{newer}"
    );
    assert!(
        garbled.contains("the target sent what cannot be read"),
        "{garbled}"
    );
}

pub fn either_side_can_be_killed_within_a_large_record() {
    let mut target = LARGE.start();
    let [mut first, mut second] = [(); 2].map(|()| Recorder::start(&target, &[]));
    // A stopped reader leaves the target waiting in the middle of the next record.
    for it in &[&first, &second] {
        it.program.signal(Signal::STOP);
    }
    target.say("4");
    for _ in 0..4 {
        drop(target.line());
    }
    Recorder::start(&target, &[]).until("the last collection", |record| record.collections == 5);
    first.program.signal(Signal::KILL);
    first.program.wait();
    assert!(target.ask("1").starts_with("6 "));

    target.signal(Signal::KILL);
    second.program.signal(Signal::CONT);
    for all in [records(&first.path), second.finish()] {
        assert!(!all.is_empty());
        for record in all {
            let is_of_it = |objects| objects == record.collections;
            assert_eq!(record.classes.len(), 20_000);
            assert!(
                record
                    .classes
                    .iter()
                    .all(|class| is_of_it(class.live.unwrap().objects)),
                "none is a part"
            );
        }
    }
}

pub fn a_stopped_target_is_called_silent_and_a_closed_terminal_ends_the_monitor() {
    let target = demo("steady");
    let folder = tempfile::tempdir().unwrap();
    let screen = Pty::heaptop(folder.path(), &[&target.pid(), "--record=kept"]);
    screen.shows(&["LIVE", "minor"]);
    target.signal(Signal::STOP);
    screen.shows(&["SILENT"]);
    target.signal(Signal::CONT);
    screen.shows(&["LIVE"]);
    drop(screen);

    // Under nohup no signal comes, and only reads and writes fail.
    let line = format!(
        "trap '' HUP; '{HEAPTOP}' {} --record=hung; touch ended",
        target.pid()
    );
    let mut terminal = Program::start(
        Command::new("script")
            .args(["-qc", &line, "/dev/null"])
            .current_dir(&folder)
            .env("SHELL", "/bin/sh"),
    );
    until("a record", || records(&folder.path().join("hung")).pop());
    terminal.signal(Signal::KILL);
    terminal.wait();
    until("the monitor to end", || {
        folder.path().join("ended").exists().then_some(())
    });
    for name in ["kept", "hung"] {
        stdout_of(heaptop(&["report", name]).current_dir(&folder));
    }
    check_is_served(&target);
}

pub fn a_closed_terminal_is_a_clean_exit() {
    let target = demo("churn");
    let folder = tempfile::tempdir().unwrap();
    let watch = format!("exec '{HEAPTOP}' {}", target.pid());
    // With no controlling terminal no signal comes, and only reads and writes fail.
    for is_controlling in [true, false] {
        for (line, text) in [
            (watch.clone(), "LIVE"),
            (format!("exec '{HEAPTOP}'"), "demo"),
        ] {
            let code = pty::exit_code_once_closed(folder.path(), &line, is_controlling, text);
            assert_eq!(code, 0, "{line}, controlling: {is_controlling}");
        }
    }
}

pub fn a_lack_of_descriptors_or_of_a_tmpdir_is_named_and_passes() {
    let target = demo("steady");
    let pid = Pid::from_raw(target.pid().parse().unwrap());
    let record = ["record", "--duration=1ms", "-o", "/dev/null", &target.pid()];
    let usual = rustix::process::getrlimit(Resource::Nofile);
    // Its threads for monitors count only their own.
    for limit in 5..12 {
        prlimit(
            pid,
            Resource::Nofile,
            Rlimit {
                current: Some(limit),
                ..usual
            },
        )
        .unwrap();
        let message = error_of(&mut heaptop(&record));
        assert!(message.contains("cannot connect to process"), "{message}");
    }
    prlimit(pid, Resource::Nofile, usual).unwrap();
    check_is_served(&target);

    let outcomes = (4..20).map(|limit| {
        let output = Command::new("prlimit")
            .arg(format!("--nofile={limit}"))
            .arg(HEAPTOP)
            .args(record)
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.success() || said.contains("open files"),
            "with {limit}: {said}"
        );
        output.status.code().unwrap()
    });
    assert_eq!(
        Vec::from_iter(std::collections::BTreeSet::from_iter(outcomes)),
        [0, 2]
    );
    check_is_served(&target);

    let mut homeless = Program::start(heaptop(&["demo", "--headless"]).env("TMPDIR", "/no/such"));
    homeless.line();
    assert!(
        error_of(&mut heaptop(&[
            "record",
            "-o",
            "/dev/null",
            &homeless.pid()
        ]))
        .contains("its TMPDIR")
    );
}

pub fn a_reused_pid_is_another_process() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"
        again() { echo $((pid - 1)) > /proc/sys/kernel/ns_last_pid; }
        mkfifo said; exec 3<> said
        "$0" demo --headless >&3 & pid=$!; read line <&3
        "$0" record $pid -o first 2>&1 & recorder=$!
        until "$0" report first > /dev/null 2>&1; do sleep 0.05; done
        kill -STOP $recorder; kill -9 $pid; wait $pid; sleep 0.02
        again; sleep 90 & [ $! = $pid ] || exit 9
        kill -CONT $recorder; wait $recorder
        "$0" record $pid -o none 2>&1; kill -9 $pid; wait $pid
        again; "$0" demo --headless >&3 & [ $! = $pid ] || exit 9; read line <&3
        "$0" record $pid -o second --duration 1s 2> /dev/null"#;
    let mut apart = Command::new("unshare");
    let said = stdout_of(
        apart
            .args([
                "-pf",
                "--mount-proc",
                "--kill-child",
                "sh",
                "-c",
                script,
                HEAPTOP,
            ])
            .current_dir(&folder),
    );
    assert!(
        said.contains("the process has exited")
            && said.contains("(sleep) is not a supported runtime"),
        "{said}"
    );
    assert!(!records(&folder.path().join("second")).is_empty());
    let joined = error_of(heaptop(&["report", "first", "second"]).current_dir(&folder));
    assert!(joined.contains("not parts of one watch"), "{joined}");
}
