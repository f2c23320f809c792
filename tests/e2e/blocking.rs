//! No system call of the program returns anything else than it does unwatched.

use std::process::Stdio;

use crate::support::java::Jdk;
use crate::support::program::{Program, state};
use crate::support::python::start;
use crate::support::tool::Tool;
use crate::support::{Recorder, error_of, heaptop, node, tampered, until};

const WRITE: Option<&str> = Some("a write that a stop would cut short");
const TIMED: Option<&str> = Some("a wait whose timeout a stop would restart");
/// The calls of `blocked.py`, each with what a refusal says and what the program prints.
const CALLS: [(&str, Option<&str>, &str); 19] = [
    ("write", WRITE, "1000000 [True]"),
    ("writev", WRITE, "1000000 [True]"),
    ("send", WRITE, "1000000 [True]"),
    ("sendmsg", WRITE, "1000000 [True]"),
    ("sendfile", WRITE, "1000000 [True]"),
    (
        "recv-all",
        Some("a read that a stop would cut short"),
        "True []",
    ),
    ("recv", None, "1 []"),
    ("recv-timeout", TIMED, "1 []"),
    ("read", None, "1 []"),
    ("accept", None, "True []"),
    ("accept-timeout", TIMED, "True []"),
    ("epoll", None, "1 []"),
    ("epoll-timeout", TIMED, "1 []"),
    ("epoll-python", None, "1 []"),
    ("sigwait", None, "12 []"),
    ("sigwait-timeout", TIMED, "12 []"),
    ("waitpid", None, "True []"),
    ("flock", None, "0 []"),
    ("open-fifo", Some("which a stop could break"), "True []"),
];

/// Its main thread has stayed in one call that is no wait for the GIL.
fn wait_until_blocked(program: &Program) {
    let mut last = String::new();
    until("the call", || {
        let now = std::fs::read_to_string(format!("/proc/{}/syscall", program.pid())).unwrap();
        let is_call = !["running", "202 ", "230 ", "-1 "]
            .iter()
            .any(|start| now.starts_with(start));
        (std::mem::replace(&mut last, now.clone()) == now && is_call).then_some(())
    });
}

fn check_each(python: &Tool, check: impl Fn(&Tool, &str, Option<&str>) -> Program + Sync) {
    std::thread::scope(|scope| {
        for (call, cause, result) in CALLS {
            let check = &check;
            scope.spawn(move || {
                let mut program = check(python, call, cause);
                assert_eq!(program.ask(""), result, "{call}");
                assert_eq!(program.finish(), [""; 0]);
            });
        }
    });
}

pub fn a_blocked_call_is_resumed_whole_or_left_alone(python: &Tool) {
    check_each(python, |python, call, cause| {
        let program = start(python, &format!("blocked.py {call}"));
        wait_until_blocked(&program);
        match cause {
            None => drop(Recorder::start(&program, &[])),
            Some(cause) => {
                let message =
                    error_of(&mut heaptop(&["record", "-o", "/dev/null", &program.pid()]));
                assert!(message.contains(cause), "{call}: {message}");
            }
        }
        program
    });
}

/// heaptop is held up between its look and its stop, while the program begins the call.
pub fn a_call_that_begins_as_the_thread_is_stopped_is_put_right(python: &Tool) {
    check_each(python, |python, call, _| {
        let program = start(python, &format!("blocked.py {call} racing"));
        tampered(&program, "delay_enter=2s:when=2")
            .stderr(Stdio::null())
            .status()
            .unwrap();
        program
    });
}

pub fn a_stopped_monitor_does_not_hold_the_thread(python: &Tool) {
    let mut program = start(python, "planted.py");
    // A thread that still runs may need a second try, and the stopped monitor never makes that.
    wait_until_blocked(&program);
    let _monitor = Program::start(&mut tampered(&program, "signal=STOP:when=3"));
    // The agent's threads may come and go between two looks, but its library stays.
    until("the agent", || program.has_agent().then_some(()));
    assert_eq!(program.ask("pass"), "done");
}

pub fn the_blocked_calls_of_a_jvm_go_on(jdk: &Jdk) {
    const RESULTS: &str = "{write=1000000, read=1, accept=true, recv-timeout=7, select=1, waitpid=0, park=true, sleep=interrupted}";
    let mut jvm = jdk.start("-Xmx64m Blocked");
    Recorder::start(&jvm, &["--census"]).until("a census", |record| !record.partial);
    assert_eq!(jvm.ask(""), RESULTS);
    assert_eq!(jvm.finish(), [""; 0]);
}

pub fn node_is_left_alone_in_a_synchronous_call(node: &Tool) {
    let read = "require('fs').readSync(0, Buffer.alloc(1))";
    let write = "require('fs').writeSync(1, Buffer.alloc(1e6, 10)) == 1e6 || process.exit(1)";
    let wait = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5000) == 'timed-out' || process.exit(1)";
    let child = "require('child_process').execSync('head -1', {stdio: [0]})";
    std::thread::scope(|scope| {
        for call in [read, write, wait, child] {
            scope.spawn(move || {
                let mut command = node::command(node, "-e");
                command
                    .arg(call)
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped());
                let mut program = command.spawn().unwrap();
                let pid = program.id().to_string();
                until("Node to start", || {
                    (std::fs::read_dir(format!("/proc/{pid}/task"))
                        .unwrap()
                        .count()
                        > 4)
                    .then_some(())
                });
                until("the call", || state(&pid).filter(|&state| state == 'S'));
                // The attach may win the race with the call, and must do no harm either way.
                heaptop(&["record", "--duration=1ms", "-o", "/dev/null", &pid])
                    .output()
                    .unwrap();
                drop(program.stdin.take());
                let output = program.wait_with_output().unwrap();
                assert_eq!(
                    (output.status.code(), output.stdout.len()),
                    (Some(0), if call == write { 1_000_000 } else { 0 }),
                    "{call}"
                );
            });
        }
    });
}
