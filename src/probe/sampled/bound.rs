//! Keeps the estimates of live bytes within what the runtime knows its heap to hold.

use crate::model::{Class, Tally};

/// A new factor makes every class be sent again. So it is set this far below the highest that
/// fits, and is raised only once it is [`MAX_SLACK`] below that.
const MIN_SLACK: f64 = 1.005;
const MAX_SLACK: f64 = 1.02;

/// All live estimates are reduced by this factor. The samples keep their weights, because cutting
/// those at each excess would make the estimates drift downwards.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Scale(pub f64);

impl Scale {
    pub(super) const NONE: Self = Self(1.0);

    pub(super) fn fitted(self, estimated_bytes: f64, heap_used: u64) -> Self {
        let highest = heap_used as f64 / estimated_bytes.max(1.0);
        if (self.0..self.0 * MAX_SLACK).contains(&highest) {
            return self;
        }
        Self((highest / MIN_SLACK).min(1.0))
    }

    /// Nobody knows which class was too high, so each has the reduction added to its error.
    pub(super) fn apply(self, class: &mut Class) {
        if self == Self::NONE {
            return;
        }
        let Some(estimated) = class.live else { return };
        let live = self.tally(estimated);
        class.live = Some(live);
        class.live_noise = class.live_noise.map(|noise| self.widen(noise));
        if let Some(before) = &mut class.before {
            before.objects = before
                .objects
                .saturating_sub(estimated.objects - live.objects);
            before.bytes = before.bytes.saturating_sub(estimated.bytes - live.bytes);
        }
        for count in class
            .sizes
            .iter_mut()
            .flatten()
            .chain(class.live_ages.iter_mut().flatten())
        {
            *count = self.objects(*count);
        }
        if let Some(spare) = &mut class.over_allocated {
            spare.bytes = self.bytes(spare.bytes);
            for count in spare.sizes.iter_mut().flatten() {
                *count = self.objects(*count);
            }
        }
    }

    pub(super) fn tally(self, tally: Tally) -> Tally {
        if self == Self::NONE {
            return tally;
        }
        let error = tally.error.map(|error| self.widen(error));
        Tally {
            objects: self.objects(tally.objects),
            bytes: self.bytes(tally.bytes),
            error,
        }
    }

    /// This rounds down, so that the sum over all classes stays within the heap.
    fn bytes(self, bytes: u64) -> u64 {
        (bytes as f64 * self.0) as u64
    }

    /// This rounds up, so that a class that has bytes also has an object.
    fn objects(self, objects: u64) -> u64 {
        (objects as f64 * self.0).ceil() as u64
    }

    fn widen(self, error: f32) -> f32 {
        super::sample::coarse(f64::from(error).hypot(1.0 - self.0))
    }
}
