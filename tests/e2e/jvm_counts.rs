//! What the agent says of a JVM, against the JVM's own log and the program's own arithmetic.

use heaptop::model::{Accuracy, Kind, Measure, Record, Tally};

use crate::jvm_sizes::{check_cycles, check_live_totals, check_sizes_before};
use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::{Recorder, class};

pub fn tell(jvm: &mut Program, commands: &[&str]) {
    for command in commands {
        jvm.say(command);
        assert_eq!(jvm.line(), "done");
    }
}

/// Runs `commands` in a watched JVM. Returns the pauses in its log, and the records.
pub fn logged_run(jdk: &Jdk, options: &str, commands: &[&str]) -> (Vec<String>, Vec<Record>) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut jvm = jdk.start(&format!(
        "{options} -Xlog:gc:file={}::filecount=0 Planted",
        log.path().display()
    ));
    let read = || std::fs::read_to_string(log.path()).unwrap();
    let earlier = read().len();
    let mut recorder = Recorder::without_walks(&jvm, &[]);
    tell(&mut jvm, commands);
    jvm.finish();
    let pauses = read()[earlier..]
        .lines()
        .filter(|line| line.contains(" Pause "))
        .map(str::to_owned)
        .collect();
    (pauses, recorder.finish())
}

fn check_against_log(jdk: &Jdk, options: &str) -> (Vec<String>, Vec<Record>) {
    let (pauses, records) = logged_run(jdk, options, &["gc", "gc", "promote"]);
    let logged: Vec<(Kind, &String)> = pauses
        .iter()
        .filter(|line| !line.contains("Remark"))
        .map(|line| {
            (
                if line.contains("Pause Young") {
                    Kind::Minor
                } else {
                    Kind::Major
                },
                line,
            )
        })
        .collect();
    let collections: Vec<&Record> = records
        .iter()
        .filter(|record| matches!(record.kind, Kind::Minor | Kind::Major))
        .collect();
    let kinds: Vec<Kind> = collections.iter().map(|record| record.kind).collect();
    // Serial logs a young collection that gives way to a full one after that one.
    let sorted = |mut kinds: Vec<Kind>| {
        if options.contains("Serial") {
            kinds.sort_by_key(|&kind| kind == Kind::Major)
        }
        kinds
    };
    assert_eq!(
        sorted(kinds),
        sorted(logged.iter().map(|entry| entry.0).collect()),
        "{pauses:#?}"
    );
    assert!(
        records
            .iter()
            .all(|record| !record.forced && record.dropped == 0)
    );
    if !options.contains("Serial") {
        for (record, (_, line)) in collections
            .iter()
            .zip(&logged)
            .filter(|pair| !pair.1.1.contains("Cleanup"))
        {
            // It is absent for a young collection that a full one followed in the same pause.
            let Some(used) = record.usage.used.map(|bytes| bytes >> 20) else {
                assert!(record.kind == Kind::Minor && !options.contains("G1"));
                continue;
            };
            let megabytes_after: u64 = line
                .split("->")
                .nth(1)
                .unwrap()
                .split('M')
                .next()
                .unwrap()
                .parse()
                .unwrap();
            assert!(
                used.abs_diff(megabytes_after) <= 1,
                "{line}: {:?}",
                record.usage
            );
        }
    }
    assert_eq!(
        collections
            .iter()
            .find(|record| record.kind == Kind::Major)
            .unwrap()
            .cause
            .as_deref(),
        Some("System.gc()")
    );
    (pauses, records)
}

pub fn g1_has_a_record_for_each_collection(jdk: &Jdk) {
    let options = "-XX:+UseG1GC -Xms256m -Xmx256m -Xmn12m -XX:InitiatingHeapOccupancyPercent=25 -XX:-G1UseAdaptiveIHOP -XX:G1HeapWastePercent=0";
    let (pauses, records) = check_against_log(jdk, options);
    check_cycles(&pauses, &records);
    check_live_totals(&records);
    let count = |what: &str| pauses.iter().filter(|line| line.contains(what)).count();
    assert!(
        count("Pause Young") > 40 && count("(Mixed)") > 0 && count("Cleanup") > 2,
        "{pauses:#?}"
    );
    assert_eq!(count("Pause Full"), 2, "only the program's own");
}

pub fn parallel_and_serial_have_a_record_for_each_collection(jdk: &Jdk) {
    for collector in ["Parallel", "Serial"] {
        let (pauses, records) = check_against_log(
            jdk,
            &format!("-XX:+Use{collector}GC -Xms160m -Xmx160m -Xmn24m"),
        );
        check_sizes_before(&pauses, &records);
        check_live_totals(&records);
        assert!(
            pauses
                .iter()
                .filter(|line| line.contains("Pause Full"))
                .count()
                > 2,
            "{pauses:#?}"
        );
    }
}

/// Checks that an estimate is within four times its stated error. Returns how far off it is.
#[track_caller]
pub fn miss(what: &str, estimate: Option<Tally>, objects: u64, size: u64) -> f64 {
    let Tally {
        objects: told_objects,
        bytes,
        error,
        ..
    } = estimate.unwrap();
    let bytes = bytes as f64;
    let truth = (objects * size) as f64;
    let error = f64::from(error.unwrap());
    println!(
        "{what}: {:.3} of the truth, stated error {error:.3}",
        bytes / truth
    );
    assert!(
        (bytes - truth).abs() <= 4.0 * error * bytes.max(truth),
        "{what}: {bytes} ± {error}, not {truth}"
    );
    assert!(
        (told_objects as f64 * size as f64 / bytes - 1.0).abs() < 0.01,
        "{what}: objects"
    );
    (bytes / truth - 1.0).abs()
}

pub fn estimates_are_within_their_errors(jdk: &Jdk) {
    let mut jvm = jdk.start("-XX:+UseG1GC -Xmx400m -Xmn48m Planted 200000");
    let mut recorder = Recorder::without_walks(&jvm, &["--census"]);
    let census = recorder.until("the census", |record| record.kind == Kind::Census);
    assert_eq!(
        (census.accuracy.of(Measure::Live), census.partial),
        (Some(Accuracy::UpperBound), false)
    );
    let early = class(&census, "Planted$Early").unwrap();
    assert_eq!(
        early.live.map(|live| (live.objects, live.bytes)),
        Some((200_000, 200_000 * 48))
    );

    tell(&mut jvm, &["plant", "halve", "gc"]);
    jvm.finish();
    let last = recorder
        .finish()
        .into_iter()
        .rfind(|record| record.kind == Kind::Major)
        .unwrap();
    assert_eq!(last.accuracy.of(Measure::Live), Some(Accuracy::Estimated));
    let of = |name| class(&last, name).unwrap();
    // These have 3,000 samples or more, which puts 10 % beyond five standard errors.
    assert!(
        miss(
            "Kept allocated",
            of("Planted$Kept").allocated,
            4_000_000,
            64
        ) < 0.1
    );
    assert!(
        miss(
            "Brief allocated",
            of("Planted$Brief").allocated,
            8_000_000,
            32
        ) < 0.1
    );
    assert!(miss("Brief freed", of("Planted$Brief").freed, 8_000_000, 32) < 0.1);
    assert!(miss("Kept live", of("Planted$Kept").live, 2_000_000, 64) < 0.1);
    miss("Early live", of("Planted$Early").live, 100_000, 48);
    miss("Rare live", of("Planted$Rare").live, 80_000, 96);
    miss(
        "Large[] allocated",
        of("Planted$Large[]").allocated,
        400,
        100_016,
    );
    assert_eq!(of("Planted$Brief").live.unwrap().bytes, 0);

    let kept = of("Planted$Kept");
    let early = of("Planted$Early");
    assert_eq!(
        kept.sizes.unwrap()[1],
        kept.live.unwrap().objects,
        "all are of 33 to 64 bytes"
    );
    assert!(kept.generations.unwrap() > 8);
    assert_eq!(
        (early.live_ages, early.survival, early.generations),
        (None, None, None)
    );
}

pub fn threads_that_come_and_go_bias_no_estimate(jdk: &Jdk) {
    let after_errands = |panic_at: &str| {
        let mut java = jdk.java("-XX:+UseSerialGC -Xmx300m -Xcheck:jni Errands");
        let mut jvm = Program::ready(java.env("HEAPTOP_TEST_PANIC", panic_at));
        let mut recorder = Recorder::without_walks(&jvm, &[]);
        recorder.until("the first record", |_| true);
        tell(&mut jvm, &["6000 1000"]);
        assert_eq!(jvm.finish(), [""; 0]);
        recorder.finish().pop().unwrap()
    };
    let warns = |record: &Record| {
        record
            .notes
            .iter()
            .any(|note| note.contains("upset the JVM's sampler"))
    };

    let last = after_errands("nowhere");
    for name in ["Errands$First", "Errands$Second", "Errands$Between"] {
        let allocated = class(&last, name).unwrap().allocated;
        // Each has 400 samples or more, which puts 30 % beyond five standard errors.
        assert!(miss(name, allocated, 6_000_000, 64) < 0.3);
    }
    assert!(!warns(&last));

    // As on a JDK whose countdowns the agent cannot find.
    let last = after_errands("countdown");
    assert!(
        warns(&last) && last.activity.unwrap().allocated.error.unwrap() > 0.3,
        "{last:?}"
    );
}

pub fn large_arrays_hide_no_leak(jdk: &Jdk) {
    let mut jvm = jdk.start("-XX:+UseSerialGC -Xmx400m -XX:TLABSize=32k -XX:-ResizeTLAB Parcels");
    let mut recorder = Recorder::without_walks(&jvm, &["--census"]);
    recorder.until("the census", |record| !record.partial);
    tell(&mut jvm, &["600 40000"; 20]);
    let last = recorder.next();
    let report = recorder.report();
    let of = |name| class(&last, name).unwrap();
    miss(
        "Label allocated",
        of("Parcels$Label").allocated,
        12_000 * 500,
        64,
    );
    miss(
        "Parcel[] allocated",
        of("Parcels$Parcel[]").allocated,
        12_000,
        40_016,
    );
    miss("Receipt live", of("Parcels$Receipt").live, 12_000 * 125, 64);
    assert_eq!(
        of("Parcels$Label").allocated.unwrap().error.unwrap() > 0.06,
        jdk.release < 17
    );
    assert_eq!(report["suspects"][0]["name"], "Parcels$Receipt", "{report}");
}

pub fn objects_held_three_collections_land_in_survival_3(jdk: &Jdk) {
    let (_, records) = logged_run(
        jdk,
        "-XX:+UseG1GC -Xms256m -Xmx256m -Xmn48m -XX:SurvivorRatio=2",
        &["gc", "hold"],
    );
    let survival = class(records.last().unwrap(), "Planted$Held")
        .unwrap()
        .survival
        .unwrap();
    let all: u64 = survival.iter().sum();
    assert!(
        all > 30_000 && survival[3] * 100 >= all * 95,
        "{survival:?}"
    );
}

pub fn a_census_waits_to_be_asked_if_it_would_pause_too_long(jdk: &Jdk) {
    let mut jvm = jdk.start("-XX:+UseG1GC -Xmx600m Planted 4000000");
    let mut within_budget = Recorder::without_walks(&jvm, &[]);
    tell(&mut jvm, &["gc"]);
    let collected = within_budget.until("a collection", |record| record.kind == Kind::Major);
    let later = within_budget.until("a later tick", |record| record.seq > collected.seq);
    assert!(later.partial && class(&later, "Planted$Early").is_none());
    assert!(later.usage.used.unwrap() > 4_000_000 * 48);

    // A second monitor shares the agent, and its census serves both.
    let _insisting = Recorder::without_walks(&jvm, &["--census"]);
    let census = within_budget.until("the census", |record| record.kind == Kind::Census);
    assert_eq!(
        class(&census, "Planted$Early")
            .unwrap()
            .live
            .unwrap()
            .objects,
        4_000_000
    );

    let small = jdk.start("-XX:+UseG1GC -Xmx600m Planted 1000");
    let census = Recorder::without_walks(&small, &["--max-pause", "2s"])
        .until("a census", |record| record.kind == Kind::Census);
    assert_eq!(
        class(&census, "Planted$Early")
            .unwrap()
            .live
            .unwrap()
            .objects,
        1000
    );
}
