//! A class that is growing or leaking, and the order in which such classes are named.

use super::Verdict;
use crate::analysis::HeapHistory;
use crate::model::{Measure, Site};

/// A line is blamed for a rise only if it holds this share of the rise, or what the class gains in
/// this many seconds. The second bound serves where stacks were turned on late.
const MIN_SITE_SHARE: f64 = 0.1;
const MIN_SITE_SECONDS: f64 = 5.0;

#[derive(Clone, Debug)]
pub(crate) struct Suspect {
    pub position: usize,
    pub name: String,
    /// This is `Growing` or `Leaking`.
    pub verdict: Verdict,
    pub bytes_per_second: f64,
    /// This is the size of the whole rise.
    pub bytes: f64,
    pub is_exact: bool,
    /// False if the records have only an order. The rate then serves only to rank the suspects.
    pub timed: bool,
    pub over: Span,
    /// This is the share of the measurements in which its live objects were born, where that is
    /// known.
    pub(super) spread: Option<f64>,
    /// Most of its live bytes with a known stack come from this line of code.
    pub site: Option<String>,
}

/// Says for how long a rise was seen, in the unit that the source measures by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Span {
    Collections(u64),
    Snapshots(u64),
    Nanos(u64),
}

/// Puts the worst first, and finds the site of each.
pub(super) fn ranked(heap: &HeapHistory, mut suspects: Vec<Suspect>) -> Vec<Suspect> {
    let weight =
        |suspect: &Suspect| suspect.bytes_per_second * (0.5 + suspect.spread.unwrap_or(0.5));
    suspects.sort_by(|a, b| {
        b.verdict
            .cmp(&a.verdict)
            .then(weight(b).total_cmp(&weight(a)))
    });

    // Arrays and library classes grow because a class of the program's holds them.
    let may_be_holder = |suspect: &Suspect| {
        suspect.verdict == suspects[0].verdict
            && weight(suspect) >= weight(&suspects[0]) / 20.0
            && !(heap.naming.is_built_in)(&suspect.name)
    };
    if let Some(holder) = suspects.iter().position(may_be_holder) {
        suspects[..=holder].rotate_right(1);
    }
    for suspect in &mut suspects {
        suspect.site = main_site(heap, suspect);
    }
    suspects
}

/// Returns the line with the most live bytes, summed over the stacks that share it. The growing
/// objects may have no stacks at all, and then the largest line is an innocent one.
fn main_site(heap: &HeapHistory, suspect: &Suspect) -> Option<String> {
    let least = (MIN_SITE_SHARE * suspect.bytes).min(MIN_SITE_SECONDS * suspect.bytes_per_second);
    let sites = heap.state.classes()[suspect.position]
        .sites
        .as_ref()
        .filter(|_| heap.latest().accuracy.has(Measure::Sites))?;
    let bytes = |frame: &&str| {
        let sharing = sites
            .iter()
            .filter(|site| site.telling_frame() == Some(frame));
        sharing
            .map(|site| site.live.bytes)
            .fold(0, u64::saturating_add)
    };
    sites
        .iter()
        .filter_map(Site::telling_frame)
        .max_by_key(bytes)
        .filter(|frame| bytes(frame) as f64 >= least)
        .map(str::to_owned)
}
