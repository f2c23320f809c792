//! Reads the messages of a recording in order, from a file or a pipe.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use super::frame::{HEADER_BYTES, Unpacker, payload_bytes};
use super::{MAGIC, VERSION};
use crate::error::{Error, Explain, Result};
use crate::model::{Description, Message, printable};

pub(crate) struct Reader {
    input: Box<dyn Read + Send>,
    name: String,
    offset: u64,
    unpacker: Unpacker,
    /// The latest one read.
    description: Arc<Description>,
    /// Set when the file ends badly. Every whole record before that has been given.
    warning: Option<String>,
}

impl Reader {
    /// Reads up to the first description; `-` is standard input.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::new(Box::new(io::stdin()), "standard input".into());
        }
        let name = path.display().to_string();
        let file =
            File::open(path).explain(format_args!("cannot open {name}"), "Check the path.")?;
        Self::new(Box::new(BufReader::new(file)), name)
    }

    pub(super) fn new(input: Box<dyn Read + Send>, name: String) -> Result<Self> {
        let (unpacker, description) = Default::default();
        let mut reader = Self { input, name, offset: 0, unpacker, description, warning: None };
        let (name, mut start) = (reader.name.clone(), Vec::new());
        let make_one = "Make one with `heaptop record -o FILE PID`.";
        reader
            .read_up_to(MAGIC.len() + 2, &mut start)
            .explain(format!("cannot read {name}"), make_one)?;
        let version = match start.strip_prefix(MAGIC) {
            Some(&[low, high]) => u16::from_le_bytes([low, high]),
            _ if start.is_empty() => return Err(Error::new(format!("{name} is empty"), make_one)),
            None if start.windows(7).any(|word| word == b"HEAPTOP") => {
                let cause = format!("{name} is a recording that was altered as if it were text");
                return Err(Error::new(
                    cause,
                    "Copy it again in binary mode; with ssh, without -t.",
                ));
            }
            _ => return Err(Error::new(format!("{name} is not a heaptop recording"), make_one)),
        };
        if version != VERSION {
            let cause =
                format!("{name} has format version {version}, and this heaptop reads {VERSION}");
            return Err(Error::new(cause, "Open it with a newer heaptop."));
        }
        match reader.next() {
            Some(Message::Description(_)) => Ok(reader),
            _ => {
                let cause = reader.warning.unwrap_or_else(|| format!("{name} holds no records"));
                Err(Error::new(cause, "Nothing in it can be read; record again."))
            }
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn description(&self) -> &Arc<Description> {
        &self.description
    }

    pub(crate) fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
    }

    /// Grows `bytes` only as data comes, whatever a damaged length claims.
    fn read_up_to(&mut self, count: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
        let read = self.input.by_ref().take(count as u64).read_to_end(bytes)?;
        self.offset += read as u64;
        Ok(read)
    }

    fn read_frame(&mut self) -> io::Result<Option<Vec<u8>>> {
        let mut frame = Vec::new();
        if self.read_up_to(HEADER_BYTES, &mut frame)? == 0 {
            return Ok(None);
        }
        let length = payload_bytes(frame.first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?)?;
        if self.read_up_to(length, &mut frame)? < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Some(frame))
    }
}

impl Iterator for Reader {
    type Item = Message;

    fn next(&mut self) -> Option<Message> {
        while self.warning.is_none() {
            let offset = self.offset;
            let frame = self.read_frame().transpose()?;
            match frame.and_then(|frame| self.unpacker.unpack(&frame)) {
                Ok(None) => {}
                Ok(Some(message)) => {
                    if let Message::Description(description) = &message {
                        self.description = Arc::new(self.description.updated(description));
                    }
                    return Some(message);
                }
                Err(error) => {
                    let name = printable(&self.name);
                    self.warning = Some(match error.kind() {
                        io::ErrorKind::UnexpectedEof => {
                            format!("{name} is cut off at byte {offset}")
                        }
                        _ => format!("{name} is damaged from byte {offset} on: {error}"),
                    });
                }
            }
        }
        None
    }
}
