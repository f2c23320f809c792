//! The report on a whole recording. The text fits a screen of 24 lines.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde::ser::SerializeSeq;

use super::cause::Cause;
use super::holders::{self, Chain};
use super::json::{Json, entries, object};
use super::{cells, kind_name, sites, verdict};
use super::{names, pools, units};
use crate::analysis::{
    Column, Findings, HeapHistory, OwnPauses, Pauses, Query, Reason, Sort, Suspect, Table,
};
use crate::format::json::write_line;
use crate::model::{Class, Clock, Description, Kind, Measure, Tally, printable};

/// One line is left for the prompt.
const LINES: usize = 23;
const TOP_LINES: usize = 3;
const TOP_AVERAGES: usize = 4;
const TOP_SUSPECTS: usize = 3;
const BAR_WIDTH: usize = 10;
const PERCENTILES: [(&str, f64); 4] = [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("max", 100.0)];

pub(crate) struct Summary<'a> {
    target: &'a Description,
    heap: &'a HeapHistory,
    findings: Findings,
    /// The classes come with their averages, the largest first.
    classes: Vec<(&'a Class, Option<Tally>)>,
}

impl<'a> Summary<'a> {
    pub(crate) fn of(target: &'a Description, heap: &'a HeapHistory, findings: Findings) -> Self {
        let classes = heap.state.classes().iter().enumerate();
        let mut classes: Vec<_> = classes
            .map(|(at, class)| (&**class, heap.average(at)))
            .collect();
        classes.sort_by_key(|(class, _)| {
            let measures = [
                (Measure::Live, class.live),
                (Measure::Allocated, class.allocated),
            ];
            Reverse(measures.map(|(measure, tally)| {
                Some(tally.filter(|_| heap.latest().accuracy.has(measure))?.bytes)
            }))
        });
        Self {
            target,
            heap,
            findings,
            classes,
        }
    }

    pub(crate) fn write_json(&self, out: impl Write) -> io::Result<()> {
        write_line(out, &Json(self))
    }

    pub(crate) fn write_text(&self, mut out: impl Write) -> io::Result<()> {
        let overview = self.overview();
        let averages = match &self.heap.walks.latest {
            Some(tree) => holders::retainer_lines(tree, TOP_AVERAGES),
            None => self.averages(),
        };
        let suspects = self.suspects();
        let lines = sites::table(self.heap, TOP_LINES);
        let taken: usize = [&overview, &averages, &lines, &suspects]
            .iter()
            .map(|section| section.len() + usize::from(!section.is_empty()))
            .sum();
        let sections = [
            overview,
            self.largest(LINES.saturating_sub(taken).max(5)),
            averages,
            lines,
            suspects,
        ];
        let sections = sections
            .iter()
            .filter(|lines| !lines.is_empty())
            .map(|lines| lines.join("\n"));
        writeln!(out, "{}", Vec::from_iter(sections).join("\n\n"))
    }

    fn retainers(&self) -> Option<Vec<Chain>> {
        let tree = self.heap.walks.latest.as_ref()?;
        Some(
            tree.retainers()
                .into_iter()
                .map(|at| Chain(tree.chain(at)))
                .collect(),
        )
    }

    fn overview(&self) -> Vec<String> {
        let target = self.target;
        let heap = self.heap;
        let latest = self.heap.latest();
        let span = units::duration(latest.time_ns.saturating_sub(heap.first_time_ns));
        let mut title = vec![
            printable(&target.program).into_owned(),
            printable(&target.runtime).into_owned(),
        ];
        if let (Some(info), count @ 2..) = (target.heap(latest.heap), target.heaps.len()) {
            title.push(format!("heap {} of {count}", printable(&info.name)));
        }
        title.extend(match latest.clock {
            None if latest.time_ns == heap.first_time_ns => Some(units::timestamp(latest.time_ns)),
            None => Some(format!(
                "{span} from {}",
                units::timestamp(heap.first_time_ns)
            )),
            Some(Clock::Elapsed) if latest.time_ns > heap.first_time_ns => Some(span),
            Some(_) => None,
        });

        let of = |used: u64, limit: Option<u64>| {
            units::bytes(used)
                + &limit
                    .map(|limit| format!(" of {}", units::bytes(limit)))
                    .unwrap_or_default()
        };
        let mut facts = vec![match heap.pauses.count() {
            _ if heap.is_of_dumps() => units::counted(heap.walks.count, "dump"),
            0 if heap.is_snapshots() => units::counted(heap.censuses, "snapshot"),
            count => units::counted(count, "collection"),
        }];
        facts.extend(
            (heap.walks.count > 0 && !heap.is_of_dumps())
                .then(|| units::counted(heap.walks.count, "walk")),
        );
        facts.extend((heap.pauses.forced > 0).then(|| format!("{} forced", heap.pauses.forced)));
        facts.extend(
            (latest.dropped > 0)
                .then(|| format!("{} lost", units::counted(latest.dropped, "record"))),
        );
        facts.extend(
            latest
                .usage
                .used
                .or(latest.usage.live)
                .map(|used| format!("heap {}", of(used, latest.usage.limit))),
        );
        facts.extend(
            latest
                .process
                .map(|process| format!("resident {}", of(process.resident, process.limit))),
        );

        let mut lines = vec![title.join(" · "), facts.join(" · ")];
        for kind in [Kind::Minor, Kind::Major] {
            let times = heap.pauses.of(Some(kind));
            let cell = |(name, percent)| {
                Some(format!(
                    "  {name} {:<7}",
                    units::duration(times.percentile(percent)?)
                ))
            };
            let cells: Option<String> = PERCENTILES.into_iter().map(cell).collect();
            lines.extend(cells.map(|cells| {
                format!(
                    "{:>7} {} pauses{}",
                    times.count,
                    kind_name(kind),
                    cells.trim_end()
                )
            }));
        }
        let own = heap.pauses.own;
        if own.count > 0 {
            let noun = if own.count == 1 { "pause" } else { "pauses" };
            let longest = units::duration(own.longest_ns);
            lines.push(format!("{:>7} {noun} by heaptop  max {longest}", own.count));
        }
        if !heap.workers().is_empty() {
            lines.push(verdict::workers(heap.workers()));
        }
        lines.extend(
            latest
                .left_out()
                .map(|what| format!("The table is partial: {what}.")),
        );
        lines.extend(latest.notes.iter().map(|note| printable(note).into_owned()));
        lines
    }

    fn largest(&self, lines: usize) -> Vec<String> {
        let table = Table::of(self.heap, &Query::default());
        let shown = [
            Column::Live,
            Column::Objects,
            Column::Trend,
            Column::Allocated,
        ];
        let columns = || {
            shown
                .into_iter()
                .filter(|column| table.columns.contains(column))
        };
        let title = |column: Column| {
            if column == Column::Trend {
                "GROWTH"
            } else {
                column.spec().title
            }
        };
        let rows = table.rows(self.heap).map(|row| {
            format!(
                "{}  {}",
                cells(columns().map(|column| column.text(&row.figures))),
                printable(&row.name)
            )
        });
        [format!(
            "{}  CLASS",
            cells(columns().map(|column| title(column).into()))
        )]
        .into_iter()
        .chain(rows)
        .take(lines)
        .collect()
    }

    fn averages(&self) -> Vec<String> {
        if self.heap.majors == 0 {
            return Vec::new();
        }
        let sort = Sort {
            column: Column::Average,
            inverted: false,
        };
        let table = Table::of(
            self.heap,
            &Query {
                sort,
                ..Query::default()
            },
        );
        let total = table.total().figures.average.unwrap_or(0).max(1) as f64;
        let rows = table.rows(self.heap).skip(1).take(TOP_AVERAGES).map(|row| {
            let averages = row
                .positions()
                .iter()
                .filter_map(|&at| self.heap.average(at));
            let objects = averages
                .map(|mean| mean.objects)
                .fold(0, u64::saturating_add);
            let objects = units::mark(row.figures.accuracy.of(Measure::Live)).to_owned()
                + &units::count(objects);
            let share = row.figures.average.unwrap_or(0) as f64 / total;
            let bar = "█".repeat((share * BAR_WIDTH as f64).ceil() as usize);
            let numbers = cells([
                Column::Average.text(&row.figures),
                objects,
                units::percent(share),
            ]);
            format!("{numbers} {bar:<BAR_WIDTH$}  {}", printable(&row.name))
        });
        let titles = cells(["AVERAGE", "OBJECTS", "SHARE"].map(String::from));
        let over = units::counted(self.heap.majors, "major collection");
        [format!("{titles} over {over}")]
            .into_iter()
            .chain(rows)
            .collect()
    }

    fn suspects(&self) -> Vec<String> {
        let findings = &self.findings;
        let mut lines = match &findings.holders[..] {
            [] => self.growing_classes(),
            all => {
                let sentence = |finding| holders::sentence(findings, finding);
                all.iter().take(TOP_SUSPECTS).map(sentence).collect()
            }
        };
        let count = match findings.holders.len() {
            0 => findings.suspects.len(),
            count => count,
        };
        if count > TOP_SUSPECTS {
            lines.push(format!("--json lists {} more.", count - TOP_SUSPECTS));
        }
        lines.extend(findings.outside_heap.map(verdict::outside_heap));
        if !matches!(
            findings.reason,
            Reason::Holder(_) | Reason::Suspect(_) | Reason::OutsideHeap(_)
        ) {
            lines.push(verdict::headline(findings));
        }
        lines
    }

    fn growing_classes(&self) -> Vec<String> {
        let all = &self.findings.suspects;
        let sentence = |suspect| verdict::sentence(&self.findings, suspect);
        let mut lines: Vec<String> = all.iter().take(TOP_SUSPECTS).map(sentence).collect();
        let holders = all.first().and_then(|suspect| {
            self.heap.state.classes()[suspect.position]
                .holders
                .as_deref()
        });
        if let Some(chain) = holders.and_then(|holders| holders.chains.first()) {
            let links =
                Vec::from_iter(chain.links.iter().map(|link| names::without_packages(link)));
            lines.insert(1, format!("  held by {}", printable(&links.join(" → "))));
        }
        lines
    }
}

/// Copies one class at a time to take out what is absent, since there can be very many.
struct Classes<'a>(&'a Summary<'a>);

impl serde::Serialize for Classes<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.0.classes.len()))?;
        for &(class, average) in &self.0.classes {
            let mut class = class.clone();
            self.0.heap.latest().drop_absent(&mut class);
            list.serialize_element(&Json((&class, average)))?;
        }
        list.end()
    }
}

object!(&Summary<'_>, |summary| {
    "program": summary.target.program,
    "runtime": summary.target.runtime,
    "pid"? summary.target.pid,
    "heap"? summary.target.heap(summary.heap.latest().heap).map(|heap| &heap.name),
    "heaps": Vec::from_iter(summary.target.heaps.iter().map(|heap| &heap.name)),
    "collections": summary.heap.pauses.count(),
    "majors": summary.heap.majors.saturating_sub(summary.heap.walks.count),
    "walks": summary.heap.walks.count,
    "censuses": summary.heap.censuses,
    "forced": summary.heap.pauses.forced,
    "dropped": summary.heap.latest().dropped,
    "partial": summary.heap.latest().partial,
    "pauses"? summary.heap.pauses.longest_ns.map(|_| Json(&summary.heap.pauses)),
    "own_pauses": Json(summary.heap.pauses.own),
    "workers"? Some(summary.heap.workers()).filter(|pids| !pids.is_empty()),
    "notes"? Some(&summary.heap.latest().notes).filter(|notes| !notes.is_empty()),
    "usage": Json(&summary.heap.latest().usage),
    "pools"? pools::with_growth(summary.heap),
    "size_limits": summary.target.size_limits,
    "accuracy": Json(summary.heap.latest().accuracy),
    "classes": Classes(summary),
    "verdict": summary.findings.verdict().word(),
    "reason": verdict::reason(&summary.findings),
    "suspects": Vec::from_iter(summary.findings.suspects.iter().map(|suspect| Json((&summary.findings, suspect)))),
    "findings": Cause::all(summary.target, summary.heap, &summary.findings),
    "retainers"? summary.retainers().as_ref().map(|chains| Vec::from_iter(chains.iter().map(Json))),
    "walk"? summary.heap.walks.latest.as_ref().map(|tree| Json(&*tree.walk)),
    "lines"? sites::for_json(summary.heap),
    "outside_heap"? summary.findings.outside_heap.map(verdict::outside_heap),
});

object!(OwnPauses, |pauses| {
    "count": pauses.count,
    "max_ns"? (pauses.count > 0).then_some(pauses.longest_ns),
    "total_ns": pauses.total_ns,
});

// The histograms round up, and the longest is known exactly.
object!(&Pauses, |pauses| {
    "p50_ns"? pauses.of(None).percentile(50.0).min(pauses.longest_ns),
    "p90_ns"? pauses.of(None).percentile(90.0).min(pauses.longest_ns),
    "p99_ns"? pauses.of(None).percentile(99.0).min(pauses.longest_ns),
    "max_ns"? pauses.longest_ns,
});

object!((&Findings, &Suspect), |(findings, suspect)| {
    "name": suspect.name,
    "verdict": suspect.verdict.word(),
    "bytes_per_second"? suspect.timed.then_some(suspect.bytes_per_second.round() as u64),
    "evidence": verdict::evidence(findings, suspect),
    "site"? suspect.site,
});
