//! Reads the sources of a program's scripts, and learns their words.

use rustc_hash::FxHashSet;

use super::memory::Memory;
use crate::layouts::v8::{FIRST_NON_STRING, ONE_BYTE, Words, small_integer};
use crate::terms::Vocabulary;
use crate::walk::{Failure, Permit};

/// These are indices of words in a script.
const SCRIPT_SOURCE: u64 = 1;
const SCRIPT_ID: u64 = 8;
/// These are values of the three lowest bits of a string's type, and a flag in it.
const SEQUENTIAL: u64 = 0;
const CONCATENATED: u64 = 1;
pub(super) const EXTERNAL: u64 = 2;
const SLICED: u64 = 3;
const THIN: u64 = 5;
const HAS_NO_CACHED_DATA: u64 = 16;
/// These bound what a program that makes scripts without end can cost.
const MAX_SCRIPTS: usize = 200_000;
const MAX_SOURCE_BYTES: u64 = 64 << 20;
const MAX_PIECES: usize = 64;

#[derive(Default)]
pub(super) struct Sources {
    pub vocabulary: Vocabulary,
    script_ids: FxHashSet<u64>,
}

/// Says where some of a source's characters are.
struct Piece {
    start: u64,
    bytes: u64,
    is_wide: bool,
}

impl Piece {
    /// Returns one byte for each character. JavaScript has two more characters that end a line.
    fn read(&self, memory: &mut Memory) -> Vec<u8> {
        let text = memory.cache.bytes(self.start, self.bytes as usize);
        if !self.is_wide {
            return text;
        }
        let narrow = |&unit: &[u8; 2]| match unit {
            [letter, 0] => letter,
            [0x28 | 0x29, 0x20] => b'\n',
            _ => b' ',
        };
        text.as_chunks().0.iter().map(narrow).collect()
    }
}

/// Returns nothing unless the source is in one piece.
pub(super) fn source_of(memory: &mut Memory, script: u64) -> Vec<u8> {
    let read = |memory: &mut Memory| {
        let source = memory.word(script, SCRIPT_SOURCE)?;
        let length = small_integer(memory.word(source, 1)?) as usize;
        Some(pieces_of(memory, script).first()?.read(memory)).filter(|text| text.len() == length)
    };
    memory
        .between_collections(read)
        .ok()
        .flatten()
        .unwrap_or_default()
}

impl Sources {
    pub(super) fn learn(
        &mut self,
        memory: &mut Memory,
        scripts: &[u64],
        permit: Permit,
    ) -> Result<(), Failure> {
        for &script in scripts {
            let id = memory.word(script, SCRIPT_ID).unwrap_or(0);
            let is_full = self.vocabulary.is_full() || self.script_ids.len() >= MAX_SCRIPTS;
            if is_full || self.script_ids.contains(&id) {
                continue;
            }
            // A large source has pages of its own, and does not move while it is read.
            let pieces = memory.between_collections(|memory| pieces_of(memory, script))?;
            for piece in pieces {
                permit(piece.bytes.next_multiple_of(1 << 20) - (1 << 20))?;
                self.vocabulary.add(&piece.read(memory));
            }
            self.script_ids.insert(id);
        }
        Ok(())
    }
}

fn pieces_of(memory: &mut Memory, script: u64) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut strings = Vec::from_iter(memory.word(script, SCRIPT_SOURCE));
    for _ in 0..MAX_PIECES {
        let Some(string) = strings.pop() else { break };
        let Some(kind) = memory
            .type_of(string)
            .filter(|&kind| kind < FIRST_NON_STRING)
        else {
            continue;
        };
        let [length, second, third] = [1, 2, 3].map(|at| memory.word(string, at).unwrap_or(0));
        let start = match kind & 7 {
            SEQUENTIAL => string + 15,
            EXTERNAL if kind & HAS_NO_CACHED_DATA == 0 => third,
            CONCATENATED | SLICED | THIN => {
                strings.extend([second, third]);
                continue;
            }
            _ => continue,
        };
        let is_wide = kind & ONE_BYTE == 0;
        let bytes = (small_integer(length) << u8::from(is_wide)).min(MAX_SOURCE_BYTES);
        if bytes > 0 {
            pieces.push(Piece {
                start,
                bytes,
                is_wide,
            });
        }
    }
    pieces
}
