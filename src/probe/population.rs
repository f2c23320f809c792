//! A set of objects of one class, known by its histograms.

use rustc_hash::FxHashMap;

use crate::model::{AGE_BUCKETS, Ages, Sizes, Tally, size_bucket};

/// The age bucket of objects that have survived seven collections or more.
pub(super) const ELDER: usize = AGE_BUCKETS - 1;
/// The age bucket of objects born during the collection under way, which does not age them.
pub(super) const NEWBORN: usize = AGE_BUCKETS;

#[derive(Clone, Default)]
// Keeps the bytes next to the small size buckets, and makes finding a row a shift.
#[repr(C, align(64))]
pub(super) struct Population {
    pub ages: [u64; AGE_BUCKETS + 1],
    pub bytes: u64,
    pub sizes: Sizes,
    /// Counts the oldest objects by birth stamp, where there are stamps. The stamp of a younger
    /// object follows from its age.
    pub elders: FxHashMap<u32, u64>,
}

impl Population {
    pub(super) fn tally(&self) -> Tally {
        Tally::new(sum(&self.ages), self.bytes)
    }

    pub(super) fn live_ages(&self) -> Ages {
        std::array::from_fn(|age| self.ages[age])
    }

    #[inline]
    pub(super) fn add_object(&mut self, size: u64, age: usize) {
        self.ages[age] += 1;
        self.bytes = self.bytes.wrapping_add(size);
        self.sizes[size_bucket(size)] += 1;
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        add_counts(&mut self.sizes, &other.sizes);
        add_counts(&mut self.ages, &other.ages);
        for (&stamp, count) in &other.elders {
            *self.elders.entry(stamp).or_default() += count;
        }
    }

    /// Returns what this has and `other` lacks, without regard to stamps.
    pub(super) fn beyond(&self, other: &Self) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(other.bytes),
            sizes: std::array::from_fn(|at| self.sizes[at].saturating_sub(other.sizes[at])),
            ages: std::array::from_fn(|at| self.ages[at].saturating_sub(other.ages[at])),
            elders: FxHashMap::default(),
        }
    }

    /// Takes `wanted` out. Returns what was there to take, and whether that was all of it.
    pub(super) fn remove(&mut self, wanted: &Self) -> (Self, bool) {
        // Without stamps a runtime cannot tell a newborn from an object of age 0.
        let newborns = wanted.ages[0]
            .saturating_sub(self.ages[0])
            .min(self.ages[NEWBORN]);
        self.ages[NEWBORN] -= newborns;
        self.ages[0] += newborns;

        let missing = wanted.beyond(self);
        let mut elders = std::mem::take(&mut self.elders);
        for (stamp, &count) in &wanted.elders {
            match elders.get_mut(stamp) {
                Some(left) if *left > count => *left -= count,
                _ => drop(elders.remove(stamp)),
            }
        }
        *self = Self {
            elders,
            ..self.beyond(wanted)
        };
        (wanted.beyond(&missing), missing.is_empty())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes == 0 && self.ages == [0; AGE_BUCKETS + 1]
    }

    /// Makes all but the newborn one collection older, and returns how many became elders.
    /// `stamp` is the one that those were born with, if it is to be kept.
    pub(super) fn grow_older(&mut self, stamp: Option<u32>) -> u64 {
        let arriving = self.ages[ELDER - 1];
        self.ages[ELDER] = self.ages[ELDER].saturating_add(arriving);
        self.ages.copy_within(..ELDER - 1, 1);
        self.ages[0] = 0;
        if let Some(stamp) = stamp.filter(|_| arriving > 0) {
            *self.elders.entry(stamp).or_default() += arriving;
        }
        arriving
    }

    pub(super) fn admit_newborns(&mut self) {
        self.ages[0] = self.ages[0].saturating_add(std::mem::take(&mut self.ages[NEWBORN]));
    }
}

pub(super) fn add_counts(counts: &mut [u64], more: &[u64]) {
    for (count, more) in counts.iter_mut().zip(more) {
        *count = count.saturating_add(*more);
    }
}

fn sum(counts: &[u64]) -> u64 {
    counts
        .iter()
        .fold(0, |sum, count| sum.saturating_add(*count))
}
