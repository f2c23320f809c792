//! The books of a runtime that tells of each birth and death as it happens, as one that counts
//! references can. Each record makes the living one older.

use super::GENERATIONS_CAP;
use super::population::{ELDER, Population};
use crate::model::{Ages, Class, Tally, size_bucket};

/// The stamp of an object whose birth was not seen.
const UNKNOWN: u32 = u32::MAX;

#[derive(Default)]
struct Book {
    /// Its ages leave out the objects of unknown age.
    living: Population,
    allocated: Tally,
    freed: Tally,
    survival: Ages,
    has_ages: bool,
    changed: bool,
}

#[derive(Default)]
pub(crate) struct CountedLedger {
    classes: Vec<Book>,
    records: u32,
}

impl CountedLedger {
    #[inline(always)]
    fn enter(&mut self, class: u32, size: u64) -> &mut Book {
        if class as usize >= self.classes.len() {
            self.classes.resize_with(class as usize + 1, Book::default);
        }
        let book = &mut self.classes[class as usize];
        book.allocated = Tally::new(book.allocated.objects + 1, book.allocated.bytes + size);
        book.living.sizes[size_bucket(size)] += 1;
        book.changed = true;
        book
    }

    /// Returns the stamp to give at its death.
    #[inline]
    pub(crate) fn born(&mut self, class: u32, size: u64) -> u32 {
        let book = self.enter(class, size);
        book.living.ages[0] += 1;
        book.has_ages = true;
        self.records
    }

    /// The same for an object of unknown age.
    pub(crate) fn found(&mut self, class: u32, size: u64) -> u32 {
        self.enter(class, size);
        UNKNOWN
    }

    #[inline]
    pub(crate) fn died(&mut self, class: u32, size: u64, stamp: u32) {
        let book = &mut self.classes[class as usize];
        book.freed = Tally::new(book.freed.objects + 1, book.freed.bytes + size);
        book.living.sizes[size_bucket(size)] -= 1;
        book.changed = true;
        if stamp == UNKNOWN {
            return;
        }
        let age = ((self.records - stamp) as usize).min(ELDER);
        book.living.ages[age] -= 1;
        if age < ELDER {
            return book.survival[age] += 1;
        }
        match book.living.elders.get_mut(&stamp) {
            Some(left @ 2..) => *left -= 1,
            _ => drop(book.living.elders.remove(&stamp)),
        }
    }

    /// Counts all the living as freed, at no known age.
    pub(crate) fn lose_all(&mut self) {
        for book in &mut self.classes {
            (book.living, book.freed, book.changed) = (Population::default(), book.allocated, true);
        }
    }

    /// The classes that have changed, with no names.
    pub(crate) fn close_record(&mut self) -> Vec<Class> {
        let arriving = self.records.checked_sub(ELDER as u32 - 1);
        self.records += 1;
        let mut changed = Vec::new();
        for (id, book) in (0..).zip(&mut self.classes) {
            if std::mem::take(&mut book.changed) || book.living.ages[..ELDER] != [0; ELDER] {
                book.survival[ELDER] += book.living.grow_older(arriving);
                changed.push(book.to_class(id));
            }
        }
        changed
    }
}

impl Book {
    fn to_class(&self, id: u32) -> Class {
        let (live, ages) = (self.allocated.since(self.freed), self.living.live_ages());
        let young = ages[..ELDER].iter().filter(|&&count| count > 0).count();
        let generations = (young + self.living.elders.len()) as u32;
        let ages_known = generations > 0 || live.objects == 0;
        Class {
            id,
            live: Some(live),
            allocated: Some(self.allocated),
            freed: Some(self.freed),
            sizes: Some(self.living.sizes),
            survival: self.has_ages.then_some(self.survival),
            live_ages: ages_known.then_some(ages),
            generations: ages_known.then_some(generations.min(GENERATIONS_CAP)),
            ..Class::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_books_agree_with_a_list_of_the_living() {
        let (mut ledger, mut random) = (CountedLedger::default(), fastrand::Rng::with_seed(1));
        let (mut living, mut survival) = (vec![(16, ledger.found(0, 16))], [0; ELDER + 1]);
        for record in 1..60 {
            for _ in 0..random.u32(1..20) {
                let size = random.u64(1..5000);
                living.push((size, ledger.born(0, size)));
            }
            for _ in 0..random.usize(..=living.len() / 4) {
                let (size, stamp) = living.swap_remove(random.usize(..living.len()));
                ledger.died(0, size, stamp);
                if stamp != UNKNOWN && record - 1 - stamp < 7 {
                    survival[(record - 1 - stamp) as usize] += 1;
                }
            }
            let mut stamps =
                Vec::from_iter(living.iter().map(|it| it.1).filter(|&it| it != UNKNOWN));
            let of_age =
                |age| stamps.iter().filter(|&&it| (record - it).min(7) == age).count() as u64;
            survival[ELDER] += stamps.iter().filter(|&&it| record - it == 7).count() as u64;
            let class = ledger.close_record().remove(0);
            let bytes = living.iter().map(|it| it.0).sum();
            assert_eq!(class.live, Some(Tally::new(living.len() as u64, bytes)));
            assert_eq!(class.live_ages, Some(std::array::from_fn(|age| of_age(age as u32))));
            assert_eq!(class.survival, Some(survival));
            stamps.sort_unstable();
            stamps.dedup();
            assert_eq!(class.generations, Some(stamps.len() as u32));
        }
        ledger.lose_all();
        assert_eq!(ledger.close_record()[0].live, Some(Tally::default()));
    }
}
