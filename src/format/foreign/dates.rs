//! The time of a table: from a logger's stamp before its lines, or from a line of `date` before it.

use std::sync::LazyLock;

use parse_datetime::{ParsedDateTime, parse_datetime};
use regex::Regex;

use super::import::{Importer, Time};
use super::text::{Line, Text, excerpt};
use crate::error::Result;
use crate::model::now_ns;

/// A longer line with a time of day in it is no output of `date`.
const MAX_DATE_BYTES: usize = 100;
const DAY_NS: u64 = 86_400_000_000_000;

/// Matches a date with a year and a time of day, or seconds since 1970. Numbers with slashes or
/// dots between them do not match, as day and month cannot be told apart.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let named = r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b.*\b20\d\d\b.*";
    let pattern = format!(
        r"(?<text>\d{{4}}-\d\d-\d\d[T _]\d.*|{named})|^\W*(?<epoch>1\d{{9}}(?:\.\d+)?)\W*$"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// These match the stamps that loggers write within a line.
static STAMP: LazyLock<Regex> = LazyLock::new(|| {
    let full =
        r"(?<full>\d{4}[-/]\d\d[-/]\d\d[T _]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z\b| ?[+-]\d\d:?\d\d\b)?)";
    let of_syslog =
        r"\b(?<yearless>(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec) +\d\d? \d\d:\d\d:\d\d)";
    let of_tomcat = r"\b(?<dashed>\d\d-[A-Z][a-z]{2}-\d{4} \d\d:\d\d:\d\d(?:\.\d+)?)";
    Regex::new(&[full, of_syslog, of_tomcat].join("|")).expect("the pattern is valid")
});

/// The JVM's log has the seconds since its start by default, as in `[600.120s]` or on JDK 8 `600.120: [`.
static UPTIME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|[\[ ])(\d{1,9}[.,]\d{3})(?:s *\]|: \[)").expect("the pattern is valid")
});

static CLOCK: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d:\d\d:\d\d").expect("the pattern is valid"));

static ZONE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r" [A-Z]{3,5}\b").expect("the pattern is valid"));

/// Finds the time at which the next table was taken.
#[derive(Default)]
pub(super) struct Dates {
    time: Option<Time>,
    /// This warns about a line that has a time of day in a form that is not read.
    sampler_error: Option<String>,
}

impl Dates {
    /// Looks at a line that is no part of a table.
    pub(super) fn see(&mut self, text: &Text, line: &Line) {
        let stamp = || stamp_in(&line.text).filter(|_| line.text.contains("Class Histogram"));
        self.time = stamp().or_else(|| time_in(&line.text)).or(self.time);
        if line.text.len() <= MAX_DATE_BYTES && CLOCK.is_match(&line.text) {
            let quote = excerpt(&line.text, 40);
            self.sampler_error = Some(text.at(
                line.number,
                format!("`{quote}` is not read as a date; `date -Is` is"),
            ));
        }
    }

    /// `prefix` is what stands before the first line of the table.
    pub(super) fn take(&mut self, prefix: &str, importer: &mut Importer) -> Result<Option<Time>> {
        let Self {
            time,
            sampler_error,
        } = std::mem::take(self);
        let time = stamp_in(prefix).or_else(|| time_in(prefix)).or(time);
        if let Some(sampler_error) = sampler_error.filter(|_| time.is_none()) {
            importer.remark(sampler_error)?;
        }
        Ok(time)
    }
}

/// A time with no zone is local, as it is for `date -d`.
fn time_in(line: &str) -> Option<Time> {
    let line = &line.replace(char::is_whitespace, " ");
    let found = DATE.captures(line).filter(|_| line.len() < 200)?;
    let text = match found.name("text") {
        Some(text) if line.contains(':') => text
            .as_str()
            .trim_end_matches(|c: char| !c.is_alphanumeric())
            .replace('_', " "),
        _ => format!("@{}", found.name("epoch")?.as_str()),
    };
    // A zone's letters can mean several zones, or be unknown. Mostly they are this machine's.
    let local = ZONE.find(&text).and_then(|zone| {
        let time = parse_datetime(ZONE.replace(&text, "")).ok()?;
        (time.as_zoned()?.strftime(" %Z").to_string() == zone.as_str()).then_some(time)
    });
    nanos_of(local.or_else(|| parse_datetime(&text).ok())?)
}

fn stamp_in(text: &str) -> Option<Time> {
    let Some(found) = STAMP.captures(text) else {
        let seconds: f64 = UPTIME.captures(text)?[1].replace(',', ".").parse().ok()?;
        return Some(Time::Elapsed((seconds * 1e9).round() as u64));
    };
    if let Some(full) = found.name("full") {
        return wall_time(
            &full
                .as_str()
                .replace('/', "-")
                .replace('_', " ")
                .replace(',', "."),
        );
    }
    if let Some(dashed) = found.name("dashed") {
        return wall_time(&dashed.as_str().replace('-', " "));
    }
    // A stamp with no year is of the last twelve months.
    let this_year: i16 = parse_datetime("now").ok()?.as_zoned()?.year();
    let in_year = |year| wall_time(&format!("{} {year}", &found["yearless"]));
    let is_past = |time: &Time| matches!(*time, Time::Wall(time_ns) if time_ns < now_ns() + DAY_NS);
    in_year(this_year)
        .filter(is_past)
        .or_else(|| in_year(this_year - 1))
}

pub(super) fn wall_time(text: &str) -> Option<Time> {
    nanos_of(parse_datetime(text).ok()?)
}

fn nanos_of(time: ParsedDateTime) -> Option<Time> {
    let seconds = u64::try_from(time.unix_epoch_second()).ok()?;
    seconds
        .checked_mul(1_000_000_000)?
        .checked_add(time.subsec_nanosecond() as u64)
        .map(Time::Wall)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stamps_of_loggers_are_read() {
        let between = |first: &str| {
            let nanos = |text: &str| stamp_in(text).map(|(Time::Wall(ns) | Time::Elapsed(ns))| ns);
            Some(nanos(&first.replace("12", "42"))? - nanos(first)?)
        };
        for prefix in [
            "2026-01-05T09:30:12.100000000Z stdout F ",
            "[2026-01-05T09:30:12.500+0100][7.000s][trace][gc,classhisto] GC(4) ",
            "[612.000s][trace][gc,classhisto] GC(4) ",
            "612.000: [Class Histogram (after full gc):",
            "2026-01-05 09:30:12,345 INFO [main] ",
            "INFO | jvm 1 | 2026/01/05 09:30:12 | ",
            "05-Jan-2026 09:30:12.345 INFO ",
            "Jan  5 09:30:12 shop java[77]: ",
        ] {
            assert_eq!(between(prefix), Some(30_000_000_000), "{prefix}");
        }
    }

    #[test]
    fn the_usual_forms_of_date_are_read_and_other_lines_are_not() {
        let seconds =
            |line| time_in(line).map(|(Time::Wall(ns) | Time::Elapsed(ns))| ns / 1_000_000_000);
        for line in [
            "Mon Jan  5 09:30:12 UTC 2026",
            "Mon Jan  5 10:30:12 AM CET 2026",
            "Mon 05 Jan 2026 04:30:12 AM EST",
            "Mon  5 Jan 09:30:12 GMT 2026",
            "Mon, 05 Jan 2026 11:30:12 +0200",
            "2026-01-05T09:30:12+00:00",
            "2026-01-05 09:30:12.5Z",
            "=== Mon Jan  5 09:30:12 UTC 2026 ===",
            "taken at 2026-01-05T09:30:12Z",
            "1767605412",
        ] {
            assert_eq!(seconds(line), Some(1_767_605_412), "{line}");
        }
        for line in [
            "11349:",
            "Heap of Jan 5 2026",
            "01/05/2026 09:30:12",
            "2026-01-05",
            "run 1767605412 of 2",
        ] {
            assert_eq!(seconds(line), None, "{line}");
        }
    }
}
