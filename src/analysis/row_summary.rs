//! What the table needs of a class. These lie side by side, where the classes are all over memory,
//! so a sort of very many does not wait for the cache.

use crate::model::{Accuracies, Class, Tally};

/// Takes half the room of an `Option`. No heap has the one value that it cannot hold.
#[derive(Clone, Copy, Default)]
pub(super) struct Bytes(Option<std::num::NonZeroU64>);

impl Bytes {
    fn new(bytes: Option<u64>) -> Self {
        Self(bytes.and_then(|count| count.saturating_add(1).try_into().ok()))
    }

    fn of(tally: Option<Tally>) -> Self {
        Self::new(tally.map(|tally| tally.bytes))
    }

    #[inline]
    pub(super) fn get(self) -> Option<u64> {
        self.0.map(|stored| stored.get() - 1)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct RowSummary {
    pub id: u32,
    pub accuracy: Option<Accuracies>,
    pub live: Option<Tally>,
    pub allocated: Bytes,
    pub freed: Bytes,
    pub new: Bytes,
    pub old: Bytes,
    pub promoted: Bytes,
    pub over_allocated: Bytes,
    pub generations: Option<u32>,
}

impl RowSummary {
    pub(super) fn of(class: &Class) -> Self {
        let spaces = class.spaces.as_deref();
        Self {
            id: class.id,
            accuracy: class.accuracy,
            live: class.live,
            allocated: Bytes::of(class.allocated),
            freed: Bytes::of(class.freed),
            new: Bytes::of(spaces.and_then(|spaces| spaces.new.live)),
            old: Bytes::of(spaces.and_then(|spaces| spaces.old.live)),
            promoted: Bytes::of(spaces.and_then(|spaces| spaces.promoted)),
            over_allocated: Bytes::new(class.over_allocated.as_ref().map(|spare| spare.bytes)),
            generations: class.generations,
        }
    }

    /// As [`Class::accuracy_in`].
    #[inline]
    pub(super) fn accuracy_in(&self, record: &Accuracies) -> Accuracies {
        self.accuracy.map_or(*record, |own| own.within(record))
    }
}
