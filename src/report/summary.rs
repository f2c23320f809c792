//! The report on a whole recording.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::sync::Arc;

use super::json::{Json, entries, object};
use crate::analysis::{Column, Findings, HeapHistory, Query, Suspect, Table, units};
use crate::model::{Class, Description, Kind, Tally, printable};

const TOP_CLASSES: usize = 10;
const TOP_SUSPECTS: usize = 3;

pub(crate) struct Summary<'a> {
    target: &'a Description,
    heap: &'a HeapHistory,
    findings: Findings,
    /// With their averages, the largest first.
    classes: Vec<(Arc<Class>, Option<Tally>)>,
}

impl<'a> Summary<'a> {
    pub(crate) fn of(target: &'a Description, heap: &'a HeapHistory) -> Self {
        let classes = heap.state.whole().for_reading().classes.into_iter().enumerate();
        let mut classes: Vec<_> = classes.map(|(at, class)| (class, heap.average(at))).collect();
        classes.sort_by_key(|(class, _)| {
            Reverse([class.live, class.allocated].map(|it| it.map(|it| it.bytes)))
        });
        Self { target, heap, findings: Findings::of(heap), classes }
    }

    pub(crate) fn write_json(&self, mut out: impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut out, &Json(self))?;
        writeln!(out)
    }

    pub(crate) fn write_text(&self, mut out: impl Write) -> io::Result<()> {
        let (heap, latest) = (self.heap, self.heap.latest());
        let (program, runtime) = (printable(&self.target.program), printable(&self.target.runtime));
        let span = units::duration(latest.time_ns.saturating_sub(heap.first_time_ns));
        writeln!(
            out,
            "{program} · {runtime} · {span} from {}",
            units::timestamp(heap.first_time_ns)
        )?;
        let (all, major) = (heap.pauses.of(None), heap.pauses.of(Some(Kind::Major)).count);
        write!(out, "{} collections, {major} of them major", all.count)?;
        for (name, percent) in [("; pauses p50", 50.0), (", p99", 99.0), (", max", 100.0)] {
            if let Some(pause) = all.percentile(percent) {
                write!(out, "{name} {}", units::duration(pause))?;
            }
        }
        let census = heap.pauses.latest.iter().find(|it| it.kind == Kind::Census);
        if let Some(pause) = census.and_then(|census| census.pause_ns) {
            write!(out, "; a census of {}", units::duration(pause))?;
        }
        writeln!(out)?;
        if latest.partial {
            writeln!(out, "No census was taken, so objects older than the attach are left out.")?;
        }

        let table = Table::of(heap, &Query::default());
        let shown = [Column::Live, Column::Objects, Column::Average, Column::Allocated];
        let columns = || shown.into_iter().filter(|column| table.columns.contains(column));
        writeln!(out, "\n{}  CLASS", cells(columns().map(|column| column.spec().title.into())))?;
        for row in table.rows.iter().take(1 + TOP_CLASSES) {
            let values = cells(columns().map(|column| column.text(&row.figures)));
            writeln!(out, "{values}  {}", printable(&row.name))?;
        }

        writeln!(out)?;
        let suspects = self.findings.suspects.iter().take(TOP_SUSPECTS).map(Suspect::sentence);
        let mut lines: Vec<String> = suspects.chain(self.findings.outside_heap.clone()).collect();
        if lines.is_empty() {
            lines.push(self.findings.all_clear().into());
        }
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))
    }
}

fn cells(texts: impl Iterator<Item = String>) -> String {
    texts.map(|text| format!("{text:>11}")).collect()
}

object!(&Summary<'_>, |it| {
    "program": it.target.program,
    "runtime": it.target.runtime,
    "heap"? it.target.heap(it.heap.latest().heap).map(|heap| &heap.name),
    "collections": it.heap.pauses.count(),
    "forced": it.heap.pauses.forced,
    "dropped": it.heap.latest().dropped,
    "partial": it.heap.latest().partial,
    "size_limits": it.target.size_limits,
    "accuracy": Json(it.heap.latest().accuracy),
    "classes": Vec::from_iter(it.classes.iter().map(|(class, average)| Json((&**class, *average)))),
    "suspects": Vec::from_iter(it.findings.suspects.iter().map(Json)),
    "outside_heap"? it.findings.outside_heap,
});

object!(&Suspect, |it| {
    "name": it.name,
    "verdict": it.verdict.word(),
    "bytes_per_second": it.bytes_per_second.round() as u64,
    "evidence": it.evidence,
});
