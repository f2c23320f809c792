//! Keeps a verdict until later measurements contradict it. Without this a verdict would flap with
//! the noise in each span, and a census, which starts the trend anew, would wipe it.

use std::collections::BTreeMap;

use super::rise::{Level, deepest_fall, levels};
use super::window::Window;
use super::{MIN_BYTES, MIN_LEAK_SECONDS, MIN_MAJORS, Suspect, Verdict, limit, nanos, seconds};
use crate::analysis::HeapHistory;
use crate::analysis::snapshot::Snapshot;

/// A leak has stopped when it rises at less than this share of its rate.
const MIN_PACE: f64 = 0.25;
/// A review takes the classes with the largest rise first, and stops when it has found or judged
/// this many. Where thousands of classes grow, judging them all would hold up the screen.
const MAX_FOUND: usize = 256;
const MAX_JUDGED: usize = 4096;

#[derive(Clone, Default)]
pub(in crate::analysis) struct Remembered {
    /// The keys are the positions of the classes.
    entries: BTreeMap<usize, Entry>,
    reviewed_ns: u64,
}

#[derive(Clone)]
struct Entry {
    suspect: Suspect,
    /// The rise was last found at this time.
    found_ns: u64,
    /// The class must stay level for this long before that counts against the verdict.
    quiet_seconds: f64,
}

impl Remembered {
    /// A review judges every class, so reviews come ever more seldom as the history gets longer.
    pub(in crate::analysis) fn is_due(&self, heap: &HeapHistory) -> bool {
        let Some((start, now)) = heap.trend_span() else {
            return false;
        };
        now.abs_diff(self.reviewed_ns) >= nanos(1.0).max(now.saturating_sub(start) / 100)
    }

    /// Adds what the history shows now, and drops what it contradicts.
    pub(in crate::analysis) fn reviewed(&self, heap: &HeapHistory) -> Self {
        let windows = Window::all(heap);
        let Some(latest) = heap.trend.items().last() else {
            return self.clone();
        };
        let mut entries = self.entries.clone();
        entries.retain(|_, entry| windows.is_empty() || entry.stands(heap, latest.time_ns));
        let mut found_count = 0;
        for position in by_rise(heap, latest, &windows).into_iter().take(MAX_JUDGED) {
            let found = windows.iter().filter_map(|window| {
                let quiet_seconds = MIN_LEAK_SECONDS.max(window.seconds() / 4.0);
                let suspect = window.judge(heap, position)?;
                Some(Entry {
                    suspect,
                    found_ns: latest.time_ns,
                    quiet_seconds,
                })
            });
            // Of equal verdicts the last is taken, which has the longest window.
            let Some(found) = found.max_by_key(|entry| entry.suspect.verdict) else {
                continue;
            };
            // A class that is still growing has only slowed down, so it stays a leak.
            let earlier = self.entries.get(&position);
            let worse = earlier.filter(|earlier| earlier.suspect.verdict > found.suspect.verdict);
            entries.insert(position, worse.cloned().unwrap_or(found));
            found_count += 1;
            if found_count == MAX_FOUND {
                break;
            }
        }
        keep_worst(&mut entries);
        Self {
            entries,
            reviewed_ns: latest.time_ns,
        }
    }

    pub(super) fn suspects_now(&self, heap: &HeapHistory) -> Vec<Suspect> {
        self.reviewed(heap)
            .entries
            .into_values()
            .map(|entry| entry.suspect)
            .collect()
    }
}

fn keep_worst(entries: &mut BTreeMap<usize, Entry>) {
    let mut worst_first = Vec::from_iter(entries.values().map(|entry| &entry.suspect));
    worst_first.sort_by(|a, b| b.verdict.cmp(&a.verdict).then(b.bytes.total_cmp(&a.bytes)));
    let excess = worst_first.iter().skip(MAX_FOUND);
    for position in Vec::from_iter(excess.map(|suspect| suspect.position)) {
        entries.remove(&position);
    }
}

/// Returns the positions of the classes that have risen in any window, the largest rise first.
fn by_rise(heap: &HeapHistory, latest: &Snapshot, windows: &[Window]) -> Vec<usize> {
    let mut rises = Vec::new();
    for position in 0..heap.tracks.len() {
        if f64::from(latest.point(position).bytes) >= MIN_BYTES {
            let rise = windows
                .iter()
                .map(|window| window.rise(position))
                .fold(0.0, f64::max);
            rises.extend((rise >= MIN_BYTES).then_some((rise, position)));
        }
    }
    rises.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    rises.into_iter().map(|(_, position)| position).collect()
}

impl Entry {
    fn stands(&self, heap: &HeapHistory, now_ns: u64) -> bool {
        if self.suspect.verdict == Verdict::Leaking {
            return limit::nearly_full(heap).is_some() || !self.has_stopped(heap);
        }
        let last_major_ns = heap
            .major_snapshots
            .items()
            .last()
            .map(|major| major.time_ns);
        let was_tested_since = last_major_ns > Some(self.found_ns);
        !was_tested_since && seconds(now_ns.saturating_sub(self.found_ns)) < self.quiet_seconds
    }

    /// Returns whether measurements that would have shown the leak's rate have shown much less.
    fn has_stopped(&self, heap: &HeapHistory) -> bool {
        let snapshots = if heap.frees_at_once {
            heap.trend.items()
        } else {
            heap.major_snapshots.items()
        };
        let levels = levels(snapshots, self.suspect.position);
        let Some(last) = levels.last() else {
            return false;
        };
        // The falls that came with the leak are its noise.
        let found = seconds(self.found_ns);
        let during_leak =
            |level: &&Level| (found - 4.0 * self.quiet_seconds..=found).contains(&level.seconds);
        let noise = deepest_fall(&Vec::from_iter(levels.iter().filter(during_leak).copied()));
        let expected = |from: &Level| self.suspect.bytes_per_second * (last.seconds - from.seconds);
        let is_far_enough = |from: &&Level| {
            last.seconds - from.seconds >= self.quiet_seconds
                && expected(from) > 2.0 * noise.max(last.error.hypot(from.error))
        };
        let from = levels.iter().rev().skip(MIN_MAJORS - 1).find(is_far_enough);
        from.is_some_and(|from| last.bytes - from.bytes < MIN_PACE * expected(from))
    }
}
