//! The answer of `heaptop why`, as text for a ticket.

use std::io::{self, Write};

use super::{holders, pools, units, verdict};
use crate::analysis::{Finding, Findings, HeapHistory, Reason, Verdict};
use crate::model::{Description, printable};

const MAX_FINDINGS: usize = 5;
const MAX_RETAINERS: usize = 8;

pub(crate) fn write_text(
    mut out: impl Write,
    target: &Description,
    heap: &HeapHistory,
    findings: &Findings,
) -> io::Result<()> {
    let retainers = heap.walks.latest.as_ref();
    let retainers = retainers.map(|tree| holders::retainer_lines(tree, MAX_RETAINERS));
    let sections = [
        verdict_lines(findings),
        retainers
            .filter(|lines| lines.len() > 1)
            .unwrap_or_default(),
        source_lines(target, heap),
    ];
    let sections = sections.iter().filter(|lines| !lines.is_empty());
    let texts = Vec::from_iter(sections.map(|lines| lines.join("\n")));
    writeln!(out, "{}", texts.join("\n\n"))
}

fn mark(verdict: Verdict) -> char {
    if verdict == Verdict::Leaking {
        '▲'
    } else {
        '△'
    }
}

fn verdict_lines(findings: &Findings) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in findings.holders.iter().take(MAX_FINDINGS) {
        lines.push(format!(
            "{} {}",
            mark(finding.verdict),
            finding_lines(findings, finding).join("\n")
        ));
    }
    if findings.holders.is_empty() {
        for suspect in findings.suspects.iter().take(MAX_FINDINGS) {
            let sentence = verdict::sentence(findings, suspect);
            lines.push(format!("{} {sentence}", mark(suspect.verdict)));
        }
    }
    match &findings.reason {
        Reason::Holder(_) | Reason::Suspect(_) | Reason::OutsideHeap(_) => {}
        Reason::NoRise(_) => lines.push(format!("Steady: {}.", verdict::reason(findings))),
        _ => lines.push(verdict::headline(findings)),
    }
    let outside = findings.outside_heap.map(verdict::outside_heap);
    lines.extend(outside.map(|sentence| format!("△ {sentence}")));
    if matches!(findings.verdict(), Verdict::Unknown | Verdict::Growing) {
        lines.push(verdict::remedy(findings));
    }
    lines
}

pub(crate) fn finding_lines(findings: &Findings, finding: &Finding) -> Vec<String> {
    let claim = holders::claim(findings, finding);
    let mut details =
        Vec::from_iter(holders::line(finding).map(|line| format!("allocated at {line}")));
    if let Some(holder) = finding.chain.last() {
        details.push(format!(
            "~{} in ~{} objects under {}",
            units::bytes(holder.retained.bytes),
            units::count(holder.retained.objects),
            holders::chain_text(&finding.chain, holders::CHAIN_WIDTH)
        ));
    }
    details.extend(holders::remarks(&finding.chain));
    details.extend(pools::next_step(finding).map(String::from));
    let details = details.into_iter().map(|detail| format!("  {detail}"));
    [claim].into_iter().chain(details).collect()
}

/// Says what was measured, and for how long.
fn source_lines(target: &Description, heap: &HeapHistory) -> Vec<String> {
    let record = heap.latest();
    let mut facts = vec![target.program.clone()];
    facts.extend(target.pid.map(|pid| format!("pid {pid}")));
    facts.push(target.runtime.clone());
    let span = super::span_in_words(heap, record.time_ns.saturating_sub(heap.first_time_ns));
    match &heap.walks.latest {
        Some(tree) => {
            facts.push(match (tree.walk.is_of_a_dump, heap.walks.count) {
                (true, count) if count == 1 || record.clock.is_some() => {
                    units::counted(count, "dump")
                }
                (true, count) => format!("{count} dumps in {span}"),
                (false, count) => format!("{} in {span}", units::counted(count, "walk")),
            });
            let limit = record
                .usage
                .limit
                .map(|limit| format!(" of {}", units::bytes(limit)));
            let reachable = units::bytes(tree.walk.reachable.bytes);
            facts.push(format!(
                "~{reachable}{} reachable",
                limit.unwrap_or_default()
            ));
        }
        None => facts.push(format!("{span}, with no walk of the heap")),
    }
    let lines = heap
        .walks
        .memory()
        .map(pools::line)
        .into_iter()
        .chain([facts.join(" · ")])
        .chain(record.notes.iter().cloned());
    lines.map(|line| printable(&line).into_owned()).collect()
}
