//! What it takes to say that nothing leaks. That no leak was found is not enough: measurements
//! that could have shown one must have been taken, and must show no rise of any shape.

use super::rise::{Level, has_risen, lasting_levels, levels, sustained};
use super::trend::MIN_WALKS;
use super::{
    MIN_LEAK_SECONDS, MIN_MAJORS, MIN_SHARE_OF_CLASS, Reason, ResidentRise, nanos, outside, seconds,
};
use crate::analysis::HeapHistory;
use crate::analysis::snapshot::Snapshot;
use crate::model::{Action, Kind, Measure};

/// Measurements between collections include garbage in cycles, so they must be level for longer.
const MIN_SECONDS_WITHOUT_MAJORS: f64 = 20.0;
const MIN_MEASUREMENTS_WITHOUT_MAJORS: usize = 8;
/// An uneven rise counts from this size and this share of all live bytes. Below that it is like
/// the requests that happen to be under way.
const MIN_UNEVEN_BYTES: f64 = 128.0 * 1024.0;
const MIN_UNEVEN_SHARE: f64 = 0.01;
/// The runtime's own total can hold gaps, and garbage that it has yet to sweep. So beside a whole
/// table, an uneven rise of that total counts only from this share.
const MIN_SHARE_OF_TOTAL: f64 = 0.1;
const MIN_BYTES_OF_TOTAL: f64 = 1024.0 * 1024.0;

/// Says what a recording lacks to show that nothing leaks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Missing {
    /// The target is a supervisor, and the heaps of these processes are not in the recording.
    Workers(Vec<u32>),
    /// The tables were cut short or filtered.
    Classes,
    /// The source has not counted the live objects.
    LiveBytes,
    /// Every count that the source makes includes garbage.
    CountsWithoutGarbage,
    /// This many more major collections are needed. The wait is known once two have come.
    Majors { count: usize, wait_ns: Option<u64> },
    /// The last major collection is this old, which is most of the recording.
    RecentMajor { age_ns: u64 },
    /// This many more dumps are needed.
    Dumps { count: usize },
    /// This many more walks are needed. The wait is known once two have come.
    Walks { count: usize, wait_ns: Option<u64> },
    /// The last walk is this old, and the next is overdue.
    RecentWalk { age_ns: u64 },
    /// The measurements must go on for this much longer.
    Time { wait_ns: u64 },
}

/// Describes the measurements that found no rise.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evidence {
    pub measured: Measured,
    pub span_ns: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Measured {
    AfterMajors,
    /// The heap frees objects at once, so it was measured between collections.
    BetweenCollections,
    /// It was measured by this many walks.
    ByWalks(usize),
    InDumps(usize),
    /// A whole run was measured by this many walks.
    InRun(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Risen {
    /// `None` stands for the heap as a whole.
    pub class: Option<String>,
    pub bytes: u64,
    pub span_ns: u64,
}

/// Holds the later measurements that leave out garbage. The earlier ones may show a program that is
/// warming up.
pub(super) struct Measurements<'a> {
    snapshots: &'a [Snapshot],
    measured: Measured,
}

pub(super) fn measurements(heap: &HeapHistory) -> Result<Measurements<'_>, Missing> {
    let record = heap.latest();
    if !heap.workers().is_empty() {
        return Err(Missing::Workers(heap.workers().to_vec()));
    }
    if record.offers(Action::Walk) {
        return after_majors(heap).map_err(|_| Missing::Walks {
            count: MIN_WALKS,
            wait_ns: None,
        });
    }
    if record.lacks_classes() {
        return Err(Missing::Classes);
    }
    let has_live_bytes = record.accuracy.has(Measure::Live);
    if !has_live_bytes && (heap.is_snapshots() || heap.pauses.count() > 0 || record.seq == 0) {
        return Err(Missing::LiveBytes);
    }
    match after_majors(heap) {
        Err(_) if heap.frees_at_once => between_collections(heap),
        found => found,
    }
}

fn after_majors(heap: &HeapHistory) -> Result<Measurements<'_>, Missing> {
    let majors = heap.major_snapshots.items();
    let (Some(first), Some(last)) = (majors.first(), majors.last()) else {
        if always_counts_garbage(heap) {
            return Err(Missing::CountsWithoutGarbage);
        }
        return Err(Missing::Majors {
            count: MIN_MAJORS,
            wait_ns: None,
        });
    };
    let now_ns = heap.latest().time_ns;
    let age_ns = now_ns.saturating_sub(last.time_ns);
    let span_ns = last.time_ns.saturating_sub(first.time_ns);
    if majors.len() < MIN_MAJORS {
        let wait_ns = span_ns.checked_sub(age_ns).filter(|&wait_ns| wait_ns > 0);
        return Err(Missing::Majors {
            count: MIN_MAJORS - majors.len(),
            wait_ns,
        });
    }
    if age_ns > nanos(MIN_LEAK_SECONDS).max(now_ns.saturating_sub(heap.first_time_ns) / 2) {
        return Err(Missing::RecentMajor { age_ns });
    }
    match later_half(majors, MIN_MAJORS, MIN_LEAK_SECONDS) {
        Some(snapshots) => Ok(Measurements {
            snapshots,
            measured: Measured::AfterMajors,
        }),
        None => match nanos(MIN_LEAK_SECONDS).saturating_sub(span_ns.saturating_add(age_ns)) {
            0 => Err(Missing::Majors {
                count: 1,
                wait_ns: None,
            }),
            wait_ns => Err(Missing::Time { wait_ns }),
        },
    }
}

/// Garbage can only add to these numbers, so where they do not rise nothing leaks.
fn between_collections(heap: &HeapHistory) -> Result<Measurements<'_>, Missing> {
    let all = heap.trend.items();
    match later_half(
        all,
        MIN_MEASUREMENTS_WITHOUT_MAJORS,
        MIN_SECONDS_WITHOUT_MAJORS,
    ) {
        Some(snapshots) => Ok(Measurements {
            snapshots,
            measured: Measured::BetweenCollections,
        }),
        None => {
            let span_ns = heap
                .trend_span()
                .map_or(0, |(start, end)| end.saturating_sub(start));
            let wait_ns = nanos(MIN_SECONDS_WITHOUT_MAJORS).saturating_sub(span_ns);
            Err(Missing::Time {
                wait_ns: wait_ns.max(nanos(1.0)),
            })
        }
    }
}

/// For a heap with no count after a major collection, returns whether waiting for one is of no use.
fn always_counts_garbage(heap: &HeapHistory) -> bool {
    let tells_of_collections = heap.pauses.count() > 0 || heap.latest().offers(Action::Collect);
    (heap.is_snapshots() && !tells_of_collections)
        || heap.pauses.of(Some(Kind::Major)).count >= MIN_MAJORS as u64
}

/// Returns the later half in time, or more if that is needed to reach this count and length.
fn later_half(all: &[Snapshot], min_count: usize, min_seconds: f64) -> Option<&[Snapshot]> {
    let end = seconds(all.last()?.time_ns);
    let length = min_seconds.max((end - seconds(all.first()?.time_ns)) / 2.0);
    let candidates = all.get(..=all.len().checked_sub(min_count)?)?;
    let start = candidates
        .iter()
        .rposition(|snapshot| end - seconds(snapshot.time_ns) >= length)?;
    Some(&all[start..])
}

impl Measurements<'_> {
    pub(super) fn judge(&self, heap: &HeapHistory) -> Reason {
        let first = &self.snapshots[0];
        let last = &self.snapshots[self.snapshots.len() - 1];
        let span_ns = last.time_ns.saturating_sub(first.time_ns);
        let risen = |class, bytes: f64| {
            Reason::Risen(Risen {
                class,
                bytes: bytes as u64,
                span_ns,
            })
        };
        let exceeds = |bytes: &f64| *bytes > heap.rules.tolerance;
        if let Some((position, bytes)) = self
            .most_risen_class(heap, first, last)
            .filter(|(_, bytes)| exceeds(bytes))
        {
            return risen(Some(heap.state.classes()[position].name.clone()), bytes);
        }
        if let Some(bytes) = self.rise_of_table(last).filter(exceeds) {
            return risen(None, bytes);
        }
        if let Some(bytes) = self.rise_of_total(heap).filter(exceeds) {
            // Resident memory stands in for a total that the runtime lacks.
            let usage = &heap.latest().usage;
            if usage.used.is_none() && usage.old.is_none() {
                let bytes_per_second = bytes / seconds(span_ns);
                return Reason::Resident(ResidentRise {
                    bytes_per_second,
                    span_ns,
                });
            }
            return risen(None, bytes);
        }
        if let Some(rise) = outside::late_rise(heap).filter(|rise| heap.rules.exceeds(rise)) {
            return Reason::Resident(rise);
        }
        Reason::NoRise(Evidence {
            measured: self.measured,
            span_ns,
        })
    }

    fn most_risen_class(
        &self,
        heap: &HeapHistory,
        first: &Snapshot,
        last: &Snapshot,
    ) -> Option<(usize, f64)> {
        let least_of_any = self.least_rise(last);
        let rises = (0..heap.tracks.len()).filter_map(|position| {
            let bytes = f64::from(last.point(position).bytes);
            let least = least_of_any.max(MIN_SHARE_OF_CLASS * bytes);
            if bytes - f64::from(first.point(position).bytes) < least {
                return None;
            }
            let rise = has_risen(&levels(self.snapshots, position))?;
            (rise >= least).then_some((position, rise))
        });
        rises.max_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The sum of the classes shows a leak that is spread over many of them.
    fn rise_of_table(&self, last: &Snapshot) -> Option<f64> {
        let level = |snapshot: &Snapshot| {
            let variances = snapshot
                .points
                .iter()
                .map(|point| f64::from(point.error).powi(2));
            let error = variances.sum::<f64>().sqrt();
            Level {
                seconds: seconds(snapshot.time_ns),
                bytes: snapshot.live_bytes,
                error,
            }
        };
        let least = self
            .least_rise(last)
            .max(MIN_SHARE_OF_CLASS * last.live_bytes);
        has_risen(&Vec::from_iter(self.snapshots.iter().map(level))).filter(|&rise| rise >= least)
    }

    /// The runtime's own total shows a leak of objects that the table leaves out.
    fn rise_of_total(&self, heap: &HeapHistory) -> Option<f64> {
        let levels = lasting_levels(self.snapshots);
        let share = if heap.latest().partial {
            MIN_SHARE_OF_CLASS
        } else {
            MIN_SHARE_OF_TOTAL
        };
        let rise = has_risen(&levels).filter(|&rise| rise >= MIN_BYTES_OF_TOTAL)?;
        let is_even = (heap.latest().partial || levels.len() > MIN_MAJORS + 1)
            && sustained(&levels).is_some();
        (is_even || rise >= share * levels.last()?.bytes).then_some(rise)
    }

    fn least_rise(&self, last: &Snapshot) -> f64 {
        let garbage = self.snapshots.iter().map(|snapshot| snapshot.known_garbage);
        let more_garbage = last.known_garbage - garbage.fold(f64::MAX, f64::min);
        MIN_UNEVEN_BYTES
            .max(MIN_UNEVEN_SHARE * last.live_bytes)
            .max(more_garbage)
    }
}
