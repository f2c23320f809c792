//! What the hooks keep, under the interpreter's lock, and how it is handed over to the session.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use rustc_hash::FxHashSet;

use super::census::{Census, CensusPlan, Count};
use super::collections::{Collected, Collections};
use super::counter::{Counter, Counts};
use super::rows::{Row, Rows};
use super::sampler::{Handle, Sampler};
use super::threads::Threads;
use super::vm::{Block, Gil, GilCell, Interpreter, Listener, allocator, marks};
use crate::agent::guard::{guarded, has_panicked, panic_if_told};
use crate::agent::session::Queue;
use crate::model::now_ns;
use crate::probe::sampled::{Sample, ThreadNews};

pub(super) static TRACKER: GilCell<Tracker> = GilCell::empty();
/// Once the interpreter is exiting, no thread of ours may ask for the GIL.
static EXITED: AtomicBool = AtomicBool::new(false);

pub(super) enum Event {
    Harvest(Box<Harvest>),
    /// A collection came too soon after the last for a record of its own.
    Unrecorded,
}

pub(super) fn has_exited() -> bool {
    EXITED.load(Ordering::Acquire)
}

pub(super) struct Tracker {
    interpreter: &'static Interpreter,
    events: Queue<Event>,
    /// This is the interpreter's id of the session's thread, whose allocations are not the
    /// program's.
    own_thread: u64,
    rows: Rows,
    threads: Threads,
    pub sampler: Sampler,
    /// The counter comes with the bytes until the next sample, since the hooks then pass on every
    /// allocation.
    counter: Option<(Counter, isize)>,
    collections: Collections,
    hooks_were_off: bool,
}

/// Holds all that has happened since the last harvest. Each harvest becomes a record.
pub(super) struct Harvest {
    pub time_ns: u64,
    pub collections: u64,
    pub collected: Option<Collected>,
    pub census: Option<Census>,
    pub rows: Vec<Row>,
    pub threads: Vec<ThreadNews>,
    pub samples: Vec<Sample<Handle>>,
    pub dead: FxHashSet<u64>,
    pub counts: Option<Counts>,
    pub hooks_were_off: bool,
}

/// Returns `None` if there is no tracker, if this call comes from within another, or if it panics.
#[inline]
pub(super) fn with<T>(gil: Gil, work: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
    let sound = |tracker: &mut Option<Tracker>| {
        tracker
            .as_mut()
            .filter(|_| !has_panicked())
            .and_then(|tracker| guarded(|| work(tracker)))
    };
    TRACKER.with(gil, sound).flatten()
}

fn is_gone(gil: Gil) -> bool {
    TRACKER.with(gil, |tracker| tracker.is_none()) == Some(true)
}

pub(super) fn install(
    gil: Gil,
    interpreter: &'static Interpreter,
    exact: bool,
    events: Queue<Event>,
) {
    let tracker = Tracker {
        interpreter,
        events,
        own_thread: gil.thread_id(),
        rows: Rows::new(interpreter),
        threads: Threads::default(),
        sampler: Sampler::new(),
        counter: exact.then(Default::default),
        collections: Collections::new(interpreter.collections(gil).unwrap_or(0)),
        hooks_were_off: false,
    };
    TRACKER.with(gil, |place| *place = Some(tracker));
    interpreter.add_gc_callback(gil);
    allocator::install::<Tracker>(gil, exact);
    with(gil, Tracker::restart_countdown);
}

/// The result can be large, and is best dropped without the GIL.
pub(super) fn remove(gil: Gil) -> Option<Tracker> {
    let tracker = TRACKER.with(gil, Option::take).flatten()?;
    allocator::remove::<Tracker>(gil);
    marks::clear();
    tracker
        .interpreter
        .remove_gc_callback(gil, tracker.collections.is_under_way());
    Some(tracker)
}

impl allocator::Observer for Tracker {
    #[inline]
    fn allocated(gil: Gil, block: Block) {
        // Hooks outlive their tracker in a forked child, and under the hooks of another tool.
        if with(gil, |tracker| tracker.count_allocation(gil, block)).is_none() && is_gone(gil) {
            allocator::remove::<Tracker>(gil);
        }
    }

    #[inline]
    fn freeing(gil: Gil, address: usize) {
        with(gil, |tracker| {
            if let Some((counter, _)) = &mut tracker.counter {
                let id = gil.thread_id();
                let thread = if id == tracker.own_thread {
                    0
                } else {
                    tracker.threads.number(id)
                };
                counter.freeing(gil, &mut tracker.rows, address, thread);
            }
            if marks::may_be_marked(address) {
                tracker.sampler.freeing(gil, &mut tracker.rows, address);
                tracker.rows.freeing(address);
            }
        });
    }
}

impl Listener for Tracker {
    fn on_collection(gil: Gil, interpreter: &Interpreter, ended: Option<u8>) {
        let is_due = with(gil, |tracker| {
            let Some(generation) = ended else {
                tracker.collections.begin(Instant::now());
                return false;
            };
            panic_if_told("collection");
            let is_first = tracker.collections.unrecorded.is_none();
            let is_forced = gil.thread_id() == tracker.own_thread;
            let is_due = tracker
                .collections
                .end(Instant::now(), generation, is_forced);
            if is_first && !is_due {
                tracker.events.send(Event::Unrecorded);
            }
            is_due
        });
        match is_due {
            Some(true) => drop(guarded(|| harvest(gil, None))),
            None if is_gone(gil) => interpreter.remove_gc_callback(gil, true),
            _ => {}
        }
        with(gil, |tracker| tracker.rows.is_collecting = ended.is_none());
    }

    fn before_exit(gil: Gil) -> impl FnOnce() + Send {
        let events = guarded(|| with(gil, |tracker| tracker.events.clone())).flatten();
        move || {
            if let Some(events) = events {
                events.wait_for_last_walk();
            }
        }
    }

    fn on_exit(gil: Gil) -> impl FnOnce() + Send {
        EXITED.store(true, Ordering::Release);
        let last_record = guarded(|| {
            harvest(gil, None);
            Some(remove(gil)?.events.announce_exit())
        });
        move || {
            if let Some(latch) = last_record.flatten() {
                latch.wait();
            }
        }
    }
}

/// Puts the hooks back if they were taken off. What was followed must not be read before this.
pub(super) fn check_hooks(gil: Gil) {
    if !is_gone(gil) && !allocator::are_reached(gil) {
        let exact = with(gil, |tracker| {
            tracker.sampler.lose_all();
            tracker.rows.forget_addresses();
            tracker.hooks_were_off = true;
            tracker
                .counter
                .as_mut()
                .map(|(counter, _)| counter.lose_all())
                .is_some()
        });
        allocator::install::<Tracker>(gil, exact == Some(true));
    }
}

/// Sends the session a harvest. Given an order, it takes a census too if it can.
/// Returns whether it did that.
pub(super) fn harvest(gil: Gil, census: Option<CensusPlan>) -> bool {
    check_hooks(gil);
    // These allocate, so they come before the tracker is entered.
    let census = census.and_then(|plan| Some((plan, gil.collector_lists()?)));
    let threads =
        with(gil, |tracker| tracker.threads.changes(gil)).map(|changes| changes.into_news(gil));
    let reap = |tracker: &mut Tracker| {
        tracker.sampler.settle_all(gil, &mut tracker.rows);
        let mut counter = tracker.counter.as_mut().map(|(counter, _)| counter);
        if let Some(counter) = &mut counter {
            counter.settle_all(gil, &mut tracker.rows);
        }
        let census = census.and_then(|(plan, lists)| {
            let mut count = Count::new(gil, &mut tracker.rows, counter.as_deref_mut(), &plan);
            let blocks = plan.blocks.unwrap_or(0);
            tracker
                .interpreter
                .walk(gil, &lists, plan.statics, &mut count)
                .then(|| count.finish(&mut tracker.sampler, blocks))
        });
        let counted = census.is_some();
        let harvest = Harvest {
            time_ns: now_ns(),
            collections: tracker.collections.count,
            collected: tracker.collections.unrecorded.take_if(|_| !counted),
            census,
            rows: std::mem::take(&mut tracker.rows.new),
            threads: threads.unwrap_or_default(),
            samples: std::mem::take(&mut tracker.sampler.samples),
            dead: std::mem::take(&mut tracker.sampler.dead),
            counts: counter.map(Counter::close_record),
            hooks_were_off: std::mem::take(&mut tracker.hooks_were_off),
        };
        tracker.restart_countdown();
        tracker.events.send(Event::Harvest(Box::new(harvest)));
        counted
    };
    with(gil, reap) == Some(true)
}

impl Tracker {
    pub(super) fn is_collecting(&self) -> bool {
        self.collections.is_under_way()
    }

    fn restart_countdown(&mut self) {
        let bytes = self.sampler.draw();
        allocator::count_down_from(match &mut self.counter {
            Some((_, left)) => {
                *left = bytes;
                -1
            }
            None => bytes,
        });
    }

    #[inline]
    fn count_allocation(&mut self, gil: Gil, block: Block) {
        let id = gil.thread_id();
        if id == self.own_thread {
            return self.restart_countdown();
        }
        let thread = self.threads.number(id);
        if let Some((counter, left)) = &mut self.counter {
            counter.allocated(gil, &mut self.rows, block, thread);
            *left -= block.size() as isize;
            if *left >= 0 {
                return;
            }
        }
        self.sampler.take(gil, self.interpreter, block, thread);
        self.restart_countdown();
    }
}
