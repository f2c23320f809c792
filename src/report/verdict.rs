//! The verdict in words. The screen, the report and the gate all take theirs from here.

use super::{holders, names, pools, units};
use crate::analysis::{
    Findings, Limit, Measured, Missing, Reason, ResidentRise, Risen, Span, Suspect, TimeLeft,
    Verdict,
};
use crate::model::printable;

/// This ends the evidence where the time left comes from the rates of several suspects.
pub(crate) const TOGETHER: &str = " with the other suspects";

const MOST_PIDS: usize = 6;
const MORE_MAJORS: &str = "Record until three major collections have come, over 10 s or more. \
    The program can ask for them, or M on the screen.";

/// Returns the rate and the span, and for the first suspect the time left.
pub(crate) fn evidence(findings: &Findings, suspect: &Suspect) -> String {
    let mark = if suspect.is_exact { "" } else { "~" };
    let rise = if suspect.timed {
        per_minute(suspect.bytes_per_second)
    } else {
        format!("+{}", units::bytes(suspect.bytes as u64))
    };
    let over = match suspect.over {
        Span::Collections(count) => units::counted(count, "collection"),
        Span::Snapshots(count) => units::counted(count, "snapshot"),
        Span::Nanos(nanos) => units::duration(nanos),
    };
    let mut text = format!("{mark}{rise} over {over}");
    let is_first = findings
        .suspects
        .first()
        .is_some_and(|first| first.position == suspect.position);
    if let Some(left) = findings.time_left.filter(|_| is_first) {
        text += &time_left(left, TOGETHER);
    }
    text
}

/// `together` ends the clause if the time comes from the rates of several leaks.
pub(super) fn time_left(left: TimeLeft, together: &str) -> String {
    let what = match left.limit {
        Limit::Pool(pool) => pools::noun(pool),
        Limit::Process => "memory",
    };
    let together = if left.leaks > 1 { together } else { "" };
    format!(
        ", {what} full in ~{}{together}",
        units::duration(left.nanos)
    )
}

pub(crate) fn sentence(findings: &Findings, suspect: &Suspect) -> String {
    let mut text = format!(
        "{} is {}: {}",
        suspect.name,
        suspect.verdict.word(),
        evidence(findings, suspect)
    );
    if let Some(frame) = &suspect.site {
        text += &format!(", from {}", names::without_packages(frame));
    }
    printable(&text).into_owned()
}

pub(crate) fn outside_heap(rise: ResidentRise) -> String {
    format!(
        "The growth is outside the heap: resident memory {}",
        resident_rate(rise)
    )
}

/// Returns the caveat for a supervisor.
pub(crate) fn workers(pids: &[u32]) -> String {
    format!(
        "The heaps of some of its workers are left out: pid {}.",
        listed(pids)
    )
}

/// Returns the reason for the verdict, as a clause.
pub(crate) fn reason(findings: &Findings) -> String {
    match &findings.reason {
        Reason::Holder(finding) => holders::sentence(findings, finding),
        Reason::Suspect(suspect) => sentence(findings, suspect),
        Reason::OutsideHeap(rise) => {
            format!(
                "memory outside the heap is growing: {}",
                resident_rate(*rise)
            )
        }
        Reason::Resident(rise) => format!("resident memory is growing: {}", resident_rate(*rise)),
        Reason::Risen(Risen {
            class,
            bytes,
            span_ns,
        }) => format!(
            "{} rose by {} in {}",
            printable(class.as_deref().unwrap_or("the heap's total")),
            units::bytes(*bytes),
            units::duration(*span_ns)
        ),
        Reason::NearlyFull(share) => {
            format!(
                "the heap is {} full without its garbage",
                units::percent(*share)
            )
        }
        Reason::Missing(missing) => what_is_missing(missing),
        Reason::OtherHeap { name, findings } => {
            format!("in heap {}, {}", printable(name), reason(findings))
        }
        Reason::NoRise(evidence) => {
            let span = units::duration(evidence.span_ns);
            match evidence.measured {
                Measured::AfterMajors => {
                    format!("live bytes did not rise in {span} of major collections")
                }
                Measured::BetweenCollections => format!("live bytes did not rise in {span}"),
                Measured::ByWalks(count) => format!("no holder rose in {count} walks over {span}"),
                Measured::InDumps(count) => format!("no holder rose in {count} dumps"),
                Measured::InRun(count) => format!(
                    "no holder kept rising by more than the tolerance, in {count} walks over {span}"
                ),
            }
        }
    }
}

/// Returns the verdict as one line, for use where there is no suspect to name.
pub(crate) fn headline(findings: &Findings) -> String {
    let start = match findings.verdict() {
        Verdict::Steady if matches!(findings.reason, Reason::NoRise(evidence) if matches!(evidence.measured, Measured::ByWalks(_) | Measured::InDumps(_))) =>
        {
            return "No holder is growing.".into();
        }
        Verdict::Steady => return "No class is growing.".into(),
        Verdict::Unknown => "No verdict",
        Verdict::Growing => "Not steady",
        Verdict::Leaking => "A leak",
    };
    format!("{start}: {}.", reason(findings))
}

/// Says how to get a recording that decides what this one does not.
pub(crate) fn remedy(findings: &Findings) -> String {
    let remedy = match (&findings.reason, &findings.missing) {
        (_, Some(Missing::Workers(pids))) => {
            return format!(
                "Watch one of its workers by itself, or give short-lived ones more work: pid {}.",
                listed(pids)
            );
        }
        (Reason::OtherHeap { findings, .. }, _) => {
            return format!("{} To judge one heap alone, give --heap.", remedy(findings));
        }
        (Reason::OutsideHeap(_), _) => {
            "Look at buffers, threads and native libraries: the table has only the heap."
        }
        (Reason::NearlyFull(_), _) => {
            "Record with a larger heap, in which a leak has room to show."
        }
        _ if findings.is_of_a_run => {
            "Make the run longer, or use a machine that is less busy, so that it has more walks. \
             If the program is meant to keep that memory, raise --tolerance."
        }
        (_, Some(Missing::Classes)) => "Give whole tables or dumps.",
        (_, Some(Missing::LiveBytes)) => {
            "Record until the table has live bytes. `heaptop report` shows what the source says."
        }
        (_, Some(Missing::CountsWithoutGarbage)) => {
            "Recording for longer will not help. Use --max-live, or `heaptop diff`."
        }
        (_, Some(Missing::Majors { .. } | Missing::RecentMajor { .. })) => MORE_MAJORS,
        (_, Some(Missing::Walks { .. } | Missing::RecentWalk { .. })) => {
            "Watch for longer, with --duration. A walk of a large heap takes a while."
        }
        (_, Some(Missing::Dumps { .. })) => {
            "Give three or more dumps of the program in order, taken minutes apart. `heaptop diff` compares two."
        }
        (_, Some(Missing::Time { .. })) => "Record for longer.",
        (_, None) => {
            "Record for longer: a program that is warming up levels off, and a leak goes on."
        }
    };
    let may_be_turnover = findings.lacks_census
        && matches!(findings.reason, Reason::Suspect(_))
        && findings.missing != Some(Missing::Classes);
    if may_be_turnover {
        return format!(
            "{remedy} Add --census, or objects that replace older ones look like growth."
        );
    }
    remedy.into()
}

fn what_is_missing(missing: &Missing) -> String {
    let takes = |count: usize, what: &str, wait_ns: Option<u64>| {
        let wait = wait_ns.map(|wait| format!(", in about {}", units::duration(wait)));
        format!(
            "it takes {}{}",
            units::counted(count as u64, what),
            wait.unwrap_or_default()
        )
    };
    match *missing {
        Missing::Workers(_) => "the work is done in other processes, which are not watched".into(),
        Missing::Classes => "some classes are left out, and may leak".into(),
        Missing::LiveBytes => "the live objects have not been counted".into(),
        Missing::CountsWithoutGarbage => "every count from this source includes garbage".into(),
        Missing::Majors { count, wait_ns } => takes(count, "more major collection", wait_ns),
        Missing::Walks { count, wait_ns } => takes(count, "more heap walk", wait_ns),
        Missing::Dumps { count } => {
            format!("{} to tell what grows", takes(count, "more dump", None))
        }
        Missing::RecentWalk { age_ns } => {
            format!(
                "it takes a heap walk; the last was {} ago",
                units::duration(age_ns)
            )
        }
        Missing::RecentMajor { age_ns } => {
            format!(
                "it takes a major collection; the last was {} ago",
                units::duration(age_ns)
            )
        }
        Missing::Time { wait_ns } => {
            format!(
                "it takes about {} s more of measurements",
                wait_ns.div_ceil(1_000_000_000)
            )
        }
    }
}

fn listed(pids: &[u32]) -> String {
    let named = Vec::from_iter(pids.iter().take(MOST_PIDS).map(u32::to_string)).join(", ");
    match pids.len().saturating_sub(MOST_PIDS) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

fn resident_rate(rise: ResidentRise) -> String {
    format!(
        "{} over {}",
        per_minute(rise.bytes_per_second),
        units::duration(rise.span_ns)
    )
}

pub(super) fn per_minute(bytes_per_second: f64) -> String {
    format!("+{}/min", units::bytes((bytes_per_second * 60.0) as u64))
}
