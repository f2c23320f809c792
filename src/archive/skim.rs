//! Brings a history forward through stored messages.
//!
//! A history is a fold over every record, which is too slow for a long recording. So a long stretch
//! is skimmed: every record counts for the pauses and the timeline, and only a few have their classes
//! read. Counts are cumulative, so the table comes out the same, and only its trends are thinner.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::analysis::History;
use crate::format::Store;
use crate::model::Kind;

/// A skim reads this many whole states, this many walks, and this many of each heap's last collections.
const LANDMARKS: usize = 4;
const WALKS: usize = 8;
/// The rates of the lines come from the difference between these.
const LAST_PROFILES: usize = 3;
pub(super) const LAST_COLLECTIONS: usize = 4;

pub(super) fn advance(
    store: &mut Store,
    history: &mut History,
    stretch: Range<usize>,
    skims: bool,
) {
    let read_in_full = skims.then(|| worth_reading(store, stretch.clone()));
    // These heaps have had records skimmed, so their next record must come with every class.
    let mut behind = BTreeSet::new();
    for position in stretch {
        let heap = store.mark(position).map(|mark| mark.heap);
        let is_skimmed = read_in_full
            .as_ref()
            .is_some_and(|read| !read.contains(&position));
        if let Some(heap) = heap.filter(|_| is_skimmed) {
            if let Some(record) = store.summary(position) {
                history.skim(record);
            }
            behind.insert(heap);
        } else if let Some(message) =
            store.message(position, heap.is_some_and(|heap| behind.remove(&heap)))
        {
            history.apply(&message);
        }
    }
}

/// Picks whole states that are spread evenly, major collections first. It adds walks, the last
/// among them, and each heap's last records.
fn worth_reading(store: &Store, stretch: Range<usize>) -> BTreeSet<usize> {
    let wholes: Vec<_> = store
        .marks(stretch.clone())
        .filter(|(_, mark)| mark.whole)
        .collect();
    let best = wholes
        .chunks(wholes.len().div_ceil(LANDMARKS).max(1))
        .filter_map(|group| {
            group
                .iter()
                .min_by_key(|(at, mark)| (*at > 1, mark.kind != Kind::Major))
                .map(|&(at, _)| at)
        });
    let mut read = BTreeSet::from_iter(best);
    let walks = store
        .marks(stretch.clone())
        .filter(|(_, mark)| mark.has_walk);
    let walks = Vec::from_iter(walks.map(|(at, _)| at));
    read.extend(
        walks
            .iter()
            .rev()
            .step_by(walks.len().div_ceil(WALKS).max(1)),
    );
    let mut collections = BTreeMap::new();
    let mut profiles = BTreeMap::new();
    for (position, mark) in store.marks(stretch).rev() {
        if mark.has_profile {
            let seen: &mut usize = profiles.entry(mark.heap).or_default();
            *seen += 1;
            read.extend(Some(position).filter(|_| *seen <= LAST_PROFILES));
        }
        let is_last = !collections.contains_key(&mark.heap);
        let seen: &mut usize = collections.entry(mark.heap).or_default();
        *seen += usize::from(mark.kind != Kind::Tick);
        if is_last || (mark.kind != Kind::Tick && *seen <= LAST_COLLECTIONS) {
            read.insert(position);
        }
    }
    read
}
