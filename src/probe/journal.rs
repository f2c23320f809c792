//! Holds what the runtime's threads hand to the statistics. Handing in only moves pointers and reads
//! counters, so that a collector is not kept waiting for the arithmetic.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::counters::Counters;
use super::report::{Clock, Report};
use super::{ClassId, ThreadId, Trigger};
use crate::model::{Kind, Usage};
use crate::support::lock;

/// Reports are reused so that a collection does not fault in fresh memory.
const SPARE_REPORTS: usize = 16;

pub(super) enum Entry {
    Class {
        name: String,
        size: Option<u64>,
    },
    Subtype {
        class: ClassId,
        axis: String,
        name: String,
    },
    Joined {
        thread: ThreadId,
        name: String,
    },
    /// Holds what a thread did, or what a marker saw in the collection that the thread began.
    Worked {
        thread: ThreadId,
        report: Box<Report>,
    },
    Exited(ThreadId),
    Began,
    /// `None` is a collection that was never finished.
    Ended(Option<Box<Summary>>),
}

pub(super) struct Summary {
    pub thread: ThreadId,
    pub kind: Kind,
    pub trigger: Trigger,
    pub cause: String,
    pub time_ns: u64,
    pub pause: Duration,
    pub usage: Usage,
}

/// Holds what a mutator shares with the thread that harvests it.
pub(super) struct SharedReport {
    pub id: ThreadId,
    pub counters: Counters,
    /// These are the frees and resizes, with the clock that their ages go by until the next
    /// harvest.
    pub pending: Mutex<(Clock, Box<Report>)>,
}

#[derive(Default)]
pub(super) struct Journal {
    pub entries: Vec<Entry>,
    /// Counts the entries that end a collection.
    pub backlog: usize,
    pub shared_reports: Vec<Arc<SharedReport>>,
    pub clock: Clock,
    pub next_thread: u64,
    #[allow(clippy::vec_box)] // They travel as boxes.
    spare: Vec<Box<Report>>,
}

impl Journal {
    pub(super) fn blank_report(&mut self) -> Box<Report> {
        self.spare.pop().unwrap_or_default()
    }

    pub(super) fn recycle(&mut self, blank: Box<Report>) {
        if self.spare.len() < SPARE_REPORTS {
            self.spare.push(blank);
        }
    }

    /// Takes the frees of all `desks` before any of their allocations. One thread may be freeing
    /// what another allocates, and no free must be seen without its allocation.
    pub(super) fn harvest(&mut self, shared_reports: &[Arc<SharedReport>], classes: u32) {
        for shared in shared_reports {
            let (clock, report) = &mut *lock(&shared.pending);
            *clock = self.clock;
            self.hand_in(shared.id, report);
        }
        let mut report = self.blank_report();
        for shared in shared_reports {
            shared.counters.harvest(classes as usize, &mut report.rises);
            self.hand_in(shared.id, &mut report);
        }
        self.recycle(report);
    }

    fn hand_in(&mut self, thread: ThreadId, report: &mut Box<Report>) {
        if !report.is_empty() {
            let report = std::mem::replace(report, self.blank_report());
            self.entries.push(Entry::Worked { thread, report });
        }
    }

    pub(super) fn harvest_all(&mut self, classes: u32) {
        let shared_reports = std::mem::take(&mut self.shared_reports);
        self.harvest(&shared_reports, classes);
        self.shared_reports = shared_reports;
    }

    pub(super) fn begin(&mut self, classes: u32) {
        self.clock.collecting = true;
        self.harvest_all(classes);
        self.entries.push(Entry::Began);
    }

    pub(super) fn end(&mut self, classes: u32, summary: Option<Box<Summary>>) {
        self.clock.collecting = false;
        self.clock.finished = self.clock.finished.wrapping_add(1);
        self.harvest_all(classes);
        self.entries.push(Entry::Ended(summary));
        self.backlog += 1;
    }
}
