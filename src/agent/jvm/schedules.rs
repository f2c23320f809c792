//! Says what each pause costs on HotSpot, and holds the schedulers of those pauses.

use std::sync::Mutex;
use std::time::Duration;

use crate::schedule::{PauseModel, Scheduler, Unasked, Work};
use crate::support::lock;

/// These costs are for each byte, and assume an object in every 32 bytes. ZGC and Shenandoah cannot
/// step through their heaps, and follow references from the roots instead.
const CENSUS: PauseModel = PauseModel::new(Duration::from_millis(10), 3.75);
const CENSUS_FROM_ROOTS: PauseModel = PauseModel::new(Duration::from_millis(10), 7.5);
const HOLDERS: PauseModel = PauseModel::new(Duration::from_millis(100), 28.0);
/// This is for small objects on two cores. More cores are quicker.
const FULL_COLLECTION: PauseModel = PauseModel::new(Duration::from_millis(20), 3.0);
/// ZGC and Shenandoah answer a request for a collection with a concurrent cycle.
const CYCLE: PauseModel = PauseModel::new(Duration::from_millis(1), 0.0);

/// The worst heap for a walk has an object in every so many bytes.
const SMALLEST_OBJECT: u64 = 16;
/// When the agent ends a census, the JVM still visits every object that is left. These are the
/// costs of that for each object. From the roots, each one can miss the processor's caches.
const REST_OF_CENSUS: PauseModel = PauseModel::new(Duration::from_millis(10), 20.0);
const REST_OF_CENSUS_FROM_ROOTS: PauseModel = PauseModel::new(Duration::from_millis(10), 400.0);
/// Where no sample is followed, only censuses measure the live objects.
const REPEATED_CENSUS: Unasked = Unasked::Repeated {
    share: 0.01,
    min_interval: Duration::from_secs(5),
};

/// Before this JDK, a search marks objects in their headers. At its end it steps through the whole
/// heap to restore them, garbage included.
const MARKS_IN_BITMAP_SINCE: u32 = 19;
/// Stepping over this many bytes takes as long as searching one.
const STEPPED_PER_SEARCHED: u64 = 32;

/// The library stays loaded, so the next session starts with the models that this one has learnt.
static LEARNT: Mutex<Option<[PauseModel; 4]>> = Mutex::new(None);

/// The sizes that a search for holders depends on, in bytes.
#[derive(Clone, Copy)]
pub(super) struct HeapSizes {
    pub live: u64,
    pub used: u64,
}

pub(super) struct Schedules {
    pub census: Scheduler,
    pub holders: Scheduler,
    pub collection: Scheduler,
    rest_of_census: PauseModel,
    is_concurrent: bool,
    restores_marks: bool,
}

impl Schedules {
    pub(super) fn new(is_concurrent: bool, repeats_census: bool, release: u32) -> Self {
        let [census, rest_of_census, holders, collection] = if is_concurrent {
            [CENSUS_FROM_ROOTS, REST_OF_CENSUS_FROM_ROOTS, HOLDERS, CYCLE]
        } else {
            [CENSUS, REST_OF_CENSUS, HOLDERS, FULL_COLLECTION]
        };
        let unasked = if repeats_census {
            REPEATED_CENSUS
        } else {
            Unasked::Once
        };
        Self {
            census: Scheduler::new(census, unasked),
            holders: Scheduler::new(holders, Unasked::Never),
            collection: Scheduler::new(collection, Unasked::Never),
            rest_of_census,
            is_concurrent,
            restores_marks: release < MARKS_IN_BITMAP_SINCE,
        }
    }

    pub(super) fn with_learnt_models(mut self) -> Self {
        if let Some(models) = *lock(&LEARNT) {
            [
                self.census.model,
                self.rest_of_census,
                self.holders.model,
                self.collection.model,
            ] = models;
        }
        self
    }

    pub(super) fn keep_learnt_models(&self) {
        *lock(&LEARNT) = Some([
            self.census.model,
            self.rest_of_census,
            self.holders.model,
            self.collection.model,
        ]);
    }

    pub(super) fn census_work(&self, used: u64) -> Work {
        let worst_pause = self.rest_of_census.predict_worst(used / SMALLEST_OBJECT);
        Work {
            worst_pause,
            ..Work::new(0, used)
        }
    }

    /// Returns after how long a census must be ended for its pause to stay within `max_pause`. It
    /// is `None` if even a census that is ended at once could take longer.
    pub(super) fn census_time_limit(&self, used: u64, max_pause: Duration) -> Option<Duration> {
        let rest = self.census_work(used).worst_pause;
        if rest > max_pause {
            return None;
        }
        // From the roots, the worst case is of the whole walk, which an early end hardly shortens.
        Some(if self.is_concurrent {
            max_pause
        } else {
            max_pause - rest.max(max_pause / 4)
        })
    }

    /// `objects` is `None` if the census was stopped early.
    pub(super) fn learn_worst_census(&mut self, used: u64, objects: Option<u64>, pause: Duration) {
        if self.is_concurrent {
            self.rest_of_census
                .learn(objects.unwrap_or(used / SMALLEST_OBJECT), pause);
        }
    }

    /// Returns the size of a search, with the restoring of headers counted as searched bytes.
    pub(super) fn holders_units(&self, sizes: HeapSizes) -> u64 {
        sizes.live
            + if self.restores_marks {
                sizes.used / STEPPED_PER_SEARCHED
            } else {
                0
            }
    }

    /// A search is ended so that its whole pause is at most 125 % of the predicted one.
    pub(super) fn holders_time_limit(&self, sizes: HeapSizes) -> Duration {
        let model = self.holders.model;
        model.predict(sizes.live) + model.predict(self.holders_units(sizes)) / 4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX_PAUSE: Duration = Duration::from_millis(200);

    #[test]
    fn a_census_is_ended_in_time_for_the_jvm_to_visit_the_objects_that_are_left() {
        let schedules = Schedules::new(false, false, 21);
        for used in [1 << 20, 64 << 20, 140 << 20] {
            let time_limit = schedules.census_time_limit(used, MAX_PAUSE).unwrap();
            assert!(time_limit + schedules.census_work(used).worst_pause <= MAX_PAUSE);
        }
        assert_eq!(schedules.census_time_limit(160 << 20, MAX_PAUSE), None);
        assert_eq!(
            Schedules::new(true, false, 21).census_time_limit(8 << 20, MAX_PAUSE),
            None
        );
    }

    #[test]
    fn garbage_adds_to_a_search_only_on_jdks_that_restore_headers() {
        let sizes = HeapSizes {
            live: 1000,
            used: 33_000,
        };
        let units =
            [17, 21].map(|release| Schedules::new(false, false, release).holders_units(sizes));
        assert_eq!(units, [2031, 1000]);
    }
}
