//! Tells from the counters what a pause was. JVMTI only says that one began and ended.

use std::time::Duration;

use super::gauges::Reading;
use crate::model::{Kind, Record, Usage};

/// A pause is one stop of the program for the collector.
pub(super) struct Pause {
    /// Counts pauses since the agent started, from 1.
    pub number: u64,
    pub before: Reading,
    pub after: Reading,
    pub length: Duration,
    pub cause: Option<String>,
    pub time_ns: u64,
}

pub(super) struct Collection {
    /// Only the kind, cause, pause, time and usage of this record are set.
    pub record: Record,
    /// See [`Reach::newborn`](crate::probe::sampled::Reach).
    pub tests_newborns: bool,
}

pub(super) struct Classifier {
    last: Reading,
    /// The count starts when the JVM starts.
    pub collections: u64,
    /// This is the concurrent cycle under way.
    cycle: Cycle,
    /// This is what the last young or full collection left, less what cycles have freed since.
    left: Option<u64>,
    sizes_lag: bool,
}

/// Holds the sums over the pauses of one concurrent cycle of G1.
#[derive(Default)]
struct Cycle {
    paused: Duration,
    freed: u64,
}

impl Classifier {
    pub(super) fn new(now: Reading, sizes_lag: bool) -> Self {
        // A cycle has two pauses.
        let collections = now.young + now.full + now.concurrent / 2;
        Self {
            last: now,
            collections,
            cycle: Cycle::default(),
            left: None,
            sizes_lag,
        }
    }

    /// Returns the collections that `pause` completes: none for a Remark, two where a young one
    /// failed and a full one followed.
    pub(super) fn classify(&mut self, pause: &Pause) -> Vec<Collection> {
        let last = std::mem::replace(&mut self.last, pause.after);
        let now = &pause.after;
        let young = now.young - last.young;
        let full = now.full - last.full;
        let mut found = Vec::new();
        let mut add = |kind, count, length: Duration, usage, concurrent: bool| {
            self.collections += count;
            let cause = if concurrent {
                Some("concurrent cycle".into())
            } else {
                pause.cause.clone()
            };
            let record = Record {
                kind,
                cause,
                collections: self.collections,
                time_ns: pause.time_ns,
                pause_ns: Some(length.as_nanos() as u64),
                usage,
                ..Record::default()
            };
            found.push(Collection {
                record,
                tests_newborns: !concurrent,
            });
        };

        let used_before = if self.sizes_lag {
            None
        } else {
            Some(pause.before.used())
        };
        let sizes = Usage {
            used_before,
            ..usage(now)
        };
        let mut young_length = if young > 0 {
            pause.length
        } else {
            Duration::ZERO
        };
        if full > 0 {
            let counted = now.young_ns.saturating_sub(pause.before.young_ns);
            young_length = young_length.min(Duration::from_nanos(counted));
        }
        if young > 0 {
            add(Kind::Minor, young, young_length, sizes.clone(), false);
        }
        if full > 0 {
            add(Kind::Major, full, pause.length - young_length, sizes, false);
            // A full collection aborts the cycle.
            self.cycle = Cycle::default();
        }
        if young + full > 0 {
            self.left = Some(now.used());
        } else if now.concurrent > last.concurrent {
            let freed = pause.before.old.used.saturating_sub(now.old.used);
            self.cycle.paused += pause.length;
            self.cycle.freed += freed;
            self.left = self.left.map(|left| left.saturating_sub(freed));
            let is_cleanup = match now.total {
                Some(_) => now.total != pause.before.total,
                None => now.concurrent.is_multiple_of(2),
            };
            if is_cleanup {
                let Cycle { paused, freed } = std::mem::take(&mut self.cycle);
                add(
                    Kind::Major,
                    1,
                    paused,
                    usage_after_cycle(now, self.left, freed),
                    true,
                );
            }
        }
        // Nobody saw the heap between a young collection and the full one that followed it.
        if let [minor, major] = &mut found[..] {
            let used_before = major.record.usage.used_before.take();
            minor.record.usage = Usage {
                used_before,
                ..Usage::default()
            };
        }
        found
    }
}

/// A cycle does not test what was allocated since the last young collection, so that is left out.
/// Most of what a cycle finds dead is freed later, by mixed collections. If its own pauses freed
/// nothing, it therefore has no size before it.
fn usage_after_cycle(now: &Reading, left: Option<u64>, freed: u64) -> Usage {
    let mut tested = *now;
    tested.new.used = now.new.used.saturating_sub(now.eden_used);
    if let Some(left) = left {
        // Humongous objects are allocated straight into the old generation.
        tested.old.used = now.old.used.min(left.saturating_sub(tested.new.used));
    }
    let used_before = if freed > 0 {
        Some(tested.used() + freed)
    } else {
        None
    };
    Usage {
        used_before,
        ..usage(&tested)
    }
}

pub(super) fn usage(reading: &Reading) -> Usage {
    let used = reading.used();
    let capacity = reading.new.capacity + reading.old.capacity;
    Usage {
        used: Some(used),
        capacity: Some(capacity),
        free: Some(capacity.saturating_sub(used)),
        new: Some(reading.new),
        old: Some(reading.old),
        ..Usage::default()
    }
}
