//! One thread's allocation counters. That thread alone writes them, and they only ever rise,
//! so counting needs no lock and reading them never loses a count.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::Space;
use crate::model::{SIZE_BUCKETS, size_bucket};
use crate::support::Pages;

/// Says how much one counter rose between two harvests.
#[derive(Clone, Copy)]
pub(super) struct Rise {
    pub class: u32,
    pub cell: Cell,
    pub by: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Cell {
    /// Counts objects of the class's fixed size, in the new space.
    Fixed,
    Bucket(Space, u8),
    Bytes(Space),
}

/// The layout lets a harvest read little. For each space there is a row of size buckets for each
/// class. Then come the bytes of each class for each space, and then the fixed-size counts. A row
/// is read only if its bytes have changed.
pub(super) struct Counters {
    cells: Pages,
    /// Holds the values at the last harvest, in the same layout.
    seen: Pages,
    classes: usize,
    /// Says whether any row of the space has been written, and whether with an object of no bytes.
    used: [AtomicBool; 2],
    weightless: AtomicBool,
}

const BYTES_AT: usize = 2 * SIZE_BUCKETS;
const FIXED_AT: usize = BYTES_AT + 2;

impl Counters {
    /// If no memory can be mapped, the counters have room for no class at all.
    pub(super) fn new(classes: usize) -> Self {
        let [cells, seen] = [(); 2].map(|()| Pages::zeroed(classes * (FIXED_AT + 1)));
        let classes = if cells.is_empty() || seen.is_empty() {
            0
        } else {
            classes
        };
        Self {
            cells,
            seen,
            classes,
            used: Default::default(),
            weightless: AtomicBool::new(false),
        }
    }

    pub(super) fn fixed(&self) -> &[AtomicU64] {
        &self.cells[FIXED_AT * self.classes..][..self.classes]
    }

    /// Returns a writer for the first `classes` classes, in the spaces that have been
    /// [opened](Self::open).
    pub(super) fn pen(&self, classes: usize) -> Pen {
        let classes = classes.min(self.classes);
        let part = |start: usize, len: usize| self.cells.part(start..start + len);
        let sized = Space::BOTH.map(|space| {
            let first = space as usize * self.classes;
            let open = self.used[space as usize].load(Relaxed);
            let classes = if open { classes } else { 0 };
            (
                part(first * SIZE_BUCKETS, classes * SIZE_BUCKETS),
                part(BYTES_AT * self.classes + first, classes),
            )
        });
        Pen {
            fixed: part(FIXED_AT * self.classes, classes),
            sized,
        }
    }

    /// Tells harvests to look for an object of `size` in `space`.
    pub(super) fn open(&self, space: Space, size: u64) {
        self.used[space as usize].store(true, Relaxed);
        self.weightless.fetch_or(size == 0, Relaxed);
    }

    /// Adds what the first `classes` classes have counted since the last harvest to `rises`.
    pub(super) fn harvest(&self, classes: usize, rises: &mut Vec<Rise>) {
        let classes = classes.min(self.classes);
        self.each_rise(FIXED_AT * self.classes, classes, |class, by| {
            rises.push(Rise {
                class: class as u32,
                cell: Cell::Fixed,
                by,
            });
        });
        for space in Space::BOTH
            .into_iter()
            .filter(|&space| self.used[space as usize].load(Relaxed))
        {
            let first_line = space as usize * self.classes;
            let read_row = |class: usize, rises: &mut Vec<Rise>| {
                self.each_rise(
                    (first_line + class) * SIZE_BUCKETS,
                    SIZE_BUCKETS,
                    |bucket, by| {
                        rises.push(Rise {
                            class: class as u32,
                            cell: Cell::Bucket(space, bucket as u8),
                            by,
                        });
                    },
                );
            };
            self.each_rise(
                BYTES_AT * self.classes + first_line,
                classes,
                |class, by| {
                    rises.push(Rise {
                        class: class as u32,
                        cell: Cell::Bytes(space),
                        by,
                    });
                    read_row(class, rises);
                },
            );
            if self.weightless.load(Relaxed) {
                for class in 0..classes {
                    read_row(class, rises);
                }
            }
        }
    }

    #[inline]
    fn each_rise(&self, start: usize, len: usize, mut rose: impl FnMut(usize, u64)) {
        let pairs = self.cells[start..][..len]
            .iter()
            .zip(&self.seen[start..][..len]);
        for (offset, (cell, seen)) in pairs.enumerate() {
            let now = cell.load(Acquire);
            let then = seen.load(Relaxed);
            if now != then {
                seen.store(now, Relaxed);
                rose(offset, now.wrapping_sub(then));
            }
        }
    }
}

/// The counting thread writes through this. It holds the addresses themselves, and its bounds check
/// is also the check that a class is registered, so the fast path touches nothing else.
pub(super) struct Pen {
    fixed: Pages,
    /// For each space, these are the rows of size buckets and the bytes.
    sized: [(Pages, Pages); 2],
}

impl Pen {
    /// These return whether the pen covers `class`.
    #[inline]
    pub(super) fn count_fixed(&self, class: u32) -> bool {
        self.fixed
            .get(class as usize)
            .map(|cell| add(cell, 1))
            .is_some()
    }

    #[inline]
    pub(super) fn count_sized(&self, class: u32, space: Space, size: u64) -> bool {
        let (rows, bytes) = &self.sized[space as usize];
        let bucket = rows.get(class as usize * SIZE_BUCKETS + size_bucket(size));
        let Some((bucket, bytes)) = bucket.zip(bytes.get(class as usize)) else {
            return false;
        };
        add(bucket, 1);
        add(bytes, size);
        true
    }
}

/// There is one writer, so this needs no atomic addition, which costs several times as much.
#[inline]
fn add(cell: &AtomicU64, amount: u64) {
    cell.store(cell.load(Relaxed).wrapping_add(amount), Release);
}
