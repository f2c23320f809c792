//! Times collections, and joins those that come too fast to have a record each.

use std::time::{Duration, Instant};

use crate::schedule::Budget;

/// In the long run, records are at least this far apart.
pub(super) const SPACING: Duration = Duration::from_millis(250);
/// After a quiet spell, this many records can come at once.
const BURST: u32 = 8;
pub(super) const OLDEST: u8 = 2;

/// Sums up the collections of one record.
#[derive(Clone, Copy, Default)]
pub(super) struct Collected {
    pub count: u64,
    /// This is the oldest generation that any of them tested.
    pub generation: u8,
    pub longest: Option<Duration>,
    pub forced: bool,
}

pub(super) struct Collections {
    /// This counts the collections since the process started.
    pub count: u64,
    began: Option<Instant>,
    pub unrecorded: Option<Collected>,
    /// Each record takes [`SPACING`] from this budget.
    records: Budget,
}

impl Collections {
    pub(super) fn new(count: u64) -> Self {
        Self {
            count,
            began: None,
            unrecorded: None,
            records: Budget::new(1.0),
        }
    }

    pub(super) fn begin(&mut self, now: Instant) {
        self.began = Some(now);
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.began.is_some()
    }

    /// Returns whether a record is to be closed now.
    pub(super) fn end(&mut self, now: Instant, generation: u8, forced: bool) -> bool {
        let joined = self.unrecorded.get_or_insert_default();
        self.count += 1;
        *joined = Collected {
            count: joined.count + 1,
            generation: joined.generation.max(generation),
            longest: joined
                .longest
                .max(self.began.take().map(|began| now - began)),
            forced: joined.forced || forced,
        };
        // A full collection draws on a reserve that the young ones leave alone.
        let burst = if generation >= OLDEST {
            2 * BURST
        } else {
            BURST
        };
        let is_due = forced || self.records.debt(now) < SPACING * burst;
        if is_due {
            self.records.spend(now, SPACING);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_of_young_collections_is_joined_and_a_full_one_still_gets_its_record() {
        let mut collections = Collections::new(5);
        let mut now = Instant::now();
        let mut records = 0;
        for pause in (1..=10).cycle().take(2000) {
            collections.begin(now);
            now += Duration::from_millis(pause);
            if collections.end(now, 0, false) {
                records += 1;
                collections.unrecorded = None;
            }
        }
        // The storm lasts 11 seconds.
        assert_eq!(records, 11 * 4 + BURST);
        assert!(collections.end(now, OLDEST, false));
        let joined = collections.unrecorded.unwrap();
        assert_eq!(
            (joined.generation, joined.longest),
            (OLDEST, Some(Duration::from_millis(10)))
        );
        assert_eq!(collections.count, 2006);
    }
}
