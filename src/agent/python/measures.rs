//! What the agent can measure, and how well.

use super::rows::Coverage;
use crate::model::{Accuracies, Accuracy, AgeUnit, FreedBy, HeapInfo, Measure};
use crate::probe::GENERATIONS_CAP;

const OF_THE_LIVING: [Measure; 4] = [
    Measure::Live,
    Measure::Sizes,
    Measure::LiveAges,
    Measure::Generations,
];
/// These need every birth and death, which a free list hides.
const OF_TURNOVER: [Measure; 3] = [Measure::Allocated, Measure::Freed, Measure::Survival];
/// A thread's tally lacks what free lists served, even where every block is counted.
const NEVER_EXACT: [Measure; 3] = [Measure::OverAllocated, Measure::Sites, Measure::Threads];

pub(super) fn accuracy(exact: bool) -> Accuracies {
    let counts = Some(if exact {
        Accuracy::Exact
    } else {
        Accuracy::Estimated
    });
    Accuracies::default()
        .with(&OF_THE_LIVING, counts)
        .with(&OF_TURNOVER, counts)
        .with(&NEVER_EXACT, Some(Accuracy::Estimated))
}

/// Returns the accuracy of a class that is counted less well than the rest of its record.
pub(super) fn accuracy_of(coverage: Coverage) -> Option<Accuracies> {
    match coverage {
        Coverage::Whole => None,
        Coverage::Most => Some(accuracy(false)),
        Coverage::Recycled => Some(accuracy(false).with(&OF_TURNOVER, None)),
    }
}

pub(super) fn heap_info(exact: bool) -> HeapInfo {
    let why = |measure| match measure {
        Measure::Before | Measure::DeadSizes => Some("most objects die between collections"),
        Measure::Spaces => Some("CPython does not move objects between spaces"),
        _ if OF_TURNOVER.contains(&measure) => {
            Some("CPython reuses the objects of this type unseen")
        }
        _ => None,
    };
    HeapInfo {
        age_unit: Some(AgeUnit::Ticks),
        generations_cap: Some(GENERATIONS_CAP),
        freed_by: Some(if exact {
            FreedBy::Freer
        } else {
            FreedBy::Allocator
        }),
        ..HeapInfo::new("main", accuracy(exact), why)
    }
}
