//! Judges one size through the walks. A walk leaves out garbage, so few of them are enough.

use super::rise::{Evenness, Level, deepest_fall, even_floor, has_risen};
use super::{MIN_LEAK_SECONDS, Verdict};

pub(super) const MIN_WALKS: usize = 3;
const KIB: f64 = 1024.0;
/// An even rise counts from this share of the heap, but always within these bounds.
const MIN_SHARE_OF_HEAP: f64 = 0.01;
const MIN_EVEN_BYTES: (f64, f64) = (32.0 * KIB, 512.0 * KIB);
/// Three sizes are even by chance too often, so only a larger rise is a leak so soon.
const MIN_BYTES_IN_THREE_WALKS: f64 = 4096.0 * KIB;
/// A program that is warming up rises evenly for a while. So a rise must last this long, unless it
/// is a large share of the heap.
const MIN_SECONDS: f64 = 25.0;
const LARGE_SHARE_OF_HEAP: f64 = 0.05;
/// Servers have small tables that fill evenly for minutes. So a smaller rise than this must last so long.
const SMALL_BYTES: f64 = 512.0 * KIB;
const MIN_SECONDS_OF_A_SMALL_RISE: f64 = 300.0;
const EVENNESS: Evenness = Evenness {
    of_a_step: 0.5,
    of_later_half: 0.75,
};
const MIN_UNEVEN_BYTES: f64 = 128.0 * KIB;

#[derive(Clone, Copy, Debug)]
pub(super) struct Trend {
    /// This is `Growing` or `Leaking`.
    pub verdict: Verdict,
    pub is_even: bool,
    pub bytes: f64,
    pub per_second: f64,
    /// The rise was seen from the walk with this index on.
    pub first: usize,
}

/// `levels` has one size for each walk, and `heap_bytes` is all that is reachable now.
pub(super) fn judge(levels: &[Level], heap_bytes: f64) -> Option<Trend> {
    let even = window_starts(levels).filter_map(|first| even_rise(levels, first, heap_bytes));
    // Of equal verdicts the last is taken, which has the longest window.
    even.max_by_key(|trend| trend.verdict)
        .or_else(|| uneven_rise(levels, heap_bytes))
}

/// Returns where the later half starts. It is longer if that takes too few walks or too little time.
pub(super) fn later_half(levels: &[Level]) -> Option<usize> {
    let seconds = levels.last()?.seconds - levels.first()?.seconds;
    last_start(levels, MIN_WALKS, MIN_LEAK_SECONDS.max(seconds / 2.0))
}

fn last_start(levels: &[Level], min_walks: usize, min_seconds: f64) -> Option<usize> {
    let end = levels.last()?.seconds;
    let candidates = levels.get(..=levels.len().checked_sub(min_walks)?)?;
    candidates
        .iter()
        .rposition(|level| end - level.seconds >= min_seconds)
}

/// The short windows catch a leak that began recently, and the long ones catch a slow leak.
fn window_starts(levels: &[Level]) -> impl Iterator<Item = usize> {
    let seconds = match levels {
        [first, .., last] => last.seconds - first.seconds,
        _ => 0.0,
    };
    let start =
        move |share: f64| last_start(levels, MIN_WALKS + 1, MIN_SECONDS.max(seconds * share));
    [0.0, 0.125, 0.25, 0.5, 0.8]
        .into_iter()
        .filter_map(start)
        .chain([0])
}

fn even_rise(levels: &[Level], first: usize, heap_bytes: f64) -> Option<Trend> {
    let window = &levels[first..];
    let floor = even_floor(window, EVENNESS)?;
    let bytes = floor.end.bytes - floor.start.bytes;
    let seconds = window.last()?.seconds - window[0].seconds;
    // A size that has fallen as far before is only going up and down.
    let lately = levels.partition_point(|level| level.seconds < window[0].seconds - 2.0 * seconds);
    let least = (MIN_SHARE_OF_HEAP * heap_bytes)
        .clamp(MIN_EVEN_BYTES.0, MIN_EVEN_BYTES.1)
        .max(2.0 * deepest_fall(&levels[lately..]));
    if bytes < least {
        return None;
    }
    let is_large = bytes >= LARGE_SHARE_OF_HEAP * heap_bytes;
    let has_lasted = seconds
        >= if bytes < SMALL_BYTES {
            MIN_SECONDS_OF_A_SMALL_RISE
        } else if is_large {
            MIN_LEAK_SECONDS
        } else {
            MIN_SECONDS
        };
    let is_certain = window.len() > MIN_WALKS
        || bytes >= MIN_BYTES_IN_THREE_WALKS && floor.later_pace * EVENNESS.of_later_half <= 1.0;
    Some(Trend {
        verdict: if has_lasted && is_certain {
            Verdict::Leaking
        } else {
            Verdict::Growing
        },
        is_even: true,
        bytes,
        per_second: floor.per_second,
        first,
    })
}

fn uneven_rise(levels: &[Level], heap_bytes: f64) -> Option<Trend> {
    let first = later_half(levels)?;
    let window = &levels[first..];
    let [start, .., before, last] = window else {
        return None;
    };
    let without_errors = window.iter().map(|&level| Level {
        error: 0.0,
        ..level
    });
    let bytes = has_risen(&Vec::from_iter(without_errors))?;
    let least = MIN_UNEVEN_BYTES.max(MIN_SHARE_OF_HEAP * heap_bytes);
    // One high size can be the work that was under way, unless it is far too high for that.
    let is_confirmed = before.bytes - start.bytes >= least / 2.0 && bytes > last.error
        || bytes >= LARGE_SHARE_OF_HEAP * heap_bytes;
    let has_fallen_as_far = bytes <= deepest_fall(levels);
    (bytes >= least && is_confirmed && !has_fallen_as_far).then_some(Trend {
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

    #[test]
    fn a_small_rise_is_a_leak_only_after_minutes() {
        let verdict_after = |seconds: u32| {
            let level = |second: u32| Level {
                seconds: second.into(),
                bytes: f64::from(second) * KIB,
                error: 0.0,
            };
            let levels = Vec::from_iter((0..=seconds).step_by(10).map(level));
            judge(&levels, 8e6).map(|trend| trend.verdict)
        };
        assert_eq!(verdict_after(200), Some(Verdict::Growing));
        assert_eq!(verdict_after(300), Some(Verdict::Leaking));
    }
}
