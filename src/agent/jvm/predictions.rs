//! Predicts each pause that the agent can cause, and learns from those that it measured.

use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use crate::support::{PauseModel, lock};

/// These assume an object in every 32 bytes. ZGC and Shenandoah cannot step through their heaps,
/// and follow references from the roots instead.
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

/// Before this JDK, a search marks objects in their headers. At its end it steps through the whole
/// heap to restore them, garbage included.
const MARKS_IN_BITMAP_SINCE: u32 = 19;
/// Stepping over this many bytes takes as long as searching one.
const STEPPED_PER_SEARCHED: u64 = 32;

/// The library stays loaded, so the next session starts with what this one has learnt.
static LEARNT: OnceLock<Mutex<Predictions>> = OnceLock::new();

/// The sizes that a search for holders depends on, in bytes.
#[derive(Clone, Copy)]
pub(super) struct HeapSizes {
    pub live: u64,
    pub used: u64,
}

pub(super) struct Predictions {
    is_concurrent: bool,
    restores_marks: bool,
    census: PauseModel,
    rest_of_census: PauseModel,
    holders: PauseModel,
    pub collection: PauseModel,
}

impl Predictions {
    /// Only the agent's thread takes this lock, and it keeps it for its whole session.
    pub(super) fn of_this_jvm(is_concurrent: bool, release: u32) -> MutexGuard<'static, Self> {
        lock(LEARNT.get_or_init(|| Mutex::new(Self::new(is_concurrent, release))))
    }

    fn new(is_concurrent: bool, release: u32) -> Self {
        let (census, rest_of_census, collection) = if is_concurrent {
            (CENSUS_FROM_ROOTS, REST_OF_CENSUS_FROM_ROOTS, CYCLE)
        } else {
            (CENSUS, REST_OF_CENSUS, FULL_COLLECTION)
        };
        let restores_marks = release < MARKS_IN_BITMAP_SINCE;
        Self { is_concurrent, restores_marks, census, rest_of_census, holders: HOLDERS, collection }
    }

    pub(super) fn census(&self, used: u64) -> Duration {
        self.census.predict(used)
    }

    /// Returns after how long a census must be ended for its pause to stay within `budget`. It is
    /// `None` if even a census that is ended at once could take longer.
    pub(super) fn census_time_limit(&self, used: u64, budget: Duration) -> Option<Duration> {
        let rest = self.rest_of_census.predict_worst(used / SMALLEST_OBJECT);
        if rest > budget {
            return None;
        }
        // From the roots, the worst case is of the whole walk, which an early end hardly shortens.
        Some(if self.is_concurrent { budget } else { budget - rest.max(budget / 4) })
    }

    /// `objects` is `None` if the census was stopped early.
    pub(super) fn learn_census(&mut self, used: u64, objects: Option<u64>, pause: Duration) {
        match objects {
            Some(_) => self.census.learn(used, pause),
            None => self.census.learn_unfinished(used, pause),
        }
        if self.is_concurrent {
            self.rest_of_census.learn(objects.unwrap_or(used / SMALLEST_OBJECT), pause);
        }
    }

    pub(super) fn holders(&self, sizes: HeapSizes) -> Duration {
        self.holders.predict(sizes.live + self.restoring(sizes))
    }

    /// A search is ended so that its whole pause is at most a quarter longer than predicted.
    pub(super) fn holders_time_limit(&self, sizes: HeapSizes) -> Duration {
        let predicted = self.holders(sizes);
        self.holders.predict(sizes.live) + predicted / 4
    }

    pub(super) fn learn_holders(&mut self, sizes: HeapSizes, is_partial: bool, pause: Duration) {
        let units = sizes.live + self.restoring(sizes);
        if is_partial {
            self.holders.learn_unfinished(units, pause);
        } else {
            self.holders.learn(units, pause);
        }
    }

    /// Returns the work of restoring the headers, as a number of searched bytes.
    fn restoring(&self, sizes: HeapSizes) -> u64 {
        if self.restores_marks { sizes.used / STEPPED_PER_SEARCHED } else { 0 }
    }
}
