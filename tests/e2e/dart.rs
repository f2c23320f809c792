//! The Dart VM, by its URI, by its pid, and started by heaptop.

use std::io::Read;
use std::process::{Command, Stdio};

use heaptop::model::{Accuracy, Kind, Measure, Record};
use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::program::Program;
use crate::support::tool::Tool;
use crate::support::{Recorder, class, error_of, heaptop, listed, objects, stdout_of, until};

const PLANTED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/dart/planted.dart");

/// The program, the folder of its service's file, and the URI that it printed.
fn start(dart: &Tool, options: &[&str]) -> (Program, TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = dart.command(&["--enable-vm-service=0", "--write-service-info=service.json"]);
    let mut program = Program::start(command.args(options).arg(PLANTED).current_dir(&folder));
    let mut lines = std::iter::repeat_with(|| program.line());
    let said = Vec::from_iter(lines.by_ref().take_while(|line| !line.starts_with("ready")));
    let uri = said
        .iter()
        .find_map(|line| line.split_once("service is listening on "))
        .unwrap()
        .1
        .into();
    (program, folder, uri)
}

fn is_exact(record: &Record) -> bool {
    record.accuracy.of(Measure::Live) == Some(Accuracy::Exact)
}

pub fn planted_classes_are_exact_on_request(dart: &Tool) {
    // By default a development service stands in front of the VM.
    let (mut program, _folder, uri) = start(dart, &[]);
    program.ask("churn");
    let mut by_pid = Recorder::start(&program, &[]);
    let bound = by_pid.until("a table", |record| record.kind == Kind::Census);
    assert!(objects(&bound, "Order") >= 200_000 && !is_exact(&bound));
    assert_eq!(bound.accuracy.of(Measure::Allocated), None);
    assert!(bound.pause_ns > Some(0));
    assert!(by_pid.stop().iter().all(|record| !record.forced));

    let mut by_uri = Recorder::of_pid(&uri, &["--census"]);
    let exact = by_uri.until("an exact table", is_exact);
    let orders = class(&exact, "Order").unwrap();
    let spaces = orders.spaces.as_ref().unwrap();
    assert_eq!(orders.live.unwrap().objects, 200_000);
    assert_eq!(
        spaces.new.live.unwrap() + spaces.old.live.unwrap(),
        orders.live.unwrap()
    );
    by_uri.until("the collection", |record| {
        record.forced && record.kind == Kind::Major
    });
    by_uri.stop();
    let token = uri.split('/').nth(3).unwrap();
    let export = by_uri.export(&[]);
    let said = format!("{export:?} {}", by_uri.report());
    assert!(token.len() > 8 && !said.contains(token));
    program.finish();
}

pub fn a_group_is_one_heap_and_each_collection_one_record(dart: &Tool) {
    let (mut program, _folder, _) = start(dart, &["--no-dds"]);
    program.ask("isolate");
    let mut recorder = Recorder::start(&program, &["--max-pause=10s"]);
    recorder.until("the second isolate's objects", |record| {
        record.heap == 0 && objects(record, "Job") == 3000
    });
    program.ask("churn");
    program.ask("group");
    let other = recorder.until("the other group", |record| {
        record.heap == 1 && objects(record, "Job") == 5000
    });
    assert_eq!(objects(&other, "Order"), 0);
    program.finish();
    let all = recorder.finish();
    let is_collection =
        |record: &&Record| record.heap == 0 && matches!(record.kind, Kind::Minor | Kind::Major);
    let collections = Vec::from_iter(all.iter().filter(is_collection));
    assert!(collections.len() > 5, "{}", collections.len());
    assert!(
        collections
            .iter()
            .zip(1..)
            .all(|(it, number)| it.collections == number)
    );
    let has_figures = |record: &&Record| {
        record.pause_ns > Some(0) && record.cause.is_some() && record.usage.old.is_some()
    };
    assert!(collections.iter().all(has_figures));
}

pub fn the_start_of_marking_is_part_of_its_collection(dart: &Tool) {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("log");
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"exec "$0" "$@" 2>log"#])
        .arg(&dart.path)
        .current_dir(&folder);
    command.args([
        "--verbose_gc",
        "--enable-vm-service=0",
        "--no-dds",
        "-DSILENT_VM_SERVICE=true",
    ]);
    let mut program = Program::start(command.args(["--write-service-info=service.json", PLANTED]));
    while !program.line().starts_with("ready") {}
    let mut recorder = Recorder::start(&program, &["--max-pause=10s"]);
    recorder.until("a table", |record| record.kind == Kind::Census);
    let logged = |kind: &str| {
        let text = std::fs::read_to_string(&log).unwrap();
        text.lines()
            .filter(|line| line.starts_with("[ main") && line.contains(kind))
            .count()
    };
    let finished = || logged("MarkSweep(") + logged("MarkCompact(");
    let earlier = finished();
    program.ask("promote");
    let at_least = finished() - earlier;
    recorder.next();
    let all = recorder.stop();
    let at_most = finished() - earlier;
    let majors = all
        .iter()
        .filter(|record| record.kind == Kind::Major)
        .count();
    assert!(
        logged("StartCMark(") > 2,
        "{}",
        std::fs::read_to_string(&log).unwrap()
    );
    assert!(
        (at_least..=at_most + 1).contains(&majors),
        "{majors}, not {at_least}"
    );
    let collections = all
        .iter()
        .filter(|record| matches!(record.kind, Kind::Minor | Kind::Major));
    assert!(
        collections
            .zip(1..)
            .all(|(record, number)| record.collections == number)
    );
}

pub fn a_started_program_has_its_leak_named(dart: &Tool) {
    let folder = tempfile::tempdir().unwrap();
    let mut record = heaptop(&["record", "--max-pause=10s", "-o"]);
    let path = folder.path().join("leak.heaptop");
    record
        .arg(&path)
        .arg("--")
        .arg(&dart.path)
        .args([PLANTED, "7"])
        .env("TMPDIR", folder.path());
    let mut record = Program::start(&mut record);
    assert!(
        record.line().starts_with("ready"),
        "the service prints nothing"
    );
    record.ask("leak");
    until("the leak to be named", || {
        let output = heaptop(&["report", "--json"]).arg(&path).output().unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).ok()?;
        (report["suspects"][0]["name"] == "Receipt").then_some(())
    });
    record.close_input();
    assert_eq!(record.wait().code(), Some(7));
}

pub fn a_wrong_token_and_a_dropped_connection_are_named(dart: &Tool) {
    let (mut program, _folder, uri) = start(dart, &["--no-dds"]);
    let record = |target: &str| heaptop(&["record", "-o", "/dev/null", target]);
    let message = error_of(&mut record(&uri.replace("=/", "wrong=/")));
    assert!(
        message.contains("refused the token") && !message.contains("wrong"),
        "{message}"
    );

    let mut monitor = heaptop(&["record", "-o", "-", &uri]);
    let mut monitor = monitor
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    monitor
        .stdout
        .as_mut()
        .unwrap()
        .read_exact(&mut [0])
        .unwrap();
    program.signal(Signal::KILL);
    let said = String::from_utf8(monitor.wait_with_output().unwrap().stderr).unwrap();
    assert!(
        said.contains("connection to the VM service was dropped"),
        "{said}"
    );
    program.wait();
    assert!(error_of(&mut record(&uri)).contains("cannot connect to 127.0.0.1:"));
}

pub fn a_compiled_program_is_refused_and_not_signalled(dart: &Tool) {
    let folder = tempfile::tempdir().unwrap();
    let compiled = folder.path().join("planted");
    stdout_of(
        dart.command(&["compile", "exe", PLANTED, "-o"])
            .arg(&compiled)
            .env("HOME", folder.path()),
    );
    for (mut command, cause) in [
        (Command::new(compiled), "is a compiled Dart program"),
        (dart.command(&[PLANTED]), "was not found"),
    ] {
        let mut program = Program::start(&mut command);
        program.line();
        assert!(
            error_of(&mut heaptop(&["record", "-o", "/dev/null", &program.pid()])).contains(cause)
        );
        assert_eq!(listed(&program), None);
        assert_eq!(program.finish(), [""; 0]);
    }
}
