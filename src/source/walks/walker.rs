//! The thread that walks a heap whenever a walk is due.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};

use super::pace::{Cost, Pace};
use super::resident;
use super::room::{Room, release_free_memory};
use super::{Finished, SAMPLES_TIMEOUT, Walkable};
use crate::model::{Action, Request, SampledObject, Samples, Site, now_ns};
use crate::source::{Options, Process, Purpose, Remote};
use crate::support::{debug, lock};
use crate::walk::{Failure, Walked};

/// A walk checks this often whether it may go on.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// After this many failures in a row the user is told, and a census stands in for a first walk.
const NOTABLE_FAILURES: u32 = 3;

/// One heap is walked at a time, whatever its process, which bounds the memory.
static TURN: Mutex<()> = Mutex::new(());
/// The heaps divide the share of the time.
static WALKERS: AtomicU32 = AtomicU32::new(0);
/// The walker of each heap that grows holds a clone of this.
static GROWING: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

pub(super) enum Input {
    Samples(Samples),
    WalkNow,
    Stop,
}

/// Holds what the walkers of one target share.
pub(super) struct Common {
    pub process: Process,
    /// An agent stays for as long as its channel for requests is open, so this must not keep it so.
    pub target: Weak<dyn Remote>,
    pub options: Options,
    /// Says whether the target has been asked for a census.
    pub has_census: bool,
}

#[derive(Default)]
struct Shared {
    finished: Mutex<Option<Finished>>,
    note: Mutex<Option<String>>,
    is_stopped: AtomicBool,
    wants_last_walk: AtomicBool,
    has_made_last_walk: AtomicBool,
}

impl Shared {
    fn is_over(&self, process: &Process) -> bool {
        self.is_stopped.load(Ordering::Relaxed) || process.exits_within(Duration::ZERO)
    }
}

/// Dropping this ends the thread, also in the middle of a walk.
pub(super) struct Walker {
    pub inputs: Sender<Input>,
    shared: Arc<Shared>,
}

struct Worker {
    id: u32,
    heap: Box<dyn Walkable>,
    common: Arc<Common>,
    inputs: Receiver<Input>,
    shared: Arc<Shared>,
}

impl Walker {
    pub(super) fn start(id: u32, heap: Box<dyn Walkable>, common: Arc<Common>) -> Self {
        let (sender, inputs) = channel();
        let shared = Arc::<Shared>::default();
        let worker = Worker {
            id,
            heap,
            common,
            inputs,
            shared: shared.clone(),
        };
        WALKERS.fetch_add(1, Ordering::Relaxed);
        std::thread::spawn(move || worker.run());
        Self {
            inputs: sender,
            shared,
        }
    }

    pub(super) fn take_finished(&self) -> Option<Finished> {
        lock(&self.shared.finished).take()
    }

    pub(super) fn begin_last_walk(&self) {
        self.shared.wants_last_walk.store(true, Ordering::Relaxed);
        let _ = self.inputs.send(Input::WalkNow);
    }

    /// Returns true once, when that walk has ended in any way.
    pub(super) fn has_made_last_walk(&self) -> bool {
        self.shared
            .has_made_last_walk
            .swap(false, Ordering::Relaxed)
    }

    pub(super) fn note(&self) -> Option<String> {
        lock(&self.shared.note).clone()
    }
}

impl Drop for Walker {
    fn drop(&mut self) {
        WALKERS.fetch_sub(1, Ordering::Relaxed);
        self.shared.is_stopped.store(true, Ordering::Relaxed);
        let _ = self.inputs.send(Input::Stop);
    }
}

impl Worker {
    fn run(mut self) {
        let mut pace = Pace::new(Instant::now(), self.common.options.purpose);
        let mut failures = 0;
        let mut needs_census = !self.common.has_census;
        let mut landmarks = Vec::new();
        let mut growing = None;
        while !self.is_over() {
            let turn = lock(&TURN);
            let mut samples = self.fetch_samples();
            let is_last = self.shared.wants_last_walk.load(Ordering::Relaxed);
            // An agent can be too busy to answer, and the addresses that a walk starts from seldom change.
            if samples.landmarks.is_empty() {
                samples.landmarks = landmarks;
            }
            landmarks = samples.landmarks.clone();
            let began = Instant::now();
            let cpu_before = thread_cpu_time();
            let outcome = self.walk(&samples);
            let cost = thread_cpu_time().saturating_sub(cpu_before);
            release_free_memory();
            drop(turn);
            // A test runner's own heap is small and idle, and must not halve the walks of its tests.
            let sharers = if self.common.options.purpose == Purpose::Gate {
                1
            } else {
                WALKERS.load(Ordering::Relaxed).max(1)
            };
            let others_growing =
                (Arc::strong_count(&GROWING) - 1 - usize::from(growing.is_some())) as u32;
            let cost = Cost {
                cpu: cost,
                sharers,
                others_growing,
            };
            let due = match outcome {
                Ok(mut walked) => {
                    let walk = &mut walked.walk;
                    walk.cpu_ns = cost.cpu.as_nanos() as u64;
                    walk.duration_ns = began.elapsed().as_nanos() as u64;
                    walk.time_ns = now_ns().saturating_sub(walk.duration_ns / 2);
                    let heap = self.heap.addresses().unwrap_or(0..0);
                    walk.memory = walk
                        .memory
                        .take()
                        .and_then(|memory| resident::completed(memory, &self.common.process, heap));
                    debug!(
                        "walked {} objects in {:.2?}",
                        walk.reachable.objects, cost.cpu
                    );
                    let due = pace.after_walk(began, cost, Pace::bytes_of(walk));
                    growing = pace.grows.then(|| GROWING.clone());
                    let is_of_a_service = self.common.options.purpose == Purpose::Service;
                    walk.next_in_ns = is_of_a_service.then(|| (due - began).as_nanos() as u64);
                    *lock(&self.shared.note) = None;
                    let (stacks, exact_stacks) = self.stacks_of(&samples);
                    *lock(&self.shared.finished) = Some(Finished {
                        walked,
                        samples,
                        stacks,
                        exact_stacks,
                    });
                    self.ask_for_samples();
                    failures = 0;
                    needs_census = false;
                    due
                }
                Err(failure) => {
                    debug!("a walk failed after {:.2?}: {failure:?}", cost.cpu);
                    failures += 1;
                    let is_lasting =
                        failures >= NOTABLE_FAILURES || matches!(failure, Failure::Refused(_));
                    if is_lasting && !self.is_over() {
                        *lock(&self.shared.note) =
                            Some(format!("The last heap walk failed: {failure}"));
                        if std::mem::take(&mut needs_census) {
                            self.with_target(|target| self.common.options.ask_for_census(target));
                        }
                    }
                    pace.after_failure(Instant::now(), cost, is_lasting)
                }
            };
            if is_last {
                self.shared
                    .has_made_last_walk
                    .store(true, Ordering::Relaxed);
                self.ask_for_samples();
                return;
            }
            self.wait_until(due);
        }
    }

    fn is_over(&self) -> bool {
        self.shared.is_over(&self.common.process)
    }

    /// Returns the stacks as people are to see them, and the index of each sample's exact stack.
    fn stacks_of(&mut self, samples: &Samples) -> (Vec<Site>, Vec<Option<u32>>) {
        let mut stacks = samples.stacks.clone();
        let mut indices = FxHashMap::default();
        let index_of = |sample: &SampledObject| {
            let exact = self.heap.exact_stack(sample.handle)?;
            Some(*indices.entry(Arc::as_ptr(&exact)).or_insert_with(|| {
                stacks.push(Site::clone(&exact));
                stacks.len() as u32 - 1
            }))
        };
        let exact_stacks = samples.objects.iter().map(index_of).collect();
        for stack in &mut stacks {
            self.heap.restate(stack);
            self.common.options.choose_own_frame(stack);
        }
        (stacks, exact_stacks)
    }

    fn walk(&mut self, samples: &Samples) -> Result<Walked, Failure> {
        let room = Room::now();
        let mut check_at = Instant::now();
        let mut permit = |more_bytes: u64| {
            if more_bytes == 0 && Instant::now() < check_at {
                return Ok(());
            }
            check_at = Instant::now() + CHECK_INTERVAL;
            if self.shared.is_over(&self.common.process) {
                return Err(Failure::Refused("the watch has ended".into()));
            }
            room.check(more_bytes)
        };
        self.heap.walk(samples, &mut permit)
    }

    /// A request fails only when the stream ends, and that ends this thread too.
    fn with_target(&self, request: impl FnOnce(&dyn Remote) -> crate::error::Result<()>) {
        if let Some(target) = self.common.target.upgrade() {
            let _ = request(&*target);
        }
    }

    /// The target answers with a record at once, and that record carries a finished walk too.
    fn ask_for_samples(&self) {
        self.with_target(|target| target.request(&Request::new(self.id, Action::Samples)));
    }

    fn fetch_samples(&self) -> Samples {
        self.ask_for_samples();
        let deadline = Instant::now() + SAMPLES_TIMEOUT;
        loop {
            match self.receive_until(deadline) {
                Ok(Input::Samples(samples)) => return samples,
                Ok(Input::WalkNow) => {}
                Ok(Input::Stop) | Err(_) => return Samples::default(),
            }
        }
    }

    fn wait_until(&self, due: Instant) {
        while let Ok(Input::Samples(_)) = self.receive_until(due) {}
    }

    fn receive_until(&self, deadline: Instant) -> Result<Input, RecvTimeoutError> {
        (self.inputs).recv_timeout(deadline.saturating_duration_since(Instant::now()))
    }
}

fn thread_cpu_time() -> Duration {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.try_into().unwrap_or_default()
}
