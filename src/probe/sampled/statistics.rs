//! Turns the fates of samples into the numbers of classes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::bound::Scale;
use super::class::{ClassStatistics, ELDER, LiveSums};
use super::sample::Sample;
use super::stacks::StackStatistics;
use super::thinning::thin;
use super::threads::ThreadStatistics;
use crate::model::{Class, Profile, SampledObject, Samples, Site, Tally};

const MAX_FOLLOWED: usize = 60_000;

/// The runtime tells through this whether a tracked object has died.
pub(crate) trait Watcher<H> {
    fn is_dead(&mut self, handle: &H) -> bool;
    fn release(&mut self, handle: H);
}

/// Says which objects a collection can have found dead.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    /// Says whether the collection tests the objects that were born since the last one that did. A
    /// concurrent cycle does not. Until they are tested they stay out of `live`, which they would
    /// fill with garbage.
    pub newborn: bool,
    /// Among the other objects, the collection tests those that have survived at most this many
    /// collections.
    pub up_to_age: u8,
}

/// Holds the classes that have changed, and beside them the sites of each, by its id.
#[derive(Default)]
pub(crate) struct Changes {
    pub classes: Vec<Arc<Class>>,
    pub sites: Vec<(u32, Vec<Site>)>,
}

pub(crate) struct SampledStatistics<H> {
    classes: Vec<ClassStatistics>,
    pub threads: ThreadStatistics,
    /// This is set while samples come with stacks.
    stacks: Option<StackStatistics>,
    has_promotions: bool,
    /// Both lists are in order of birth.
    tested: Vec<Sample<H>>,
    newborn: Vec<Sample<H>>,
    thin_at: usize,
    collections: u32,
    /// A census has counted the garbage too, and no collection has run since.
    with_garbage: bool,
    /// Says whether `live` is what [`recount`](Self::recount) was told.
    recounted: bool,
    scale: Scale,
    random: fastrand::Rng,
}

impl<H> SampledStatistics<H> {
    pub(crate) fn new(random: fastrand::Rng) -> Self {
        Self {
            classes: Vec::new(),
            threads: ThreadStatistics::default(),
            stacks: None,
            has_promotions: false,
            tested: Vec::new(),
            newborn: Vec::new(),
            thin_at: MAX_FOLLOWED,
            collections: 0,
            with_garbage: false,
            recounted: false,
            scale: Scale::NONE,
            random,
        }
    }

    /// Classes are numbered from 0, in the order that they are added.
    pub(crate) fn add_class(&mut self, name: String, has_spare: bool) {
        self.classes.push(ClassStatistics {
            name,
            has_spare,
            ..ClassStatistics::default()
        });
    }

    pub(crate) fn name(&self, class: u32) -> Option<&str> {
        self.classes.get(class as usize).map(|stats| &*stats.name)
    }

    /// Counts an allocation. One with no handle counts in `allocated`, and in the error of `live`.
    pub(crate) fn add(&mut self, sample: Sample<H>) {
        let sample = Sample {
            born: Some(self.collections),
            ..sample
        };
        let stats = &mut self.classes[sample.class as usize];
        stats.allocated.add(&sample);
        self.threads.allocate(&sample);
        if let Some(stacks) = &mut self.stacks {
            stacks.allocate(&sample);
        }
        stats.has_ages = true;
        stats.changed = true;
        if sample.handle.is_some() {
            self.newborn.push(sample);
        } else {
            stats.unfollowed += sample.bytes;
        }
    }

    pub(crate) fn collect(&mut self, reach: Reach, watcher: &mut impl Watcher<H>) {
        self.collections += 1;
        for stats in &mut self.classes {
            stats.changed |=
                stats.dead.bytes > 0.0 || (self.with_garbage && stats.allocated.bytes > 0.0);
            (stats.dead, stats.dead_sizes) = Default::default();
        }
        if reach.newborn {
            self.with_garbage = false;
            self.tested.append(&mut self.newborn);
        }
        self.tested.retain_mut(|sample| {
            let in_reach = sample.survived <= reach.up_to_age;
            let stats = &mut self.classes[sample.class as usize];
            if in_reach
                && sample
                    .handle
                    .as_ref()
                    .is_some_and(|handle| watcher.is_dead(handle))
            {
                stats.bury(sample);
                if let Some(stacks) = &mut self.stacks {
                    stacks.bury(sample);
                }
                if sample.born.is_some() {
                    self.threads.free(sample);
                }
                if let Some(handle) = sample.handle.take() {
                    watcher.release(handle);
                }
                return false;
            }
            if sample.born.is_some() && usize::from(sample.survived) < ELDER {
                stats.changed = true;
                if usize::from(sample.survived) == ELDER - 1 {
                    stats.survive(ELDER, sample);
                }
            }
            sample.survived = sample.survived.saturating_add(1);
            true
        });
    }

    /// Asks after a collection which samples are now in the old space. Only those count whose birth was seen.
    pub(crate) fn find_promoted(&mut self, mut is_old: impl FnMut(&H) -> bool) {
        self.has_promotions = true;
        for sample in &mut self.tested {
            if sample.is_promoted
                || sample.born.is_none()
                || !sample.handle.as_ref().is_some_and(&mut is_old)
            {
                continue;
            }
            let stats = &mut self.classes[sample.class as usize];
            stats.promoted.add(sample);
            stats.changed = true;
            sample.is_promoted = true;
            if let Some(stacks) = &mut self.stacks {
                stacks.promote(sample);
            }
        }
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
        for (stats, (objects, bytes)) in self.classes.iter_mut().zip(unseen) {
            // Where the samples had claimed more than there is, no cumulative count may fall.
            stats.allocated.objects += objects.max(0.0);
            stats.allocated.bytes += bytes.max(0.0);
            stats.freed.objects -= objects.min(0.0);
            stats.freed.bytes -= bytes.min(0.0);
            stats.unfollowed = 0.0;
            stats.changed |= stats.allocated.bytes > 0.0;
        }
        self.tested.extend(samples);
        self.with_garbage = true;
    }

    /// Takes in a count of the whole heap. Where no object is tracked, such counts are all that is
    /// known of the live objects.
    pub(crate) fn recount(&mut self, counts: &[(u32, Tally)]) {
        for stats in &mut self.classes {
            stats.changed |= !self.recounted || stats.counted.objects > 0;
            stats.counted = Tally::default();
        }
        for &(class, count) in counts {
            let stats = &mut self.classes[class as usize];
            (stats.counted, stats.changed) = (stats.counted + count, true);
        }
        self.recounted = true;
    }

    /// Asks `spare_of` about the live samples of the classes that have spare capacity: about `all`,
    /// or else those of a few young ages.
    pub(crate) fn measure_spare(
        &mut self,
        all: bool,
        mut spare_of: impl FnMut(&str, &H) -> Option<u32>,
    ) {
        let is_due = |sample: &&mut Sample<H>| {
            all || matches!((sample.survived, sample.born), (1, _) | (4 | 8, Some(_)))
        };
        for sample in self.tested.iter_mut().filter(is_due) {
            let stats = &mut self.classes[sample.class as usize];
            let handle = sample.handle.as_ref().filter(|_| stats.has_spare);
            if let Some(spare) = handle.and_then(|handle| spare_of(&stats.name, handle)) {
                stats.changed |= std::mem::replace(&mut sample.spare, spare) != spare;
            }
        }
    }

    /// Lists the followed objects that have a stack, newborn ones included.
    pub(crate) fn with_stacks(&self, mut number_of: impl FnMut(&H) -> u64) -> Samples {
        let mut list = Samples::default();
        let mut indices = FxHashMap::default();
        for sample in self.tested.iter().chain(&self.newborn) {
            let (Some(handle), Some(stack)) = (&sample.handle, sample.stack_of_object()) else {
                continue;
            };
            let index = *indices.entry(Arc::as_ptr(stack)).or_insert_with(|| {
                list.stacks.push(stack.for_holders());
                list.stacks.len() as u32 - 1
            });
            list.objects.push(SampledObject {
                handle: number_of(handle),
                stack: index,
                objects: sample.objects as f32 / sample.stack_chance,
                bytes: sample.bytes as f32 / sample.stack_chance,
                code_stack: None,
            });
        }
        list
    }

    /// Says whether samples come with stacks from now on. If not, it forgets those that it has.
    pub(crate) fn expect_stacks(&mut self, are_taken: bool) {
        if are_taken {
            self.stacks.get_or_insert_with(StackStatistics::new);
            return;
        }
        self.stacks = None;
        for sample in self.tested.iter_mut().chain(&mut self.newborn) {
            self.classes[sample.class as usize].changed |= sample.stack.take().is_some();
        }
    }

    /// Returns a profile if one is due. The last one is always due.
    pub(crate) fn profile(&mut self, is_last: bool) -> Option<Arc<Profile>> {
        let stacks = (self.stacks.as_mut()).filter(|stacks| is_last || stacks.is_profile_due())?;
        let name = |class: u32| Some(self.classes[class as usize].name.clone());
        let mut profile = stacks.profile(self.tested.iter(), self.has_promotions, name);
        for row in &mut profile.rows {
            row.site.live = self.scale.tally(row.site.live);
        }
        Some(Arc::new(profile))
    }

    pub(crate) fn unfollowed_bytes(&self) -> u64 {
        self.classes
            .iter()
            .map(|stats| stats.unfollowed)
            .sum::<f64>() as u64
    }

    pub(crate) fn with_garbage(&self) -> bool {
        self.with_garbage
    }

    /// Thins the samples if there are too many.
    pub(crate) fn stay_small(&mut self, watcher: &mut impl Watcher<H>) {
        if self.followed() > self.thin_at {
            // Most newborns are about to die, so they pay first where they are many.
            let longer = self.newborn.len() > self.tested.len() / 2;
            let samples = if longer {
                &mut self.newborn
            } else {
                &mut self.tested
            };
            thin(samples, &mut self.random, watcher);
            self.thin_at = MAX_FOLLOWED.max(self.followed() * 9 / 8);
        }
    }

    pub(crate) fn followed(&self) -> usize {
        self.tested.len() + self.newborn.len()
    }

    pub(crate) fn release_all(&mut self, watcher: &mut impl Watcher<H>) {
        let samples = self.tested.drain(..).chain(self.newborn.drain(..));
        for handle in samples.filter_map(|sample| sample.handle) {
            watcher.release(handle);
        }
    }

    /// Reduces the live estimates from now on, if they add up to more than the heap holds. What a
    /// census has counted is no estimate, and stays as it is.
    pub(crate) fn keep_within(&mut self, heap_used: u64) {
        let counted = self.tested.iter().filter(|sample| sample.counted);
        let bytes: f64 = counted.map(|sample| sample.bytes).sum();
        // Each class can gain up to a byte by rounding.
        let most = bytes + self.classes.len() as f64;
        let is_count = self.with_garbage || self.recounted;
        let scale = if is_count {
            Scale::NONE
        } else {
            self.scale.fitted(most, heap_used)
        };
        if std::mem::replace(&mut self.scale, scale) != scale {
            for sample in &self.tested {
                self.classes[sample.class as usize].changed = true;
            }
        }
    }

    /// Returns the share that [`keep_within`](Self::keep_within) takes off each live estimate.
    pub(crate) fn reduction(&self) -> f64 {
        1.0 - self.scale.0
    }

    /// Returns what has changed since the last call. The heap holds `used` bytes.
    pub(crate) fn take_changes(&mut self, used: u64) -> Changes {
        let mut living: FxHashMap<u32, LiveSums> = FxHashMap::default();
        for sample in self
            .tested
            .iter()
            .filter(|at| self.classes[at.class as usize].changed)
        {
            living.entry(sample.class).or_default().add(sample);
        }
        let mut changes = Changes::default();
        for (id, stats) in (0..)
            .zip(&mut self.classes)
            .filter(|(_, stats)| stats.changed)
        {
            stats.changed = false;
            let mut living = living.remove(&id).unwrap_or_default();
            let unfollowed = stats
                .unfollowed
                .min(used as f64 - living.total.bytes)
                .max(0.0);
            living.total.variance += (unfollowed / 2.0).powi(2);
            let mut class = stats.to_class(id, &living);
            self.scale.apply(&mut class);
            class.spaces = self.has_promotions.then(|| stats.spaces());
            if let Some(live) = class.live.as_mut().filter(|_| self.with_garbage) {
                (live.error, class.live_noise) = (None, None);
            }
            if self.recounted {
                (class.live, class.live_noise) = (Some(stats.counted), None);
            }
            let mut sites = living.sites.largest();
            for site in &mut sites {
                site.live = self.scale.tally(site.live);
            }
            changes.classes.push(Arc::new(class));
            changes.sites.push((id, sites));
        }
        changes
    }
}
