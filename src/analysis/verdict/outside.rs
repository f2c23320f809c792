//! Notices resident memory that climbs while the heap does not.

use super::pools::SHARE_OF_TABLES;
use super::rise::{Level, Rise, deepest_fall, sustained};
use super::{MIN_LEAK_SECONDS, nanos, seconds};
use crate::analysis::holders::{Part, WalkSizes};
use crate::analysis::snapshot::Snapshot;
use crate::analysis::{HeapHistory, Moment};
use crate::model::Pool;

const MIN_OUTSIDE_BYTES: f64 = 32.0 * 1024.0 * 1024.0;
/// A smaller rise than that is no alarm, but from this size on the program is not called steady.
const MIN_LATE_BYTES: f64 = 4.0 * 1024.0 * 1024.0;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ResidentRise {
    pub bytes_per_second: f64,
    pub span_ns: u64,
}

pub(super) fn outside_heap(heap: &HeapHistory) -> Option<ResidentRise> {
    let moments = heap.timeline.moments();
    [1.0, 0.5, 0.25].into_iter().find_map(|share| {
        let span_ns = (whole_span_ns(moments)? as f64 * share) as u64;
        let (start, rise) = rise_over_last(moments, span_ns)?;
        let by_heap = explained_by_totals(moments, start)
            .or_else(|| explained_by_table(heap.trend.items(), moments[start].time_ns))?;
        let is_outside = rise.bytes - by_heap >= MIN_OUTSIDE_BYTES.max(rise.bytes / 2.0);
        (span_ns >= nanos(MIN_LEAK_SECONDS) && is_outside).then_some(ResidentRise {
            bytes_per_second: rise.per_second,
            span_ns,
        })
    })
}

/// Returns a rise through the later half of the recording, whether or not the heap could explain
/// it.
pub(super) fn late_rise(heap: &HeapHistory) -> Option<ResidentRise> {
    let moments = heap.timeline.moments();
    let span_ns = nanos(MIN_LEAK_SECONDS).max(whole_span_ns(moments)? / 2);
    let (_, rise) = rise_over_last(moments, span_ns)?;
    (rise.bytes >= MIN_LATE_BYTES).then_some(ResidentRise {
        bytes_per_second: rise.per_second,
        span_ns,
    })
}

/// Walks know which pages are the heap's, so a late rise counts only if they have seen it outside.
/// One step is no rise: a collector first touches its own tables when it first needs them.
pub(super) fn late_rise_through(heap: &HeapHistory, walks: &[WalkSizes]) -> Option<ResidentRise> {
    let rise = late_rise(heap)?;
    let outside = walks.iter().map(|walk| Some(walk.resident_outside? as f64));
    let Some(outside) = outside.collect::<Option<Vec<_>>>() else {
        return Some(rise);
    };
    let steps = outside.windows(2).map(|pair| pair[1] - pair[0]);
    let bytes: f64 = steps.clone().sum();
    let beyond_one_step = bytes - steps.fold(0.0, f64::max);
    let span_ns = walks.last()?.time_ns.saturating_sub(walks[0].time_ns);
    // V8 keeps pages that it has emptied, which count as outside until it takes them back or frees them.
    let heap_bytes = |walk: &WalkSizes| walk.of(Part::Pool(Pool::Heap).key()).bytes;
    let of_tables = SHARE_OF_TABLES * (heap_bytes(walks.last()?) - heap_bytes(&walks[0])).abs();
    let level = |walk: &WalkSizes| {
        Some(Level {
            seconds: seconds(walk.time_ns),
            bytes: walk.resident_outside? as f64,
            error: 0.0,
        })
    };
    let least = deepest_fall(&Vec::from_iter(heap.walks.sizes().iter().filter_map(level)))
        .max(MIN_LATE_BYTES + of_tables);
    (bytes >= least && beyond_one_step >= bytes / 4.0).then_some(ResidentRise {
        bytes_per_second: bytes / seconds(span_ns),
        span_ns,
    })
}

fn whole_span_ns(moments: &[Moment]) -> Option<u64> {
    Some(
        moments
            .last()?
            .time_ns
            .saturating_sub(moments.first()?.time_ns),
    )
}

/// Returns the index of the first moment of the span too.
fn rise_over_last(moments: &[Moment], span_ns: u64) -> Option<(usize, Rise)> {
    let end_ns = moments.last()?.time_ns;
    let start = moments.partition_point(|moment| end_ns.saturating_sub(moment.time_ns) > span_ns);
    let resident = |moment: &Moment| {
        Some(Level {
            seconds: seconds(moment.time_ns),
            bytes: moment.resident? as f64,
            error: 0.0,
        })
    };
    let levels = Vec::from_iter(moments[start..].iter().filter_map(resident));
    Some((start, sustained(&levels)?))
}

/// The heap adds to resident memory only where it writes to pages that it had never filled.
fn explained_by_totals(moments: &[Moment], start: usize) -> Option<f64> {
    let earlier = &moments[..=start];
    let window = &moments[start..];
    let last = window.last()?;
    let peak = |moments: &[Moment]| moments.iter().filter_map(|moment| moment.peak).max();
    let untouched = last
        .capacity
        .max(peak(window))?
        .saturating_sub(peak(earlier)?);
    // A source that has never told of an allocation does not know of them.
    let allocated = if last.allocated > 0 {
        last.allocated - window[0].allocated
    } else {
        u64::MAX
    };
    Some(untouched.min(allocated) as f64)
}

/// Where the runtime has no total of its own, the sum of the classes stands in for it.
fn explained_by_table(trend: &[Snapshot], start_ns: u64) -> Option<f64> {
    let start = trend
        .partition_point(|snapshot| snapshot.time_ns <= start_ns)
        .saturating_sub(1);
    let window = &trend[start..];
    let peak = window
        .iter()
        .map(|snapshot| snapshot.live_bytes)
        .reduce(f64::max)?;
    Some(peak - window[0].live_bytes)
}
