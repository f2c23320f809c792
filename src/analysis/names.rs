//! What can be read out of a class's name.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::model::printable;

/// The part of a generated name that differs from one to the next. The groups are what is kept.
static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(\$\$Lambda)(?:\$\d+)?(?:/(?:0x)?[0-9a-f]+)?",
        r"(\$Proxy|Generated\w+Accessor)\d+",
        r"(jdk\.proxy)\d+",
        r"(\$\$\w*CGLIB|\$\$EnhancerByGuice)\$\$\w+",
        r"(\$(?:ByteBuddy|HibernateProxy|MockitoMock))\$\w+",
        r"()/0x[0-9a-f]+",
    ];
    Regex::new(&patterns.join("|")).expect("the pattern is valid")
});

static PACKAGES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(^| )(?:[a-z][a-z0-9_]*\.)+([A-Z])").expect("the pattern is valid")
});

pub(super) struct Names {
    pub full: Arc<str>,
    pub lowercase: Box<str>,
    /// For a generated class: what it has in common with its siblings.
    pub family: Option<Arc<str>>,
    pub package: Arc<str>,
}

impl Names {
    pub(super) fn of(name: &str) -> Self {
        let folded = GENERATED.replace_all(name, "$1$2$3$4$5$6");
        let package = split_package(&folded).0.trim_end_matches(['.', ':']);
        Self {
            full: name.into(),
            lowercase: name.to_lowercase().into(),
            family: (folded != name).then(|| folded.as_ref().into()),
            package: if package.is_empty() { "(no package)" } else { package }.into(),
        }
    }
}

/// Whether programs use this class mostly as a part of their own.
pub(crate) fn is_building_block(name: &str) -> bool {
    const OF_PYTHON: [&str; 10] =
        ["bytearray", "bytes", "cell", "dict", "float", "int", "list", "set", "str", "tuple"];
    const OF_JAVASCRIPT: [&str; 4] = ["Array", "Map", "Object", "Set"];
    const OF_DART: [&str; 11] = [
        "Context",
        "_Closure",
        "_Double",
        "_GrowableList",
        "_List",
        "_Map",
        "_Mint",
        "_OneByteString",
        "_Set",
        "_TwoByteString",
        "_Uint32List",
    ];
    name.ends_with("[]")
        || name.starts_with('(')
        || [&OF_PYTHON[..], &OF_JAVASCRIPT, &OF_DART].iter().any(|names| names.contains(&name))
        || name.starts_with("java.")
        || name.eq_ignore_ascii_case("string")
}

/// Splits after the last `.` or `::` that is not within type arguments.
pub(crate) fn split_package(name: &str) -> (&str, &str) {
    let plain = name.split(['<', '(', ' ']).next().unwrap_or(name);
    name.split_at(plain.rfind(['.', ':']).map_or(0, |at| at + 1))
}

/// `name` as text of at most `width` cells. Packages shrink to initials from the left, then go,
/// and only then does the name lose its start.
pub(crate) fn shorten(name: &str, width: usize) -> String {
    let name = printable(name);
    let (package, simple) = split_package(&name);
    let mut parts: Vec<String> = package.split_inclusive('.').map(str::to_owned).collect();
    let mut excess = name.width().saturating_sub(width);
    for part in parts.iter_mut().filter(|part| part.ends_with('.') && part.len() > 1) {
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

fn end_of(simple: &str, width: usize) -> String {
    if simple.width() <= width {
        return simple.to_owned();
    }
    let mut room = width.saturating_sub(1);
    let fits =
        |c: &char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
    let end: Vec<char> = simple.chars().rev().take_while(fits).collect();
    ['…'].into_iter().take(width).chain(end.into_iter().rev()).collect()
}

/// A frame or a link, with the packages taken off the names in it.
pub(crate) fn without_packages(text: &str) -> Cow<'_, str> {
    PACKAGES.replace_all(text, "$1$2")
}

/// `frame` within `width` columns. Its file and line are the last to go.
pub(crate) fn fit_frame(frame: &str, width: usize) -> String {
    let (whole, plain) = (printable(frame), without_packages(frame));
    let plain = printable(&plain);
    if whole.width() <= width { whole.into() } else { end_of(&plain, width) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_and_links_lose_their_packages() {
        assert_eq!(without_packages("static a.b2.Audit.log"), "static Audit.log");
        assert_eq!(without_packages("a.Shop.pay(Shop.java:20)"), "Shop.pay(Shop.java:20)");
        assert_eq!(fit_frame("a.Shop.pay(Shop.java:20)", 15), "…(Shop.java:20)");
    }

    #[test]
    fn generated_names_fold_and_ordinary_ones_do_not() {
        let family = |name| Names::of(name).family.map(|family| family.to_string());
        for (name, folded) in [
            ("a.B$$Lambda$14/0x0000000800c03000", "a.B$$Lambda"),
            ("a.B$$Lambda/0x00007f10[]", "a.B$$Lambda[]"),
            ("a.B$$Lambda$3/1831932724", "a.B$$Lambda"),
            ("jdk.proxy2.$Proxy41", "jdk.proxy.$Proxy"),
            ("a.Service$$SpringCGLIB$$0", "a.Service$$SpringCGLIB"),
            ("java.lang.invoke.LambdaForm$MH/0x0000000800c01000", "java.lang.invoke.LambdaForm$MH"),
        ] {
            assert_eq!(family(name).as_deref(), Some(folded));
        }
        assert_eq!(family("a.Sha256$1"), None);
    }

    #[test]
    fn packages() {
        let package = |name| Names::of(name).package.to_string();
        assert_eq!(package("java.util.HashMap$Node[]"), "java.util");
        assert_eq!(package("alloc::vec::Vec<a::B>"), "alloc::vec");
        assert_eq!(package("byte[]"), "(no package)");
    }

    #[test]
    fn a_long_name_loses_its_packages_first() {
        let name = "java.util.HashMap$Node";
        let shortened = [22, 19, 16, 15, 6, 1, 0].map(|width| shorten(name, width));
        let expected =
            [name, "j.util.HashMap$Node", "j.u.HashMap$Node", "HashMap$Node", "…$Node", "…", ""];
        assert_eq!(shortened, expected);
        assert_eq!(shorten("店.注文明細", 6), "…明細");
    }
}
