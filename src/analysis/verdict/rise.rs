//! Tells a sustained rise from noise, a saw-tooth, a step and a curve that is levelling off.

use super::seconds;
use crate::analysis::snapshot::Snapshot;

/// The window is cut into this many parts, and the lowest value of each is compared.
const PARTS: usize = 4;
/// The latest part must rise at least this share as fast as those before it.
const MIN_PACE: f64 = 0.45;
/// Among at most this many levels, those that come close together count as one.
const FEW_LEVELS: usize = 12;

#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub seconds: f64,
    pub bytes: f64,
    /// The standard error of `bytes`.
    pub error: f64,
}

impl Level {
    /// Returns the bytes a second from this level to a later one.
    fn pace_to(self, later: Self) -> f64 {
        (later.bytes - self.bytes) / (later.seconds - self.seconds)
    }
}

/// Says how even a rise must be. Both are shares of a pace.
pub(super) struct Evenness {
    /// Each step must be this share as steep as the mean.
    pub of_a_step: f64,
    /// The later half must be this share as steep as the earlier one.
    pub of_later_half: f64,
}

/// Holds the ends of a floor that rises evenly.
pub(super) struct EvenFloor {
    pub start: Level,
    pub end: Level,
    pub per_second: f64,
    /// The later half is this share as steep as the earlier one.
    pub later_pace: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Rise {
    pub bytes: f64,
    pub per_second: f64,
}

pub(super) fn levels(snapshots: &[Snapshot], position: usize) -> Vec<Level> {
    let level = |at: &Snapshot| {
        let point = at.point(position);
        Level {
            seconds: seconds(at.time_ns),
            bytes: point.bytes.into(),
            error: point.error.into(),
        }
    };
    snapshots.iter().map(level).collect()
}

/// The runtime's own totals, where it has them.
pub(super) fn lasting_levels(snapshots: &[Snapshot]) -> Vec<Level> {
    let level = |at: &Snapshot| {
        Some(Level {
            seconds: seconds(at.time_ns),
            bytes: at.lasting_bytes? as f64,
            error: 0.0,
        })
    };
    snapshots.iter().filter_map(level).collect()
}

/// Returns how far `levels` end above their start, evenly or not, if chance does not explain it.
pub(super) fn has_risen(levels: &[Level]) -> Option<f64> {
    let start = levels.iter().take(levels.len().div_ceil(PARTS));
    let first = *start.max_by(|a, b| a.bytes.total_cmp(&b.bytes))?;
    let last = *levels.last()?;
    stands_out(levels, first, last).then_some(last.bytes - first.bytes)
}

/// Tests whether the floor of `levels` climbs all the way through, by more than chance would
/// explain.
pub(super) fn sustained(levels: &[Level]) -> Option<Rise> {
    let minima = minima(&without_repeats(levels))?;
    let first = minima[0];
    let last = *minima.last()?;
    let bytes = last.bytes - first.bytes;
    let per_second = bytes / (last.seconds - first.seconds);
    // One leap, such as a table being loaded, leaves the other steps flat. A step that took little
    // time need only be as steep as the others.
    let steps = || {
        minima
            .windows(2)
            .map(|pair| (pair[1].bytes - pair[0].bytes, pair))
    };
    let least =
        |pair: &[Level]| (bytes / 12.0).min(per_second * (pair[1].seconds - pair[0].seconds) / 3.0);
    let climbs = steps()
        .take(PARTS - 1)
        .all(|(step, pair)| step >= least(pair))
        && steps().all(|(step, _)| step >= 0.0);

    let middle = minima[minima.len() / 2];
    let keeps_pace = middle.pace_to(last) >= MIN_PACE * first.pace_to(middle);

    (bytes > 0.0
        && per_second.is_finite()
        && climbs
        && keeps_pace
        && stands_out(levels, first, last))
    .then_some(Rise { bytes, per_second })
}

pub(super) fn even_floor(levels: &[Level], evenness: Evenness) -> Option<EvenFloor> {
    let floor = minima(levels)?;
    let (start, middle, end) = (*floor.first()?, floor[floor.len() / 2], *floor.last()?);
    let per_second = start.pace_to(end);
    let later_pace = middle.pace_to(end) / start.pace_to(middle);
    let is_steep = |step: &[Level]| step[0].pace_to(step[1]) >= evenness.of_a_step * per_second;
    let is_even = floor.windows(2).all(is_steep) && later_pace >= evenness.of_later_half;
    (is_even && per_second > 0.0 && per_second.is_finite()).then_some(EvenFloor {
        start,
        end,
        per_second,
        later_pace,
    })
}

/// Collections often come in pairs, and the second then says nothing new about the pace.
fn without_repeats(levels: &[Level]) -> Vec<Level> {
    let mut kept = levels.to_vec();
    if let [first, .., last] = levels
        && levels.len() <= FEW_LEVELS
    {
        let min_gap = (last.seconds - first.seconds) / 25.0;
        kept.dedup_by(|later, earlier| {
            let is_repeat = later.seconds - earlier.seconds < min_gap;
            if is_repeat && later.bytes < earlier.bytes {
                *earlier = *later;
            }
            is_repeat
        });
    }
    kept
}

/// Returns the lowest level of each part, and then of the end.
fn minima(levels: &[Level]) -> Option<Vec<Level>> {
    let start = levels.first()?.seconds;
    let end = levels.last()?.seconds;
    if levels.len() <= PARTS + 1 {
        return (levels.len() >= 3).then(|| levels.to_vec());
    }
    let cuts = [0.0, 0.225, 0.45, 0.675, 0.9].map(|share| start + (end - start) * share);
    let mut edges = cuts
        .map(|cut| levels.partition_point(|level| level.seconds < cut))
        .to_vec();
    edges[0] = 0;
    edges.push(levels.len());
    // Where collections come unevenly, each part still gets one.
    for part in 1..=PARTS {
        edges[part] = edges[part].clamp(edges[part - 1] + 1, levels.len() - (PARTS + 1 - part));
    }
    let lowest = |edge: &[usize]| {
        levels[edge[0]..edge[1]]
            .iter()
            .min_by(|a, b| a.bytes.total_cmp(&b.bytes))
    };
    edges.windows(2).map(|edge| lowest(edge).copied()).collect()
}

pub(super) fn deepest_fall(levels: &[Level]) -> f64 {
    let mut peak = f64::MIN;
    let mut deepest = 0.0f64;
    for level in levels {
        peak = peak.max(level.bytes);
        deepest = deepest.max(peak - level.bytes);
    }
    deepest
}

fn stands_out(levels: &[Level], first: Level, last: Level) -> bool {
    let deepest_fall = deepest_fall(levels);
    let rise = last.bytes - first.bytes;
    // Where next to nothing dies, both ends rest on the same samples, and only the new ones can err.
    let only_grows = levels.len() >= 8 && deepest_fall <= rise / 10.0;
    let sign = if only_grows { -1.0 } else { 1.0 };
    let error = (last.error.powi(2) + sign * first.error.powi(2))
        .abs()
        .sqrt();
    rise > 3.5 * error && rise > deepest_fall
}
