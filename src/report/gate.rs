//! The limits of `heaptop check`. One that the recording cannot decide is an error, never a pass.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;

use super::units;
use crate::analysis::{Filter, HeapHistory, Query, Table};
use crate::error::{Error, Result};
use crate::model::{Accuracy, Measure, printable};

pub(crate) struct Outcome {
    pub passed: bool,
    pub reason: String,
}

pub(crate) fn max_pause(heap: &HeapHistory, limit: Duration) -> Result<Outcome> {
    let longest = heap.pauses.longest_ns.ok_or_else(|| {
        Error::new(
            "the recording has no pause to judge",
            "Record until the program has collected.",
        )
    })?;
    let passed = u128::from(longest) <= limit.as_nanos();
    if let (true, dropped @ 1..) = (passed, heap.latest().dropped) {
        let cause = format!("the pauses of {dropped} dropped records are not known");
        return Err(Error::new(
            cause,
            "Record again, to a faster disk or on a quieter machine.",
        ));
    }
    let longest = units::duration(longest);
    let limit = humantime::format_duration(limit);
    Ok(Outcome {
        passed,
        reason: format!("the longest pause is {longest}, and the limit {limit}"),
    })
}

/// The text form is `PATTERN=SIZE`.
#[derive(Clone)]
pub(crate) struct LiveLimit {
    filter: Filter,
    bytes: u64,
}

impl FromStr for LiveLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let example = "give a pattern and a size, as in shop.Order=10MiB";
        let (pattern, size) = text.rsplit_once('=').ok_or(example)?;
        Ok(Self {
            filter: pattern.parse()?,
            bytes: size.parse::<ByteSize>().map_err(|_| example)?.0,
        })
    }
}

impl LiveLimit {
    pub(crate) fn judge(&self, heap: &HeapHistory) -> Result<Outcome> {
        let pattern = printable(self.filter.text());
        let limit = units::bytes(self.bytes);
        let table = Table::of(
            heap,
            &Query {
                filter: self.filter.clone(),
                ..Query::default()
            },
        );
        let total = table.total();
        if total.positions().is_empty() {
            return Err(self.filter.matches_nothing());
        }
        let live = total.figures.live.ok_or_else(|| {
            Error::new(
                "the recording has no live bytes",
                "Record until the program has collected.",
            )
        })?;
        let accuracy = total.figures.accuracy.of(Measure::Live);
        let passed = live.bytes <= self.bytes;
        let error = live
            .error
            .map(|error| format!(" ±{:.1} %", error * 100.0))
            .unwrap_or_default();
        let reason = format!(
            "{pattern} has {}{}{error} live, and the limit is {limit}",
            units::mark(accuracy),
            units::bytes(live.bytes)
        );
        match (passed, heap.latest().left_out()) {
            (false, _) if accuracy == Some(Accuracy::UpperBound) => Err(Error::new(
                format!("{reason}, but that may include garbage"),
                "Check a recording that ends with a collection.",
            )),
            (true, Some(what)) => Err(Error::new(
                format!("{reason}, but {what}"),
                "Record with --census, or give a whole histogram.",
            )),
            _ => Ok(Outcome { passed, reason }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::testing::Script;
    use crate::model::Kind;

    fn passed(outcome: Result<Outcome>) -> Option<bool> {
        outcome.ok().map(|outcome| outcome.passed)
    }

    #[test]
    fn a_limit_is_judged_only_by_a_number_that_can_decide_it() {
        let judge = |accuracy, partial, rule: &str| {
            let mut script = Script::exact();
            script.template.accuracy = script.template.accuracy.relabel(&[Measure::Live], accuracy);
            script.template.partial = partial;
            script.collect(
                Kind::Major,
                &[("shop.A", 600), ("shop.B", 400), ("C", 5000)],
            );
            passed(rule.parse::<LiveLimit>().unwrap().judge(script.heap()))
        };
        let rules = ["shop=1kB", "shop=999", "nothing=1GiB"];
        assert_eq!(
            rules.map(|rule| judge(Accuracy::Exact, false, rule)),
            [Some(true), Some(false), None]
        );
        assert_eq!(
            rules.map(|rule| judge(Accuracy::UpperBound, false, rule)),
            [Some(true), None, None]
        );
        assert_eq!(
            rules.map(|rule| judge(Accuracy::Estimated, true, rule)),
            [None, Some(false), None]
        );
    }

    #[test]
    fn a_pause_is_judged_exactly_and_not_where_records_are_missing() {
        let mut script = Script::exact();
        let judge = |script: &Script| {
            [1000, 999]
                .map(|micros| passed(max_pause(script.heap(), Duration::from_micros(micros))))
        };
        script.collect(Kind::Tick, &[]);
        assert_eq!(judge(&script), [None, None]);
        script.template.pause_ns = Some(1_000_000);
        script.collect(Kind::Minor, &[]);
        assert_eq!(judge(&script), [Some(true), Some(false)]);
        script.template.dropped = 1;
        script.collect(Kind::Minor, &[]);
        assert_eq!(judge(&script), [None, Some(false)]);
    }
}
