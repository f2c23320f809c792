//! Checksummed frames, which a reader can find again after damage.

use std::io::{self, BufRead, Read};

use super::{HEADER_BYTES, file_header};
use crate::model::Message;

const MARKER: [u8; 2] = [0xF7, 0x48];
pub(super) const TOO_LARGE: &str = "a frame is larger than the limit of 64 MiB";

pub(super) struct Frame(Box<[u8]>);

impl Frame {
    pub(super) fn new(payload: &[u8]) -> Self {
        let length = payload.len() as u32;
        let checksum = crc32fast::hash(payload);
        let start = [&MARKER[..], &length.to_le_bytes(), &checksum.to_le_bytes()].concat();
        Self([&start, &header_check(&start)[..], payload].concat().into())
    }

    /// Returns `None` if the bytes are not those that were written.
    pub(super) fn checked(bytes: &[u8]) -> Option<Self> {
        let (header, payload) = bytes.split_at_checked(HEADER_BYTES)?;
        (header[6..10] == crc32fast::hash(payload).to_le_bytes()).then(|| Self(bytes.into()))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(super) fn payload(&self) -> &[u8] {
        &self.0[HEADER_BYTES..]
    }

    pub(super) fn checksum(&self) -> u32 {
        u32::from_le_bytes([self.0[6], self.0[7], self.0[8], self.0[9]])
    }
}

/// The header has a checksum of its own, so a reader never waits for the bytes of a damaged length.
fn header_check(start: &[u8]) -> [u8; 2] {
    (crc32fast::hash(start) as u16).to_le_bytes()
}

pub(super) fn is_header(bytes: &[u8]) -> bool {
    bytes.len() == HEADER_BYTES && payload_length(bytes).is_some()
}

fn payload_length(header: &[u8]) -> Option<usize> {
    let sound = header.starts_with(&MARKER) && header[10..] == header_check(&header[..10]);
    sound.then(|| u32::from_le_bytes([header[2], header[3], header[4], header[5]]) as usize)
}

/// Says what comes next in a file.
pub(super) enum Piece {
    Frame(Frame),
    /// A file header also stands between recordings that were joined.
    FileHeader,
    Damage,
    /// The file ends inside a frame.
    Cut,
    TooLarge,
}

pub(super) struct Pieces<R> {
    input: R,
    /// The next piece starts at this offset.
    offset: u64,
    /// `buffer[start..]` holds what has been read from `offset` on.
    buffer: Vec<u8>,
    start: usize,
    /// Counts the bytes of damaged frames that were searched for the next header, since that work
    /// is bounded.
    searched: usize,
}

impl<R: BufRead> Pieces<R> {
    pub(super) fn new(input: R) -> Self {
        Self {
            input,
            offset: 0,
            buffer: Vec::new(),
            start: 0,
            searched: 0,
        }
    }

    /// Returns the next piece and where it starts.
    pub(super) fn next(&mut self) -> io::Result<Option<(u64, Piece)>> {
        let offset = self.offset;
        let header = self.peek(HEADER_BYTES)?;
        let (piece, length) = match is_header(header).then(|| payload_length(header)).flatten() {
            None if header.is_empty() => return Ok(None),
            None if header.len() < HEADER_BYTES => (Piece::Cut, header.len()),
            None if header == file_header() => (Piece::FileHeader, HEADER_BYTES),
            None => return self.find_header(1).map(|_| Some((offset, Piece::Damage))),
            Some(length) if length > Message::MAX_BYTES => (Piece::TooLarge, HEADER_BYTES),
            Some(length) => {
                let bytes = self.peek(HEADER_BYTES + length)?;
                let read = bytes.len();
                let is_whole = bytes.len() == HEADER_BYTES + length;
                match Frame::checked(bytes).filter(|_| is_whole) {
                    Some(frame) => (Piece::Frame(frame), read),
                    // Where bytes are missing, the next frame starts within the length of this one.
                    None => {
                        self.searched += read;
                        let found =
                            self.find_header(if self.searched > 4 * Message::MAX_BYTES {
                                read
                            } else {
                                1
                            })?;
                        (
                            if found || is_whole {
                                Piece::Damage
                            } else {
                                Piece::Cut
                            },
                            0,
                        )
                    }
                }
            }
        };
        self.pass(length);
        Ok(Some((offset, piece)))
    }

    /// Skips `least` bytes, and then all up to a header. Returns whether there is one.
    fn find_header(&mut self, least: usize) -> io::Result<bool> {
        self.pass(least);
        loop {
            match self.peek(HEADER_BYTES)? {
                [] => return Ok(false),
                header if is_header(header) => return Ok(true),
                bytes => {
                    let others = bytes[1..]
                        .iter()
                        .take_while(|&&byte| byte != MARKER[0])
                        .count();
                    self.pass(1 + others);
                }
            }
        }
    }

    /// Returns fewer bytes at the end of the file. Memory grows only as data comes, whatever a
    /// length claims.
    fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        if let Some(missing @ 1..) = (self.start + length).checked_sub(self.buffer.len()) {
            self.buffer.drain(..std::mem::take(&mut self.start));
            self.input
                .by_ref()
                .take(missing as u64)
                .read_to_end(&mut self.buffer)?;
        }
        Ok(&self.buffer[self.start..self.buffer.len().min(self.start + length)])
    }

    fn pass(&mut self, length: usize) {
        self.start += length;
        self.offset += length as u64;
    }
}
