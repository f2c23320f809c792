//! Numbers the program's threads, and finds their names and their ends.
#![allow(unsafe_code)]

use rustc_hash::{FxHashMap, FxHashSet};

use super::vm::Gil;
use crate::probe::sampled::ThreadNews;

/// One record adds at most this many threads. More would only push each other off the list.
const MAX_NEW: usize = 1000;

#[derive(Default)]
pub(super) struct Threads {
    /// This is the interpreter's id of the last thread that was seen, and our number for it.
    last: (u64, u32),
    numbers: FxHashMap<u64, u32>,
    count: u32,
    /// Each thread comes with the interpreter's id and the C library's id.
    unnamed: Vec<(u32, u64, u64)>,
}

pub(super) struct Changes {
    /// Each thread comes with the C library's id, if it still runs.
    new: Vec<(u32, Option<u64>)>,
    exited: Vec<u32>,
}

impl Threads {
    /// Returns our number for the running thread, which the interpreter knows by `id`.
    #[inline]
    pub(super) fn number(&mut self, id: u64) -> u32 {
        if self.last.0 != id {
            self.last = (
                id,
                self.numbers
                    .get(&id)
                    .copied()
                    .unwrap_or_else(|| self.add(id)),
            );
        }
        self.last.1
    }

    #[cold]
    fn add(&mut self, id: u64) -> u32 {
        if self.unnamed.len() >= MAX_NEW {
            return 0;
        }
        self.count = self.count.wrapping_add(1);
        // SAFETY: it only reads the thread's own pointer.
        self.unnamed
            .push((self.count, id, unsafe { libc::pthread_self() }));
        self.numbers.insert(id, self.count);
        self.count
    }

    pub(super) fn changes(&mut self, gil: Gil) -> Changes {
        let running: FxHashSet<u64> = gil.thread_ids().collect();
        let new = self
            .unnamed
            .drain(..)
            .map(|(at, id, ident)| (at, running.contains(&id).then_some(ident)));
        let exited = self.numbers.extract_if(|id, _| !running.contains(id));
        Changes {
            new: new.collect(),
            exited: exited.map(|(_, number)| number).collect(),
        }
    }
}

impl Changes {
    /// This allocates in the interpreter.
    pub(super) fn into_news(self, gil: Gil) -> Vec<ThreadNews> {
        let named = self.new.into_iter().map(|(number, ident)| {
            let name = ident.and_then(|ident| gil.thread_name(ident));
            ThreadNews::Named(number, name.unwrap_or_else(|| format!("thread {number}")))
        });
        named
            .chain(self.exited.into_iter().map(ThreadNews::Exited))
            .collect()
    }
}
