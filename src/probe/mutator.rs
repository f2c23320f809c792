//! The calls of a thread that allocates.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::counters::{Counters, Pen};
use super::heap::HeapCore;
use super::journal::{Entry, SharedReport};
use super::misuse::Fault;
use super::report::Event;
use super::switch::Switch;
use super::{ClassId, Collection, Object, Space, Trigger};
use crate::model::{Kind, size_bucket};
use crate::support::lock;

/// Names a [`Mutator`], also after its exit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadId(pub(super) u64);

/// One thread's handle on a heap. Dropping it loses nothing that it counted.
pub struct Mutator(pub(super) Switch<Seat>);

pub(super) struct Seat {
    pub heap: Arc<HeapCore>,
    pub shared: Arc<SharedReport>,
    pen: Pen,
}

impl Mutator {
    pub(super) fn join(heap: &Switch<Arc<HeapCore>>, name: &str) -> Self {
        Self(heap.map(|heap| {
            let counters = Counters::new(heap.config.max_classes as usize + 1);
            let name = heap.name(name);
            let shared = heap.write(|journal| {
                journal.next_thread += 1;
                let id = ThreadId(journal.next_thread);
                let pending = Mutex::new((journal.clock, Box::default()));
                let shared = Arc::new(SharedReport {
                    id,
                    counters,
                    pending,
                });
                journal.shared_reports.push(shared.clone());
                journal.entries.push(Entry::Joined { thread: id, name });
                shared
            });
            Seat {
                heap: heap.clone(),
                pen: shared.counters.pen(0),
                shared,
            }
        }))
    }

    /// Returns the id that [`Scope::Thread`](super::Scope) takes.
    pub fn id(&self) -> ThreadId {
        self.0
            .on()
            .map_or_else(ThreadId::default, |seat| seat.shared.id)
    }

    /// Counts one object of a [fixed-size class](super::Heap::fixed_class) in the new space.
    #[inline]
    pub fn alloc(&mut self, class: ClassId) {
        let Some(seat) = self.0.on_mut() else { return };
        if !seat.pen.count_fixed(class.0) {
            seat.count_slowly(class, None);
        }
    }

    /// Counts one object of any class.
    #[inline]
    pub fn alloc_sized(&mut self, class: ClassId, size: u64, space: Space) {
        let Some(seat) = self.0.on_mut() else { return };
        if size == 0 || !seat.pen.count_sized(class.0, space, size) {
            seat.count_slowly(class, Some((space, size)));
        }
    }

    /// Returns the counters behind [`alloc`](Self::alloc), indexed by [`ClassId::to_raw`], for
    /// compiled code that counts with no call. They stay in place while this handle lives. Only its
    /// thread may add to them, and a plain load, add and store will do. Empty if the probe is off.
    pub fn inline_counters(&self) -> &[AtomicU64] {
        self.0.on().map_or(&[], |seat| seat.shared.counters.fixed())
    }

    /// Counts a death that this thread brought about: a count reaching zero, an explicit free.
    pub fn free(&mut self, object: Object) {
        let Some(Seat { heap, shared, .. }) = self.0.on() else {
            return;
        };
        let class = heap.checked(object.class.0, &heap.classes);
        let (clock, report) = &mut *lock(&shared.pending);
        let age = clock.age(object, &heap.faults);
        report.enter(Event::Died, class, object, age, clock);
    }

    /// Changes the size of `object` in place. Growth counts as allocated bytes, shrinkage as freed.
    pub fn resize(&mut self, object: Object, new_size: u64) {
        let Some(Seat { heap, shared, .. }) = self.0.on() else {
            return;
        };
        let class = heap.checked(object.class.0, &heap.classes);
        let (_, report) = &mut *lock(&shared.pending);
        for (event, size, other) in [
            (Event::Gained, new_size, object.size),
            (Event::Lost, object.size, new_size),
        ] {
            let row = report.row(event, object.space, class);
            row.sizes[size_bucket(size)] += 1;
            row.bytes = row.bytes.saturating_add(size.saturating_sub(other));
        }
    }

    /// Counts a class that this thread took `time` to initialise.
    pub fn class_initialized(&mut self, time: Duration) {
        let Some(seat) = self.0.on() else { return };
        let init = &mut lock(&seat.shared.pending).1.class_init;
        init.count += 1;
        init.time_ns = init.time_ns.saturating_add(time.as_nanos() as u64);
    }

    /// Begins a [`Kind::Minor`] or [`Kind::Major`] collection, whose dead count for this thread.
    ///
    /// Call it, and [`Collection::finish`], while no thread is halfway through an allocation.
    /// Threads may run in between; what they allocate then is not tested, and is live at age 0.
    /// Frees and resizes in between take effect after what the markers report, so a survivor is
    /// reported with the size that it had at the beginning. A lazy sweep belongs before the finish.
    pub fn begin(&mut self, kind: Kind, trigger: Trigger, cause: &str) -> Collection {
        Collection::begin(&self.0, kind, trigger, cause)
    }
}

impl Seat {
    /// Counts an object of a class or a space that the fast path does not cover yet.
    #[cold]
    fn count_slowly(&mut self, class: ClassId, sized: Option<(Space, u64)>) {
        let heap = &self.heap;
        let counters = &self.shared.counters;
        let class = heap.checked(class.0, &heap.classes);
        if let Some((space, size)) = sized {
            counters.open(space, size);
        }
        let count = |pen: &Pen| match sized {
            Some((space, size)) => pen.count_sized(class, space, size),
            None => pen.count_fixed(class),
        };
        if !count(&self.pen) {
            self.pen = counters.pen(heap.classes.load(Acquire) as usize);
            if !count(&self.pen) {
                heap.faults.count(Fault::NoMemory);
            }
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.heap.write(|journal| {
            journal.harvest(
                std::slice::from_ref(&self.shared),
                self.heap.classes.load(Relaxed),
            );
            journal
                .shared_reports
                .retain(|shared| shared.id != self.shared.id);
            journal.entries.push(Entry::Exited(self.shared.id));
        });
    }
}
