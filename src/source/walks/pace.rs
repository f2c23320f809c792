//! Decides when the next walk begins. It takes the time as an argument, and does no I/O.

use std::time::{Duration, Instant};

use crate::model::{Pool, Walk};
use crate::source::Purpose;

const MIN_INTERVAL: Duration = Duration::from_secs(2);
/// A verdict takes this many walks, and one more for a slow leak. So they begin at most this far
/// apart whatever they cost.
const FIRST_WALKS: u32 = 3;
const FIRST_INTERVAL: Duration = Duration::from_secs(14);
/// Later walks take these shares of a core, while the heap grows and while it does not.
const GROWING_SHARE: f64 = 0.1;
const RESTING_SHARE: f64 = 0.02;
/// The heap grows if a walk finds this many bytes more than any of the last few did.
const MIN_GROWTH: u64 = 16 << 10;
const RECENT_WALKS: usize = 4;
const RETRY_DELAY: Duration = Duration::from_millis(200);
/// A gate must decide on a short run, and shares its machine with nobody who waits for an answer.
const GATE_SHARE: f64 = 0.7;
const GATE_INTERVAL: Duration = Duration::from_millis(700);
const GATE_WALKS: u32 = 24;
/// A service gives a resting heap this share of a core, and walks even a small one no more often than this.
const SERVICE_SHARE: f64 = 0.002;
const SERVICE_INTERVAL: Duration = Duration::from_secs(30);
/// Native memory counts as growth in steps of this size, since it is never quite still.
const NATIVE_STEP: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub(super) struct Cost {
    /// This is the CPU time of one walk.
    pub cpu: Duration,
    /// This many heaps divide a share of the time among them.
    pub sharers: u32,
    /// This many of the others grow.
    pub others_growing: u32,
}

impl Cost {
    fn interval_at(self, share: f64) -> Duration {
        (self.cpu * self.sharers).div_f64(share)
    }
}

pub(super) struct Pace {
    purpose: Purpose,
    attached: Instant,
    walks: u32,
    pub grows: bool,
    recent_bytes: [u64; RECENT_WALKS],
}

impl Pace {
    pub(super) fn new(attached: Instant, purpose: Purpose) -> Self {
        Self {
            purpose,
            attached,
            walks: 0,
            grows: false,
            recent_bytes: [0; RECENT_WALKS],
        }
    }

    pub(super) fn bytes_of(walk: &Walk) -> u64 {
        let native = walk
            .memory
            .as_ref()
            .map_or(0, |memory| memory.bytes(Pool::Native));
        walk.retained_bytes() + native / NATIVE_STEP * NATIVE_STEP
    }

    /// `bytes` is what the walk found.
    pub(super) fn after_walk(&mut self, began: Instant, cost: Cost, bytes: u64) -> Instant {
        if self.purpose == Purpose::Gate {
            let watched = began.duration_since(self.attached);
            return began
                + GATE_INTERVAL
                    .max(cost.interval_at(GATE_SHARE))
                    .max(watched / GATE_WALKS);
        }
        let grows = (self.recent_bytes.iter()).all(|&earlier| bytes >= earlier + MIN_GROWTH);
        self.recent_bytes[self.walks as usize % RECENT_WALKS] = bytes;
        self.walks += 1;
        self.grows = grows;
        let busy = cost.interval_at(GROWING_SHARE);
        let interval = if self.walks < FIRST_WALKS + u32::from(grows) {
            busy.min(FIRST_INTERVAL)
        } else if grows && self.purpose == Purpose::Service {
            // One leak among fifty steady heaps must not wait fifty times as long.
            Cost {
                sharers: cost.others_growing + 1,
                ..cost
            }
            .interval_at(GROWING_SHARE)
        } else if grows {
            busy
        } else {
            // A short watch has seen too little to rest for long.
            let watched = began.duration_since(self.attached);
            self.rest(cost).min(watched / 2).max(busy)
        };
        began + interval.max(MIN_INTERVAL)
    }

    fn rest(&self, cost: Cost) -> Duration {
        let shared = cost.interval_at(RESTING_SHARE);
        if self.purpose != Purpose::Service {
            return shared;
        }
        shared
            .max(cost.cpu.div_f64(SERVICE_SHARE))
            .max(SERVICE_INTERVAL)
    }

    /// One collection can spoil a walk, so the next is tried at once unless failures have lasted.
    pub(super) fn after_failure(&self, now: Instant, cost: Cost, is_lasting: bool) -> Instant {
        if is_lasting {
            now + cost.interval_at(GROWING_SHARE).max(MIN_INTERVAL)
        } else if self.walks < FIRST_WALKS {
            now + RETRY_DELAY
        } else {
            now + cost.interval_at(GROWING_SHARE).max(RETRY_DELAY)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the seconds at which walks of three seconds begin, in the first hours.
    fn starts(purpose: Purpose, sharers: u32, bytes_per_second: u64) -> Vec<u64> {
        let attached = Instant::now();
        let mut pace = Pace::new(attached, purpose);
        let cost = Cost {
            cpu: Duration::from_secs(3),
            sharers,
            others_growing: 0,
        };
        let next = |&second: &u64| {
            let began = attached + Duration::from_secs(second);
            let bytes = (1 << 30) + second * bytes_per_second;
            Some((pace.after_walk(began, cost, bytes) - attached).as_secs())
        };
        let all = std::iter::successors(Some(0), next);
        all.take_while(|&second| second < 10_000).collect()
    }

    #[test]
    fn the_first_walks_come_soon_and_later_ones_keep_to_their_share() {
        assert_eq!(
            starts(Purpose::Inquiry, 1, 10_000)[..6],
            [0, 14, 28, 42, 72, 102]
        );
        assert_eq!(
            starts(Purpose::Inquiry, 1, 0)[..10],
            [0, 14, 28, 58, 88, 132, 198, 297, 445, 595]
        );
        assert_eq!(
            starts(Purpose::Service, 50, 10_000)[..6],
            [0, 14, 28, 42, 72, 102]
        );
        let of_a_service = starts(Purpose::Service, 1, 0);
        assert_eq!(of_a_service[..4], [0, 14, 28, 58]);
        assert!(matches!(of_a_service[..], [.., before, last] if last - before == 1500));
    }
}
