//! Connects the agent to one thread of JavaScript. It reports that thread's collections, and runs
//! tasks on its event loop.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::code_stacks::CodeStacks;
use super::entry::landmark;
use super::isolates;
use super::scan::{Anchor, Epochs, Scan};
use super::vm::{
    Batch, Env, Hooks, Isolate, Profile, Profiler, TaskRunner, ThreadSafeFunction, Value,
    forget_unless_intact, reading, take_batch, with_code_stacks,
};
use crate::agent::guard::panic_if_told;
use crate::agent::session::Queue;
use crate::model::{Kind, Record, Usage, now_ns};
use crate::schedule::Limit;
use crate::support::lock;

const MEASURED_COLLECTIONS: u64 = 8;

/// An isolate is named by its address.
pub(super) enum Event {
    Joined(Arc<Port>),
    /// A thread of JavaScript has ended.
    Left,
    Collected {
        isolate: u64,
        record: Box<Record>,
    },
    /// V8 now gathers object stats at each major collection.
    StatsStarted,
    /// A forced collection is over. It has no pause if it was cancelled while it waited.
    Forced {
        isolate: u64,
        for_stats: bool,
        pause: Option<Duration>,
    },
    /// A scan is over. It has no result if it gave way to a major collection.
    Scanned {
        scan: Option<Scan>,
        cpu_time: Duration,
    },
    /// This is the table of V8's object stats that `agent.js` writes.
    Stats(String),
    /// This follows [`Task::ListSamples`]. There is no profile if the profiler does not run for us.
    Sampled {
        isolate: u64,
        profile: Option<Box<Profile>>,
        pause: Duration,
    },
}

/// The tasks that [`Port::run`] does not handle are implemented in `agent.js`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Task {
    Begin,
    Measure,
    Collect,
    StartStats,
    CollectForStats,
    StopStats,
    /// Starts the profiler with [`Port::interval`], or stops it.
    SetProfiler,
    ListSamples,
    HookExit,
    Leave,
}

const TASKS: [Task; 10] = {
    use Task::*;
    [
        Begin,
        Measure,
        Collect,
        StartStats,
        CollectForStats,
        StopStats,
        SetProfiler,
        ListSamples,
        HookExit,
        Leave,
    ]
};

pub(super) struct Port {
    pub name: String,
    pub isolate: u64,
    /// The error says why the heap's pages cannot be read.
    pub anchor: Result<Anchor, &'static str>,
    pub epochs: Epochs,
    /// This is V8's limit on the whole heap, and the part of it that only the young generation can
    /// use.
    limit: AtomicU64,
    young_reserve: Option<u64>,
    /// These tell whether a waiting [`Task::Collect`] and [`Task::CollectForStats`] are still wanted.
    limits: Mutex<[Option<Limit>; 2]>,
    usage: Mutex<Usage>,
    /// For the collection under way, this is when it began and how many bytes were in use.
    began: Mutex<Option<(Instant, Option<u64>)>>,
    is_forcing: AtomicBool,
    /// Each bit stands for a task that waits for the event loop. So a blocked loop gets each task
    /// only once.
    waiting: AtomicU16,
    /// These are the profiler's wanted interval and the one that it has. It is off if that is 0.
    interval: AtomicU64,
    running_interval: AtomicU64,
    profiler_runs: AtomicU64,
    /// The program has started the profiler itself.
    pub is_profiler_taken: AtomicBool,
    /// This is what has happened to the samples since the last record.
    batch: Mutex<Option<Batch>>,
    global_handle: Option<u64>,
    stack_end: AtomicU64,
    /// These are the resident memory of the heap, and the data of its buffers, garbage included.
    resident_bytes: AtomicU64,
    external_bytes: AtomicU64,
    has_left: AtomicBool,
    task_queue: ThreadSafeFunction,
    events: Queue<Event>,
}

impl Port {
    pub(super) fn open(env: Env, name: String, tasks: Value, events: Queue<Event>) -> Option<()> {
        let limit = env.isolate.limit();
        let anchor = reading(|| Anchor::find(env));
        let young_reserve = reading(|| anchor.ok()?.young_reserve(limit));
        let port = Arc::new(Self {
            name,
            isolate: env.isolate.address(),
            limit: limit.into(),
            young_reserve,
            limits: Mutex::default(),
            usage: env.isolate.usage().into(),
            anchor,
            epochs: Epochs::default(),
            began: Mutex::default(),
            is_forcing: false.into(),
            waiting: 0.into(),
            interval: 0.into(),
            running_interval: 0.into(),
            profiler_runs: 0.into(),
            is_profiler_taken: false.into(),
            batch: Mutex::default(),
            global_handle: env.place_of_a_global_handle(),
            stack_end: end_of_stack().into(),
            resident_bytes: env.isolate.resident_bytes().into(),
            external_bytes: env.isolate.external_bytes().into(),
            has_left: false.into(),
            task_queue: ThreadSafeFunction::default(),
            events,
        });
        ThreadSafeFunction::open(env, tasks, port.clone())?;
        if !port.events.send(Event::Joined(port.clone())) {
            port.leave();
            return None;
        }
        Some(())
    }

    pub(super) fn ask(&self, task: Task) {
        if self.waiting.fetch_or(1 << task as u8, Relaxed) & (1 << task as u8) == 0 {
            self.task_queue.send(task as u8);
        }
    }

    /// The isolate's hooks do nothing from now on, and are removed when its event loop next turns.
    pub(super) fn leave(&self) {
        self.has_left.store(true, Relaxed);
        // Collections are not counted from now on, so a walk must take one to be under way.
        self.epochs.begin();
        self.sample_every(0);
        self.ask(Task::Leave);
        self.task_queue.close();
    }

    /// With 0 it stops sampling.
    pub(super) fn sample_every(&self, bytes: u64) {
        if self.interval.swap(bytes, Relaxed) != bytes {
            self.ask(Task::SetProfiler);
        }
    }

    fn stop_profiler(&self, isolate: Isolate) {
        if self.running_interval.swap(0, Relaxed) != 0 {
            Profiler::stop(isolate);
        }
    }

    fn set_profiler(&self, isolate: Isolate, profiler: Profiler) {
        let wanted = self.interval.load(Relaxed);
        self.stop_profiler(isolate);
        let is_started = wanted != 0 && profiler.start(wanted);
        self.is_profiler_taken
            .store(wanted != 0 && !is_started, Relaxed);
        if is_started {
            self.running_interval.store(wanted, Relaxed);
            self.profiler_runs.fetch_add(1, Relaxed);
        }
        forget_unless_intact();
    }

    /// `collection` has just ended, and is not yet among the `majors`.
    fn gather_batch(&self, collection: Option<Kind>, majors: u64) {
        if let Some(batch) = take_batch(collection, majors) {
            lock(&self.batch).get_or_insert_default().append(batch);
        }
    }

    pub(super) fn take_batch(&self) -> Option<Batch> {
        lock(&self.batch).take()
    }

    fn list_samples(&self, env: Env) {
        let is_running = self.running_interval.load(Relaxed) != 0;
        let profiler = Profiler::of(env).filter(|_| is_running);
        let began = Instant::now();
        let profile = profiler.and_then(Profiler::profile).map(|profile| {
            Box::new(Profile {
                majors: self.epochs.majors(),
                run: self.profiler_runs.load(Relaxed),
                ..profile
            })
        });
        self.events.send(Event::Sampled {
            isolate: self.isolate,
            profile,
            pause: began.elapsed(),
        });
    }

    /// Returns what a walk from outside begins with.
    pub(super) fn landmarks(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let own = [
            (landmark::ISOLATE, self.isolate),
            (landmark::STACK, self.stack_end.as_ptr() as u64),
        ];
        let handle = self.global_handle.map(|place| (landmark::HANDLE, place));
        own.into_iter().chain(handle).chain(self.epochs.landmarks())
    }

    pub(super) fn memory(&self) -> [(&'static str, u64); 2] {
        [
            (landmark::RESIDENT, self.resident_bytes.load(Relaxed)),
            (landmark::EXTERNAL, self.external_bytes.load(Relaxed)),
        ]
    }

    fn measure(&self, isolate: Isolate) {
        *lock(&self.usage) = isolate.usage();
        self.resident_bytes.store(isolate.resident_bytes(), Relaxed);
        self.external_bytes.store(isolate.external_bytes(), Relaxed);
    }

    pub(super) fn has_left(&self) -> bool {
        self.has_left.load(Relaxed)
    }

    /// Returns the sizes as of the last collection or [`Task::Measure`].
    pub(super) fn usage(&self) -> Usage {
        let limit = self
            .young_reserve
            .map(|reserve| self.limit.load(Relaxed).saturating_sub(reserve));
        Usage {
            limit,
            ..lock(&self.usage).clone()
        }
    }

    /// The collection waits for the event loop, and is dropped if it is cancelled meanwhile.
    pub(super) fn ask_to_collect(&self, for_stats: bool, limit: Limit) {
        lock(&self.limits)[usize::from(for_stats)] = Some(limit);
        self.ask(if for_stats {
            Task::CollectForStats
        } else {
            Task::Collect
        });
    }

    fn force(&self, isolate: Isolate, for_stats: bool) {
        let limit = lock(&self.limits)[usize::from(for_stats)].take();
        let mut pause = None;
        if !self.has_left() && limit.is_some_and(|limit| !limit.is_cancelled()) {
            let began = Instant::now();
            self.is_forcing.store(true, Relaxed);
            if for_stats {
                isolate.collect_once();
            } else {
                isolate.collect_all();
            }
            self.is_forcing.store(false, Relaxed);
            pause = Some(began.elapsed());
        }
        self.events.send(Event::Forced {
            isolate: self.isolate,
            for_stats,
            pause,
        });
    }
}

/// The frames of the program lie above the returned address.
#[inline(always)]
fn end_of_stack() -> u64 {
    let local = 0u64;
    std::hint::black_box(&raw const local) as u64
}

impl Hooks for Port {
    fn before(&self, isolate: Isolate) {
        forget_unless_intact();
        if !self.has_left() {
            self.epochs.begin();
            self.stack_end.store(end_of_stack(), Relaxed);
            *lock(&self.began) = Some((Instant::now(), isolate.usage().used));
        }
    }

    fn after(&self, isolate: Isolate, kind: Kind) {
        let Some((began, used_before)) = lock(&self.began).take() else {
            return;
        };
        self.gather_batch(Some(kind), self.epochs.majors());
        let collections = self.epochs.end(kind);
        panic_if_told("collection");
        *lock(&self.usage) = isolate.usage();
        // A busy event loop runs no task, so collections keep the sizes fresh.
        if kind == Kind::Major || collections.is_multiple_of(MEASURED_COLLECTIONS) {
            self.measure(isolate);
        }
        if kind == Kind::Major {
            self.limit.store(isolate.limit(), Relaxed);
            with_code_stacks(CodeStacks::forget);
        }
        let record = Record {
            time_ns: now_ns(),
            kind,
            collections,
            forced: self.is_forcing.load(Relaxed),
            pause_ns: Some(began.elapsed().as_nanos() as u64),
            usage: Usage {
                used_before,
                ..self.usage()
            },
            ..Record::default()
        };
        self.events.send_if_room(Event::Collected {
            isolate: self.isolate,
            record: Box::new(record),
        });
    }
}

impl TaskRunner for Port {
    fn task_queue(&self) -> &ThreadSafeFunction {
        &self.task_queue
    }

    fn run(self: &Arc<Self>, env: Env, function: Value, task: u8) {
        self.waiting.fetch_and(!(1 << task), Relaxed);
        match TASKS[usize::from(task)] {
            Task::Measure => {
                self.measure(env.isolate);
                self.gather_batch(None, self.epochs.majors());
            }
            Task::SetProfiler => {
                if let Some(profiler) = Profiler::of(env) {
                    self.set_profiler(env.isolate, profiler);
                }
            }
            Task::ListSamples => self.list_samples(env),
            Task::Collect => self.force(env.isolate, false),
            Task::CollectForStats => self.force(env.isolate, true),
            task => drop(
                env.string(&format!("{task:?}"))
                    .map(|name| env.call(function, &[name])),
            ),
        }
        if let Task::StartStats = TASKS[usize::from(task)] {
            self.events.send(Event::StatsStarted);
        }
    }

    fn end(self: &Arc<Self>, isolate: Option<Isolate>) {
        self.epochs.begin();
        // If the profiler runs when its isolate is torn down, V8 uses the heap's spaces after freeing them.
        if let Some(isolate) = isolate {
            self.stop_profiler(isolate);
            forget_unless_intact();
        }
        if !self.has_left.swap(true, Relaxed) {
            isolates::remove(self.isolate);
            self.events.send(Event::Left);
        }
    }
}
