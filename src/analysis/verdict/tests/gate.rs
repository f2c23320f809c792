//! Only evidence makes a heap steady, and what is missing is named.

use std::sync::Arc;

use super::*;
use crate::model::{Accuracy, HeapInfo, Measure, Message};

/// Thirty records of `kind`, a second apart. `level` gives the live bytes, and may change the record.
fn run(mut script: Script, kind: Kind, level: impl Fn(&mut Script, u64) -> u64) -> Findings {
    for at in 0..30 {
        let bytes = level(&mut script, at);
        script.collect(kind, &[("A", bytes)]);
    }
    Findings::of(script.heap())
}

#[track_caller]
fn check(findings: &Findings, verdict: Verdict, reason: &str, remedy: &str) {
    let said = format!("{}\n{}", words::reason(findings), words::remedy(findings));
    assert_eq!(findings.verdict(), verdict, "{said}");
    assert!(said.contains(reason) && said.contains(remedy), "{said}");
    assert_eq!(
        words::headline(findings) == "No class is growing.",
        verdict == Verdict::Steady
    );
    assert!(verdict == Verdict::Leaking || findings.time_left.is_none());
}

#[test]
fn level_numbers_are_steady_only_where_they_leave_out_garbage() {
    let level = |_: &mut Script, _| MIB;
    check(
        &run(Script::exact(), Kind::Major, level),
        Verdict::Steady,
        "did not rise",
        "",
    );
    check(
        &run(Script::counting_references(), Kind::Tick, level),
        Verdict::Steady,
        "in 20 s",
        "",
    );
    let young = run(Script::exact(), Kind::Minor, level);
    check(
        &young,
        Verdict::Unknown,
        "3 more major collections",
        "three major collections",
    );

    let tables = Script::of(HeapInfo {
        live_by_census: true,
        ..HeapInfo::default()
    });
    check(
        &run(tables, Kind::Census, level),
        Verdict::Unknown,
        "garbage",
        "will not help",
    );
    let mut bounds = Script::exact();
    bounds.template.accuracy = bounds
        .template
        .accuracy
        .relabel(&[Measure::Live], Accuracy::UpperBound);
    check(
        &run(bounds, Kind::Major, level),
        Verdict::Unknown,
        "garbage",
        "will not help",
    );
}

#[test]
fn an_unknown_verdict_says_what_it_waits_for_and_how_long() {
    let after = |count: u64, is_major: fn(u64) -> bool| {
        let mut script = Script::exact();
        for at in 0..count {
            script.collect(
                if is_major(at) {
                    Kind::Major
                } else {
                    Kind::Minor
                },
                &[("A", MIB)],
            );
        }
        Findings::of(script.heap())
    };
    check(
        &after(5, |_| true),
        Verdict::Unknown,
        "about 6 s more",
        "for longer",
    );
    let two = after(26, |at| at % 20 == 0);
    check(
        &two,
        Verdict::Unknown,
        "1 more major collection, in about 15 s",
        "three major",
    );
    check(
        &after(60, |at| at < 15),
        Verdict::Unknown,
        "the last was 45 s ago",
        "three major",
    );
}

#[test]
fn a_rise_of_any_shape_is_not_steady() {
    let step = run(Script::exact(), Kind::Major, |_, at| {
        if at < 27 { MIB } else { 9 * MIB }
    });
    check(&step, Verdict::Growing, "A rose by 8.0 MiB", "for longer");
    let warm_up = run(Script::exact(), Kind::Major, |_, at| {
        if at < 5 { MIB } else { 9 * MIB }
    });
    check(&warm_up, Verdict::Steady, "did not rise", "");

    let mut script = Script::exact();
    let names = Vec::from_iter((0..500).map(|class| format!("Generated{class}")));
    for at in 0..30 {
        script.collect(
            Kind::Major,
            &Vec::from_iter(names.iter().map(|name| (&**name, at * 100))),
        );
    }
    check(
        &Findings::of(script.heap()),
        Verdict::Growing,
        "total rose",
        "",
    );
}

#[test]
fn a_growing_class_has_no_time_left_and_does_not_pass() {
    let turnover = run(Script::exact(), Kind::Major, |script, at| {
        script.template.partial = true;
        script.template.usage.used = Some(500 * MIB);
        script.template.usage.limit = Some(900 * MIB);
        at * MIB
    });
    check(&turnover, Verdict::Growing, "A is growing", "--census");
}

#[test]
fn a_level_table_does_not_pass_while_the_heap_or_the_process_grows() {
    let partial = run(Script::exact(), Kind::Major, |script, at| {
        script.template.partial = true;
        script.template.usage.used = Some((900 + at) * MIB);
        MIB
    });
    check(&partial, Verdict::Growing, "the heap's total rose", "");

    let resident = |step: u64| {
        move |script: &mut Script, at: u64| {
            script.template.process = Some(ProcessMemory {
                resident: 900 * MIB + at * step,
                limit: None,
            });
            MIB
        }
    };
    let fast = run(Script::counting_references(), Kind::Tick, resident(4 * MIB));
    check(
        &fast,
        Verdict::Growing,
        "outside the heap",
        "native libraries",
    );
    let slow = run(Script::exact(), Kind::Major, resident(MIB / 2));
    check(&slow, Verdict::Growing, "resident memory is growing", "");
    // A heap with room to spare could explain the rise, but nothing shows that it does.
    let mut roomy = Script::exact();
    roomy.template.usage.used = Some(50 * MIB);
    roomy.template.usage.capacity = Some(800 * MIB);
    let unexplained = run(roomy, Kind::Major, resident(4 * MIB));
    check(
        &unexplained,
        Verdict::Growing,
        "resident memory is growing",
        "",
    );
}

#[test]
fn a_heap_that_ends_nearly_full_does_not_pass() {
    let filling = |level: fn(u64) -> u64| {
        move |script: &mut Script, at: u64| {
            script.template.usage.used = Some(level(at) * MIB);
            script.template.usage.limit = Some(100 * MIB);
            level(at) * MIB
        }
    };
    let full = run(Script::exact(), Kind::Major, filling(|_| 97));
    check(&full, Verdict::Unknown, "97 % full", "larger heap");
    // The rise stops because there is no room left, and that is no cure.
    let filled = run(Script::exact(), Kind::Major, filling(|at| (at * 7).min(98)));
    check(&filled, Verdict::Leaking, "A is leaking", "");
}

#[test]
fn collections_that_come_in_pairs_or_unevenly_hide_no_leak() {
    let mut script = Script::exact();
    for (gap_ms, bytes) in [(0, 5), (9000, 50), (10, 50), (9000, 95), (10, 95)] {
        script.template.time_ns += gap_ms * 1_000_000;
        script.collect(Kind::Major, &[("A", bytes * MIB)]);
        script.template.time_ns -= 1_000_000_000;
        for _ in 0..2 {
            script.template.time_ns += 1_000_000;
            script.collect(Kind::Minor, &[("A", bytes * MIB)]);
            script.template.time_ns -= 1_000_000_000;
        }
    }
    check(
        &Findings::of(script.heap()),
        Verdict::Leaking,
        "A is leaking",
        "",
    );
}

#[test]
fn a_supervisor_does_not_pass_and_a_passing_helper_makes_none() {
    let with_workers = |during: std::ops::Range<u64>| {
        run(Script::exact(), Kind::Major, move |script, at| {
            script.template.workers = during.contains(&at).then(|| vec![41, 42]);
            MIB
        })
    };
    check(
        &with_workers(2..28),
        Verdict::Unknown,
        "other processes",
        "pid 41, 42",
    );
    check(&with_workers(28..30), Verdict::Steady, "did not rise", "");
}

#[test]
fn the_verdict_on_a_target_is_that_of_its_worst_heap() {
    let with_worker = |kind: Kind, step: u64| {
        let mut script = Script::exact();
        let mut target = (*script.history.description).clone();
        target.heaps.push(HeapInfo {
            id: 1,
            name: "worker".into(),
            ..target.heaps[0].clone()
        });
        script
            .history
            .apply(&Message::Description(Arc::new(target)));
        for at in 0..30 {
            script.template.heap = 1;
            script.collect(kind, &[("A", MIB + at * step)]);
            script.template.heap = 0;
            script.collect(Kind::Major, &[("A", MIB)]);
        }
        assert_eq!(Findings::of(script.heap()).verdict(), Verdict::Steady);
        Findings::of_target(&script.history, script.heap())
    };
    check(
        &with_worker(Kind::Major, 0),
        Verdict::Steady,
        "did not rise",
        "",
    );
    check(
        &with_worker(Kind::Minor, 0),
        Verdict::Unknown,
        "in heap worker",
        "--heap",
    );
    check(
        &with_worker(Kind::Major, MIB),
        Verdict::Leaking,
        "in heap worker, A is leaking",
        "",
    );
}

#[test]
fn the_time_left_is_to_the_limit_that_comes_first() {
    let findings = run(Script::exact(), Kind::Major, |script, at| {
        script.template.usage.used = Some(at * MIB);
        script.template.usage.limit = Some(4000 * MIB);
        script.template.process = Some(ProcessMemory {
            resident: at * MIB,
            limit: Some(149 * MIB),
        });
        at * MIB
    });
    check(&findings, Verdict::Leaking, "memory full in ~2.0 min", "");
}
