//! Reads the numbers of a dump in order. They are big-endian.

use std::io::{self, Read};

use super::records::number;

const BUFFER_BYTES: usize = 256 << 10;

pub(super) struct Stream {
    input: Box<dyn Read>,
    buffer: Box<[u8]>,
    /// The unread bytes are between these.
    start: usize,
    end: usize,
    pub position: u64,
}

impl Stream {
    pub(super) fn new(input: Box<dyn Read>) -> Self {
        Self {
            input,
            buffer: vec![0; BUFFER_BYTES].into(),
            start: 0,
            end: 0,
            position: 0,
        }
    }

    /// Returns at least `count` bytes, unless the file ends before that.
    #[inline]
    pub(super) fn peek(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.end - self.start < count {
            self.fill(count)?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    #[cold]
    fn fill(&mut self, count: usize) -> io::Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        while self.end < count {
            match self.input.read(&mut self.buffer[self.end..])? {
                0 => break,
                read => self.end += read,
            }
        }
        Ok(())
    }

    /// `count` must be at most 64 KiB.
    pub(super) fn take(&mut self, count: usize) -> io::Result<&[u8]> {
        if self.peek(count)?.len() < count {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.start += count;
        self.position += count as u64;
        Ok(&self.buffer[self.start - count..self.start])
    }

    pub(super) fn number(&mut self, bytes: usize) -> io::Result<u64> {
        self.take(bytes).map(number)
    }

    #[inline]
    pub(super) fn skip(&mut self, mut count: u64) -> io::Result<()> {
        while count > 0 {
            let step = count.min(self.peek(1)?.len() as u64);
            if step == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.start += step as usize;
            self.position += step;
            count -= step;
        }
        Ok(())
    }
}
