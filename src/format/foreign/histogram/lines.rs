//! Tells what a line of a class histogram is, whatever a logger has put before it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::Tally;

/// The first is HotSpot's, and the second OpenJ9's.
pub(in crate::format::foreign) const HEADER: &str =
    r"#instances\s+#bytes|object\s+count\s+total\s+size";
/// This has no prefix, and so needs a name that can only be a class.
const LONE_ROW: &str =
    r#"(?m)\d:[ \t]+\d+[ \t]+\d+[ \t]+(?:\[+[BCDFIJSZL]|[\w$]+[.$])\S*(?: \(\S+\))?\s*(?:$|\\n")"#;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

pub(in crate::format::foreign) fn has_rows(text: &[u8]) -> bool {
    regex::bytes::Regex::new(LONE_ROW)
        .expect("the pattern is valid")
        .is_match(text)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Dialect {
    HotSpot,
    /// Its ranks have no colon, and some versions write no total.
    OpenJ9,
}

pub(super) struct Row<'a> {
    pub prefix: &'a str,
    pub rank: u64,
    pub live: Tally,
    pub name: &'a str,
}

/// Returns a line of a logger that writes JSON, as Docker does, as its time and its message.
pub(super) fn unwrapped(line: &str) -> Cow<'_, str> {
    let entry = line
        .starts_with("{\"")
        .then(|| serde_json::from_str::<serde_json::Value>(line).ok())
        .flatten();
    let first_of = |keys: &[&str]| {
        keys.iter()
            .find_map(|key| entry.as_ref()?.get(key)?.as_str())
    };
    match first_of(&["log", "message", "MESSAGE", "msg"]) {
        Some(message) => format!(
            "{} {}",
            first_of(&["time", "timestamp", "@timestamp"]).unwrap_or_default(),
            message.trim_end()
        )
        .into(),
        None => line.into(),
    }
}

/// Returns the text before the header too.
pub(super) fn header(line: &str) -> Option<(&str, Dialect)> {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| pattern(HEADER));
    let found = PATTERN.find(line)?;
    Some((
        &line[..found.start()],
        if found.as_str().starts_with('#') {
            Dialect::HotSpot
        } else {
            Dialect::OpenJ9
        },
    ))
}

pub(super) fn row(line: &str, dialect: Dialect) -> Option<Row<'_>> {
    // JDK 9 and later name the module, and `jmap -F` has a few names with a space.
    static HOTSPOT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"([0-9]+):\s+([0-9]+)\s+([0-9]+)\s+((?:\* )?[^\s\d\-#]\S*)(?:\s+\(.*\))?$")
    });
    static OPENJ9: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"([0-9]+)\s+([0-9]+)\s+([0-9]+)\s+([^\s\d\-#]\S*)$"));
    let found = if dialect == Dialect::HotSpot {
        &HOTSPOT
    } else {
        &OPENJ9
    }
    .captures(line)?;
    let (whole, [rank, objects, bytes, name]) = found.extract();
    let live = Tally::new(objects.parse().ok()?, bytes.parse().ok()?);
    Some(Row {
        prefix: &line[..line.len() - whole.len()],
        rank: rank.parse().ok()?,
        live,
        name,
    })
}

pub(super) fn total(line: &str) -> Option<Tally> {
    // `jmap -F` has a colon after Total.
    let mut words = line
        .rsplit_once("Total")?
        .1
        .trim_start_matches([' ', ':'])
        .split_whitespace();
    let total = Tally::new(words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    words.next().is_none().then_some(total)
}

/// Returns whether a line that is no row was meant as the one with this rank.
pub(super) fn is_broken_row(line: &str, rank: u64) -> bool {
    let words = Vec::from_iter(line.split_whitespace());
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    words
        .windows(4)
        .any(|row| row[0] == format!("{rank}:") && is_number(row[1]) && is_number(row[2]))
}

/// `jcmd` writes the pid and a colon before its output.
pub(super) fn pid(line: &str) -> Option<u32> {
    line.strip_suffix(':')?
        .rsplit([' ', '>', '|'])
        .next()?
        .parse()
        .ok()
}
