//! Judges one size through a run that starts, works and ends, as that of a test suite does.

use super::Verdict;
use super::rise::{Level, minima};
use super::trend::{MIN_WALKS, Trend};

/// A run is judged from each of these shares of its length on, and up to each of the next. The start
/// loads code, and the end writes reports.
const STARTS: [f64; 3] = [0.2, 0.35, 0.5];
const ENDS: [f64; 2] = [1.0, 0.85];
/// Tests differ, so each step need only be this share as steep as the mean.
const MIN_PACE_OF_A_STEP: f64 = 0.2;
/// The later half must be this share as steep as the earlier one.
const MIN_PACE_OF_LATER_HALF: f64 = 0.4;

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
    let mut windows = STARTS
        .into_iter()
        .flat_map(|start| ENDS.map(|end| (index_at(start), index_at(end))));
    let leak = windows.find_map(|(start, end)| even_rise(levels, start, end, tolerance));
    leak.or_else(|| uneven_rise(levels, index_at(STARTS[2]), tolerance))
}

fn even_rise(levels: &[Level], first: usize, last: usize, tolerance: f64) -> Option<Trend> {
    let floor = minima(
        levels
            .get(first..=last)
            .filter(|window| window.len() > MIN_WALKS)?,
    )?;
    let pace = |from: &Level, to: &Level| (to.bytes - from.bytes) / (to.seconds - from.seconds);
    let (start, middle, end) = (floor.first()?, &floor[floor.len() / 2], floor.last()?);
    let per_second = pace(start, end);
    let is_steep = |step: &[Level]| pace(&step[0], &step[1]) >= MIN_PACE_OF_A_STEP * per_second;
    let is_even = floor.windows(2).all(is_steep)
        && pace(middle, end) >= MIN_PACE_OF_LATER_HALF * pace(start, middle);
    // What the program lets go of before it exits is no leak.
    let bytes = levels.last()?.bytes - start.bytes;
    (is_even
        && end.bytes - start.bytes > tolerance / 2.0
        && bytes > tolerance
        && per_second.is_finite())
    .then_some(Trend {
        verdict: Verdict::Leaking,
        is_even,
        bytes,
        per_second,
        first,
    })
}

/// One step is something that was loaded, and the last one is the end of the run.
fn uneven_rise(levels: &[Level], first: usize, tolerance: f64) -> Option<Trend> {
    let (last, window) = levels[first..].split_last()?;
    let (start, before_last) = (window.first()?, window.last()?);
    let largest_step = window
        .windows(2)
        .map(|step| step[1].bytes - step[0].bytes)
        .fold(0.0, f64::max);
    let bytes = before_last.bytes.min(last.bytes) - start.bytes;
    (bytes - largest_step > tolerance).then_some(Trend {
        verdict: Verdict::Growing,
        is_even: false,
        bytes,
        per_second: bytes / (before_last.seconds - start.seconds),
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
}
