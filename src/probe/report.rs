//! What one thread has told the probe since it last handed in, with a row for each class it met.

use super::counters::Rise;
use super::misuse::{Fault, Faults};
use super::population::{ELDER, NEWBORN, Population};
use super::{Ageing, GENERATIONS_CAP, Object, Space};
use crate::model::ClassInit;

/// Says what happened to the objects in a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Event {
    Allocated,
    Survived,
    /// Promotions are stored under the new space.
    Promoted,
    Died,
    /// A resize adds its new size bucket and its growth here, and no object.
    Gained,
    /// A resize adds its old size bucket and its shrinkage here, and no object.
    Lost,
    /// The row's sizes are those of the spare capacity.
    Spare,
    /// The key is the sub-type, and not the class.
    Subtype,
}

impl Event {
    pub(super) const ALL: [Self; 8] = [
        Self::Allocated,
        Self::Survived,
        Self::Promoted,
        Self::Died,
        Self::Gained,
        Self::Lost,
        Self::Spare,
        Self::Subtype,
    ];
}

#[derive(Default)]
pub(super) struct Report {
    tables: [[Table; 2]; Event::ALL.len()],
    /// These are the allocations, as they were harvested.
    pub rises: Vec<Rise>,
    pub class_init: ClassInit,
    /// Counts of elders by row and stamp, on their way to the rows. A heap's elders were mostly born
    /// in few collections, so this spares most of them a hash table. Empty until the first one.
    stamps: Vec<(StampKey, u64)>,
}

/// The key has the table in its top byte, then the class, and then the stamp.
type StampKey = u64;

const STAMP_SLOTS: usize = 4096;

#[derive(Default)]
struct Table {
    /// For each id, this is the position of its row plus one, or zero if it has none.
    index: Vec<u32>,
    ids: Vec<u32>,
    rows: Vec<Population>,
}

impl Report {
    /// Returns the row of `id`, which the caller has checked.
    #[inline]
    pub(super) fn row(&mut self, event: Event, space: Space, id: u32) -> &mut Population {
        let table = &mut self.tables[event as usize][space as usize];
        let position = match table.index.get(id as usize) {
            Some(&position @ 1..) => position as usize - 1,
            _ => table.open_row(id),
        };
        &mut table.rows[position]
    }

    /// Adds `object`, whose age bucket is `age`, to the row of `class`.
    #[inline(always)]
    pub(super) fn enter(
        &mut self,
        event: Event,
        class: u32,
        object: Object,
        age: usize,
        clock: &Clock,
    ) {
        self.row(event, object.space, class)
            .add_object(object.size, age);
        if age == ELDER && clock.ageing == Some(Ageing::BirthStamps) {
            let table = event as u64 * 2 + object.space as u64;
            let key = table << 56 | u64::from(class) << 32 | u64::from(object.age);
            let slot =
                (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - STAMP_SLOTS.ilog2())) as usize;
            match self.stamps.get_mut(slot) {
                Some((held, count)) if *held == key => *count += 1,
                _ => self.replace_stamp(slot, key),
            }
        }
    }

    fn replace_stamp(&mut self, slot: usize, key: StampKey) {
        self.stamps.resize(STAMP_SLOTS, (0, 0));
        let (held, count) = std::mem::replace(&mut self.stamps[slot], (key, 1));
        self.file_stamp(held, count);
    }

    fn file_stamp(&mut self, key: StampKey, count: u64) {
        if count == 0 {
            return;
        }
        let table = (key >> 56) as usize;
        let class = (key >> 32) as u32 & 0xff_ffff;
        let event = Event::ALL[table / 2];
        let elders = &mut self.row(event, Space::BOTH[table % 2], class).elders;
        // The survivors replace the earlier counts, so their stamps past the cap would never be
        // read.
        if event != Event::Survived || elders.len() < GENERATIONS_CAP as usize {
            *elders.entry(key as u32).or_default() += count;
        }
    }

    /// Completes the rows. Call it before they are read.
    pub(super) fn close(&mut self) {
        while let Some((key, count)) = self.stamps.pop() {
            self.file_stamp(key, count);
        }
    }

    pub(super) fn get(&self, event: Event, space: Space, id: u32) -> Option<&Population> {
        let table = &self.tables[event as usize][space as usize];
        table
            .rows
            .get((*table.index.get(id as usize)? as usize).checked_sub(1)?)
    }

    pub(super) fn rows(&self, event: Event) -> impl Iterator<Item = (Space, u32, &Population)> {
        Space::BOTH.into_iter().flat_map(move |space| {
            let table = &self.tables[event as usize][space as usize];
            table
                .ids
                .iter()
                .zip(&table.rows)
                .map(move |(&id, row)| (space, id, row))
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rises.is_empty()
            && self.class_init.count == 0
            && self
                .tables
                .iter()
                .flatten()
                .all(|table| table.rows.is_empty())
    }

    /// Empties it and keeps its memory.
    pub(super) fn clear(&mut self) {
        for table in self.tables.iter_mut().flatten() {
            for id in table.ids.drain(..) {
                table.index[id as usize] = 0;
            }
            table.rows.clear();
        }
        self.rises.clear();
        self.class_init = ClassInit::default();
    }
}

impl Table {
    #[cold]
    fn open_row(&mut self, id: u32) -> usize {
        if self.index.len() <= id as usize {
            self.index.resize(id as usize + 1, 0);
        }
        self.ids.push(id);
        self.rows.push(Population::default());
        self.index[id as usize] = self.rows.len() as u32;
        self.rows.len() - 1
    }
}

/// Turns what a runtime knows of an object's age into an age bucket.
#[derive(Clone, Copy, Default)]
pub(super) struct Clock {
    pub ageing: Option<Ageing>,
    /// Counts the finished collections, and wraps around as the stamps do.
    pub finished: u32,
    pub collecting: bool,
}

impl Clock {
    #[inline]
    pub(super) fn age(&self, object: Object, faults: &Faults) -> usize {
        let survived = match self.ageing {
            None => 0,
            Some(Ageing::Counted) => object.age,
            Some(Ageing::BirthStamps) => match self.finished.wrapping_sub(object.age) {
                survived if survived as i32 >= 0 => survived,
                u32::MAX if self.collecting => return NEWBORN,
                _ => {
                    faults.count(Fault::BadStamp);
                    0
                }
            },
        };
        (survived as usize).min(ELDER)
    }
}
