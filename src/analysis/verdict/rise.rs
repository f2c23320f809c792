//! Tells a sustained rise from noise, a saw-tooth, a step and a curve that is levelling off.

/// The window is cut into this many parts, and the lowest value of each is compared.
const PARTS: usize = 4;
/// The latest part must rise at least this share as fast as those before it.
const MIN_PACE: f64 = 0.45;

#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub seconds: f64,
    pub bytes: f64,
    /// The standard error of `bytes`.
    pub error: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Rise {
    pub bytes: f64,
    pub per_second: f64,
}

/// Whether the floor of `levels` climbs all the way through, by more than chance would explain.
pub(super) fn sustained(levels: &[Level]) -> Option<Rise> {
    let floors = floors(levels)?;
    let (first, last) = (floors[0], *floors.last()?);
    let bytes = last.bytes - first.bytes;
    let per_second = bytes / (last.seconds - first.seconds);
    let steps = || floors.windows(2).map(|pair| pair[1].bytes - pair[0].bytes);
    // One leap, such as a table being loaded, leaves the other steps flat.
    let climbs =
        steps().take(PARTS - 1).all(|step| step >= bytes / 12.0) && steps().all(|step| step >= 0.0);

    let middle = floors[floors.len() / 2];
    let pace = |from: Level, to: Level| (to.bytes - from.bytes) / (to.seconds - from.seconds);
    let keeps_pace = pace(middle, last) >= MIN_PACE * pace(first, middle);

    (bytes > 0.0
        && per_second.is_finite()
        && climbs
        && keeps_pace
        && stands_out(levels, first, last))
    .then_some(Rise { bytes, per_second })
}

/// The lowest level of each part, and then of the end.
fn floors(levels: &[Level]) -> Option<Vec<Level>> {
    let (start, end) = (levels.first()?.seconds, levels.last()?.seconds);
    if levels.len() <= PARTS + 1 {
        return (levels.len() >= 3).then(|| levels.to_vec());
    }
    let cuts = [0.0, 0.225, 0.45, 0.675, 0.9].map(|share| start + (end - start) * share);
    let mut edges = cuts.map(|cut| levels.partition_point(|level| level.seconds < cut)).to_vec();
    edges[0] = 0;
    edges.push(levels.len());
    // Where collections come unevenly, each part still gets one.
    for part in 1..=PARTS {
        edges[part] = edges[part].clamp(edges[part - 1] + 1, levels.len() - (PARTS + 1 - part));
    }
    let lowest =
        |edge: &[usize]| levels[edge[0]..edge[1]].iter().min_by(|a, b| a.bytes.total_cmp(&b.bytes));
    edges.windows(2).map(|edge| lowest(edge).copied()).collect()
}

fn stands_out(levels: &[Level], first: Level, last: Level) -> bool {
    let (mut peak, mut deepest_fall) = (0.0f64, 0.0f64);
    for level in levels {
        peak = peak.max(level.bytes);
        deepest_fall = deepest_fall.max(peak - level.bytes);
    }
    let rise = last.bytes - first.bytes;
    // Where next to nothing dies, both ends rest on the same samples, and only the new ones can err.
    let only_grows = levels.len() >= 8 && deepest_fall <= rise / 10.0;
    let sign = if only_grows { -1.0 } else { 1.0 };
    let error = (last.error.powi(2) + sign * first.error.powi(2)).abs().sqrt();
    rise > 3.5 * error && rise > deepest_fall
}
