//! Stops the program, when a monitor asks or a census fits its limit. Each pause gets a record.

use std::time::{Duration, Instant};

use super::Watch;
use crate::agent::jvm::census;
use crate::agent::jvm::schedules::HeapSizes;
use crate::agent::jvm::search::{one_class, whole_heap};
use crate::model::{Holders, Kind, OwnPause, Record};
use crate::schedule::{Limit, Outcome, Work};

impl Watch<'_> {
    pub(super) fn sizes(&self) -> HeapSizes {
        HeapSizes {
            live: self.left_by_collection.unwrap_or(self.used),
            used: self.used,
        }
    }

    fn used_now(&self) -> Option<u64> {
        self.tools.jni.heap_used_and_limit().map(|(used, _)| used)
    }

    /// The scheduler learns the pause from the record of the collection, as it does for the JVM's
    /// own collections.
    pub(super) fn collect_if_asked(&mut self) {
        let work = Work::new(0, self.sizes().live);
        let Some(job) = self.schedules.collection.next(Instant::now(), &[work]) else {
            return;
        };
        self.collections_asked += 1;
        self.tools.jvmti.force_collection();
        let outcome = Outcome::unmeasured(job.began.elapsed());
        self.schedules
            .collection
            .finish(Instant::now(), job, outcome);
    }

    pub(super) fn search_if_asked(&mut self) {
        if !self
            .schedules
            .holders
            .is_due(Instant::now(), &Work::new(0, 0))
        {
            return;
        }
        let sizes = HeapSizes {
            used: self.used_now().unwrap_or(self.used),
            ..self.sizes()
        };
        let work = Work::new(0, self.schedules.holders_units(sizes));
        let Some(job) = self.schedules.holders.next(Instant::now(), &[work]) else {
            return;
        };
        let time_limit = self.schedules.holders_time_limit(sizes);
        let class = job.class.filter(|&id| self.statistics.name(id).is_some());
        let outcome = match (self.publisher.take_search(), class) {
            (Some(batches), _) => {
                self.take_in();
                whole_heap::send(self.tools, self.statistics, batches, time_limit, &job.limit)
            }
            (None, Some(class)) => self.search_for_class(class, time_limit, &job.limit),
            (None, None) if job.class.is_some() => Outcome::failed("the heap has no such class"),
            (None, None) => {
                Outcome::failed("there is memory to search for one class only, so select one")
            }
        };
        let pause = match outcome {
            Outcome::Done { cost, .. } => Some(("search for holders", cost)),
            Outcome::StoppedEarly(pause) => Some(("search for holders, stopped early", pause)),
            Outcome::Failed { .. } | Outcome::Postponed => None,
        };
        self.schedules.holders.finish(Instant::now(), job, outcome);
        if let Some((cause, pause)) = pause {
            self.publish_pause(cause, pause);
        }
    }

    fn search_for_class(&mut self, class: u32, time_limit: Duration, limit: &Limit) -> Outcome {
        let found = one_class::find(self.tools, class, time_limit, limit);
        let outcome = match &found {
            Some(found) if found.partial => {
                Outcome::StoppedEarly(Duration::from_nanos(found.pause_ns))
            }
            Some(found) => Outcome::paused(Duration::from_nanos(found.pause_ns)),
            None if limit.is_cancelled() => return Outcome::failed("it was cancelled"),
            None => Outcome::failed("the JVM refused the search"),
        };
        // A released monitor reads no answers, and learns of a failure from an empty result.
        let nothing = Holders {
            partial: true,
            ..Holders::default()
        };
        let holders = Holders {
            collections: self.collections(),
            ..found.unwrap_or(nothing)
        };
        self.publisher.set_holders(0, class, holders);
        outcome
    }

    /// A heap that is too full at the attach may fit the limit right after a collection.
    pub(super) fn take_census_if_due(&mut self) {
        // The size in the last record is tried first, which spares most calls to the JVM.
        let last_known = self.schedules.census_work(self.used);
        if self.pending_census.is_some()
            || !self.schedules.census.is_due(Instant::now(), &last_known)
        {
            return;
        }
        let Some(used) = self.used_now() else { return };
        let work = self.schedules.census_work(used);
        let Some(job) = self.schedules.census.next(Instant::now(), &[work]) else {
            return;
        };
        let time_limit = || match job.limit {
            Limit::MaxPause(max_pause) => self
                .schedules
                .census_time_limit(self.used_now()?, max_pause),
            Limit::Consent(_) => Some(Duration::MAX),
        };
        let is_cancelled = || job.limit.is_cancelled();
        let mut wasted_pause = None;
        let outcome = match census::take(self.tools, self.hooks, used, time_limit, is_cancelled) {
            census::Outcome::Counted(census) => {
                let objects = census.counts.iter().map(|(_, count)| count.objects).sum();
                self.schedules
                    .learn_worst_census(used, Some(objects), census.pause);
                Outcome::paused(self.pending_census.insert(census).pause)
            }
            census::Outcome::StoppedEarly(pause) => {
                self.schedules.learn_worst_census(used, None, pause);
                wasted_pause = Some(pause);
                Outcome::StoppedEarly(pause)
            }
            census::Outcome::Postponed => Outcome::Postponed,
            census::Outcome::Refused => Outcome::failed("the JVM refused the census"),
        };
        self.census_was_refused = matches!(outcome, Outcome::Failed { .. });
        self.schedules.census.finish(Instant::now(), job, outcome);
        if let Some(pause) = wasted_pause {
            self.publish_pause("census, stopped early", pause);
        }
    }

    /// This is for a pause that was no collection and gave no census.
    fn publish_pause(&mut self, cause: &str, pause: Duration) {
        let own_pause = Some(OwnPause::new(cause, pause));
        self.publish(Record {
            own_pause,
            ..self.between_collections(Kind::Tick)
        });
    }
}
