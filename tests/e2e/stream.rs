//! The stream between the built-in runtime and its monitors.

use std::os::unix::net::UnixStream;

use heaptop::model::{Kind, Record};
use rustix::process::{Signal, geteuid};
use serde_json::Value;

use crate::support::{
    HEAPTOP, Recorder, class, demo, heaptop, listed, records, stdout_of, unpaced_demo, until,
};

/// The laws that hold wherever a source is exact and has counted from the start.
fn check_laws(record: &Value) {
    let number = |value: &Value| value.as_u64().unwrap();
    let sum = |list: &Value, count| {
        list.as_array()
            .unwrap()
            .iter()
            .take(count)
            .map(number)
            .sum::<u64>()
    };
    let classes = record["classes"].as_array().unwrap();
    for class in classes {
        for unit in ["objects", "bytes"] {
            let live = number(&class["live"][unit]);
            let spaces = &class["spaces"];
            assert_eq!(
                number(&class["allocated"][unit]) - number(&class["freed"][unit]),
                live
            );
            assert_eq!(
                number(&spaces["new"]["live"][unit]) + number(&spaces["old"]["live"][unit]),
                live
            );
        }
        assert_eq!(
            [sum(&class["sizes"], 16), sum(&class["live_ages"], 8)],
            [number(&class["live"]["objects"]); 2]
        );
        assert_eq!(
            sum(&class["survival"], 8) + sum(&class["live_ages"], 7),
            number(&class["allocated"]["objects"])
        );
        assert_eq!(class.get("before").is_some(), record["kind"] != "tick");
    }
    if record["kind"] != "tick" {
        let total = |measure: &str| {
            classes
                .iter()
                .map(|class| number(&class[measure]["bytes"]))
                .sum::<u64>()
        };
        assert_eq!(
            total("live"),
            number(&record["usage"]["used_bytes"]),
            "the collector's own total"
        );
        assert_eq!(
            total("allocated"),
            number(&record["all_threads"]["allocated"]["bytes"])
        );
    }
}

pub fn a_late_attach_sees_true_totals() {
    let mut target = demo("leak");
    let mut early = Recorder::start(&target, &[]);
    early.until("a major collection", |record| record.kind == Kind::Major);
    let mut late = Recorder::start(&target, &[]);
    assert!(listed(&target).is_some());
    target.signal(Signal::TERM);
    let average = target.finish();

    let from_start = early.finish();
    let from_later = late.finish();
    assert!(from_later[0].collections > 5 && from_later.len() < from_start.len());
    assert_eq!(
        class(&from_later[0], "shop.Product")
            .unwrap()
            .allocated
            .unwrap()
            .objects,
        12_000
    );
    assert_eq!(
        from_later.last().unwrap().classes,
        from_start.last().unwrap().classes
    );
    let exported = early.export(&[]);
    assert_eq!(exported.len(), from_start.len());
    exported.iter().for_each(check_laws);

    // The recording has every major collection, so its averages are the probe's own.
    let report = early.report();
    assert_eq!(
        report["collections"],
        from_start
            .iter()
            .filter(|record| record.kind != Kind::Tick)
            .count()
    );
    let overlapping = stdout_of(heaptop(&["report", "--json"]).args([&early.path, &late.path]));
    assert_eq!(serde_json::from_str::<Value>(&overlapping).unwrap(), report);
    let receipts = report["classes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == "shop.Receipt")
        .unwrap();
    let line = average
        .iter()
        .find(|line| line.ends_with("shop.Receipt"))
        .unwrap();
    assert_eq!(
        line.split_whitespace().next().unwrap(),
        receipts["average"]["bytes"].to_string()
    );
}

pub fn a_stopped_monitor_loses_records_and_no_total() {
    // Unpaced, so that the queues fill soon.
    let target = unpaced_demo();
    let mut stopped = Recorder::start(&target, &[]);
    let mut witness = Recorder::start(&target, &[]);
    stopped.program.signal(Signal::STOP);
    let from = records(&witness.path).last().unwrap().seq;
    witness.until("the target to go on", |record| record.seq > from + 500);
    stopped.program.signal(Signal::CONT);
    let caught_up = stopped.until("a count of dropped records", |record| record.dropped > 0);
    let seen = stopped.stop();

    let last = seen.last().unwrap();
    assert_eq!(seen.len() as u64 + last.dropped, last.seq - seen[0].seq + 1);
    let same: Record = witness.until("the same record", |record| record.seq >= caught_up.seq);
    assert_eq!((same.seq, same.classes), (caught_up.seq, caught_up.classes));
    stopped.export(&[]).iter().for_each(check_laws);
    let resident = seen
        .iter()
        .map(|record| record.process.unwrap().resident)
        .max()
        .unwrap();
    assert!(resident < 300_000_000);
}

pub fn killed_and_silent_monitors_keep_nobody_out() {
    let target = demo("churn");
    let idle = || {
        (target
            .threads_of_ours()
            .iter()
            .filter(|name| name.contains("-se"))
            .count()
            == 0)
            .then_some(())
    };
    for _ in 0..3 {
        Recorder::start(&target, &[]).program.signal(Signal::KILL);
        until("the target to let go of it", idle);
    }
    let sockets = std::fs::read_dir(format!("/tmp/heaptop-{}", geteuid().as_raw()))
        .unwrap()
        .flatten();
    let mark = format!("-{}-", target.pid());
    let socket = sockets
        .map(|entry| entry.path())
        .find(|path| path.to_string_lossy().contains(&mark))
        .unwrap();
    let _silent = UnixStream::connect(&socket).unwrap();
    std::io::Write::write_all(&mut UnixStream::connect(&socket).unwrap(), b"\x03\0bad").unwrap();
    Recorder::start(&target, &[]).until("a collection", |record| record.kind == Kind::Minor);
}

pub fn a_started_program_gives_its_status() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("r");
    let script = format!("'{HEAPTOP}' demo --headless --requests 400000; exit 7");
    let output = heaptop(&["record", "-o", "-", "--", "sh", "-c", &script])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(7));
    assert!(String::from_utf8_lossy(&output.stderr).contains("Mean live objects"));
    std::fs::write(&path, output.stdout).unwrap();
    assert!(class(records(&path).last().unwrap(), "shop.Order").is_some());
}
