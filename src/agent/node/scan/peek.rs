//! Reads single words anywhere, and keeps the blocks around them for the length of a scan.

use crate::agent::node::vm::read;
use crate::layouts::v8::{Words, is_pointer};

const BLOCK_WORDS: usize = 128;
const BLOCK_BYTES: u64 = 8 * BLOCK_WORDS as u64;
const BLOCKS: usize = 1024;

pub(super) struct Peek {
    /// This is the number of the block in each slot. Block 0 is never readable.
    held: Vec<u64>,
    blocks: Vec<[u64; BLOCK_WORDS]>,
}

impl Peek {
    pub(super) fn new() -> Self {
        Self {
            held: vec![0; BLOCKS],
            blocks: vec![[0; _]; BLOCKS],
        }
    }
}

impl Words for Peek {
    fn word(&mut self, pointer: u64, index: u64) -> Option<u64> {
        let address = is_pointer(pointer).then(|| pointer - 1 + 8 * index)?;
        let block = address / BLOCK_BYTES;
        let slot = (block ^ (block >> 10)) as usize % BLOCKS;
        if self.held[slot] != block {
            self.held[slot] = 0;
            read(block * BLOCK_BYTES, &mut self.blocks[slot])?;
            self.held[slot] = block;
        }
        Some(self.blocks[slot][(address % BLOCK_BYTES / 8) as usize])
    }
}
