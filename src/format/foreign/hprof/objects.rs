//! Finds an object in the file by its address, with no entry in memory for each.
//!
//! Most collectors dump objects in the order of their addresses. So the index has only the start of
//! each run of records that lie within one small page of the heap.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustc_hash::FxHashMap;

use super::records::{Head, MAX_HEAD_BYTES};
use crate::walk::{Address, CHUNK_BYTES};

const PAGE_BYTES: u64 = 1024;
/// A sound dump has a run for each object of a page at most.
const MAX_RUNS_OF_A_PAGE: usize = PAGE_BYTES as usize / 8;
/// The walk takes memory for each chunk. So a file may name only so many, and one more for each so many of its bytes.
const FREE_CHUNKS: u64 = 8192;
const BYTES_FOR_A_CHUNK: u64 = 16 << 10;
/// The cache has blocks that overlap, so that a short read never spans two.
const BLOCK_BYTES: usize = 16 << 10;
const OVERLAP: usize = 1 << 10;
const BLOCKS: usize = 1024;

#[derive(Clone, Copy)]
struct Run {
    /// This is the address of its first object, within the chunk.
    first: u32,
    /// This is the offset of its first record, in two halves, which keeps a run to twelve bytes.
    offset: [u32; 2],
}

impl Run {
    fn offset(self) -> u64 {
        u64::from(self.offset[0]) << 32 | u64::from(self.offset[1])
    }
}

#[derive(Default)]
pub(super) struct Runs {
    /// Each chunk has the JVM's address at which it starts. The walk knows it by its index here.
    chunks: Vec<(u64, Vec<Run>)>,
    by_start: FxHashMap<u64, u32>,
    /// These are the id of the last object, and the end of its record.
    last: (u64, u64),
}

fn continues_run(earlier: u64, id: u64) -> bool {
    earlier < id && earlier / PAGE_BYTES == id / PAGE_BYTES
}

impl Runs {
    /// Returns `None` if the addresses are too scattered to be those of a heap.
    #[inline]
    pub(super) fn add(&mut self, head: &Head, offset: u64) -> Option<()> {
        let (earlier, end) =
            std::mem::replace(&mut self.last, (head.id, offset + head.record_bytes()));
        if end != offset || !continues_run(earlier, head.id) {
            let chunk = self.add_chunk_of(head.id, offset)?;
            let run = Run {
                first: (head.id % CHUNK_BYTES) as u32,
                offset: [(offset >> 32) as u32, offset as u32],
            };
            self.chunks[chunk].1.push(run);
        }
        Some(())
    }

    pub(super) fn add_chunk_of(&mut self, id: u64, offset: u64) -> Option<usize> {
        let start = id - id % CHUNK_BYTES;
        let chunk = *self.by_start.entry(start).or_insert_with(|| {
            self.chunks.push((start, Vec::new()));
            self.chunks.len() as u32 - 1
        });
        (u64::from(chunk) <= FREE_CHUNKS + offset / BYTES_FOR_A_CHUNK).then_some(chunk as usize)
    }
}

/// Holds an object with the offset of its record.
#[derive(Clone, Copy)]
pub(super) struct Found {
    pub head: Head,
    offset: u64,
}

pub(super) struct Objects {
    runs: Runs,
    id_bytes: usize,
    blocks: Blocks,
    /// The walk mostly asks next for an object a little further on.
    last: Option<Found>,
}

impl Objects {
    pub(super) fn new(mut runs: Runs, file: File, id_bytes: usize) -> Self {
        for (_, runs) in &mut runs.chunks {
            runs.sort_unstable_by_key(|run| run.first);
            runs.shrink_to_fit();
        }
        Self {
            runs,
            id_bytes,
            blocks: Blocks {
                file,
                cached: vec![(u64::MAX, Vec::new()); BLOCKS],
                long: Vec::new(),
            },
            last: None,
        }
    }

    pub(super) fn heap_bytes(&self) -> u64 {
        self.runs.chunks.len() as u64 * CHUNK_BYTES
    }

    /// Returns `None` for null, and where no object can be.
    #[inline]
    pub(super) fn address_of(&self, id: u64) -> Option<Address> {
        if id == 0 || !id.is_multiple_of(8) {
            return None;
        }
        let within = id % CHUNK_BYTES;
        Some(u64::from(*self.runs.by_start.get(&(id - within))?) * CHUNK_BYTES + within)
    }

    #[inline]
    pub(super) fn id_of(&self, object: Address) -> u64 {
        self.runs.chunks[(object / CHUNK_BYTES) as usize].0 + object % CHUNK_BYTES
    }

    #[inline]
    pub(super) fn find(&mut self, object: Address) -> io::Result<Option<Found>> {
        let id = self.id_of(object);
        if let Some(last) = self.last.filter(|last| continues_run(last.head.id, id))
            && let Some(found) = self.search_from(last.offset + last.head.record_bytes(), id)?
        {
            return Ok(Some(found));
        }
        let (chunk, within) = ((object / CHUNK_BYTES) as usize, object % CHUNK_BYTES);
        let after = self.runs.chunks[chunk]
            .1
            .partition_point(|run| u64::from(run.first) <= within);
        // ZGC and Shenandoah dump objects as they reach them, so the runs of a page can interleave.
        for at in (0..after).rev().take(MAX_RUNS_OF_A_PAGE) {
            let run = self.runs.chunks[chunk].1[at];
            if u64::from(run.first) / PAGE_BYTES != within / PAGE_BYTES {
                break;
            }
            if let Some(found) = self.search_from(run.offset(), id)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    #[inline]
    fn search_from(&mut self, mut offset: u64, id: u64) -> io::Result<Option<Found>> {
        let mut earlier = 0;
        let mut bytes = self.blocks.at(offset, MAX_HEAD_BYTES)?;
        while let Some(head) = Head::read(bytes, self.id_bytes) {
            if head.id == id {
                self.last = Some(Found { head, offset });
                return Ok(self.last);
            }
            if head.id <= earlier || !continues_run(head.id, id) {
                break;
            }
            earlier = head.id;
            offset += head.record_bytes();
            bytes = match bytes.get(head.record_bytes() as usize..) {
                Some(rest) if rest.len() >= MAX_HEAD_BYTES => rest,
                _ => self.blocks.at(offset, MAX_HEAD_BYTES)?,
            };
        }
        Ok(None)
    }

    /// Returns at most `count` bytes of an object's body, from `start` on.
    #[inline]
    pub(super) fn body(&mut self, found: &Found, start: u64, count: u64) -> io::Result<&[u8]> {
        let count = count.min(found.head.body_bytes.saturating_sub(start)) as usize;
        let bytes = self
            .blocks
            .at(found.offset + found.head.head_bytes + start, count)?;
        Ok(&bytes[..count.min(bytes.len())])
    }

    /// Returns the objects of the chunk with this index, or `None` past the last chunk.
    pub(super) fn of_chunk(&mut self, chunk: usize) -> io::Result<Option<Vec<Head>>> {
        let Some((_, runs)) = self.runs.chunks.get(chunk) else {
            return Ok(None);
        };
        let mut heads = Vec::new();
        for run in runs {
            let (mut offset, mut earlier) = (run.offset(), None);
            // The last record of a file that is cut off is not in the index.
            while let Some(head) =
                Head::read(self.blocks.at(offset, MAX_HEAD_BYTES)?, self.id_bytes)
                && earlier.is_none_or(|earlier| continues_run(earlier, head.id))
                && offset < self.runs.last.1
            {
                heads.push(head);
                (offset, earlier) = (offset + head.record_bytes(), Some(head.id));
            }
        }
        Ok(Some(heads))
    }
}

struct Blocks {
    file: File,
    /// Each block comes with its number.
    cached: Vec<(u64, Vec<u8>)>,
    long: Vec<u8>,
}

impl Blocks {
    /// Returns at least `count` bytes, unless the file ends before that.
    #[inline]
    fn at(&mut self, offset: u64, count: usize) -> io::Result<&[u8]> {
        if count > OVERLAP {
            read(&self.file, offset, count, &mut self.long)?;
            return Ok(&self.long);
        }
        let number = offset / BLOCK_BYTES as u64;
        let (cached, bytes) = &mut self.cached[number as usize % BLOCKS];
        if *cached != number {
            read(
                &self.file,
                number * BLOCK_BYTES as u64,
                BLOCK_BYTES + OVERLAP,
                bytes,
            )?;
            *cached = number;
        }
        Ok(bytes
            .get(offset as usize % BLOCK_BYTES..)
            .unwrap_or_default())
    }
}

#[inline(never)]
fn read(file: &File, offset: u64, count: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.resize(count, 0);
    let mut filled = 0;
    while filled < count {
        match file.read_at(&mut bytes[filled..], offset + filled as u64)? {
            0 => break,
            read => filled += read,
        }
    }
    bytes.truncate(filled);
    Ok(())
}
