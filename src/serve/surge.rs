//! A resting heap is walked seldom. This notices cheap signs of growth, so that a fast leak need not wait for that.

use std::time::{Duration, Instant};

use crate::model::Record;

/// Memory surges when it is this many times its highest level at any walk.
const SURGE: f64 = 1.05;
/// The walks that the surges of one process call for keep to a tenth of a core.
const INTERVAL_OVER_COST: u32 = 10;
const MIN_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Surge {
    /// These are the resident bytes, and the bytes that the latest collection left in the main heap.
    levels: [u64; 2],
    highest_at_a_walk: [u64; 2],
    /// This is `None` before the first walk, and while one is awaited.
    earliest: Option<Instant>,
}

impl Surge {
    pub(super) fn calls_for_a_walk(&mut self, record: &Record, now: Instant) -> bool {
        let resident = record.process.map(|process| process.resident);
        let left = record
            .usage
            .used
            .filter(|_| record.heap == 0 && record.kind.is_collection());
        self.levels = [
            resident.unwrap_or(self.levels[0]),
            left.unwrap_or(self.levels[1]),
        ];
        if let Some(walk) = &record.walk {
            self.highest_at_a_walk =
                [0, 1].map(|at| self.highest_at_a_walk[at].max(self.levels[at]));
            let cost = Duration::from_nanos(walk.cpu_ns);
            self.earliest = Some(now + MIN_INTERVAL.max(cost * INTERVAL_OVER_COST));
        }
        let mut pairs = self.levels.into_iter().zip(self.highest_at_a_walk);
        pairs.any(|(level, highest)| level as f64 > SURGE * highest as f64)
            && self.earliest.take_if(|earliest| *earliest <= now).is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::ProcessMemory;

    #[test]
    fn only_a_new_height_calls_for_a_walk_and_only_once() {
        let start = Instant::now();
        let mut surge = Surge::default();
        let mut calls = |second, resident, has_walk: bool| {
            let record = Record {
                process: Some(ProcessMemory {
                    resident,
                    limit: None,
                }),
                walk: has_walk.then(Arc::default),
                ..Record::default()
            };
            surge.calls_for_a_walk(&record, start + Duration::from_secs(second))
        };
        assert!(!calls(0, 1000, false) && !calls(1, 1000, true));
        assert!(!calls(2, 1100, false), "it is too soon");
        assert!(calls(20, 1100, false) && !calls(21, 1200, false));
        assert!(!calls(22, 1200, true) && !calls(40, 500, true) && !calls(60, 1200, false));
    }
}
