//! The statistics of a runtime that reports each birth and death as it happens, as one that counts
//! references can. Each record makes the living one older.

use super::GENERATIONS_CAP;
use super::population::{ELDER, Population};
use crate::model::{Ages, Class, Tally, size_bucket};

/// This stamp marks an object whose birth was not seen.
const UNKNOWN: u32 = u32::MAX;

#[derive(Default)]
struct ClassStatistics {
    /// The ages in this tally leave out the objects of unknown age.
    living: Population,
    allocated: Tally,
    freed: Tally,
    survival: Ages,
    has_ages: bool,
    changed: bool,
}

#[derive(Default)]
pub(crate) struct CountedStatistics {
    classes: Vec<ClassStatistics>,
    records: u32,
}

impl CountedStatistics {
    #[inline(always)]
    fn enter(&mut self, class: u32, size: u64) -> &mut ClassStatistics {
        if class as usize >= self.classes.len() {
            self.classes
                .resize_with(class as usize + 1, ClassStatistics::default);
        }
        let stats = &mut self.classes[class as usize];
        stats.allocated = Tally::new(stats.allocated.objects + 1, stats.allocated.bytes + size);
        stats.living.sizes[size_bucket(size)] += 1;
        stats.changed = true;
        stats
    }

    /// Returns the stamp to give at its death.
    #[inline]
    pub(crate) fn born(&mut self, class: u32, size: u64) -> u32 {
        let stats = self.enter(class, size);
        stats.living.ages[0] += 1;
        stats.has_ages = true;
        self.records
    }

    /// Enters an object of unknown age.
    pub(crate) fn found(&mut self, class: u32, size: u64) -> u32 {
        self.enter(class, size);
        UNKNOWN
    }

    #[inline]
    pub(crate) fn died(&mut self, class: u32, size: u64, stamp: u32) {
        let stats = &mut self.classes[class as usize];
        stats.freed = Tally::new(stats.freed.objects + 1, stats.freed.bytes + size);
        stats.living.sizes[size_bucket(size)] -= 1;
        stats.changed = true;
        if stamp == UNKNOWN {
            return;
        }
        let age = ((self.records - stamp) as usize).min(ELDER);
        stats.living.ages[age] -= 1;
        if age < ELDER {
            return stats.survival[age] += 1;
        }
        match stats.living.elders.get_mut(&stamp) {
            Some(left @ 2..) => *left -= 1,
            _ => drop(stats.living.elders.remove(&stamp)),
        }
    }

    /// Counts all live objects as freed, at no known age.
    pub(crate) fn lose_all(&mut self) {
        for stats in &mut self.classes {
            (stats.living, stats.freed, stats.changed) =
                (Population::default(), stats.allocated, true);
        }
    }

    /// Returns the classes that have changed, with no names.
    pub(crate) fn close_record(&mut self) -> Vec<Class> {
        let arriving = self.records.checked_sub(ELDER as u32 - 1);
        self.records += 1;
        let mut changed = Vec::new();
        for (id, stats) in (0..).zip(&mut self.classes) {
            if std::mem::take(&mut stats.changed) || stats.living.ages[..ELDER] != [0; ELDER] {
                stats.survival[ELDER] += stats.living.grow_older(arriving);
                changed.push(stats.to_class(id));
            }
        }
        changed
    }
}

impl ClassStatistics {
    fn to_class(&self, id: u32) -> Class {
        let live = self.allocated.since(self.freed);
        let ages = self.living.live_ages();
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
    fn the_statistics_agree_with_a_list_of_the_living() {
        let mut statistics = CountedStatistics::default();
        let mut random = fastrand::Rng::with_seed(1);
        let mut living = vec![(16, statistics.found(0, 16))];
        let mut survival = [0; ELDER + 1];
        for record in 1..60 {
            for _ in 0..random.u32(1..20) {
                let size = random.u64(1..5000);
                living.push((size, statistics.born(0, size)));
            }
            for _ in 0..random.usize(..=living.len() / 4) {
                let (size, stamp) = living.swap_remove(random.usize(..living.len()));
                statistics.died(0, size, stamp);
                if stamp != UNKNOWN && record - 1 - stamp < 7 {
                    survival[(record - 1 - stamp) as usize] += 1;
                }
            }
            let mut stamps = Vec::from_iter(
                living
                    .iter()
                    .map(|object| object.1)
                    .filter(|&stamp| stamp != UNKNOWN),
            );
            let of_age = |age| {
                stamps
                    .iter()
                    .filter(|&&stamp| (record - stamp).min(7) == age)
                    .count() as u64
            };
            survival[ELDER] += stamps.iter().filter(|&&stamp| record - stamp == 7).count() as u64;
            let class = statistics.close_record().remove(0);
            let bytes = living.iter().map(|object| object.0).sum();
            assert_eq!(class.live, Some(Tally::new(living.len() as u64, bytes)));
            assert_eq!(
                class.live_ages,
                Some(std::array::from_fn(|age| of_age(age as u32)))
            );
            assert_eq!(class.survival, Some(survival));
            stamps.sort_unstable();
            stamps.dedup();
            assert_eq!(class.generations, Some(stamps.len() as u32));
        }
        statistics.lose_all();
        assert_eq!(statistics.close_record()[0].live, Some(Tally::default()));
    }
}
