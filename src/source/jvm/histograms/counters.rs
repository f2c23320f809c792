//! What a JVM's performance counters tell of its heap and its pauses, without an agent.

use std::time::{Duration, Instant};

use crate::agent::jvm::perf_data::{Collector, PerfData};
use crate::model::Usage;

pub(super) const EDEN_CAPACITY: &str = "sun.gc.generation.0.space.0.capacity";

/// Bounds what the program has allocated since the last collection, which the counters leave out.
pub(super) struct Eden {
    looked: Instant,
    /// The last collection came after this moment.
    emptied: Option<Instant>,
}

impl Eden {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            looked: now,
            emptied: None,
        }
    }

    /// Returns the share of eden that may be in use, given the collections since the last call.
    pub(super) fn share_in_use(&mut self, collections: u64, now: Instant) -> f64 {
        let looked = std::mem::replace(&mut self.looked, now);
        if collections == 0 {
            return 1.0;
        }
        let earlier = self.emptied.replace(looked);
        let time_to_fill = earlier.map(|at| (looked - at).div_f64(collections as f64));
        match time_to_fill {
            // The program may allocate twice as fast as it did before.
            Some(time) if !time.is_zero() => (2.0 * (now - looked).div_duration_f64(time)).min(1.0),
            _ => 1.0,
        }
    }
}

/// Returns the number of collections, and the size of the heap.
pub(super) fn gauges(counters: &PerfData) -> (u64, Usage) {
    let sum = |names: &mut dyn Iterator<Item = String>| {
        names
            .filter_map(|name| counters.number(&name))
            .reduce(u64::saturating_add)
    };
    let generations =
        |part: &'static str| (0..2).map(move |at| format!("sun.gc.generation.{at}.{part}"));
    let used = sum(&mut ["space.0.used", "space.1.used", "space.2.used"]
        .into_iter()
        .flat_map(generations));
    // A concurrent collector counts its phases, and not its cycles.
    let countable = counters
        .collector()
        .is_none_or(|collector| !collector.is_concurrent());
    let collections = sum(&mut (0..2)
        .filter(|_| countable)
        .map(|at| format!("sun.gc.collector.{at}.invocations")));
    (
        collections.unwrap_or(0),
        Usage {
            used,
            capacity: sum(&mut generations("capacity")),
            ..Usage::default()
        },
    )
}

/// From JDK 25 on, these two collectors update their sizes only when they collect (JDK-8241678).
pub(super) fn used_is_stale(counters: &PerfData) -> bool {
    matches!(
        counters.collector(),
        Some(Collector::Serial | Collector::Parallel)
    ) && counters.release().is_none_or(|release| release >= 25)
}

/// Returns how long the program stood still between two readings, apart from its collections.
/// Unlike a round trip, this leaves out the time in which heaptop itself was slow or stopped.
pub(super) fn time_stopped(before: Option<PerfData>, after: Option<PerfData>) -> Option<Duration> {
    let (before, after) = before.zip(after)?;
    let increase = |name: &str| Some(after.number(name)?.saturating_sub(before.number(name)?));
    // The timers of ZGC and Shenandoah can take in concurrent work, and their pauses are short.
    let is_concurrent = after.collector().is_some_and(Collector::is_concurrent);
    let collecting = (0..3)
        .filter(|_| !is_concurrent)
        .filter_map(|number| increase(&format!("sun.gc.collector.{number}.time")))
        .fold(0, u64::saturating_add);
    let ticks = increase("sun.rt.safepointTime")?.checked_sub(collecting)?;
    let seconds = ticks as f64 / after.number("sun.os.hrt.frequency")? as f64;
    Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|time| !time.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eden_counts_as_full_unless_it_fills_slowly_and_was_just_emptied() {
        let start = Instant::now();
        let mut eden = Eden::new(start);
        let mut share = |collections, millis| {
            eden.share_in_use(collections, start + Duration::from_millis(millis))
        };
        assert_eq!([share(1, 100), share(0, 2000)], [1.0, 1.0]);
        assert_eq!(share(1, 2100), 0.1);
        assert_eq!([share(1, 2200), share(0, 2300)], [1.0, 1.0]);
    }
}
