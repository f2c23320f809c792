//! Names come from the target, which is not trusted to keep them short or tame.

use std::borrow::Cow;

/// The longest name that a source passes on, in bytes.
const MAX_NAME: usize = 1024;

/// Returns the start of `name`, within the limit.
pub(crate) fn clip_name(name: &str) -> &str {
    let end = (0..=name.len().min(MAX_NAME)).rfind(|&end| name.is_char_boundary(end));
    &name[..end.unwrap_or(0)]
}

/// Returns `text` with whatever a terminal would act on spelled out, as in `\u{1b}`.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    fn acts(c: char) -> bool {
        // The ranges are the marks that break lines or reorder text.
        c.is_control()
            || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
    if !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::new();
    for c in text.chars() {
        if acts(c) {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    Cow::Owned(shown)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_become_text() {
        assert_eq!(
            printable("a\x1b[2J\n\u{9b}\u{202e}é"),
            r"a\u{1b}[2J\n\u{9b}\u{202e}é"
        );
    }

    #[test]
    fn a_long_name_is_cut_between_characters() {
        assert_eq!(clip_name(&"日".repeat(1000)), "日".repeat(341));
        assert_eq!(clip_name("short"), "short");
    }
}
