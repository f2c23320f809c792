//! Output for people and for programs, outside the screen.

pub(crate) mod csv;
pub(crate) mod difference;
mod json;
pub(crate) mod jsonl;
pub(crate) mod processes;
pub(crate) mod summary;
pub(crate) mod verdict;

use crate::model::{Accuracy, Kind};

/// What JSON and text call a kind of record.
pub(crate) fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Minor => "minor",
        Kind::Major => "major",
        Kind::Tick => "tick",
        Kind::Census => "census",
    }
}

fn accuracy_name(accuracy: Accuracy) -> &'static str {
    match accuracy {
        Accuracy::Exact => "exact",
        Accuracy::Estimated => "estimated",
        Accuracy::UpperBound => "upper_bound",
    }
}

/// Numbers side by side in a table of text.
fn cells(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().map(|text| format!("{text:>11}")).collect()
}
