//! Class names as Java source has them.

/// Converts a name as `Class.getName` gives it, such as `[[B` or `[Lshop.Cart$Line;`.
pub(crate) fn java_source_name(name: &str) -> String {
    let element = name.trim_start_matches('[');
    let dimensions = name.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "Z" => "boolean",
        "B" => "byte",
        "C" => "char",
        "S" => "short",
        "I" => "int",
        "J" => "long",
        "F" => "float",
        "D" => "double",
        _ => element
            .strip_prefix('L')
            .and_then(|inner| inner.strip_suffix(';'))
            .unwrap_or(element),
    };
    element.to_owned() + &"[]".repeat(dimensions)
}

pub(crate) fn is_of_the_jdk(class: &str) -> bool {
    ["java.", "javax.", "jdk.", "sun.", "com.sun."]
        .iter()
        .any(|package| class.starts_with(package))
}
