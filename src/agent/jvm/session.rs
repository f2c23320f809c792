//! The agent's thread, from the attach until the last monitor has gone.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jni_simple::JavaVM;

use super::census::{Taker, predicted_pause};
use super::census_plan::Plan;
use super::collections::{Classifier, Collection, Pause, usage};
use super::failure::Failure;
use super::gauges::Gauges;
use super::hooks::{Hooks, guarded, has_panicked};
use super::sampler::{DEFAULT_INTERVAL, Humongous, Sampler};
use super::vm::{Jni, Jvmti, Weak};
use crate::ipc::{Link, Publisher};
use crate::model::{
    Absence, Accuracies, Accuracy, Action, AgeUnit, Description, HeapInfo, Kind, Measure, Offer,
    Record, Request, TICK, now_ns,
};
use crate::probe::GENERATIONS_CAP;
use crate::probe::sampled::{Reach, SampledLedger};

/// A monitor that loaded us and was killed before it connected must not leave us running.
const WAIT_FOR_MONITOR: Duration = Duration::from_secs(5);
/// The first samples are sent early, so that the screen is not empty for a whole tick.
const FIRST_LOOK: Duration = Duration::from_millis(200);
/// Young collections of G1 can be mixed ones, so old samples are looked at now and then.
const TENURED_CHECK: Duration = Duration::from_secs(1);
/// No collector keeps an object in its young space for more collections than this.
const MAX_YOUNG_AGE: u8 = 16;
const FORCED_CAUSE: &str = "JvmtiEnv ForceGarbageCollection";
/// For small objects on two cores; more cores are quicker.
const FULL_COLLECTION_NANOS_PER_BYTE: u64 = 3;
const OF_THE_LIVING: [Measure; 2] = [Measure::Live, Measure::Sizes];
const OF_COLLECTIONS: [Measure; 4] =
    [Measure::Freed, Measure::Survival, Measure::LiveAges, Measure::Generations];

pub(super) enum Event {
    Pause(Box<Pause>),
    Link(Link),
    /// The JVM is exiting, and waits a moment for this to be dropped.
    Exiting(SyncSender<()>),
}

struct Session<'a> {
    vm: JavaVM,
    jni: Jni,
    jvmti: Jvmti,
    hooks: &'a Hooks,
    publisher: &'a Publisher,
    ledger: &'a mut SampledLedger<Weak>,
    classifier: Classifier,
    /// The number of the last pause that was dealt with.
    pause: u64,
    /// The bytes in use after the last collection, once there has been one.
    left_by_collection: Option<u64>,
    collections_asked: u32,
    census: Plan,
    heap_limit: u64,
    tenured_checked: Instant,
    next_tick: Instant,
}

fn measures() -> Accuracies {
    let of_this_collection = [Measure::Before, Measure::DeadSizes, Measure::Allocated];
    let all = [&OF_THE_LIVING[..], &OF_COLLECTIONS, &of_this_collection].concat();
    Accuracies::default().with(&all, Some(Accuracy::Estimated))
}

/// Sets up, tells `started`, serves monitors, and then leaves the JVM as it was.
pub(super) fn run(
    vm: JavaVM,
    mut jni: Jni,
    started: &SyncSender<Result<(), Failure>>,
) -> Result<(), Failure> {
    let (gauges, counters) = Gauges::find()?;
    let (_, heap_limit) = jni.heap_used_and_limit().ok_or(Failure::Internal)?;
    let (sender, events) = sync_channel(1024);
    let links = sender.clone();
    let program = counters.program().unwrap_or_else(|| "java".into());
    let publisher = Publisher::new(Description::new(&program, &counters.runtime()), move |link| {
        let _ = links.send(Event::Link(link));
    });
    publisher.add_heap(HeapInfo {
        name: "main".into(),
        accuracy: measures(),
        absent: vec![Absence::new(Measure::Spaces, "the JVM does not tell an object's space")],
        age_unit: Some(AgeUnit::Collections),
        generations_cap: Some(GENERATIONS_CAP),
        ..HeapInfo::default()
    });

    let jvmti = Jvmti::open(vm, jni, |capabilities| {
        capabilities.set_can_generate_garbage_collection_events(true);
        capabilities.set_can_generate_sampled_object_alloc_events(true);
    })?;
    let allowance = heap_limit / 16;
    let humongous = gauges.humongous_bytes().map(|from_bytes| Humongous { from_bytes, allowance });
    let sampler = Sampler::new(jvmti, humongous, counters.release().unwrap_or(0));
    let hooks = Arc::new(Hooks { sampler, gauges, events: sender, pause_began: Mutex::default() });
    let mut ledger = SampledLedger::new(fastrand::Rng::new());

    let outcome = guarded(|| {
        publisher.listen().map_err(|_| Failure::CannotListen)?;
        let classifier = Classifier::new(hooks.gauges.read());
        hooks.install(jvmti)?;
        let _ = started.send(Ok(()));
        let mut session = Session {
            vm,
            jni,
            jvmti,
            hooks: &hooks,
            publisher: &publisher,
            ledger: &mut ledger,
            classifier,
            pause: 0,
            left_by_collection: None,
            collections_asked: 0,
            census: Plan::Unasked,
            heap_limit,
            tenured_checked: Instant::now(),
            next_tick: Instant::now(),
        };
        session.serve(events);
        Ok(())
    });

    publisher.close(if has_panicked() {
        "the agent failed and detached"
    } else {
        "the agent detached"
    });
    Hooks::remove(jvmti);
    hooks.sampler.close(jni);
    ledger.release_all(&mut jni);
    // The environment must outlast the callbacks that are under way.
    while Arc::strong_count(&hooks) > 1 {
        std::thread::sleep(Duration::from_millis(1));
    }
    jvmti.set_sampling_interval(DEFAULT_INTERVAL);
    jvmti.dispose();
    outcome.unwrap_or(Err(Failure::Internal))
}

impl Session<'_> {
    fn serve(&mut self, events: Receiver<Event>) {
        let mut give_up = Instant::now() + WAIT_FOR_MONITOR;
        self.tick();
        self.next_tick = Instant::now() + FIRST_LOOK;
        while !has_panicked() && (self.publisher.monitors() > 0 || Instant::now() < give_up) {
            match events.recv_timeout(self.next_tick.saturating_duration_since(Instant::now())) {
                Ok(Event::Pause(pause)) => self.after_pause(&pause),
                Ok(Event::Link(Link::Changed)) => give_up = Instant::now(),
                Ok(Event::Link(Link::Request(request))) => self.obey(&request),
                Ok(Event::Exiting(_waiting)) => return self.publisher.close("the JVM has exited"),
                Err(_) => self.tick(),
            }
            self.take_census_if_due();
            self.enter_census(self.pause);
            // No event comes for a walk, whether or not it was finished.
            self.pause += u64::from(self.hooks.sampler.last_walk() == self.pause + 1);
        }
        // Its references are released with the rest.
        self.enter_census(u64::MAX);
    }

    fn obey(&mut self, request: &Request) {
        match request.action {
            Action::Census => self.census.ask(request.max_pause_ns.map(Duration::from_nanos)),
            // Its pause cannot be cut short, so it is only for a user who has accepted it.
            Action::Collect if request.max_pause_ns.is_some() => {}
            Action::Collect => {
                self.collections_asked += 1;
                self.jvmti.force_collection();
            }
        }
    }

    fn after_pause(&mut self, pause: &Pause) {
        self.enter_census(pause.number - 1);
        self.take_in(pause.number - 1);
        self.pause = pause.number;
        let collections = self.classifier.classify(pause);
        let with_major = collections.iter().any(|it| it.record.kind == Kind::Major);
        for Collection { mut record, concurrent } in collections {
            let up_to_age = match record.kind {
                // The full collection that followed in this pause has run already, and the deaths
                // among older objects are its own.
                Kind::Minor if with_major => 0,
                Kind::Minor if self.tenured_checked.elapsed() < TENURED_CHECK => MAX_YOUNG_AGE,
                _ => u8::MAX,
            };
            if up_to_age == u8::MAX {
                self.tenured_checked = Instant::now();
            }
            self.ledger.collect(Reach { newborn: !concurrent, up_to_age }, &mut self.jni);
            self.left_by_collection = Some(pause.after.used());
            record.forced =
                self.collections_asked > 0 && record.cause.as_deref() == Some(FORCED_CAUSE);
            self.collections_asked -= u32::from(record.forced && record.kind == Kind::Major);
            self.publish(record);
        }
        if with_major {
            self.hooks.sampler.renew_allowance();
        }
    }

    fn tick(&mut self) {
        self.hooks.sampler.adapt(self.jvmti);
        self.take_in(self.pause);
        self.publish(self.between_collections(Kind::Tick));
    }

    /// Enters the samples that were taken with at most `pause` pauses before them.
    fn take_in(&mut self, pause: u64) {
        let samples = self.hooks.sampler.drain(pause);
        self.hooks.sampler.new_classes().into_iter().for_each(|name| self.ledger.add_class(name));
        samples.into_iter().for_each(|sample| self.ledger.add(sample));
    }

    /// A heap that is too full at the attach may fit the budget right after a collection.
    fn take_census_if_due(&mut self) {
        let Some(budget) = self.census.budget() else { return };
        let Some((used, _)) = self.jni.heap_used_and_limit() else { return };
        if budget.is_none_or(|budget| predicted_pause(used) <= budget) {
            let taker = Taker {
                vm: self.vm,
                jni: self.jni,
                jvmti: self.jvmti,
                sampler: &self.hooks.sampler,
            };
            self.census = taker.take(used, budget).map_or_else(Plan::Missed, Plan::Counted);
        }
    }

    /// Enters a census that is waiting, once the books have come as far as the pause before it.
    fn enter_census(&mut self, pauses_done: u64) {
        let Some(census) = self.census.take_counted(pauses_done) else { return };
        self.take_in(census.number - 1);
        self.ledger.census(&census.counts, census.samples);
        let pause_ns = Some(census.pause.as_nanos() as u64);
        self.publish(Record { pause_ns, ..self.between_collections(Kind::Census) });
    }

    fn between_collections(&self, kind: Kind) -> Record {
        let mut usage = usage(&self.hooks.gauges.read());
        // Between collections the counters lag, and the runtime's own answer does not.
        usage.used = self.jni.heap_used_and_limit().map(|(used, _)| used).or(usage.used);
        usage.free = usage.capacity.zip(usage.used).map(|(all, used)| all.saturating_sub(used));
        let collections = self.classifier.collections;
        Record { kind, collections, time_ns: now_ns(), usage, ..Record::default() }
    }

    fn publish(&mut self, mut record: Record) {
        record.accuracy = self.accuracy(record.kind);
        record.usage.limit = Some(self.heap_limit);
        record.partial = !matches!(self.census, Plan::Entered);
        if record.partial {
            let pause = record.usage.used.map(predicted_pause);
            let pause_ns = pause.map(|pause| pause.as_nanos() as u64);
            record.offers.push(Offer { action: Some(Action::Census), pause_ns });
        }
        let to_trace = self.left_by_collection.or(record.usage.used);
        let pause_ns = to_trace.map(|bytes| bytes * FULL_COLLECTION_NANOS_PER_BYTE);
        record.offers.push(Offer { action: Some(Action::Collect), pause_ns });
        record.notes.extend(self.census.note().map(str::to_owned));
        if let unfollowed @ 1.. = self.ledger.unfollowed_bytes() {
            record.notes.push(format!(
                "{} MiB of huge arrays are in allocated only: following them would delay their release",
                unfollowed.div_ceil(1 << 20)
            ));
        }
        record.classes = self.ledger.changed_classes(to_trace.max(record.usage.used).unwrap_or(0));
        self.publisher.publish(record);
        self.next_tick = Instant::now() + TICK;
        self.ledger.stay_small(&mut self.jni);
    }

    fn accuracy(&self, kind: Kind) -> Accuracies {
        let mut accuracy = measures();
        if !kind.is_collection() {
            accuracy = accuracy.between_collections();
        }
        if self.left_by_collection.is_none() {
            accuracy = accuracy.with(&OF_COLLECTIONS, None).with(&OF_THE_LIVING, None);
        }
        if self.ledger.with_garbage() {
            accuracy = accuracy.with(&OF_THE_LIVING, Some(Accuracy::UpperBound));
        }
        accuracy
    }
}
