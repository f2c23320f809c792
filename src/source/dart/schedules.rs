//! Says what a class table costs on the Dart VM, and holds the schedulers of its two kinds.

use std::time::{Duration, Instant};

use crate::ipc::Ticket;
use crate::model::{Action, Offer, TICK};
use crate::schedule::{Job, Outcome, PauseModel, Scheduler, Unasked, Work};

/// The fixed cost is for writing out the classes. The cost of a byte is for a heap of small objects.
const COUNTING: PauseModel = PauseModel::new(Duration::from_millis(50), 0.4);
const COLLECTING_AND_COUNTING: PauseModel = PauseModel::new(Duration::from_millis(50), 3.0);
/// The share is for the round trips of all profiles. The program stands still for a part of each.
const PROFILES: Unasked = Unasked::Repeated {
    share: 0.045,
    min_interval: TICK,
};
/// An isolate in a blocking call answers late, and that wait costs it nothing. So a round trip
/// counts for at most this much more than its predicted pause.
const MAX_WAIT_COUNTED: Duration = Duration::from_secs(1);

pub(super) struct Schedules {
    /// These profiles count garbage too, and are taken unasked.
    pub profiles: Scheduler,
    /// These force a collection first, and are taken only for a user.
    exact_profiles: Scheduler,
}

impl Schedules {
    pub(super) fn new() -> Self {
        Self {
            profiles: Scheduler::new(COUNTING, PROFILES),
            exact_profiles: Scheduler::new(COLLECTING_AND_COUNTING, Unasked::Never),
        }
    }

    pub(super) fn submit(&mut self, ticket: Ticket) {
        match ticket.request.action {
            Action::Census if ticket.request.max_pause_ns.is_some() => self.profiles.submit(ticket),
            Action::Census | Action::Collect => {
                self.profiles.take_limit_of(&ticket);
                self.exact_profiles.submit(ticket);
            }
            _ => ticket.refuse_as_unsupported(),
        }
    }

    pub(super) fn offers(&self, work: &Work) -> Vec<Offer> {
        let what = "This forces a major collection, and then counts every object.";
        let offer = |action| {
            self.exact_profiles
                .offer(action, work.units)
                .described(what)
        };
        vec![offer(Action::Census), offer(Action::Collect)]
    }

    pub(super) fn next(&mut self, now: Instant, candidates: &[Work]) -> Option<Job> {
        self.exact_profiles
            .next(now, candidates)
            .or_else(|| self.profiles.next(now, candidates))
    }

    /// `used` is the size that the profile found. `measured` is its whole pause, and the part of
    /// that which was not a forced collection.
    pub(super) fn finish(
        &mut self,
        mut job: Job,
        used: Option<u64>,
        round_trip: Duration,
        measured: Option<(Duration, Duration)>,
    ) {
        job.units = used.unwrap_or(job.units);
        let (whole, counting) = measured.unzip();
        if !job.is_asked() {
            let cost = round_trip.min(MAX_WAIT_COUNTED + self.profiles.model.predict(job.units));
            return self.profiles.finish(
                Instant::now(),
                job,
                Outcome::Done {
                    cost,
                    pause: counting,
                },
            );
        }
        if let Some(counting) = counting {
            self.profiles.model.learn(job.units, counting);
        }
        self.profiles.count_as_run(Instant::now(), job.heap);
        self.exact_profiles.finish(
            Instant::now(),
            job,
            Outcome::Done {
                cost: round_trip,
                pause: whole,
            },
        );
    }

    pub(super) fn fail(&mut self, job: Job) {
        let scheduler = if job.is_asked() {
            &mut self.exact_profiles
        } else {
            &mut self.profiles
        };
        scheduler.finish(
            Instant::now(),
            job,
            Outcome::failed("the isolate gave no class table"),
        );
    }

    pub(super) fn end_heap(&mut self, heap: u32) {
        self.profiles.end_heap(heap);
        self.exact_profiles.end_heap(heap);
    }
}
