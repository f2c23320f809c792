//! Fills in records and sends them.

use std::sync::Arc;
use std::time::Instant;

use super::Watch;
use crate::agent::jvm::collections::usage;
use crate::agent::jvm::measures::State;
use crate::agent::jvm::schedules::HeapSizes;
use crate::model::{Action, Kind, Offer, Record, TICK, Usage, now_ns};

/// Estimates exceed the heap by a little through chance alone. A note tells of a larger reduction.
const NOTABLE_REDUCTION: f64 = 0.05;

impl Watch<'_> {
    pub(super) fn collections(&self) -> u64 {
        self.cycles
            .as_ref()
            .map_or(self.classifier.collections, |cycles| cycles.count())
    }

    pub(super) fn usage_now(&self) -> Usage {
        let mut usage = usage(&self.hooks.gauges.read());
        // Between pauses the counters lag, and the runtime's own answer does not.
        usage.used = self
            .tools
            .jni
            .heap_used_and_limit()
            .map(|(used, _)| used)
            .or(usage.used);
        usage.free = usage
            .capacity
            .zip(usage.used)
            .map(|(all, used)| all.saturating_sub(used));
        if self.cycles.is_some() || self.hooks.gauges.sizes_lag() {
            Usage {
                new: None,
                old: None,
                ..usage
            }
        } else {
            usage
        }
    }

    pub(super) fn between_collections(&self, kind: Kind) -> Record {
        Record {
            kind,
            collections: self.collections(),
            time_ns: now_ns(),
            usage: self.usage_now(),
            ..Record::default()
        }
    }

    fn offers(&self, usage: &Usage) -> Vec<Offer> {
        let sampler = &self.hooks.sampler;
        let schedules = &self.schedules;
        let mut offers = Vec::new();
        if self.offers_census() {
            offers.push(schedules.census.offer(Action::Census, self.used));
        }
        offers.push(
            schedules
                .collection
                .offer(Action::Collect, self.sizes().live),
        );
        if sampler.follows() {
            offers.push(Offer::of_sites(sampler.takes_stacks()));
        }
        // The young space may have filled up again by the time that the user accepts.
        let used = self.used.max(usage.used_before.unwrap_or(0));
        let units = schedules.holders_units(HeapSizes {
            used,
            ..self.sizes()
        });
        offers.push(schedules.holders.offer(Action::Holders, units));
        offers
    }

    pub(super) fn publish(&mut self, mut record: Record) {
        let sampler = &self.hooks.sampler;
        let follows = self.hooks.sampler.follows();
        let counted = if follows {
            self.statistics.with_garbage()
        } else {
            self.has_census
        };
        let state = State {
            follows,
            collected: self.left_by_collection.is_some(),
            counted,
            sites: sampler.takes_stacks(),
            has_promotions: self.hooks.gauges.old_space.is_some(),
        };
        self.used = record.usage.used.unwrap_or(self.used);
        record.accuracy = state.accuracy(record.kind);
        record.usage.limit = Some(self.tools.heap_limit);
        record.partial = !self.has_census;
        record.offers = self.offers(&record.usage);
        record.class_init = self.hooks.gauges.class_loads();
        let census = self.schedules.census_work(self.used);
        record
            .notes
            .extend(self.schedules.census.note(Instant::now(), &census));
        if self.census_was_refused {
            record.notes.push("The JVM refused the census".into());
        }
        if sampler.stacks.is_full() {
            record
                .notes
                .push("There are too many different stacks: some samples get none".into());
        }
        if sampler.is_biased() {
            record.notes.push("Threads that come and go have upset the JVM's sampler: some estimates may be several times off".into());
        }
        if let Some(used) = record.usage.used {
            self.statistics.keep_within(used);
        }
        if self.statistics.reduction() > NOTABLE_REDUCTION {
            let percent = self.statistics.reduction() * 100.0;
            record.notes.push(format!(
                "The samples add up to more than the heap holds: live figures are reduced by {percent:.0} %"
            ));
        }
        let changes = self
            .statistics
            .take_changes(self.used.max(self.left_by_collection.unwrap_or(0)));
        record.classes = changes.classes;
        self.publisher.set_sites(0, changes.sites);
        record.profile = record.profile.or_else(|| self.statistics.profile(false));
        if follows {
            (record.activity, record.threads) = (
                Some(self.statistics.threads.all()),
                self.statistics.threads.each(),
            );
            if let size @ 1.. = self.statistics.unfollowed_bytes().div_ceil(1 << 20) {
                record.notes.push(format!(
                    "{size} MiB of huge arrays are in allocated only: following them would delay their release"
                ));
            }
        } else {
            for class in &mut record.classes {
                Arc::make_mut(class).keep(&record.accuracy);
            }
            record
                .notes
                .push("Generational ZGC: live bytes are as the last census found them".into());
        }
        self.publisher.publish(record);
        self.next_tick = Instant::now() + TICK;
        self.statistics.stay_small(&mut self.tools.jni);
    }
}
