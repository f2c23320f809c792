//! Fits the names of classes and frames into the room that they have.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::analysis::split_package;
use crate::model::printable;

static PACKAGES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^| )(?:[a-z][a-z0-9_]*\.)+([A-Z])").expect("the pattern is valid")
});

/// Returns `name` as text of at most `width` cells. Packages shrink to initials from the left, then
/// go, and only then does the name lose its start.
pub(crate) fn shorten(name: &str, width: usize) -> String {
    let name = printable(name);
    let (package, simple) = split_package(&name);
    let mut parts: Vec<String> = package.split_inclusive('.').map(str::to_owned).collect();
    let mut excess = name.width().saturating_sub(width);
    for part in parts
        .iter_mut()
        .filter(|part| part.ends_with('.') && part.len() > 1)
    {
        if excess > 0 {
            let initial: String = part.chars().take(1).chain(['.']).collect();
            excess = excess.saturating_sub(part.width().saturating_sub(initial.width()));
            *part = initial;
        }
    }
    if excess == 0 {
        return parts.concat() + simple;
    }
    end_of(simple, width)
}

/// Returns the start of a text, in at most `width` cells.
pub(crate) fn start_of(text: &str, width: usize) -> String {
    let backward = String::from_iter(text.chars().rev());
    end_of(&backward, width).chars().rev().collect()
}

/// Returns the end of a text, in at most `width` cells.
pub(crate) fn end_of(simple: &str, width: usize) -> String {
    if simple.width() <= width {
        return simple.to_owned();
    }
    let mut room = width.saturating_sub(1);
    let fits = |c: &char| {
        room.checked_sub(c.width().unwrap_or(0))
            .map(|left| room = left)
            .is_some()
    };
    let end: Vec<char> = simple.chars().rev().take_while(fits).collect();
    ['…']
        .into_iter()
        .take(width)
        .chain(end.into_iter().rev())
        .collect()
}

/// Returns a frame or a link with the packages taken off the names in it.
pub(crate) fn without_packages(text: &str) -> Cow<'_, str> {
    PACKAGES.replace_all(text, "$1$2")
}

/// Shortens `frame` to `width` columns. Its file and line are the last to go.
pub(crate) fn fit_frame(frame: &str, width: usize) -> String {
    let whole = printable(frame);
    let plain = without_packages(frame);
    let plain = printable(&plain);
    if whole.width() <= width {
        whole.into()
    } else {
        end_of(&plain, width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_and_links_lose_their_packages() {
        assert_eq!(
            without_packages("static a.b2.Audit.log"),
            "static Audit.log"
        );
        assert_eq!(
            without_packages("a.Shop.pay(Shop.java:20)"),
            "Shop.pay(Shop.java:20)"
        );
        assert_eq!(fit_frame("a.Shop.pay(Shop.java:20)", 15), "…(Shop.java:20)");
    }

    #[test]
    fn a_long_name_loses_its_packages_first() {
        let name = "java.util.HashMap$Node";
        let shortened = [22, 19, 16, 15, 6, 1, 0].map(|width| shorten(name, width));
        let expected = [
            name,
            "j.util.HashMap$Node",
            "j.u.HashMap$Node",
            "HashMap$Node",
            "…$Node",
            "…",
            "",
        ];
        assert_eq!(shortened, expected);
        assert_eq!(shorten("店.注文明細", 6), "…明細");
    }
}
