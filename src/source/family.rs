//! The processes under a process. A supervisor's own heap says nothing about its workers'.

use std::time::Duration;

use procfs::FromRead;
use procfs::process::Stat;
use rustix::time::{ClockId, clock_gettime};

use super::{Process, recognise};

const MAX_DESCENDANTS: usize = 256;
/// A runtime starts these for its own purposes, and they run none of the program's code.
const HELPERS: [&str; 2] = ["multiprocessing.resource_tracker", "development-service"];
/// The kernel sets this flag on a process that was forked and has run no other program since.
const FORKED_WITHOUT_EXEC: u32 = 0x40;

pub(super) fn stat_of(pid: u32) -> Option<Stat> {
    Stat::from_file(format!("/proc/{pid}/stat")).ok()
}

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

    /// Returns whether it runs a program in a supported runtime, and is no mere helper or launcher.
    pub(super) fn is_worker(&self) -> bool {
        let command_line = self.read("cmdline");
        !HELPERS.iter().any(|helper| command_line.contains(helper))
            && recognise(self).is_some_and(|(_, identity)| !identity.is_launcher)
    }

    pub(super) fn age(&self) -> Option<Duration> {
        let stat = stat_of(self.pid)?;
        let started =
            Duration::from_secs_f64(stat.starttime as f64 / procfs::ticks_per_second() as f64);
        Some(
            Duration::try_from(clock_gettime(ClockId::Boottime))
                .ok()?
                .saturating_sub(started),
        )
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
