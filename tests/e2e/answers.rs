//! The gate and the verdict pass a program only on evidence that nothing leaks.

use std::path::{Path, PathBuf};
use std::time::Duration;

use heaptop::model::Kind;

use crate::jvm_counts;
use crate::support::java::Jdk;
use crate::support::pty::Pty;
use crate::support::tool::Tool;
use crate::support::{Recorder, demo, heaptop, json_of, node, python, records, until};

/// This sets the pace of a test's program. No test relies on it for its result.
const BEAT: Duration = Duration::from_millis(400);

/// The exit status of `check --no-leaks`, and all that it said.
fn gate(path: &Path) -> (i32, String) {
    let output = heaptop(&["check", "--no-leaks"])
        .arg(path)
        .output()
        .unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), said)
}

/// Recordings of real programs, which are too large to be in the repository.
pub fn shared_recordings() -> Option<PathBuf> {
    Some(PathBuf::from("../shared/cases/recordings")).filter(|folder| folder.is_dir())
}

pub fn no_recorded_leak_passes(folder: &Path) {
    for (name, status, reason) in [
        ("leak-jvm-cache", 2, "byte[] is growing"),
        ("leak-jvm-out-of-memory", 1, "byte[] is leaking"),
        ("leak-node-buffers", 1, "FastBuffer is leaking"),
        ("leak-node-short", 2, "three major collections"),
        ("leak-node-test", 2, "(concatenated string) is growing"),
        ("leak-numpy", 2, "outside the heap"),
        ("leak-pytest", 1, "test_leak.Order is leaking"),
        ("healthy-zookeeper", 2, "--census"),
    ] {
        let path = folder.join(format!("{name}.heaptop"));
        let (code, said) = gate(&path);
        assert!(
            code == status && said.contains(reason),
            "{name}: {code} {said}"
        );
        assert!(status == 1 || !said.contains("full in"), "{name}: {said}");
        let report = json_of(heaptop(&["report", "--json"]).arg(&path));
        assert_eq!(
            report["verdict"],
            if status == 1 { "leaking" } else { "growing" },
            "{name}"
        );
        assert!(
            said.contains(report["reason"].as_str().unwrap()),
            "{name}: {said}"
        );
    }
}

/// `collect` has the program run a major collection.
fn check_passes_only_with_evidence(mut recorder: Recorder, mut collect: impl FnMut()) {
    let (code, said) = gate(&recorder.path);
    assert_eq!(code, 2, "{said}");
    until("the gate to pass", || {
        collect();
        std::thread::sleep(BEAT);
        let (code, said) = gate(&recorder.path);
        assert_ne!(code, 1, "{said}");
        (code == 0).then_some(())
    });
    let records = recorder.stop();
    assert!(records.last().unwrap().time_ns - records[0].time_ns >= 10_000_000_000);
}

pub fn a_healthy_jvm_passes_once_there_is_evidence(jdk: &Jdk) {
    let mut jvm = jdk.start("-XX:+UseSerialGC -Xmx64m Planted 100000");
    let recorder = Recorder::start(&jvm, &["--census"]);
    check_passes_only_with_evidence(recorder, || jvm_counts::tell(&mut jvm, &["gc"]));
}

pub fn a_healthy_node_passes_once_there_is_evidence(node: &Tool) {
    let mut program = node::start(node, "planted.js");
    let recorder = Recorder::start(&program, &[]);
    check_passes_only_with_evidence(recorder, || assert_eq!(program.ask("gc()"), "done"));
}

pub fn a_healthy_python_passes_with_no_collection(python: &Tool) {
    let mut program = python::start(python, "planted.py");
    python::tell(&mut program, "gc.disable()");
    let recorder = Recorder::start(&program, &["--census"]);
    check_passes_only_with_evidence(recorder, || python::tell(&mut program, "drop(5000)"));
}

pub fn a_python_with_no_major_collection_leaks_through_a_census(python: &Tool) {
    let folder = tempfile::tempdir().unwrap();
    let mut program = python::start(python, "planted.py");
    python::tell(&mut program, "gc.disable()");
    let mut screen = Pty::heaptop(
        folder.path(),
        &[&program.pid(), "--census", "--no-walk", "--record=r"],
    );
    screen.shows(&["LIVE", "GC #"]);
    let path = folder.path().join("r");
    let reason = until("the leak to be named", || {
        python::tell(&mut program, "for _ in range(8): keep(1500); gc.collect(0)");
        std::thread::sleep(BEAT);
        let (code, said) = gate(&path);
        assert_ne!(code, 0, "{said}");
        (code == 1 && said.contains("Kept is leaking")).then_some(said)
    });
    // Its records are not its collections, so the span is a time.
    assert!(!reason.contains("collections"), "{reason}");
    assert!(
        records(&path)
            .iter()
            .all(|record| record.kind != Kind::Major)
    );
    check_census_keeps(&mut screen, &path, "Kept is leaking");
}

pub fn a_census_of_a_jvm_keeps_its_findings(jdk: &Jdk) {
    let jvm = jdk.start("-XX:+UseSerialGC -Xms400m -Xmx400m -Xmn8m Receipts");
    let folder = tempfile::tempdir().unwrap();
    let mut screen = Pty::heaptop(
        folder.path(),
        &[&jvm.pid(), "--max-pause=1ns", "--no-walk", "--record=r"],
    );
    screen.shows(&["Receipt is growing", "C: census"]);
    let path = folder.path().join("r");
    assert!(records(&path).iter().all(|record| record.partial));
    check_census_keeps(&mut screen, &path, " is growing: ");
}

fn check_census_keeps(screen: &mut Pty, path: &Path, finding: &str) {
    let earlier = censuses(path);
    screen.keys("Cy");
    until("the census", || (censuses(path) > earlier).then_some(()));
    screen.shows(&[finding]);
    screen.keys("q");
    assert_eq!(screen.exit_code(), 0);
    cut_after_census(path, earlier + 1);
    let (_, said) = gate(path);
    assert!(said.contains(finding), "{said}");
    let report = json_of(heaptop(&["report", "--json"]).arg(path));
    assert!(
        report["own_pauses"]["count"].as_u64() > Some(earlier as u64),
        "{}",
        report["own_pauses"]
    );
}

fn censuses(path: &Path) -> usize {
    records(path)
        .iter()
        .filter(|record| record.kind == Kind::Census)
        .count()
}

/// Later records could show the rise anew, and so hide that the census had wiped the finding.
fn cut_after_census(path: &Path, count: usize) {
    let bytes = std::fs::read(path).unwrap();
    let length = Vec::from_iter(0..=bytes.len()).partition_point(|&length| {
        std::fs::write(path, &bytes[..length]).unwrap();
        censuses(path) < count
    });
    std::fs::write(path, &bytes[..length]).unwrap();
}

pub fn a_recording_from_the_screen_starts_with_its_history() {
    let folder = tempfile::tempdir().unwrap();
    let target = demo("leak");
    let mut screen = Pty::heaptop(folder.path(), &[&target.pid()]);
    screen.shows(&["shop.Receipt is "]);
    screen.keys("rrq");
    assert_eq!(screen.exit_code(), 0);
    let path = folder
        .path()
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let report = json_of(heaptop(&["report", "--json"]).arg(path));
    let suspects = report["suspects"].as_array().unwrap();
    assert!(
        suspects
            .iter()
            .any(|suspect| suspect["name"] == "shop.Receipt"),
        "{suspects:?}"
    );
}
