//! Judges one size through a run that starts, works and ends, as that of a test suite does.

use super::Verdict;
use super::rise::{Evenness, Level, even_floor};
use super::trend::{MIN_WALKS, Trend};

/// A run is judged from each walk between these shares of its length on, since the start loads code.
const STARTS: [f64; 2] = [0.2, 0.5];
/// It is also judged up to this share, since the end writes reports.
const END_OF_WORK: f64 = 0.85;
/// A step is sudden if it took at most this share of the run. Between walks that are further apart, a
/// leak looks the same.
const MAX_SHARE_OF_A_LEAP: f64 = 0.2;
/// With the fewest walks that can show a leak, it must be this many times the tolerance, and last so long.
const TOLERANCES_IN_FEW_WALKS: f64 = 2.0;
const MIN_SECONDS_OF_FEW_WALKS: f64 = 5.0;
/// Tests differ, so a run need not be as even as a server.
const EVENNESS: Evenness = Evenness {
    of_a_step: 0.2,
    of_later_half: 0.4,
};

pub(super) fn judge(levels: &[Level], tolerance: f64) -> Option<Trend> {
    let [first, .., last] = levels else {
        return None;
    };
    let index_at = |share: f64| {
        let seconds = first.seconds + share * (last.seconds - first.seconds);
        levels
            .partition_point(|level| level.seconds < seconds)
            .min(levels.len() - 1)
    };
    let [earliest, latest] = STARTS.map(index_at);
    // The last two walks may both have been made while the program waited at its exit.
    let ends = [levels.len() - 1, levels.len() - 2, index_at(END_OF_WORK)];
    let earliest = earliest.min(levels.len().saturating_sub(MIN_WALKS + 1));
    let mut windows = (earliest..=latest).flat_map(|start| ends.map(|end| (start, end)));
    let leak = windows.find_map(|(start, end)| even_rise(levels, start, end, tolerance));
    let leap_seconds = MAX_SHARE_OF_A_LEAP * (last.seconds - first.seconds);
    let middle = first.seconds + STARTS[1] * (last.seconds - first.seconds);
    let start = latest - usize::from(levels[latest].seconds > middle + leap_seconds / 2.0);
    leak.or_else(|| uneven_rise(levels, start, leap_seconds, tolerance))
}

fn even_rise(levels: &[Level], first: usize, last: usize, tolerance: f64) -> Option<Trend> {
    let window = levels.get(first..=last)?;
    let floor = even_floor(window, EVENNESS)?;
    let tolerance = match window.len() {
        ..=MIN_WALKS if levels[last].seconds - levels[first].seconds < MIN_SECONDS_OF_FEW_WALKS => {
            return None;
        }
        ..=MIN_WALKS => TOLERANCES_IN_FEW_WALKS * tolerance,
        _ => tolerance,
    };
    // What the program lets go of before it exits is no leak.
    let bytes = levels.last()?.bytes - floor.start.bytes;
    (floor.end.bytes - floor.start.bytes > tolerance / 2.0 && bytes > tolerance).then_some(Trend {
        verdict: Verdict::Leaking,
        is_even: true,
        bytes,
        per_second: floor.per_second,
        first,
    })
}

/// One sudden step is something that was loaded, and a sudden last one is the end of the run.
fn uneven_rise(levels: &[Level], first: usize, leap_seconds: f64, tolerance: f64) -> Option<Trend> {
    let (start, last) = (levels.get(first)?, levels.last()?);
    let leap = |step: &[Level]| match step[1].seconds - step[0].seconds <= leap_seconds {
        true => (step[1].bytes - step[0].bytes).max(0.0),
        false => 0.0,
    };
    let mut leaps = levels[first..].windows(2).map(leap);
    let bytes = last.bytes - start.bytes - leaps.next_back()?;
    (bytes - leaps.fold(0.0, f64::max) > tolerance).then_some(Trend {
        verdict: Verdict::Growing,
        is_even: false,
        bytes,
        per_second: bytes / (last.seconds - start.seconds),
        first,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tolerance is 8, and the walks are a second apart.
    fn verdict(sizes: &[u32]) -> Option<Verdict> {
        let level = |(second, &bytes): (u32, &u32)| Level {
            seconds: second.into(),
            bytes: bytes.into(),
            error: 0.0,
        };
        judge(&Vec::from_iter((0..).zip(sizes).map(level)), 8.0).map(|trend| trend.verdict)
    }

    #[test]
    fn only_a_rise_that_goes_on_and_is_kept_is_a_leak() {
        let leaks: [&[u32]; 3] = [
            &[0, 50, 52, 54, 56, 58, 60, 62, 64, 66, 68],
            &[0, 5, 5, 5, 5, 5, 10, 15, 20, 25, 30],
            &[0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 90],
        ];
        assert_eq!(leaks.map(verdict), [Some(Verdict::Leaking); 3]);
        let healthy: [&[u32]; 5] = [
            &[0, 20, 40, 60, 70, 70, 70, 70, 70, 70, 70],
            &[0, 50, 50, 51, 51, 52, 53, 54, 54, 55, 56],
            &[0, 5, 5, 5, 5, 5, 5, 90, 90, 90, 90],
            &[0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 20],
            &[0, 5, 5, 5, 5, 5, 5, 5, 5, 5, 90],
        ];
        assert_eq!(healthy.map(verdict), [None; 5]);
        assert_eq!(
            verdict(&[0, 5, 5, 5, 5, 5, 25, 25, 25, 45, 45]),
            Some(Verdict::Growing)
        );
    }

    #[test]
    fn a_leak_between_the_few_walks_of_a_busy_machine_does_not_pass() {
        let verdict = |walks: &[(u32, u32)]| {
            let level = |&(second, bytes): &(u32, u32)| Level {
                seconds: second.into(),
                bytes: bytes.into(),
                error: 0.0,
            };
            judge(&Vec::from_iter(walks.iter().map(level)), 8.0).map(|trend| trend.verdict)
        };
        assert_eq!(
            verdict(&[(0, 83), (6, 133), (14, 226), (24, 232)]),
            Some(Verdict::Leaking)
        );
        assert_ne!(
            verdict(&[(0, 0), (1, 20), (2, 40), (3, 41)]),
            Some(Verdict::Leaking)
        );
        let start = [(0, 0), (1, 0), (3, 0), (6, 0)];
        let after_start = |later: &[(u32, u32)]| verdict(&[&start, later].concat());
        assert_eq!(
            after_start(&[(14, 9), (19, 22), (26, 40), (31, 40)]),
            Some(Verdict::Leaking)
        );
        assert_eq!(
            after_start(&[(12, 0), (26, 40), (31, 40)]),
            Some(Verdict::Growing)
        );
        assert_eq!(after_start(&[(15, 0), (30, 40)]), Some(Verdict::Growing));
        assert_eq!(after_start(&[(12, 40), (19, 40), (30, 40)]), None);
    }
}
