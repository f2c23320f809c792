//! What a runtime tells the scheduler of its work, and what it gets back.

use std::time::{Duration, Instant};

use crate::ipc::{Consent, Ticket};

/// Work that could be done on one heap now.
#[derive(Clone, Copy)]
pub(crate) struct Work {
    pub heap: u32,
    /// The size of the work, in the unit of its pause model, such as bytes or objects.
    pub units: u64,
    /// The pause that it causes at worst, even if it is told to stop. Unasked work must fit the
    /// limit with this too.
    pub worst_pause: Duration,
    pub timing: Timing,
}

impl Work {
    pub(crate) fn new(heap: u32, units: u64) -> Self {
        Self {
            heap,
            units,
            worst_pause: Duration::ZERO,
            timing: Timing::Good,
        }
    }
}

/// Says how good the moment is for work that nobody has asked for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Timing {
    /// It would show nothing new, or would disturb the collector.
    Unwanted,
    /// It would count much garbage, so it waits longer in the hope of a better moment.
    Poor,
    Good,
    /// It would count what a major collection has just left, so it may run ahead of its share.
    Urgent,
}

/// Work that is to be done now. Its outcome goes back to [`finish`](super::Scheduler::finish).
pub(crate) struct Job {
    pub heap: u32,
    pub units: u64,
    /// The class that the request names, if it names one.
    pub class: Option<u32>,
    pub limit: Limit,
    pub began: Instant,
    /// These are the requests that it serves.
    pub(super) tickets: Vec<Ticket>,
}

impl Job {
    pub(crate) fn is_asked(&self) -> bool {
        !self.tickets.is_empty()
    }
}

/// Says when a job must stop before its end.
#[derive(Clone)]
pub(crate) enum Limit {
    /// Nobody asked for the job, so its pause must stay within this.
    MaxPause(Duration),
    /// Users asked for it, and it goes on until all of them have cancelled or left.
    Consent(Vec<Consent>),
}

impl Limit {
    /// This takes no lock, so it can be asked while the program is stopped.
    pub(crate) fn is_cancelled(&self) -> bool {
        match self {
            Self::MaxPause(_) => false,
            Self::Consent(consents) => consents.iter().all(Consent::is_withdrawn),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Outcome {
    /// It ran to its end. `cost` counts against its share of the time, and `pause` is given where
    /// it was measured.
    Done {
        cost: Duration,
        pause: Option<Duration>,
    },
    /// It reached its limit after stopping the program for this long.
    StoppedEarly(Duration),
    /// It could not be done. The reason is a clause.
    Failed { reason: String, cost: Duration },
    /// It was not begun, and is still due.
    Postponed,
}

impl Outcome {
    /// This is for a failure that cost the program nothing.
    pub(crate) fn failed(reason: &str) -> Self {
        Self::Failed {
            reason: reason.into(),
            cost: Duration::ZERO,
        }
    }

    /// This is for work that is all one pause.
    pub(crate) fn paused(pause: Duration) -> Self {
        Self::Done {
            cost: pause,
            pause: Some(pause),
        }
    }

    /// This is for work that has no measured pause of its own.
    pub(crate) fn unmeasured(cost: Duration) -> Self {
        Self::Done { cost, pause: None }
    }
}
