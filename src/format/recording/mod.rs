//! The recording file. `docs/recordings.md` describes its layout.

mod codec;
mod columns;
mod frame;
mod journal;
mod predict;
mod public;
mod reader;
mod store;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use codec::Encoder;
pub(crate) use journal::Journal;
pub use public::Recording;
pub(super) use reader::Reader;
pub(crate) use store::Store;
pub(crate) use writer::Recorder;

use super::input::Input;
use crate::error::{Error, Result};

/// The first byte is not ASCII and the last two are a line ending, so a transfer as text shows.
const MAGIC: &[u8; 10] = b"\x89HEAPTOP\r\n";
const VERSION: u16 = 1;
/// The header of the file and that of each frame have the same size.
pub(super) const HEADER_BYTES: usize = 12;

fn file_header() -> Vec<u8> {
    [&MAGIC[..], &VERSION.to_le_bytes()].concat()
}

/// Returns whether `input` is a recording. One that cannot be read is an error.
pub(super) fn is_one(Input { name, start, .. }: &Input) -> Result<bool> {
    match start.strip_prefix(MAGIC) {
        Some(&[low, high, ..]) => match u16::from_le_bytes([low, high]) {
            VERSION => Ok(true),
            other => Err(Error::new(
                format!("{name} has format version {other}, and this heaptop reads {VERSION}"),
                "Open it with a newer heaptop.",
            )),
        },
        _ if !start.is_empty() && file_header().starts_with(start) => Err(Error::new(
            format!("{name} is cut off before its first record"),
            "Record again.",
        )),
        _ if !start.is_ascii()
            && start
                .windows(8)
                .any(|word| matches!(word, b"HEAPTOP\r" | b"HEAPTOP\n")) =>
        {
            Err(Error::new(
                format!("{name} is a recording that was altered as if it were text"),
                "Copy it again in binary mode; with ssh, without -t.",
            ))
        }
        // The frames may be sound behind a damaged start.
        _ => Ok(start.get(HEADER_BYTES..).is_some_and(frame::is_header)),
    }
}
