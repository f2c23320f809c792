//! Turns what the hooks have gathered into records, and does what monitors ask. It takes the GIL
//! about once a second, and updates the statistics without it.

use std::time::{Duration, Instant};

use super::census::{self, CensusPlan};
use super::collections::SPACING;
use super::entry::program_of;
use super::measures::heap_info;
use super::records::RecordBuilder;
use super::stacks::Stacks;
use super::tracker::{self, Event, Harvest, Tracker, has_exited};
use super::vm::{Api, Gil, Interpreter, StaticData, ThreadState};
use crate::agent::failure;
use crate::agent::limits::MAX_WAITING_REQUESTS;
use crate::agent::session::{self, Runtime, Session};
use crate::ipc::{Publisher, Ticket};
use crate::model::{Action, Description, Kind, Offer, OwnPause, Record, Samples, TICK};
use crate::schedule::{Outcome, PauseModel, Scheduler, Unasked, Work};

/// It predicts the pause of a full collection from the number of blocks.
const COLLECTION_PAUSE: PauseModel = PauseModel::new(Duration::from_millis(1), 100.0);
/// CPython lets any thread keep the GIL for this long, so a shorter hold is no pause of ours.
const SWITCH_INTERVAL: Duration = Duration::from_millis(5);

struct Watch<'a> {
    /// It is `None` only while it is in use, during a visit.
    thread: Option<&'a mut ThreadState>,
    interpreter: &'static Interpreter,
    publisher: &'a Publisher,
    records: RecordBuilder,
    census: Scheduler,
    collection: Scheduler,
    /// This is a pause of ours that no record has told of, and its cause.
    unreported_pause: Option<(&'static str, Duration)>,
    takes_stacks: bool,
    /// These requests wait for the next visit to close a record, and for its landmarks.
    wanted_samples: Vec<Ticket>,
    landmarks: Option<Vec<(String, u64)>>,
    /// This is how many blocks the allocator had out when that was last asked.
    blocks: Option<u64>,
    /// The first record waits for a monitor's request for a census, so that it can be that census.
    has_first_requests: bool,
    is_out_of_memory: bool,
    next_record: Instant,
    /// Collections make records too, but only a visit releases samples and checks the hooks.
    next_visit: Instant,
}

pub(super) fn run(session: &mut Session<Event>, api: &Api, thread: &mut ThreadState, exact: bool) {
    let command_line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let publisher = session.publisher(Description::new(
        &program_of(&String::from_utf8_lossy(&command_line)),
        &format!("CPython 3.{}", api.version.minor),
    ));
    publisher.add_heap(heap_info(exact));
    // This comes before the wait for the GIL, which C code can hold for long.
    if !session::listen(&publisher) {
        return;
    }
    let interpreter = thread.with_gil(|gil| {
        let interpreter = if has_exited() {
            None
        } else {
            Interpreter::get::<Tracker>(gil)
        }?;
        tracker::install(gil, interpreter, exact, session.queue.clone());
        Some(interpreter)
    });
    let Some(interpreter) = interpreter else {
        let cause = "the interpreter is exiting, or lacks the modules gc and atexit";
        failure::report(cause);
        return session::close(
            &publisher,
            Some(&format!("the agent did not start: {cause}")),
        );
    };
    let now = Instant::now();
    let mut watch = Watch {
        thread: Some(thread),
        interpreter,
        publisher: &publisher,
        records: RecordBuilder::new(exact),
        census: Scheduler::new(census::PAUSE, Unasked::Once),
        collection: Scheduler::new(COLLECTION_PAUSE, Unasked::Never),
        unreported_pause: None,
        takes_stacks: false,
        wanted_samples: Vec::new(),
        landmarks: None,
        blocks: None,
        has_first_requests: false,
        is_out_of_memory: false,
        next_record: now + TICK,
        next_visit: now + TICK,
    };
    session.serve(&publisher, &mut watch);
}

impl Runtime for Watch<'_> {
    type Event = Event;

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Harvest(harvest) => self.publish(*harvest),
            Event::Unrecorded => {
                self.next_record = self.next_record.min(Instant::now() + 2 * SPACING)
            }
        }
    }

    fn on_request(&mut self, ticket: Ticket) {
        match ticket.request.action {
            Action::Census => {
                self.has_first_requests = true;
                self.census.submit(ticket);
            }
            Action::StartSites | Action::StopSites => {
                self.takes_stacks = ticket.request.action == Action::StartSites;
                self.records.statistics.expect_stacks(self.takes_stacks);
                ticket.grant();
            }
            Action::Samples if self.wanted_samples.len() < MAX_WAITING_REQUESTS => {
                self.wanted_samples.push(ticket);
            }
            Action::Collect => return self.collection.submit(ticket),
            _ => return ticket.refuse_as_unsupported(),
        }
        if self.has_first_requests {
            self.next_record = Instant::now();
        }
    }

    fn deadline(&self) -> Instant {
        self.next_record.min(self.next_visit)
    }

    fn on_deadline(&mut self) {
        self.visit();
    }

    fn run_due_work(&mut self) {
        let now = Instant::now();
        if self.next_record <= now || self.is_census_due(now) {
            self.visit();
        }
        self.collect_if_asked();
    }

    fn end_reason(&self) -> Option<&'static str> {
        self.is_out_of_memory
            .then_some("the agent ran out of address space and detached")
    }
}

impl Watch<'_> {
    fn census_work(&self) -> Work {
        Work::new(0, self.blocks.unwrap_or(0))
    }

    /// This goes by the last count of blocks. A visit counts them again before it decides.
    fn is_census_due(&self, now: Instant) -> bool {
        self.census.is_due(now, &self.census_work())
    }

    /// The pause is learnt from the record of the collection, as those of the program's own are.
    fn collect_if_asked(&mut self) {
        let Some(job) = self.collection.next(Instant::now(), &[Work::new(0, 0)]) else {
            return;
        };
        let Some(thread) = self.thread.as_mut().filter(|_| !has_exited()) else {
            return;
        };
        let mut is_wanted = false;
        self.interpreter.collect(thread, || {
            is_wanted = !job.limit.is_cancelled();
            is_wanted
        });
        if is_wanted {
            let outcome = Outcome::unmeasured(job.began.elapsed());
            self.collection.finish(Instant::now(), job, outcome);
        }
    }

    /// Takes the GIL, to look after the hooks and to close a record if one is due.
    fn visit(&mut self) {
        let now = Instant::now();
        let wants_record = self.next_record <= now;
        self.next_visit = now + TICK;
        if wants_record {
            self.next_record = now + TICK;
        }
        let Some(thread) = self.thread.take_if(|_| !has_exited()) else {
            return;
        };
        let counts_blocks =
            self.is_census_due(now) || (self.has_first_requests && self.blocks.is_none());
        // Reading the mappings takes a while, so it is done before the GIL is taken.
        let statics = counts_blocks.then(StaticData::find);
        thread.with_gil(|gil| self.visit_with(gil, wants_record, statics));
        self.thread = Some(thread);
    }

    fn visit_with(&mut self, gil: Gil, wants_record: bool, statics: Option<StaticData>) {
        let began = Instant::now();
        tracker::check_hooks(gil);
        let is_collecting = tracker::with(gil, |tracker| {
            for handle in self.records.released.drain(..) {
                tracker.sampler.release(handle);
            }
            let sampler = &mut tracker.sampler;
            self.records
                .statistics
                .measure_spare(true, |_, handle| sampler.spare_bytes(gil, handle));
            if sampler.stacks.is_some() != self.takes_stacks {
                sampler.stacks = self.takes_stacks.then(Stacks::default);
            }
            tracker.is_collecting()
        });
        let Some(is_collecting) = is_collecting else {
            return;
        };
        self.interpreter.add_gc_callback(gil);
        if !self.wanted_samples.is_empty() {
            self.landmarks = Some(gil.landmarks());
        }
        if let Some(statics) = statics.filter(|_| !is_collecting)
            && self.take_census_if_due(gil, began, statics)
        {
            return;
        }
        if wants_record {
            tracker::harvest(gil, None);
        }
        let pause = began.elapsed();
        if pause
            > self
                .unreported_pause
                .map_or(SWITCH_INTERVAL, |(_, earlier)| earlier)
        {
            self.unreported_pause = Some(("reading the samples", pause));
        }
    }

    /// Returns whether one was begun. A census closes a record, even if it is stopped early.
    fn take_census_if_due(&mut self, gil: Gil, began: Instant, statics: StaticData) -> bool {
        let blocks = gil.allocated_blocks();
        self.blocks = Some(blocks.unwrap_or_else(census::guess_blocks));
        let Some(job) = self.census.next(began, &[self.census_work()]) else {
            return false;
        };
        let plan = CensusPlan {
            limit: job.limit.clone(),
            began,
            blocks,
            statics,
        };
        let outcome = if tracker::harvest(gil, Some(plan)) {
            Outcome::paused(began.elapsed())
        } else {
            self.unreported_pause = Some(("census, stopped early", began.elapsed()));
            Outcome::StoppedEarly(began.elapsed())
        };
        self.census.finish(Instant::now(), job, outcome);
        true
    }

    fn answer_with_samples(&mut self) {
        let Some(landmarks) = self.landmarks.take() else {
            return;
        };
        let statistics = &self.records.statistics;
        for ticket in self.wanted_samples.drain(..) {
            ticket.grant_with(Samples {
                landmarks: landmarks.clone(),
                ..statistics.with_stacks(|handle| handle.address as u64)
            });
        }
    }

    fn publish(&mut self, harvest: Harvest) {
        if harvest
            .counts
            .as_ref()
            .is_some_and(|counts| counts.is_out_of_memory)
        {
            self.is_out_of_memory = true;
            return;
        }
        if harvest.hooks_were_off && harvest.census.is_none() {
            self.census.restart(0);
        }
        self.next_record = Instant::now() + TICK;
        let (mut record, sites) = self.records.enter(harvest, self.takes_stacks);
        let uncounted = if record.partial {
            self.blocks.unwrap_or(0)
        } else {
            0
        };
        let blocks = self.records.live_objects() + uncounted;
        if let (Kind::Major, Some(pause)) = (record.kind, record.pause_ns) {
            self.collection
                .model
                .learn(blocks, Duration::from_nanos(pause));
        }
        record
            .notes
            .extend(self.census.note(Instant::now(), &self.census_work()));
        let offers = vec![
            self.census.offer(Action::Census, blocks),
            self.collection.offer(Action::Collect, blocks),
            Offer::of_sites(self.takes_stacks),
        ];
        let own_pause = self
            .unreported_pause
            .take()
            .map(|(cause, pause)| OwnPause::new(cause, pause));
        self.answer_with_samples();
        self.publisher.set_sites(0, sites);
        self.publisher.publish(Record {
            offers,
            own_pause,
            profile: self.records.statistics.profile(has_exited()),
            ..record
        });
    }
}
