//! The numbers in one row of the class table, which can be of one class or of many.

use std::ops::AddAssign;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Filter, HeapHistory};
use crate::model::{
    Accuracies, Accuracy, Class, Measure, OverAllocation, Record, SpaceTallies, Tally,
};

/// Holds the live bytes of each class at a moment that the user chose.
#[derive(Clone, Debug)]
pub(crate) struct Baseline {
    pub collection: u64,
    live: Arc<FxHashMap<u32, u64>>,
}

impl Baseline {
    /// Returns `None` while the live bytes are not known.
    pub(crate) fn of(heap: &HeapHistory) -> Option<Self> {
        heap.latest().accuracy.of(Measure::Live)?;
        let live = heap
            .state
            .classes()
            .iter()
            .filter_map(|class| Some((class.id, class.live?.bytes)));
        Some(Self {
            collection: heap.latest().collections,
            live: Arc::new(live.collect()),
        })
    }
}

/// A figure that is absent is `None`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Figures {
    pub accuracy: Accuracies,
    pub live: Option<Tally>,
    /// This is the change in live bytes since the baseline, or without one since the collection
    /// before.
    pub change: Option<i64>,
    /// This is the change in live bytes over the whole history.
    pub growth: Option<i64>,
    pub rate: Option<u64>,
    pub allocated: Option<u64>,
    pub freed: Option<u64>,
    pub new: Option<u64>,
    pub old: Option<u64>,
    pub promoted: Option<u64>,
    pub average: Option<u64>,
    /// Says whether the average covers only some of the major collections.
    pub rough_average: bool,
    pub over_allocated: Option<u64>,
    /// For several classes, this is the highest value among them.
    pub generations: Option<u32>,
}

impl Figures {
    #[inline(always)]
    pub(super) fn of(heap: &HeapHistory, position: usize, baseline: Option<&Baseline>) -> Self {
        let class = &heap.tracks[position].summary;
        let record = &heap.latest().accuracy;
        let accuracy = class.accuracy_in(record);
        let bytes = |measure, bytes: Option<u64>| bytes.filter(|_| accuracy.has(measure));
        let live = class.live.filter(|_| accuracy.has(Measure::Live));
        let since = |earlier: u64| live.map(|live| live.bytes.wrapping_sub(earlier) as i64);
        let (change, measured_at) = heap.tracks[position].change;
        let first = heap
            .trend
            .items()
            .first()
            .filter(|_| heap.trend.items().len() > 1);
        // A class that an earlier table lacked would seem to have grown from nothing.
        let first = first.filter(|_| !heap.latest().lacks_classes());
        let rate = heap
            .allocation_rate(position)
            .filter(|_| accuracy.has(Measure::Allocated));
        Self {
            accuracy,
            live,
            change: match baseline {
                Some(baseline) => since(baseline.live.get(&class.id).copied().unwrap_or(0)),
                None => live.and(first).map(|_| {
                    if measured_at == heap.measurements {
                        change
                    } else {
                        0
                    }
                }),
            },
            growth: first.and_then(|first| since(first.point(position).bytes as u64)),
            rate: rate.map(|rate| (rate + 0.5) as u64),
            allocated: bytes(Measure::Allocated, class.allocated.get()),
            freed: bytes(Measure::Freed, class.freed.get()),
            new: bytes(Measure::Spaces, class.new.get()),
            old: bytes(Measure::Spaces, class.old.get()),
            promoted: bytes(Measure::Spaces, class.promoted.get()),
            average: bytes(Measure::Live, heap.average(position).map(|mean| mean.bytes)),
            rough_average: !heap.has_every_major(),
            over_allocated: bytes(Measure::OverAllocated, class.over_allocated.get()),
            generations: class
                .generations
                .filter(|_| accuracy.has(Measure::Generations)),
        }
    }
}

impl AddAssign<&Self> for Figures {
    #[inline(always)]
    fn add_assign(&mut self, other: &Self) {
        if self.accuracy != other.accuracy {
            self.accuracy = weakest(&self.accuracy, &other.accuracy);
        }
        self.rough_average |= other.rough_average;
        merge(&mut self.live, other.live, |a, b| a + b);
        merge(&mut self.change, other.change, i64::saturating_add);
        merge(&mut self.growth, other.growth, i64::saturating_add);
        merge(&mut self.generations, other.generations, u32::max);
        for (sum, more) in [
            (&mut self.rate, other.rate),
            (&mut self.allocated, other.allocated),
            (&mut self.freed, other.freed),
            (&mut self.new, other.new),
            (&mut self.old, other.old),
            (&mut self.promoted, other.promoted),
            (&mut self.average, other.average),
            (&mut self.over_allocated, other.over_allocated),
        ] {
            merge(sum, more, u64::saturating_add);
        }
    }
}

fn merge<T>(sum: &mut Option<T>, more: Option<T>, add: impl FnOnce(T, T) -> T) {
    *sum = match (sum.take(), more) {
        (Some(sum), Some(more)) => Some(add(sum, more)),
        (sum, more) => sum.or(more),
    };
}

/// A sum is only as good as its worst part.
fn weakest(a: &Accuracies, b: &Accuracies) -> Accuracies {
    Measure::ALL
        .into_iter()
        .fold(Accuracies::default(), |all, measure| {
            let worst_first =
                [Accuracy::UpperBound, Accuracy::Estimated, Accuracy::Exact].map(Some);
            let worst = worst_first
                .into_iter()
                .find(|accuracy| [a.of(measure), b.of(measure)].contains(accuracy));
            all.with(&[measure], worst.flatten())
        })
}

impl HeapHistory {
    /// Returns the latest record as readers see it, with every class that passes `filter`.
    pub(crate) fn passing(&self, filter: Option<&Filter>) -> Record {
        let passes = |&(at, class): &(usize, &Arc<Class>)| {
            filter.is_none_or(|filter| filter.matches(&class.name, &Figures::of(self, at, None)))
        };
        let classes = self.state.classes().iter().enumerate().filter(passes);
        let classes = classes.map(|(_, class)| class.clone()).collect();
        Record {
            classes,
            ..self.latest().clone()
        }
        .for_reading()
    }

    /// These classes as one, holding only what the latest record has, and with its own accuracy.
    pub(super) fn combined(&self, positions: &[usize]) -> Class {
        self.sum_up(positions, add_class)
    }

    /// Sums only the sizes and the survival, which reads a fraction of the memory.
    pub(super) fn combined_histograms(&self, positions: &[usize]) -> Class {
        self.sum_up(positions, add_histograms)
    }

    fn sum_up(&self, positions: &[usize], add: impl Fn(&mut Class, &Class)) -> Class {
        let mut sum = Class::default();
        let mut accuracy = Accuracies::default();
        let record = self.latest().accuracy;
        for &position in positions {
            let own = self.tracks[position].summary.accuracy_in(&record);
            if own != accuracy {
                accuracy = weakest(&accuracy, &own);
            }
            add(&mut sum, &self.state.classes()[position]);
        }
        if let &[only] = positions {
            sum.subtypes
                .clone_from(&self.state.classes()[only].subtypes);
        }
        // What the last collection did is still worth seeing during the ticks after it.
        for measure in [Measure::Before, Measure::DeadSizes] {
            let like_freed = accuracy.of(measure).or(accuracy.of(Measure::Freed));
            accuracy = accuracy.with(&[measure], like_freed.filter(|_| self.pauses.count() > 0));
        }
        sum.keep(&accuracy);
        Class {
            accuracy: Some(accuracy),
            ..sum
        }
    }
}

fn counts<const N: usize>(sum: &mut Option<[u64; N]>, more: &Option<[u64; N]>) {
    if let Some(more) = more {
        let sum = sum.get_or_insert([0; N]);
        for (sum, more) in sum.iter_mut().zip(more) {
            *sum = sum.saturating_add(*more);
        }
    }
}

fn add_histograms(sum: &mut Class, class: &Class) {
    counts(&mut sum.sizes, &class.sizes);
    counts(&mut sum.survival, &class.survival);
    counts(&mut sum.survival_bytes, &class.survival_bytes);
}

fn add_class(sum: &mut Class, class: &Class) {
    fn space(sum: &mut SpaceTallies, more: &SpaceTallies) {
        tally(&mut sum.before, more.before);
        tally(&mut sum.live, more.live);
        tally(&mut sum.allocated, more.allocated);
        tally(&mut sum.freed, more.freed);
    }
    fn tally(sum: &mut Option<Tally>, more: Option<Tally>) {
        merge(sum, more, |a, b| a + b);
    }
    tally(&mut sum.before, class.before);
    tally(&mut sum.live, class.live);
    tally(&mut sum.allocated, class.allocated);
    tally(&mut sum.freed, class.freed);
    add_histograms(sum, class);
    counts(&mut sum.dead_sizes, &class.dead_sizes);
    counts(&mut sum.live_ages, &class.live_ages);
    merge(&mut sum.generations, class.generations, u32::max);
    if let Some(more) = &class.spaces {
        let spaces = sum.spaces.get_or_insert_default();
        space(&mut spaces.new, &more.new);
        space(&mut spaces.old, &more.old);
        tally(&mut spaces.promoted, more.promoted);
    }
    if let Some(more) = &class.over_allocated {
        let OverAllocation { bytes, sizes } = &mut **sum.over_allocated.get_or_insert_default();
        *bytes = bytes.saturating_add(more.bytes);
        counts(sizes, &more.sizes);
    }
}
