//! Follows the heaps of Node's threads, starts their scans, and does what monitors ask.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::entry::program_of;
use super::heap::Heap;
use super::port::{Event, Port, Task};
use super::scan::{self, SIZE_LIMITS, Scan, ScanPlan};
use super::stats;
use super::vm::reading;
use crate::agent::guard::guarded;
use crate::agent::session::{self, EXITED, Queue, Runtime, Session};
use crate::ipc::{Publisher, Ticket};
use crate::model::{Action, Answer, Description, Offer, TICK};
use crate::schedule::{Job, Outcome, PauseModel, Scheduler, Unasked};
use crate::support::{keep_descriptors_apart, spawn};

/// A scan does not stop the program. The scans of all heaps together take this share of one core.
const SCAN: PauseModel = PauseModel::new(Duration::ZERO, 0.0);
const SCANS: Unasked = Unasked::Repeated {
    share: 0.0125,
    min_interval: Duration::ZERO,
};
/// These costs are for each byte in use, on a heap of small objects.
const COLLECTION: PauseModel = PauseModel::new(Duration::from_millis(30), 5.0);
const OBJECT_STATS: PauseModel = PauseModel::new(Duration::from_millis(30), 12.0);
/// While object stats are on, every major collection is slow. So they are turned off after this
/// long, even if the collection for them has not run.
const STATS_TIMEOUT: Duration = Duration::from_secs(5);

struct Watch<'a> {
    publisher: &'a Publisher,
    events: Queue<Event>,
    /// The main thread's heap comes first.
    heaps: Vec<Heap<'a>>,
    scans: Scheduler,
    collections: Scheduler,
    object_stats: Scheduler,
    running_scan: Option<Job>,
    running_stats: Option<StatsJob>,
    /// V8's object stats are expected for this isolate.
    awaited_stats: Option<u64>,
    cannot_listen: bool,
    version: u32,
    wants_sites: bool,
    /// A monitor has asked for scans, since it does not walk or its walks fail.
    wants_scans: bool,
}

struct StatsJob {
    job: Job,
    port: Arc<Port>,
    /// It is set once the stats are on.
    deadline: Option<Instant>,
}

pub(super) fn run(session: &mut Session<Event>, command_line: &str, version: u32) {
    let publisher = session.publisher(Description {
        size_limits: SIZE_LIMITS.into(),
        ..Description::new(program_of(command_line), &format!("Node {version}"))
    });
    let mut watch = Watch {
        publisher: &publisher,
        events: session.queue.clone(),
        heaps: Vec::new(),
        scans: Scheduler::new(SCAN, SCANS),
        collections: Scheduler::new(COLLECTION, Unasked::Never),
        object_stats: Scheduler::new(OBJECT_STATS, Unasked::Never),
        running_scan: None,
        running_stats: None,
        awaited_stats: None,
        cannot_listen: false,
        version,
        wants_sites: false,
        wants_scans: false,
    };
    session.serve(&publisher, &mut watch);
    for heap in &watch.heaps {
        heap.port.leave();
    }
}

impl Runtime for Watch<'_> {
    type Event = Event;

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Joined(port) => self.add_heap(port),
            Event::Left => self.remove_ended_workers(),
            Event::Collected { isolate, record } => {
                if let Some(index) = self.index_of(isolate) {
                    self.update_offers(index);
                    self.heaps[index].collected(*record);
                }
            }
            Event::StatsStarted => self.collect_for_stats(),
            Event::Forced {
                isolate,
                for_stats: false,
                pause,
            } => self.end_collection(isolate, pause),
            Event::Forced {
                isolate,
                for_stats: true,
                pause,
            } => {
                if self
                    .running_stats
                    .as_ref()
                    .is_some_and(|stats| stats.port.isolate == isolate)
                {
                    self.end_stats(outcome_of(pause));
                }
            }
            Event::Scanned { scan, cpu_time } => self.end_scan(scan, cpu_time),
            Event::Stats(table) => self.enter_stats(&table),
            Event::Sampled {
                isolate,
                profile,
                pause,
            } => {
                if let Some(index) = self.index_of(isolate) {
                    self.heaps[index].sampled(profile.as_deref(), pause);
                }
            }
        }
    }

    fn on_request(&mut self, ticket: Ticket) {
        let is_meant = |heap: &Heap| heap.ids().any(|id| id == ticket.request.heap);
        let Some(index) = self.heaps.iter().position(is_meant) else {
            return ticket.refuse(Answer::HEAP_HAS_ENDED);
        };
        match ticket.request.action {
            Action::Census if ticket.request.max_pause_ns.is_some() => {
                self.wants_scans = true;
                self.scans.submit(ticket);
            }
            Action::StartSites | Action::StopSites => {
                self.wants_sites = ticket.request.action == Action::StartSites;
                ticket.grant();
            }
            Action::Samples => {
                self.heaps[0].of_process =
                    self.heaps.iter().map(|heap| heap.port.clone()).collect();
                self.heaps[index].requests_for_samples += 1;
                self.update_offers(index);
                self.heaps[index].ask_for_samples(ticket);
            }
            Action::Census => self.object_stats.submit(ticket),
            Action::Collect => self.collections.submit(ticket),
            _ => ticket.refuse_as_unsupported(),
        }
    }

    fn deadline(&self) -> Instant {
        let ticks = self.heaps.iter().map(|heap| heap.next_tick);
        let stats = self.running_stats.as_ref().and_then(|stats| stats.deadline);
        ticks
            .chain(stats)
            .min()
            .unwrap_or_else(|| Instant::now() + TICK)
    }

    fn on_deadline(&mut self) {
        let now = Instant::now();
        for index in 0..self.heaps.len() {
            if self.heaps[index].next_tick <= now {
                self.update_offers(index);
                self.heaps[index].tick();
            }
        }
        let deadline = self.running_stats.as_ref().and_then(|stats| stats.deadline);
        if deadline.is_some_and(|deadline| deadline <= now) {
            self.end_stats(Outcome::failed(
                "the thread's event loop did not turn in time",
            ));
        }
    }

    fn run_due_work(&mut self) {
        for heap in &mut self.heaps {
            heap.take_sites(self.wants_sites);
        }
        self.begin_collections();
        self.begin_stats();
        self.begin_scan();
    }

    fn hook_exit(&mut self) {
        if let Some(main) = self.heaps.first() {
            main.port.ask(Task::HookExit);
        }
    }

    fn end_reason(&self) -> Option<&'static str> {
        if self.cannot_listen {
            return Some("the agent cannot open its socket");
        }
        self.heaps
            .first()
            .is_some_and(|main| main.port.has_left())
            .then_some(EXITED)
    }
}

impl Watch<'_> {
    fn index_of(&self, isolate: u64) -> Option<usize> {
        self.heaps
            .iter()
            .position(|heap| heap.port.isolate == isolate)
    }

    fn add_heap(&mut self, port: Arc<Port>) {
        self.heaps
            .push(Heap::open(port, self.publisher, self.version));
        self.update_offers(self.heaps.len() - 1);
        if let [main] = &self.heaps[..] {
            main.port.ask(Task::Begin);
            self.cannot_listen = !session::listen(self.publisher);
        }
    }

    /// The end of the main thread ends the session instead.
    fn remove_ended_workers(&mut self) {
        let ended = self
            .heaps
            .extract_if(.., |heap| heap.id != 0 && heap.port.has_left());
        for id in ended.flat_map(|heap| heap.ids()) {
            self.publisher.end_heap(id);
            for scheduler in [
                &mut self.scans,
                &mut self.collections,
                &mut self.object_stats,
            ] {
                scheduler.end_heap(id);
            }
        }
    }

    fn update_offers(&mut self, index: usize) {
        let used = self.heaps[index].used_bytes();
        let what = "This forces a major collection, which counts by V8's instance types.";
        self.heaps[index].offers = vec![
            self.object_stats
                .offer(Action::Census, used)
                .described(what),
            self.collections.offer(Action::Collect, used),
        ];
        let heap = &mut self.heaps[index];
        if heap.is_walked() {
            heap.offers.push(Offer::of_sites(self.wants_sites));
        }
    }

    fn begin_collections(&mut self) {
        for heap in self
            .heaps
            .iter_mut()
            .filter(|heap| heap.collection.is_none())
        {
            let candidates = Vec::from_iter(heap.collection_work());
            heap.collection = self.collections.next(Instant::now(), &candidates);
            if let Some(job) = &heap.collection {
                heap.port.ask_to_collect(false, job.limit.clone());
            }
        }
    }

    fn end_collection(&mut self, isolate: u64, pause: Option<Duration>) {
        let job = self
            .index_of(isolate)
            .and_then(|index| self.heaps[index].collection.take());
        if let Some(job) = job {
            self.collections
                .finish(Instant::now(), job, outcome_of(pause));
        }
    }

    fn begin_stats(&mut self) {
        if self.running_stats.is_some() {
            return;
        }
        for heap in &self.heaps {
            let candidates = Vec::from_iter(heap.collection_work());
            if let Some(job) = self.object_stats.next(Instant::now(), &candidates) {
                self.awaited_stats = Some(heap.port.isolate);
                self.running_stats = Some(StatsJob {
                    job,
                    port: heap.port.clone(),
                    deadline: None,
                });
                // Only the main thread can turn them on, and it does so for all isolates.
                return self.heaps[0].port.ask(Task::StartStats);
            }
        }
    }

    fn collect_for_stats(&mut self) {
        if let Some(stats) = &mut self.running_stats {
            stats.port.ask_to_collect(true, stats.job.limit.clone());
            stats.deadline = Some(Instant::now() + STATS_TIMEOUT);
        }
    }

    /// V8 hands over the stats when they are turned off.
    fn end_stats(&mut self, outcome: Outcome) {
        if let Some(stats) = self.running_stats.take() {
            self.heaps[0].port.ask(Task::StopStats);
            self.object_stats.finish(Instant::now(), stats.job, outcome);
        }
    }

    fn enter_stats(&mut self, table: &str) {
        if let Some((isolate, classes)) = stats::parse(table)
            && self
                .awaited_stats
                .take_if(|awaited| *awaited == isolate)
                .is_some()
            && let Some(index) = self.index_of(isolate)
        {
            self.update_offers(index);
            self.heaps[index].enter_stats(classes);
        }
    }

    /// A scan runs on a thread of its own, so that the records of collections are not held up.
    fn begin_scan(&mut self) {
        if self.running_scan.is_some() {
            return;
        }
        let candidates = Vec::from_iter(
            self.heaps
                .iter()
                .map(|heap| heap.scan_work(self.wants_scans)),
        );
        let Some(job) = self.scans.next(Instant::now(), &candidates) else {
            return;
        };
        let Some(heap) = self.heaps.iter_mut().find(|heap| heap.id == job.heap) else {
            return;
        };
        let plan = heap.begin_scan();
        let port = heap.port.clone();
        let events = self.events.clone();
        if spawn("heaptop-scan", move || events.send(run_scan(&port, plan))).is_ok() {
            self.running_scan = Some(job);
        }
    }

    fn end_scan(&mut self, scan: Option<Scan>, cpu_time: Duration) {
        let Some(job) = self.running_scan.take() else {
            return;
        };
        let id = job.heap;
        self.scans
            .finish(Instant::now(), job, Outcome::unmeasured(cpu_time));
        match self.heaps.iter_mut().find(|heap| heap.id == id) {
            Some(heap) => {
                heap.end_scan(scan);
                if heap.needs_proof() {
                    self.scans.restart(id);
                }
            }
            None => self.scans.end_heap(id),
        }
    }
}

fn outcome_of(forced_pause: Option<Duration>) -> Outcome {
    forced_pause.map_or_else(|| Outcome::failed("it was cancelled"), Outcome::paused)
}

fn run_scan(port: &Port, plan: ScanPlan) -> Event {
    // SAFETY: the only descriptors of this thread are those that `reading` opens and closes.
    #[allow(unsafe_code)]
    unsafe {
        keep_descriptors_apart();
    }
    let scan = guarded(|| {
        reading(|| {
            scan::run(port.anchor.as_ref().ok()?, &port.epochs, plan, || {
                port.has_left()
            })
        })
    });
    let cpu_time = clock_gettime(ClockId::ThreadCPUTime)
        .try_into()
        .unwrap_or_default();
    Event::Scanned {
        scan: scan.flatten(),
        cpu_time,
    }
}
