//! The class histograms of `jmap -histo`, `jcmd PID GC.class_histogram` and the JVM's own log.

mod lines;
#[cfg(test)]
mod tests;

use self::lines::{Dialect, Row};
pub(super) use self::lines::{HEADER, has_rows};
use super::dates::Dates;
use super::import::{Importer, Table, Time};
use super::text::{Line, Text, excerpt};
use crate::error::Result;
use crate::model::{Accuracies, Accuracy, Class, Kind, Measure, Record, Tally, Usage, limits};
use crate::support::java_source_name;

const REMEDY: &str = "Give the whole output of jmap or jcmd, as it was written.";
/// The pid and the title of a table stand at most this many lines before it.
const MAX_LINES_BEFORE: u64 = 4;

/// Holds a table whose Total line has not come yet.
struct Open {
    first_line: u64,
    /// This is `None` for rows that have no header above them, as `grep` leaves them.
    dialect: Option<Dialect>,
    time: Option<Time>,
    follows_major: bool,
    /// A whole `Class` is many times larger, so one is made only when the table is complete.
    classes: Vec<(String, Tally)>,
    sum: Tally,
    last_rank: u64,
    /// This line looks like the next row. It is an error only if the table goes on after it.
    broken: Option<Line>,
}

struct Reader<'a, 'b, 'c> {
    text: &'a mut Text,
    importer: &'a mut Importer<'b, 'c>,
    open: Option<Open>,
    dates: Dates,
    /// Each of these comes with the number of its line.
    pid: Option<(u32, u64)>,
    after_full_gc: Option<u64>,
}

pub(super) fn read(text: &mut Text, importer: &mut Importer) -> Result<()> {
    let mut reader = Reader {
        text,
        importer,
        open: None,
        dates: Dates::default(),
        pid: None,
        after_full_gc: None,
    };
    while let Some(mut line) = reader.text.line()? {
        if let std::borrow::Cow::Owned(message) = lines::unwrapped(&line.text) {
            line.text = message;
        }
        reader.read(line)?;
    }
    let follows_whole = reader.importer.latest().is_some_and(|last| !last.partial);
    match reader.open.take() {
        // Among whole tables, a part of one would look like a fall in live bytes.
        Some(cut) if follows_whole && !cut.may_be_whole() => reader.importer.warn(reader.text.at(
            cut.first_line,
            "the last histogram is cut off, and is left out",
        )),
        Some(table) => reader.add(table, None),
        None => Ok(()),
    }
}

impl Reader<'_, '_, '_> {
    fn read(&mut self, line: Line) -> Result<()> {
        if let Some((prefix, dialect)) = lines::header(&line.text) {
            return self.begin(line.number, prefix, Some(dialect));
        }
        let dialect = self
            .open
            .as_ref()
            .and_then(|open| open.dialect)
            .unwrap_or(Dialect::HotSpot);
        if let Some(row) = lines::row(&line.text, dialect) {
            // A last line that has no line break may be cut within its name, unless no total was to come.
            let awaits_total = self
                .open
                .as_ref()
                .is_some_and(|open| open.dialect == Some(Dialect::HotSpot));
            return if awaits_total && !line.ended {
                Ok(())
            } else {
                self.add_row(line.number, &row)
            };
        }
        if let Some(total) = lines::total(&line.text)
            && let Some(table) = self.open.take_if(|open| line.ended || open.sum == total)
        {
            self.check_unbroken(&table)?;
            return self.add(table, Some((total, line.number)));
        }
        self.dates.see(self.text, &line);
        self.pid = lines::pid(&line.text)
            .map(|pid| (pid, line.number))
            .or(self.pid);
        if line.text.contains("Class Histogram") {
            self.after_full_gc = line
                .text
                .contains("after full gc")
                .then_some(line.number)
                .filter(|_| !line.text.ends_with("ms"));
        }
        if let Some(open) = self
            .open
            .as_mut()
            .filter(|open| lines::is_broken_row(&line.text, open.last_rank.saturating_add(1)))
        {
            open.broken.get_or_insert(line);
        }
        Ok(())
    }

    fn begin(&mut self, first_line: u64, prefix: &str, dialect: Option<Dialect>) -> Result<()> {
        if let Some(short) = self.open.take() {
            self.add(short, None)?;
        }
        let is_near = |line: u64| first_line - line <= MAX_LINES_BEFORE;
        if let Some((pid, line)) = self.pid.take().filter(|&(_, line)| is_near(line)) {
            self.importer
                .see_pid(pid, format!("{}, line {line}", self.text.name))?;
        }
        self.open = Some(Open {
            first_line,
            dialect,
            time: self.dates.take(prefix, self.importer)?,
            follows_major: self.after_full_gc.take().is_some_and(is_near),
            classes: Vec::new(),
            sum: Tally::default(),
            last_rank: 0,
            broken: None,
        });
        Ok(())
    }

    fn add_row(&mut self, line: u64, row: &Row) -> Result<()> {
        let name = java_source_name(row.name);
        // A loop that greps for a few classes writes them over and over.
        let is_of_next_table = |open: &Open| {
            open.dialect.is_none()
                && (row.rank <= open.last_rank
                    || open
                        .classes
                        .iter()
                        .rev()
                        .take(100)
                        .any(|(other, _)| *other == name))
        };
        if self.open.as_ref().is_none_or(is_of_next_table) {
            self.begin(line, row.prefix, None)?;
        }
        if let Some(mut table) = self.open.take() {
            self.check_unbroken(&table)?;
            limits::check_class(table.classes.len(), row.name)
                .map_err(|cause| self.text.error(line, cause, REMEDY))?;
            table.classes.push((name, row.live));
            table.sum += row.live;
            table.last_rank = row.rank;
            self.open = Some(table);
        }
        Ok(())
    }

    fn check_unbroken(&self, table: &Open) -> Result<()> {
        table.broken.as_ref().map_or(Ok(()), |line| {
            let cause = format!(
                "`{}` is no row of a class histogram",
                excerpt(&line.text, 60)
            );
            Err(self.text.error(line.number, cause, REMEDY))
        })
    }

    /// `total` comes with the number of its line.
    fn add(&mut self, table: Open, total: Option<(Tally, u64)>) -> Result<()> {
        let (sum, rows) = (table.sum, table.classes.len());
        let flaw = match total {
            Some((total, _)) if total == sum => None,
            Some((total, _)) if total.objects > sum.objects && total.bytes > sum.bytes => {
                Some(format!(
                    "rows with {} of the histogram's {} bytes are left out",
                    total.bytes - sum.bytes,
                    total.bytes
                ))
            }
            Some((total, line)) => {
                let cause = format!(
                    "the rows add up to {} objects and {} bytes, and Total says {} and {}",
                    sum.objects, sum.bytes, total.objects, total.bytes
                );
                return Err(self.text.error(line, cause, REMEDY));
            }
            None if table.may_be_whole() => None,
            None if table.dialect.is_none() => {
                Some("these rows have no header and no total, so other classes are left out".into())
            }
            None => Some(format!("the histogram is cut off after {rows} rows")),
        };
        let partial = flaw.is_some();
        if let Some(flaw) =
            flaw.filter(|_| rows == 0 || self.importer.latest().is_none_or(|last| !last.partial))
        {
            self.importer.warn(self.text.at(table.first_line, flaw))?;
        }
        if rows == 0 && partial {
            return Ok(());
        }
        // Only the JVM's log says whether a collection came first. Any other table may count garbage.
        let accuracy = if table.follows_major {
            Accuracy::Exact
        } else {
            Accuracy::UpperBound
        };
        let record = Record {
            kind: Kind::Census,
            accuracy: Accuracies::default().with(&[Measure::Live], Some(accuracy)),
            usage: Usage {
                used: total
                    .map(|(total, _)| total.bytes)
                    .or((!partial).then_some(sum.bytes)),
                ..Usage::default()
            },
            partial,
            follows_major: table.follows_major,
            ..Record::default()
        };
        let class = |(name, live)| {
            (
                String::new(),
                Class {
                    name,
                    live: Some(live),
                    ..Class::default()
                },
            )
        };
        self.importer.add(Table {
            place: format!("{}, line {}", self.text.name, table.first_line),
            heap: "main".into(),
            record,
            time: table.time,
            classes: Box::new(table.classes.into_iter().map(class)),
        })
    }
}

impl Open {
    /// Returns whether a table that has no total lacks nothing, as far as one can tell.
    fn may_be_whole(&self) -> bool {
        self.dialect == Some(Dialect::OpenJ9)
            && self.last_rank > 0
            && self.last_rank == self.classes.len() as u64
    }
}
