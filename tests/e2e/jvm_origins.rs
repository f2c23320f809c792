//! From the class to the line, the holder and the thread, against `tests/java/Origins.java`.

use heaptop::model::{Kind, Record, Tally};

use crate::jvm_counts::tell;
use crate::support::java::Jdk;
use crate::support::program::Program;
use crate::support::pty::{DOWN, ENTER, Pty};
use crate::support::sandbox::{Cgroup, wrapped};
use crate::support::{Recorder, class, named, records};

/// The frame of the line of `Origins.java` that ends with this comment.
fn frame(method: &str, comment: &str) -> String {
    let mut lines = include_str!("../java/Origins.java").lines();
    let line = lines
        .position(|line| line.ends_with(&format!("// {comment}")))
        .unwrap()
        + 1;
    format!("Origins.{method}(Origins.java:{line})")
}

#[track_caller]
fn assert_near(estimate: Tally, truth: u64) {
    let allowed = 5.0 * f64::from(estimate.error.unwrap()) * estimate.bytes as f64;
    assert!(
        (estimate.bytes.abs_diff(truth) as f64) < allowed.min(truth as f64 / 2.0),
        "{estimate:?} for {truth}"
    );
}

fn after_system_gc(recorder: &mut Recorder) -> Record {
    recorder.until("the collection", |record| {
        record.kind == Kind::Major && record.cause.as_deref() == Some("System.gc()")
    })
}

pub fn live_objects_have_their_lines_and_threads(jdk: &Jdk) {
    let mut jvm = jdk.start("-XX:+UseG1GC -Xmx300m -Xmn16m -Xcheck:jni Origins");
    let mut recorder = Recorder::without_walks(&jvm, &["--census"]);
    recorder.until("the census", |record| !record.partial);
    tell(&mut jvm, &["sites", "gc"]);
    let record = after_system_gc(&mut recorder);

    let sites = class(&record, "Origins$Receipt")
        .unwrap()
        .sites
        .as_ref()
        .unwrap();
    let live = |frame: String| {
        let from_there = sites
            .iter()
            .filter(|site| *site.frames[0] == *frame && site.own_frame == Some(0));
        from_there
            .map(|site| site.live)
            .reduce(|a, b| a + b)
            .unwrap()
    };
    assert_near(live(frame("checkout", "checkout")), 400_000 * 64);
    assert_near(live(frame("sell", "refund")), 200_000 * 64);
    assert_eq!(
        sites.len(),
        3,
        "two callers of one line, another line, and none whose objects died"
    );
    let grown = &class(&record, "java.lang.Object[]")
        .unwrap()
        .sites
        .as_ref()
        .unwrap()[0];
    assert!(grown.frames[0].starts_with("java.util.Arrays.copyOf(Arrays.java:"));
    assert!(grown.frames[grown.own_frame.unwrap() as usize].starts_with("Origins."));

    let thread = record
        .threads
        .iter()
        .find(|thread| thread.name == "checkout-1")
        .unwrap();
    // The rest is the list that keeps them, as it grows.
    assert_near(thread.activity.allocated, 1_200_000 * 64 + 9_700_000);
    assert_near(thread.activity.freed, 600_000 * 64 + 6_500_000);
    assert!(
        thread.exited
            && record
                .class_init
                .is_some_and(|init| init.count > 400 && init.time_ns > 0)
    );

    assert_eq!(jvm.finish(), [""; 0]);
    recorder.finish();
    let report = recorder.report();
    assert!(named(&report, "Origins$Receipt")["sites"][0]["frames"][0].is_string());
}

pub fn containers_have_their_spare_capacity(jdk: &Jdk) {
    let mut jvm = jdk.start("-XX:+UseSerialGC -Xmx400m -Xmn32m -Xcheck:jni Origins");
    let mut recorder = Recorder::without_walks(&jvm, &[]);
    tell(&mut jvm, &["spare", "gc"]);
    let record = after_system_gc(&mut recorder);
    // JDK 11 gives a deque 16 places, and later ones 17.
    let deque = if jdk.release > 11 { 60.0 } else { 56.0 };
    for (name, each) in [
        ("util.ArrayList", 360.0),
        ("util.HashMap", 52.0),
        ("util.ArrayDeque", deque),
        ("lang.StringBuilder", 90.0),
    ] {
        let class = class(&record, &format!("java.{name}")).unwrap();
        let mean = class.over_allocated.as_ref().unwrap().bytes as f64
            / class.live.unwrap().objects as f64;
        // A sample of the one long list that keeps them all would swamp the rest.
        let with_keeper = name == "util.ArrayList" && mean > each;
        assert!(
            (mean / each - 1.0).abs() < 0.1 || with_keeper,
            "{name}: {mean}"
        );
    }
    assert!(
        class(&record, "java.lang.Object[]")
            .unwrap()
            .over_allocated
            .is_none()
    );
    assert_eq!(jvm.finish(), [""; 0]);
}

pub fn with_little_memory_a_search_is_for_one_class(jdk: &Jdk) {
    let group = Cgroup::new("memory", &format!("heaptop-test-{}", fastrand::u64(..))).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut jvm = jdk.start("-XX:+UseG1GC -Xmx300m -Xmn64m -Xcheck:jni Origins");
    tell(&mut jvm, &["hold"]);
    let pid = jvm.pid();
    let args = [
        &pid,
        "--no-walk",
        "--no-sites",
        "--census",
        "--record=r",
        "--filter=/ticket$/",
    ];
    let mut screen = Pty::run(
        folder.path(),
        &wrapped(&group.wrapper(), &crate::support::heaptop(&args)),
    );
    screen.shows(&["Origins$Ticket"]);
    screen.keys(&format!("{DOWN}{ENTER}"));
    screen.shows(&["w finds what holds", "S takes the stack"]);
    screen.keys("S");
    screen.shows(&["No sample with a stack"]);
    group.leave_free(16 << 20);
    screen.keys("w");
    screen.shows(&["It stops the program for about"]);
    screen.keys("y");
    screen.shows(&["static Origins$Audit.log → ArrayDeque.elements"]);
    screen.keys("q");
    assert_eq!(screen.exit_code(), 0);

    let last = records(&folder.path().join("r")).pop().unwrap();
    let holders = class(&last, "Origins$Ticket")
        .unwrap()
        .holders
        .as_ref()
        .unwrap();
    let held = |parts: &[&str]| -> u64 {
        let has_parts = |links: &[String]| parts.iter().all(|part| links.join(" ").contains(part));
        holders
            .chains
            .iter()
            .filter(|chain| has_parts(&chain.links))
            .map(|chain| chain.objects)
            .sum()
    };
    assert_eq!(
        (holders.objects, holders.partial),
        (113_000, false),
        "the weakly held are left out"
    );
    let counts = [
        held(&[
            "static Origins$Audit.log java.util.ArrayDeque.elements java.lang.Object[] Origins$Ticket",
        ]),
        held(&[
            "static Origins.audit Origins$Audit.byCustomer",
            "Node.value java.util.HashMap.table",
        ]),
        held(&["static Origins.queue", "LinkedList$Node.item"]),
        held(&["static Origins.cache", "Entry.value"]),
    ];
    // A few are reached by another way into the same holder, such as a list's last node.
    let nearly = |(found, all): (u64, u64)| (all * 98 / 100..=all).contains(&found);
    assert!(
        counts
            .into_iter()
            .zip([50_000, 30_000, 20_000, 10_000])
            .all(nearly),
        "{holders:#?}"
    );
    assert_eq!(jvm.finish(), [""; 0]);
}

pub fn nothing_is_kept_alive_and_the_agent_stays_small(jdk: &Jdk) {
    let options =
        "-XX:+UseSerialGC -Xms400m -Xmx400m -XX:+AlwaysPreTouch -XX:TieredStopAtLevel=1 Turnover";
    let rounds = crate::jvm_harm::repeats(1).min(3);
    let peak_after_work = |jvm: &mut Program| {
        let work = ["loaders", "threads", "virtual", "fill", "empty", "check"];
        for _ in 0..rounds {
            tell(jvm, &work);
        }
        jvm.peak_resident_bytes()
    };
    // A twin, since JDK 11 by itself grows with each round.
    let unwatched = peak_after_work(&mut jdk.start(options));
    let mut jvm = jdk.start(options);
    let mut recorder = Recorder::without_walks(&jvm, &["--census"]);
    let growth = peak_after_work(&mut jvm).saturating_sub(unwatched);
    println!("the agent added {growth} bytes");
    assert!(growth < 32_000_000, "{growth}");

    let last = recorder.stop().pop().unwrap();
    let plugins = last
        .classes
        .iter()
        .filter(|row| row.name.starts_with("Turnover$Plugin"));
    assert!((2..40).contains(&plugins.count()) && last.threads.len() < 50);
    let tasks = class(&last, "Turnover$Task").unwrap().allocated.unwrap();
    assert_near(tasks, rounds * 13_000_000 * 64);
    let carriers = last
        .threads
        .iter()
        .filter(|thread| thread.name.contains("virtual"));
    assert_eq!(carriers.count() > 0, jdk.release >= 21);
}
