//! From the JVM's type signatures to the names that a programmer writes.

/// Turns a signature such as `[Lshop/Cart$Line;` into a name such as `shop.Cart$Line[]`.
pub(super) fn class_name(signature: &str) -> String {
    let swap = |c| match c {
        '/' => '.',
        '.' => '/',
        other => other,
    };
    let plain = signature
        .strip_prefix('L')
        .and_then(|inner| inner.strip_suffix(';'));
    crate::support::java_source_name(
        &plain
            .unwrap_or(signature)
            .chars()
            .map(swap)
            .collect::<String>(),
    )
}

pub(super) fn is_primitive_array(signature: &str) -> bool {
    signature.len() == 2 && signature.starts_with('[')
}

/// Returns the name without the address or the final number that a generator adds to make it
/// unique.
pub(super) fn family(class: &str) -> String {
    let (element, brackets) = class.split_at(class.find('[').unwrap_or(class.len()));
    let named = element.split('/').next().unwrap_or(element);
    named
        .trim_end_matches(|c: char| c.is_ascii_digit())
        .to_owned()
        + brackets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_source_code() {
        assert_eq!(class_name("[[B"), "byte[][]");
        assert_eq!(class_name("[Lshop/Cart$Line;"), "shop.Cart$Line[]");
        assert_eq!(class_name("LL;"), "L");
        assert_eq!(class_name("La/B$$Lambda.0x0001;"), "a.B$$Lambda/0x0001");
        let families = ["a.B$$Lambda$14/0x0001", "a.Script12[]", "a.B"].map(family);
        assert_eq!(families, ["a.B$$Lambda$", "a.Script[]", "a.B"]);
        assert!(is_primitive_array("[J") && !is_primitive_array("[[J"));
    }
}
