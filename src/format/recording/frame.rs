//! Checksummed frames, which a reader can find again after damage.

use std::io::{self, BufRead, Read};

use super::{HEADER_BYTES, file_header};
use crate::model::Message;

const MARKER: [u8; 2] = [0xF7, 0x48];
pub(super) const TOO_LARGE: &str = "a frame is larger than the limit of 64 MiB";

pub(super) struct Frame(Box<[u8]>);

impl Frame {
    pub(super) fn new(payload: &[u8]) -> Self {
        let (length, checksum) = (payload.len() as u32, crc32fast::hash(payload));
        let start = [&MARKER[..], &length.to_le_bytes(), &checksum.to_le_bytes()].concat();
        Self([&start, &header_check(&start)[..], payload].concat().into())
    }

    /// `None` if the bytes are not those that were written.
    pub(super) fn checked(bytes: Vec<u8>) -> Option<Self> {
        let whole = bytes.len() >= HEADER_BYTES;
        Some(Self(bytes.into()))
            .filter(|it| whole && it.checksum() == crc32fast::hash(it.payload()))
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

/// With a check of its own, a damaged length is never waited for.
fn header_check(start: &[u8]) -> [u8; 2] {
    (crc32fast::hash(start) as u16).to_le_bytes()
}

fn payload_length(header: &[u8]) -> Option<usize> {
    let sound = header.starts_with(&MARKER) && header[10..] == header_check(&header[..10]);
    sound.then(|| u32::from_le_bytes([header[2], header[3], header[4], header[5]]) as usize)
}

/// What comes next in a file.
pub(super) enum Piece {
    Frame(Frame),
    /// The header of a file, which stands between recordings that were joined too.
    FileHeader,
    Damage,
    /// The start of a frame, and then the end of the file.
    Cut,
    TooLarge,
}

pub(super) struct Pieces<R> {
    input: R,
    /// Where the next piece starts.
    offset: u64,
    /// What has been read of it.
    ahead: Vec<u8>,
}

impl<R: BufRead> Pieces<R> {
    pub(super) fn new(input: R) -> Self {
        Self { input, offset: 0, ahead: Vec::new() }
    }

    /// The next piece and where it starts.
    pub(super) fn next(&mut self) -> io::Result<Option<(u64, Piece)>> {
        let start = self.offset;
        let piece = if !self.read_to(HEADER_BYTES)? {
            if self.ahead.is_empty() {
                return Ok(None);
            }
            Piece::Cut
        } else if let Some(length) = payload_length(&self.ahead) {
            if length > Message::MAX_BYTES {
                Piece::TooLarge
            } else if self.read_to(HEADER_BYTES + length)? {
                return Ok(Some((
                    start,
                    Frame::checked(self.take()).map_or(Piece::Damage, Piece::Frame),
                )));
            } else {
                Piece::Cut
            }
        } else if self.ahead == file_header() {
            Piece::FileHeader
        } else {
            self.find_header()?;
            return Ok(Some((start, Piece::Damage)));
        };
        self.take();
        Ok(Some((start, piece)))
    }

    fn find_header(&mut self) -> io::Result<()> {
        loop {
            match self.ahead[1..].iter().position(|&byte| byte == MARKER[0]) {
                Some(at) => self.offset += self.ahead.drain(..=at).len() as u64,
                None => {
                    self.take();
                    let skipped = self.input.skip_until(MARKER[0])?;
                    self.offset += skipped.saturating_sub(1) as u64;
                    self.ahead.push(MARKER[0]);
                }
            }
            if !self.read_to(HEADER_BYTES)? {
                self.take();
                return Ok(());
            }
            if payload_length(&self.ahead).is_some() {
                return Ok(());
            }
        }
    }

    /// Memory grows only as data comes, whatever a length claims. Returns whether there was enough.
    fn read_to(&mut self, length: usize) -> io::Result<bool> {
        let missing = length - self.ahead.len();
        self.ahead.reserve_exact(missing.min(1 << 16));
        Ok(self.input.by_ref().take(missing as u64).read_to_end(&mut self.ahead)? == missing)
    }

    fn take(&mut self) -> Vec<u8> {
        self.offset += self.ahead.len() as u64;
        std::mem::take(&mut self.ahead)
    }
}
