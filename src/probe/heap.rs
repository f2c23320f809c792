//! One heap: its classes, its threads, and reading its numbers back.

use std::io::{self, Write};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::journal::{Entry, Journal};
use super::misuse::{Fault, Faults};
use super::process::Core;
use super::statistics::Accumulator;
use super::switch::Switch;
use super::{ClassId, Counter, HeapConfig, Mutator, Scope, SubtypeId};
use crate::ipc::Ticket;
use crate::model::{Record, clip_name};
use crate::support::lock;

/// With more collections than this waiting for the statistics thread, the collector's thread
/// processes them too.
const MAX_BACKLOG: usize = 8;
/// The same happens at this many entries, for a runtime that starts threads and registers classes,
/// and never collects.
const MAX_ENTRIES: usize = 4096;

/// A handle on one heap's statistics. Clones share them.
#[derive(Clone)]
pub struct Heap(pub(super) Switch<Arc<HeapCore>>);

/// Locks are taken in this order: the accumulator, the journal, and then a thread's shared report.
pub(super) struct HeapCore {
    pub id: u32,
    pub config: HeapConfig,
    pub faults: Faults,
    pub collection_requested: AtomicBool,
    /// This is the latest request, which its monitor may withdraw before the runtime polls.
    pub collection_request: Mutex<Option<Ticket>>,
    /// Ids below these are registered. Id 0 always is.
    pub classes: AtomicU32,
    pub subtypes: AtomicU32,
    pub birth_stamp: AtomicU32,
    pub journal: Mutex<Journal>,
    accumulator: Mutex<Accumulator>,
    process: Arc<Core>,
}

impl Heap {
    /// Registers a class whose objects differ in size.
    pub fn class(&self, name: &str) -> ClassId {
        self.0
            .on()
            .map_or_else(ClassId::default, |heap| heap.register_class(name, None))
    }

    /// Registers a class whose objects need only be counted, with [`Mutator::alloc`].
    pub fn fixed_class(&self, name: &str, size: u64) -> ClassId {
        self.0.on().map_or_else(ClassId::default, |heap| {
            heap.register_class(name, Some(size))
        })
    }

    /// Registers `name` as one value on an `axis` that divides `class`.
    pub fn subtype(&self, class: ClassId, axis: &str, name: &str) -> SubtypeId {
        let Some(heap) = self.0.on() else {
            return SubtypeId::default();
        };
        let class = ClassId(heap.checked(class.0, &heap.classes));
        let entry = Entry::Subtype {
            class,
            axis: heap.name(axis),
            name: heap.name(name),
        };
        SubtypeId(heap.register(&heap.subtypes, entry))
    }

    /// Registers a thread that allocates, frees or collects. Dropping the handle is its exit.
    pub fn mutator(&self, name: &str) -> Mutator {
        Mutator::join(&self.0, name)
    }

    /// Returns the stamp to store in an object allocated now, under
    /// [`Ageing::BirthStamps`](super::Ageing). It is the number of collections begun, so a runtime
    /// that counts them can use its own count.
    #[inline]
    pub fn birth_stamp(&self) -> u32 {
        self.0.on().map_or(0, |heap| heap.birth_stamp.load(Relaxed))
    }

    /// Returns whether a monitor has asked for a major collection since the last call. It is one
    /// load, so poll it at safepoints, and begin that collection with
    /// [`Trigger::Monitor`](super::Trigger).
    #[inline]
    pub fn take_collection_request(&self) -> bool {
        self.0.on().is_some_and(|heap| {
            heap.collection_requested.load(Relaxed)
                && heap.collection_requested.swap(false, Acquire)
                && heap.grant_collection()
        })
    }

    /// Returns the latest record, with every class. It waits for the statistics to be brought up to
    /// date.
    pub fn latest(&self) -> Option<Record> {
        let heap = self.0.on()?;
        let _accumulator = heap.settle();
        heap.process
            .publisher
            .latest(heap.id)
            .map(Record::for_reading)
    }

    /// Returns the value of `counter` now, counted from when it was last cleared in that `scope`.
    pub fn read(&self, scope: Scope, counter: Counter) -> u64 {
        self.0
            .on()
            .map_or(0, |heap| heap.settle_to_now().threads.read(scope, counter))
    }

    /// Moves the zero of [`read`](Self::read) for one counter in one scope. Other scopes, and what
    /// monitors see, are not touched.
    pub fn clear(&self, scope: Scope, counter: Counter) {
        if let Some(heap) = self.0.on() {
            heap.settle_to_now().threads.clear(scope, counter);
        }
    }

    /// Writes the mean live objects and bytes of each class over all major collections so far.
    ///
    /// # Errors
    /// Fails if writing to `out` fails.
    pub fn write_average(&self, mut out: impl Write) -> io::Result<()> {
        // The text is rendered first, so that a slow writer holds no lock.
        let table = self
            .0
            .on()
            .map(|heap| heap.settle().average_table())
            .unwrap_or_default();
        out.write_all(table.as_bytes())
    }
}

impl HeapCore {
    pub(super) fn new(process: Arc<Core>, config: HeapConfig) -> Self {
        let mut journal = Journal::default();
        journal.clock.ageing = config.ageing;
        Self {
            id: process.publisher.add_heap(config.describe()),
            accumulator: Mutex::new(Accumulator::new(config.clone())),
            config,
            faults: Faults::default(),
            collection_requested: AtomicBool::new(false),
            collection_request: Mutex::default(),
            classes: AtomicU32::new(1),
            subtypes: AtomicU32::new(1),
            birth_stamp: AtomicU32::new(0),
            journal: Mutex::new(journal),
            process,
        }
    }

    /// Returns whether the monitor that asked for a collection still wants it.
    #[cold]
    fn grant_collection(&self) -> bool {
        let ticket = lock(&self.collection_request).take();
        ticket
            .filter(|ticket| !ticket.consent.is_withdrawn())
            .map(Ticket::grant)
            .is_some()
    }

    pub(super) fn name(&self, name: &str) -> String {
        let clipped = clip_name(name);
        if clipped.len() < name.len() {
            self.faults.count(Fault::BadName);
        }
        clipped.to_owned()
    }

    /// Returns `id` if it is below `registered`, and otherwise 0.
    pub(super) fn checked(&self, id: u32, registered: &AtomicU32) -> u32 {
        if id < registered.load(Acquire) {
            return id;
        }
        self.faults.count(Fault::UnknownClass);
        0
    }

    fn register_class(&self, name: &str, size: Option<u64>) -> ClassId {
        ClassId(self.register(
            &self.classes,
            Entry::Class {
                name: self.name(name),
                size,
            },
        ))
    }

    fn register(&self, registered: &AtomicU32, entry: Entry) -> u32 {
        self.write(|journal| {
            let id = registered.load(Relaxed);
            if id > self.config.max_classes {
                self.faults.count(Fault::TooManyClasses);
                return 0;
            }
            journal.entries.push(entry);
            registered.store(id + 1, Release);
            id
        })
    }

    /// Changes the journal, and makes sure that it will be read.
    pub(super) fn write<T>(&self, change: impl FnOnce(&mut Journal) -> T) -> T {
        let mut journal = lock(&self.journal);
        let before = journal.backlog;
        let result = change(&mut journal);
        let backlog = journal.backlog;
        let entries = journal.entries.len();
        drop(journal);
        if backlog > MAX_BACKLOG || entries > MAX_ENTRIES {
            drop(self.settle());
        } else if backlog > before || entries > MAX_ENTRIES / 16 {
            self.process.wake();
        }
        result
    }

    /// Applies the journal to the statistics, and publishes a record for each collection in it.
    pub(super) fn settle(&self) -> MutexGuard<'_, Accumulator> {
        self.settle_after(|_| {})
    }

    /// Does the same, and includes all that the threads have done until now.
    fn settle_to_now(&self) -> MutexGuard<'_, Accumulator> {
        self.settle_after(|journal| journal.harvest_all(self.classes.load(Relaxed)))
    }

    fn settle_after(&self, prepare: impl FnOnce(&mut Journal)) -> MutexGuard<'_, Accumulator> {
        let mut accumulator = lock(&self.accumulator);
        let entries = {
            let mut journal = lock(&self.journal);
            prepare(&mut journal);
            journal.backlog = 0;
            std::mem::take(&mut journal.entries)
        };
        for entry in entries {
            let (record, blank) = accumulator.enter(entry, &self.faults);
            if let Some(record) = record {
                self.publish(record);
            }
            if let Some(blank) = blank {
                lock(&self.journal).recycle(blank);
            }
        }
        accumulator
    }

    /// Runs one round of the statistics thread. Returns how long until the next tick is due.
    pub(super) fn update_statistics(&self, watched: bool) -> Option<Duration> {
        let until_tick = self.settle().until_tick();
        if !watched || !until_tick.is_zero() {
            return watched.then_some(until_tick);
        }
        let mut accumulator = self.settle_to_now();
        self.publish(accumulator.tick(&self.faults));
        Some(accumulator.until_tick())
    }

    /// Sends what is left, with a last tick if threads have counted since the last record.
    pub(super) fn flush(&self) {
        let mut accumulator = self.settle_to_now();
        if accumulator.has_news {
            self.publish(accumulator.tick(&self.faults));
        }
    }

    fn publish(&self, record: Record) {
        self.process.publisher.publish(Record {
            heap: self.id,
            ..record
        });
    }
}

impl Drop for HeapCore {
    fn drop(&mut self) {
        self.flush();
        self.process.publisher.end_heap(self.id);
    }
}
