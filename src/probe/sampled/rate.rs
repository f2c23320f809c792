//! Keeps the cost of sampling level, by fitting the interval to the allocation rate.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// A program that keeps less than the first of these shares of a core busy has time to spare, and
/// gets the most samples. From the second on it gets them in proportion to its work.
const LOADS: (f64, f64) = (0.2, 0.5);
const SAMPLES_PER_CPU_SECOND: f64 = 600.0;
const SAMPLES_PER_SECOND: (f64, f64) = (300.0, 2000.0);
/// A stack costs several times what its sample does, so about this share of samples get one.
const STACK_SHARE: f64 = 0.3;
const INTERVALS: (f64, f64) = (4096.0, 8_388_608.0);
const WINDOW: Duration = Duration::from_secs(1);
/// A burst after a quiet spell ends the window after this many samples, which bounds what it can cost.
const BURST: f64 = 3000.0;

pub(crate) struct Rate {
    interval: u32,
    since: Instant,
    /// This is the process's CPU time at the start of the window.
    cpu: Duration,
    samples: u32,
    bytes: f64,
    /// The samples of each class in this window, and in the one before.
    classes: FxHashMap<u32, [u32; 2]>,
    /// One class gets this many stacks in a window.
    stacks_each: u32,
    factor: f64,
    burst: f64,
}

pub(crate) fn process_cpu_time() -> Duration {
    use rustix::time::{ClockId, clock_gettime};
    clock_gettime(ClockId::ProcessCPUTime)
        .try_into()
        .unwrap_or_default()
}

impl Rate {
    pub(crate) fn new(now: Instant, cpu: Duration) -> Self {
        Self {
            interval: 64 * 1024,
            since: now,
            cpu,
            samples: 0,
            bytes: 0.0,
            classes: FxHashMap::default(),
            stacks_each: 100,
            factor: 1.0,
            burst: BURST,
        }
    }

    /// Multiplies the number of samples, and leaves the number of stacks as it is.
    pub(crate) fn times(self, factor: f64) -> Self {
        Self {
            factor,
            interval: (f64::from(self.interval) / factor) as u32,
            ..self
        }
    }

    /// Notices a burst after fewer samples. That saves dear samples, and costs a short run some precision.
    pub(crate) fn with_burst(self, samples: u32) -> Self {
        Self {
            burst: samples.into(),
            ..self
        }
    }

    /// Returns the mean number of bytes between samples.
    pub(crate) fn interval(&self) -> u32 {
        self.interval
    }

    /// Notes a sample that stands for `bytes`.
    pub(crate) fn count(&mut self, bytes: f64) {
        self.samples += 1;
        self.bytes += bytes;
    }

    /// Returns the chance with which this sample of `class` is to get a stack. The busiest classes
    /// get fewer, so that a class which is seldom allocated and leaks has a stack for each sample.
    pub(crate) fn stack_chance(&mut self, class: u32) -> f32 {
        let [now, before] = self.classes.entry(class).or_default();
        *now += 1;
        (self.stacks_each as f32 / (*now).max(*before) as f32).min(1.0)
    }

    /// Returns the interval to change to, if it is time to look again. `cpu` gives the process's
    /// CPU time.
    pub(crate) fn adapt(&mut self, now: Instant, cpu: impl FnOnce() -> Duration) -> Option<u32> {
        let elapsed = now.duration_since(self.since);
        if elapsed < WINDOW && f64::from(self.samples) < self.burst * self.factor {
            return None;
        }
        let seconds = elapsed.as_secs_f64().max(1e-6);
        let cpu = cpu();
        let load = cpu.saturating_sub(self.cpu).as_secs_f64() / seconds;
        let to_spare = SAMPLES_PER_SECOND.1 * (LOADS.1 - load) / (LOADS.1 - LOADS.0);
        let wanted = to_spare
            .max(load * SAMPLES_PER_CPU_SECOND)
            .clamp(SAMPLES_PER_SECOND.0, SAMPLES_PER_SECOND.1);
        // It comes down in steps, so that a program that works in bursts is not met at the minimum.
        let interval =
            (self.bytes / seconds / wanted / self.factor).max(f64::from(self.interval) / 4.0);
        self.interval = interval.clamp(INTERVALS.0, INTERVALS.1) as u32;
        // A window that ends early has fewer samples, and so fewer stacks.
        let samples = (wanted * seconds.min(1.0)).max(wanted.min(self.burst));
        self.share_stacks((samples * STACK_SHARE) as u32);
        (self.since, self.cpu, self.samples, self.bytes) = (now, cpu, 0, 0.0);
        Some(self.interval)
    }

    /// Shares the stacks evenly among the classes. What one class does not use goes to the rest.
    fn share_stacks(&mut self, mut stacks: u32) {
        self.classes.retain(|_, counts| {
            *counts = [0, counts[0]];
            counts[1] > 0
        });
        let mut counts = Vec::from_iter(self.classes.values().map(|counts| counts[1]));
        counts.sort_unstable();
        self.stacks_each = stacks;
        for (count, sharers) in counts.iter().zip((1..=counts.len() as u32).rev()) {
            self.stacks_each = (stacks / sharers).max(1);
            stacks = stacks.saturating_sub(*count.min(&self.stacks_each));
        }
    }
}
