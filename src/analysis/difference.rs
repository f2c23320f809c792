//! What grew between the ends of two histories. Their class ids have nothing in common, so classes
//! are matched by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Figures, Filter, HeapHistory, HolderChange};
use crate::model::{Accuracy, Measure, Tally};

pub(crate) struct Difference {
    /// The class that grew most comes first.
    pub classes: Vec<Change>,
    /// This is the sum over the classes that are known on both sides.
    pub total: Change,
    /// These holders grew. This is `None` unless both heaps were walked.
    pub holders: Option<Vec<HolderChange>>,
}

pub(crate) struct Change {
    pub name: Arc<str>,
    /// A side is `None` where a partial table does not list the class. The class may still have
    /// objects there.
    pub sides: [Option<Side>; 2],
}

#[derive(Clone, Copy)]
pub(crate) struct Side {
    pub live: Tally,
    pub accuracy: Accuracy,
}

impl Change {
    /// Returns the growth in objects and in bytes.
    pub(crate) fn growth(&self) -> Option<(i64, i64)> {
        let [a, b] = [self.sides[0]?.live, self.sides[1]?.live];
        Some((
            b.objects.wrapping_sub(a.objects) as i64,
            b.bytes.wrapping_sub(a.bytes) as i64,
        ))
    }

    /// The difference of two upper bounds is no upper bound.
    pub(crate) fn accuracy(&self) -> Accuracy {
        let exact = self
            .sides
            .iter()
            .flatten()
            .all(|side| side.accuracy == Accuracy::Exact);
        if exact {
            Accuracy::Exact
        } else {
            Accuracy::Estimated
        }
    }

    /// Returns the standard error of the growth in bytes, where either side is sampled.
    pub(crate) fn error_bytes(&self) -> Option<u64> {
        let both = self.sides[0]?.live + self.sides[1]?.live;
        both.error.map(|_| both.error_bytes().round() as u64)
    }
}

impl Difference {
    /// A class passes `filter` if it does on either side.
    pub(crate) fn of(heaps: [&HeapHistory; 2], filter: &Filter) -> Self {
        let mut by_name: BTreeMap<&Arc<str>, [Option<Figures>; 2]> = BTreeMap::new();
        let mut unlisted = [None; 2];
        for (side, heap) in heaps.into_iter().enumerate() {
            let accuracy = heap
                .latest()
                .accuracy
                .of(Measure::Live)
                .filter(|_| !heap.latest().partial);
            unlisted[side] = accuracy.map(|accuracy| Side {
                live: Tally::default(),
                accuracy,
            });
            for (position, track) in heap.tracks.iter().enumerate() {
                // Generated names have an address or a count in them, which differs from run to run.
                let name = track.names.family.as_ref().unwrap_or(&track.names.full);
                *by_name.entry(name).or_default()[side].get_or_insert_default() +=
                    &Figures::of(heap, position, None);
            }
        }
        by_name.retain(|name, sides| {
            sides
                .iter()
                .flatten()
                .any(|side| filter.matches(name, side))
        });

        let change = |name: &Arc<str>, figures: [Option<Figures>; 2]| {
            let side = |figures: Figures| {
                Some(Side {
                    live: figures.live?,
                    accuracy: figures.accuracy.of(Measure::Live)?,
                })
            };
            Change {
                name: name.clone(),
                sides: [0, 1].map(|at| figures[at].and_then(side).or(unlisted[at])),
            }
        };
        let sum = |side: usize| {
            by_name
                .iter()
                .filter(|(name, sides)| change(name, **sides).growth().is_some())
                .filter_map(|(_, sides)| sides[side])
                .reduce(|mut sum, more| {
                    sum += &more;
                    sum
                })
        };
        let name = if filter.is_empty() {
            "All classes"
        } else {
            "All matching"
        };
        let total = change(&name.into(), [sum(0), sum(1)]);
        let mut classes: Vec<Change> = by_name
            .iter()
            .map(|(name, sides)| change(name, *sides))
            .collect();
        classes
            .sort_by_key(|change| std::cmp::Reverse(change.growth().map_or(0, |(_, bytes)| bytes)));
        let [earlier, later] = heaps.map(|heap| heap.walks.latest.as_deref());
        let holders = earlier
            .zip(later)
            .map(|(earlier, later)| later.grown_since(earlier));
        Self {
            classes,
            total,
            holders,
        }
    }
}
