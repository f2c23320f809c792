//! Writes JSON that is safe to print. JSON itself lets C1 controls and the marks that reorder text
//! stand raw in a string, and a terminal acts on them.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::model::printable;

/// Writes `value` and a newline.
pub(crate) fn write_line(mut out: impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut Serializer::with_formatter(&mut out, Escaping))?;
    out.write_all(b"\n")
}

struct Escaping;

impl Formatter for Escaping {
    fn write_string_fragment<W>(&mut self, out: &mut W, fragment: &str) -> io::Result<()>
    where
        W: Write + ?Sized,
    {
        if is_printable(fragment) {
            return out.write_all(fragment.as_bytes());
        }
        for character in fragment.split_inclusive(|_| true) {
            if is_printable(character) {
                out.write_all(character.as_bytes())?;
            } else {
                for unit in character.encode_utf16() {
                    write!(out, "\\u{unit:04x}")?;
                }
            }
        }
        Ok(())
    }
}

fn is_printable(text: &str) -> bool {
    matches!(printable(text), Cow::Borrowed(_))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_acts_on_is_escaped_and_reads_back_the_same() {
        let name = "é\u{7f}\u{9b}2J\u{202e}\n\\u0041😀";
        let mut line = Vec::new();
        write_line(&mut line, &name).unwrap();
        let line = String::from_utf8(line).unwrap();
        assert_eq!(line.trim_end(), r#""é\u007f\u009b2J\u202e\n\\u0041😀""#);
        assert_eq!(serde_json::from_str::<String>(&line).unwrap(), name);
    }
}
