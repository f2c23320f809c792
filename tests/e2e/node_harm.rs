//! A Node process is the same with heaptop as without, and its inspector is never left open.

use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use heaptop::model::{Kind, Record};
use rustix::process::Signal;

use crate::jvm_harm::repeats;
use crate::support::node::{PROGRAMS, command, start};
use crate::support::program::{Program, ports, state};
use crate::support::sandbox::{heaptop_without_ptrace, wrapped};
use crate::support::tool::Tool;
use crate::support::{Recorder, error_of, heaptop, json_of, objects, own_pause, records, until};

/// Makes a heaptop command. That which may not trace goes through the inspector.
type Monitor = fn(&[&str]) -> Command;

fn record_by(monitor: Monitor, program: &Program) -> Command {
    monitor(&["record", "-o", "/dev/null", &program.pid()])
}

fn record(program: &Program) -> Command {
    record_by(heaptop_without_ptrace, program)
}

fn recorder_by(monitor: Monitor, program: &Program) -> Recorder {
    Recorder::run(&mut monitor(&["record", &program.pid()]))
}

/// A helper may still be on its way to the process, so this waits for that to end too.
fn wait_until_closed(program: &Program, expected: &[u16]) {
    let words = ["heaptop", "load-into-node", &program.pid()];
    let is_helper =
        |other: procfs::process::Process| other.cmdline().is_ok_and(|line| line == words);
    until("the helper to end", || {
        (!procfs::process::all_processes()
            .unwrap()
            .flatten()
            .any(is_helper))
        .then_some(())
    });
    until("the inspector to close", || {
        (program.ports() == expected).then_some(())
    });
}

pub fn killed_monitors_leave_no_thread(node: &Tool) {
    kill_monitors(node, heaptop);
}

pub fn killed_monitors_leave_no_port_and_no_thread(node: &Tool) {
    kill_monitors(node, heaptop_without_ptrace);
}

fn kill_monitors(node: &Tool, monitor: Monitor) {
    let mut program = start(node, "shop.js steady 20000");
    let ports = program.ports();
    let mut random = fastrand::Rng::with_seed(3);
    let mut descriptors = Vec::new();
    for cycle in 0..repeats(20) {
        if cycle % 2 == 0 {
            let _killed = Program::start(&mut record_by(monitor, &program));
            std::thread::sleep(Duration::from_micros(random.u64(..80_000)));
        }
        // The killed one's helper may be at work still.
        let recorder = recorder_by(monitor, &program);
        wait_until_closed(&program, &ports);
        drop(recorder);
        program.wait_until_left_alone();
        assert_eq!(program.ports(), ports);
        program.ask("");
        descriptors.push(program.descriptors());
    }
    assert!(
        descriptors.iter().all(|&count| count <= descriptors[0] + 2),
        "{descriptors:?}"
    );
    assert_eq!(program.finish(), [""; 0]);
}

pub fn an_exit_raced_against_an_attach_keeps_its_status(node: &Tool) {
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..repeats(10) {
        let end = ["process.exit(3)", "process.exitCode = 3"][round as usize % 2];
        let script = format!("process.stdin.resume().on('end', () => {end}); console.log('ready')");
        let mut program = Program::start(command(node, "-e").arg(script));
        program.line();
        let _monitor = Program::start(&mut record(&program));
        // Node itself aborts if the signal comes as it shuts down, so the race begins after that.
        while program.ports().is_empty() && program.threads_of_ours().is_empty() {}
        std::thread::sleep(Duration::from_micros(random.u64(..20_000)));
        program.close_input();
        let status = program.wait();
        assert_eq!(status.code(), Some(3), "{status} after {end}");
    }
}

/// As it must before Node 20.16.
pub fn the_console_stands_in_for_get_builtin_module(node: &Tool) {
    let mut program = start(node, "planted.js");
    program.ask("delete process.getBuiltinModule");
    recorder_by(heaptop_without_ptrace, &program)
        .until("a scan", |record| objects(record, "Order") > 0);
    wait_until_closed(&program, &[]);
    assert_eq!(program.finish(), [""; 0]);
}

pub fn an_inspector_of_the_user_stays_and_a_late_one_is_closed(node: &Tool) {
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let mut program = start(node, &format!("--inspect={port} planted.js"));
    recorder_by(heaptop_without_ptrace, &program).stop();
    assert_eq!(program.ports(), [port]);
    assert_eq!(program.finish(), [""; 0]);

    for (call, cause) in [
        (
            "require('child_process').execSync('head -1', {stdio: [0]})",
            "opened no inspector",
        ),
        (
            "require('fs').readSync(0, Buffer.alloc(1))",
            "which the signal would break",
        ),
    ] {
        let script =
            format!("console.log('ready'); {call}; process.stdin.resume(); console.log('on')");
        let mut blocked = Program::start(command(node, "-e").arg(script));
        blocked.line();
        until("the call", || {
            state(&blocked.pid()).filter(|&letter| letter == 'S')
        });
        let message = error_of(&mut record(&blocked));
        assert!(message.contains(cause), "{message}");
        assert_eq!(blocked.ask(""), "on");
        wait_until_closed(&blocked, &[]);
        assert_eq!(blocked.finish(), [""; 0]);
    }
}

pub fn what_the_signal_would_harm_is_refused(node: &Tool) {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let on_taken = format!("--inspect-port={}", taken.local_addr().unwrap().port());
    let handler = "process.on('SIGUSR1', () => console.log('signalled'))";
    for (option, code, cause, output) in [
        (
            "--inspect-port=0.0.0.0:0",
            handler,
            "to the network",
            &[][..],
        ),
        (&on_taken, handler, "another process has port", &[]),
        (
            "--inspect-port=0",
            "process.on('SIGUSR1', Date).off('SIGUSR1', Date)",
            "does not catch",
            &[],
        ),
        (
            "--inspect-port=0",
            handler,
            "its own SIGUSR1 handler",
            &["signalled"],
        ),
    ] {
        let script = format!("{code}; process.stdin.resume(); console.log('ready')");
        let mut program = Program::start(&mut node.command(&[option, "-e", &script]));
        program.line();
        let message = error_of(&mut record(&program));
        assert!(
            message.contains(cause) && message.contains("heaptop run"),
            "{message}"
        );
        assert_eq!(program.finish(), output);
    }
    taken.set_nonblocking(true).unwrap();
    assert!(
        taken.accept().is_err(),
        "nothing has connected to the port of another"
    );
}

pub fn a_started_program_needs_no_inspector(node: &Tool) {
    let folder = tempfile::tempdir().unwrap();
    let package = format!(r#"{{"scripts": {{"start": "node {PROGRAMS}/planted.js"}}}}"#);
    std::fs::write(folder.path().join("package.json"), package).unwrap();
    let programs = node.path.parent().unwrap().to_str().unwrap();
    let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
    let direct = ["node", &format!("{PROGRAMS}/planted.js")];
    let through_npm = [
        "npm",
        "start",
        "--silent",
        "--offline",
        "--no-update-notifier",
    ];
    for (name, words) in [("direct", &direct[..]), ("npm", &through_npm)] {
        let mut record = heaptop(&["record", "-o", name, "--"]);
        // With this the inspector cannot be used.
        let options = "--inspect-port=0.0.0.0:0";
        record
            .args(words)
            .current_dir(&folder)
            .env("PATH", path.trim_start_matches(':'))
            .env("NODE_OPTIONS", options);
        let mut record = Program::ready(record.env("npm_config_cache", folder.path()));
        assert_eq!(
            record.ask("answer = [process.env.NODE_OPTIONS, process.env.HEAPTOP_NODE]"),
            format!("{options},")
        );
        let all = || records(&folder.path().join(name));
        until("the program's objects", || {
            all()
                .iter()
                .any(|record| objects(record, "Order") >= 200_000)
                .then_some(())
        });
        assert!(
            all().iter().any(|record| record.kind == Kind::Minor),
            "those of its first lines"
        );
        record.say("process.exit(5)");
        assert_eq!(record.wait().code(), Some(5));
    }
}

pub fn a_panic_only_detaches_the_agent(node: &Tool) {
    let mut program =
        Program::start(command(node, "planted.js").env("HEAPTOP_TEST_PANIC", "collection"));
    program.line();
    let mut recorder = Recorder::start(&program, &[]);
    program.ask("gc()");
    recorder.finish();
    program.wait_until_left_alone();
    assert_eq!(program.ask("gc()"), "done");
    assert_eq!(program.finish(), [""; 0]);
}

pub fn ptrace_needs_no_signal_and_no_inspector(node: &Tool) {
    let handler = "process.on('SIGUSR1', () => console.log('signalled'))";
    let rest = "process.stdin.resume(); console.log('ready')";
    for (option, code) in [
        ("--inspect-port=0.0.0.0:0", handler),
        ("--input-type=module", "process.title = 'shop'"),
        (
            "--input-type=commonjs",
            "delete process.getBuiltinModule; process.mainModule = module",
        ),
    ] {
        let mut program = Program::start(&mut wrapped(
            r#"sh -c 'exec "$@" 2>&1' sh"#,
            &node.command(&[option, "-e", &format!("{code}; {rest}")]),
        ));
        program.line();
        let mut recorder = Recorder::start(&program, &[]);
        recorder.until("a scan", |record| objects(record, "(closure)") > 0);
        let is_load =
            |record: &Record| own_pause(record, "loading the agent") > Some(Duration::ZERO);
        assert!(records(&recorder.path).iter().any(is_load));
        assert_eq!(
            program.finish(),
            [""; 0],
            "{option}: Node has not said that a debugger listens"
        );
    }
    let mut program = Program::start(&mut node.command(&["--no-addons", "-e", rest]));
    program.line();
    assert!(error_of(&mut record_by(heaptop, &program)).contains("runs with --no-addons"));
}

pub fn an_exit_at_any_moment_of_the_injection_keeps_its_status(node: &Tool) {
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..repeats(30) {
        let end = [
            "process.exit(3)",
            "process.exitCode = 3",
            "for (const end = Date.now() + 230; Date.now() < end;); process.exitCode = 3",
        ][round as usize % 3];
        let script =
            format!("process.stdin.resume().on('end', () => {{ {end} }}); console.log('ready')");
        let mut program = Program::start(command(node, "-e").arg(script));
        program.line();
        let _monitor = Program::start(&mut record_by(heaptop, &program));
        // The sleep is the thing under test: it picks the moment of the exit.
        std::thread::sleep(Duration::from_micros(random.u64(..200).pow(2)));
        program.close_input();
        assert_eq!(program.wait().code(), Some(3));
    }
}

pub fn the_workers_of_a_cluster_open_no_inspector(node: &Tool) {
    let mut primary = start(node, "cluster.js");
    let workers = primary.children();
    assert_eq!(workers.len(), 2);
    let listed = json_of(&mut heaptop(&["ps", "--json"]));
    let role = |pid: &str| {
        &listed
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["pid"].as_u64() == pid.parse().ok())
            .unwrap()["role"]
    };
    assert_eq!(
        [role(&primary.pid()), role(&workers[0])],
        ["master", &format!("worker of {}", primary.pid())]
    );

    assert!(error_of(&mut record(&primary)).contains("has Node workers"));
    let mut recorder = Recorder::start(&primary, &["--no-workers"]);
    let named = recorder.next().workers.unwrap();
    assert!(
        workers
            .iter()
            .all(|pid| named.contains(&pid.parse().unwrap())),
        "{named:?}"
    );
    Recorder::of_pid(&workers[0], &[]).stop();
    assert_eq!(primary.ask(""), "workers have answered");
    assert_eq!(
        [ports(&workers[0]), ports(&workers[1]), primary.ports()],
        [[0; 0]; 3]
    );
    assert_eq!(primary.finish(), [""; 0]);
}

pub fn a_census_is_dropped_when_its_monitor_has_gone(node: &Tool) {
    let mut program = start(node, "planted.js");
    let folder = tempfile::tempdir().unwrap();
    let mut staying = Recorder::start(&program, &[]);
    let file = folder.path().join("stop");
    assert_eq!(program.ask(&format!("spinUntil({file:?})")), "spinning");
    // The collection waits for the event loop, which turns only after this monitor has been killed.
    let mut asking = Recorder::start(&program, &["--census"]);
    asking.next();
    asking.program.signal(Signal::KILL);
    asking.program.wait();
    staying.next();
    staying.next();
    std::fs::write(&file, "").unwrap();
    program.line();
    for _ in 0..3 {
        staying.next();
    }
    assert!(
        !staying
            .stop()
            .iter()
            .any(|record| record.forced && record.kind == Kind::Major)
    );
}
