//! A text file as lines or as JSON documents, with its line numbers kept and its sizes bounded.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, BufRead, Read};
use std::rc::Rc;

use serde::de::DeserializeSeed;

use crate::error::{Error, Result};
use crate::format::input::unreadable;

/// The rest of a longer line is skipped, as no line of a table is that long.
const LINE_BYTES: usize = 1 << 20;
const DOCUMENT_BYTES: usize = 256 << 20;

pub(super) struct Text {
    pub name: String,
    /// The bytes are valid UTF-8.
    input: Box<dyn BufRead>,
    /// The number of the line that is being read.
    line: u64,
    pub allowance: Allowance,
}

/// Limits how much more of a document may be read.
#[derive(Clone, Default)]
pub(super) struct Allowance(Rc<Cell<usize>>);

impl Allowance {
    /// Resets the limit, for a document that is a long list and is not held whole.
    pub(super) fn renew(&self) {
        self.0.set(DOCUMENT_BYTES);
    }
}

pub(super) struct Line {
    pub number: u64,
    /// The text has no space at either end.
    pub text: String,
    /// False for a last line that has no line break, and so may be cut short.
    pub ended: bool,
}

impl Line {
    /// Returns the warning for a line that was skipped in a file of JSON.
    pub(super) fn hidden_json(&self, text: &Text) -> Option<String> {
        self.text.contains("{\"").then(|| {
            text.at(
                self.number,
                "JSON that has text before it on its line is left out",
            )
        })
    }
}

pub(super) enum Document<T> {
    Whole(T),
    /// The file ends inside a document that starts on this line.
    Cut(u64),
}

impl Text {
    pub(super) fn new(name: String, input: impl BufRead + 'static) -> Self {
        Self {
            name,
            input: Box::new(input),
            line: 1,
            allowance: Allowance::default(),
        }
    }

    /// Returns the rest, with no count of its lines and no limit.
    pub(super) fn bytes(&mut self) -> impl Read {
        &mut self.input
    }

    pub(super) fn error(&self, line: u64, cause: impl Display, remedy: impl Display) -> Error {
        Error::new(self.at(line, cause), remedy)
    }

    pub(super) fn at(&self, line: u64, what: impl Display) -> String {
        format!("{}, line {line}: {what}", self.name)
    }

    /// Returns the next line that is not blank.
    pub(super) fn line(&mut self) -> Result<Option<Line>> {
        self.read_line()
            .map_err(|error| unreadable(&self.name, &error))
    }

    fn read_line(&mut self) -> io::Result<Option<Line>> {
        if self.skip_space()?.is_none() {
            return Ok(None);
        }
        let number = self.line;
        let mut bytes = Vec::new();
        let mut ended = false;
        while let (false, more @ [_, ..]) = (ended, self.input.fill_buf()?) {
            // A progress bar ends its lines with a carriage return alone.
            let length = more
                .iter()
                .position(|byte| b"\r\n".contains(byte))
                .unwrap_or(more.len());
            bytes.extend(&more[..length.min(LINE_BYTES - bytes.len())]);
            ended = length < more.len();
            self.input.consume(length);
        }
        Ok(Some(Line {
            number,
            text: String::from_utf8_lossy(&bytes).trim().into(),
            ended,
        }))
    }

    /// Gives the byte after it.
    fn skip_space(&mut self) -> io::Result<Option<u8>> {
        loop {
            match self.input.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => {
                    self.line += u64::from(byte == b'\n');
                    self.input.consume(1);
                }
                next => return Ok(next),
            }
        }
    }

    /// Returns whether a JSON object comes next, and not other text or the end. Objects may stand
    /// in a list.
    pub(super) fn has_json(&mut self) -> Result<bool> {
        loop {
            match self
                .skip_space()
                .map_err(|error| unreadable(&self.name, &error))?
            {
                // The last three are a byte-order mark, which files that were joined each keep.
                Some(b'[' | b',' | b']' | 0xEF | 0xBB | 0xBF) => self.input.consume(1),
                next => return Ok(next == Some(b'{')),
            }
        }
    }

    /// Returns the next document, with the line that it starts on.
    pub(super) fn document<T, S>(&mut self, seed: S, remedy: &str) -> Result<Document<(u64, T)>>
    where
        S: for<'de> DeserializeSeed<'de, Value = T>,
    {
        let first_line = self.line;
        self.allowance.renew();
        match seed.deserialize(&mut serde_json::Deserializer::from_reader(&mut *self)) {
            Ok(value) => Ok(Document::Whole((first_line, value))),
            Err(error) if error.is_eof() => Ok(Document::Cut(first_line)),
            // A line break that an editor has added after the cut falls inside a string or a word.
            Err(error)
                if error.is_syntax()
                    && matches!(self.skip_space(), Ok(None))
                    && error.column() == 0 =>
            {
                Ok(Document::Cut(first_line))
            }
            Err(error) => {
                let line = first_line + error.line().saturating_sub(1) as u64;
                Err(self.error(line, json_cause(&error), remedy))
            }
        }
    }
}

/// serde_json reads a byte at a time, and so stops right after a document.
impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer)?;
        self.line += buffer[..read].iter().filter(|&&byte| byte == b'\n').count() as u64;
        let left = self.allowance.0.get().checked_sub(read);
        self.allowance.0.set(
            left.ok_or_else(|| {
                io::Error::other("a JSON value is larger than the limit of 256 MiB")
            })?,
        );
        Ok(read)
    }
}

/// Returns serde_json's message without its line number, which counts from where the parser
/// started.
pub(super) fn json_cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let cause = text
        .rsplit_once(" at line ")
        .map_or(&*text, |(cause, _)| cause);
    format!("{} (column {})", excerpt(cause, 120), error.column())
}

/// Returns the start of `text`, to quote in a message.
pub(super) fn excerpt(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
