//! The output of `jmap -histo` and `jcmd PID GC.class_histogram`.

use super::dates::Dates;
use super::import::{Importer, Table, Time};
use super::text::{Line, Text, excerpt};
use crate::error::Result;
use crate::model::{Accuracies, Accuracy, Class, Kind, Measure, Record, Tally, Usage, limits};
use crate::support::java_source_name;

const REMEDY: &str = "Give the whole output of jmap or jcmd, as it was written.";

/// Holds a table whose Total line has not come yet.
struct Open {
    header_line: u64,
    time: Option<Time>,
    with_modules: bool,
    /// A whole `Class` is many times larger, so one is made only when the table is complete.
    classes: Vec<(String, Tally)>,
    sum: Tally,
    /// This is the first line that is no row. It is an error only if the table goes on after it.
    stranger: Option<Line>,
}

enum Row<'a> {
    Class(Tally, &'a str),
    Total(Tally),
}

pub(super) fn read(text: &mut Text, importer: &mut Importer) -> Result<()> {
    let mut open = None::<Open>;
    let mut dates = Dates::default();
    while let Some(line) = text.line()? {
        if line.text.contains("#instances") && line.text.contains("#bytes") {
            if let Some(short) = open {
                short.add_short(text, importer)?;
            }
            open = Some(Open {
                header_line: line.number,
                time: dates.take(importer)?,
                with_modules: line.text.contains("(module)"),
                classes: Vec::new(),
                sum: Tally::default(),
                stranger: None,
            });
            continue;
        }
        match (row(&line.text), &mut open) {
            (
                Some(_),
                Some(Open {
                    stranger: Some(stranger),
                    ..
                }),
            ) => {
                let cause = format!(
                    "`{}` is no row of a class histogram",
                    excerpt(&stranger.text, 60)
                );
                return Err(text.error(stranger.number, cause, REMEDY));
            }
            (Some(Row::Total(total)), Some(table)) if total == table.sum => {
                if let Some(whole) = open.take() {
                    whole.add(false, text, importer)?;
                }
            }
            (Some(_), Some(_)) if !line.ended => {}
            (Some(Row::Total(total)), Some(Open { sum, .. })) => {
                let cause = format!(
                    "the rows add up to {} objects and {} bytes, and Total says {} and {}",
                    sum.objects, sum.bytes, total.objects, total.bytes
                );
                return Err(text.error(line.number, cause, REMEDY));
            }
            (Some(Row::Class(live, name)), Some(table)) => {
                table
                    .push(live, name)
                    .map_err(|cause| text.error(line.number, cause, REMEDY))?;
            }
            (Some(Row::Class(..)), None) => {
                return Err(text.error(line.number, "a row has no header above it", REMEDY));
            }
            (Some(Row::Total(_)), None) => {}
            (None, _) if line.text.bytes().all(|byte| byte == b'-') => {}
            (None, table) => {
                dates.see(text, &line);
                if let Some(pid) = line.text.strip_suffix(':').and_then(|pid| pid.parse().ok()) {
                    importer.see_pid(pid, format!("{}, line {}", text.name, line.number))?;
                }
                if let Some(table) = table {
                    table.stranger.get_or_insert(line);
                }
            }
        }
    }
    match open {
        // Among whole tables, a part of one would look like a fall in live bytes.
        Some(cut) if importer.latest().is_some_and(|last| !last.partial) => importer.warn(text.at(
            cut.header_line,
            "the last histogram is cut off, and is left out",
        )),
        Some(short) => short.add_short(text, importer),
        None => Ok(()),
    }
}

fn row(line: &str) -> Option<Row<'_>> {
    fn number(rest: &mut &str) -> Option<u64> {
        let word;
        (word, *rest) = rest
            .trim_start()
            .split_once(char::is_whitespace)
            .unwrap_or((rest.trim_start(), ""));
        word.parse().ok()
    }
    // `jmap -F` has a colon after Total.
    if let Some(rest) = line.strip_prefix("Total") {
        let mut rest = rest.trim_start().trim_start_matches(':');
        return Some(Row::Total(Tally::new(
            number(&mut rest)?,
            number(&mut rest)?,
        )))
        .filter(|_| rest.is_empty());
    }
    let (_, mut rest) = line
        .split_once(':')
        .filter(|(rank, _)| rank.parse::<u64>().is_ok())?;
    let live = Tally::new(number(&mut rest)?, number(&mut rest)?);
    (!rest.is_empty()).then(|| Row::Class(live, rest.trim_start()))
}

impl Open {
    fn push(&mut self, live: Tally, name: &str) -> Result<(), &'static str> {
        limits::check_class(self.classes.len(), name)?;
        let with_module = name
            .rsplit_once(" (")
            .filter(|_| self.with_modules && name.ends_with(')'));
        let name = java_source_name(with_module.map_or(name, |(name, _)| name.trim_end()));
        self.classes.push((name, live));
        self.sum += live;
        Ok(())
    }

    /// Adds a table that was cut short, as `head` leaves one.
    fn add_short(self, text: &Text, importer: &mut Importer) -> Result<()> {
        let rows = self.classes.len();
        if rows == 0 || importer.latest().is_none_or(|last| !last.partial) {
            importer.warn(text.at(
                self.header_line,
                format!("the histogram is cut off after {rows} rows"),
            ))?;
        }
        if rows == 0 {
            Ok(())
        } else {
            self.add(true, text, importer)
        }
    }

    /// Nothing in the output says whether a collection came first, so it may count garbage.
    fn add(self, partial: bool, text: &Text, importer: &mut Importer) -> Result<()> {
        let record = Record {
            kind: Kind::Census,
            accuracy: Accuracies::default().with(&[Measure::Live], Some(Accuracy::UpperBound)),
            usage: Usage {
                used: (!partial).then_some(self.sum.bytes),
                ..Usage::default()
            },
            partial,
            ..Record::default()
        };
        let place = format!("{}, line {}", text.name, self.header_line);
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
        importer.add(Table {
            place,
            heap: "main".into(),
            record,
            time: self.time,
            classes: Box::new(self.classes.into_iter().map(class)),
        })
    }
}
