//! Turns the numbers of `analysis` into words and JSON. The screen uses the same words.

pub(crate) mod cause;
mod cell;
pub(crate) mod collapsed;
pub(crate) mod csv;
pub(crate) mod difference;
pub(crate) mod gate;
pub(crate) mod holders;
mod json;
pub(crate) mod jsonl;
pub(crate) mod names;
pub(crate) mod pools;
pub(crate) mod pprof;
pub(crate) mod processes;
pub(crate) mod sites;
pub(crate) mod summary;
pub(crate) mod units;
pub(crate) mod verdict;
pub(crate) mod why;

use crate::analysis::HeapHistory;
use crate::model::{Accuracy, Clock, Kind};

/// Returns the name that JSON and text use for a kind of record.
pub(crate) fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Minor => "minor",
        Kind::Major => "major",
        Kind::Tick => "tick",
        Kind::Census => "census",
    }
}

/// Returns what a person knows the present moment by: the count of collections, or of snapshots.
pub(crate) fn moment_number(heap: &HeapHistory) -> (&'static str, u64) {
    if heap.is_of_dumps() {
        ("dump", heap.walks.count)
    } else if heap.is_snapshots() && heap.pauses.count() == 0 {
        ("snapshot", heap.censuses)
    } else {
        ("GC", heap.latest().collections)
    }
}

/// Puts a length of the heap's history into words. Tables with no times have only their number.
pub(crate) fn span_in_words(heap: &HeapHistory, nanos: u64) -> String {
    match heap.latest().clock {
        Some(Clock::Order) => units::counted(heap.censuses, "snapshot"),
        _ => units::duration(nanos),
    }
}

pub(crate) fn accuracy_name(accuracy: Accuracy) -> &'static str {
    match accuracy {
        Accuracy::Exact => "exact",
        Accuracy::Estimated => "estimated",
        Accuracy::UpperBound => "upper_bound",
    }
}

/// Formats numbers side by side for a table of text.
fn cells(texts: impl IntoIterator<Item = String>) -> String {
    texts
        .into_iter()
        .map(|text| format!("{text:>11}"))
        .collect()
}
