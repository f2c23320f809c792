//! Keeps the statistics of the threads, and the zeros that the runtime has set.

use std::collections::{BTreeMap, HashMap, VecDeque};

use crate::model::{Activity, ClassInit, Record, Thread};
use crate::probe::ThreadId;

/// This many exited threads keep a row. The totals keep all of them.
const EXITED_ROWS: usize = 32;

/// Whose [`Counter`] is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    /// All threads, exited ones included.
    Global,
    /// One thread. It can be read until 32 more have exited after it, and is 0 from then on.
    Thread(ThreadId),
}

/// One kind of count that is kept for each thread and for all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Counter {
    /// Objects allocated.
    AllocatedObjects,
    /// Bytes allocated.
    AllocatedBytes,
    /// Objects freed, or found dead by collections that the thread began.
    FreedObjects,
    /// The same in bytes.
    FreedBytes,
    /// Collections begun with [`Trigger::Allocation`](crate::probe::Trigger).
    CollectionsTriggered,
    /// Classes initialised.
    ClassesInitialized,
    /// The time that took, in nanoseconds.
    ClassInitNanos,
}

#[derive(Default)]
pub(in crate::probe) struct ThreadStatistics {
    total: Thread,
    rows: BTreeMap<ThreadId, Thread>,
    exited: VecDeque<ThreadId>,
    zeros: HashMap<(Scope, Counter), u64>,
}

impl ThreadStatistics {
    pub(super) fn join(&mut self, id: ThreadId, name: String) {
        self.rows.insert(
            id,
            Thread {
                id: id.0,
                name,
                ..Thread::default()
            },
        );
        self.credit(id, Activity::default(), ClassInit::default());
    }

    pub(super) fn exit(&mut self, id: ThreadId) {
        self.rows
            .entry(id)
            .and_modify(|thread| thread.exited = true);
        self.exited.push_back(id);
        if self.exited.len() > EXITED_ROWS
            && let Some(oldest) = self.exited.pop_front()
        {
            self.rows.remove(&oldest);
            self.zeros
                .retain(|&(scope, _), _| scope != Scope::Thread(oldest));
        }
    }

    pub(super) fn credit(&mut self, id: ThreadId, more: Activity, init: ClassInit) {
        for thread in [Some(&mut self.total), self.rows.get_mut(&id)]
            .into_iter()
            .flatten()
        {
            thread.activity.allocated += more.allocated;
            thread.activity.freed += more.freed;
            *thread.activity.triggered.get_or_insert(0) += more.triggered.unwrap_or(0);
            if init.count > 0 {
                let sum = thread.class_init.get_or_insert_default();
                sum.count += init.count;
                sum.time_ns = sum.time_ns.saturating_add(init.time_ns);
            }
        }
    }

    pub(in crate::probe) fn read(&self, scope: Scope, counter: Counter) -> u64 {
        self.raw(scope, counter) - self.zeros.get(&(scope, counter)).unwrap_or(&0)
    }

    pub(in crate::probe) fn clear(&mut self, scope: Scope, counter: Counter) {
        match self.raw(scope, counter) {
            0 => {}
            now => drop(self.zeros.insert((scope, counter), now)),
        }
    }

    fn raw(&self, scope: Scope, counter: Counter) -> u64 {
        let thread = match scope {
            Scope::Global => Some(&self.total),
            Scope::Thread(id) => self.rows.get(&id),
        };
        let Some(Thread {
            activity,
            class_init,
            ..
        }) = thread
        else {
            return 0;
        };
        match counter {
            Counter::AllocatedObjects => activity.allocated.objects,
            Counter::AllocatedBytes => activity.allocated.bytes,
            Counter::FreedObjects => activity.freed.objects,
            Counter::FreedBytes => activity.freed.bytes,
            Counter::CollectionsTriggered => activity.triggered.unwrap_or(0),
            Counter::ClassesInitialized => class_init.map_or(0, |init| init.count),
            Counter::ClassInitNanos => class_init.map_or(0, |init| init.time_ns),
        }
    }

    pub(super) fn fill(&self, record: &mut Record) {
        record.activity = Some(self.total.activity);
        // Until a runtime reports one initialisation we cannot tell none from unknown.
        record.class_init = self.total.class_init;
        let none_yet = self.total.class_init.map(|_| ClassInit::default());
        let row = |thread: &Thread| Thread {
            class_init: thread.class_init.or(none_yet),
            ..thread.clone()
        };
        record.threads = self.rows.values().map(row).collect();
    }
}
