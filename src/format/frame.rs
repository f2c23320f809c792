//! One message, compressed and checksummed.

use std::io;

use zstd::bulk::{Compressor, Decompressor};

use crate::model::Message;

/// The payload's length, then its CRC-32, both little-endian.
pub(super) const HEADER_BYTES: usize = 8;

pub(crate) struct Packer(Compressor<'static>);

impl Packer {
    pub(crate) fn new() -> Self {
        Self(Compressor::new(1).expect("level 1 is valid"))
    }

    pub(crate) fn pack(&mut self, message: &Message) -> Vec<u8> {
        let payload = self.0.compress(&message.to_bytes()).expect("the buffer is sized to fit");
        let (length, checksum) = (payload.len() as u32, crc32fast::hash(&payload));
        [&length.to_le_bytes()[..], &checksum.to_le_bytes(), &payload].concat()
    }
}

/// The length of the payload that follows `header`.
pub(super) fn payload_bytes(header: &[u8; HEADER_BYTES]) -> io::Result<usize> {
    let [a, b, c, d, ..] = *header;
    within_limit(u32::from_le_bytes([a, b, c, d]).into())
}

fn within_limit(bytes: u64) -> io::Result<usize> {
    if bytes > Message::MAX_BYTES as u64 {
        return Err(io::Error::other("a frame claims to be larger than 64 MiB"));
    }
    Ok(bytes as usize)
}

#[derive(Default)]
pub(crate) struct Unpacker(Decompressor<'static>);

impl Unpacker {
    /// `None` is a kind of message that only a later release knows.
    pub(crate) fn unpack(&mut self, frame: &[u8]) -> io::Result<Option<Message>> {
        let (header, payload) = frame.split_at(HEADER_BYTES);
        if header[4..] != crc32fast::hash(payload).to_le_bytes() {
            return Err(io::Error::other("a checksum is wrong"));
        }
        let size = zstd::zstd_safe::get_frame_content_size(payload).ok().flatten();
        let size = within_limit(size.ok_or_else(|| io::Error::other("a frame has no size"))?)?;
        Message::from_bytes(&self.0.decompress(payload, size)?).map_err(io::Error::other)
    }
}
