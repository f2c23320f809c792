//! The agent's thread, from the attach until the last monitor has gone.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jni_simple::JavaVM;

use super::census::{Miss, Taker, predicted_pause};
use super::collections::{Classifier, Collection, Pause, usage};
use super::failure::Failure;
use super::gauges::Gauges;
use super::hooks::{Hooks, guarded, has_panicked};
use super::sampler::{DEFAULT_INTERVAL, Humongous, Sampler};
use super::vm::{Jni, Jvmti, Weak};
use crate::ipc::{Link, Publisher};
use crate::model::{
    Absence, Accuracies, Accuracy, Action, AgeUnit, Description, HeapInfo, Kind, Measure, Offer,
    Record, TICK, now_ns,
};
use crate::probe::GENERATIONS_CAP;
use crate::probe::sampled::{Reach, Sample, SampledLedger};

/// A monitor that loaded us and was killed before it connected must not leave us running.
const WAIT_FOR_MONITOR: Duration = Duration::from_secs(5);
/// The first samples are sent early, so that the screen is not empty for a whole tick.
const FIRST_LOOK: Duration = Duration::from_millis(200);
/// Young collections of G1 can be mixed ones, so old samples are looked at now and then.
const TENURED_CHECK: Duration = Duration::from_secs(1);
const OF_THE_LIVING: [Measure; 2] = [Measure::Live, Measure::Sizes];
const OF_COLLECTIONS: [Measure; 4] =
    [Measure::Freed, Measure::Survival, Measure::LiveAges, Measure::Generations];

pub(super) enum Event {
    Pause(Box<Pause>),
    Link(Link),
    /// The JVM is exiting, and waits a moment for this to be dropped.
    Exiting(SyncSender<()>),
}

/// When to take the census.
#[derive(Clone, Copy, PartialEq)]
enum CensusPlan {
    Unasked,
    Within(Duration),
    Now,
    /// An automatic one overran, so only an explicit request starts another.
    Overran,
    Taken,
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
    has_collected: bool,
    census: CensusPlan,
    heap_limit: u64,
    unfollowed_bytes: u64,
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
            has_collected: false,
            census: CensusPlan::Unasked,
            heap_limit,
            unfollowed_bytes: 0,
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
    let deadline = Instant::now() + Duration::from_secs(1);
    while Arc::strong_count(&hooks) > 1 && Instant::now() < deadline {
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
                Ok(Event::Link(Link::Request(request))) if request.action == Action::Census => {
                    self.plan_census(request.max_pause_ns.map(Duration::from_nanos));
                }
                Ok(Event::Link(Link::Request(_))) => {}
                Ok(Event::Exiting(_waiting)) => return self.publisher.close("the JVM has exited"),
                Err(_) => self.tick(),
            }
            self.take_census_if_due();
        }
    }

    fn after_pause(&mut self, pause: &Pause) {
        self.take_in(self.hooks.sampler.drain(pause.number - 1));
        self.pause = pause.number;
        for Collection { record, concurrent } in self.classifier.classify(pause) {
            let major = record.kind == Kind::Major;
            let tenured = major || self.tenured_checked.elapsed() >= TENURED_CHECK;
            if tenured {
                self.tenured_checked = Instant::now();
            }
            if major {
                self.hooks.sampler.renew_allowance();
            }
            self.ledger.collect(Reach { newborn: !concurrent, tenured }, &mut self.jni);
            self.has_collected = true;
            self.publish(record);
        }
    }

    fn tick(&mut self) {
        self.hooks.sampler.adapt(self.jvmti);
        self.take_in(self.hooks.sampler.drain(self.pause));
        self.publish(self.between_collections(Kind::Tick));
    }

    fn take_in(&mut self, samples: Vec<Sample<Weak>>) {
        self.hooks.sampler.new_classes().into_iter().for_each(|name| self.ledger.add_class(name));
        for sample in samples {
            self.unfollowed_bytes += if sample.handle.is_none() { sample.size } else { 0 };
            self.ledger.add(sample);
        }
    }

    fn plan_census(&mut self, budget: Option<Duration>) {
        self.census = match (self.census, budget) {
            (CensusPlan::Taken, _) => CensusPlan::Taken,
            (_, None) => CensusPlan::Now,
            (CensusPlan::Unasked | CensusPlan::Within(_), Some(most)) => CensusPlan::Within(most),
            (plan, Some(_)) => plan,
        };
    }

    /// A heap that is too full at the attach may fit the budget right after a collection.
    fn take_census_if_due(&mut self) {
        let budget = match self.census {
            CensusPlan::Now => None,
            CensusPlan::Within(budget) => Some(budget),
            _ => return,
        };
        let Some((used, _)) = self.jni.heap_used_and_limit() else { return };
        // With a pause still to be dealt with, the books are behind the heap.
        let behind = self.hooks.sampler.pauses() > self.pause;
        if behind || budget.is_some_and(|budget| predicted_pause(used) > budget) {
            return;
        }
        let sampler = &self.hooks.sampler;
        match (Taker { vm: self.vm, jni: self.jni, jvmti: self.jvmti, sampler }).take(used, budget)
        {
            Ok(census) => {
                self.census = CensusPlan::Taken;
                self.take_in(census.counted_too);
                self.ledger.census(&census.counts, census.samples);
                let pause_ns = Some(census.pause.as_nanos() as u64);
                self.publish(Record { pause_ns, ..self.between_collections(Kind::Census) });
            }
            Err(Miss::TooSlow) => self.census = CensusPlan::Overran,
            Err(Miss::Refused) => self.census = CensusPlan::Unasked,
        }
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
        record.partial = self.census != CensusPlan::Taken;
        if record.partial {
            let pause = record.usage.used.map(predicted_pause);
            let pause_ns = pause.map(|pause| pause.as_nanos() as u64);
            record.offers.push(Offer { action: Some(Action::Census), pause_ns });
        }
        if self.census == CensusPlan::Overran {
            record.notes.push("The census was given up, to stay within --max-pause".into());
        }
        if self.unfollowed_bytes > 0 {
            record.notes.push(format!(
                "{} MiB of huge arrays are in allocated only: following them would delay their release",
                self.unfollowed_bytes.div_ceil(1 << 20)
            ));
        }
        record.classes = self.ledger.changed_classes();
        self.publisher.publish(record);
        self.next_tick = Instant::now() + TICK;
        self.ledger.stay_small(&mut self.jni);
    }

    fn accuracy(&self, kind: Kind) -> Accuracies {
        let mut accuracy = measures();
        if !kind.is_collection() {
            accuracy = accuracy.between_collections();
        }
        if !self.has_collected {
            accuracy = accuracy.with(&OF_COLLECTIONS, None).with(&OF_THE_LIVING, None);
        }
        if self.ledger.with_garbage() {
            accuracy = accuracy.with(&OF_THE_LIVING, Some(Accuracy::UpperBound));
        }
        accuracy
    }
}
