//! Counts every block, for `--exact`.
#![allow(unsafe_code)]

use rustc_hash::{FxHashMap, FxHashSet};

use super::rows::{Attempt, Identity, Rows};
use super::shadow::{OWN_BITS, Shadow, Slot};
use super::vm::{Block, Gil};
use crate::agent::limits::MAX_ROWS;
use crate::model::{Activity, Class, Tally};
use crate::probe::counted::CountedStatistics;

/// Most blocks are freed soon. So the type of a block is read only after this many more have been
/// allocated.
const MAX_NEWBORN: usize = 4096;
const MAX_BLANK: usize = 64;
const ROW_BITS: u32 = 14;
const SIZE_BITS: u32 = 16;
/// Sizes from this one up are stored in a separate table.
const LARGE: u64 = (1 << SIZE_BITS) - 1;
/// This stands in place of a row for a block whose type is not known yet. 1 is added if it is from
/// the allocator for objects, and 2 if it was blank.
const NEWBORN: u32 = (1 << ROW_BITS) - 4;
const _: () = assert!(MAX_ROWS <= NEWBORN as usize && OWN_BITS + ROW_BITS + SIZE_BITS == 32);

/// Holds what the shadow memory stores for a block.
#[derive(Clone, Copy)]
struct Entry {
    row: u32,
    /// For a new block whose type is not known yet, this is the size that was requested.
    size: u64,
    /// This is the birth stamp. For a new block whose type is not known yet, it is the thread.
    stamp: u32,
}

#[derive(Default)]
struct LargeSizes(FxHashMap<usize, u64>);

impl LargeSizes {
    #[inline(always)]
    fn put(&mut self, slot: &Slot, address: usize, Entry { row, size, stamp }: Entry) {
        if size >= LARGE {
            self.0.insert(address, size);
        }
        slot.set(Some(
            (u64::from(stamp) << SIZE_BITS | size.min(LARGE)) << ROW_BITS | u64::from(row),
        ));
    }

    #[inline]
    fn take(&mut self, slot: &Slot, address: usize) -> Option<Entry> {
        let word = slot.get()?;
        slot.set(None);
        let size = match word >> ROW_BITS & LARGE {
            LARGE => self.0.remove(&address)?,
            size => size,
        };
        Some(Entry {
            row: row_in(word),
            size,
            stamp: (word >> (ROW_BITS + SIZE_BITS)) as u32,
        })
    }
}

fn row_in(word: u64) -> u32 {
    word as u32 % (1 << ROW_BITS)
}

/// Counts what each thread has done since the last record. Long runs of calls usually come from one
/// thread.
#[derive(Default)]
struct ThreadActivity {
    current: (u32, Activity),
    others: FxHashMap<u32, Activity>,
}

impl ThreadActivity {
    #[inline]
    fn of(&mut self, thread: u32) -> &mut Activity {
        if self.current.0 != thread {
            let next = (thread, self.others.remove(&thread).unwrap_or_default());
            let (other, activity) = std::mem::replace(&mut self.current, next);
            self.others.insert(other, activity);
        }
        &mut self.current.1
    }
}

#[inline]
fn add_one(tally: &mut Tally, bytes: u64) {
    (tally.objects, tally.bytes) = (tally.objects + 1, tally.bytes + bytes);
}

#[derive(Default)]
pub(super) struct Counter {
    /// Every block in here is allocated: the hooks take it out before it is freed.
    shadow: Shadow,
    large: LargeSizes,
    newborn: Vec<usize>,
    statistics: CountedStatistics,
    activity: ThreadActivity,
    /// This is set once a block could not be entered.
    is_out_of_memory: bool,
}

pub(super) struct Counts {
    /// These are the classes that have changed. They have no names.
    pub classes: Vec<Class>,
    /// The counts start at the last record.
    pub threads: FxHashMap<u32, Activity>,
    pub is_out_of_memory: bool,
}

impl Counter {
    #[inline]
    pub(super) fn allocated(&mut self, gil: Gil, rows: &mut Rows, block: Block, thread: u32) {
        if self.newborn.len() >= MAX_NEWBORN {
            self.settle_all(gil, rows);
        }
        let address = block.address();
        let row = NEWBORN + u32::from(block.is_for_objects());
        let Some(slot) = self.shadow.claim(address, block.size()) else {
            return self.is_out_of_memory = true;
        };
        // A census found it, and its type frees in a way of its own.
        if let Some(earlier) = self
            .large
            .take(&slot, address)
            .filter(|entry| entry.row < NEWBORN)
        {
            self.statistics
                .died(earlier.row, earlier.size, earlier.stamp);
        }
        self.large.put(
            &slot,
            address,
            Entry {
                row,
                size: block.size() as u64,
                stamp: thread,
            },
        );
        self.newborn.push(address);
    }

    #[inline]
    pub(super) fn freeing(&mut self, gil: Gil, rows: &mut Rows, address: usize, thread: u32) {
        let entry = self
            .shadow
            .find(address)
            .and_then(|slot| self.large.take(&slot, address));
        let Some(mut entry) = entry else { return };
        if entry.row >= NEWBORN {
            self.newborn.pop_if(|last| *last == address);
            let Identity::Counted { row, bytes, .. } = identify(gil, rows, address, entry, true)
            else {
                return;
            };
            add_one(&mut self.activity.of(entry.stamp).allocated, bytes);
            entry = Entry {
                row,
                size: bytes,
                stamp: self.statistics.born(row, bytes),
            };
        }
        self.statistics.died(entry.row, entry.size, entry.stamp);
        add_one(&mut self.activity.of(thread).freed, entry.size);
    }

    pub(super) fn settle_all(&mut self, gil: Gil, rows: &mut Rows) {
        let mut newborn = std::mem::take(&mut self.newborn);
        let mut blank = FxHashSet::default();
        for address in newborn.drain(..) {
            let is_newborn = |slot: &Slot| slot.get().is_some_and(|word| row_in(word) >= NEWBORN);
            // An address is listed once for each time that it was given out.
            let slot = self
                .shadow
                .find(address)
                .filter(is_newborn)
                .filter(|_| !blank.contains(&address));
            let Some(slot) = slot else { continue };
            let Some(entry) = self.large.take(&slot, address) else {
                continue;
            };
            // Buffers of zeros stay blank, and must not pile up during a run of collections.
            let is_crowded_out = entry.row & 2 != 0 && blank.len() >= MAX_BLANK;
            let settled = match identify(gil, rows, address, entry, is_crowded_out) {
                Identity::Part => continue,
                Identity::NotYet => {
                    blank.insert(address);
                    Entry {
                        row: entry.row | 2,
                        ..entry
                    }
                }
                Identity::Counted { row, bytes, .. } => {
                    add_one(&mut self.activity.of(entry.stamp).allocated, bytes);
                    Entry {
                        row,
                        size: bytes,
                        stamp: self.statistics.born(row, bytes),
                    }
                }
            };
            self.large.put(&slot, address, settled);
        }
        newborn.extend(blank);
        self.newborn = newborn;
    }

    /// Enters a block that a census has found.
    #[inline]
    pub(super) fn found(&mut self, address: usize, row: u32, bytes: u64) {
        let Some(slot) = self.shadow.claim(address, 0) else {
            return self.is_out_of_memory = true;
        };
        if slot
            .get()
            .map(row_in)
            .is_some_and(|known| known == row || known >= NEWBORN)
        {
            return;
        }
        // The program has assigned to the object's `__class__`.
        if let Some(earlier) = self.large.take(&slot, address) {
            self.statistics
                .died(earlier.row, earlier.size, earlier.stamp);
        }
        let stamp = self.statistics.found(row, bytes);
        self.large.put(
            &slot,
            address,
            Entry {
                row,
                size: bytes,
                stamp,
            },
        );
    }

    /// After the hooks were off, any of the blocks may be gone.
    pub(super) fn lose_all(&mut self) {
        (self.shadow, self.large, self.newborn) = Default::default();
        self.statistics.lose_all();
    }

    pub(super) fn close_record(&mut self) -> Counts {
        let ThreadActivity {
            current,
            mut others,
        } = std::mem::take(&mut self.activity);
        others.extend([current]);
        Counts {
            classes: self.statistics.close_record(),
            threads: others,
            is_out_of_memory: self.is_out_of_memory,
        }
    }
}

#[inline]
fn identify(
    gil: Gil,
    rows: &mut Rows,
    address: usize,
    newborn: Entry,
    last_chance: bool,
) -> Identity {
    // SAFETY: it was in the shadow, and so is allocated, and these are what the hook saw.
    let block = unsafe { Block::new(address, newborn.size as usize, newborn.row & 1 != 0) };
    let chance = if newborn.row & 2 != 0 {
        Attempt::Second
    } else {
        Attempt::First
    };
    rows.identify(gil, block, if last_chance { Attempt::Last } else { chance })
}
