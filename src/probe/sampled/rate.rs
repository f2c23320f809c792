//! Keeps the cost of sampling level, by fitting the interval to the allocation rate.

use std::time::{Duration, Instant};

const SAMPLES_PER_SECOND: f64 = 2000.0;
const INTERVALS: (f64, f64) = (4096.0, 4_194_304.0);
const WINDOW: Duration = Duration::from_secs(1);
/// A burst after a quiet spell ends the window early, which bounds what it can cost.
const BURST: u32 = 3000;

pub(crate) struct Rate {
    interval: u32,
    since: Instant,
    samples: u32,
    bytes: f64,
}

impl Rate {
    pub(crate) fn new(now: Instant) -> Self {
        Self { interval: 64 * 1024, since: now, samples: 0, bytes: 0.0 }
    }

    /// The mean number of bytes between samples.
    pub(crate) fn interval(&self) -> u32 {
        self.interval
    }

    /// Notes a sample that stands for `bytes`.
    pub(crate) fn count(&mut self, bytes: f64) {
        self.samples += 1;
        self.bytes += bytes;
    }

    /// The interval to change to, if it is time to look again.
    pub(crate) fn adapt(&mut self, now: Instant) -> Option<u32> {
        let elapsed = now.duration_since(self.since);
        if elapsed < WINDOW && self.samples < BURST {
            return None;
        }
        let fitting = self.bytes / elapsed.as_secs_f64().max(1e-6) / SAMPLES_PER_SECOND;
        // It comes down in steps, so that a program that works in bursts is not met at the minimum.
        let interval = fitting.max(f64::from(self.interval) / 4.0).clamp(INTERVALS.0, INTERVALS.1);
        *self = Self { interval: interval as u32, ..Self::new(now) };
        Some(self.interval)
    }
}
