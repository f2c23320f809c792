//! Finds the live objects that a pass has not reached, by looking at the blocks of memory.

use std::collections::BTreeSet;

use super::objects::Objects;
use crate::layouts::cpython::{GRAIN, SHARED, pool_block_size};
use crate::source::walks::PAGE_BYTES;
use crate::walk::{Address, Failure, Permit};

const POOL_BYTES: u64 = SHARED.pool_size as u64;
/// pymalloc fills an arena of 1 MiB from its start, and the kernel puts it below the one before. So
/// pages this far apart count as neighbours.
const REACH_BYTES: u64 = 2 << 20;
const STEP: usize = GRAIN;
/// The word before a block of glibc's has its size, with flags in the low bits.
const CHUNK_FLAGS: u64 = 7;
const PREVIOUS_IS_IN_USE: u64 = 1;
const IS_MAPPED: u64 = 2;
/// A chunk is at most this much larger than its object, whose size is not always known in full.
const MAX_SLACK: u64 = 4096 + 32;

/// Returns the objects in ascending order. It looks in the pages that have reached objects or
/// sampled blocks, and goes on to the neighbours of each page that has pools or unreached objects.
pub(super) fn unreached(
    objects: &mut Objects,
    sampled_blocks: impl Iterator<Item = u64>,
    is_reached: impl Fn(Address) -> bool,
    permit: Permit,
) -> Result<Vec<Address>, Failure> {
    objects.memory.refresh();
    let sampled = sampled_blocks.map(|block| block / PAGE_BYTES * PAGE_BYTES);
    let mut known = BTreeSet::from_iter(objects.memory.map.pages().chain(sampled));
    let mut waiting = Vec::from_iter(known.iter().copied());
    let mut sweep = Sweep {
        objects,
        is_reached,
        found: Vec::new(),
    };
    while let Some(page) = waiting.pop() {
        permit(0)?;
        let before = sweep.found.len();
        let has_pools = sweep.page(page);
        if has_pools || sweep.found.len() > before {
            let near = page.saturating_sub(REACH_BYTES)..=page + REACH_BYTES;
            waiting.extend(
                near.step_by(PAGE_BYTES as usize)
                    .filter(|&other| known.insert(other)),
            );
        }
    }
    sweep.found.sort_unstable();
    sweep.found.dedup();
    Ok(sweep.found)
}

struct Sweep<'a, 'b, F> {
    objects: &'a mut Objects<'b>,
    is_reached: F,
    found: Vec<Address>,
}

impl<F: Fn(Address) -> bool> Sweep<'_, '_, F> {
    /// Returns whether the page has any of pymalloc's pools.
    fn page(&mut self, page: u64) -> bool {
        let memory = &mut self.objects.memory;
        let is_mapped =
            |&start: &u64| memory.is_in_heap(start) || memory.is_in_heap(start + POOL_BYTES - 1);
        let starts = (page..page.saturating_add(PAGE_BYTES)).step_by(POOL_BYTES as usize);
        let starts = Vec::from_iter(starts.filter(is_mapped));
        memory.cache.forget();
        for &start in &starts {
            if memory.is_in_heap(start) {
                memory.cache.want(start, POOL_BYTES);
            }
        }
        memory.cache.load();
        let mut has_pools = false;
        for start in starts {
            let memory = &mut self.objects.memory;
            let [index, last] = [SHARED.pool_size_index, SHARED.pool_last_offset]
                .map(|offset| memory.int(start, offset) as u32);
            match pool_block_size(index, last) {
                Some(size) => {
                    has_pools = true;
                    self.pool(start, size);
                }
                None => self.chunks(start),
            }
        }
        has_pools
    }

    fn pool(&mut self, start: u64, block_size: usize) {
        let memory = &mut self.objects.memory;
        let first = start + SHARED.pool_header as u64;
        // A pool begins with the number of its blocks that are in use.
        let (1.., Some(base)) = (memory.int(start, 0), memory.address(start)) else {
            return;
        };
        let mut is_free = [false; POOL_BYTES as usize / STEP];
        let mut free = memory.field(start, SHARED.pool_free_block);
        while (first..start + POOL_BYTES).contains(&free)
            && !std::mem::replace(&mut is_free[(free - start) as usize / STEP], true)
        {
            free = memory.field(free, 0);
        }
        let last_offset = POOL_BYTES as usize - block_size;
        let used = (memory.int(start, SHARED.pool_next_offset) as usize).min(last_offset + 1);
        for offset in (SHARED.pool_header..used).step_by(block_size) {
            let mut preheaders = (0..block_size.min(3 * STEP)).step_by(STEP);
            if is_free[offset / STEP]
                || preheaders.any(|more| (self.is_reached)(base + (offset + more) as u64))
            {
                continue;
            }
            if let Some((pointer, _)) = self.objects.object_in(start + offset as u64) {
                self.found.push(base + (pointer - start));
            }
        }
    }

    /// An object of over 512 bytes is from `malloc`. It is known by a count, a type, and the header
    /// of a chunk that fits it.
    fn chunks(&mut self, start: u64) {
        for pointer in (start..start + POOL_BYTES).step_by(STEP) {
            let memory = &mut self.objects.memory;
            let count = memory.field(pointer, 0);
            if memory.is_count(count)
                && (self.objects.types).is_known(memory.field(pointer, SHARED.object_type))
                && let Some(address) = memory.address(pointer)
                && !(self.is_reached)(address)
                && self.is_in_a_chunk(pointer)
            {
                self.found.push(address);
            }
        }
    }

    fn is_in_a_chunk(&mut self, pointer: u64) -> bool {
        let Some(class) = self.objects.type_of(pointer) else {
            return false;
        };
        let least = self.objects.block_bytes(pointer, &class);
        let cache = &mut self.objects.memory.cache;
        let size_slot = pointer - class.preheader - 8;
        let header = cache.word(size_slot);
        let size = header & !CHUNK_FLAGS;
        (least..least + MAX_SLACK).contains(&size)
            && size.is_multiple_of(STEP as u64)
            && (header & IS_MAPPED != 0 || cache.word(size_slot + size) & PREVIOUS_IS_IN_USE != 0)
    }
}
