//! How near a heap is to the limit that ends the program.

use super::{MIN_MAJORS, Verdict, nanos};
use crate::analysis::HeapHistory;

/// A leak stops rising when it has filled the heap, so a heap this full is never steady.
const NEARLY_FULL: f64 = 0.85;
const FULL: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Limit {
    Heap,
    /// The limit is the memory limit of the process's cgroup.
    Process,
}

/// Holds the time until the leaks together reach the first limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeLeft {
    pub nanos: u64,
    pub limit: Limit,
    pub leaks: usize,
}

/// `rates` has the verdict and the bytes a second of each thing that grows.
pub(super) fn time_left(
    heap: &HeapHistory,
    rates: impl Iterator<Item = (Verdict, f64)>,
) -> Option<TimeLeft> {
    let leaks = rates.filter(|&(verdict, _)| verdict == Verdict::Leaking);
    let leaks = Vec::from_iter(leaks.map(|(_, rate)| rate));
    if leaks.is_empty() {
        return None;
    }
    let record = heap.latest();
    let used = heap.left_in_use();
    let room_below = |size: Option<u64>| Some(size?.saturating_sub(used?));
    let in_heap = room_below(record.usage.limit).map(|room| (room, Limit::Heap));
    // The heap fills the memory that it has before it asks the kernel for more.
    let spare = room_below(record.usage.capacity).unwrap_or(0);
    let in_process = record.process.and_then(|process| {
        let room = process.limit?.saturating_sub(process.resident);
        Some((room.saturating_add(spare), Limit::Process))
    });
    let (room, limit) = in_heap
        .into_iter()
        .chain(in_process)
        .min_by_key(|&(room, _)| room)?;
    let bytes_per_second: f64 = leaks.iter().sum();
    Some(TimeLeft {
        nanos: nanos(room as f64 / bytes_per_second),
        limit,
        leaks: leaks.len(),
    })
}

/// Returns the share of the limit that the last walk or major collection left in use, if that is nearly
/// all.
pub(super) fn nearly_full(heap: &HeapHistory) -> Option<f64> {
    heap.major_snapshots
        .items()
        .last()?
        .fullness
        .filter(|&share| share >= NEARLY_FULL)
}

/// Returns whether the heap had room when the watch began, and major collections can no longer make
/// any.
pub(super) fn has_filled_up(heap: &HeapHistory) -> bool {
    let Some(latest) = heap.major_snapshots.items().last_chunk::<MIN_MAJORS>() else {
        return false;
    };
    let at_first = heap
        .trend
        .items()
        .first()
        .and_then(|snapshot| snapshot.fullness);
    at_first.is_some_and(|share| share < NEARLY_FULL)
        && latest
            .iter()
            .all(|snapshot| snapshot.fullness.is_some_and(|share| share >= FULL))
}
