//! The heap and the process as wholes, over time.

use super::series::{Series, Timed};
use crate::model::{Kind, Measure, Record};

const MAX_MOMENTS: usize = 400;

/// A moment is one record, or several that were merged as they aged.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub time_ns: u64,
    /// This is the most that the heap held, and what the latest collection had left in it.
    pub peak: Option<u64>,
    pub after: Option<u64>,
    pub capacity: Option<u64>,
    pub resident: Option<u64>,
    /// Bytes allocated since the first record.
    pub allocated: u64,
    /// This is the longest pause.
    pub pause_ns: Option<u64>,
    /// Says whether a collection tested the whole heap.
    pub major: bool,
}

impl Timed for Moment {
    fn time_ns(&self) -> u64 {
        self.time_ns
    }

    fn absorb(&mut self, earlier: &Self) {
        self.peak = self.peak.max(earlier.peak);
        self.pause_ns = self.pause_ns.max(earlier.pause_ns);
        self.major |= earlier.major;
    }
}

#[derive(Clone, Default)]
pub(crate) struct Timeline {
    moments: Series<Moment>,
    /// The threads' total in the last record.
    allocated_by_threads: Option<u64>,
    used_when_measured: Option<u64>,
    /// The last collection of the new space left this many bytes in it.
    survivors: u64,
}

impl Timeline {
    /// `allocated` is what the record added to its classes.
    pub(super) fn apply(&mut self, record: &Record, allocated: u64) {
        let moment = self.moment(record, allocated);
        self.moments.push(moment, MAX_MOMENTS);
    }

    pub(super) fn skim(&mut self, record: &Record) {
        let moment = self.moment(record, 0);
        self.moments.push_roughly(moment, MAX_MOMENTS);
    }

    fn moment(&mut self, record: &Record, allocated: u64) -> Moment {
        let by_threads = record.activity.map(|all| all.allocated.bytes);
        let earlier = std::mem::replace(&mut self.allocated_by_threads, by_threads);
        let allocated = by_threads
            .zip(earlier)
            .map_or(allocated, |(now, was)| now.saturating_sub(was));
        let usage = &record.usage;
        let last = self.moments().last().copied();
        let used = usage.used.or(usage.live);
        if record.kind != Kind::Tick {
            self.used_when_measured = used;
        }
        let is_snapshot = record.kind == Kind::Census && !record.accuracy.has(Measure::Allocated);
        let collected = record.kind.is_collection() || is_snapshot;
        let before = usage
            .used_before
            .or(usage.live.zip(usage.dead).map(|(a, b)| a.saturating_add(b)));
        Moment {
            time_ns: record.time_ns,
            peak: before.max(used),
            after: if collected {
                self.left_by(record)
            } else {
                last.and_then(|last| last.after)
            },
            capacity: usage.capacity,
            resident: record.process.map(|process| process.resident),
            allocated: last.map_or(0, |last| last.allocated.saturating_add(allocated)),
            pause_ns: record.pause_ns,
            major: matches!(record.kind, Kind::Major | Kind::Census),
        }
    }

    /// A concurrent cycle leaves the new space alone, so the garbage in that is not counted.
    fn left_by(&mut self, record: &Record) -> Option<u64> {
        let used = record.usage.used.or(record.usage.live)?;
        let Some(new) = record.usage.new else {
            return Some(used);
        };
        if !is_concurrent_cycle(record) {
            self.survivors = new.used;
        }
        Some(used.saturating_sub(new.used.saturating_sub(self.survivors)))
    }

    pub(crate) fn moments(&self) -> &[Moment] {
        self.moments.items()
    }

    pub(super) fn used_when_measured(&self) -> Option<u64> {
        self.used_when_measured
    }

    /// Returns the bytes a second between each moment and the one before it.
    pub(crate) fn allocation_rates(&self) -> Vec<(u64, f64)> {
        let rates = self
            .moments()
            .windows(2)
            .map(|pair| (pair[1].time_ns, rate(&pair[0], &pair[1])));
        rates
            .filter_map(|(time, rate)| Some((time, rate?)))
            .collect()
    }

    /// Returns the bytes a second over the last few seconds.
    pub(crate) fn allocation_rate(&self) -> Option<f64> {
        let (last, earlier) = self.moments().split_last()?;
        let far_enough =
            |moment: &&Moment| last.time_ns.saturating_sub(moment.time_ns) >= 3_000_000_000;
        rate(earlier.iter().rfind(far_enough).or(earlier.first())?, last)
    }
}

/// Returns whether the record is of a marking of the old space that ran beside the program.
pub(super) fn is_concurrent_cycle(record: &Record) -> bool {
    record.kind == Kind::Major && record.cause.as_deref() == Some("concurrent cycle")
}

fn rate(from: &Moment, to: &Moment) -> Option<f64> {
    let nanos = to
        .time_ns
        .checked_sub(from.time_ns)
        .filter(|&nanos| nanos > 0)?;
    Some((to.allocated - from.allocated) as f64 * 1e9 / nanos as f64)
}
