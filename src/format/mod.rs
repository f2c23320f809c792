//! The recording file. `docs/recordings.md` describes its layout.

pub(crate) mod frame;
mod reader;
mod recording;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use reader::Reader;
pub use recording::Recording;
pub(crate) use writer::{Destination, Recorder};

/// The first byte is not ASCII and the last two are a line ending, so a transfer as text shows.
const MAGIC: &[u8; 10] = b"\x89HEAPTOP\r\n";
const VERSION: u16 = 1;
