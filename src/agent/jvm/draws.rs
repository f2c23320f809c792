//! The distances between samples: who draws them, and how far they can be trusted.

use std::cell::Cell;

use super::vm::{Countdown, Jni, Weak};
use crate::probe::sampled::Sample;

/// The JVM's own interval, which holds before we come and after we go.
pub(super) const DEFAULT_INTERVAL: u32 = 512 * 1024;
/// The JVM's own draws are not trusted once this many threads have started, if that is more than
/// one for each `SAMPLES_PER_START` samples.
const MANY_STARTS: u64 = 100;
const SAMPLES_PER_START: u64 = 20;

// Virtual threads share it with their carrier, as they share its allocation buffer.
thread_local! {
    /// A thread draws the distance to its next sample when it takes one. So a sample must be
    /// weighed by the interval at the thread's last sample, and not by today's.
    static DRAWN_AT: Cell<u32> = const { Cell::new(DEFAULT_INTERVAL) };
}

pub(super) struct Draws {
    /// `None` leaves them to the JVM.
    countdown: Option<Countdown>,
    /// The JDK's feature release.
    release: u32,
    random: fastrand::Rng,
    starts: u64,
    samples: u64,
}

impl Draws {
    pub(super) fn new(countdown: Option<Countdown>, release: u32) -> Self {
        Self { countdown, release, random: fastrand::Rng::new(), starts: 0, samples: 0 }
    }

    pub(super) fn at_thread_start(&mut self, jni: Jni, interval: u32) {
        self.starts += 1;
        self.draw(jni, interval);
    }

    /// Gives the interval that this sample was drawn at. `interval` is for the next.
    pub(super) fn at_sample(&mut self, jni: Jni, interval: u32) -> u32 {
        self.samples += 1;
        self.draw(jni, interval)
    }

    fn draw(&mut self, jni: Jni, interval: u32) -> u32 {
        if let Some(countdown) = self.countdown {
            countdown.draw(jni, interval, &mut self.random);
        }
        DRAWN_AT.replace(interval)
    }

    /// Whether the JVM may be drawing the same few numbers over and over: see [`Countdown`].
    pub(super) fn may_repeat(&self) -> bool {
        self.countdown.is_none() && self.starts > MANY_STARTS.max(self.samples / SAMPLES_PER_START)
    }

    /// The known faults of the JVM's sampler, as a standard error.
    pub(super) fn doubt(&self, sample: &Sample<Weak>, interval: u32) -> f32 {
        if self.may_repeat() {
            return 1.0;
        }
        // JDK 11 shortens its draw after a large sample, and so over-counts what comes next.
        let general = if self.release < 17 && self.countdown.is_none() { 0.02 } else { 0.0 };
        // Until JDK 25, up to 40 % of the objects that are allocated outside a thread's buffer, and
        // that are not sure to be picked, go uncounted (JDK-8356372).
        let large = self.release < 25 && sample.size >= u64::from(interval / 16).max(4096);
        general + if large { 0.3 * (1.0 - 1.0 / sample.objects as f32) } else { 0.0 }
    }
}
