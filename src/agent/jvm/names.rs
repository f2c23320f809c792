//! From the JVM's type signatures to the names that a programmer writes.

/// `[Lshop/Cart$Line;` is `shop.Cart$Line[]`.
pub(super) fn class_name(signature: &str) -> String {
    let element = signature.trim_start_matches('[');
    let name = match element {
        "Z" => "boolean".into(),
        "B" => "byte".into(),
        "C" => "char".into(),
        "S" => "short".into(),
        "I" => "int".into(),
        "J" => "long".into(),
        "F" => "float".into(),
        "D" => "double".into(),
        _ => {
            let inner = element.strip_prefix('L').and_then(|inner| inner.strip_suffix(';'));
            // A hidden class has a dot before its suffix, where its Java name has a slash.
            let swap = |c| match c {
                '/' => '.',
                '.' => '/',
                other => other,
            };
            inner.unwrap_or(element).chars().map(swap).collect::<String>()
        }
    };
    name + &"[]".repeat(signature.len() - element.len())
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
