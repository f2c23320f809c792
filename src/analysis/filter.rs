//! The filter. Text is literal and ignores case, since names are full of `$`, `[` and `.`.
//!
//! Terms apart by spaces must all hold. A term is alternatives joined by `|`, and `!` before it
//! turns it round. An alternative is text, a `/regex/`, or a comparison such as `live>1MiB`.

use std::cmp::Ordering;
use std::str::FromStr;

use bytesize::ByteSize;
use regex::{Regex, RegexBuilder};

use super::{Column, Figures, Unit};
use crate::error::Error;

const MAX_LENGTH: usize = 1000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Filter {
    text: String,
    terms: Vec<Term>,
}

#[derive(Clone, Debug)]
struct Term {
    negated: bool,
    alternatives: Vec<Test>,
}

#[derive(Clone, Debug)]
enum Test {
    Name(Regex),
    Compare(Column, &'static [Ordering], i128),
}

impl Filter {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.terms.is_empty()
    }

    pub(crate) fn matches_nothing(&self) -> Error {
        Error::new(
            format!("no class matches {}", self.text),
            "`heaptop report --json` lists them.",
        )
    }

    pub(crate) fn matches(&self, name: &str, figures: &Figures) -> bool {
        let holds = |test: &Test| match test {
            Test::Name(pattern) => pattern.is_match(name),
            Test::Compare(column, wanted, limit) => column
                .value(figures)
                .is_some_and(|value| wanted.contains(&value.cmp(limit))),
        };
        self.terms
            .iter()
            .all(|term| term.alternatives.iter().any(holds) != term.negated)
    }
}

impl FromStr for Filter {
    /// The error is a hint at how to complete the filter.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("a filter has at most {MAX_LENGTH} bytes"));
        }
        let mut terms = Vec::new();
        let mut rest = text.trim();
        while !rest.is_empty() {
            let negated = rest.starts_with('!');
            rest = &rest[usize::from(negated)..];
            let mut alternatives = vec![take_test(&mut rest)?];
            while let Some(after) = rest.trim_start().strip_prefix('|') {
                rest = after.trim_start();
                alternatives.push(take_test(&mut rest)?);
            }
            terms.push(Term {
                negated,
                alternatives,
            });
            rest = rest.trim_start();
        }
        Ok(Self {
            text: text.to_owned(),
            terms,
        })
    }
}

fn take_test(rest: &mut &str) -> Result<Test, String> {
    if let Some(inside) = rest.strip_prefix('/') {
        let ends = |&(at, _): &(usize, &str)| inside[at + 1..].chars().next().is_none_or(ends_word);
        let (end, _) = inside
            .match_indices('/')
            .find(ends)
            .ok_or("close the regex with /")?;
        *rest = &inside[end + 1..];
        return name_test(&inside[..end]);
    }
    if let Some(comparison) = take_comparison(rest) {
        return comparison;
    }
    match take_word(rest) {
        "" => Err("type a name".into()),
        word => name_test(&regex::escape(word)),
    }
}

/// Returns `None` if the text does not start with a column, as in `List<int>`.
fn take_comparison(rest: &mut &str) -> Option<Result<Test, String>> {
    use Ordering::{Equal, Greater, Less};
    const SIGNS: [(&str, &[Ordering]); 5] = [
        (">=", &[Greater, Equal]),
        ("<=", &[Less, Equal]),
        (">", &[Greater]),
        ("<", &[Less]),
        ("=", &[Equal]),
    ];

    let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic())?);
    let after = after.trim_start();
    let (after, wanted) = SIGNS
        .iter()
        .find_map(|&(sign, wanted)| Some((after.strip_prefix(sign)?, wanted)))?;
    let is_amount = after.trim_start().starts_with(|c: char| c.is_ascii_digit());
    let column = match Column::named(name) {
        Ok(column) if column != Column::Class && (name.len() > 2 || is_amount) => column,
        Err(columns) if is_amount => return Some(Err(columns)),
        _ => return None,
    };
    *rest = after.trim_start();
    let mut amount = take_word(rest).to_owned();
    // The unit may stand apart, as it does on the screen.
    let mut further = rest.trim_start();
    let unit = take_word(&mut further);
    if unit.starts_with(char::is_alphabetic)
        && format!("{amount}{unit}")
            .trim_start_matches('-')
            .parse::<ByteSize>()
            .is_ok()
    {
        (amount, *rest) = (amount + unit, further);
    }
    let (sign, digits) = amount
        .strip_prefix('-')
        .map_or((1, &*amount), |digits| (-1, digits));
    let example = if column.spec().unit == Unit::Count {
        "10k"
    } else {
        "1MiB"
    };
    let limit = digits
        .parse::<ByteSize>()
        .map_err(|_| format!("give an amount, as in {name}>{example}"));
    Some(limit.map(|limit| Test::Compare(column, wanted, sign * i128::from(limit.0))))
}

fn take_word<'a>(rest: &mut &'a str) -> &'a str {
    let word;
    (word, *rest) = rest.split_at(rest.find(ends_word).unwrap_or(rest.len()));
    word
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || c == '|'
}

fn name_test(pattern: &str) -> Result<Test, String> {
    let built = RegexBuilder::new(pattern).case_insensitive(true).build();
    built.map(Test::Name).map_err(|error| {
        let reason = error.to_string();
        format!(
            "regex: {}",
            reason
                .lines()
                .last()
                .unwrap_or_default()
                .trim_start_matches("error: ")
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Tally;

    fn passing(filter: &str) -> Vec<&'static str> {
        let filter: Filter = filter.parse().unwrap();
        let classes = [
            ("byte[]", 3 << 20, -2048),
            ("shop.Cart$Line", 1 << 20, 0),
            ("shop.Order", 5000, 10),
            ("List<int>", 10, 0),
            ("a.B$$Lambda/0x01", 0, 0),
        ];
        let passes = |&(name, bytes, change): &(&str, u64, i64)| {
            let live = Some(Tally::new(bytes / 100, bytes));
            filter.matches(
                name,
                &Figures {
                    live,
                    change: Some(change),
                    ..Figures::default()
                },
            )
        };
        classes
            .into_iter()
            .filter(passes)
            .map(|(name, ..)| name)
            .collect()
    }

    #[test]
    fn text_is_literal_and_ignores_case() {
        assert_eq!(passing("BYTE["), ["byte[]"]);
        assert_eq!(passing("t$l"), ["shop.Cart$Line"]);
        assert_eq!(passing("p.o"), ["shop.Order"]);
        assert_eq!(passing("list<int>"), ["List<int>"]);
        assert_eq!(passing("lambda/0x"), ["a.B$$Lambda/0x01"]);
        assert_eq!(passing("s..p"), [""; 0]);
        assert_eq!(passing("  ").len(), 5);
    }

    #[test]
    fn terms_combine() {
        assert_eq!(passing("order|byte"), ["byte[]", "shop.Order"]);
        assert_eq!(passing("order | byte"), ["byte[]", "shop.Order"]);
        assert_eq!(passing("shop !cart"), ["shop.Order"]);
        assert_eq!(passing("!shop|$|<"), ["byte[]"]);
    }

    #[test]
    fn a_regex_can_hold_bars_spaces_and_slashes() {
        assert_eq!(passing("/^(byte|no such)/"), ["byte[]"]);
        assert_eq!(passing("/a/0x/|/er$/"), ["shop.Order", "a.B$$Lambda/0x01"]);
    }

    #[test]
    fn comparisons() {
        assert_eq!(passing("live>1MiB"), ["byte[]"]);
        assert_eq!(passing("live >= 1 MiB shop"), ["shop.Cart$Line"]);
        assert_eq!(passing("live>100 order"), ["shop.Order"]);
        assert_eq!(passing("objects>20k"), ["byte[]"]);
        assert_eq!(passing("change<-1KiB"), ["byte[]"]);
        assert_eq!(passing("live=0"), ["a.B$$Lambda/0x01"]);
        assert_eq!(passing("gens<5"), [""; 0], "what is absent is not zero");
    }

    #[test]
    fn a_half_typed_filter_gives_a_hint() {
        let hint = |text: &str| text.parse::<Filter>().unwrap_err();
        assert_eq!(hint("/^shop"), "close the regex with /");
        assert!(hint("foo>3").starts_with("the columns are class, live"));
        assert_eq!(hint("/(/"), "regex: unclosed group");
        assert_eq!(hint("live>"), "give an amount, as in live>1MiB");
        assert_eq!(hint("live>1Mx"), "give an amount, as in live>1MiB");
        assert_eq!([hint("!"), hint("a|")], ["type a name"; 2]);
    }
}
