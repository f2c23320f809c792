//! The lines that `date` leaves between the outputs of a shell loop.

use std::sync::LazyLock;

use parse_datetime::parse_datetime;
use regex::Regex;

use super::import::{Importer, Time};
use super::text::{Line, Text, excerpt};
use crate::error::Result;

/// Matches a date with a year and a time of day, or seconds since 1970. Numbers with slashes or
/// dots between them do not match, as day and month cannot be told apart.
static DATE: LazyLock<Regex> = LazyLock::new(|| {
    let named = r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b.*\b20\d\d\b.*";
    let pattern = format!(
        r"(?<text>\d{{4}}-\d\d-\d\d[T _]\d.*|{named})|^\W*(?<epoch>1\d{{9}}(?:\.\d+)?)\W*$"
    );
    Regex::new(&pattern).expect("the pattern is valid")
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
        self.time = time_in(&line.text).or(self.time);
        if CLOCK.is_match(&line.text) {
            let quote = excerpt(&line.text, 40);
            self.sampler_error = Some(text.at(
                line.number,
                format!("`{quote}` is not read as a date; `date -Is` is"),
            ));
        }
    }

    pub(super) fn take(&mut self, importer: &mut Importer) -> Result<Option<Time>> {
        let Self {
            time,
            sampler_error,
        } = std::mem::take(self);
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
    let time = local.or_else(|| parse_datetime(&text).ok())?;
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
