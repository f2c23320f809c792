//! The verdict on walks.

use std::sync::Arc;

use crate::analysis::testing::{Planted, walk_record, walked_description};
use crate::analysis::{Doubt, Findings, History, Verdict};
use crate::model::{MappingKind, Memory, Message, Pool, PoolSize, ProcessMemory};
use crate::report::verdict;

const MB: f64 = 1e6;

/// Gives a history one walk for each step, 14 s apart, and returns the findings after each.
fn judged(steps: usize, mut holders: impl FnMut(usize) -> Vec<Planted>) -> Vec<Findings> {
    let mut history = History::default();
    history.apply(&walked_description());
    let after = |step| {
        history.apply(&walk_record(step as u64 * 14, &holders(step)));
        Findings::of(history.heap(0).unwrap())
    };
    (0..steps).map(after).collect()
}

fn catalogue() -> Planted {
    Planted::new("static Shop.CATALOG", 1, 400.0 * MB)
}

fn one_holder(megabytes: &[f64]) -> Vec<Verdict> {
    let holders = |step: usize| {
        vec![
            catalogue(),
            Planted::new("static A.b", 1, megabytes[step] * MB),
        ]
    };
    judged(megabytes.len(), holders)
        .iter()
        .map(Findings::verdict)
        .collect()
}

#[test]
fn a_fast_leak_takes_three_walks_and_a_slow_one_four() {
    use Verdict::{Growing, Leaking, Unknown};
    assert_eq!(one_holder(&[9.0, 13.0, 17.0]), [Unknown, Unknown, Leaking]);
    assert_eq!(one_holder(&[9.0, 9.5, 10.0, 10.5])[2..], [Growing, Leaking]);
}

#[test]
fn a_rise_that_levels_off_or_a_single_high_walk_is_no_leak() {
    for series in [
        &[9.09, 9.83, 10.47, 10.89, 11.20, 11.45, 11.62, 11.76][..],
        &[80.4, 80.4, 82.17, 80.4, 80.4, 80.4, 85.0],
    ] {
        let verdicts = one_holder(series);
        assert!(!verdicts.contains(&Verdict::Leaking), "{verdicts:?}");
        assert_eq!(verdicts.last(), Some(&Verdict::Steady));
    }
}

#[test]
fn a_large_step_is_not_steady_unless_the_objects_have_only_changed_their_holder() {
    assert_eq!(one_holder(&[1.0, 1.0, 1.0, 90.0])[3], Verdict::Growing);
    let moved = judged(4, |step| {
        let link = if step < 3 { "static A.b" } else { "static C.d" };
        vec![catalogue(), Planted::new(link, 1, 90.0 * MB)]
    });
    assert_eq!(moved[3].verdict(), Verdict::Steady);
}

#[test]
fn a_holder_keeps_its_trend_when_the_chain_above_it_changes() {
    let findings = judged(3, |step| {
        let bytes = (9 + 4 * step) as f64 * MB;
        let leak = Planted::new("variable pending", 1, bytes);
        match step {
            1 => vec![
                Planted::new("a local", 1, bytes),
                leak.under(0),
                catalogue(),
            ],
            _ => vec![leak, catalogue()],
        }
    });
    assert_eq!(findings[2].verdict(), Verdict::Leaking);
    assert_eq!(findings[2].holders[0].chain[0].link, "variable pending");
}

#[test]
fn threads_leak_by_their_number_although_later_stacks_are_smaller() {
    let findings = judged(3, |step| {
        let bytes = [33.0, 35.3, 36.2][step] * MB;
        let mut threads = Planted::new("thread pool-*", 400 + 70 * step as u64, bytes);
        threads.0.outside = vec![(Pool::Threads, bytes as u64)];
        vec![catalogue(), threads]
    });
    let finding = &findings[2].holders[0];
    assert_eq!(
        (finding.verdict, finding.memory),
        (Verdict::Leaking, Pool::Threads)
    );
    assert_eq!((finding.bytes_per_second * 28.0).round(), 3.2 * MB);
}

#[test]
fn noise_is_seldom_taken_for_a_leak() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut has_alarm = || {
        let series = Vec::from_iter((0..40).map(|_| 80.0 + 3.0 * random.f64()));
        one_holder(&series).contains(&Verdict::Leaking)
    };
    let alarms = (0..200).filter(|_| has_alarm()).count();
    assert!(alarms <= 4, "{alarms}");
}

#[test]
fn a_leak_stays_one_through_a_slow_spell_and_lapses_when_it_has_stopped() {
    let verdicts = one_holder(&[
        0.0, 4.0, 8.0, 12.0, 13.5, 15.0, 19.0, 19.0, 19.0, 19.0, 19.0, 19.0, 19.0, 19.0,
    ]);
    assert_eq!(verdicts[2..8], [Verdict::Leaking; 6]);
    assert_eq!(verdicts.last(), Some(&Verdict::Steady));
}

#[test]
fn the_finding_is_the_deepest_holder_whose_own_objects_do_not_multiply() {
    let findings = judged(3, |step| {
        let sessions = 1000 * (step as u64 + 1);
        let bytes = sessions as f64 * 5000.0;
        vec![
            catalogue(),
            Planted::new("thread http-*", 10, bytes + MB),
            Planted::new("ThreadLocal Context.TRAIL", 10, bytes).under(1),
            Planted::new("[]", sessions, bytes).under(2),
            Planted::new("static Copy.STATE", sessions, bytes * 0.9).under(3),
        ]
    });
    assert_eq!(findings[2].holders.len(), 1);
    let reason = verdict::reason(&findings[2]);
    assert!(
        reason.starts_with("ThreadLocal Context.TRAIL is leaking: +20.4 MiB/min"),
        "{reason}"
    );
}

#[test]
fn a_leak_shows_inside_a_holder_whose_other_parts_go_up_and_down() {
    let findings = judged(4, |step| {
        let leak = step as f64 * MB;
        let buffers = [30.0, 5.0, 40.0, 10.0][step] * MB;
        vec![
            catalogue(),
            Planted::new("static Server.MAIN", 1, leak + buffers),
            Planted::new("buffers", 1, buffers).under(1),
            Planted::new("listeners", 1, leak).under(1),
        ]
    });
    assert_eq!(findings[3].verdict(), Verdict::Leaking);
    assert_eq!(findings[3].holders[0].chain[1].link, "listeners");
}

#[test]
fn what_only_soft_references_hold_is_never_a_leak() {
    let findings = judged(5, |step| {
        let mut referent = Planted::new("referent", 1, step as f64 * 9.0 * MB).under(1);
        referent.0.is_soft = true;
        vec![
            catalogue(),
            Planted::new("static A.b", 1, step as f64 * 9.0 * MB),
            referent,
        ]
    });
    assert_eq!(findings[4].verdict(), Verdict::Growing);
    assert_eq!(findings[4].holders[0].doubt, Some(Doubt::Soft));
}

#[test]
fn a_full_heap_is_not_steady() {
    let full = judged(3, |_| vec![Planted::new("static A.b", 1, 1900.0 * MB)]);
    assert_eq!(full[2].verdict(), Verdict::Unknown);
}

#[test]
fn a_local_variable_is_a_leak_only_if_the_program_is_seen_to_add_to_it() {
    let verdict = |error| {
        let findings = judged(4, |step| {
            let mut local = Planted::new("local of thread main", 1, step as f64 * 9.0 * MB);
            local.0.is_guess = true;
            local.0.retained.error = Some(error);
            vec![catalogue(), local]
        });
        (findings[3].verdict(), findings[3].holders[0].doubt)
    };
    assert_eq!(verdict(0.0), (Verdict::Growing, Some(Doubt::StaleWord)));
    assert_eq!(verdict(0.01), (Verdict::Leaking, None));
}

#[test]
fn resident_memory_counts_against_steady_only_outside_the_heap() {
    let verdict = |outside: fn(u64) -> Option<u64>| {
        let mut history = History::default();
        history.apply(&walked_description());
        for second in 0..60 {
            let Message::Record(mut record) = walk_record(second, &[catalogue()]) else {
                unreachable!()
            };
            let changed = Arc::make_mut(&mut record);
            changed.process = Some(ProcessMemory {
                resident: (900 << 20) + (second << 19),
                limit: None,
            });
            let walk = changed.walk.take().filter(|_| second % 14 == 0);
            changed.walk = walk.map(|mut walk| {
                let pools = |bytes| Memory::of(vec![PoolSize::new(Pool::Code, bytes)]);
                Arc::make_mut(&mut walk).memory = outside(second).map(pools);
                walk
            });
            history.apply(&Message::Record(record));
        }
        Findings::of(history.heap(0).unwrap()).verdict()
    };
    assert_eq!(verdict(|_| Some(100 << 20)), Verdict::Steady);
    assert_eq!(verdict(|second| Some(second << 19)), Verdict::Growing);
    assert_eq!(verdict(|second| Some((second / 50) << 24)), Verdict::Steady);
    assert_eq!(verdict(|_| None), Verdict::Growing);
}

#[test]
fn native_memory_is_a_leak_unless_the_heap_explains_it() {
    let findings = |heap_per_second: u64| {
        let mut history = History::default();
        history.apply(&walked_description());
        for second in (0..60).step_by(14) {
            let Message::Record(mut record) = walk_record(second, &[catalogue()]) else {
                unreachable!()
            };
            let walk = Arc::make_mut(&mut record).walk.as_mut().unwrap();
            Arc::make_mut(walk).memory = Some(Memory {
                pools: vec![
                    PoolSize::new(Pool::Heap, second * heap_per_second),
                    PoolSize::new(Pool::Native, second << 20),
                ],
                mappings: vec![
                    (MappingKind::Anonymous, 0),
                    (MappingKind::Malloc, (second << 20) as i64),
                ],
                room: Some(600 << 20),
            });
            history.apply(&Message::Record(record));
        }
        Findings::of(history.heap(0).unwrap())
    };
    assert_eq!(
        crate::report::verdict::reason(&findings(0)),
        "Native memory is leaking: +60.0 MiB/min in the heaps of malloc, memory full in ~10 min"
    );
    assert!(findings(20 << 20).holders.is_empty());
}
