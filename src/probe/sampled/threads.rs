//! What each thread allocated, and what died of that.

use std::collections::{BTreeMap, VecDeque};

use super::sample::{Estimate, Sample};
use crate::model::{Activity, Thread};

/// Threads past this number count only in the total.
const MAX_THREADS: usize = 1000;
const MAX_EXITED: usize = 32;

pub(crate) enum ThreadNews {
    Named(u32, String),
    Exited(u32),
}

#[derive(Default)]
struct Sums {
    allocated: Estimate,
    freed: Estimate,
}

impl Sums {
    fn activity(&self) -> Activity {
        Activity {
            allocated: self.allocated.tally(),
            freed: self.freed.tally(),
            triggered: None,
        }
    }
}

#[derive(Default)]
pub(crate) struct ThreadStatistics {
    all: Sums,
    named: BTreeMap<u32, (String, Sums)>,
    exited: VecDeque<u32>,
}

impl ThreadStatistics {
    pub(crate) fn hear(&mut self, news: ThreadNews) {
        match news {
            ThreadNews::Named(id, name) if self.named.len() < MAX_THREADS => {
                self.named.insert(id, (name, Sums::default()));
            }
            ThreadNews::Exited(id) if self.named.contains_key(&id) => self.exited.push_back(id),
            _ => {}
        }
        if self.exited.len() > MAX_EXITED {
            self.exited
                .pop_front()
                .map(|oldest| self.named.remove(&oldest));
        }
    }

    fn sums(&mut self, thread: u32) -> impl Iterator<Item = &mut Sums> {
        self.named
            .get_mut(&thread)
            .map(|(_, sums)| sums)
            .into_iter()
            .chain([&mut self.all])
    }

    pub(super) fn allocate<H>(&mut self, sample: &Sample<H>) {
        for sums in self.sums(sample.thread) {
            sums.allocated.add(sample);
        }
    }

    pub(super) fn free<H>(&mut self, sample: &Sample<H>) {
        for sums in self.sums(sample.thread) {
            sums.freed.add(sample);
        }
    }

    /// Adds what was counted and not sampled.
    pub(crate) fn count(&mut self, thread: u32, done: &Activity) {
        for sums in self.sums(thread) {
            for (sum, more) in [
                (&mut sums.allocated, done.allocated),
                (&mut sums.freed, done.freed),
            ] {
                sum.objects += more.objects as f64;
                sum.bytes += more.bytes as f64;
            }
        }
    }

    pub(crate) fn all(&self) -> Activity {
        self.all.activity()
    }

    pub(crate) fn each(&self) -> Vec<Thread> {
        let thread = |(id, (name, sums)): (&u32, &(String, Sums))| Thread {
            id: u64::from(*id),
            name: name.clone(),
            activity: sums.activity(),
            exited: self.exited.contains(id),
            class_init: None,
        };
        self.named.iter().map(thread).collect()
    }
}
