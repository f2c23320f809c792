//! The mean of a class's live tally over major collections.

use super::Tally;

/// Keeps a running sum. A collection that is not added counts as zero.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Average {
    objects: f64,
    bytes: f64,
    /// The same samples stand for a class from one collection to the next, so errors don't cancel.
    error_bytes: Option<f64>,
}

impl Average {
    pub(crate) fn add(&mut self, live: Tally) {
        self.objects += live.objects as f64;
        self.bytes += live.bytes as f64;
        if live.error.is_some() {
            *self.error_bytes.get_or_insert(0.0) += live.error_bytes();
        }
    }

    pub(crate) fn over(&self, majors: u64) -> Tally {
        let mean = |sum: f64| (sum / majors as f64).round() as u64;
        let error = self
            .error_bytes
            .map(|error| (error / self.bytes.max(1.0)) as f32);
        Tally {
            objects: mean(self.objects),
            bytes: mean(self.bytes),
            error,
        }
    }
}
