//! The verdict on a heap that has been walked. Walks leave out garbage, so they alone decide it.

use super::outside::ResidentRise;
use super::rise::levels;
use super::trend::{self, MIN_WALKS};
use super::{
    Evidence, Findings, MIN_LEAK_SECONDS, Measured, Missing, Reason, Span, Suspect, finding, limit,
    nanos, outside, suspect,
};
use crate::analysis::HeapHistory;
use crate::model::{Pool, Walk};

/// Walks take a share of the time, so one is overdue only after this many times its own length.
const MAX_LENGTHS_BETWEEN_WALKS: u64 = 15;
const MIN_OVERDUE_SECONDS: f64 = 60.0;
/// With fewer walks, none would be left to show a leak after the start of a run.
const MIN_WALKS_OF_A_RUN: usize = 6;
/// A class is a suspect if it grows at this share of the worst finding's rate.
const MIN_SHARE_OF_RATE: f64 = 0.001;

pub(super) fn findings(heap: &HeapHistory, walk: &Walk) -> Findings {
    // A finding explains such a rise. In a short run, the program's start is most of it.
    let is_explained = heap
        .growing_holders
        .iter()
        .any(|finding| finding.memory != Pool::Heap);
    // Of several heaps in one process, only the main one knows what the others take of its memory.
    let is_main = walk.memory.is_some() || heap.latest().heap == 0;
    let judges_resident = !heap.rules.is_short_run && !is_explained && is_main;
    let outside_heap =
        outside::outside_heap(heap).filter(|rise| judges_resident && heap.rules.exceeds(rise));
    let evidence = evidence(heap, walk);
    let reason = if let Some(finding) = heap.growing_holders.first() {
        Reason::Holder(Box::new(finding.clone()))
    } else if let Some(rise) = outside_heap {
        Reason::OutsideHeap(rise)
    } else if let Some(share) = limit::nearly_full(heap) {
        Reason::NearlyFull(share)
    } else {
        match &evidence {
            Ok(evidence) => resident_rise(heap)
                .filter(|rise| judges_resident && heap.rules.exceeds(rise))
                .map_or(Reason::NoRise(*evidence), Reason::Resident),
            Err(missing) => Reason::Missing(missing.clone()),
        }
    };
    let rates = heap.growing_holders.iter().map(limit::Rate::of);
    Findings {
        reason,
        holders: heap.growing_holders.clone(),
        suspects: suspect::ranked(heap, suspects(heap)),
        time_left: limit::time_left(heap, rates),
        outside_heap,
        missing: evidence.err(),
        lacks_census: false,
        is_of_a_run: heap.rules.is_short_run,
    }
}

fn resident_rise(heap: &HeapHistory) -> Option<ResidentRise> {
    let sizes = heap.walks.sizes();
    let first = trend::later_half(&finding::levels(sizes, None))?;
    outside::late_rise_through(heap, &sizes[first..])
}

fn evidence(heap: &HeapHistory, walk: &Walk) -> Result<Evidence, Missing> {
    if !heap.workers().is_empty() {
        return Err(Missing::Workers(heap.workers().to_vec()));
    }
    let sizes = heap.walks.sizes();
    if walk.is_of_a_dump {
        return evidence_of_dumps(heap);
    }
    let now_ns = heap.latest().time_ns;
    let age_ns = now_ns.saturating_sub(walk.time_ns);
    let span_from = |first: usize| walk.time_ns.saturating_sub(sizes[first].time_ns);
    if sizes.len() < MIN_WALKS {
        let wait_ns = span_from(0).checked_sub(age_ns.saturating_sub(walk.duration_ns / 2));
        return Err(Missing::Walks {
            count: MIN_WALKS - sizes.len(),
            wait_ns: wait_ns.filter(|_| sizes.len() > 1),
        });
    }
    if heap.rules.is_short_run {
        let count = MIN_WALKS_OF_A_RUN.saturating_sub(sizes.len());
        let evidence = Evidence {
            measured: Measured::InRun(sizes.len()),
            span_ns: span_from(0),
        };
        if count > 0 {
            return Err(Missing::Walks {
                count,
                wait_ns: None,
            });
        } else if age_ns <= evidence.span_ns / 2 {
            return Ok(evidence);
        }
        return Err(Missing::RecentWalk { age_ns });
    }
    let overdue_ns = nanos(MIN_OVERDUE_SECONDS)
        .max(now_ns.saturating_sub(heap.first_time_ns) / 2)
        .max(walk.duration_ns.saturating_mul(MAX_LENGTHS_BETWEEN_WALKS))
        .max(walk.next_in_ns.unwrap_or(0).saturating_mul(2));
    if age_ns > overdue_ns {
        return Err(Missing::RecentWalk { age_ns });
    }
    match trend::later_half(&finding::levels(sizes, None)) {
        Some(first) => Ok(Evidence {
            measured: Measured::ByWalks(sizes.len() - first),
            span_ns: span_from(first),
        }),
        None => Err(Missing::Time {
            wait_ns: nanos(MIN_LEAK_SECONDS)
                .saturating_sub(span_from(0) + age_ns)
                .max(nanos(1.0)),
        }),
    }
}

fn evidence_of_dumps(heap: &HeapHistory) -> Result<Evidence, Missing> {
    if heap.latest().lacks_classes() {
        return Err(Missing::Classes);
    }
    let sizes = heap.walks.sizes();
    let count = MIN_WALKS.saturating_sub(sizes.len()).max(1);
    let first = trend::later_half(&finding::levels(sizes, None)).ok_or(Missing::Dumps { count })?;
    Ok(Evidence {
        measured: Measured::InDumps(sizes.len() - first),
        span_ns: heap.latest().time_ns.saturating_sub(sizes[first].time_ns),
    })
}

/// Returns the classes that grow with the findings. With no finding, a class's rise is mere noise.
fn suspects(heap: &HeapHistory) -> Vec<Suspect> {
    let Some(worst) = heap.growing_holders.first() else {
        return Vec::new();
    };
    if !heap.latest().live_by_walk {
        let mut suspects = heap.remembered.suspects_now(heap);
        for suspect in &mut suspects {
            suspect.verdict = suspect.verdict.min(worst.verdict);
        }
        return suspects;
    }
    let snapshots = heap.major_snapshots.items();
    let Some(last) = snapshots.last() else {
        return Vec::new();
    };
    let least = MIN_SHARE_OF_RATE * worst.bytes_per_second * super::seconds(worst.span_ns);
    let suspect = |position: usize| {
        if f64::from(last.point(position).bytes) < least {
            return None;
        }
        // A class is judged as if it were the whole heap, since the finding has shown that it matters.
        let own_bytes = f64::from(last.point(position).bytes);
        let trend = trend::judge(&levels(snapshots, position), own_bytes.min(last.live_bytes))?;
        Some(Suspect {
            position,
            name: heap.state.classes()[position].name.clone(),
            verdict: trend.verdict.min(worst.verdict),
            bytes_per_second: trend.per_second,
            bytes: trend.bytes,
            is_exact: false,
            timed: worst.is_timed,
            over: if worst.is_timed {
                Span::Nanos(last.time_ns.saturating_sub(snapshots[trend.first].time_ns))
            } else {
                Span::Snapshots((snapshots.len() - trend.first) as u64)
            },
            spread: None,
            site: None,
        })
    };
    (0..heap.tracks.len()).filter_map(suspect).collect()
}
