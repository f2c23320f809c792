//! When a census is taken: once, or again and again where nothing else measures the living.

use std::time::{Duration, Instant};

use super::census::{Census, Outcome};
use crate::ipc::Consent;

/// Repeated ones stop the program for at most this share of the time.
const REST_PER_PAUSE: u32 = 100;
const SHORTEST_REST: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Due {
    /// A user has accepted the pause, whatever its length.
    Asked,
    /// Nobody has asked, so the pause must stay within this.
    Within(Duration),
}

#[derive(Default)]
pub(super) struct Plan {
    pub repeats: bool,
    /// These are the budgets of the monitors, the latest last.
    budgets: Vec<(Duration, Consent)>,
    /// A monitor that cancels withdraws its budget too, and yet goes on watching.
    smallest_budget: Option<Duration>,
    /// These are the monitors that are waiting for a census, whatever its pause.
    askers: Vec<Consent>,
    resting_until: Option<Instant>,
    /// It waits here for the collections that came before it to be dealt with.
    counted: Option<Census>,
    pub entered: bool,
    /// This says why the last census failed. After that, only a user's request starts another.
    failure: Option<&'static str>,
}

impl Plan {
    /// A request with no budget is a user's own.
    pub(super) fn ask(&mut self, budget: Option<Duration>, consent: Consent) {
        self.askers.retain(|consent| !consent.is_withdrawn());
        self.budgets.retain(|(_, consent)| !consent.is_withdrawn());
        match budget {
            Some(budget) => {
                self.smallest_budget = Some(budget.min(self.smallest_budget.unwrap_or(budget)));
                self.budgets.push((budget, consent));
            }
            None if self.is_offered() => self.askers.push(consent),
            None => {}
        }
    }

    pub(super) fn is_offered(&self) -> bool {
        self.repeats || !self.entered
    }

    /// This takes no lock, so it can be asked while the program is stopped.
    pub(super) fn is_asked_for(&self) -> bool {
        self.askers.iter().any(|consent| !consent.is_withdrawn())
    }

    pub(super) fn due(&self) -> Option<Due> {
        if !self.is_offered() || self.counted.is_some() {
            return None;
        }
        if self.is_asked_for() {
            return Some(Due::Asked);
        }
        let is_resting = self.resting_until.is_some_and(|until| Instant::now() < until);
        if is_resting || self.failure.is_some() {
            return None;
        }
        let standing = self.budgets.iter().rfind(|(_, consent)| !consent.is_withdrawn());
        standing.map(|&(budget, _)| budget).or(self.smallest_budget).map(Due::Within)
    }

    pub(super) fn taken(&mut self, due: Due, outcome: Outcome) {
        let mut rest = SHORTEST_REST;
        match outcome {
            Outcome::Postponed => return,
            Outcome::Refused => self.failure = Some("The JVM refused the census"),
            Outcome::StoppedEarly(_) if due == Due::Asked => {}
            Outcome::StoppedEarly(_) => {
                self.failure = Some("The census was given up, to stay within --max-pause");
            }
            Outcome::Counted(census) => {
                rest = rest.max(census.pause * REST_PER_PAUSE);
                self.failure = None;
                self.counted = Some(census);
            }
        }
        self.resting_until = Some(Instant::now() + rest);
        self.askers.clear();
    }

    pub(super) fn enter(&mut self) -> Option<Census> {
        self.counted.take().inspect(|_| self.entered = true)
    }

    pub(super) fn note(&self) -> Option<&'static str> {
        self.failure
    }
}
