//! How near a heap is to the limit that ends the program.

use super::{Finding, MIN_MAJORS, Verdict, nanos};
use crate::analysis::HeapHistory;
use crate::model::Pool;

/// A leak stops rising when it has filled the heap, so a heap this full is never steady.
const NEARLY_FULL: f64 = 0.85;
const FULL: f64 = 0.95;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Limit {
    Pool(Pool),
    /// The limit is the memory of the process's cgroup, or of the machine.
    Process,
}

/// Holds the time until the leaks together reach the first limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TimeLeft {
    pub nanos: u64,
    pub limit: Limit,
    pub leaks: usize,
}

/// Holds the growth of one thing in bytes a second: on the heap, and in one pool outside it.
#[derive(Clone, Copy)]
pub(super) struct Rate {
    pub verdict: Verdict,
    pub on_heap: f64,
    pub outside: (Pool, f64),
}

impl Rate {
    pub(super) fn of(finding: &Finding) -> Self {
        let outside = finding.bytes_per_second * finding.share_outside;
        Self {
            verdict: finding.verdict,
            on_heap: finding.bytes_per_second - outside,
            outside: (finding.memory, outside),
        }
    }
}

pub(super) fn time_left(heap: &HeapHistory, rates: impl Iterator<Item = Rate>) -> Option<TimeLeft> {
    let leaks = Vec::from_iter(rates.filter(|rate| rate.verdict == Verdict::Leaking));
    let on_heap: f64 = leaks.iter().map(|rate| rate.on_heap).sum();
    let outside: f64 = leaks.iter().map(|rate| rate.outside.1).sum();
    let record = heap.latest();
    let used = heap.left_in_use();
    let room_below = |size: Option<u64>| Some(size?.saturating_sub(used?));
    let mut limits = Vec::from_iter(
        room_below(record.usage.limit).map(|room| (Limit::Pool(Pool::Heap), room, on_heap)),
    );
    let memory = heap.walks.memory();
    for size in memory
        .iter()
        .flat_map(|memory| &memory.pools)
        .filter(|size| size.pool != Pool::Heap)
    {
        let rate = leaks
            .iter()
            .filter(|rate| rate.outside.0 == size.pool)
            .map(|rate| rate.outside.1)
            .sum();
        limits.extend(size.limit.map(|limit| {
            (
                Limit::Pool(size.pool),
                limit.saturating_sub(size.bytes),
                rate,
            )
        }));
    }
    // The heap fills the memory that it has before it asks the kernel for more.
    let spare = room_below(record.usage.capacity)
        .filter(|_| on_heap > outside)
        .unwrap_or(0);
    let in_cgroup = record
        .process
        .and_then(|process| Some(process.limit?.saturating_sub(process.resident)));
    let room = memory.and_then(|memory| memory.room).or(in_cgroup);
    limits.extend(room.map(|room| {
        (
            Limit::Process,
            room.saturating_add(spare),
            on_heap + outside,
        )
    }));
    let times = limits
        .into_iter()
        .filter(|&(_, _, rate)| rate > 0.0)
        .map(|(limit, room, rate)| TimeLeft {
            nanos: nanos(room as f64 / rate),
            limit,
            leaks: leaks.len(),
        });
    times.min_by_key(|left| left.nanos)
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
