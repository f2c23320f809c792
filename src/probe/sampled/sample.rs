//! One followed object, and sums of them.

use std::sync::Arc;

use super::Stack;
use crate::model::Tally;

pub(crate) struct Sample<H> {
    /// `None` stands for objects that are taken to live for good.
    pub handle: Option<H>,
    pub class: u32,
    pub size: u64,
    /// The sample stands for this many objects.
    pub objects: f64,
    pub bytes: f64,
    /// This is a relative error of the sampler itself, which more samples do not shrink.
    pub sampler_error: f32,
    /// This thread allocated the object. Thread 0 means none.
    pub thread: u32,
    pub stack: Option<Arc<Stack>>,
    /// The sample had this chance of getting a stack.
    pub stack_chance: f32,
    /// Says whether a free list may give the block to later objects, whose stacks nobody sees.
    pub may_be_reused: bool,
    pub(super) is_promoted: bool,
    /// The object had this many unused bytes when it was last inspected.
    pub spare: u32,
    /// Says whether it counts in `live` and `freed`. After a census, the census's own samples stand
    /// for everything that was in the heap, and older ones go on only to show ages.
    pub(super) counted: bool,
    /// This many collections came before the object's birth, if its birth was seen.
    pub(super) born: Option<u32>,
    pub(super) survived: u8,
}

impl<H> Sample<H> {
    pub(crate) fn new(handle: Option<H>, class: u32, size: u64, objects: f64, bytes: f64) -> Self {
        Self {
            handle,
            class,
            size,
            objects,
            bytes,
            sampler_error: 0.0,
            thread: 0,
            stack: None,
            stack_chance: 1.0,
            may_be_reused: false,
            is_promoted: false,
            spare: 0,
            counted: true,
            born: None,
            survived: 0,
        }
    }

    /// Returns the stack that allocated the object which now has the sample's place.
    pub(super) fn stack_of_object(&self) -> Option<&Arc<Stack>> {
        self.stack.as_ref().filter(|_| !self.may_be_reused)
    }

    /// Says whether the sample was picked by chance. What a census counted and cannot track has no
    /// error.
    fn is_drawn(&self) -> bool {
        self.handle.is_some() || self.born.is_some()
    }

    /// Makes the sample for an allocation that was picked by a sampler which fires once in
    /// `interval` bytes on average.
    pub(crate) fn allocated(handle: Option<H>, class: u32, size: u64, interval: u32) -> Self {
        // The chance that at least one of the object's bytes is picked.
        let chance = -(-(size.max(1) as f64) / f64::from(interval)).exp_m1();
        Self::new(handle, class, size, 1.0 / chance, size as f64 / chance)
    }
}

/// This is a Horvitz-Thompson estimate.
#[derive(Clone, Copy, Default)]
pub(super) struct Estimate {
    pub objects: f64,
    pub bytes: f64,
    /// This is the variance of `bytes`.
    pub variance: f64,
    /// This error of `bytes` does not come from chance.
    sampler_error: f64,
}

impl Estimate {
    pub(super) fn add<H>(&mut self, sample: &Sample<H>) {
        self.add_drawn_again(sample, 1.0);
    }

    /// Adds a sample that a second draw has picked with this `chance`.
    pub(super) fn add_drawn_again<H>(&mut self, sample: &Sample<H>, chance: f64) {
        let bytes = sample.bytes / chance;
        self.objects += sample.objects / chance;
        self.bytes += bytes;
        self.sampler_error += bytes * f64::from(sample.sampler_error);
        if sample.is_drawn() {
            self.variance += bytes * (bytes - sample.size as f64).max(0.0);
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            objects: self.objects + other.objects,
            bytes: self.bytes + other.bytes,
            variance: self.variance + other.variance,
            sampler_error: self.sampler_error + other.sampler_error,
        }
    }

    pub(super) fn tally(&self) -> Tally {
        // With no sample at all, the honest relative error is "all of it".
        let error = if self.bytes > 0.0 {
            (self.variance + self.sampler_error.powi(2)).sqrt() / self.bytes
        } else {
            1.0
        };
        let objects = self.objects.round() as u64;
        let bytes = self.bytes.round() as u64;
        Tally {
            objects,
            bytes,
            error: Some(coarse(error)),
        }
    }

    /// Returns the relative error from chance alone, if that is the smaller part.
    pub(super) fn noise(&self) -> Option<f32> {
        let noise = self.variance.sqrt();
        (noise < self.sampler_error).then(|| coarse(noise / self.bytes))
    }
}

/// An error is itself known only roughly, and its low bits would fill a recording.
pub(super) fn coarse(error: f64) -> f32 {
    f32::from_bits((error as f32).to_bits().next_multiple_of(1 << 16))
}
