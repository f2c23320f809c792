//! Times collections, and joins those that come too fast to have a record each.

use std::time::{Duration, Instant};

/// In the long run a record comes at most this often,
pub(super) const SPACING: Duration = Duration::from_millis(250);
/// and after a quiet spell this many can come at once.
const BURST: u32 = 8;
pub(super) const OLDEST: u8 = 2;

/// The collections of one record.
#[derive(Clone, Copy, Default)]
pub(super) struct Collected {
    pub count: u64,
    /// The oldest that any of them tested.
    pub generation: u8,
    pub longest: Option<Duration>,
    pub forced: bool,
}

pub(super) struct Collections {
    /// Of the process's whole life.
    pub count: u64,
    began: Option<Instant>,
    pub unrecorded: Option<Collected>,
    /// When the records so far would have been over, had they come evenly.
    paid_until: Instant,
}

impl Collections {
    pub(super) fn new(count: u64) -> Self {
        Self { count, began: None, unrecorded: None, paid_until: Instant::now() }
    }

    pub(super) fn begin(&mut self) {
        self.began = Some(Instant::now());
    }

    pub(super) fn is_under_way(&self) -> bool {
        self.began.is_some()
    }

    /// Returns whether a record is to be closed now.
    pub(super) fn end(&mut self, generation: u8, forced: bool) -> bool {
        let (now, joined) = (Instant::now(), self.unrecorded.get_or_insert_default());
        self.count += 1;
        *joined = Collected {
            count: joined.count + 1,
            generation: joined.generation.max(generation),
            longest: joined.longest.max(self.began.take().map(|began| now - began)),
            forced: joined.forced || forced,
        };
        // A full collection draws on a reserve that the young ones leave alone.
        let burst = if generation >= OLDEST { 2 * BURST } else { BURST };
        let is_due = forced || self.paid_until < now + SPACING * burst;
        if is_due {
            self.paid_until = self.paid_until.max(now) + SPACING;
        }
        is_due
    }
}
