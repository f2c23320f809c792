//! The verdict on curves whose truth is known. `benches/corpus` does the same on real programs.

use super::*;
use crate::analysis::testing::Script;
use crate::model::{Accuracy, Kind, Measure, ProcessMemory, Site, Tally};
use crate::report::verdict as words;

mod gate;
mod lasting;
mod walks;

const MIB: u64 = 1 << 20;

/// The verdict after each of `count` collections, every `major_every`-th of them major.
fn verdicts(
    mut script: Script,
    count: u64,
    major_every: u64,
    mut live: impl FnMut(u64) -> u64,
) -> Vec<Option<Verdict>> {
    let verdict = |at| {
        let kind = if at % major_every == 0 {
            Kind::Major
        } else {
            Kind::Minor
        };
        script.collect(kind, &[("A", live(at))]);
        Findings::of(script.heap())
            .suspects
            .first()
            .map(|suspect| suspect.verdict)
    };
    (1..=count).map(verdict).collect()
}

fn ever(verdicts: &[Option<Verdict>]) -> Option<Verdict> {
    verdicts.iter().copied().max().flatten()
}

#[test]
fn a_rise_is_growing_until_major_collections_have_tested_it() {
    let untested = verdicts(Script::exact(), 200, u64::MAX, |at| at * MIB);
    assert!(
        untested[10..]
            .iter()
            .all(|&verdict| verdict == Some(Verdict::Growing))
    );
    let tested = verdicts(Script::exact(), 500, 5, |at| at * MIB);
    assert!(
        tested[20..]
            .iter()
            .all(|&verdict| verdict == Some(Verdict::Leaking))
    );
}

#[test]
fn a_line_is_named_only_if_it_holds_enough_to_explain_the_rise() {
    let line_if_it_holds = |bytes| {
        let mut script = Script::exact();
        let accuracy = script.template.accuracy;
        script.template.accuracy = accuracy.with(&[Measure::Sites], Some(Accuracy::Estimated));
        script.sites = Some(vec![Site {
            frames: vec!["serve(app.py:7)".into()],
            own_frame: Some(0),
            live: Tally {
                bytes,
                ..Tally::default()
            },
        }]);
        for at in 1..=200 {
            script.collect(Kind::Major, &[("A", at * MIB)]);
        }
        Findings::of(script.heap()).suspects[0].site.clone()
    };
    assert_eq!(line_if_it_holds(MIB), None);
    assert_eq!(
        line_if_it_holds(6 * MIB).as_deref(),
        Some("serve(app.py:7)")
    );
}

#[test]
fn a_leak_shows_through_a_saw_tooth_ten_times_its_size() {
    let found = verdicts(Script::exact(), 100, 5, |at| at * MIB / 10 + at % 5 * MIB);
    assert!(
        found[45..]
            .iter()
            .all(|&verdict| verdict == Some(Verdict::Leaking)),
        "{found:?}"
    );
}

#[test]
fn a_leak_that_begins_late_is_found() {
    let found = verdicts(Script::exact(), 1080, 5, |at| {
        50 * MIB + at.saturating_sub(1000) * MIB
    });
    assert_eq!(
        (ever(&found[..1000]), found[1079]),
        (None, Some(Verdict::Leaking))
    );
}

#[test]
fn promoted_garbage_is_cleared_once_major_collections_have_undone_it() {
    let found = verdicts(Script::exact(), 600, 40, |at| 10 * MIB + at % 40 * MIB);
    assert_eq!(
        (ever(&found[..40]), ever(&found[85..])),
        (Some(Verdict::Growing), None)
    );
    assert_ne!(ever(&found), Some(Verdict::Leaking));
}

#[test]
fn a_step_and_a_curve_that_levels_off_are_no_leaks() {
    assert_eq!(
        ever(&verdicts(Script::exact(), 200, 3, |at| if at < 30 {
            MIB
        } else {
            99 * MIB
        })),
        None
    );
    let filling = verdicts(Script::exact(), 200, 3, |at| {
        (1e8 * -(at as f64 / -6.0).exp_m1()) as u64
    });
    assert_ne!(ever(&filling), Some(Verdict::Leaking));
}

#[test]
fn the_verdict_lapses_when_the_rise_stops() {
    let found = verdicts(Script::exact(), 120, 3, |at| at.min(60) * MIB);
    assert_eq!(
        (found[59], ever(&found[95..])),
        (Some(Verdict::Leaking), None)
    );
}

#[test]
fn sampling_noise_is_no_leak() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let script = Script {
            error: Some(0.2),
            ..Script::exact()
        };
        let mut level = 0.0;
        let found = verdicts(script, 300, 4, |_| {
            // Samples live a while, so the noise wanders.
            level = 0.9 * level + (random.f64() - 0.5) * 0.3;
            (1e7 * (1.0 + level).max(0.0)) as u64
        });
        assert_ne!(ever(&found), Some(Verdict::Leaking));
    }
}

#[test]
fn without_a_census_the_heap_itself_must_grow() {
    for (heap_grows, expected) in [(0, Verdict::Growing), (1, Verdict::Leaking)] {
        let mut script = Script::exact();
        script.template.partial = true;
        for at in 0..30 {
            script.template.usage.used = Some(900 * MIB + heap_grows * at * MIB);
            script.collect(Kind::Major, &[("A", at * MIB)]);
        }
        assert_eq!(Findings::of(script.heap()).suspects[0].verdict, expected);
    }
}

#[test]
fn the_evidence_has_the_rate_the_span_and_the_time_left() {
    let mut script = Script::exact();
    script.template.usage.limit = Some(630 * MIB);
    for at in 0..=30 {
        script.template.usage.used = Some(at * MIB);
        script.collect(Kind::Major, &[("A", at * MIB), ("B", 5 * MIB)]);
    }
    let findings = Findings::of(script.heap());
    let sentences: Vec<_> = findings
        .suspects
        .iter()
        .map(|suspect| words::sentence(&findings, suspect))
        .collect();
    assert_eq!(
        sentences,
        ["A is leaking: +60.0 MiB/min over 30 collections, heap full in ~10 min"]
    );
}

#[test]
fn growth_that_the_heap_does_not_explain_is_outside_it() {
    let mut script = Script::exact();
    (script.template.usage.used, script.template.usage.capacity) = (Some(50 * MIB), Some(64 * MIB));
    for at in 0..=30 {
        script.template.process = Some(ProcessMemory {
            resident: (100 + 4 * at) * MIB,
            limit: None,
        });
        script.collect(Kind::Minor, &[("A", 50 * MIB)]);
    }
    let expected = "The growth is outside the heap: resident memory +240 MiB/min over 30 s";
    assert_eq!(
        Findings::of(script.heap())
            .outside_heap
            .map(words::outside_heap)
            .as_deref(),
        Some(expected)
    );
}

#[test]
fn the_programs_own_class_comes_before_the_arrays_that_it_holds() {
    let mut script = Script::exact();
    for at in 0..=30 {
        script.collect(
            Kind::Major,
            &[
                ("Trifle", at * 1000),
                ("byte[]", at * 9 * MIB),
                ("Receipt", at * MIB),
            ],
        );
    }
    let names: Vec<_> = Findings::of(script.heap())
        .suspects
        .into_iter()
        .map(|suspect| suspect.name)
        .collect();
    assert_eq!(names, ["Receipt", "byte[]", "Trifle"]);
}

#[test]
fn among_very_many_growing_classes_the_largest_rises_are_named() {
    let names = Vec::from_iter((1..=400).map(|rank| format!("Class{rank}")));
    let mut script = Script::exact();
    for at in 1..=30 {
        let sizes = (1..)
            .zip(&names)
            .map(|(rank, name)| (name.as_str(), at * rank * 4096));
        script.collect(Kind::Major, &Vec::from_iter(sizes));
    }
    let findings = Findings::of(script.heap());
    assert_eq!(
        (findings.verdict(), findings.suspects.len()),
        (Verdict::Leaking, 256)
    );
    assert_eq!(findings.suspects[0].name, "Class400");
}
