//! Predicts how long some work will stop a program, and learns from the pauses that it caused.

use std::time::Duration;

/// The next pause is expected to be this much slower than the last one.
const MARGIN: f64 = 1.25;
/// A machine that has been fast is never trusted to be more than twice as fast as the formula.
const MIN_SLOWDOWN: f64 = 0.5;

/// A formula of a fixed cost plus a cost for each unit of work, such as a byte or an object, and
/// the factor by which measured pauses have differed from it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PauseModel {
    fixed: Duration,
    nanos_per_unit: f64,
    slowdown: f64,
}

impl PauseModel {
    pub(crate) const fn new(fixed: Duration, nanos_per_unit: f64) -> Self {
        Self {
            fixed,
            nanos_per_unit,
            slowdown: 1.0,
        }
    }

    pub(crate) fn predict(&self, units: u64) -> Duration {
        self.formula(units).mul_f64(self.slowdown)
    }

    /// This is for a formula of the worst case. Slow pauses raise it, but fast ones may have been
    /// easy cases, and do not lower it.
    pub(crate) fn predict_worst(&self, units: u64) -> Duration {
        self.predict(units).max(self.formula(units))
    }

    /// Takes in work that ran to its end. The prediction rises at once, and falls by half at most.
    pub(crate) fn learn(&mut self, units: u64, measured: Duration) {
        // A pause that was mostly the fixed cost says little about the speed on a larger heap.
        let is_mostly_fixed = self.formula(units) < 2 * self.fixed;
        let least = if is_mostly_fixed {
            1.0_f64.min(self.slowdown)
        } else {
            MIN_SLOWDOWN
        };
        self.slowdown = self
            .slowdown_of(units, measured)
            .max(self.slowdown / 2.0)
            .max(least);
    }

    /// Takes in work that was stopped early, and so would have taken longer than `measured`.
    pub(crate) fn learn_unfinished(&mut self, units: u64, measured: Duration) {
        self.slowdown = self
            .slowdown
            .max(self.slowdown_of(units, measured) * MARGIN);
    }

    fn formula(&self, units: u64) -> Duration {
        self.fixed + Duration::from_nanos((units as f64 * self.nanos_per_unit) as u64)
    }

    fn slowdown_of(&self, units: u64, measured: Duration) -> f64 {
        MARGIN * measured.div_duration_f64(self.formula(units).max(Duration::from_micros(1)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODEL: PauseModel = PauseModel::new(Duration::from_millis(10), 1.0);

    #[test]
    fn a_slow_pause_raises_the_prediction_at_once_and_fast_ones_lower_it_slowly() {
        let mut model = MODEL;
        let predicted = |model: &PauseModel| model.predict(990_000_000).as_millis();
        assert_eq!(predicted(&model), 1000);
        model.learn(990_000_000, Duration::from_secs(4));
        assert_eq!(predicted(&model), 5000);
        let after_fast_ones = [(); 5].map(|()| {
            model.learn(990_000_000, Duration::from_millis(1));
            predicted(&model)
        });
        assert_eq!(after_fast_ones, [2500, 1250, 625, 500, 500]);
        assert_eq!(model.predict_worst(990_000_000), Duration::from_secs(1));
    }

    #[test]
    fn a_small_heap_and_unfinished_work_never_lower_the_formula() {
        let mut model = MODEL;
        model.learn(1000, Duration::from_millis(1));
        model.learn_unfinished(990_000_000, Duration::from_millis(100));
        assert_eq!(model.predict(990_000_000), Duration::from_secs(1));
        model.learn_unfinished(90_000_000, Duration::from_millis(200));
        assert!(model.predict(90_000_000) > Duration::from_millis(300));
    }
}
