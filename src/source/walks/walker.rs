//! The thread that walks a heap whenever a walk is due.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::pace::Pace;
use super::resident;
use super::room::{Room, release_free_memory};
use super::{SAMPLES_TIMEOUT, Walkable};
use crate::model::{Action, Request, Samples, now_ns};
use crate::source::{Options, Process, Remote};
use crate::support::{debug, lock};
use crate::walk::{Failure, Walked};

/// A walk checks this often whether it may go on.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// After this many failures in a row the user is told, and a census stands in for a first walk.
const NOTABLE_FAILURES: u32 = 3;

pub(super) enum Input {
    Samples(Samples),
    WalkNow,
    Stop,
}

pub(super) struct Finished {
    pub walked: Walked,
    /// The walk looked for these objects.
    pub samples: Samples,
}

#[derive(Default)]
struct Shared {
    finished: Mutex<Option<Finished>>,
    note: Mutex<Option<String>>,
    is_stopped: AtomicBool,
}

/// Dropping this ends the thread, also in the middle of a walk.
pub(super) struct Walker {
    pub inputs: Sender<Input>,
    shared: Arc<Shared>,
}

struct Worker {
    heap: Box<dyn Walkable>,
    process: Process,
    /// An agent stays for as long as its channel for requests is open, so this must not keep it so.
    target: Weak<dyn Remote>,
    options: Options,
    inputs: Receiver<Input>,
    shared: Arc<Shared>,
}

impl Walker {
    pub(super) fn start(
        heap: Box<dyn Walkable>,
        process: Process,
        target: Weak<dyn Remote>,
        options: Options,
    ) -> Self {
        let (sender, inputs) = channel();
        let shared = Arc::<Shared>::default();
        let worker = Worker {
            heap,
            process,
            target,
            options,
            inputs,
            shared: shared.clone(),
        };
        std::thread::spawn(move || worker.run());
        Self {
            inputs: sender,
            shared,
        }
    }

    pub(super) fn take_finished(&self) -> Option<Finished> {
        lock(&self.shared.finished).take()
    }

    pub(super) fn note(&self) -> Option<String> {
        lock(&self.shared.note).clone()
    }
}

impl Drop for Walker {
    fn drop(&mut self) {
        self.shared.is_stopped.store(true, Ordering::Relaxed);
        let _ = self.inputs.send(Input::Stop);
    }
}

impl Worker {
    fn run(self) {
        let mut pace = Pace::new(Instant::now());
        let mut failures = 0;
        let mut needs_census = !self.options.census;
        while !self.is_over() {
            let samples = self.fetch_samples();
            let began = Instant::now();
            let cpu_before = thread_cpu_time();
            let outcome = self.walk(&samples);
            let cost = thread_cpu_time().saturating_sub(cpu_before);
            release_free_memory();
            let due = match outcome {
                Ok(mut walked) => {
                    let walk = &mut walked.walk;
                    walk.cpu_ns = cost.as_nanos() as u64;
                    walk.duration_ns = began.elapsed().as_nanos() as u64;
                    walk.time_ns = now_ns().saturating_sub(walk.duration_ns / 2);
                    walk.resident_outside = (self.heap.addresses())
                        .and_then(|heap| resident::outside(&self.process, heap));
                    debug!("walked {} objects in {cost:.2?}", walk.reachable.objects);
                    let due = pace.after_walk(began, cost, walk.reachable.bytes);
                    *lock(&self.shared.note) = None;
                    *lock(&self.shared.finished) = Some(Finished { walked, samples });
                    self.ask_for_samples();
                    failures = 0;
                    needs_census = false;
                    due
                }
                Err(failure) => {
                    debug!("a walk failed after {cost:.2?}: {failure:?}");
                    failures += 1;
                    let (why, is_lasting) = match &failure {
                        Failure::Disturbed(why) => (*why, failures >= NOTABLE_FAILURES),
                        Failure::Refused(why) => (why.as_str(), true),
                    };
                    if is_lasting && !self.is_over() {
                        *lock(&self.shared.note) =
                            Some(format!("The last heap walk failed: {why}"));
                        if std::mem::take(&mut needs_census) {
                            self.with_target(|target| self.options.ask_for_census(target));
                        }
                    }
                    pace.after_failure(Instant::now(), cost, is_lasting)
                }
            };
            self.wait_until(due);
        }
    }

    fn is_over(&self) -> bool {
        self.shared.is_stopped.load(Ordering::Relaxed) || self.process.exits_within(Duration::ZERO)
    }

    fn walk(&self, samples: &Samples) -> Result<Walked, Failure> {
        let room = Room::now();
        let mut check_at = Instant::now();
        let mut permit = |more_bytes: u64| {
            if more_bytes == 0 && Instant::now() < check_at {
                return Ok(());
            }
            check_at = Instant::now() + CHECK_INTERVAL;
            if self.is_over() {
                return Err(Failure::Refused("the watch has ended".into()));
            }
            room.check(more_bytes)
        };
        let handles = Vec::from_iter(samples.objects.iter().map(|object| object.handle));
        self.heap.walk(&handles, &mut permit)
    }

    /// A request fails only when the stream ends, and that ends this thread too.
    fn with_target(&self, request: impl FnOnce(&dyn Remote) -> crate::error::Result<()>) {
        if let Some(target) = self.target.upgrade() {
            let _ = request(&*target);
        }
    }

    /// The target answers with a record at once, and that record carries a finished walk too.
    fn ask_for_samples(&self) {
        self.with_target(|target| target.request(&Request::new(0, Action::Samples)));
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
