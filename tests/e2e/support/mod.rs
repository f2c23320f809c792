//! Starting programs, waiting on conditions, and reading recordings.

pub mod c;
pub mod crowd;
pub mod holders;
pub mod java;
pub mod node;
pub mod program;
pub mod pty;
pub mod python;
pub mod sandbox;
pub mod service;
pub mod tomcat;
pub mod tool;
pub mod twin;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use heaptop::Recording;
use heaptop::model::{Class, Record};
use program::Program;
use rustix::process::Signal;
use serde_json::Value;

pub const HEAPTOP: &str = env!("CARGO_BIN_EXE_heaptop");
/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(90);

#[track_caller]
pub fn until<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

pub fn heaptop(args: &[&str]) -> Command {
    let mut command = Command::new(HEAPTOP);
    command.args(args);
    command
}

/// A brief attach under strace, which tampers with heaptop's calls of ptrace.
pub fn tampered(program: &Program, how: &str) -> Command {
    let mut strace = Command::new("strace");
    strace.args([
        "-f",
        "-o",
        "/dev/null",
        "-e",
        "trace=ptrace",
        "-e",
        &format!("inject=ptrace:{how}"),
    ]);
    strace.args([
        HEAPTOP,
        "record",
        "--duration=1ms",
        "-o",
        "/dev/null",
        &program.pid(),
    ]);
    strace
}

/// The built-in runtime, ready to be attached.
pub fn demo(workload: &str) -> Program {
    let mut demo = Program::start(&mut heaptop(&[
        "demo",
        "--headless",
        "--workload",
        workload,
    ]));
    demo.line();
    demo
}

/// The same, collecting as fast as it can.
pub fn unpaced_demo() -> Program {
    let mut demo = Program::start(&mut heaptop(&[
        "demo",
        "--headless",
        "--workload=churn",
        "--requests=1000000000",
    ]));
    demo.line();
    demo
}

#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    assert!(
        status.success(),
        "{command:?}: {status}\n{}",
        String::from_utf8_lossy(&stderr)
    );
    String::from_utf8(stdout).unwrap()
}

/// Checks that `command` fails as errors should, with a cause and a remedy. Returns both lines.
#[track_caller]
pub fn error_of(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert_eq!(
        (status.code(), message.lines().count()),
        (Some(2), 2),
        "{message}"
    );
    message
}

#[track_caller]
pub fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(&stdout_of(command)).unwrap()
}

#[track_caller]
pub fn json_lines_of(command: &mut Command) -> Vec<Value> {
    stdout_of(command)
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

/// What `heaptop ps` says of the program, if it lists it.
pub fn listed(program: &Program) -> Option<Value> {
    let all = json_of(&mut heaptop(&["ps", "--json"]));
    let pid = program.pid().parse().ok();
    all.as_array()
        .unwrap()
        .iter()
        .find(|row| row["pid"].as_u64() == pid)
        .cloned()
}

/// In a report, a diff or an exported record; null if there is none.
pub fn named<'a>(within: &'a Value, name: &str) -> &'a Value {
    within["classes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|class| class["name"] == name)
        .unwrap_or(&Value::Null)
}

/// The live objects and bytes of all the classes in a report or an exported record.
pub fn live_total(within: &Value) -> [u64; 2] {
    let classes = within["classes"].as_array().unwrap();
    ["objects", "bytes"].map(|unit| {
        classes
            .iter()
            .map(|class| class["live"][unit].as_u64().unwrap())
            .sum()
    })
}

pub fn class<'a>(record: &'a Record, name: &str) -> Option<&'a Class> {
    record
        .classes
        .iter()
        .map(|class| &**class)
        .find(|class| class.name == name)
}

pub fn own_pause(record: &Record, cause: &str) -> Option<Duration> {
    let own = record.own_pause.as_ref().filter(|own| own.cause == cause)?;
    Some(Duration::from_nanos(own.pause_ns))
}

/// The live objects of the class with this name; zero if there is none.
pub fn objects(record: &Record, name: &str) -> u64 {
    class(record, name)
        .and_then(|found| found.live)
        .map_or(0, |live| live.objects)
}

pub fn records(path: &Path) -> Vec<Record> {
    Recording::open(path).into_iter().flatten().collect()
}

/// A running `heaptop record`, which has had its first record.
pub struct Recorder {
    pub program: Program,
    pub path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Recorder {
    pub fn start(target: &Program, options: &[&str]) -> Self {
        Self::of_pid(&target.pid(), options)
    }

    /// This is for the tests of what an agent or a JVM's histograms give by themselves.
    pub fn without_walks(target: &Program, options: &[&str]) -> Self {
        Self::start(target, &[options, &["--no-walk"]].concat())
    }

    pub fn of_pid(pid: &str, options: &[&str]) -> Self {
        Self::run(heaptop(&["record", pid]).args(options))
    }

    /// `record` is a `heaptop record` that lacks only its output.
    pub fn run(record: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("test.heaptop");
        let program = Program::start(record.arg("-o").arg(&path));
        let mut recorder = Self {
            program,
            path,
            _folder: folder,
        };
        recorder.until("a first record", |_| true);
        recorder
    }

    /// The first record that is `wanted`.
    #[track_caller]
    pub fn until(&mut self, what: &str, wanted: impl Fn(&Record) -> bool) -> Record {
        until(what, || {
            let running = self.program.is_running();
            let found = Recording::open(&self.path)
                .into_iter()
                .flatten()
                .find(&wanted);
            assert!(
                running || found.is_some(),
                "the recorder ended before {what}"
            );
            found
        })
    }

    /// The first record that was closed after this call.
    #[track_caller]
    pub fn next(&mut self) -> Record {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
        self.until("another record", |record| record.time_ns > now)
    }

    pub fn stop(&mut self) -> Vec<Record> {
        self.program.signal(Signal::INT);
        self.finish()
    }

    /// Waits for the recorder to end, as it does when its target has.
    pub fn finish(&mut self) -> Vec<Record> {
        assert!(self.program.wait().success());
        records(&self.path)
    }

    pub fn report(&self) -> Value {
        json_of(heaptop(&["report", "--json"]).arg(&self.path))
    }

    pub fn export(&self, options: &[&str]) -> Vec<Value> {
        json_lines_of(
            heaptop(&["export", "--format", "jsonl"])
                .args(options)
                .arg(&self.path),
        )
    }
}
