//! Notices resident memory that climbs while the heap does not.

use super::rise::{Level, sustained};
use super::{MIN_LEAK_SECONDS, per_minute, seconds};
use crate::analysis::{Moment, units};

const MIN_OUTSIDE_BYTES: f64 = 32.0 * 1024.0 * 1024.0;

pub(super) fn outside_heap(moments: &[Moment]) -> Option<String> {
    let (first, last) = (moments.first()?, moments.last()?);
    [1.0, 0.5, 0.25].into_iter().find_map(|share| {
        let span = last.time_ns.saturating_sub(first.time_ns) as f64 * share;
        let start =
            moments.partition_point(|it| (last.time_ns.saturating_sub(it.time_ns) as f64) > span);
        let (earlier, window) = (&moments[..=start], &moments[start..]);
        let resident = |it: &Moment| {
            Some(Level { seconds: seconds(it.time_ns), bytes: it.resident? as f64, error: 0.0 })
        };
        let rise = sustained(&window.iter().filter_map(resident).collect::<Vec<_>>())?;

        // The heap adds to resident memory only where it writes to pages that it had never filled.
        let peak = |moments: &[Moment]| moments.iter().filter_map(|it| it.peak).max();
        let untouched = last.capacity.max(peak(window))?.saturating_sub(peak(earlier)?);
        // A source that has never told of an allocation does not know of them.
        let allocated =
            if last.allocated > 0 { last.allocated - window[0].allocated } else { u64::MAX };
        let by_heap = untouched.min(allocated) as f64;
        let outside = rise.bytes - by_heap;
        (span >= MIN_LEAK_SECONDS * 1e9 && outside >= MIN_OUTSIDE_BYTES.max(rise.bytes / 2.0)).then(
            || {
                let (rate, span) = (per_minute(rise.per_second), units::duration(span as u64));
                format!("The growth is outside the heap: resident memory {rate} over {span}")
            },
        )
    })
}
