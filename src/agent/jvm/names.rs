//! From the JVM's type signatures to the names that a programmer writes.

/// `[Lshop/Cart$Line;` is `shop.Cart$Line[]`.
pub(super) fn class_name(signature: &str) -> String {
    let swap = |c| match c {
        '/' => '.',
        '.' => '/',
        other => other,
    };
    let plain = signature.strip_prefix('L').and_then(|inner| inner.strip_suffix(';'));
    crate::support::java_source_name(
        &plain.unwrap_or(signature).chars().map(swap).collect::<String>(),
    )
}

pub(super) fn is_primitive_array(signature: &str) -> bool {
    signature.len() == 2 && signature.starts_with('[')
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
        assert!(is_primitive_array("[J") && !is_primitive_array("[[J"));
    }
}
