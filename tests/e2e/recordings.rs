//! The recording file, when things go wrong around it.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use heaptop::Recording;
use heaptop::model::Kind;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::pty::Pty;
use crate::support::{
    HEAPTOP, Recorder, class, demo, heaptop, json_lines_of, records, unpaced_demo, until,
};

/// Later releases may add keys.
fn has_all_of(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (_, Value::Object(keys)) => keys
            .iter()
            .all(|(key, value)| has_all_of(&found[key], value)),
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len()
                && found.iter().zip(expected).all(|(a, b)| has_all_of(a, b))
        }
        _ => found == expected,
    }
}

/// Beside each fixture is what the release that wrote it exported from it.
pub fn every_released_format_opens_whole() {
    let files = Path::new("tests/recordings")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let fixtures: Vec<_> = files
        .filter(|path| path.extension().unwrap() == "heaptop")
        .collect();
    assert!(!fixtures.is_empty());
    for path in fixtures {
        let expected =
            zstd::decode_all(&std::fs::read(path.with_extension("jsonl.zst")).unwrap()[..])
                .unwrap();
        let expected = serde_json::Deserializer::from_slice(&expected).into_iter::<Value>();
        let expected = Value::Array(expected.map(Result::unwrap).collect());
        let found = json_lines_of(heaptop(&["export", "--format=jsonl"]).arg(&path));
        assert!(has_all_of(&Value::Array(found), &expected), "{path:?}");
        let mut recording = Recording::open(&path).unwrap();
        assert_eq!(
            recording.by_ref().count(),
            expected.as_array().unwrap().len()
        );
        assert_eq!(recording.warnings().count(), 0);
    }
}

pub fn a_killed_recorder_or_target_loses_under_a_second() {
    let target = demo("churn");
    let mut killed = Recorder::start(&target, &[]);
    let mut witness = Recorder::start(&target, &[]);
    // Nothing is held back: what can be read while it runs is there after the kill.
    let seen = killed.until("collections", |record| record.collections > 10);
    killed.program.signal(Signal::KILL);
    killed.program.wait();
    let kept = records(&killed.path);
    assert!(kept.contains(&seen));

    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap() - Duration::from_secs(1);
    let recent = witness.until("the last second", |record| {
        u128::from(record.time_ns) >= now.as_nanos() && record.seq > seen.seq
    });
    target.signal(Signal::KILL);
    let all = witness.finish();
    assert!(all.contains(&recent) && all.iter().all(|record| record.dropped == 0));
    let last = kept.last().unwrap();
    assert!(
        all.iter()
            .find(|record| record.seq == last.seq)
            .is_none_or(|same| same.classes == last.classes)
    );
    assert_eq!(
        witness.report()["collections"],
        all.iter()
            .filter(|record| record.kind != Kind::Tick)
            .count()
    );
}

pub fn each_signal_ends_it_cleanly() {
    let target = demo("churn");
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let mut recorder = Recorder::start(&target, &[]);
        recorder.program.signal(signal);
        recorder.finish();
        let mut recording = Recording::open(&recorder.path).unwrap();
        assert!(recording.by_ref().count() > 0 && recording.warnings().count() == 0);
    }
}

/// A limit on the size of files stands in for the disk, as it needs no root.
pub fn a_full_disk_stops_the_recording_and_not_the_screen() {
    let target = demo("churn");
    let folder = tempfile::tempdir().unwrap();
    let limited = format!("ulimit -f 16; exec '{HEAPTOP}' {} --record r", target.pid());
    let mut screen = Pty::start(folder.path(), "sh", &["-c", &limited]);
    let number = |shown: &str| {
        shown
            .split("GC #")
            .nth(1)?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    let stopped_at = number(&screen.shows(&["the recording to r stopped", "LIVE", "GC #"]));
    screen.until("later collections", |shown| {
        (number(&shown.contents()) > stopped_at).then_some(())
    });
    screen.keys("q");
    assert_eq!(screen.exit_code(), 0);
    assert!(records(&folder.path().join("r")).len() > 1);
}

pub fn a_bounded_recording_keeps_the_newest() {
    let target = unpaced_demo();
    let mut witness = Recorder::start(&target, &[]);
    let mut bounded = Recorder::start(&target, &["--max-size=40kB"]);
    let first = records(&bounded.path)[0].seq;
    until("the oldest to go, several times over", || {
        assert!(bounded.path.metadata().unwrap().len() <= 40_000);
        (records(&bounded.path)[0].seq > first + 200).then_some(())
    });
    let kept = bounded.stop();
    let last = kept.last().unwrap();
    witness.until("the same moment", |record| record.seq >= last.seq);
    let same = witness
        .stop()
        .into_iter()
        .find(|record| kept.iter().any(|other| other.seq == record.seq))
        .unwrap();
    let ours = kept.iter().find(|record| record.seq == same.seq).unwrap();
    assert!(
        same.classes
            .iter()
            .all(|theirs| class(ours, &theirs.name) == Some(theirs))
            && kept.len() > 5
    );
    assert_eq!(
        bounded.path.parent().unwrap().read_dir().unwrap().count(),
        1
    );
}

pub fn a_damaged_recording_is_reported_replayed_and_not_passed() {
    let folder = tempfile::tempdir().unwrap();
    let mut bytes = std::fs::read("tests/recordings/v1-exact.heaptop").unwrap();
    let path = folder.path().join("r");
    let length = bytes.len();
    bytes[length / 5] ^= 1;
    std::fs::write(&path, bytes).unwrap();
    let whole = records("tests/recordings/v1-exact.heaptop".as_ref());
    let damaged = records(&path);
    let last = damaged.last().unwrap();
    assert_eq!(
        (last.seq, last.dropped as usize),
        (whole.last().unwrap().seq, whole.len() - damaged.len())
    );

    let check = heaptop(&["check", "--max-pause=1h"])
        .arg(&path)
        .output()
        .unwrap();
    let said = String::from_utf8(check.stderr).unwrap();
    assert!(
        check.status.code() == Some(2)
            && said.contains("warning")
            && said.contains("damaged at byte"),
        "{said}"
    );
    let mut screen = Pty::heaptop(folder.path(), &["replay", "r"]);
    screen.shows(&[
        "r is damaged at byte",
        &format!("GC #{} ", last.collections),
    ]);
    screen.keys("(");
    screen.shows(&["PAUSED"]);
}
