//! The collections seen: the latest one by one, and all of their pauses as histograms.

use std::collections::VecDeque;
use std::sync::Arc;

use hdrhistogram::Histogram;

use super::timeline::is_concurrent_cycle;
use crate::model::{Kind, Record};

const LISTED: usize = 1000;
/// Pauses are kept in microseconds, to within 1 %, up to this length.
const LONGEST_MICROS: u64 = 3_600_000_000;

/// Describes a collection, a census, or another pause that heaptop caused.
pub(crate) struct Collection {
    pub seq: u64,
    pub number: u64,
    /// Wall-clock time, if it is known.
    pub time_ns: Option<u64>,
    pub kind: Kind,
    pub cause: Option<String>,
    /// Says whether heaptop caused it.
    pub is_own: bool,
    pub pause_ns: Option<u64>,
    pub before: Option<u64>,
    pub after: Option<u64>,
}

/// Sums up the pauses that heaptop caused.
#[derive(Clone, Copy, Default)]
pub(crate) struct OwnPauses {
    pub count: u64,
    pub longest_ns: u64,
    pub total_ns: u64,
}

#[derive(Clone)]
pub(crate) struct Pauses {
    /// The newest comes first.
    pub latest: VecDeque<Arc<Collection>>,
    /// There is one histogram for minor collections and one for major ones.
    histograms: [Histogram<u64>; 2],
    counts: [u64; 2],
    pub forced: u64,
    pub own: OwnPauses,
    pub total_ns: u64,
    /// This is the longest pause of a collection, to the nanosecond. The histograms are less
    /// precise.
    pub longest_ns: Option<u64>,
}

impl Default for Pauses {
    fn default() -> Self {
        let empty = Histogram::new_with_bounds(1, LONGEST_MICROS, 2).expect("the bounds are valid");
        let histograms = [empty.clone(), empty];
        Self {
            latest: VecDeque::new(),
            histograms,
            counts: [0; 2],
            forced: 0,
            own: OwnPauses::default(),
            total_ns: 0,
            longest_ns: None,
        }
    }
}

impl Pauses {
    pub(super) fn apply(&mut self, record: &Record) {
        let usage = &record.usage;
        let after = usage.used.or(usage.live);
        let entry = |kind, cause, pause_ns, is_own| Collection {
            seq: record.seq,
            number: record.collections,
            time_ns: record.clock.is_none().then_some(record.time_ns),
            kind,
            cause,
            is_own,
            pause_ns,
            before: None,
            after,
        };
        if let Some(own) = &record.own_pause {
            self.list(entry(
                Kind::Tick,
                Some(own.cause.clone()),
                Some(own.pause_ns),
                true,
            ));
        }
        if record.kind.is_collection() {
            let kind = usize::from(record.kind == Kind::Major);
            self.counts[kind] += 1;
            self.longest_ns = self.longest_ns.max(record.pause_ns);
            self.forced += u64::from(record.forced);
            if let Some(pause) = record.pause_ns {
                self.histograms[kind].saturating_record(pause / 1000);
            }
        } else if record.kind == Kind::Tick && record.pause_ns.is_none() {
            return;
        }
        let is_own = record.forced || (record.kind == Kind::Census && record.pause_ns.is_some());
        // The program allocates during a concurrent cycle, which can hide what the cycle freed.
        let hides_freed = is_concurrent_cycle(record) && usage.used_before <= after;
        let used_before = usage.used_before.filter(|_| !hides_freed);
        // The probe's count of the dead is exact, where a runtime's total can hold unused buffers.
        let before = after
            .zip(usage.dead)
            .map(|(a, b)| a.saturating_add(b))
            .or(used_before);
        self.list(Collection {
            before: before.filter(|_| record.kind.is_collection()),
            ..entry(record.kind, record.cause.clone(), record.pause_ns, is_own)
        });
    }

    fn list(&mut self, entry: Collection) {
        self.total_ns = self.total_ns.saturating_add(entry.pause_ns.unwrap_or(0));
        if let Some(pause_ns) = entry.pause_ns.filter(|_| entry.is_own) {
            self.own.count += 1;
            self.own.longest_ns = self.own.longest_ns.max(pause_ns);
            self.own.total_ns = self.own.total_ns.saturating_add(pause_ns);
        }
        self.latest.truncate(LISTED - 1);
        self.latest.push_front(Arc::new(entry));
    }

    pub(crate) fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Returns the pauses of one kind of collection, or of both.
    pub(crate) fn of(&self, kind: Option<Kind>) -> PauseTimes {
        let [minor, major] = &self.histograms;
        match kind {
            Some(Kind::Major) => PauseTimes {
                histogram: major.clone(),
                count: self.counts[1],
            },
            Some(_) => PauseTimes {
                histogram: minor.clone(),
                count: self.counts[0],
            },
            None => PauseTimes {
                histogram: minor.clone() + major,
                count: self.count(),
            },
        }
    }
}

pub(crate) struct PauseTimes {
    histogram: Histogram<u64>,
    pub count: u64,
}

impl PauseTimes {
    /// The result is in nanoseconds. The 100th percentile is the longest pause.
    pub(crate) fn percentile(&self, percent: f64) -> Option<u64> {
        (!self.histogram.is_empty()).then(|| self.histogram.value_at_percentile(percent) * 1000)
    }

    /// Counts the pauses that were at most this long.
    pub(crate) fn count_up_to(&self, nanos: u64) -> u64 {
        self.histogram.count_between(0, nanos / 1000)
    }

    pub(crate) fn total_ns(&self) -> u64 {
        let recorded = self.histogram.iter_recorded();
        let micros = recorded.map(|seen| {
            self.histogram.median_equivalent(seen.value_iterated_to()) * seen.count_at_value()
        });
        micros.fold(0, u64::saturating_add).saturating_mul(1000)
    }

    /// Counts by upper edge in nanoseconds, the edges being 1, 2, 5, 10 and so on.
    pub(crate) fn buckets(&self) -> Vec<(u64, u64)> {
        let edges = (0..10).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
        let mut buckets: Vec<(u64, u64)> = edges.map(|micros| (micros * 1000, 0)).collect();
        for seen in self.histogram.iter_recorded() {
            let nanos = self.histogram.lowest_equivalent(seen.value_iterated_to()) * 1000;
            let bucket = buckets.partition_point(|&(edge, _)| edge < nanos);
            buckets[bucket].1 += seen.count_at_value();
        }
        let used = |&(_, count): &(u64, u64)| count > 0;
        match (
            buckets.iter().position(used),
            buckets.iter().rposition(used),
        ) {
            (Some(first), Some(last)) => buckets[first..=last].to_vec(),
            _ => Vec::new(),
        }
    }
}
