//! Judges one class over one span of the history.

use super::rise::{Level, Rise, sustained};
use super::{MIN_BYTES, MIN_LEAK_SECONDS, Suspect, Verdict, seconds};
use crate::analysis::HeapHistory;
use crate::analysis::heap::Snapshot;
use crate::model::{Clock, Measure};

const MIN_SHARE_OF_CLASS: f64 = 0.02;
const MIN_MEASUREMENTS: usize = 8;
/// People take few snapshots, and far apart.
const MIN_SNAPSHOTS: usize = 3;

/// The history from some moment until now.
pub(super) struct Window<'a> {
    all: &'a [Snapshot],
    majors: &'a [Snapshot],
}

impl<'a> Window<'a> {
    /// Shortest first. The short ones catch a leak that began lately, the long ones a slow one.
    pub(super) fn all(heap: &'a HeapHistory) -> Vec<Self> {
        let (trend, floors) = (heap.trend.items(), heap.floors.items());
        let (Some(first), Some(last)) = (trend.first(), trend.last()) else { return Vec::new() };
        let span = last.time_ns.saturating_sub(first.time_ns) as f64;
        let windows = [1.0 / 16.0, 0.25, 0.5, 0.8, 1.0].map(|share| {
            let start = last.time_ns.saturating_sub((span * share).ceil() as u64);
            let since = |all: &'a [Snapshot]| &all[all.partition_point(|it| it.time_ns < start)..];
            (share, Self { all: since(trend), majors: since(floors) })
        });
        // Many short looks at a long history would sooner or later see a rise in mere noise.
        let enough = |share: f64| match share {
            1.0 if heap.is_snapshots() => MIN_SNAPSHOTS,
            0.8.. => MIN_MEASUREMENTS,
            _ => 2 * MIN_MEASUREMENTS,
        };
        windows
            .into_iter()
            .filter(|(share, it)| it.all.len() >= enough(*share))
            .map(|(_, it)| it)
            .collect()
    }

    pub(super) fn judge(&self, heap: &HeapHistory, position: usize) -> Option<Suspect> {
        let bytes =
            |at: Option<&Snapshot>| at.map_or(0.0, |at| f64::from(at.point(position).bytes));
        let least = MIN_BYTES.max(MIN_SHARE_OF_CLASS * bytes(self.all.last()));
        // Most classes end about where they began, and need no closer look.
        if [self.all, self.majors].iter().all(|it| bytes(it.last()) - bytes(it.first()) < least) {
            return None;
        }
        let (all, majors) = (levels(self.all, position), levels(self.majors, position));
        let [overall, tested] =
            [&all, &majors].map(|it| sustained(it).filter(|rise| rise.bytes >= least));
        let (first, last) = (self.all.first()?, self.all.last()?);
        let over = last.measurement - first.measurement;

        // With garbage gone twice over, a set that is being replaced shows as one.
        if let [first, .., last] = self.majors
            && !births_rose(heap, position, first, last)
            && last.measurement - first.measurement >= over / 2
        {
            return None;
        }
        let (verdict, rise) = match (overall, tested) {
            // Garbage of the same class can hide the rise in all but the major collections.
            (_, Some(rise))
                if (overall.is_some() || majors.len() >= 7) && self.is_recent(&majors, &all) =>
            {
                let proven = self.convicts(heap, position);
                (if proven { Verdict::Leaking } else { Verdict::Growing }, rise)
            }
            (Some(rise), _) if !was_undone(heap, position, &all, &majors, rise) => {
                (Verdict::Growing, rise)
            }
            _ => return None,
        };
        let births =
            last.point(position).generations.saturating_sub(first.point(position).generations);
        let counted = heap.latest().accuracy.has(Measure::Generations);
        Some(Suspect {
            position,
            name: heap.state.classes()[position].name.clone(),
            verdict,
            bytes_per_second: rise.per_second,
            bytes: rise.bytes,
            timed: heap.latest().clock != Some(Clock::Order),
            over,
            spread: counted.then(|| (f64::from(births) / over as f64).min(1.0)),
            evidence: String::new(),
            site: None,
        })
    }

    /// Whether the major collections speak for the present: the class has not shrunk since, and
    /// has not stood still for a large part of the window.
    fn is_recent(&self, majors: &[Level], all: &[Level]) -> bool {
        let (Some(major), Some(first), Some(now)) = (majors.last(), all.first(), all.last()) else {
            return false;
        };
        let lately = now.seconds - major.seconds < (now.seconds - first.seconds) / 4.0;
        now.bytes >= major.bytes * 0.8
            && (lately || now.bytes > major.bytes * (1.0 + MIN_SHARE_OF_CLASS))
    }

    pub(super) fn can_convict(&self) -> bool {
        matches!(self.majors, [first, _, .., last] if seconds(last.time_ns) - seconds(first.time_ns) >= MIN_LEAK_SECONDS)
    }

    fn convicts(&self, heap: &HeapHistory, position: usize) -> bool {
        let (Some(first), Some(last)) = (self.majors.first(), self.majors.last()) else {
            return false;
        };

        // Without a census, objects that replace uncounted ones look like growth. The runtime's own
        // total tells the two apart: it must rise about as the table's does.
        let total = |at: &Snapshot| {
            Some(Level {
                seconds: seconds(at.time_ns),
                bytes: at.lasting_bytes? as f64,
                error: 0.0,
            })
        };
        let heap_agrees = !heap.latest().partial || {
            let totals: Vec<Level> = self.majors.iter().filter_map(total).collect();
            sustained(&totals)
                .is_some_and(|total| total.bytes >= (last.live_bytes - first.live_bytes) / 2.0)
        };
        self.can_convict() && births_rose(heap, position, first, last) && heap_agrees
    }
}

/// A leak's objects come from ever more collections. True as well where that cannot be told.
fn births_rose(heap: &HeapHistory, position: usize, from: &Snapshot, to: &Snapshot) -> bool {
    let (then, now) = (from.point(position).generations, to.point(position).generations);
    let wanted = ((to.measurement - from.measurement) / 20).clamp(2, 20) as u32;
    !heap.latest().accuracy.has(Measure::Generations)
        || now >= then.saturating_add(wanted)
        || heap.generations_cap.is_some_and(|cap| now >= cap)
}

/// Whether major collections have shown that rises of this class are garbage.
fn was_undone(
    heap: &HeapHistory,
    position: usize,
    all: &[Level],
    majors: &[Level],
    rise: Rise,
) -> bool {
    let Some(start) = all.first() else { return false };
    let every_major = levels(heap.floors.items(), position);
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
            let peak = whole.iter().filter(between).map(|level| level.bytes).fold(0.0, f64::max);
            !kept_pace(earlier, last) && peak - last.bytes >= rise.bytes / 2.0
        }
        _ => false,
    }
}

fn levels(snapshots: &[Snapshot], position: usize) -> Vec<Level> {
    let level = |at: &Snapshot| {
        let point = at.point(position);
        Level { seconds: seconds(at.time_ns), bytes: point.bytes.into(), error: point.error.into() }
    };
    snapshots.iter().map(level).collect()
}
