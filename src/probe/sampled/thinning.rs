//! Bounds the number of followed objects, each of which lengthens the runtime's pauses.

use rustc_hash::FxHashMap;

use super::{Sample, Watcher};

/// A class keeps this many samples out of each thinning, so that rare classes stay in view.
const SPARED: u32 = 4;

/// Merges pairs of light samples of one class that were born close together. One of the two is
/// kept, in proportion to its weight, and stands for both: totals don't move, and nothing is biased.
pub(super) fn thin<H>(
    samples: &mut Vec<Sample<H>>,
    random: &mut fastrand::Rng,
    watcher: &mut impl Watcher<H>,
) {
    let mut weights: Vec<f64> = samples.iter().map(|sample| sample.bytes).collect();
    if weights.is_empty() {
        return;
    }
    let (_, &mut light, _) = weights.select_nth_unstable_by(samples.len() * 3 / 4, f64::total_cmp);

    let mut groups: FxHashMap<_, (u32, Option<usize>)> = FxHashMap::default();
    let mut merged = vec![false; samples.len()];
    for second in 0..samples.len() {
        let sample = &samples[second];
        if sample.bytes > light || sample.handle.is_none() {
            continue;
        }
        let group = (
            sample.class,
            sample.counted,
            sample.born.is_some(),
            sample.is_promoted,
        );
        let (seen, waiting) = groups.entry(group).or_default();
        *seen += 1;
        if *seen <= SPARED {
            continue;
        }
        let Some(first) = waiting.take() else {
            *waiting = Some(second);
            continue;
        };
        let both = samples[first].bytes + sample.bytes;
        let (kept, gone) = if random.f64() * both < sample.bytes {
            (second, first)
        } else {
            (first, second)
        };
        samples[kept].objects *= both / samples[kept].bytes;
        samples[kept].bytes = both;
        if let Some(handle) = samples[gone].handle.take() {
            watcher.release(handle);
        }
        merged[gone] = true;
    }
    let mut merged = merged.into_iter();
    samples.retain(|_| merged.next() == Some(false));
}
