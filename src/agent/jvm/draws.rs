//! The distances between samples: who draws them, and how far they can be trusted.

use std::cell::Cell;

use super::vm::{Countdown, Jni, Weak};
use crate::probe::sampled::Sample;

/// The JVM's own interval, which holds before we come and after we go.
pub(super) const DEFAULT_INTERVAL: u32 = 512 * 1024;
/// What a thread that starts with the JVM's draw adds to the upset. Each sample takes 1 off.
const UPSET_PER_START: u32 = 20;
/// From here on the JVM may be drawing the same few numbers over and over: see [`Countdown`].
const UPSET: u32 = 100 * UPSET_PER_START;

// Virtual threads share it with their carrier, as they share its allocation buffer.
thread_local! {
    /// A thread draws the distance to its next sample when it takes one. So a sample must be
    /// weighed by the interval at the thread's last sample, and not by today's.
    static NEXT: Cell<Draw> = const { Cell::new(Draw { interval: DEFAULT_INTERVAL, is_ours: false }) };
}

#[derive(Clone, Copy)]
pub(super) struct Draw {
    pub interval: u32,
    is_ours: bool,
}

pub(super) struct Draws {
    /// `None` leaves them to the JVM.
    countdown: Option<Countdown>,
    /// The JDK's feature release.
    release: u32,
    random: fastrand::Rng,
    upset: u32,
    /// It stays set, as the totals stay off.
    pub were_upset: bool,
}

impl Draws {
    pub(super) fn new(countdown: Option<Countdown>, release: u32) -> Self {
        Self { countdown, release, random: fastrand::Rng::new(), upset: 0, were_upset: false }
    }

    pub(super) fn at_thread_start(&mut self, jni: Jni, interval: u32) {
        let countdown = self.countdown.filter(|it| !it.is_marked(jni));
        if countdown.is_none() {
            self.upset = (self.upset + UPSET_PER_START).min(2 * UPSET);
            self.were_upset |= self.upset >= UPSET;
        }
        self.draw(countdown, jni, interval);
    }

    /// Gives the draw that led to this sample. `interval` is for the next.
    pub(super) fn at_sample(&mut self, jni: Jni, interval: u32) -> Draw {
        self.upset = self.upset.saturating_sub(1);
        self.draw(self.countdown, jni, interval)
    }

    fn draw(&mut self, countdown: Option<Countdown>, jni: Jni, interval: u32) -> Draw {
        if let Some(countdown) = countdown {
            countdown.draw(jni, interval, &mut self.random);
        }
        NEXT.replace(Draw { interval, is_ours: countdown.is_some() })
    }

    /// The known faults of the JVM's sampler, as a standard error.
    pub(super) fn doubt(&self, sample: &Sample<Weak>, Draw { interval, is_ours }: Draw) -> f32 {
        let by_chance = 1.0 - 1.0 / sample.objects as f32;
        if !is_ours && self.upset >= UPSET {
            return by_chance;
        }
        // JDK 11 shortens its draw after a large sample, and so over-counts what comes next.
        let general = if self.release < 17 && !is_ours { 0.02 } else { 0.0 };
        // Until JDK 25, up to 40 % of the objects that are allocated outside a thread's buffer, and
        // that are not sure to be picked, go uncounted (JDK-8356372).
        let large = self.release < 25 && sample.size >= u64::from(interval / 16).max(4096);
        general + if large { 0.3 * by_chance } else { 0.0 }
    }
}
