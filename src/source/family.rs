//! The processes under a process. A supervisor's own heap says nothing about its workers'.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Process, RUNTIMES, Source};
use crate::model::Message;

const MAX_DESCENDANTS: usize = 256;
const REFRESH_INTERVAL: Duration = Duration::from_millis(900);
/// A runtime starts these for its own purposes, and they run none of the program's code.
const HELPERS: [&str; 2] = ["multiprocessing.resource_tracker", "development-service"];
/// The kernel sets this flag on a process that was forked and has run no other program since.
const FORKED_WITHOUT_EXEC: u32 = 0x40;

impl Process {
    pub(super) fn children(&self) -> Vec<Self> {
        // A kernel can be built without these lists.
        if !self
            .proc
            .join(format!("task/{}/children", self.pid))
            .exists()
        {
            return Self::all()
                .filter(|other| other.parent == self.pid)
                .collect();
        }
        let lists = self
            .threads()
            .into_iter()
            .map(|thread| self.read(&format!("task/{thread}/children")));
        let pids = lists.collect::<String>();
        let pids = pids.split_whitespace().filter_map(|pid| pid.parse().ok());
        pids.take(MAX_DESCENDANTS)
            .filter_map(|pid| Self::open(pid).ok())
            .collect()
    }

    /// Parents come before their children.
    pub(super) fn descendants(&self) -> Vec<Self> {
        let mut found = self.children();
        let mut next = 0;
        while next < found.len() && found.len() < MAX_DESCENDANTS {
            let children = found[next].children();
            found.extend(children);
            next += 1;
        }
        found
    }

    /// Returns the pids of the supported runtimes under it.
    pub(super) fn workers(&self) -> Vec<u32> {
        let is_worker = |process: &Self| {
            let command_line = process.read("cmdline");
            RUNTIMES.iter().any(|runtime| runtime.runs(process))
                && !HELPERS.iter().any(|helper| command_line.contains(helper))
        };
        self.descendants()
            .into_iter()
            .filter(is_worker)
            .map(|process| process.pid)
            .collect()
    }

    pub(super) fn is_fork_of(&self, parent: &Self) -> bool {
        let stat = self.read("stat");
        let flags = stat
            .rsplit(") ")
            .next()
            .and_then(|rest| rest.split(' ').nth(6)?.parse::<u32>().ok());
        flags.is_some_and(|flags| flags & FORKED_WITHOUT_EXEC != 0)
            && self.executable() == parent.executable()
    }

    /// Describes the process's place in a server. `is_worker_of` takes a child and its parent.
    pub(super) fn role(&self, is_worker_of: impl Fn(&Self, &Self) -> bool) -> Option<String> {
        if Self::open(self.parent).is_ok_and(|parent| is_worker_of(self, &parent)) {
            return Some(format!("worker of {}", self.parent));
        }
        self.children()
            .iter()
            .any(|child| is_worker_of(child, self))
            .then(|| "master".into())
    }
}

/// Adds the workers of a process to each of its records.
pub(super) struct WithWorkers {
    source: Box<dyn Source>,
    process: Process,
    workers: Vec<u32>,
    refresh_at: Instant,
}

impl WithWorkers {
    pub(super) fn new(source: Box<dyn Source>, process: Process) -> Self {
        Self {
            source,
            process,
            workers: Vec::new(),
            refresh_at: Instant::now(),
        }
    }
}

impl Source for WithWorkers {
    fn next(&mut self) -> Message {
        let mut message = self.source.next();
        if let Message::Record(record) = &mut message {
            // The last records of a process can come after it has ended.
            if self.refresh_at <= Instant::now() && !self.process.exits_within(Duration::ZERO) {
                self.workers = self.process.workers();
                self.refresh_at = Instant::now() + REFRESH_INTERVAL;
            }
            if !self.workers.is_empty() {
                Arc::make_mut(record).workers = Some(self.workers.clone());
            }
        }
        message
    }
}
