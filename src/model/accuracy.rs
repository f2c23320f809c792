//! Which measures a source has, and how good each one is.

use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

/// How far a number can be trusted. A measure with no accuracy is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
#[non_exhaustive]
pub enum Accuracy {
    /// Every object was counted.
    #[n(0)]
    Exact,
    /// Scaled up from samples.
    #[n(1)]
    Estimated,
    /// Includes garbage.
    #[n(2)]
    UpperBound,
}

/// Something that a source may or may not be able to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[non_exhaustive]
#[rustfmt::skip]
pub enum Measure {
    /// [`Class::before`](super::Class::before) has what was in the heap when the collection began.
    #[n(0)] Before,
    /// [`Class::live`](super::Class::live) has what is alive.
    #[n(1)] Live,
    /// [`Class::allocated`](super::Class::allocated) has all that has been allocated.
    #[n(2)] Allocated,
    /// [`Class::freed`](super::Class::freed) has all that has been freed.
    #[n(3)] Freed,
    /// [`Class::spaces`](super::Class::spaces) has the numbers of the new and the old space.
    #[n(4)] Spaces,
    /// [`Class::sizes`](super::Class::sizes) has the live objects by size.
    #[n(5)] Sizes,
    /// [`Class::dead_sizes`](super::Class::dead_sizes) has the collection's dead objects by size.
    #[n(6)] DeadSizes,
    /// [`Class::over_allocated`](super::Class::over_allocated) has the spare capacity in live
    /// objects.
    #[n(7)] OverAllocated,
    /// [`Class::subtypes`](super::Class::subtypes) has the live objects by subtype.
    #[n(8)] Subtypes,
    /// [`Class::survival`](super::Class::survival) has the objects by how many collections they
    /// survived.
    #[n(9)] Survival,
    /// [`Class::live_ages`](super::Class::live_ages) has the live objects by age.
    #[n(10)] LiveAges,
    /// [`Class::generations`](super::Class::generations) has the number of collections that the
    /// live objects were born in.
    #[n(11)] Generations,
    /// [`Record::threads`](super::Record::threads) has the tallies of each thread.
    #[n(12)] Threads,
    /// [`Class::sites`](super::Class::sites) has the stacks that allocated the live objects.
    #[n(13)] Sites,
}

impl Measure {
    /// In the order of their tags.
    pub(crate) const ALL: [Self; 14] = [
        Self::Before,
        Self::Live,
        Self::Allocated,
        Self::Freed,
        Self::Spaces,
        Self::Sizes,
        Self::DeadSizes,
        Self::OverAllocated,
        Self::Subtypes,
        Self::Survival,
        Self::LiveAges,
        Self::Generations,
        Self::Threads,
        Self::Sites,
    ];
}

/// The accuracy of each measure that is present.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Accuracies([Option<Accuracy>; Measure::ALL.len()]);

impl Accuracies {
    /// Returns the accuracy of `measure`, or `None` where it is absent.
    pub fn of(&self, measure: Measure) -> Option<Accuracy> {
        self.0[measure as usize]
    }

    pub(crate) fn has(&self, measure: Measure) -> bool {
        self.of(measure).is_some()
    }

    pub(crate) fn with(mut self, measures: &[Measure], accuracy: Option<Accuracy>) -> Self {
        for &measure in measures {
            self.0[measure as usize] = accuracy;
        }
        self
    }

    /// Returns the same measures, with those of `measures` that are present changed to `accuracy`.
    pub(crate) fn relabel(mut self, measures: &[Measure], accuracy: Accuracy) -> Self {
        for &measure in measures {
            self.0[measure as usize] = self.of(measure).and(Some(accuracy));
        }
        self
    }

    /// Returns these measures without those that `record` lacks.
    pub(crate) fn within(self, record: &Self) -> Self {
        Self(std::array::from_fn(|at| record.0[at].and(self.0[at])))
    }

    /// Returns the measures that a record between collections still has.
    pub(crate) fn between_collections(self) -> Self {
        self.with(&[Measure::Before, Measure::DeadSizes], None)
    }
}

impl<C> Encode<C> for Accuracies {
    fn encode<W: encode::Write>(
        &self,
        encoder: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), encode::Error<W::Error>> {
        self.0.encode(encoder, context)
    }
}

impl<'b, C> Decode<'b, C> for Accuracies {
    /// Takes a list of any length: an older writer knows fewer measures, a newer one more.
    fn decode(decoder: &mut Decoder<'b>, _: &mut C) -> Result<Self, decode::Error> {
        let mut known = Self::default();
        for (index, accuracy) in decoder.array_iter::<Option<Accuracy>>()?.enumerate() {
            let accuracy = accuracy?;
            if let Some(slot) = known.0.get_mut(index) {
                *slot = accuracy;
            }
        }
        Ok(known)
    }
}
