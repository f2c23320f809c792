//! What Node's agent counts by itself, against what was planted.

use heaptop::model::{Accuracy, Kind, Measure, Record};

use crate::support::node::start;
use crate::support::pty::Pty;
use crate::support::tool::Tool;
use crate::support::{Recorder, class, objects, records, until};

const PLANTED: [(&str, u64); 5] = [
    ("Order", 200_000),
    ("Refund", 30_000),
    ("Legacy", 20_000),
    ("Größe", 10_000),
    ("Date", 7_000),
];

#[track_caller]
fn check_within_a_percent(record: &Record, name: &str, truth: u64) {
    let counted = objects(record, name);
    assert!(
        (truth..=truth + truth / 100).contains(&counted),
        "{name}: {counted} for {truth}"
    );
}

pub fn constructors_are_counted_at_the_attach_and_after_a_major_collection(node: &Tool) {
    let mut program = start(node, "planted.js");
    let mut recorder = Recorder::without_walks(&program, &[]);
    let first = recorder.until("a scan", |record| record.kind == Kind::Census);
    assert!(
        PLANTED
            .iter()
            .all(|&(name, truth)| objects(&first, name) >= truth)
    );
    assert_eq!(first.accuracy.of(Measure::Live), Some(Accuracy::UpperBound));
    assert_eq!(first.accuracy.of(Measure::Allocated), None);

    // Every page of these is left half full.
    program.ask("kept.orders = kept.orders.filter((it) => it.id % 2)");
    program.ask("gc()");
    let swept = recorder.until("the survivors", |record| {
        record.follows_major && objects(record, "Order") < 200_000
    });
    check_within_a_percent(&swept, "Order", 100_000);
    for &(name, truth) in &PLANTED[1..] {
        check_within_a_percent(&swept, name, truth);
    }
    assert_eq!(
        class(&swept, "Order").unwrap().live.unwrap().bytes,
        40 * objects(&swept, "Order")
    );
    assert!(class(&swept, "HeaptopWitness").is_none());

    let commonest = &class(&swept, "(closure)")
        .unwrap()
        .subtypes
        .as_ref()
        .unwrap()[0];
    assert_eq!(
        (&*commonest.name, commonest.live.objects / 100),
        ("onReceipt", 400)
    );
    let of_1_to_2_kib = class(&swept, "(string)").unwrap().sizes.unwrap()[6];
    assert!((20_000..20_200).contains(&of_1_to_2_kib), "{of_1_to_2_kib}");
    let all = recorder.stop();
    let major = all
        .iter()
        .rfind(|record| record.kind == Kind::Major && record.seq < swept.seq)
        .unwrap();
    let bytes: u64 = swept
        .classes
        .iter()
        .map(|row| row.live.unwrap().bytes)
        .sum();
    let used = major.usage.used.unwrap();
    assert!(
        bytes.abs_diff(used) < used / 30,
        "{bytes} bytes counted, and {used} by V8"
    );
    assert!(all.iter().all(|record| !record.forced));
}

pub fn a_busy_loop_has_every_collection_and_no_undercount(node: &Tool) {
    let mut program = start(node, "planted.js");
    let folder = tempfile::tempdir().unwrap();
    let stop = folder.path().join("stop");
    assert_eq!(program.ask(&format!("spinUntil({stop:?})")), "spinning");
    let mut recorder = Recorder::without_walks(&program, &[]);
    assert_eq!(
        program.ports(),
        [0; 0],
        "the inspector is closed though the loop never turns"
    );
    let first = recorder.until("a scan", |record| record.kind == Kind::Census);
    recorder.until("another", |record| {
        record.kind == Kind::Census && record.collections > first.collections + 30
    });
    let all = recorder.stop();
    let collections = Vec::from_iter(
        all.iter()
            .filter(|record| matches!(record.kind, Kind::Minor | Kind::Major)),
    );
    assert!(
        collections
            .windows(2)
            .all(|pair| pair[1].collections == pair[0].collections + 1)
    );
    let has_figures = |record: &&Record| {
        record.pause_ns > Some(0) && record.usage.new.and(record.usage.old).is_some()
    };
    assert!(collections.iter().all(has_figures));
    let is_bound =
        |record: &&Record| record.accuracy.of(Measure::Live) == Some(Accuracy::UpperBound);
    for scan in all.iter().filter(is_bound) {
        assert!(
            PLANTED
                .iter()
                .all(|&(name, truth)| objects(scan, name) >= truth),
            "{}",
            scan.seq
        );
    }
    std::fs::write(stop, "").unwrap();
    assert_eq!(program.line(), "done");
    until("the inspector to stay closed", || {
        for _ in 0..3 {
            drop(program.ask(""));
        }
        program.ports().is_empty().then_some(())
    });
    assert_eq!(program.finish(), [""; 0]);
}

pub fn object_stats_come_on_request(node: &Tool) {
    let mut program = start(node, "planted.js");
    let folder = tempfile::tempdir().unwrap();
    let mut screen = Pty::heaptop(
        folder.path(),
        &[&program.pid(), "--no-walk", "--record=all.heaptop"],
    );
    screen.shows(&["planted.js", "≤200 k", "Order"]);
    program.ask("kept.dates.length = 5000");
    screen.keys("C");
    screen.shows(&["forces a major collection", "stops the program for about"]);
    screen.keys("y");
    screen.shows(&["in the heap main-types"]);
    screen.keys("H");
    screen.shows(&["heap main-types", "JS_OBJECT_TYPE"]);
    screen.keys("q");
    assert_eq!(screen.exit_code(), 0);

    let all = records(&folder.path().join("all.heaptop"));
    let stats = all.iter().find(|record| record.heap == 1).unwrap();
    let dates = class(stats, "JS_DATE_TYPE").unwrap();
    assert_eq!(
        (
            dates.live.unwrap().objects,
            dates.dead_sizes.unwrap().iter().sum()
        ),
        (5000, 2000u64)
    );
    assert_eq!(
        (stats.forced, stats.accuracy.of(Measure::Live)),
        (true, Some(Accuracy::Exact))
    );
    assert!(
        stats
            .classes
            .iter()
            .any(|row| row.over_allocated.as_ref().unwrap().bytes > 0)
    );
    assert_eq!(program.finish(), [""; 0]);
}

pub fn a_build_that_fails_the_proof_has_collections_and_object_stats(node: &Tool) {
    // Another young collector, which Node 20 has under another name.
    let flag = if node.version == "node20" {
        "--minor-mc"
    } else {
        "--minor-ms"
    };
    let mut program = start(node, &format!("{flag} planted.js"));
    let mut recorder = Recorder::without_walks(&program, &["--census"]);
    recorder.until("the stats", |record| {
        objects(record, "JS_DATE_TYPE") == 7000
    });
    let major = recorder.until("a collection", |record| {
        record.heap == 0 && record.kind == Kind::Major
    });
    assert!(major.notes[0].starts_with("No rows by constructor") && major.classes.is_empty());
    assert_eq!(program.finish(), [""; 0]);
}

pub fn workers_are_heaps_of_their_own(node: &Tool) {
    let mut program = start(node, "planted.js");
    program.ask("kept.workers = [work(5000)]");
    let mut recorder = Recorder::without_walks(&program, &[]);
    let early = recorder.until("the first worker", |record| objects(record, "Job") >= 5000);
    program.ask("kept.workers.push(work(9000))");
    let late = recorder.until("the second", |record| objects(record, "Job") >= 9000);
    assert!(early.heap > 0 && late.heap > early.heap && objects(&late, "Order") == 0);
    program.ask("kept.workers[1].postMessage(0)");
    let swept = recorder.until("its survivors", |record| {
        record.heap == late.heap && record.follows_major
    });
    check_within_a_percent(&swept, "Job", 9000);

    program.ask("kept.workers.forEach((it) => it.terminate()); for (let at = 0; at < 20; at++) work(10).terminate()");
    assert_eq!(program.finish(), [""; 0]);
    assert!(
        recorder
            .finish()
            .iter()
            .all(|record| record.heap > 0 || objects(record, "Job") == 0)
    );
}

pub fn a_leak_in_a_server_is_named(node: &Tool) {
    let mut program = start(node, "shop.js leak 1000");
    let recorder = Recorder::without_walks(&program, &[]);
    until("the leak to be named", || {
        // V8 spaces its major collections ever wider.
        program.ask("gc");
        std::thread::sleep(std::time::Duration::from_secs(2));
        let first = recorder.report()["suspects"][0].clone();
        (first["name"] == "Receipt" && first["verdict"] == "leaking").then_some(())
    });
}

pub fn the_limit_is_that_of_the_old_generation(node: &Tool) {
    for options in [
        "--max-old-space-size=128",
        "--max-old-space-size=128 --max-semi-space-size=32",
    ] {
        let program = start(node, &format!("{options} shop.js steady 100"));
        assert_eq!(
            Recorder::without_walks(&program, &[]).next().usage.limit,
            Some(128 << 20),
            "{options}"
        );
    }
}

pub fn functions_that_share_a_prototype_give_one_name(node: &Tool) {
    let mut program = start(node, "planted.js");
    let mut recorder = Recorder::without_walks(&program, &[]);
    // Of the many functions that get the prototype, the agent could meet any one last.
    let aliases = "for (let at = 0; at < 200; at++) kept[at] = Object.assign(eval(`(function Twin${at}() {})`), {prototype: Refund.prototype})";
    program.ask(&format!(
        "{aliases}; kept.buffers = make(5000, () => Buffer.alloc(8)); gc()"
    ));
    let record = recorder.until("a scan", |record| {
        record.follows_major && objects(record, "Buffer") + objects(record, "FastBuffer") >= 5000
    });
    assert!(objects(&record, "Buffer") >= 5000 && objects(&record, "Refund") >= 30_000);
}
