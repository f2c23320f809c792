//! Keeps repeated work to a share of the time.

use std::time::{Duration, Instant};

/// How many turns urgent work can take ahead of its time. Other work waits until they are paid for.
const RESERVE: u32 = 3;

pub(crate) struct Budget {
    share: f64,
    /// When all that has been spent is within the share.
    paid_at: Instant,
    /// What the last turn added to that.
    rest: Duration,
}

impl Budget {
    pub(crate) fn new(share: f64) -> Self {
        Self { share, paid_at: Instant::now(), rest: Duration::ZERO }
    }

    pub(crate) fn spend(&mut self, cost: Duration) {
        self.rest = cost.div_f64(self.share);
        self.paid_at = self.paid_at.max(Instant::now()) + self.rest;
    }

    pub(crate) fn spend_on(&mut self, work: impl FnOnce()) {
        let began = Instant::now();
        work();
        self.spend(began.elapsed());
    }

    pub(crate) fn paid_at(&self) -> Instant {
        self.paid_at
    }

    pub(crate) fn allows(&self, is_urgent: bool) -> bool {
        let debt = self.paid_at.saturating_duration_since(Instant::now());
        debt <= if is_urgent { self.rest * RESERVE } else { Duration::ZERO }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_urgent_work_runs_ahead_and_not_far() {
        let mut budget = Budget::new(0.01);
        assert!(budget.allows(false));
        for _ in 0..=RESERVE {
            assert!(budget.allows(true));
            budget.spend(Duration::from_secs(1));
            assert!(!budget.allows(false));
        }
        assert!(!budget.allows(true));
    }
}
