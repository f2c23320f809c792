//! A verdict lasts through a census and a lull, and needs no major collection where objects are
//! freed as they die.

use super::*;

fn verdict(script: &Script) -> Verdict {
    Findings::of(script.heap()).verdict()
}

/// The verdict after each record from the census on. The census adds `step` bytes to the class.
fn after_census(
    mut script: Script,
    kind: Kind,
    step: i64,
    rate: impl Fn(u64) -> u64,
) -> Vec<Verdict> {
    let mut bytes = 50 * MIB;
    let mut found = Vec::new();
    for at in 0..80 {
        bytes += rate(at);
        script.template.usage.used = Some(bytes + 100 * MIB);
        script.template.partial &= at < 30;
        let counted = if at < 30 {
            bytes
        } else {
            bytes.saturating_add_signed(step)
        };
        script.collect(
            if at == 30 { Kind::Census } else { kind },
            &[("A", counted)],
        );
        found.push(verdict(&script));
    }
    found.split_off(30)
}

fn partial(mut script: Script) -> Script {
    script.template.partial = true;
    script
}

#[test]
fn a_census_wipes_no_finding() {
    for (script, step) in [
        (partial(Script::exact()), 2000 << 20),
        (partial(Script::counting_references()), 2000 << 20),
        (Script::counting_references(), -(70 << 20)),
        (Script::exact(), 0),
    ] {
        assert_eq!(
            after_census(script, Kind::Major, step, |_| MIB),
            [Verdict::Leaking; 50]
        );
    }
    let untested = after_census(partial(Script::exact()), Kind::Minor, 90 << 20, |_| MIB);
    assert_eq!(untested, [Verdict::Growing; 50]);
}

#[test]
fn a_census_is_no_rise_and_keeps_no_leak_that_has_stopped() {
    let level = after_census(Script::counting_references(), Kind::Tick, 90 << 20, |_| 0);
    assert_eq!(level, [Verdict::Steady; 50]);
    let level = after_census(partial(Script::exact()), Kind::Major, 90 << 20, |_| 0);
    assert_eq!(
        (level.iter().max(), level[49]),
        (Some(&Verdict::Unknown), Verdict::Steady)
    );
    let until_census = |at| if at < 30 { MIB } else { 0 };
    let stopped = after_census(
        partial(Script::exact()),
        Kind::Major,
        90 << 20,
        until_census,
    );
    assert_eq!(
        (stopped[0], stopped[49]),
        (Verdict::Leaking, Verdict::Steady)
    );
}

#[test]
fn a_leak_that_comes_in_uneven_bursts_does_not_flap() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20 {
        let mut bytes = 0;
        let found = verdicts(Script::exact(), 300, 4, |_| {
            bytes += random.u64(..2 * MIB);
            bytes + random.u64(..12 * MIB)
        });
        let first = found
            .iter()
            .position(|&verdict| verdict == Some(Verdict::Leaking))
            .unwrap();
        assert!(
            found[first..]
                .iter()
                .all(|&verdict| verdict == Some(Verdict::Leaking)),
            "{found:?}"
        );
    }
}

#[test]
fn a_heap_that_frees_at_once_leaks_without_a_major_collection() {
    let mut script = Script::counting_references();
    for at in 0..=50 {
        script.collect(
            if at % 7 == 0 { Kind::Minor } else { Kind::Tick },
            &[("A", at * MIB)],
        );
        if at == 30 {
            assert_eq!(verdict(&script), Verdict::Growing);
        }
    }
    let reason = words::reason(&Findings::of(script.heap()));
    assert_eq!(reason, "A is leaking: +60.0 MiB/min over 50 s");
}

#[test]
fn garbage_in_cycles_is_no_leak() {
    // The collector comes now and then, or the rise is small beside the heap that it waits on.
    for (period, others) in [(40, 0), (u64::MAX, 2000 * MIB)] {
        let mut script = Script::counting_references();
        for at in 0..400 {
            let kind = if at % period == 0 {
                Kind::Minor
            } else {
                Kind::Tick
            };
            script.collect(kind, &[("A", at % period * MIB), ("B", others)]);
            assert_ne!(verdict(&script), Verdict::Leaking, "{at}");
        }
        assert_eq!(
            verdict(&script),
            if others == 0 {
                Verdict::Steady
            } else {
                Verdict::Growing
            }
        );
    }
}
