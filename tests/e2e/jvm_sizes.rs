//! The sizes that heaptop gives agree with what the JVM knows exactly.

use heaptop::model::{Accuracy, Kind, Measure, Record};

use crate::jvm_counts::{miss, tell};
use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::{Recorder, class};

/// Returns the megabytes in use before and after a pause, from its line in the GC log.
fn logged_megabytes(line: &str) -> [u64; 2] {
    let (before, after) = line.split_once("M->").unwrap();
    [before.rsplit(' ').next(), after.split('M').next()].map(|text| text.unwrap().parse().unwrap())
}

/// Checks that the live estimates of each record add up to no more than its heap holds.
#[track_caller]
pub fn check_live_totals(records: &[Record]) {
    for record in records {
        if let (Some(Accuracy::Estimated), Some(used)) =
            (record.accuracy.of(Measure::Live), record.usage.used)
        {
            let live: u64 = record
                .classes
                .iter()
                .filter_map(|class| Some(class.live?.bytes))
                .sum();
            assert!(
                live <= used,
                "record {}: {live} bytes live in {used}",
                record.seq
            );
        }
    }
}

/// Checks the size before each young collection of Serial or Parallel against the GC log.
pub fn check_sizes_before(pauses: &[String], records: &[Record]) {
    let logged = Vec::from_iter(pauses.iter().map(|line| logged_megabytes(line)[0]));
    let young = records.iter().filter(|record| record.kind == Kind::Minor);
    let told = Vec::from_iter(young.map(|record| record.usage.used_before.unwrap() >> 20));
    assert!(told.len() > 10);
    assert!(
        told.iter().all(|size| logged.contains(size)),
        "{told:?} in {logged:?}"
    );
}

/// Checks each concurrent cycle of G1 against the young collection before it and the GC log.
pub fn check_cycles(pauses: &[String], records: &[Record]) {
    let mut freed_in_log = Vec::new();
    let mut freed = 0;
    for line in pauses
        .iter()
        .filter(|line| line.contains("Remark") || line.contains("Cleanup"))
    {
        let [before, after] = logged_megabytes(line);
        freed += before.saturating_sub(after);
        if line.contains("Cleanup") {
            freed_in_log.push(std::mem::take(&mut freed));
        }
    }
    let mut left = 0;
    for record in records
        .iter()
        .filter(|record| matches!(record.kind, Kind::Minor | Kind::Major))
    {
        let used = record.usage.used.unwrap();
        if record.cause.as_deref() == Some("concurrent cycle") {
            let freed = record
                .usage
                .used_before
                .map(|before| before.saturating_sub(used));
            let logged = freed_in_log.remove(0);
            assert!(
                used <= left && freed != Some(0),
                "{:?} after {left}",
                record.usage
            );
            assert!(
                (freed.unwrap_or(0) >> 20).abs_diff(logged) <= 2,
                "{freed:?}, not {logged} MB"
            );
        }
        left = used;
    }
    assert!(freed_in_log.is_empty());
}

pub fn the_first_sample_after_an_attach_adds_no_bytes_that_are_not_there(jdk: &Jdk) {
    let mut jvm = jdk.start("-XX:+UseSerialGC -Xmx160m Planted");
    let mut recorder = Recorder::without_walks(&jvm, &["--census"]);
    let census = recorder.until("the census", |record| !record.partial);
    tell(&mut jvm, &["gc"]);
    let collection = recorder.until("the collection", |record| record.kind == Kind::Major);
    let strings = |record| {
        class(record, "java.lang.String")
            .unwrap()
            .live
            .unwrap()
            .bytes
    };
    let before = strings(&census);
    let after = strings(&collection);
    // The one line of input is all that the program has allocated since the census.
    assert!(
        after < before + 100_000,
        "{after} bytes of strings after {before}"
    );
}

const REQUESTS: u64 = 12_000;

/// The agent is made to panic at the place that `panic` names.
fn after_requests(jdk: &Jdk, panic: &str) -> Vec<Record> {
    let mut java =
        jdk.java("-XX:+UseG1GC -Xmx110m -Xmn30m -XX:TLABSize=128k -XX:-ResizeTLAB Requests");
    let mut jvm = Program::ready(java.env("HEAPTOP_TEST_PANIC", panic));
    let mut recorder = Recorder::without_walks(&jvm, &["--census"]);
    recorder.until("the census", |record| !record.partial);
    tell(&mut jvm, &[&REQUESTS.to_string()]);
    jvm.finish();
    recorder.finish()
}

/// As on a JDK whose countdowns the agent cannot find.
pub fn the_error_covers_a_sampler_that_cannot_be_corrected(jdk: &Jdk) {
    let last = after_requests(jdk, "countdown").pop().unwrap();
    let scraps = class(&last, "Requests$Scrap").unwrap().allocated;
    miss("Scrap allocated", scraps, 375 * REQUESTS, 64);
}

pub fn arrays_outside_the_tlab_do_not_upset_the_sampler(jdk: &Jdk) {
    let records = after_requests(jdk, "");
    let last = records.last().unwrap();
    let allocated = |name| class(last, name).unwrap().allocated;
    let arrays = miss(
        "Body[] allocated",
        allocated("Requests$Body[]"),
        2 * REQUESTS,
        60_016,
    );
    let scraps = miss(
        "Scrap allocated",
        allocated("Requests$Scrap"),
        375 * REQUESTS,
        64,
    );
    // Each bound is beyond five standard errors of the samples that a slow machine gets.
    if jdk.release >= 17 {
        assert!(arrays < 0.1 && scraps < 0.2);
    } else {
        // JDK 11 cannot be made to sample the small objects that follow the arrays in a TLAB.
        assert!(allocated("Requests$Body[]").unwrap().error < Some(0.12));
    }
    miss(
        "Entry live",
        class(last, "Requests$Entry").unwrap().live,
        25 * REQUESTS,
        64,
    );
    check_live_totals(&records);
}
