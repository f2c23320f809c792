//! Keeps the statistics of one class.

use super::sample::{Estimate, Sample};
use super::sites::Sites;
use crate::model::{AGE_BUCKETS, Class, OverAllocation, SIZE_BUCKETS, Spaces, Tally, size_bucket};
use crate::probe::GENERATIONS_CAP;

pub(super) const ELDER: usize = AGE_BUCKETS - 1;

#[derive(Default)]
pub(super) struct ClassStatistics {
    pub name: String,
    pub allocated: Estimate,
    pub freed: Estimate,
    pub promoted: Estimate,
    pub freed_from_old: Estimate,
    pub survival: [f64; AGE_BUCKETS],
    pub survival_bytes: [f64; AGE_BUCKETS],
    pub dead: Estimate,
    pub dead_sizes: [f64; SIZE_BUCKETS],
    /// Bytes in objects that have no handle, any of which may still be alive.
    pub unfollowed: f64,
    /// What the last census found, where no object is followed.
    pub counted: Tally,
    /// Says whether any of its objects was seen being born. Otherwise nothing is known of ages.
    pub has_ages: bool,
    /// Says whether its objects are looked into for spare capacity.
    pub has_spare: bool,
    pub changed: bool,
}

/// The live samples of one class, added up.
#[derive(Default)]
pub(super) struct LiveSums<'a> {
    pub total: Estimate,
    sizes: [f64; SIZE_BUCKETS],
    ages: [f64; AGE_BUCKETS],
    generations: u32,
    last_born: Option<u32>,
    spare_bytes: f64,
    spare_sizes: [f64; SIZE_BUCKETS],
    pub sites: Sites<'a>,
}

impl ClassStatistics {
    pub(super) fn bury<H>(&mut self, sample: &Sample<H>) {
        self.changed = true;
        if sample.counted {
            self.freed.add(sample);
            self.dead.add(sample);
            self.dead_sizes[size_bucket(sample.size)] += sample.objects;
        }
        if sample.born.is_some() && usize::from(sample.survived) < ELDER {
            self.survive(sample.survived.into(), sample);
        }
        if sample.is_promoted {
            self.freed_from_old.add(sample);
        }
    }

    pub(super) fn survive<H>(&mut self, age: usize, sample: &Sample<H>) {
        self.survival[age] += sample.objects;
        self.survival_bytes[age] += sample.bytes;
    }

    /// Objects older than the attach have no known space, so there are no live numbers by space.
    pub(super) fn spaces(&self) -> Box<Spaces> {
        let mut spaces = Box::<Spaces>::default();
        spaces.promoted = Some(self.promoted.tally());
        spaces.old.freed = Some(self.freed_from_old.tally());
        spaces
    }

    pub(super) fn to_class(&self, id: u32, living: &LiveSums) -> Class {
        let whole = |count: f64| count.round() as u64;
        let ages_known = living.generations > 0 || living.total.bytes == 0.0;
        Class {
            id,
            name: self.name.clone(),
            before: Some(living.total.plus(self.dead).tally()),
            live: Some(living.total.tally()),
            live_noise: living.total.noise(),
            allocated: Some(self.allocated.tally()),
            freed: Some(self.freed.tally()),
            sizes: Some(living.sizes.map(whole)),
            dead_sizes: Some(self.dead_sizes.map(whole)),
            survival: self.has_ages.then(|| self.survival.map(whole)),
            survival_bytes: self.has_ages.then(|| self.survival_bytes.map(whole)),
            live_ages: ages_known.then(|| living.ages.map(whole)),
            generations: ages_known.then(|| living.generations.min(GENERATIONS_CAP)),
            over_allocated: self.has_spare.then(|| {
                let sizes = Some(living.spare_sizes.map(whole));
                Box::new(OverAllocation {
                    bytes: whole(living.spare_bytes),
                    sizes,
                })
            }),
            ..Class::default()
        }
    }
}

impl<'a> LiveSums<'a> {
    pub(super) fn add<H>(&mut self, sample: &'a Sample<H>) {
        self.sites.add(sample);
        if sample.counted {
            self.total.add(sample);
            self.sizes[size_bucket(sample.size)] += sample.objects;
            if sample.spare > 0 {
                self.spare_bytes += f64::from(sample.spare) * sample.objects;
                self.spare_sizes[size_bucket(sample.spare.into())] += sample.objects;
            }
        }
        if sample.born.is_some() {
            self.ages[usize::from(sample.survived).min(ELDER)] += sample.objects;
            self.generations += u32::from(sample.born != self.last_born);
            self.last_born = sample.born;
        }
    }
}
