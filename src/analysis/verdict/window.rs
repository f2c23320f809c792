//! Judges one class over one span of the history.

use super::rise::{Level, Rise, deepest_fall, lasting_levels, levels, sustained};
use super::{
    MIN_BYTES, MIN_LEAK_SECONDS, MIN_SHARE_OF_CLASS, Span, Suspect, Verdict, limit, nanos, seconds,
};
use crate::analysis::HeapHistory;
use crate::analysis::snapshot::Snapshot;
use crate::model::{Accuracy, Clock, Measure};

const MIN_MEASUREMENTS: usize = 8;
/// People take few snapshots, and far apart.
const MIN_SNAPSHOTS: usize = 3;
/// A rise of the whole heap is blamed only on classes that rose by this share of it.
const MIN_SHARE_OF_HEAP: f64 = 0.01;
/// A collector of cycles looks at the old objects once the heap has grown by some share, and so
/// many collections have passed. A rise beyond these is taken for a leak.
const MAX_SHARE_IN_CYCLES: f64 = 0.5;
const MAX_COLLECTIONS_IN_CYCLES: u64 = 150;
/// This stands in for the count of collections where they are seldom.
const MAX_SECONDS_IN_CYCLES: f64 = 45.0;

/// A window is the history from some moment until now.
pub(super) struct Window<'a> {
    all: &'a [Snapshot],
    majors: &'a [Snapshot],
}

impl<'a> Window<'a> {
    /// Returns the windows, shortest first. The short ones catch a leak that began recently, and
    /// the long ones catch a slow leak.
    pub(super) fn all(heap: &'a HeapHistory) -> Vec<Self> {
        let trend = heap.trend.items();
        let major_snapshots = heap.major_snapshots.items();
        let (Some(first), Some(last)) = (trend.first(), trend.last()) else {
            return Vec::new();
        };
        let span = last.time_ns.saturating_sub(first.time_ns) as f64;
        let windows = [1.0 / 16.0, 0.25, 0.5, 0.8, 1.0].map(|share| {
            let start = last.time_ns.saturating_sub((span * share).ceil() as u64);
            let since = |all: &'a [Snapshot]| {
                &all[all.partition_point(|snapshot| snapshot.time_ns < start)..]
            };
            (
                share,
                Self {
                    all: since(trend),
                    majors: since(major_snapshots),
                },
            )
        });
        // Many short looks at a long history would sooner or later see a rise in mere noise.
        let enough = |share: f64| match share {
            1.0 if heap.is_snapshots() => MIN_SNAPSHOTS,
            0.8.. => MIN_MEASUREMENTS,
            _ => 2 * MIN_MEASUREMENTS,
        };
        windows
            .into_iter()
            .filter(|(share, window)| window.all.len() >= enough(*share))
            .map(|(_, window)| window)
            .collect()
    }

    /// Returns by how much the class ends above its start, in all measurements or in the major
    /// collections alone, whichever is more.
    pub(super) fn rise(&self, position: usize) -> f64 {
        let bytes =
            |at: Option<&Snapshot>| at.map_or(0.0, |at| f64::from(at.point(position).bytes));
        let rise = |snapshots: &[Snapshot]| bytes(snapshots.last()) - bytes(snapshots.first());
        rise(self.all).max(rise(self.majors))
    }

    pub(super) fn judge(&self, heap: &HeapHistory, position: usize) -> Option<Suspect> {
        let bytes = f64::from(self.all.last()?.point(position).bytes);
        let least = MIN_BYTES.max(MIN_SHARE_OF_CLASS * bytes);
        // Most classes end about where they began, and need no closer look.
        if self.rise(position) < least {
            return None;
        }
        let all = levels(self.all, position);
        let majors = levels(self.majors, position);
        let [overall, tested] =
            [&all, &majors].map(|series| sustained(series).filter(|rise| rise.bytes >= least));
        // Some part of a long history always rises by chance, so in a part only a clear rise counts.
        let is_clear = tested.is_some_and(|rise| rise.bytes > self.wander(heap, position));
        let is_whole = self.all.len() == heap.trend.items().len();
        let tested = tested.filter(|_| is_clear || is_whole);
        let first = self.all.first()?;
        let last = self.all.last()?;
        let over = last.measurement - first.measurement;

        // With garbage gone twice over, a set that is being replaced shows as one.
        if let [first, .., last] = self.majors
            && !births_rose(heap, position, first, last)
            && last.measurement - first.measurement >= over / 2
        {
            return None;
        }
        let (is_confirmed, rise) = match (overall, tested) {
            // Garbage of the same class can hide the rise in all but the major collections.
            (_, Some(rise))
                if (overall.is_some() || majors.len() >= 7) && self.is_recent(&majors, &all) =>
            {
                (is_clear && confirms(heap, position, self.majors), rise)
            }
            (Some(rise), _) if !was_undone(heap, position, &all, &majors, rise) => (false, rise),
            _ => return None,
        };
        let is_large = rise.bytes >= MIN_SHARE_OF_HEAP * last.live_bytes;
        let is_leak = is_confirmed
            || (is_large && limit::has_filled_up(heap))
            || (is_large && self.outlasts_cycles(heap) && confirms(heap, position, self.all));
        let births = last
            .point(position)
            .generations
            .saturating_sub(first.point(position).generations);
        let counted = heap.latest().accuracy.has(Measure::Generations);
        Some(Suspect {
            position,
            name: heap.state.classes()[position].name.clone(),
            verdict: if is_leak {
                Verdict::Leaking
            } else {
                Verdict::Growing
            },
            bytes_per_second: rise.per_second,
            bytes: rise.bytes,
            timed: heap.latest().clock != Some(Clock::Order),
            is_exact: heap.latest().accuracy.of(Measure::Live) == Some(Accuracy::Exact),
            over: span(heap, first, last),
            spread: counted.then(|| (f64::from(births) / over as f64).min(1.0)),
            site: None,
        })
    }

    /// Returns how far the class can move between major collections with no leak. That is twice as
    /// far as it fell in and shortly before this window, or as far as the garbage in the table
    /// rose.
    fn wander(&self, heap: &HeapHistory, position: usize) -> f64 {
        let [first, .., last] = self.majors else {
            return 0.0;
        };
        let start_ns = first.time_ns.saturating_sub(nanos(2.0 * self.seconds()));
        let major_snapshots = heap.major_snapshots.items();
        let lately =
            &major_snapshots[major_snapshots.partition_point(|major| major.time_ns < start_ns)..];
        let fall = deepest_fall(&levels(lately, position));
        (2.0 * fall).max(last.known_garbage - first.known_garbage)
    }

    /// Returns whether the major collections speak for the present: the class has not shrunk since,
    /// and has not stood still for a large part of the window.
    fn is_recent(&self, majors: &[Level], all: &[Level]) -> bool {
        let (Some(major), Some(first), Some(now)) = (majors.last(), all.first(), all.last()) else {
            return false;
        };
        let lately = now.seconds - major.seconds < (now.seconds - first.seconds) / 4.0;
        now.bytes >= major.bytes * 0.8
            && (lately || now.bytes > major.bytes * (1.0 + MIN_SHARE_OF_CLASS))
    }

    /// A heap that frees objects at once may never have a major collection. This returns whether it
    /// has grown too much and too long for garbage in cycles to be the likely cause.
    fn outlasts_cycles(&self, heap: &HeapHistory) -> bool {
        let [first, .., last] = self.all else {
            return false;
        };
        let size_at_first = match first.lasting_bytes {
            Some(bytes) if heap.latest().partial => bytes as f64,
            _ => first.live_bytes,
        };
        let collections = last.collections.saturating_sub(first.collections);
        heap.frees_at_once
            && last.live_bytes - first.live_bytes >= MAX_SHARE_IN_CYCLES * size_at_first
            && (collections >= MAX_COLLECTIONS_IN_CYCLES || self.seconds() >= MAX_SECONDS_IN_CYCLES)
    }

    pub(super) fn seconds(&self) -> f64 {
        seconds_between(self.all)
    }
}

fn seconds_between(snapshots: &[Snapshot]) -> f64 {
    match snapshots {
        [first, .., last] => seconds(last.time_ns) - seconds(first.time_ns),
        _ => 0.0,
    }
}

fn span(heap: &HeapHistory, first: &Snapshot, last: &Snapshot) -> Span {
    if heap.is_snapshots() {
        Span::Snapshots(last.measurement - first.measurement + 1)
    } else if heap.frees_at_once || heap.pauses.count() == 0 {
        Span::Nanos(last.time_ns.saturating_sub(first.time_ns))
    } else {
        Span::Collections(last.collections.saturating_sub(first.collections))
    }
}

/// Returns whether a sustained rise through `snapshots`, which leave out garbage, is a leak.
fn confirms(heap: &HeapHistory, position: usize, snapshots: &[Snapshot]) -> bool {
    let [first, _, .., last] = snapshots else {
        return false;
    };
    // Without a census, objects that replace uncounted ones look like growth. The runtime's own
    // total tells the two apart: it must rise about as the table's does.
    let heap_agrees = !heap.latest().partial
        || sustained(&lasting_levels(snapshots))
            .is_some_and(|total| total.bytes >= (last.live_bytes - first.live_bytes) / 2.0);
    seconds_between(snapshots) >= MIN_LEAK_SECONDS
        && births_rose(heap, position, first, last)
        && heap_agrees
}

/// A leak's objects come from ever more collections. This also returns true where that cannot be
/// told.
fn births_rose(heap: &HeapHistory, position: usize, from: &Snapshot, to: &Snapshot) -> bool {
    let then = from.point(position).generations;
    let now = to.point(position).generations;
    let wanted = ((to.measurement - from.measurement) / 20).clamp(2, 20) as u32;
    !heap.latest().accuracy.has(Measure::Generations)
        || now >= then.saturating_add(wanted)
        || heap.generations_cap.is_some_and(|cap| now >= cap)
}

/// Returns whether collections have shown that rises of this class are garbage.
fn was_undone(
    heap: &HeapHistory,
    position: usize,
    all: &[Level],
    majors: &[Level],
    rise: Rise,
) -> bool {
    let Some(start) = all.first() else {
        return false;
    };
    // Where objects are freed at once, any collection can be the one that frees the cycles.
    if heap.frees_at_once {
        let whole = levels(heap.trend.items(), position);
        if deepest_fall(&whole[whole.len() / 4..]) >= rise.bytes {
            return true;
        }
    }
    let every_major = levels(heap.major_snapshots.items(), position);
    let kept_pace = |from: &Level, to: &Level| {
        to.bytes - from.bytes >= rise.per_second * (to.seconds - from.seconds) / 2.0
    };
    match (majors, &every_major[..]) {
        ([first, .., last], _) => !kept_pace(first, last),
        ([only], _) if !kept_pace(start, only) => true,
        // No two within the window, so the last two stand for it, if the class was busy then too.
        (_, [.., earlier, last]) => {
            let between = |level: &&Level| (earlier.seconds..last.seconds).contains(&level.seconds);
            let whole = levels(heap.trend.items(), position);
            let peak = whole
                .iter()
                .filter(between)
                .map(|level| level.bytes)
                .fold(0.0, f64::max);
            !kept_pace(earlier, last) && peak - last.bytes >= rise.bytes / 2.0
        }
        _ => false,
    }
}
