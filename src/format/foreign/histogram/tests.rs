//! Class histograms as loggers, container tools and people leave them.

use crate::format::foreign::tests::{Outcome, histogram, read, refusal, rows};
use crate::model::{Accuracy, Clock, Measure};

const ROWS: [(&str, u64); 4] = [
    ("[B (java.base@21.0.1)", 8000),
    ("shop.Ticket", 800),
    ("Total", 80),
    ("shop.Harbour", 8),
];

fn prefixed(prefix: &str, text: &str) -> String {
    text.lines()
        .map(|line| format!("{prefix}{line}\n"))
        .collect()
}

#[test]
fn what_stands_before_each_line_changes_nothing() {
    let table = histogram(&ROWS);
    for prefix in [
        "> ",
        ">>",
        "shop-1  | ",
        "[pod/shop-7d4/app] ",
        "\x1b[36mweb.1 |\x1b[0m ",
        "out.txt:12:",
        "app 7: 1 2 ",
        "    ",
    ] {
        assert_eq!(read(&prefixed(prefix, &table)), read(&table), "{prefix}");
    }
    let with_other_lines = table.replace("   2:", "INFO order 7 took 12 ms\n   2:");
    assert_eq!(read(&with_other_lines), read(&table));
    let dated = read(&format!("2026-01-05T09:30:12Z\n{table}"));
    let of_docker = |line: &str| {
        format!(
            "{}\n",
            serde_json::json!({"log": format!("{line}\n"), "time": "2026-01-05T09:30:12Z"})
        )
    };
    for stamped in [
        prefixed("2026-01-05T09:30:12.000000000Z stdout F ", &table),
        prefixed("2026-01-05 10:30:12,000 +0100 INFO [main] ", &table),
        table.lines().map(of_docker).collect(),
    ] {
        assert_eq!(read(&stamped), dated, "{stamped}");
    }
}

#[test]
fn only_a_table_after_a_full_collection_leaves_out_garbage() {
    let table = |when| {
        format!(
            "Class Histogram ({when} full gc)\n{}Class Histogram ({when} full gc) 1.250ms\n",
            histogram(&ROWS).replace("4182:\n", "")
        )
    };
    let log = prefixed(
        "[60.120s][trace][gc,classhisto] GC(4) ",
        &(table("before") + &table("after")),
    ) + &prefixed("[61.000s] ", &histogram(&ROWS));
    let Outcome { records, warnings } = read(&log);
    let labels = Vec::from_iter(records.iter().map(|record| {
        (
            record.follows_major,
            record.accuracy.of(Measure::Live).unwrap(),
        )
    }));
    assert_eq!(
        labels,
        [
            (false, Accuracy::UpperBound),
            (true, Accuracy::Exact),
            (false, Accuracy::UpperBound)
        ]
    );
    assert_eq!(
        (records[1].time_ns, records[1].clock, warnings.len()),
        (60_120_000_000, Some(Clock::Elapsed), 0)
    );
}

#[test]
fn a_table_with_rows_left_out_is_partial() {
    let table = histogram(&ROWS);
    let kept = |is_kept: fn(&&str) -> bool| {
        prefixed(
            "",
            &Vec::from_iter(table.lines().filter(is_kept)).join("\n"),
        )
    };
    let Outcome { records, warnings } =
        read(&kept(|line| !line.contains("Ticket")).replace("   3:", "...\n   3:"));
    assert!(
        records[0].partial && warnings[0].contains("rows with 800 of the histogram's 8888 bytes"),
        "{warnings:?}"
    );
    let Outcome { records, warnings } = read(&kept(|line| line.contains("shop.")).repeat(2));
    assert_eq!(
        rows(&records[1]),
        [("shop.Ticket", Some(800)), ("shop.Harbour", Some(8))]
    );
    assert!(
        records[1].partial && warnings[0].contains("no header"),
        "{warnings:?}"
    );
}

#[test]
fn the_table_of_openj9_is_whole_unless_a_rank_is_missing() {
    let table = "num   object count     total size    class name\n------\n  1   100   8000   [B\n  2   10   800   shop.Ticket\n";
    for text in [
        table.into(),
        format!("{table}Total 110 8800\n"),
        prefixed("app 7 | ", table),
    ] {
        let Outcome { records, warnings } = read(&text);
        assert_eq!(
            rows(&records[0]),
            [("byte[]", Some(8000)), ("shop.Ticket", Some(800))]
        );
        assert!(!records[0].partial && warnings.is_empty());
    }
    assert!(read(&table.replace("  2 ", "  3 ")).records[0].partial);
}

#[test]
fn a_known_kind_that_is_not_read_is_named() {
    for (text, kind) in [
        ("FLR\0\0\x02\0\x01", "Java Flight Recorder"),
        (
            "[0.512s][info][gc] GC(0) Pause Young (Normal) (G1 Evacuation Pause) 24M->3M(256M) 4.1ms\n",
            "GC log of a JVM",
        ),
        (
            "[7:0x5]  41 ms: Scavenge 4.1 (4.3) -> 3.7 (5.3) MB, 0.6 / 0.0 ms\n",
            "GC log of V8",
        ),
        (
            "app.py:12: size=4855 KiB, count=39328, average=126 B\n",
            "tracemalloc",
        ),
        (
            r#"{"head":{"callFrame":{"functionName":"(root)"},"selfSize":0,"children":[]}}"#,
            ".heapprofile",
        ),
    ] {
        assert!(refusal(text).contains(kind), "{}", refusal(text));
    }
}
