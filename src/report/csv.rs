//! One row for each class of each record. What is absent is an empty cell.

use std::io::{self, Write};
use std::sync::LazyLock;

use regex::Regex;

use super::units::timestamp;
use super::{accuracy_name, kind_name};
use crate::model::{Class, Clock, Description, Measure, Record, Tally, printable};

/// Where a spreadsheet would see a formula: at the start of a cell, or of what it takes for one
/// where semicolons part the cells.
static FORMULA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(^|;)([\s"]*[=+\-@＝＋－＠])"#).expect("the pattern is valid"));

struct Row<'a> {
    heap: &'a str,
    record: &'a Record,
    class: &'a Class,
}

type Cell = fn(&Row) -> Option<String>;

fn objects(tally: Option<Tally>) -> Option<String> {
    tally.map(|tally| tally.objects.to_string())
}

fn bytes(tally: Option<Tally>) -> Option<String> {
    tally.map(|tally| tally.bytes.to_string())
}

fn error(tally: Option<Tally>) -> Option<String> {
    tally?.error.map(|error| format!("{error:.4}"))
}

fn accuracy(row: &Row, measure: Measure) -> Option<String> {
    row.class.accuracy_in(&row.record.accuracy).of(measure).map(|it| accuracy_name(it).into())
}

const COLUMNS: [(&str, Cell); 22] = [
    ("seq", |it| Some(it.record.seq.to_string())),
    ("heap", |it| Some(as_text(it.heap))),
    ("time", |it| it.record.clock.is_none().then(|| timestamp(it.record.time_ns))),
    ("elapsed_ns", |it| {
        (it.record.clock == Some(Clock::Elapsed)).then(|| it.record.time_ns.to_string())
    }),
    ("kind", |it| Some(kind_name(it.record.kind).into())),
    ("collections", |it| Some(it.record.collections.to_string())),
    ("class_id", |it| Some(it.class.id.to_string())),
    ("class", |it| Some(as_text(&it.class.name))),
    ("live_objects", |it| objects(it.class.live)),
    ("live_bytes", |it| bytes(it.class.live)),
    ("live_accuracy", |it| accuracy(it, Measure::Live)),
    ("live_error", |it| error(it.class.live)),
    ("allocated_objects", |it| objects(it.class.allocated)),
    ("allocated_bytes", |it| bytes(it.class.allocated)),
    ("allocated_accuracy", |it| accuracy(it, Measure::Allocated)),
    ("allocated_error", |it| error(it.class.allocated)),
    ("freed_objects", |it| objects(it.class.freed)),
    ("freed_bytes", |it| bytes(it.class.freed)),
    ("new_bytes", |it| bytes(it.class.spaces.as_ref()?.new.live)),
    ("old_bytes", |it| bytes(it.class.spaces.as_ref()?.old.live)),
    ("over_allocated_bytes", |it| Some(it.class.over_allocated.as_ref()?.bytes.to_string())),
    ("generations", |it| it.class.generations.map(|count| count.to_string())),
];

/// Spreadsheets take a cell that starts with an apostrophe for text.
fn as_text(name: &str) -> String {
    FORMULA.replace_all(&printable(name), "$1'$2").into_owned()
}

pub(crate) fn write_header(out: impl Write) -> io::Result<()> {
    write_rows(out, [COLUMNS.map(|(title, _)| title.to_owned())].into_iter())
}

pub(crate) fn write(out: impl Write, target: &Description, record: &Record) -> io::Result<()> {
    let heap = target.heap(record.heap).map_or("", |heap| &heap.name);
    let cells =
        |class| COLUMNS.map(|(_, cell)| cell(&Row { heap, record, class }).unwrap_or_default());
    write_rows(out, record.classes.iter().map(|class| cells(class)))
}

fn write_rows(
    mut out: impl Write,
    rows: impl Iterator<Item = [String; COLUMNS.len()]>,
) -> io::Result<()> {
    // Through memory, so that a closed pipe reaches the caller as itself.
    let mut text = Vec::new();
    let mut writer = csv::Writer::from_writer(&mut text);
    for row in rows {
        writer.write_record(row)?;
    }
    writer.flush()?;
    drop(writer);
    out.write_all(&text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_becomes_a_formula() {
        let names = [
            "=1+1", " +A1", "-2", "@SUM(A1)", "\t=1", "a;=cmd|x", "\"=1", "＝1", "a-b=c", "byte[]",
        ];
        let cells = [
            "'=1+1",
            "' +A1",
            "'-2",
            "'@SUM(A1)",
            r"\t=1",
            "a;'=cmd|x",
            "'\"=1",
            "'＝1",
            "a-b=c",
            "byte[]",
        ];
        assert_eq!(names.map(as_text), cells);
    }
}
