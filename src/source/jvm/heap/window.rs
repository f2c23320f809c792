//! Keeps the blocks that have been read of one chunk of the heap. No copy of the heap is made.

use std::ops::Range;

use super::epoch::Epoch;
use crate::walk::{Address, CHUNK_BYTES, Stop};

const BLOCK_BYTES: usize = 512;
/// The last objects of a chunk reach into the next.
const BLOCKS: usize = CHUNK_BYTES as usize / BLOCK_BYTES + 8;
/// Most objects end within this many bytes.
const USUAL_OBJECT_BYTES: usize = 96;
/// Reading this many blocks that are not needed is faster than starting another piece.
const MAX_GAP: usize = 3;
const MAX_READ_AHEAD: usize = 32;

pub(super) struct Window {
    start: Address,
    bytes: Vec<u8>,
    is_loaded: [bool; BLOCKS],
    /// A chunk that needs read after read has a linked list, so each read takes more of it.
    reads: u32,
    wanted: Vec<usize>,
    /// This takes what lies outside the chunk.
    scratch: Vec<u8>,
}

impl Window {
    pub(super) fn new() -> Self {
        Self {
            start: 0,
            bytes: vec![0; BLOCKS * BLOCK_BYTES],
            is_loaded: [false; BLOCKS],
            reads: 0,
            wanted: Vec::new(),
            scratch: Vec::new(),
        }
    }

    pub(super) fn forget(&mut self) {
        self.is_loaded.fill(false);
        self.reads = 0;
    }

    #[inline]
    pub(super) fn prefetch(
        &mut self,
        epoch: &Epoch,
        objects: impl Iterator<Item = Address>,
        is_first: bool,
    ) -> Result<(), Stop> {
        if is_first {
            self.forget();
        }
        for object in objects {
            self.start = object / CHUNK_BYTES * CHUNK_BYTES;
            let offset = (object - self.start) as usize;
            if !self.has(offset, USUAL_OBJECT_BYTES) {
                self.want(offset..offset + USUAL_OBJECT_BYTES);
            }
        }
        self.load(epoch)
    }

    #[inline]
    fn want(&mut self, bytes: Range<usize>) {
        for block in bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES) {
            if !std::mem::replace(&mut self.is_loaded[block], true) {
                self.wanted.push(block);
            }
        }
    }

    #[inline]
    fn load(&mut self, epoch: &Epoch) -> Result<(), Stop> {
        if self.wanted.is_empty() {
            return Ok(());
        }
        self.load_wanted(epoch)
    }

    #[cold]
    fn load_wanted(&mut self, epoch: &Epoch) -> Result<(), Stop> {
        let ahead = ((1usize << self.reads.min(16)) / 4).min(MAX_READ_AHEAD);
        self.reads += 1;
        self.wanted.sort_unstable();
        let mut runs: Vec<Range<usize>> = Vec::new();
        for block in self.wanted.drain(..) {
            let is_missing = |at: &usize| !self.is_loaded[*at];
            let before = (block.saturating_sub(ahead)..block).rev();
            let after = block + 1..(block + 1 + ahead).min(BLOCKS);
            let start = block - before.take_while(is_missing).count();
            let end = block + 1 + after.take_while(is_missing).count();
            match runs.last_mut() {
                Some(run) if start <= run.end + MAX_GAP => run.end = run.end.max(end),
                _ => runs.push(start..end),
            }
        }
        let mut pieces = Vec::with_capacity(runs.len() + 3);
        let mut rest = &mut self.bytes[..];
        for run in runs.into_iter().rev() {
            let offset = run.start * BLOCK_BYTES;
            let (below, piece) = rest[..run.end * BLOCK_BYTES].split_at_mut(offset);
            pieces.push((epoch.encoding.pointer_to(self.start + offset as u64), piece));
            rest = below;
            self.is_loaded[run].fill(true);
        }
        // A new object lies above the objects that refer to it, and must be read after them.
        pieces.reverse();
        epoch.read(pieces)
    }

    #[inline(always)]
    pub(super) fn bytes(
        &mut self,
        epoch: &Epoch,
        at: Address,
        length: usize,
    ) -> Result<&[u8], Stop> {
        let offset = at.wrapping_sub(self.start) as usize;
        if length <= BLOCK_BYTES && offset < CHUNK_BYTES as usize && self.has(offset, length) {
            return Ok(&self.bytes[offset..offset + length]);
        }
        self.read(epoch, at, length)
    }

    /// `length` must be at most one block.
    #[inline(always)]
    fn has(&self, offset: usize, length: usize) -> bool {
        self.is_loaded[offset / BLOCK_BYTES] & self.is_loaded[(offset + length) / BLOCK_BYTES]
    }

    #[inline(never)]
    fn read(&mut self, epoch: &Epoch, at: Address, length: usize) -> Result<&[u8], Stop> {
        let offset = at.wrapping_sub(self.start) as usize;
        if offset >= self.bytes.len() || length > self.bytes.len() - offset {
            self.scratch = epoch.bytes(at, length)?;
            return Ok(&self.scratch);
        }
        self.want(offset..offset + length);
        self.load(epoch)?;
        Ok(&self.bytes[offset..offset + length])
    }
}
