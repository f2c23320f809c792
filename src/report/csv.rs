//! One row for each class of each record. What is absent is an empty cell.

use std::io::{self, Write};
use std::sync::LazyLock;

use regex::Regex;

use super::units::timestamp;
use super::{accuracy_name, kind_name};
use crate::model::{Class, Clock, Description, Measure, Record, Tally, printable};

/// Matches where a spreadsheet would see a formula. That is at the start of a cell, or after a
/// semicolon, which separates cells in some locales.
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
    row.class
        .accuracy_in(&row.record.accuracy)
        .of(measure)
        .map(|accuracy| accuracy_name(accuracy).into())
}

const COLUMNS: [(&str, Cell); 22] = [
    ("seq", |row| Some(row.record.seq.to_string())),
    ("heap", |row| Some(as_text(row.heap))),
    ("time", |row| {
        row.record
            .clock
            .is_none()
            .then(|| timestamp(row.record.time_ns))
    }),
    ("elapsed_ns", |row| {
        (row.record.clock == Some(Clock::Elapsed)).then(|| row.record.time_ns.to_string())
    }),
    ("kind", |row| Some(kind_name(row.record.kind).into())),
    ("collections", |row| {
        Some(row.record.collections.to_string())
    }),
    ("class_id", |row| Some(row.class.id.to_string())),
    ("class", |row| Some(as_text(&row.class.name))),
    ("live_objects", |row| objects(row.class.live)),
    ("live_bytes", |row| bytes(row.class.live)),
    ("live_accuracy", |row| accuracy(row, Measure::Live)),
    ("live_error", |row| error(row.class.live)),
    ("allocated_objects", |row| objects(row.class.allocated)),
    ("allocated_bytes", |row| bytes(row.class.allocated)),
    ("allocated_accuracy", |row| {
        accuracy(row, Measure::Allocated)
    }),
    ("allocated_error", |row| error(row.class.allocated)),
    ("freed_objects", |row| objects(row.class.freed)),
    ("freed_bytes", |row| bytes(row.class.freed)),
    ("new_bytes", |row| {
        bytes(row.class.spaces.as_ref()?.new.live)
    }),
    ("old_bytes", |row| {
        bytes(row.class.spaces.as_ref()?.old.live)
    }),
    ("over_allocated_bytes", |row| {
        Some(row.class.over_allocated.as_ref()?.bytes.to_string())
    }),
    ("generations", |row| {
        row.class.generations.map(|count| count.to_string())
    }),
];

/// Spreadsheets take a cell that starts with an apostrophe for text.
fn as_text(name: &str) -> String {
    FORMULA.replace_all(&printable(name), "$1'$2").into_owned()
}

pub(crate) fn write_header(out: impl Write) -> io::Result<()> {
    write_rows(
        out,
        [COLUMNS.map(|(title, _)| title.to_owned())].into_iter(),
    )
}

pub(crate) fn write(out: impl Write, target: &Description, record: &Record) -> io::Result<()> {
    let heap = target.heap(record.heap).map_or("", |heap| &heap.name);
    let cells = |class| {
        COLUMNS.map(|(_, cell)| {
            cell(&Row {
                heap,
                record,
                class,
            })
            .unwrap_or_default()
        })
    };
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
