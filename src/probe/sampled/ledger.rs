//! Turns the fates of samples into the numbers of classes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::sample::{Estimate, Sample};
use super::thinning::thin;
use crate::model::{AGE_BUCKETS, Class, SIZE_BUCKETS, Tally, size_bucket};
use crate::probe::GENERATIONS_CAP;

const MAX_FOLLOWED: usize = 80_000;
const ELDER: usize = AGE_BUCKETS - 1;

/// How the runtime tells whether a followed object has died.
pub(crate) trait Watcher<H> {
    fn is_dead(&mut self, handle: &H) -> bool;
    fn release(&mut self, handle: H);
}

/// Which objects a collection can have found dead.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    /// Those born since the last collection that could. A concurrent cycle cannot: until one does,
    /// they stay out of `live`, which they would swamp with garbage.
    pub newborn: bool,
    /// Of the rest, those that have survived at most this many collections.
    pub up_to_age: u8,
}

pub(crate) struct SampledLedger<H> {
    classes: Vec<Book>,
    /// Both in order of birth.
    tested: Vec<Sample<H>>,
    newborn: Vec<Sample<H>>,
    thin_at: usize,
    collections: u32,
    /// A census has counted the garbage too, and no collection has run since.
    with_garbage: bool,
    random: fastrand::Rng,
}

#[derive(Default)]
struct Book {
    name: String,
    allocated: Estimate,
    freed: Estimate,
    survival: [f64; AGE_BUCKETS],
    dead: Estimate,
    dead_sizes: [f64; SIZE_BUCKETS],
    /// Bytes in objects that have no handle, any of which may still be alive.
    unfollowed: f64,
    /// Whether any of its objects was seen being born. Otherwise nothing is known of ages.
    has_ages: bool,
    changed: bool,
}

/// The live samples of one class, added up.
#[derive(Default)]
struct Living {
    total: Estimate,
    sizes: [f64; SIZE_BUCKETS],
    ages: [f64; AGE_BUCKETS],
    generations: u32,
    last_born: Option<u32>,
}

impl<H> SampledLedger<H> {
    pub(crate) fn new(random: fastrand::Rng) -> Self {
        Self {
            classes: Vec::new(),
            tested: Vec::new(),
            newborn: Vec::new(),
            thin_at: MAX_FOLLOWED,
            collections: 0,
            with_garbage: false,
            random,
        }
    }

    /// Classes are numbered from 0, in the order that they are added.
    pub(crate) fn add_class(&mut self, name: String) {
        self.classes.push(Book { name, ..Book::default() });
    }

    /// Counts an allocation. One with no handle counts in `allocated`, and in the error of `live`.
    pub(crate) fn add(&mut self, sample: Sample<H>) {
        let sample = Sample { born: Some(self.collections), ..sample };
        let book = &mut self.classes[sample.class as usize];
        book.allocated.add(&sample);
        book.has_ages = true;
        book.changed = true;
        if sample.handle.is_some() {
            self.newborn.push(sample);
        } else {
            book.unfollowed += sample.bytes;
        }
    }

    pub(crate) fn collect(&mut self, reach: Reach, watcher: &mut impl Watcher<H>) {
        self.collections += 1;
        for book in &mut self.classes {
            book.changed |=
                book.dead.bytes > 0.0 || (self.with_garbage && book.allocated.bytes > 0.0);
            (book.dead, book.dead_sizes) = Default::default();
        }
        self.with_garbage = false;
        if reach.newborn {
            self.tested.append(&mut self.newborn);
        }
        self.tested.retain_mut(|sample| {
            let in_reach = sample.survived <= reach.up_to_age;
            let book = &mut self.classes[sample.class as usize];
            if in_reach && sample.handle.as_ref().is_some_and(|handle| watcher.is_dead(handle)) {
                book.bury(sample);
                sample.handle.take().into_iter().for_each(|handle| watcher.release(handle));
                return false;
            }
            if sample.born.is_some() && usize::from(sample.survived) < ELDER {
                book.changed = true;
                if usize::from(sample.survived) == ELDER - 1 {
                    book.survival[ELDER] += sample.objects;
                }
            }
            sample.survived = sample.survived.saturating_add(1);
            true
        });
    }

    /// Takes in a count of the whole heap: the tally of each class, and samples that add up to it.
    pub(crate) fn census(&mut self, counts: &[(u32, Tally)], samples: Vec<Sample<H>>) {
        let mut unseen = vec![(0.0, 0.0); self.classes.len()];
        for &(class, count) in counts {
            unseen[class as usize].0 += count.objects as f64;
            unseen[class as usize].1 += count.bytes as f64;
        }
        for sample in self.tested.iter_mut().chain(&mut self.newborn) {
            if std::mem::take(&mut sample.counted) {
                unseen[sample.class as usize].0 -= sample.objects;
                unseen[sample.class as usize].1 -= sample.bytes;
            }
        }
        for (book, (objects, bytes)) in self.classes.iter_mut().zip(unseen) {
            // Where the samples had claimed more than there is, no cumulative count may fall.
            book.allocated.objects += objects.max(0.0);
            book.allocated.bytes += bytes.max(0.0);
            book.freed.objects -= objects.min(0.0);
            book.freed.bytes -= bytes.min(0.0);
            book.unfollowed = 0.0;
            book.changed |= book.allocated.bytes > 0.0;
        }
        self.tested.extend(samples);
        self.with_garbage = true;
    }

    pub(crate) fn unfollowed_bytes(&self) -> u64 {
        self.classes.iter().map(|book| book.unfollowed).sum::<f64>() as u64
    }

    pub(crate) fn with_garbage(&self) -> bool {
        self.with_garbage
    }

    /// Thins the samples if there are too many.
    pub(crate) fn stay_small(&mut self, watcher: &mut impl Watcher<H>) {
        if self.followed() > self.thin_at {
            // Most newborns are about to die, so they pay first where they are many.
            let longer = self.newborn.len() > self.tested.len() / 2;
            let samples = if longer { &mut self.newborn } else { &mut self.tested };
            thin(samples, &mut self.random, watcher);
            self.thin_at = MAX_FOLLOWED.max(self.followed() * 9 / 8);
        }
    }

    pub(crate) fn followed(&self) -> usize {
        self.tested.len() + self.newborn.len()
    }

    pub(crate) fn release_all(&mut self, watcher: &mut impl Watcher<H>) {
        let samples = self.tested.drain(..).chain(self.newborn.drain(..));
        samples.filter_map(|sample| sample.handle).for_each(|handle| watcher.release(handle));
    }

    /// The classes that have changed since the last call. The heap holds `used` bytes.
    pub(crate) fn changed_classes(&mut self, used: u64) -> Vec<Arc<Class>> {
        let mut living: FxHashMap<u32, Living> = FxHashMap::default();
        for sample in self.tested.iter().filter(|at| self.classes[at.class as usize].changed) {
            living.entry(sample.class).or_default().add(sample);
        }
        let books = (0..).zip(&mut self.classes).filter(|(_, book)| book.changed);
        books
            .map(|(id, book)| {
                book.changed = false;
                let mut living = living.remove(&id).unwrap_or_default();
                living.total.doubt +=
                    book.unfollowed.min(used as f64 - living.total.bytes).max(0.0) / 2.0;
                let mut class = book.to_class(id, &living);
                if let Some(live) = class.live.as_mut().filter(|_| self.with_garbage) {
                    live.error = None;
                }
                Arc::new(class)
            })
            .collect()
    }
}

impl Book {
    fn bury<H>(&mut self, sample: &Sample<H>) {
        self.changed = true;
        if sample.counted {
            self.freed.add(sample);
            self.dead.add(sample);
            self.dead_sizes[size_bucket(sample.size)] += sample.objects;
        }
        if sample.born.is_some() && usize::from(sample.survived) < ELDER {
            self.survival[usize::from(sample.survived)] += sample.objects;
        }
    }

    fn to_class(&self, id: u32, living: &Living) -> Class {
        let whole = |count: f64| count.round() as u64;
        let ages_known = living.generations > 0 || living.total.bytes == 0.0;
        Class {
            id,
            name: self.name.clone(),
            before: Some(living.total.plus(self.dead).tally()),
            live: Some(living.total.tally()),
            allocated: Some(self.allocated.tally()),
            freed: Some(self.freed.tally()),
            sizes: Some(living.sizes.map(whole)),
            dead_sizes: Some(self.dead_sizes.map(whole)),
            survival: self.has_ages.then(|| self.survival.map(whole)),
            live_ages: ages_known.then(|| living.ages.map(whole)),
            generations: ages_known.then(|| living.generations.min(GENERATIONS_CAP)),
            ..Class::default()
        }
    }
}

impl Living {
    fn add<H>(&mut self, sample: &Sample<H>) {
        if sample.counted {
            self.total.add(sample);
            self.sizes[size_bucket(sample.size)] += sample.objects;
        }
        if sample.born.is_some() {
            self.ages[usize::from(sample.survived).min(ELDER)] += sample.objects;
            self.generations += u32::from(sample.born != self.last_born);
            self.last_born = sample.born;
        }
    }
}
