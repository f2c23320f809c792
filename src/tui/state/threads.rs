//! The Threads view: its order, its selection, and the zeros that the user has set.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::model::{Activity, ClassInit, Record};

/// The titles of the counts in a [`ThreadRow`].
pub(in crate::tui) const COUNTS: [&str; 7] = [
    "ALLOCATED",
    "OBJECTS",
    "FREED",
    "OBJECTS",
    "GCs",
    "CLASSES",
    "INIT TIME",
];

pub(in crate::tui) struct ThreadRow {
    /// `None` stands for all threads.
    pub id: Option<u64>,
    pub name: String,
    pub exited: bool,
    /// Each count starts at its zero, and comes with whether the user has moved that zero.
    pub counts: [Option<(u64, bool)>; COUNTS.len()],
}

#[derive(Default)]
pub(in crate::tui) struct ThreadList {
    pub selected: Option<u64>,
    /// 0 is the name, and the counts follow.
    pub column: Option<usize>,
    pub inverted: bool,
    /// The key is the heap, the thread and the count. The stream stays cumulative.
    zeros: HashMap<(u32, Option<u64>, usize), u64>,
}

impl ThreadList {
    pub(in crate::tui) fn sort_column(&self) -> usize {
        self.column.unwrap_or(1)
    }

    /// Returns the rows, with that of all threads first. There are none if the source has no
    /// threads.
    pub(in crate::tui) fn rows(&self, record: &Record) -> Vec<ThreadRow> {
        let row = |id, name: &str, exited, activity: &Activity, init| {
            let raw = raw_counts(activity, init);
            let counts = std::array::from_fn(|count| {
                let zero = self.zeros.get(&(record.heap, id, count));
                raw[count].map(|raw| {
                    (
                        raw.saturating_sub(zero.copied().unwrap_or(0)),
                        zero.is_some(),
                    )
                })
            });
            ThreadRow {
                id,
                name: name.to_owned(),
                exited,
                counts,
            }
        };
        let threads = record.threads.iter();
        let mut rows: Vec<_> = threads
            .map(|thread| {
                row(
                    Some(thread.id),
                    &thread.name,
                    thread.exited,
                    &thread.activity,
                    thread.class_init,
                )
            })
            .collect();
        match self.sort_column() {
            0 => rows.sort_by(|a, b| a.name.cmp(&b.name)),
            column => rows.sort_by_key(|row| Reverse(row.counts[column - 1].map(|count| count.0))),
        }
        if self.inverted {
            rows.reverse();
        }
        let all = record
            .activity
            .map(|all| row(None, "All threads", false, &all, record.class_init));
        all.into_iter().chain(rows).collect()
    }

    /// Moves the zero of the sorted count in the selected row. Returns false if there is none.
    pub(super) fn zero(&mut self, record: &Record) -> bool {
        let Some(count) = self.sort_column().checked_sub(1) else {
            return false;
        };
        let row = self
            .rows(record)
            .into_iter()
            .find(|row| row.id == self.selected);
        let Some((shown, _)) = row.and_then(|row| row.counts[count]) else {
            return false;
        };
        *self
            .zeros
            .entry((record.heap, self.selected, count))
            .or_default() += shown;
        true
    }
}

fn raw_counts(activity: &Activity, init: Option<ClassInit>) -> [Option<u64>; COUNTS.len()] {
    let Activity {
        allocated,
        freed,
        triggered,
    } = *activity;
    [
        Some(allocated.bytes),
        Some(allocated.objects),
        Some(freed.bytes),
        Some(freed.objects),
        triggered,
        init.map(|init| init.count),
        init.map(|init| init.time_ns),
    ]
}
