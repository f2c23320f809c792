//! When a census is taken: once, or again and again where nothing else measures the living.

use std::time::{Duration, Instant};

use super::census::{Census, Miss};

/// Repeated ones stop the program for at most this share of the time.
const REST_PER_PAUSE: u32 = 100;
const SHORTEST_REST: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Plan {
    pub repeats: bool,
    /// One is due once its pause is expected to fit this,
    budget: Option<Duration>,
    /// or now, whatever it costs.
    insisted: bool,
    resting_until: Option<Instant>,
    /// It waits here for the collections that came before it to be dealt with.
    counted: Option<Census>,
    pub entered: bool,
    /// After this, only a request that insists starts another.
    miss: Option<Miss>,
}

impl Plan {
    /// `None` insists.
    pub(super) fn ask(&mut self, budget: Option<Duration>) {
        self.insisted |= budget.is_none();
        self.budget = budget.or(self.budget);
    }

    pub(super) fn is_offered(&self) -> bool {
        self.repeats || !self.entered
    }

    /// The budget of a census that is due.
    pub(super) fn due(&self) -> Option<Option<Duration>> {
        let rested =
            self.miss.is_none() && self.resting_until.is_none_or(|until| until <= Instant::now());
        let budget =
            if self.insisted { Some(None) } else { self.budget.filter(|_| rested).map(Some) };
        budget.filter(|_| self.is_offered() && self.counted.is_none())
    }

    pub(super) fn taken(&mut self, outcome: Result<Census, Miss>) {
        let pause = outcome.as_ref().map_or(Duration::ZERO, |census| census.pause);
        self.resting_until = Some(Instant::now() + SHORTEST_REST.max(pause * REST_PER_PAUSE));
        self.insisted = false;
        (self.counted, self.miss) =
            outcome.map_or_else(|miss| (None, Some(miss)), |it| (Some(it), None));
    }

    pub(super) fn enter(&mut self) -> Option<Census> {
        self.counted.take().inspect(|_| self.entered = true)
    }

    pub(super) fn note(&self) -> Option<&'static str> {
        self.miss.as_ref().map(|miss| match miss {
            Miss::TooSlow => "The census was given up, to stay within --max-pause",
            Miss::Refused => "The JVM refused the census",
        })
    }
}
