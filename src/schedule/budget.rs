//! Keeps repeated work to a share of the time.

use std::time::{Duration, Instant};

/// Urgent work can run this many times ahead of its share. Other work then waits for longer.
const URGENT_RUNS: u32 = 3;

pub(crate) struct Budget {
    share: f64,
    /// From this time on, all that was spent is within the share. It is `None` before any work.
    paid_at: Option<Instant>,
    /// The last run added this much to that time.
    last_rest: Duration,
}

impl Budget {
    pub(crate) fn new(share: f64) -> Self {
        Self {
            share,
            paid_at: None,
            last_rest: Duration::ZERO,
        }
    }

    /// Takes in work that has just ended. Returns the rest that it has to be paid with.
    pub(crate) fn spend(&mut self, now: Instant, cost: Duration) -> Duration {
        self.last_rest = cost.div_f64(self.share);
        self.paid_at = Some(now + self.debt(now) + self.last_rest);
        self.last_rest
    }

    /// Returns how long work that is not urgent still has to wait.
    pub(crate) fn debt(&self, now: Instant) -> Duration {
        self.paid_at.map_or(Duration::ZERO, |paid_at| {
            paid_at.saturating_duration_since(now)
        })
    }

    pub(crate) fn allows(&self, now: Instant) -> bool {
        self.debt(now).is_zero()
    }

    pub(crate) fn allows_urgent(&self, now: Instant) -> bool {
        self.debt(now) <= self.last_rest * URGENT_RUNS
    }
}
