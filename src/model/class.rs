//! The numbers of one class.

use std::ops::{Add, AddAssign};

use minicbor::{Decode, Encode};

use super::{Accuracies, Holders, Measure, Site, quick_cbor};

/// How many buckets a size histogram has.
pub const SIZE_BUCKETS: usize = 16;
/// How many buckets an age histogram has.
pub const AGE_BUCKETS: usize = 8;

/// Objects per size bucket; [`Description::size_limits`](super::Description) has the edges.
pub type Sizes = [u64; SIZE_BUCKETS];
/// Objects by collections survived; the last bucket is 7 or more.
pub type Ages = [u64; AGE_BUCKETS];

/// The inclusive upper edges of [`size_bucket`]: 32 B, 64 B, … 512 KiB.
pub(crate) const SIZE_LIMITS: [u64; SIZE_BUCKETS - 1] = {
    let mut limits = [0; SIZE_BUCKETS - 1];
    let mut bucket = 0;
    while bucket < limits.len() {
        limits[bucket] = 32 << bucket;
        bucket += 1;
    }
    limits
};

#[inline]
pub(crate) fn size_bucket(bytes: u64) -> usize {
    // On the allocation path a table beats the bit scan, which some processors take slowly.
    static SMALL: [u8; 256] = {
        let mut buckets = [0; 256];
        let mut steps = 1usize;
        while steps < buckets.len() {
            buckets[steps] = steps.ilog2() as u8 + 1;
            steps += 1;
        }
        buckets
    };
    let steps = bytes.wrapping_sub(1) / 32;
    match SMALL.get(steps as usize) {
        Some(&bucket) => usize::from(bucket) % SIZE_BUCKETS,
        None if bytes == 0 => 0,
        None => (steps.ilog2() as usize + 1).min(SIZE_BUCKETS - 1),
    }
}

/// A number of objects and their size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct Tally {
    /// How many objects.
    #[n(0)]
    pub objects: u64,
    /// Their total size.
    #[n(1)]
    pub bytes: u64,
    /// For an estimate, this is the relative standard error of `bytes`.
    #[n(2)]
    pub error: Option<f32>,
}

impl Tally {
    pub(crate) const fn new(objects: u64, bytes: u64) -> Self {
        Self {
            objects,
            bytes,
            error: None,
        }
    }

    /// Returns the standard error in bytes, which is zero where nothing is estimated.
    pub(crate) fn error_bytes(&self) -> f64 {
        f64::from(self.error.unwrap_or(0.0)) * self.bytes as f64
    }

    /// Returns what was added since the cumulative tally stood at `earlier`.
    pub(crate) fn since(self, earlier: Self) -> Self {
        Self::new(
            self.objects.saturating_sub(earlier.objects),
            self.bytes.saturating_sub(earlier.bytes),
        )
    }
}

/// Errors add as those of independent estimates.
impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let bytes = self.bytes.saturating_add(other.bytes);
        let error = self.error.or(other.error).map(|_| {
            let a = self.error_bytes();
            let b = other.error_bytes();
            ((a * a + b * b).sqrt() / bytes.max(1) as f64) as f32
        });
        Self {
            objects: self.objects.saturating_add(other.objects),
            bytes,
            error,
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// One class in one record. A measure that the source lacks is `None`.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
#[non_exhaustive]
pub struct Class {
    /// What identifies the class within its heap. Two classes can share a name.
    #[n(0)]
    pub id: u32,
    /// The name that a programmer writes. It comes from the target and can hold any character.
    #[n(1)]
    pub name: String,
    /// These objects were in the heap when the collection began.
    #[n(2)]
    #[cbor(decode_with = "quick_cbor::tally")]
    pub before: Option<Tally>,
    /// These objects were left in the heap after the collection.
    #[n(3)]
    #[cbor(decode_with = "quick_cbor::tally")]
    pub live: Option<Tally>,
    /// Counts all objects that were ever allocated.
    #[n(4)]
    #[cbor(decode_with = "quick_cbor::tally")]
    pub allocated: Option<Tally>,
    /// Counts all objects that were ever freed.
    #[n(5)]
    #[cbor(decode_with = "quick_cbor::tally")]
    pub freed: Option<Tally>,
    /// Holds the same four tallies for the new and the old space.
    #[n(6)]
    pub spaces: Option<Box<Spaces>>,
    /// Live objects by size.
    #[n(7)]
    #[cbor(decode_with = "quick_cbor::counts")]
    pub sizes: Option<Sizes>,
    /// This collection's dead by size.
    #[n(8)]
    #[cbor(decode_with = "quick_cbor::counts")]
    pub dead_sizes: Option<Sizes>,
    /// Spare capacity inside live objects.
    #[n(9)]
    pub over_allocated: Option<Box<OverAllocation>>,
    /// Breakdowns of the live objects. Each axis counts an object at most once.
    #[n(10)]
    pub subtypes: Option<Vec<Subtype>>,
    /// Bucket `i < 7` counts the objects that died after surviving exactly `i` collections. The
    /// last counts those that reached 7, whether or not they died later.
    #[n(11)]
    #[cbor(decode_with = "quick_cbor::counts")]
    pub survival: Option<Ages>,
    /// Live objects by collections survived.
    #[n(12)]
    #[cbor(decode_with = "quick_cbor::counts")]
    pub live_ages: Option<Ages>,
    /// How many distinct collections the live objects were born in.
    #[n(13)]
    pub generations: Option<u32>,
    /// This is set where the class is counted with another accuracy than its record says.
    #[n(14)]
    pub accuracy: Option<Accuracies>,
    /// The stacks that allocated the most of its live bytes, the largest first. Objects that were
    /// born while stacks were not being taken are in none.
    #[n(15)]
    pub sites: Option<Vec<Site>>,
    /// What kept its objects alive when that was last asked.
    #[n(16)]
    pub holders: Option<Box<Holders>>,
    /// This is set where the error of `live` is mostly a possible bias. It is the rest of the
    /// error, also relative to the bytes. Growth is judged against it, since a bias scales a rise
    /// and cannot make one.
    #[n(17)]
    pub live_noise: Option<f32>,
    /// This has the buckets of `survival`, and counts bytes. Only a source that samples has it.
    #[n(18)]
    #[cbor(decode_with = "quick_cbor::counts")]
    pub survival_bytes: Option<Ages>,
}

impl Class {
    /// Returns by how many bytes `live` may vary while the true value stays level.
    pub(crate) fn noise_bytes(&self) -> f64 {
        let live = self.live.unwrap_or_default();
        Tally {
            error: self.live_noise.or(live.error),
            ..live
        }
        .error_bytes()
    }

    /// Returns the accuracy of this class in a record labelled `record`. A measure that the record
    /// lacks is absent here too.
    pub(crate) fn accuracy_in(&self, record: &Accuracies) -> Accuracies {
        self.accuracy.map_or(*record, |own| own.within(record))
    }

    /// Drops every measure that is not in `present`.
    pub(crate) fn keep(&mut self, present: &Accuracies) {
        for measure in Measure::ALL
            .into_iter()
            .filter(|&measure| !present.has(measure))
        {
            match measure {
                Measure::Before => {
                    self.before = None;
                    if let Some(spaces) = &mut self.spaces {
                        (spaces.new.before, spaces.old.before) = (None, None);
                    }
                }
                Measure::Live => (self.live, self.live_noise) = (None, None),
                Measure::Allocated => self.allocated = None,
                Measure::Freed => self.freed = None,
                Measure::Spaces => self.spaces = None,
                Measure::Sizes => self.sizes = None,
                Measure::DeadSizes => self.dead_sizes = None,
                Measure::OverAllocated => self.over_allocated = None,
                Measure::Subtypes => self.subtypes = None,
                Measure::Survival => (self.survival, self.survival_bytes) = (None, None),
                Measure::LiveAges => self.live_ages = None,
                Measure::Generations => self.generations = None,
                Measure::Sites => self.sites = None,
                Measure::Threads => {}
            }
        }
    }
}

/// A class's numbers by space.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct Spaces {
    /// Where objects are usually born.
    #[n(0)]
    pub new: SpaceTallies,
    /// Where survivors go.
    #[n(1)]
    pub old: SpaceTallies,
    /// Counts all objects that ever moved from the new space to the old. Promotion is not
    /// allocation.
    #[n(2)]
    #[cbor(decode_with = "quick_cbor::tally")]
    pub promoted: Option<Tally>,
}

/// A class's numbers in one space, with the meanings that they have in [`Class`].
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct SpaceTallies {
    /// These objects were in the space when the collection began.
    #[n(0)]
    #[cbor(decode_with = "quick_cbor::tally")]
    pub before: Option<Tally>,
    /// These objects were left in the space after the collection.
    #[n(1)]
    #[cbor(decode_with = "quick_cbor::tally")]
    pub live: Option<Tally>,
    /// Counts all objects that were ever allocated straight into the space.
    #[n(2)]
    #[cbor(decode_with = "quick_cbor::tally")]
    pub allocated: Option<Tally>,
    /// Counts all objects that were ever freed from the space.
    #[n(3)]
    #[cbor(decode_with = "quick_cbor::tally")]
    pub freed: Option<Tally>,
}

/// Capacity that live objects hold and don't use.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct OverAllocation {
    /// All the spare bytes.
    #[n(0)]
    pub bytes: u64,
    /// Objects that have spare bytes, by how many they have.
    #[n(1)]
    #[cbor(decode_with = "quick_cbor::counts")]
    pub sizes: Option<Sizes>,
}

/// The live objects of a class that are of one kind.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[non_exhaustive]
pub struct Subtype {
    /// What the class is being divided by, such as `tier`.
    #[n(0)]
    pub axis: String,
    /// The value on that axis, such as `optimized`.
    #[n(1)]
    pub name: String,
    /// The objects of this kind.
    #[n(2)]
    pub live: Tally,
    /// Counts the same objects by size.
    #[n(3)]
    #[cbor(decode_with = "quick_cbor::counts")]
    pub sizes: Option<Sizes>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bucket_edges_are_inclusive() {
        assert_eq!(size_bucket(0), 0);
        for (bucket, &limit) in SIZE_LIMITS.iter().enumerate() {
            assert_eq!(size_bucket(limit), bucket);
            assert_eq!(size_bucket(limit + 1), bucket + 1);
        }
        assert_eq!(SIZE_LIMITS[14], 512 * 1024);
        assert_eq!(size_bucket(u64::MAX), 15);
    }

    #[test]
    fn errors_add_in_quadrature() {
        let estimate = |bytes, error| Tally {
            objects: 1,
            bytes,
            error: Some(error),
        };
        let sum = estimate(300, 0.1) + estimate(200, 0.2);
        assert_eq!((sum.objects, sum.bytes), (2, 500));
        assert!((sum.error_bytes() - 50.0).abs() < 1e-3);
        assert_eq!((Tally::new(1, 8) + Tally::new(1, 8)).error, None);
    }
}
