//! The distances between samples: who draws them, and how far they can be trusted.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, Ordering};

use super::vm::{Countdown, Jni, Weak, exponential};
use crate::probe::sampled::Sample;

/// The JVM's own interval, which holds before we come and after we go.
pub(super) const DEFAULT_INTERVAL: u32 = 512 * 1024;
/// A sample that was not picked by chance is weighed by this interval, and so stands for little.
const MIN_INTERVAL: u32 = 4096;
/// A thread that starts with the JVM's own draw adds this much to the bias. Each sample takes 1 off.
const BIAS_PER_THREAD_START: u32 = 20;
/// From here on the JVM may be drawing the same few numbers over and over: see [`Countdown`].
const BIAS_THRESHOLD: u32 = 100 * BIAS_PER_THREAD_START;

/// Smaller objects are all but always allocated inside a thread's buffer.
const LARGE_BYTES: u64 = 4096;
/// The error of a sample that came late, and so may well be another object's.
const MISPLACED_ERROR: f64 = 0.5;
/// A large sample takes on the error of such ones, up to this many times its own bytes.
const MAX_MISSED: f64 = 2.0;
/// What is left of that error fades by this with each sample.
const MISSED_KEPT: f64 = 0.99;
/// Each sample that the JVM drew has this weight in the recent share of large ones.
const SHARE_WEIGHT: f64 = 0.02;

/// The library stays loaded, so a thread can still have a draw from an earlier session.
static LAST_SESSION: AtomicU32 = AtomicU32::new(0);

// Virtual threads share it with their carrier, as they share its allocation buffer.
thread_local! {
    /// A thread draws the distance to its next sample when it takes one. So a sample must be
    /// weighed by the interval at the thread's last sample, and not by today's.
    static NEXT: Cell<NextSample> =
        const { Cell::new(NextSample { session: 0, interval: DEFAULT_INTERVAL, ours: None }) };
}

#[derive(Clone, Copy)]
struct NextSample {
    session: u32,
    interval: u32,
    /// It is `None` if the JVM drew the distance.
    ours: Option<Span>,
}

/// The bytes from one sample to the next, in the thread's exact count of allocated bytes.
#[derive(Clone, Copy)]
struct Span {
    start: u64,
    length: u64,
}

/// Makes each sample land on the byte that was drawn for it.
///
/// Until JDK 25, HotSpot loses count when an object is allocated outside the TLAB (JDK-8356372). It
/// counts the rest of the TLAB again, and so calls early. It also overlooks the small objects that
/// came just before, and so can pass over a large one. An early call can be turned down, but a
/// late one cannot be undone. So HotSpot is given half of the distance at a time.
#[derive(Clone, Copy)]
pub(super) struct Corrector {
    countdown: Countdown,
    loses_count: bool,
}

impl Corrector {
    pub(super) fn new(countdown: Countdown, release: u32) -> Self {
        Self {
            countdown,
            loses_count: release < 25,
        }
    }

    /// Returns whether the JVM has called before the thread's next sample is due. If so, the JVM
    /// is told to call again later.
    pub(super) fn postpone_if_early(self, jni: Jni) -> bool {
        let Some(span) = NEXT.get().ours else {
            return false;
        };
        let left = (span.start + span.length).saturating_sub(self.countdown.tlab.allocated(jni));
        // More than the whole span is left only if a collection spoiled the reading of its start.
        if left == 0 || left > span.length {
            return false;
        }
        self.call_within(jni, left);
        true
    }

    fn begin_span(self, jni: Jni, length: u64) -> Span {
        self.call_within(jni, length);
        Span {
            start: self.countdown.tlab.allocated(jni),
            length,
        }
    }

    fn call_within(self, jni: Jni, bytes: u64) {
        // With this much room, an object that misses the TLAB is larger than the whole countdown.
        let has_room = bytes <= LARGE_BYTES.max(self.countdown.tlab.free(jni) / 2);
        self.countdown.set(
            jni,
            if self.loses_count && !has_room {
                bytes / 2
            } else {
                bytes
            },
        );
    }
}

pub(super) struct Intervals {
    /// `None` leaves them to the JVM.
    pub corrector: Option<Corrector>,
    /// The JDK's feature release.
    release: u32,
    session: u32,
    random: fastrand::Rng,
    /// The error of recent misplaced samples, in bytes, that no large one has taken on.
    missed: f64,
    /// The share of large objects among the recent samples that the JVM drew.
    large_share: f64,
    bias: u32,
    /// It stays set, as the totals stay off.
    pub is_biased: bool,
}

impl Intervals {
    pub(super) fn new(countdown: Option<Countdown>, release: u32) -> Self {
        let random = fastrand::Rng::new();
        let corrector = countdown.map(|countdown| Corrector::new(countdown, release));
        let session = LAST_SESSION.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        Self {
            corrector,
            release,
            session,
            random,
            missed: 0.0,
            large_share: 0.0,
            bias: 0,
            is_biased: false,
        }
    }

    pub(super) fn at_thread_start(&mut self, jni: Jni, interval: u32) {
        // HotSpot marks the next sample's place in a buffer when it hands that out. So a draw comes
        // too late for a thread that has one, as those do that join from native code.
        let corrector = self
            .corrector
            .filter(|ours| !ours.countdown.tlab.is_held(jni));
        if corrector.is_none() {
            self.bias = (self.bias + BIAS_PER_THREAD_START).min(2 * BIAS_THRESHOLD);
            self.is_biased |= self.bias >= BIAS_THRESHOLD;
        }
        self.draw(corrector, jni, interval);
    }

    /// Gives the sample that `at_interval` makes, with its sampler error. `interval` is for the next one.
    pub(super) fn weigh(
        &mut self,
        jni: Jni,
        interval: u32,
        at_interval: impl FnOnce(u32) -> Sample<Weak>,
    ) -> Sample<Weak> {
        self.bias = self.bias.saturating_sub(1);
        let last = NEXT.get();
        let next = self.draw(self.corrector, jni, interval);
        // From JDK 25 on, HotSpot counts what a thread allocated before the attach too. The first
        // sample of such a thread comes at once, and does not stand for the interval of that time.
        let is_overdue = self.release >= 25 && last.session != self.session;
        let mut sample = at_interval(if is_overdue {
            MIN_INTERVAL
        } else {
            last.interval
        });
        sample.sampler_error = match last.ours.zip(next.ours) {
            Some((ended, begun)) => self.misplacement(
                &sample,
                ended.length,
                begun.start.saturating_sub(ended.start),
            ),
            None => self.known_faults(&sample, last.interval),
        } as f32;
        sample
    }

    fn draw(&mut self, corrector: Option<Corrector>, jni: Jni, interval: u32) -> NextSample {
        let length = exponential(1.0 - self.random.f64(), interval);
        let ours = corrector.map(|corrector| corrector.begin_span(jni, length));
        NEXT.set(NextSample {
            session: self.session,
            interval,
            ours,
        });
        NEXT.get()
    }

    /// Returns the error of a sample that was due after `distance` bytes, and ends after `gone`.
    /// JDK 11 takes no sample in the rest of a TLAB once an object has missed that TLAB. Samples
    /// that were due there come late in spite of the [`Corrector`].
    fn misplacement(&mut self, sample: &Sample<Weak>, distance: u64, gone: u64) -> f64 {
        let in_place = gone <= distance + sample.size + LARGE_BYTES;
        let own = if in_place {
            0.0
        } else {
            MISPLACED_ERROR * by_chance(sample)
        };
        // Whatever these have too much, large objects may have too little.
        self.missed = self.missed * MISSED_KEPT + own * sample.bytes;
        let most = if sample.size >= LARGE_BYTES {
            MAX_MISSED * by_chance(sample)
        } else {
            0.0
        };
        let taken = self.missed.min(most * sample.bytes);
        self.missed -= taken;
        own.max(taken / sample.bytes)
    }

    /// The error of a sample that the JVM drew.
    fn known_faults(&mut self, sample: &Sample<Weak>, interval: u32) -> f64 {
        if self.bias >= BIAS_THRESHOLD {
            return by_chance(sample);
        }
        // JDK 11 shortens its draw after a large sample, and so over-counts what comes next.
        let general = if self.release < 17 { 0.02 } else { 0.0 };
        // JDK-8356372 can only be guessed at here.
        let large = self.release < 25 && sample.size >= u64::from(interval / 16).max(LARGE_BYTES);
        self.large_share += SHARE_WEIGHT * (f64::from(large) - self.large_share);
        // The JVM calls early after a large object, and so picks too many of the small ones.
        let share = if large { 0.3 } else { self.large_share };
        general + share * by_chance(sample)
    }
}

/// The share of its bytes that are not its own. An object that is sure to be picked has no error.
fn by_chance(sample: &Sample<Weak>) -> f64 {
    1.0 - 1.0 / sample.objects
}
