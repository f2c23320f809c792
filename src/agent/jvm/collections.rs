//! Tells from the counters what a pause was. JVMTI only says that one began and ended.

use std::time::Duration;

use super::gauges::Reading;
use crate::model::{Kind, Record, Usage};

/// One stop of the program for the collector.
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
    /// Has the kind, cause, pause, time and usage.
    pub record: Record,
    /// See [`Reach::newborn`](crate::probe::sampled::Reach).
    pub tests_newborns: bool,
}

pub(super) struct Classifier {
    last: Reading,
    /// Of the JVM's whole life.
    pub collections: u64,
    /// The pauses of the concurrent cycle under way, and what the heap held before the first.
    cycle: Option<(Duration, u64)>,
}

impl Classifier {
    pub(super) fn new(now: Reading) -> Self {
        // A cycle has two pauses.
        Self { last: now, collections: now.young + now.full + now.concurrent / 2, cycle: None }
    }

    /// The collections that `pause` completes: none for a Remark, two where a young one failed
    /// and a full one followed.
    pub(super) fn classify(&mut self, pause: &Pause) -> Vec<Collection> {
        let (last, now) = (std::mem::replace(&mut self.last, pause.after), &pause.after);
        let (young, full) = (now.young - last.young, now.full - last.full);
        let mut found = Vec::new();
        let mut add = |kind, count, length: Duration, used_before, concurrent: bool| {
            self.collections += count;
            let cause =
                if concurrent { Some("concurrent cycle".into()) } else { pause.cause.clone() };
            let record = Record {
                kind,
                cause,
                collections: self.collections,
                time_ns: pause.time_ns,
                pause_ns: Some(length.as_nanos() as u64),
                usage: Usage { used_before: Some(used_before), ..usage(now) },
                ..Record::default()
            };
            found.push(Collection { record, tests_newborns: !concurrent });
        };

        let mut young_length = if young > 0 { pause.length } else { Duration::ZERO };
        if full > 0 {
            let counted = now.young_ns.saturating_sub(pause.before.young_ns);
            young_length = young_length.min(Duration::from_nanos(counted));
        }
        if young > 0 {
            add(Kind::Minor, young, young_length, pause.before.used(), false);
        }
        if full > 0 {
            add(Kind::Major, full, pause.length - young_length, pause.before.used(), false);
            // A full collection aborts the cycle.
            self.cycle = None;
        }
        if young + full == 0 && now.concurrent > last.concurrent {
            let (earlier, used) =
                self.cycle.take().unwrap_or((Duration::ZERO, pause.before.used()));
            let is_cleanup = match now.total {
                Some(_) => now.total != pause.before.total,
                None => now.concurrent.is_multiple_of(2),
            };
            if is_cleanup {
                add(Kind::Major, 1, earlier + pause.length, used, true);
            } else {
                self.cycle = Some((earlier + pause.length, used));
            }
        }
        // Nobody saw the heap between a young collection and the full one that followed it.
        if let [minor, major] = &mut found[..] {
            let used_before = major.record.usage.used_before.take();
            minor.record.usage = Usage { used_before, ..Usage::default() };
        }
        found
    }
}

pub(super) fn usage(reading: &Reading) -> Usage {
    let (used, capacity) = (reading.used(), reading.new.capacity + reading.old.capacity);
    Usage {
        used: Some(used),
        capacity: Some(capacity),
        free: Some(capacity.saturating_sub(used)),
        new: Some(reading.new),
        old: Some(reading.old),
        ..Usage::default()
    }
}
