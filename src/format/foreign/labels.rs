//! A key that exports add to foreign formats, which have no word for an estimate or for "unknown".
//! Other tools pass over it. We read it back, so that no export turns an estimate into a fact.

use serde::{Deserialize, Serialize};

use crate::model::{Accuracies, Accuracy, Kind, Measure, Record};

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(remote = "Accuracy", rename_all = "snake_case")]
enum Word {
    Exact,
    Estimated,
    UpperBound,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Kind", rename_all = "snake_case")]
enum KindWord {
    Minor,
    Major,
    Tick,
    Census,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Label(#[serde(with = "Word")] Accuracy);

/// A measure with no label is absent, whatever zeros the format needs in its place.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Labels {
    live: Label,
    #[serde(skip_serializing_if = "Option::is_none")]
    sizes: Option<Label>,
    #[serde(skip_serializing_if = "Option::is_none")]
    over_allocated_bytes: Option<Label>,
    #[serde(with = "KindWord")]
    pub kind: Kind,
    /// See [`Record::partial`].
    #[serde(default)]
    pub partial: bool,
}

impl Labels {
    /// Returns `None` if it has no live objects to export.
    pub(super) fn of(record: &Record) -> Option<Self> {
        let label = |measure| record.accuracy.of(measure).map(Label);
        Some(Self {
            live: label(Measure::Live)?,
            sizes: label(Measure::Sizes),
            over_allocated_bytes: label(Measure::OverAllocated),
            kind: record.kind,
            partial: record.partial,
        })
    }

    /// Returns the part of `given` that has a label. `given` has the measures that the format can
    /// hold.
    pub(super) fn apply(&self, given: Accuracies) -> Accuracies {
        let labelled = |all: Accuracies, measures: &[Measure], label: Option<Label>| match label {
            Some(Label(accuracy)) => all.relabel(measures, accuracy),
            None => all.with(measures, None),
        };
        let all = labelled(
            given,
            &[Measure::Live, Measure::Before, Measure::Spaces],
            Some(self.live),
        );
        let all = labelled(all, &[Measure::Sizes, Measure::DeadSizes], self.sizes);
        labelled(all, &[Measure::OverAllocated], self.over_allocated_bytes)
    }
}
