//! Follows what happens in the JVM, and does what monitors ask.

mod pauses;
mod records;

use std::time::{Duration, Instant};

use super::census::Census;
use super::collections::{Classifier, Collection, Pause};
use super::cycles::Cycles;
use super::hooks::{Event, Hooks};
use super::schedules::Schedules;
use super::tools::Tools;
use super::vm::Weak;
use crate::agent::guard::panic_if_told;
use crate::agent::session::Runtime;
use crate::ipc::{Publisher, Ticket};
use crate::model::{Action, Kind, Record, Usage};
use crate::probe::sampled::{Reach, SampledStatistics};

/// The first samples are sent early, so that the screen is not empty for a whole tick.
const FIRST_TICK: Duration = Duration::from_millis(200);
/// The agent checks this often whether a concurrent cycle has ended.
const CYCLE_POLL_INTERVAL: Duration = Duration::from_millis(3);
/// Young collections of G1 can be mixed ones, so old samples are looked at now and then.
const TENURED_CHECK: Duration = Duration::from_secs(1);
/// Reading an object's fields keeps it alive through a marking cycle that is under way. So old
/// objects are read only after a major collection, never twice in a row, and at most this often.
const SPARE_CHECK: Duration = Duration::from_secs(5);
/// No collector keeps an object in its young space for more collections than this.
const MAX_YOUNG_AGE: u8 = 16;
const FORCED_CAUSE: &str = "JvmtiEnv ForceGarbageCollection";

pub(super) struct Watch<'a> {
    tools: Tools<'a>,
    hooks: &'a Hooks,
    publisher: &'a Publisher,
    statistics: &'a mut SampledStatistics<Weak>,
    classifier: Classifier,
    /// Under a concurrent collector, this takes the place of the classifier.
    cycles: Option<&'a mut Cycles>,
    /// The number of the last pause that was dealt with.
    pause: u64,
    /// The bytes in use at the last record, and after the last collection.
    used: u64,
    left_by_collection: Option<u64>,
    collections_asked: u32,
    schedules: Schedules,
    /// A census waits here until the collections that came before it have been dealt with.
    pending_census: Option<Census>,
    has_census: bool,
    census_was_refused: bool,
    tenured_checked: Instant,
    /// This is when all spare capacity was last measured, and whether a major collection has run
    /// since.
    spare_checked: (Instant, bool),
    next_tick: Instant,
}

impl Runtime for Watch<'_> {
    type Event = Event;

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Pause(pause) => self.after_pause(&pause),
            Event::Walk(number) => self.after_walk(number),
        }
    }

    fn on_request(&mut self, ticket: Ticket) {
        let request = &ticket.request;
        match request.action {
            Action::Census if !self.offers_census() => ticket.grant(),
            Action::Census => self.schedules.census.submit(ticket),
            Action::Collect => self.schedules.collection.submit(ticket),
            Action::Holders => self.schedules.holders.submit(ticket),
            Action::StartSites | Action::StopSites if self.hooks.sampler.follows() => {
                self.hooks
                    .sampler
                    .take_stacks(request.action == Action::StartSites);
                self.statistics
                    .expect_stacks(self.hooks.sampler.takes_stacks());
                self.next_tick = Instant::now();
                ticket.grant();
            }
            Action::Samples => {
                self.take_in();
                ticket.grant_with(self.statistics.with_stacks(Weak::address));
                self.next_tick = Instant::now();
            }
            _ => ticket.refuse_as_unsupported(),
        }
    }

    fn deadline(&self) -> Instant {
        if self.cycles.as_ref().is_some_and(|cycles| cycles.is_open()) {
            return self.next_tick.min(Instant::now() + CYCLE_POLL_INTERVAL);
        }
        self.next_tick
    }

    fn on_deadline(&mut self) {
        self.close_cycles(None);
        if self.next_tick <= Instant::now() {
            self.tick();
        }
    }

    fn run_due_work(&mut self) {
        self.take_census_if_due();
        self.collect_if_asked();
        self.search_if_asked();
    }

    fn on_exit(&mut self) {
        self.close_cycles(None);
        self.take_in();
        let profile = self.statistics.profile(true);
        self.publish(Record {
            profile,
            ..self.between_collections(Kind::Tick)
        });
    }
}

impl<'a> Watch<'a> {
    pub(super) fn new(
        tools: Tools<'a>,
        hooks: &'a Hooks,
        publisher: &'a Publisher,
        statistics: &'a mut SampledStatistics<Weak>,
        cycles: Option<&'a mut Cycles>,
    ) -> Self {
        let now = Instant::now();
        let schedules = Schedules::new(cycles.is_some(), !hooks.sampler.follows(), tools.release);
        Self {
            tools,
            hooks,
            publisher,
            statistics,
            classifier: Classifier::new(hooks.gauges.read(), hooks.gauges.sizes_lag()),
            schedules: schedules.with_learnt_models(),
            cycles,
            pause: 0,
            used: 0,
            left_by_collection: None,
            collections_asked: 0,
            pending_census: None,
            has_census: false,
            census_was_refused: false,
            tenured_checked: now,
            spare_checked: (now, true),
            next_tick: now,
        }
    }

    /// Publishes the first record.
    pub(super) fn begin(&mut self) {
        self.tick();
        self.next_tick = Instant::now() + FIRST_TICK;
    }

    pub(super) fn end(&mut self) {
        self.schedules.keep_learnt_models();
        // The weak references of a pending census are released with the rest of the statistics.
        self.after_walk(self.pause);
    }

    /// Where samples are tracked, one census is all that is ever needed.
    fn offers_census(&self) -> bool {
        !self.hooks.sampler.follows() || !(self.has_census || self.pending_census.is_some())
    }

    fn after_pause(&mut self, pause: &Pause) {
        if let Some(kind) = self
            .cycles
            .as_ref()
            .and_then(|cycles| cycles.superseded_by(pause))
        {
            self.close_cycles(Some(kind));
        }
        self.pause = pause.number - 1;
        self.take_in();
        let collections = match &mut self.cycles {
            Some(cycles) => {
                cycles.add(pause);
                Vec::new()
            }
            None => self.classifier.classify(pause),
        };
        let with_major = collections
            .iter()
            .any(|collection| collection.record.kind == Kind::Major);
        for collection in collections {
            let left = collection.record.usage.used.unwrap_or(pause.after.used());
            self.collect(collection, with_major, left);
        }
        self.pause = pause.number;
    }

    fn close_cycles(&mut self, superseded: Option<Kind>) {
        let sampler = &self.hooks.sampler;
        let dealt_with = self.pause;
        let jni = self.tools.jni;
        let waiting = || sampler.pauses() > dealt_with;
        while let Some(mut cycle) = self
            .cycles
            .as_mut()
            .and_then(|cycles| cycles.finished(jni, superseded, waiting))
        {
            cycle.record.usage = Usage {
                used_before: cycle.record.usage.used_before,
                ..self.usage_now()
            };
            let used = cycle.record.usage.used.unwrap_or(0);
            self.collect(cycle, false, used);
        }
    }

    /// `with_major` says whether a full collection ran in the same pause.
    fn collect(
        &mut self,
        Collection {
            mut record,
            tests_newborns,
        }: Collection,
        with_major: bool,
        left: u64,
    ) {
        panic_if_told("collection");
        let is_major = record.kind == Kind::Major;
        let Tools {
            mut jni,
            containers,
            ..
        } = self.tools;
        let up_to_age = match is_major {
            // The full collection has run already, and the deaths among older objects are its own.
            false if with_major => 0,
            false if self.tenured_checked.elapsed() < TENURED_CHECK => MAX_YOUNG_AGE,
            _ => u8::MAX,
        };
        if up_to_age == u8::MAX {
            self.tenured_checked = Instant::now();
        }
        self.statistics.collect(
            Reach {
                newborn: tests_newborns,
                up_to_age,
            },
            &mut jni,
        );
        if let Some(old_space) = &self.hooks.gauges.old_space {
            self.statistics
                .find_promoted(|object| old_space.contains(object));
        }
        let all = is_major && self.spare_checked.1 && self.spare_checked.0.elapsed() >= SPARE_CHECK;
        self.statistics.measure_spare(all, |class, object| {
            containers.spare_bytes(jni, class, object)
        });
        if is_major {
            self.spare_checked = if all {
                (Instant::now(), false)
            } else {
                (self.spare_checked.0, true)
            };
            self.hooks.sampler.renew_allowance();
        }
        // A concurrent cycle of G1 says nothing of how long a full collection takes.
        if let Some(pause_ns) = record.pause_ns.filter(|_| is_major && tests_newborns) {
            self.schedules
                .collection
                .model
                .learn(left, Duration::from_nanos(pause_ns));
        }
        self.left_by_collection = Some(left);
        record.forced = self.collections_asked > 0 && record.cause.as_deref() == Some(FORCED_CAUSE);
        self.collections_asked -= u32::from(record.forced && is_major);
        self.publish(record);
    }

    fn tick(&mut self) {
        self.hooks.sampler.adapt(self.tools.jvmti);
        self.take_in();
        self.publish(self.between_collections(Kind::Tick));
    }

    /// Enters the samples that the next collection will test.
    fn take_in(&mut self) {
        let cycle = self
            .cycles
            .as_ref()
            .and_then(|cycles| cycles.first_open_pause());
        let horizon = cycle
            .filter(|_| self.hooks.sampler.follows())
            .map_or(self.pause, |first| first - 1);
        self.take_in_up_to(horizon);
    }

    fn take_in_up_to(&mut self, pause: u64) {
        let (samples, news) = self.hooks.sampler.drain(pause);
        for name in self.hooks.sampler.rows.new_names() {
            let has_spare = self.tools.containers.knows(&name);
            self.statistics.add_class(name, has_spare);
        }
        for news in news {
            self.statistics.threads.hear(news);
        }
        for sample in samples {
            self.statistics.add(sample);
        }
    }

    /// Enters a census. The statistics have by now come as far as the pause before its walk.
    fn after_walk(&mut self, number: u64) {
        if let Some(census) = self.pending_census.take() {
            self.has_census = true;
            self.take_in_up_to(self.pause);
            if self.hooks.sampler.follows() {
                self.statistics.census(&census.counts, census.samples);
            } else {
                self.statistics.recount(&census.counts);
            }
            let pause_ns = Some(census.pause.as_nanos() as u64);
            self.publish(Record {
                pause_ns,
                ..self.between_collections(Kind::Census)
            });
        }
        self.pause = number;
    }
}
