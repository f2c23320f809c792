//! The verdict on all heaps of a target together, those of the processes under it included.

use super::{Finding, Findings, Limit, Missing, Reason, Verdict, nanos};
use crate::analysis::{HeapHistory, History};
use crate::model::HeapInfo;

/// A process that has been watched for less than this can have no verdict of its own yet. Such
/// processes are passed over, unless they make up this share of the time that all were watched.
const YOUNG_SECONDS: f64 = 60.0;
const MAX_SHARE_OF_YOUNG: f64 = 0.25;

struct Judged<'a> {
    info: &'a HeapInfo,
    findings: Findings,
    watched_ns: u64,
    is_young: bool,
}

impl Findings {
    /// Returns the findings of `heap`, with the holders and the verdict of every heap of the target.
    pub(crate) fn of_target(history: &History, heap: &HeapHistory) -> Self {
        let mut findings = Self::of(heap);
        if history.description.heaps.len() < 2 {
            return findings;
        }
        let mut all = Vec::from_iter(
            history
                .description
                .heaps
                .iter()
                .map(|info| judge(history, info)),
        );
        let watched_ns = |is_meant: fn(&&Judged) -> bool| {
            all.iter()
                .filter(is_meant)
                .map(|heap| heap.watched_ns as f64)
                .sum::<f64>()
        };
        if watched_ns(|heap| heap.is_young) < MAX_SHARE_OF_YOUNG * watched_ns(|_| true) {
            all.retain(|heap| !heap.is_young);
        }
        findings.holders = merged(&all);
        let is_own = |judged: &Judged| judged.info.id == heap.latest().heap;
        let Some(worst) = all
            .iter()
            .max_by_key(|judged| (judged.findings.verdict(), is_own(judged)))
        else {
            return findings;
        };
        match findings
            .holders
            .first()
            .filter(|first| first.verdict == worst.findings.verdict())
        {
            Some(first) => {
                let of_first = all
                    .iter()
                    .find(|judged| judged.info.id == first.heaps[0].id);
                findings.time_left = of_first.and_then(|judged| judged.findings.time_left);
                // The processes take from one cgroup or machine.
                if let Some(left) = findings
                    .time_left
                    .as_mut()
                    .filter(|left| left.limit == Limit::Process)
                {
                    left.nanos /= first.heaps.len() as u64;
                }
                findings.reason = Reason::Holder(Box::new(first.clone()));
            }
            None if is_own(worst) => {}
            None if worst.findings.verdict() == Verdict::Steady => {
                findings.reason = worst.findings.reason.clone()
            }
            None => {
                findings.reason = Reason::OtherHeap {
                    name: worst.info.name.clone(),
                    findings: Box::new(worst.findings.clone()),
                };
            }
        }
        findings
    }
}

fn judge<'a>(history: &History, info: &'a HeapInfo) -> Judged<'a> {
    let no_records = HeapHistory::default();
    let heap = history.heap(info.id).unwrap_or(&no_records);
    let findings = Findings::of(heap);
    let watched_ns = heap.latest().time_ns.saturating_sub(heap.first_time_ns);
    let is_undecided = match (findings.verdict(), &findings.missing) {
        (_, Some(Missing::Workers(_))) => false,
        (Verdict::Unknown, _) => true,
        // A worker that has been replaced can have ended while it was warming up.
        (Verdict::Growing, _) => info.has_ended && !heap.rules.is_short_run,
        (Verdict::Steady | Verdict::Leaking, _) => false,
    };
    let is_young = is_undecided
        && (info.worker.is_some() || info.has_ended)
        && watched_ns < nanos(YOUNG_SECONDS);
    Judged {
        info,
        findings,
        watched_ns,
        is_young,
    }
}

/// The same holder in several heaps is one finding, which has the rest of what the worst one says.
fn merged(heaps: &[Judged]) -> Vec<Finding> {
    let of_heap = |judged: &Judged| {
        let heaps = vec![judged.info.clone()];
        Vec::from_iter(judged.findings.holders.iter().map(|finding| Finding {
            heaps: heaps.clone(),
            ..finding.clone()
        }))
    };
    let mut each = Vec::from_iter(heaps.iter().flat_map(of_heap));
    each.sort_by(|a, b| {
        a.verdict
            .cmp(&b.verdict)
            .reverse()
            .then(a.heaps[0].has_ended.cmp(&b.heaps[0].has_ended))
            .then(a.order(b))
    });
    let mut merged: Vec<Finding> = Vec::new();
    for finding in each {
        match merged
            .iter_mut()
            .find(|same| (same.key, same.memory) == (finding.key, finding.memory))
        {
            Some(same) => {
                same.site = same.site.take().or(finding.site);
                // A process that has ended adds nothing to the rate of those that replaced it.
                if same.heaps[0].has_ended || !finding.heaps[0].has_ended {
                    same.bytes_per_second += finding.bytes_per_second;
                    same.heaps.extend(finding.heaps);
                }
            }
            None => merged.push(finding),
        }
    }
    merged.sort_by(Finding::order);
    merged
}
