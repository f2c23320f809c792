//! Stops the program, when a monitor asks or a census fits its budget. Each pause gets a record.

use std::time::Duration;

use super::Watch;
use crate::agent::jvm::census::{self, Outcome};
use crate::agent::jvm::census_plan::Due;
use crate::agent::jvm::holders;
use crate::agent::jvm::predictions::HeapSizes;
use crate::ipc::Consent;
use crate::model::{Holders, Kind, OwnPause, Record};

impl Watch<'_> {
    pub(super) fn sizes(&self) -> HeapSizes {
        HeapSizes { live: self.left_by_collection.unwrap_or(self.used), used: self.used }
    }

    fn used_now(&self) -> Option<u64> {
        self.tools.jni.heap_used_and_limit().map(|(used, _)| used)
    }

    pub(super) fn search_for_holders(&mut self, class: u32, consent: &Consent) {
        let sizes = HeapSizes { used: self.used_now().unwrap_or(self.used), ..self.sizes() };
        let time_limit = self.predictions.holders_time_limit(sizes);
        let collections = self.collections();
        let Some(found) = holders::find(self.tools, class, time_limit, consent) else {
            if !consent.is_withdrawn() {
                let nothing = Holders { collections, partial: true, ..Holders::default() };
                self.ledger.set_holders(class, nothing);
            }
            return;
        };
        let pause = Duration::from_nanos(found.pause_ns);
        let cause =
            if found.partial { "search for holders, stopped early" } else { "search for holders" };
        self.predictions.learn_holders(sizes, found.partial, pause);
        self.ledger.set_holders(class, Holders { collections, ..found });
        self.publish_pause(cause, pause);
    }

    /// A heap that is too full at the attach may fit the budget right after a collection.
    pub(super) fn take_census_if_due(&mut self) {
        let Some(due) = self.census.due() else { return };
        // The size in the last record is tried first, which spares most calls to the JVM.
        if !self.census_fits(self.used, due) || self.publisher.monitors() == 0 {
            return;
        }
        let Some(used) = self.used_now().filter(|&used| self.census_fits(used, due)) else {
            return;
        };
        let time_limit = || match due {
            Due::Asked => Some(Duration::MAX),
            Due::Within(budget) => self.predictions.census_time_limit(self.used_now()?, budget),
        };
        let is_cancelled = || due == Due::Asked && !self.census.is_asked_for();
        let outcome = census::take(self.tools, self.hooks, used, time_limit, is_cancelled);

        let mut wasted = None;
        match &outcome {
            Outcome::Counted(census) => {
                let objects = census.counts.iter().map(|(_, count)| count.objects).sum();
                self.predictions.learn_census(used, Some(objects), census.pause);
            }
            &Outcome::StoppedEarly(pause) => {
                self.predictions.learn_census(used, None, pause);
                wasted = Some(pause);
            }
            Outcome::Postponed | Outcome::Refused => {}
        }
        self.census.taken(due, outcome);
        if let Some(pause) = wasted {
            self.publish_pause("census, stopped early", pause);
        }
    }

    fn census_fits(&self, used: u64, due: Due) -> bool {
        let Due::Within(budget) = due else { return true };
        self.predictions.census(used) <= budget
            && self.predictions.census_time_limit(used, budget).is_some()
    }

    /// This is for a pause that was no collection and gave no census.
    fn publish_pause(&mut self, cause: &str, pause: Duration) {
        let own_pause = Some(OwnPause::new(cause, pause));
        self.publish(Record { own_pause, ..self.between_collections(Kind::Tick) });
    }
}
