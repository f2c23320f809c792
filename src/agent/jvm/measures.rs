//! What the agent can measure, and how well.

use crate::model::{Accuracies, Accuracy, AgeUnit, FreedBy, HeapInfo, Kind, Measure};
use crate::probe::GENERATIONS_CAP;

const OF_THE_LIVING: [Measure; 2] = [Measure::Live, Measure::Sizes];
const OF_COLLECTIONS: [Measure; 6] = [
    Measure::Freed,
    Measure::Survival,
    Measure::LiveAges,
    Measure::Generations,
    Measure::OverAllocated,
    Measure::Sites,
];
const NOT_FOLLOWED: &str = "generational ZGC would keep every followed object alive";

/// Holds the facts that a record's accuracy depends on.
#[derive(Clone, Copy)]
pub(super) struct State {
    /// Says whether samples are tracked at all.
    pub follows: bool,
    pub collected: bool,
    /// Says whether the live objects are as a census found them, with garbage included.
    pub counted: bool,
    pub sites: bool,
    pub has_promotions: bool,
}

impl State {
    pub(super) fn accuracy(self, kind: Kind) -> Accuracies {
        let estimated = Some(Accuracy::Estimated);
        let mut accuracy = Accuracies::default().with(&[Measure::Allocated], estimated);
        if self.follows {
            accuracy = accuracy.with(
                &[Measure::Threads, Measure::Before, Measure::DeadSizes],
                estimated,
            );
            if self.collected {
                accuracy = accuracy
                    .with(&OF_THE_LIVING, estimated)
                    .with(&OF_COLLECTIONS, estimated)
                    .with(
                        &[Measure::Spaces],
                        estimated.filter(|_| self.has_promotions),
                    );
            }
        }
        if self.counted {
            accuracy = accuracy.with(
                &OF_THE_LIVING[..1 + usize::from(self.follows)],
                Some(Accuracy::UpperBound),
            );
        }
        if !self.sites {
            accuracy = accuracy.with(&[Measure::Sites], None);
        }
        if kind.is_collection() {
            accuracy
        } else {
            accuracy.between_collections()
        }
    }
}

pub(super) fn heap_info(follows: bool, has_promotions: bool) -> HeapInfo {
    let accuracy = State {
        follows,
        collected: true,
        counted: !follows,
        sites: true,
        has_promotions,
    }
    .accuracy(Kind::Major);
    let why = |measure| match measure {
        _ if accuracy.has(measure) => None,
        Measure::Spaces => Some("this collector does not tell an object's space"),
        Measure::Subtypes => None,
        _ => Some(NOT_FOLLOWED),
    };
    HeapInfo {
        age_unit: follows.then_some(AgeUnit::Collections),
        generations_cap: follows.then_some(GENERATIONS_CAP),
        freed_by: follows.then_some(FreedBy::Allocator),
        live_by_census: !follows,
        ..HeapInfo::new("main", accuracy, why)
    }
}
