//! What a runtime promises to report about a heap. What it leaves out shows as absent.

use super::{GENERATIONS_CAP, Space};
use crate::model::{
    Absence, Accuracies, Accuracy, AgeUnit, FreedBy, HeapInfo, MAX_CLASSES, Measure, clip_name,
};

/// How the probe learns what has died in a space.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reporting {
    /// A collection that tests the space reports every survivor, and the rest have died. This suits
    /// copying and marking collectors.
    #[default]
    Survivors,
    /// Every death is reported, and the rest live. This suits sweepers and reference counts.
    Deaths,
}

/// What a runtime knows of an object's age.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ageing {
    /// It keeps the 32-bit [`Heap::birth_stamp`](super::Heap::birth_stamp) of each object.
    /// Gives survival, live ages and generations.
    BirthStamps,
    /// It keeps three bits, and adds one whenever a collection tests the object and keeps it.
    /// Gives survival and live ages, in which minor collections don't age the old space.
    Counted,
}

/// The measures of one heap. Every heap has before, live, allocated, freed and threads.
#[derive(Clone, Debug)]
#[must_use]
pub struct HeapConfig {
    name: String,
    pub(super) reporting: [Reporting; 2],
    pub(super) ageing: Option<Ageing>,
    pub(super) accuracy: Accuracies,
    pub(super) max_classes: u32,
    pub(super) collects_on_request: bool,
}

impl HeapConfig {
    /// A heap of one space whose collector reports survivors.
    pub fn new(name: &str) -> Self {
        use Measure::{Allocated, Before, Freed, Live, Threads};
        Self {
            name: clip_name(name).to_owned(),
            reporting: Default::default(),
            ageing: None,
            accuracy: Accuracies::default(),
            max_classes: 65_536,
            collects_on_request: false,
        }
        .with(&[Before, Live, Allocated, Freed, Threads])
    }

    /// Says how deaths in `space` become known.
    pub fn reporting(mut self, space: Space, reporting: Reporting) -> Self {
        self.reporting[space as usize] = reporting;
        self
    }

    /// The heap has a new and an old space, and promotions are reported.
    pub fn spaces(self) -> Self {
        self.with(&[Measure::Spaces])
    }

    /// Shows the size histograms of live and dead objects.
    pub fn sizes(self) -> Self {
        self.with(&[Measure::Sizes, Measure::DeadSizes])
    }

    /// Every [`Object`](super::Object) comes with its age.
    pub fn ages(mut self, ageing: Ageing) -> Self {
        self.ageing = Some(ageing);
        let generations = (ageing == Ageing::BirthStamps).then_some(Accuracy::Exact);
        self.accuracy = self.accuracy.with(&[Measure::Generations], generations);
        self.with(&[Measure::Survival, Measure::LiveAges])
    }

    /// The collector calls [`Marker::spare`](super::Marker::spare).
    pub fn over_allocation(self) -> Self {
        self.with(&[Measure::OverAllocated])
    }

    /// The collector calls [`Marker::subtype`](super::Marker::subtype).
    pub fn subtypes(self) -> Self {
        self.with(&[Measure::Subtypes])
    }

    /// The runtime polls [`Heap::take_collection_request`](super::Heap::take_collection_request).
    pub fn collects_on_request(mut self) -> Self {
        self.collects_on_request = true;
        self
    }

    /// Raises or lowers the limit of 65,536 classes, up to a million. Each thread reserves 560 bytes
    /// of address space a class, and uses memory only for the classes that it allocates.
    pub fn max_classes(mut self, classes: u32) -> Self {
        self.max_classes = classes.min(MAX_CLASSES as u32 - 1);
        self
    }

    fn with(mut self, measures: &[Measure]) -> Self {
        self.accuracy = self.accuracy.with(measures, Some(Accuracy::Exact));
        self
    }

    pub(super) fn describe(&self) -> HeapInfo {
        let no_ages = "the runtime keeps no ages";
        let (age_unit, absent) = match self.ageing {
            Some(Ageing::BirthStamps) => (Some(AgeUnit::Collections), vec![]),
            Some(Ageing::Counted) => (
                Some(AgeUnit::Tests),
                vec![(Measure::Generations, "the runtime keeps ages only up to 7")],
            ),
            None => (
                None,
                [Measure::Survival, Measure::LiveAges, Measure::Generations]
                    .map(|measure| (measure, no_ages))
                    .to_vec(),
            ),
        };
        HeapInfo {
            name: self.name.clone(),
            accuracy: self.accuracy,
            absent: absent
                .into_iter()
                .map(|(what, why)| Absence::new(what, why))
                .collect(),
            age_unit,
            generations_cap: self
                .accuracy
                .of(Measure::Generations)
                .and(Some(GENERATIONS_CAP)),
            freed_by: Some(FreedBy::Freer),
            ..HeapInfo::default()
        }
    }
}
