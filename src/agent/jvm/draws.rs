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

/// Smaller objects are all but always allocated inside a thread's buffer.
const LARGE_BYTES: u64 = 4096;
/// The error of a sample that came early or late, and so may well be another object's.
const MISPLACED_DOUBT: f64 = 0.5;
/// A large sample takes on the error of such ones, up to this many times its own bytes.
const MAX_MISSED: f64 = 2.0;
/// What is left of that error fades by this with each sample.
const MISSED_KEPT: f64 = 0.99;

// Virtual threads share it with their carrier, as they share its allocation buffer.
thread_local! {
    /// A thread draws the distance to its next sample when it takes one. So a sample must be
    /// weighed by the interval at the thread's last sample, and not by today's.
    static NEXT: Cell<Draw> = const { Cell::new(Draw { interval: DEFAULT_INTERVAL, ours: None }) };
}

#[derive(Clone, Copy)]
struct Draw {
    interval: u32,
    /// What the thread had allocated by then, and the distance.
    ours: Option<(u64, u64)>,
}

pub(super) struct Draws {
    /// `None` leaves them to the JVM.
    countdown: Option<Countdown>,
    /// The JDK's feature release.
    release: u32,
    random: fastrand::Rng,
    /// The error of recent misplaced samples, in bytes, that no large one has taken on.
    missed: f64,
    upset: u32,
    /// It stays set, as the totals stay off.
    pub were_upset: bool,
}

impl Draws {
    pub(super) fn new(countdown: Option<Countdown>, release: u32) -> Self {
        let random = fastrand::Rng::new();
        Self { countdown, release, random, missed: 0.0, upset: 0, were_upset: false }
    }

    pub(super) fn at_thread_start(&mut self, jni: Jni, interval: u32) {
        // HotSpot marks the next sample's place in a buffer when it hands that out. So a draw comes
        // too late for a thread that has one, as those do that join from native code.
        let countdown = self.countdown.filter(|it| !it.buffer.is_held(jni));
        if countdown.is_none() {
            self.upset = (self.upset + UPSET_PER_START).min(2 * UPSET);
            self.were_upset |= self.upset >= UPSET;
        }
        self.draw(countdown, jni, interval);
    }

    /// Gives the sample that `at_interval` makes, with its doubt. `interval` is for the next one.
    pub(super) fn weigh(
        &mut self,
        jni: Jni,
        interval: u32,
        at_interval: impl FnOnce(u32) -> Sample<Weak>,
    ) -> Sample<Weak> {
        self.upset = self.upset.saturating_sub(1);
        let (last, next) = (NEXT.get(), self.draw(self.countdown, jni, interval));
        let mut sample = at_interval(last.interval);
        sample.doubt = match last.ours.zip(next.ours) {
            Some(((then, distance), (now, _))) => {
                self.misplacement(&sample, distance, now.saturating_sub(then))
            }
            None => self.known_faults(&sample, last.interval),
        } as f32;
        sample
    }

    fn draw(&mut self, countdown: Option<Countdown>, jni: Jni, interval: u32) -> Draw {
        let ours = countdown
            .map(|it| (it.buffer.allocated(jni), it.draw(jni, interval, &mut self.random)));
        NEXT.set(Draw { interval, ours });
        NEXT.get()
    }

    /// The error of a sample that was due after `distance` bytes, and ends after `gone`. Until
    /// JDK 25, HotSpot loses count when an object is allocated outside the buffer (JDK-8356372).
    /// It then passes over such objects, and picks the small ones after them late or too often.
    fn misplacement(&mut self, sample: &Sample<Weak>, distance: u64, gone: u64) -> f64 {
        // HotSpot counts the unused end of each buffer too, which is up to a 64th.
        let slack = LARGE_BYTES + distance / 64;
        let in_place = (gone.saturating_sub(sample.size + slack)..gone + slack).contains(&distance);
        let own = if in_place { 0.0 } else { MISPLACED_DOUBT * by_chance(sample) };
        // Whatever these have too much, large objects may have too little.
        self.missed = self.missed * MISSED_KEPT + own * sample.bytes;
        let most = if sample.size >= LARGE_BYTES { MAX_MISSED * by_chance(sample) } else { 0.0 };
        let taken = self.missed.min(most * sample.bytes);
        self.missed -= taken;
        own.max(taken / sample.bytes)
    }

    /// The error of a sample that the JVM drew.
    fn known_faults(&self, sample: &Sample<Weak>, interval: u32) -> f64 {
        if self.upset >= UPSET {
            return by_chance(sample);
        }
        // JDK 11 shortens its draw after a large sample, and so over-counts what comes next.
        let general = if self.release < 17 { 0.02 } else { 0.0 };
        // JDK-8356372 can only be guessed at here.
        let large = self.release < 25 && sample.size >= u64::from(interval / 16).max(LARGE_BYTES);
        general + if large { 0.3 * by_chance(sample) } else { 0.0 }
    }
}

/// The share of its bytes that are not its own. An object that is sure to be picked has no error.
fn by_chance(sample: &Sample<Weak>) -> f64 {
    1.0 - 1.0 / sample.objects
}
