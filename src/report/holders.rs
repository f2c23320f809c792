//! Holders and findings in words and in JSON.

use std::collections::{BTreeMap, BTreeSet};

use unicode_width::UnicodeWidthStr;

use super::json::{Json, entries, list, object};
use super::{names, pools, units, verdict};
use crate::analysis::{Doubt, Finding, Findings, HolderTree, Suspect, split_package};
use crate::model::{Class, Holder, Naming, Pool, Site, Walk, printable};

/// A chain in a text for a ticket takes at most this many cells.
pub(super) const CHAIN_WIDTH: usize = 160;

/// Returns the name of a class without its package.
pub(crate) fn simple(class: &str) -> &str {
    split_package(class).1
}

/// Returns the link with the class that declares it, as in `Session.attributes`.
fn qualified(holder: &Holder) -> String {
    match &holder.declared_in {
        Some(class) if !holder.is_named => format!("{}.{}", simple(class), holder.link),
        _ => holder.link.clone(),
    }
}

/// Returns a holder's link as the tree shows it. At the top level no parent tells whose field it is.
pub(crate) fn link(holder: &Holder) -> String {
    match holder.parent {
        Some(_) => holder.link.clone(),
        None => qualified(holder),
    }
}

/// Returns the fields and the classes from a root down to the last holder of `chain`, in turn.
pub(crate) fn links(chain: &[Holder]) -> Vec<String> {
    let both = |holder| [qualified(holder), simple(&holder.class).into()];
    chain.iter().flat_map(both).collect()
}

/// Returns a chain on one line. If that is wider than `width`, it loses links from its middle.
pub(crate) fn chain_text(chain: &[Holder], width: usize) -> String {
    let step = |(at, holder): (usize, &Holder)| {
        if holder.is_named && at + 1 < chain.len() || holder.is_unheld {
            return printable(&holder.link).into_owned();
        }
        printable(&format!("{}: {}", link(holder), simple(&holder.class))).into_owned()
    };
    let mut steps = Vec::from_iter(chain.iter().enumerate().map(step));
    let mut text = steps.join(" → ");
    while text.width() > width && steps.len() > 2 {
        steps.remove(1);
        text = format!("{} → … → {}", steps[0], steps[1..].join(" → "));
    }
    names::end_of(&text, width)
}

/// Returns the deepest link of a chain that a person would find in the program's source.
pub(crate) fn name(chain: &[Holder], naming: &Naming) -> String {
    let is_own = |class: &String| !(naming.is_built_in)(class);
    let tells =
        |holder: &&Holder| holder.is_named || holder.declared_in.as_ref().is_some_and(is_own);
    let holder = chain.iter().rfind(tells).or(chain.first());
    printable(&holder.map_or_else(|| "The heap".into(), qualified)).into_owned()
}

/// Returns what a finding is about. A root such as `thread worker-*` may itself be what multiplies.
pub(crate) fn subject(finding: &Finding) -> String {
    let name = name(&finding.chain, &finding.naming);
    match &finding.chain[..] {
        _ if finding.is_of_a_pool() => {
            let noun = pools::noun(finding.memory);
            noun[..1].to_uppercase() + &noun[1..]
        }
        _ if is_unheld(&finding.chain) => "Objects that nothing visible holds".into(),
        [only] if finding.multiplies => format!("{name} ({})", printable(simple(&only.class))),
        _ => name,
    }
}

fn is_unheld(chain: &[Holder]) -> bool {
    chain.iter().any(|holder| holder.is_unheld)
}

/// Returns the verb that goes with the subject.
pub(crate) fn verb(finding: &Finding) -> &'static str {
    if is_unheld(&finding.chain) {
        "are"
    } else {
        "is"
    }
}

pub(crate) fn rate(finding: &Finding) -> String {
    if finding.is_timed {
        return verdict::per_minute(finding.bytes_per_second);
    }
    format!(
        "+{} over {} dumps",
        units::bytes(growth(finding)),
        finding.walks
    )
}

fn growth(finding: &Finding) -> u64 {
    (finding.bytes_per_second * finding.span_ns as f64 / 1e9) as u64
}

/// Returns a clause such as ` in direct memory` or ` in 8 processes`, or nothing.
pub(crate) fn place(finding: &Finding) -> String {
    let memory = match finding.mappings {
        Some(kind) => Some(pools::mappings(kind).1),
        None => Some(pools::noun(finding.memory))
            .filter(|_| finding.memory != Pool::Heap && !finding.is_of_a_pool()),
    };
    let pids = pids(finding);
    let heaps = match &finding.heaps[..] {
        [] => None,
        [only] if only.worker.is_some() => Some(format!("process {}", printable(&only.name))),
        [only] => (only.id != 0).then(|| format!("heap {}", printable(&only.name))),
        all if pids.len() + 1 >= all.len() && !pids.is_empty() => {
            Some(format!("{} processes", all.len()))
        }
        all => Some(format!("{} heaps", all.len())),
    };
    memory
        .map(String::from)
        .into_iter()
        .chain(heaps)
        .map(|place| format!(" in {place}"))
        .collect::<Vec<_>>()
        .join(",")
}

/// Returns the processes under the target that have the finding.
fn pids(finding: &Finding) -> Vec<u32> {
    let pids = finding
        .heaps
        .iter()
        .filter_map(|heap| heap.worker.as_ref()?.pid);
    BTreeSet::from_iter(pids).into_iter().collect()
}

/// Returns a clause such as ` of byte[] and String`, or nothing.
pub(crate) fn of_classes(finding: &Finding) -> String {
    let classes = Vec::from_iter(finding.classes.iter().map(|class| printable(simple(class))));
    match &classes[..] {
        [] => String::new(),
        [only] => format!(" of {only}"),
        [others @ .., last] => format!(" of {} and {last}", others.join(", ")),
    }
}

/// Returns what follows the rate: why it may be no leak, or for the first finding the time left.
pub(crate) fn outlook(findings: &Findings, finding: &Finding) -> String {
    let is_first = (findings.holders.first())
        .is_some_and(|first| (first.key, first.memory) == (finding.key, finding.memory));
    match (finding.doubt, findings.time_left.filter(|_| is_first)) {
        (Some(Doubt::Soft), _) => ", held by soft references".into(),
        (Some(Doubt::AwaitsCollector), _) => ", which a major collection may free".into(),
        (Some(Doubt::StaleWord), _) => ", held by a local variable that may be dead".into(),
        (None, Some(left)) => verdict::time_left(left, " with the other leaks"),
        (None, None) => String::new(),
    }
}

/// Returns the finding as a sentence without its line.
pub(crate) fn claim(findings: &Findings, finding: &Finding) -> String {
    format!(
        "{} {} {}: {}{}{}{}",
        subject(finding),
        verb(finding),
        finding.verdict.word(),
        rate(finding),
        of_classes(finding),
        place(finding),
        outlook(findings, finding)
    )
}

pub(crate) fn line(finding: &Finding) -> Option<String> {
    Some(printable(finding.site.as_ref()?.telling_frame()?).into_owned())
}

pub(crate) fn sentence(findings: &Findings, finding: &Finding) -> String {
    let from = line(finding).map(|line| format!(", from {}", names::without_packages(&line)));
    claim(findings, finding) + &from.unwrap_or_default()
}

/// Returns what a person should know before they clear the holder's field.
pub(crate) fn remarks(chain: &[Holder]) -> Vec<String> {
    let mut remarks = Vec::new();
    if chain.iter().any(|holder| holder.is_soft) {
        remarks.push("Only soft references hold it.".into());
    }
    let outside = chain
        .last()
        .iter()
        .flat_map(|holder| &holder.outside)
        .map(|&(pool, bytes)| format!("~{} in {}", units::bytes(bytes), pools::noun(pool)))
        .collect::<Vec<_>>();
    if !outside.is_empty() {
        remarks.push(format!("That includes {}.", outside.join(" and ")));
    }
    if is_unheld(chain) {
        remarks.push(
            "That is a lost reference count, or a cycle that the collector cannot see. \
            Suspect an extension module."
                .into(),
        );
    }
    if let Some(shared) = chain.iter().rfind(|holder| holder.is_shared) {
        let class = simple(&shared.class);
        let one = match &shared.reached_by[..] {
            [] => String::new(),
            links => format!(" One is {}.", links.join(" → ")),
        };
        remarks.push(printable(&format!("Several chains lead to the {class}.{one}")).into_owned());
    }
    remarks
}

/// Returns a table of the retainers, with its header.
pub(crate) fn retainer_lines(tree: &HolderTree, most: usize) -> Vec<String> {
    let row = |at: usize| {
        let retained = tree.holder(at).retained;
        let numbers = super::cells([
            format!("~{}", units::bytes(retained.bytes)),
            format!("~{}", units::count(retained.objects)),
            units::percent(retained.bytes as f64 / tree.bytes.max(1) as f64),
        ]);
        format!("{numbers}  {}", chain_text(&tree.chain(at), CHAIN_WIDTH))
    };
    let titles = super::cells(["RETAINED", "OBJECTS", "SHARE"].map(String::from));
    let rows = tree.retainers().into_iter().take(most).map(row);
    [format!("{titles}  HOLDER")]
        .into_iter()
        .chain(rows)
        .collect()
}

/// Returns how many of the retained bytes lie in each pool outside the heap.
fn outside(holder: &Holder) -> Option<BTreeMap<&'static str, u64>> {
    let pools = holder
        .outside
        .iter()
        .map(|&(pool, bytes)| (pool.name(), bytes));
    (!holder.outside.is_empty()).then(|| pools.collect())
}

fn frames(site: &Site) -> Vec<&str> {
    site.frames.iter().map(|frame| &**frame).collect()
}

/// Stands for the last holder of a chain.
pub(super) struct Chain(pub Vec<Holder>);

object!(&Chain, |Chain(chain)| {
    "links": links(chain),
    "retained"? chain.last().map(|holder| Json(holder.retained)),
    "outside"? chain.last().and_then(outside),
    "instances"? chain.last().map(|holder| holder.instances),
    "soft"? chain.iter().any(|holder| holder.is_soft).then_some(true),
    "shared"? chain.iter().any(|holder| holder.is_shared).then_some(true),
    "reached_by"? chain.first().map(|top| &top.reached_by).filter(|links| !links.is_empty()),
});

fn has_holder(finding: &Finding) -> bool {
    finding.chain.last().is_some_and(|last| !last.is_unheld)
}

object!((&str, &Finding), |(heap, finding)| {
    "verdict": finding.verdict.word(),
    "heap": finding.heaps.first().map_or(heap, |first| &first.name),
    "heaps"? (finding.heaps.len() > 1).then(|| Vec::from_iter(finding.heaps.iter().map(|heap| &heap.name))),
    "pids"? Some(pids(finding)).filter(|pids| !pids.is_empty()),
    "memory": finding.memory.name(),
    "mappings"? finding.mappings.map(|kind| pools::mappings(kind).0),
    "next_step"? pools::next_step(finding),
    "bytes_per_second"? finding.is_timed.then_some(finding.bytes_per_second.round() as u64),
    "growth_bytes"? (!finding.is_timed).then(|| growth(finding)),
    "walks": finding.walks,
    "span_ns"? finding.is_timed.then_some(finding.span_ns),
    "holder"? has_holder(finding).then_some(Json(&Chain(finding.chain.clone()))),
    "held_by"? is_unheld(&finding.chain).then_some("nothing visible"),
    "classes": finding.classes,
    "frames"? finding.site.as_ref().map(frames),
    "own_frame"? finding.site.as_ref().and_then(|site| site.own_frame),
});

/// Returns the stack of the line that a suspect names.
fn site_of<'a>(suspect: &Suspect, class: &'a Class) -> Option<&'a Site> {
    let line = suspect.site.as_deref()?;
    class
        .sites
        .iter()
        .flatten()
        .find(|site| site.telling_frame() == Some(line))
}

// Without walks, a finding is a class.
object!((&str, &Suspect, &Class), |(heap, suspect, class)| {
    "verdict": suspect.verdict.word(),
    "heap": heap,
    "memory": "heap",
    "bytes_per_second"? suspect.timed.then_some(suspect.bytes_per_second.round() as u64),
    "classes": [&suspect.name],
    "frames"? site_of(suspect, class).map(frames),
    "own_frame"? site_of(suspect, class).and_then(|site| site.own_frame),
});

object!(&Walk, |walk| {
    "time"? (!walk.is_of_a_dump).then(|| units::timestamp(walk.time_ns)),
    "duration_ns"? (!walk.is_of_a_dump).then_some(walk.duration_ns),
    "cpu_ns"? (!walk.is_of_a_dump).then_some(walk.cpu_ns),
    "dump"? walk.is_of_a_dump.then_some(true),
    "paused"? walk.is_paused.then_some(true),
    "reachable": Json(walk.reachable),
    "pools"? walk.memory.as_ref().map(|memory| Vec::from_iter(memory.pools.iter().map(|size| Json((size, None))))),
    "largest_left_out_bytes": walk.largest_left_out,
    "holders": Vec::from_iter(walk.holders.iter().map(Json)),
});

object!(&Holder, |holder| {
    "parent"? holder.parent,
    "link": holder.link,
    "declared_in"? holder.declared_in,
    "class": holder.class,
    "instances": holder.instances,
    "retained": Json(holder.retained),
    "outside"? outside(holder),
    "soft"? holder.is_soft.then_some(true),
    "shared"? holder.is_shared.then_some(true),
    "unheld"? holder.is_unheld.then_some(true),
    "reached_by"? Some(&holder.reached_by).filter(|links| !links.is_empty()),
    "sites"? list(&holder.sites),
});
