//! Schedules one kind of work, for all heaps of a target.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::{Budget, Job, Limit, Outcome, PauseModel, Timing, Work};
use crate::ipc::{Consent, Ticket};
use crate::model::{Action, Offer};
use crate::support::debug;

const MAX_WAITING_REQUESTS: usize = 64;
/// At a poor moment, work waits until it has rested this many times as long as it has to.
const RESTS_AT_A_POOR_MOMENT: u32 = 3;
const GIVEN_UP: &str = "The census was stopped early, to stay within --max-pause";
const TOO_LARGE: &str =
    "The table is not being renewed: that could pause for longer than --max-pause";

/// Says how often the work is done when no user asks for it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Unasked {
    Never,
    /// It is done once for each heap, as soon as it fits the limit.
    Once,
    /// It takes at most `share` of the time. A heap gets it at most once in `min_interval`.
    Repeated {
        share: f64,
        min_interval: Duration,
    },
}

pub(crate) struct Scheduler {
    pub model: PauseModel,
    unasked: Unasked,
    budget: Budget,
    /// These are the requests of users, the oldest first.
    waiting: Vec<Ticket>,
    /// These are the monitors' limits on unasked pauses, the latest last.
    max_pauses: Vec<(Duration, Consent)>,
    /// A monitor that cancels withdraws its limit too, and yet goes on watching. This then holds.
    smallest_max_pause: Option<Duration>,
    last_runs: BTreeMap<u32, LastRun>,
    /// Unasked work has reached its limit. It is not tried again until a monitor asks or joins.
    has_given_up: bool,
}

struct LastRun {
    began: Instant,
    rest: Duration,
}

impl LastRun {
    fn has_rested_long(&self, now: Instant, min_interval: Duration) -> bool {
        now >= self.began + self.rest.max(min_interval) * RESTS_AT_A_POOR_MOMENT
    }
}

impl Scheduler {
    pub(crate) fn new(model: PauseModel, unasked: Unasked) -> Self {
        let share = if let Unasked::Repeated { share, .. } = unasked {
            share
        } else {
            1.0
        };
        Self {
            model,
            unasked,
            budget: Budget::new(share),
            waiting: Vec::new(),
            max_pauses: Vec::new(),
            smallest_max_pause: None,
            last_runs: BTreeMap::new(),
            has_given_up: false,
        }
    }

    /// Takes a user's request for the work, a monitor's limit on unasked work, or both in one.
    pub(crate) fn submit(&mut self, ticket: Ticket) {
        self.waiting.retain(|ticket| !ticket.consent.is_withdrawn());
        self.take_limit_of(&ticket);
        match ticket.request.max_pause_ns {
            Some(_) if self.unasked == Unasked::Never => {
                ticket.refuse("this pause is only for a user who has accepted it");
            }
            Some(_) => ticket.grant(),
            None if self.waiting.len() >= MAX_WAITING_REQUESTS => {
                ticket.refuse("too many requests are waiting");
            }
            None => self.waiting.push(ticket),
        }
    }

    /// Takes the limit on unasked work that a request carries, if it carries one.
    pub(crate) fn take_limit_of(&mut self, ticket: &Ticket) {
        let Some(nanos) = ticket
            .request
            .max_pause_ns
            .or(ticket.request.later_max_pause_ns)
        else {
            return;
        };
        let max_pause = Duration::from_nanos(nanos);
        self.max_pauses
            .retain(|(_, consent)| !consent.is_withdrawn());
        self.max_pauses
            .drain(..self.max_pauses.len().saturating_sub(MAX_WAITING_REQUESTS));
        self.max_pauses.push((max_pause, ticket.consent.clone()));
        let smallest = self.smallest_max_pause.get_or_insert(max_pause);
        *smallest = max_pause.min(*smallest);
        self.has_given_up = false;
    }

    /// Tells monitors that they can ask for the work, and how long it is expected to pause.
    pub(crate) fn offer(&self, action: Action, units: u64) -> Offer {
        Offer::new(action, Some(self.model.predict(units).as_nanos() as u64))
    }

    /// Until a monitor has given a limit, only work that causes no pause fits it.
    fn max_pause(&self) -> Duration {
        let latest = self
            .max_pauses
            .iter()
            .rfind(|(_, consent)| !consent.is_withdrawn());
        latest
            .map(|&(max_pause, _)| max_pause)
            .or(self.smallest_max_pause)
            .unwrap_or_default()
    }

    /// Returns whether the work is small enough to be done unasked.
    pub(crate) fn fits(&self, work: &Work) -> bool {
        self.model.predict(work.units).max(work.worst_pause) <= self.max_pause()
    }

    /// Returns whether [`next`](Self::next) would give a job. That spares a caller a costly look at
    /// the heap's size while there is nothing to do.
    pub(crate) fn is_due(&self, now: Instant, work: &Work) -> bool {
        self.first_request(work.heap).is_some() || self.is_due_unasked(now, work)
    }

    fn first_request(&self, heap: u32) -> Option<usize> {
        let is_wanted = |ticket: &Ticket| !ticket.consent.is_withdrawn();
        self.waiting
            .iter()
            .position(|ticket| ticket.request.heap == heap && is_wanted(ticket))
    }

    fn is_due_unasked(&self, now: Instant, work: &Work) -> bool {
        if self.has_given_up || work.timing == Timing::Unwanted || !self.fits(work) {
            return false;
        }
        match (self.unasked, self.last_runs.get(&work.heap)) {
            (Unasked::Never, _) | (Unasked::Once, Some(_)) => false,
            // A heap has nothing to show until its first run, so that run waits for no budget.
            (_, None) => true,
            (Unasked::Repeated { min_interval, .. }, Some(last)) => {
                let rested = now.saturating_duration_since(last.began);
                match work.timing {
                    Timing::Urgent => rested >= min_interval && self.budget.allows_urgent(now),
                    Timing::Poor => last.has_rested_long(now, min_interval),
                    _ => rested >= min_interval && self.budget.allows(now),
                }
            }
        }
    }

    /// Chooses among `candidates`: the oldest request first, then the heap that has waited longest.
    pub(crate) fn next(&mut self, now: Instant, candidates: &[Work]) -> Option<Job> {
        self.waiting.retain(|ticket| !ticket.consent.is_withdrawn());
        let asked = candidates
            .iter()
            .filter_map(|work| Some((self.first_request(work.heap)?, work)));
        if let Some((first, &Work { heap, units, .. })) = asked.min_by_key(|&(first, _)| first) {
            let class = self.waiting[first].request.class;
            let is_same =
                |ticket: &mut Ticket| (ticket.request.heap, ticket.request.class) == (heap, class);
            let tickets = Vec::from_iter(self.waiting.extract_if(.., is_same));
            let limit = Limit::Consent(
                tickets
                    .iter()
                    .map(|ticket| ticket.consent.clone())
                    .collect(),
            );
            return Some(Job {
                heap,
                units,
                class,
                limit,
                began: now,
                tickets,
            });
        }
        let due = candidates
            .iter()
            .filter(|work| self.is_due_unasked(now, work));
        let &Work { heap, units, .. } =
            due.min_by_key(|work| self.last_runs.get(&work.heap).map(|last| last.began))?;
        let limit = Limit::MaxPause(self.max_pause());
        Some(Job {
            heap,
            units,
            class: None,
            limit,
            began: now,
            tickets: Vec::new(),
        })
    }

    /// Learns from a job, and answers the requests that it served.
    pub(crate) fn finish(&mut self, now: Instant, job: Job, outcome: Outcome) {
        let (cost, refusal) = match &outcome {
            Outcome::Postponed => return drop(self.waiting.splice(..0, job.tickets)),
            &Outcome::Done { cost, pause } => {
                if let Some(pause) = pause {
                    debug!(
                        "heap {}: paused {pause:.1?}, predicted {:.1?}",
                        job.heap,
                        self.model.predict(job.units)
                    );
                    self.model.learn(job.units, pause);
                }
                self.has_given_up = false;
                (cost, None)
            }
            &Outcome::StoppedEarly(pause) => {
                debug!("heap {}: stopped early after {pause:.1?}", job.heap);
                self.model.learn_unfinished(job.units, pause);
                self.has_given_up |= !job.is_asked();
                (pause, Some("it was stopped before its end"))
            }
            Outcome::Failed { reason, cost } => {
                debug!("heap {}: {reason}", job.heap);
                (*cost, Some(reason.as_str()))
            }
        };
        let rest = self.budget.spend(now, cost);
        if self.unasked != Unasked::Once || !matches!(outcome, Outcome::StoppedEarly(_)) {
            self.last_runs.insert(
                job.heap,
                LastRun {
                    began: job.began,
                    rest,
                },
            );
        }
        for ticket in job.tickets {
            match refusal {
                Some(reason) => ticket.refuse(reason),
                None => ticket.grant(),
            }
        }
    }

    /// Notes that other work has just given a heap what this work would give it.
    pub(crate) fn count_as_run(&mut self, now: Instant, heap: u32) {
        self.last_runs.insert(
            heap,
            LastRun {
                began: now,
                rest: Duration::ZERO,
            },
        );
    }

    /// Treats a heap as one that has never had the work, since the last result no longer holds.
    pub(crate) fn restart(&mut self, heap: u32) {
        self.last_runs.remove(&heap);
    }

    pub(crate) fn end_heap(&mut self, heap: u32) {
        self.restart(heap);
        for ticket in self
            .waiting
            .extract_if(.., |ticket| ticket.request.heap == heap)
        {
            ticket.refuse("the heap has ended");
        }
    }

    /// Returns a note for the records of `work`'s heap, if its unasked work has stopped.
    pub(crate) fn note(&self, now: Instant, work: &Work) -> Option<String> {
        // Garbage can make a heap too large for a while, so the note waits until a run is overdue.
        let is_overdue = match (self.unasked, self.last_runs.get(&work.heap)) {
            (Unasked::Repeated { min_interval, .. }, Some(last)) => {
                last.has_rested_long(now, min_interval)
            }
            _ => false,
        };
        if self.has_given_up {
            Some(GIVEN_UP.into())
        } else if is_overdue && !self.fits(work) {
            Some(TOO_LARGE.into())
        } else {
            None
        }
    }
}
