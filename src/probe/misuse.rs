//! Broken rules are counted and shown. They never stop the host.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::model::Misuse;

#[derive(Clone, Copy)]
pub(super) enum Fault {
    UnknownClass,
    TooManyClasses,
    NoFixedSize,
    BadName,
    OverFreed,
    OverReported,
    BadStamp,
    Unfinished,
    LateMarker,
    BadArgument,
    NoMemory,
}

const WORDS: [&str; 11] = [
    "unknown class id",
    "too many classes",
    "allocation without a size",
    "name too long or not UTF-8",
    "more freed than allocated",
    "more live than allocated",
    "birth stamp from the future",
    "collection never finished",
    "marker outlived its collection",
    "argument out of range",
    "no memory for a thread's counters",
];

#[derive(Default)]
pub(super) struct Faults([AtomicU64; WORDS.len()]);

impl Faults {
    #[cold]
    pub(super) fn count(&self, fault: Fault) {
        self.0[fault as usize].fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn list(&self) -> Vec<Misuse> {
        let counts = self.0.iter().map(|count| count.load(Ordering::Relaxed));
        let seen = WORDS.iter().zip(counts).filter(|&(_, count)| count > 0);
        seen.map(|(&what, count)| Misuse {
            what: what.into(),
            count,
        })
        .collect()
    }
}
