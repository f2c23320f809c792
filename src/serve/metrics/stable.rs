//! Keeps label values from changing back and forth, since each new value is a new series in Prometheus.

use std::collections::{BTreeMap, BTreeSet};

/// A name takes the place of a listed one only if it is this many times as large.
const LEAD: f64 = 1.5;
/// The line of a finding gives way to another that has been named for this long without a break.
const LINE_SETTLES_NS: u64 = 600_000_000_000;

/// Chooses the names of the largest things, and prefers those that it chose last time.
#[derive(Default)]
pub(super) struct Largest(BTreeSet<String>);

impl Largest {
    pub(super) fn choose(
        &mut self,
        sizes: &BTreeMap<String, u64>,
        count: usize,
    ) -> &BTreeSet<String> {
        let weight = |(name, bytes): (&String, &u64)| {
            *bytes as f64 * if self.0.contains(name) { LEAD } else { 1.0 }
        };
        let mut ranked = Vec::from_iter(sizes.iter().filter(|&entry| weight(entry) > 0.0));
        ranked.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
        self.0 = ranked
            .into_iter()
            .take(count)
            .map(|(name, _)| name.clone())
            .collect();
        &self.0
    }
}

/// Holds the line of a finding, which can have several that are about as busy.
#[derive(Default)]
pub(super) struct SettledLine {
    line: String,
    confirmed_ns: u64,
}

impl SettledLine {
    /// The result is empty until a line is known.
    pub(super) fn after(&mut self, line: Option<String>, time_ns: u64) -> &str {
        let is_outdated =
            self.line.is_empty() || time_ns.saturating_sub(self.confirmed_ns) >= LINE_SETTLES_NS;
        if let Some(line) = line.filter(|line| is_outdated || *line == self.line) {
            *self = Self {
                line,
                confirmed_ns: time_ns,
            };
        }
        &self.line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_close_rival_takes_no_place() {
        let mut largest = Largest::default();
        let mut first = |a, b| {
            largest
                .choose(&[("a".into(), a), ("b".into(), b)].into(), 1)
                .first()
                .cloned()
        };
        assert_eq!(
            [
                first(100, 90),
                first(100, 140),
                first(100, 160),
                first(0, 0)
            ],
            [Some("a"), Some("a"), Some("b"), None].map(|name| name.map(String::from))
        );
    }

    #[test]
    fn a_line_gives_way_only_to_one_that_lasts() {
        let mut settled = SettledLine::default();
        let mut after = |line: Option<&str>, minute: u64| {
            settled
                .after(line.map(String::from), minute * 60_000_000_000)
                .to_owned()
        };
        let lines = [
            after(None, 0),
            after(Some("a"), 1),
            after(Some("b"), 9),
            after(Some("a"), 10),
            after(Some("b"), 19),
            after(Some("b"), 20),
        ];
        assert_eq!(lines, ["", "a", "a", "a", "a", "b"]);
    }
}
