//! One thread's allocation counters. That thread alone writes them, and they only ever rise,
//! so counting needs no lock and reading them never loses a count.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Space;
use crate::model::{SIZE_BUCKETS, size_bucket};
use crate::support::Pages;

/// A row is a count for each size bucket, then the bytes.
const ROW: usize = SIZE_BUCKETS + 1;

/// How much one counter rose between two harvests.
#[derive(Clone, Copy)]
pub(super) struct Rise {
    pub class: u32,
    pub cell: Cell,
    pub by: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Cell {
    /// Objects of the class's fixed size, in the new space.
    Fixed,
    Bucket(Space, u8),
    Bytes(Space),
}

/// Laid out as a fixed-size count for each class; then a change count for each class and space,
/// which spares the harvest from reading rows that stood still; then the rows.
pub(super) struct Counters {
    cells: Pages,
    /// The same layout, as of the last harvest.
    seen: Pages,
    classes: usize,
}

impl Counters {
    /// With no memory to be had, it has room for no class at all.
    pub(super) fn new(classes: usize) -> Self {
        let [cells, seen] = [(); 2].map(|()| Pages::zeroed(classes * (3 + 2 * ROW)));
        let classes = if cells.is_empty() || seen.is_empty() { 0 } else { classes };
        Self { cells, seen, classes }
    }

    pub(super) fn classes(&self) -> usize {
        self.classes
    }

    pub(super) fn fixed(&self) -> &[AtomicU64] {
        &self.cells[..self.classes]
    }

    #[inline]
    pub(super) fn count_fixed(&self, class: u32) {
        add(&self.cells[class as usize], 1);
    }

    #[inline]
    pub(super) fn count_sized(&self, class: u32, space: Space, size: u64) {
        let line = class as usize * 2 + space as usize;
        let row = &self.cells[self.row_at(line)..][..ROW];
        add(&row[size_bucket(size)], 1);
        add(&row[SIZE_BUCKETS], size);
        add(&self.cells[self.classes + line], 1);
    }

    #[inline]
    fn row_at(&self, line: usize) -> usize {
        3 * self.classes + line * ROW
    }

    /// Adds what the first `classes` classes have counted since the last harvest to `rises`.
    pub(super) fn harvest(&self, classes: usize, rises: &mut Vec<Rise>) {
        let classes = classes.min(self.classes);
        self.each_rise(0, classes, |class, by| {
            rises.push(Rise { class: class as u32, cell: Cell::Fixed, by });
        });
        self.each_rise(self.classes, classes * 2, |line, _| {
            let (class, space) = ((line / 2) as u32, Space::BOTH[line % 2]);
            self.each_rise(self.row_at(line), ROW, |column, by| {
                let cell = match column {
                    SIZE_BUCKETS => Cell::Bytes(space),
                    bucket => Cell::Bucket(space, bucket as u8),
                };
                rises.push(Rise { class, cell, by });
            });
        });
    }

    #[inline]
    fn each_rise(&self, start: usize, len: usize, mut rose: impl FnMut(usize, u64)) {
        let pairs = self.cells[start..][..len].iter().zip(&self.seen[start..][..len]);
        for (offset, (cell, seen)) in pairs.enumerate() {
            let (now, then) = (cell.load(Acquire), seen.load(Relaxed));
            if now != then {
                seen.store(now, Relaxed);
                rose(offset, now.wrapping_sub(then));
            }
        }
    }
}

/// Not an atomic addition, which would cost ten times as much: there is one writer.
#[inline]
fn add(cell: &AtomicU64, amount: u64) {
    cell.store(cell.load(Relaxed).wrapping_add(amount), Release);
}
