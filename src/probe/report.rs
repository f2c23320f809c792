//! What one thread has told the probe since it last handed in, with a row for each class it met.

use super::counters::Rise;
use super::misuse::{Fault, Faults};
use super::population::{ELDER, NEWBORN, Population};
use super::{Ageing, Object, Space};
use crate::model::ClassInit;

/// What happened to the objects in a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Event {
    Allocated,
    Survived,
    /// Kept under the new space.
    Promoted,
    Died,
    /// A resize adds its new size bucket and its growth here, and no object.
    Gained,
    /// A resize adds its old size bucket and its shrinkage here, and no object.
    Lost,
    /// The row's sizes are those of the spare capacity.
    Spare,
    /// Keyed by sub-type, not by class.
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
    /// Allocations, as they were harvested.
    pub rises: Vec<Rise>,
    pub class_init: ClassInit,
}

#[derive(Default)]
struct Table {
    /// By id: one more than the position of its row, or zero.
    index: Vec<u32>,
    ids: Vec<u32>,
    rows: Vec<Population>,
}

impl Report {
    /// The row of `id`, which the caller has checked.
    #[inline]
    pub(super) fn row(&mut self, event: Event, space: Space, id: u32) -> &mut Population {
        let table = &mut self.tables[event as usize][space as usize];
        let position = match table.index.get(id as usize) {
            Some(&position @ 1..) => position as usize - 1,
            _ => table.open_row(id),
        };
        &mut table.rows[position]
    }

    pub(super) fn get(&self, event: Event, space: Space, id: u32) -> Option<&Population> {
        let table = &self.tables[event as usize][space as usize];
        table.rows.get((*table.index.get(id as usize)? as usize).checked_sub(1)?)
    }

    pub(super) fn rows(&self, event: Event) -> impl Iterator<Item = (Space, u32, &Population)> {
        Space::BOTH.into_iter().flat_map(move |space| {
            let table = &self.tables[event as usize][space as usize];
            table.ids.iter().zip(&table.rows).map(move |(&id, row)| (space, id, row))
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rises.is_empty()
            && self.class_init.count == 0
            && self.tables.iter().flatten().all(|table| table.rows.is_empty())
    }

    /// Empties it and keeps its memory.
    pub(super) fn clear(&mut self) {
        for table in self.tables.iter_mut().flatten() {
            table.ids.drain(..).for_each(|id| table.index[id as usize] = 0);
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
    /// Collections finished, wrapping like the stamps.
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

    /// Adds `object` to `row`, with its stamp unless the row has `stamp_limit` others.
    #[inline]
    pub(super) fn enter(
        &self,
        row: &mut Population,
        object: Object,
        age: usize,
        stamp_limit: usize,
    ) {
        row.add_object(object.size, age);
        if age == ELDER
            && self.ageing == Some(Ageing::BirthStamps)
            && row.elders.len() < stamp_limit
        {
            match row.elders.get_mut(&object.age) {
                Some(count) => *count += 1,
                None => drop(row.elders.insert(object.age, 1)),
            }
        }
    }
}
