//! What is growing, and whether it is a leak. `docs/finding-a-leak.md` gives the rules in words.

mod evidence;
mod finding;
mod limit;
mod outside;
mod pools;
mod remembered;
mod rise;
mod short_run;
mod suspect;
mod target;
#[cfg(test)]
mod tests;
mod trend;
mod walked;
mod window;

pub(crate) use self::evidence::{Evidence, Measured, Missing, Risen};
pub(super) use self::finding::findings_after_walk;
pub(crate) use self::finding::{Doubt, Finding};
pub(crate) use self::limit::{Limit, TimeLeft};
pub(crate) use self::outside::ResidentRise;
pub(super) use self::remembered::Remembered;
pub(crate) use self::suspect::{Span, Suspect};
use super::HeapHistory;
use crate::model::Pool;

/// A smaller rise is not reported.
const MIN_BYTES: f64 = 4096.0;
const MIN_BYTES_OF_A_RUN: f64 = 32_768.0;
const MIN_SHARE_OF_CLASS: f64 = 0.02;
/// A cache that is filling looks like a leak, so major collections must find the rise this long.
const MIN_LEAK_SECONDS: f64 = 10.0;
/// Fewer measurements cannot tell an even rise from a step.
const MIN_MAJORS: usize = 3;

/// The variants are in order, from good news to bad.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    /// Measurements that leave out garbage were taken, and found no rise.
    Steady,
    /// There is too little evidence.
    Unknown,
    /// There is a rise that may be garbage, or that has not been measured often enough.
    Growing,
    /// There is an even rise that collections did not undo.
    Leaking,
}

impl Verdict {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Steady => "steady",
            Self::Unknown => "unknown",
            Self::Growing => "growing",
            Self::Leaking => "leaking",
        }
    }
}

/// Says what counts as a leak.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    /// Growth of at most this many bytes is none.
    pub tolerance: f64,
    /// Says whether the watch covers a whole run, from the program's start to its exit.
    pub is_short_run: bool,
}

impl Rules {
    fn trend(self, levels: &[rise::Level], heap_bytes: f64) -> Option<trend::Trend> {
        if self.is_short_run {
            return short_run::judge(levels, self.tolerance.max(MIN_BYTES_OF_A_RUN));
        }
        let in_all = levels.last()?.bytes - levels.first()?.bytes;
        trend::judge(levels, heap_bytes).filter(|trend| trend.bytes.max(in_all) > self.tolerance)
    }

    fn exceeds(self, rise: &ResidentRise) -> bool {
        rise.bytes_per_second * seconds(rise.span_ns) > self.tolerance
    }
}

/// Says what decides the verdict.
#[derive(Clone, Debug)]
pub(crate) enum Reason {
    /// The first of the holders that grow decides it.
    Holder(Box<Finding>),
    /// The first of the suspects decides it.
    Suspect(Suspect),
    /// Resident memory climbs, and the heap cannot explain it.
    OutsideHeap(ResidentRise),
    /// Resident memory climbs, but the rise is too small or the heap has too much free room to tell
    /// where.
    Resident(ResidentRise),
    /// Something ends higher than it was, though no class rose at an even pace.
    Risen(Risen),
    /// The last walk or major collection left this share of the heap's limit in use.
    NearlyFull(f64),
    Missing(Missing),
    /// Another heap of the target has a worse verdict than this one.
    OtherHeap {
        name: String,
        findings: Box<Findings>,
    },
    NoRise(Evidence),
}

#[derive(Clone, Debug)]
pub(crate) struct Findings {
    pub reason: Reason,
    /// Only walks find these. The worst comes first.
    pub holders: Vec<Finding>,
    /// These are the classes that grow. The worst comes first.
    pub suspects: Vec<Suspect>,
    /// This is set only while something is leaking.
    pub time_left: Option<TimeLeft>,
    /// This is set when resident memory climbs and the heap does not explain it.
    pub outside_heap: Option<ResidentRise>,
    /// Says what the recording lacks to show that nothing leaks, whatever the verdict is.
    pub missing: Option<Missing>,
    /// Says whether objects older than the attach are left out, so that turnover looks like growth.
    pub lacks_census: bool,
    /// Says whether they are about the whole run of a command, which cannot be watched for longer.
    pub is_of_a_run: bool,
}

impl Findings {
    pub(crate) fn of(heap: &HeapHistory) -> Self {
        // A search is too rare to be all the evidence, so it only adds to that of collections.
        if let Some(tree) = heap
            .walks
            .latest
            .as_ref()
            .filter(|tree| !tree.walk.is_paused)
        {
            return walked::findings(heap, &tree.walk);
        }
        let mut suspects = heap.remembered.suspects_now(heap);
        if suspects.iter().map(|suspect| suspect.bytes).sum::<f64>() <= heap.rules.tolerance {
            suspects.clear();
        }
        let suspects = suspect::ranked(heap, suspects);
        let outside_heap = outside::outside_heap(heap).filter(|rise| heap.rules.exceeds(rise));
        let measurements = evidence::measurements(heap);
        let is_worst = |finding: &&Finding| {
            suspects
                .iter()
                .all(|class| class.verdict <= finding.verdict)
        };
        let reason = if let Some(finding) = heap.growing_holders.first().filter(is_worst) {
            Reason::Holder(Box::new(finding.clone()))
        } else if let Some(suspect) = suspects.first() {
            Reason::Suspect(suspect.clone())
        } else if let Some(rise) = outside_heap {
            Reason::OutsideHeap(rise)
        } else if let Some(share) = limit::nearly_full(heap) {
            Reason::NearlyFull(share)
        } else {
            match &measurements {
                Ok(measurements) => measurements.judge(heap),
                Err(missing) => Reason::Missing(missing.clone()),
            }
        };
        let timed = suspects.iter().filter(|suspect| suspect.timed);
        let rates = timed.map(|suspect| limit::Rate {
            verdict: suspect.verdict,
            on_heap: suspect.bytes_per_second,
            outside: (Pool::Heap, 0.0),
        });
        Self {
            reason,
            holders: heap.growing_holders.clone(),
            time_left: limit::time_left(heap, rates),
            suspects,
            outside_heap,
            missing: measurements.err(),
            lacks_census: heap.latest().partial,
            is_of_a_run: heap.rules.is_short_run,
        }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        match &self.reason {
            Reason::Holder(finding) => finding.verdict,
            Reason::Suspect(suspect) => suspect.verdict,
            Reason::OutsideHeap(_) | Reason::Resident(_) | Reason::Risen(_) => Verdict::Growing,
            Reason::NearlyFull(_) | Reason::Missing(_) => Verdict::Unknown,
            Reason::OtherHeap { findings, .. } => findings.verdict(),
            Reason::NoRise(_) => Verdict::Steady,
        }
    }

    /// `positions` must be sorted.
    pub(crate) fn about(&self, positions: &[usize]) -> Option<&Suspect> {
        self.suspects
            .iter()
            .find(|suspect| positions.binary_search(&suspect.position).is_ok())
    }
}

fn seconds(time_ns: u64) -> f64 {
    time_ns as f64 / 1e9
}

fn nanos(seconds: f64) -> u64 {
    (seconds * 1e9) as u64
}
