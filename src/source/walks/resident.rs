//! Measures the resident memory of a process, and finds what its pools leave over.

use std::ops::Range;

use procfs::process::{MemoryPageFlags, PageInfo, PageMap};
use procfs::{Current, Meminfo};

use crate::model::{MappingKind, Memory, Pool, PoolSize};
use crate::source::Process;
use crate::source::maps::Mapping;

const PAGES_IN_A_READ: usize = 8192;
/// glibc aligns each arena of `malloc` to its size.
const ARENA_BYTES: u64 = 64 << 20;
/// A stack has a small mapping below it that cannot be written to.
const MAX_GUARD_BYTES: u64 = 64 << 10;

/// This reads `pagemap`. With `smaps` the kernel would lock the process's mappings for much longer.
pub(in crate::source) struct Pages(PageMap);

impl Pages {
    pub(in crate::source) fn open(process: &Process) -> Option<Self> {
        let process = procfs::process::Process::new_with_root(process.proc.clone());
        process.and_then(|process| process.pagemap()).ok().map(Self)
    }

    /// Returns 0 for addresses that the process cannot have.
    pub(in crate::source) fn resident(&mut self, addresses: Range<u64>) -> u64 {
        let page_bytes = procfs::page_size();
        let pages =
            (addresses.start / page_bytes) as usize..addresses.end.div_ceil(page_bytes) as usize;
        let is_present = |page: &&PageInfo| matches!(page, PageInfo::MemoryPage(flags) if flags.contains(MemoryPageFlags::PRESENT));
        let reads = pages.clone().step_by(PAGES_IN_A_READ).map_while(|first| {
            self.0
                .get_range_info(first..pages.end.min(first + PAGES_IN_A_READ))
                .ok()
        });
        reads
            .map(|read| read.iter().filter(is_present).count() as u64 * page_bytes)
            .sum()
    }
}

/// Adds the files and the remainder to the pools that a runtime knows. `heap` has the heap's addresses
/// if they are one range.
pub(super) fn completed(mut memory: Memory, process: &Process, heap: Range<u64>) -> Option<Memory> {
    let status = process.status()?;
    let [anonymous, files, shared] =
        [status.rssanon?, status.rssfile?, status.rssshmem?].map(|kib| kib * 1024);
    let files = files.saturating_sub(memory.bytes(Pool::Mapped));
    memory.pools.push(PoolSize::new(Pool::Files, files));
    let native =
        (anonymous + files + memory.bytes(Pool::Mapped) + shared).saturating_sub(memory.total());
    memory.pools.push(PoolSize::new(Pool::Native, native));

    let mut pages = Pages::open(process)?;
    let (mut malloc, mut stacks) = (0, 0);
    for pair in process.mappings().windows(2) {
        match kind_of(&pair[1], &pair[0]).filter(|_| !heap.contains(&pair[1].addresses.start)) {
            Some(MappingKind::Malloc) => malloc += pages.resident(pair[1].addresses.clone()) as i64,
            Some(MappingKind::Stacks) => stacks += pages.resident(pair[1].addresses.clone()) as i64,
            _ => {}
        }
    }
    let of_runtime =
        [Pool::Heap, Pool::Code, Pool::Metaspace].map(|pool| memory.bytes(pool) as i64);
    memory.mappings = vec![
        (MappingKind::Malloc, malloc),
        (
            MappingKind::Stacks,
            stacks - memory.bytes(Pool::Threads) as i64,
        ),
        (
            MappingKind::Anonymous,
            anonymous as i64 - malloc - stacks - of_runtime.iter().sum::<i64>(),
        ),
        (MappingKind::Shared, shared as i64),
    ];
    let of_machine = Meminfo::current()
        .ok()
        .and_then(|machine| machine.mem_available);
    memory.room = process
        .cgroup_memory()
        .iter()
        .map(|room| room.free())
        .chain(of_machine)
        .min();
    Some(memory)
}

fn kind_of(mapping: &Mapping, below: &Mapping) -> Option<MappingKind> {
    let has_guard = !below.is_writable
        && below.path.is_empty()
        && below.addresses.end == mapping.addresses.start
        && below.addresses.end - below.addresses.start <= MAX_GUARD_BYTES;
    match &*mapping.path {
        _ if !mapping.is_writable => None,
        "[heap]" => Some(MappingKind::Malloc),
        "[stack]" => Some(MappingKind::Stacks),
        "" if mapping.addresses.start.is_multiple_of(ARENA_BYTES) => Some(MappingKind::Malloc),
        "" if has_guard => Some(MappingKind::Stacks),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pages_that_were_written_to_are_resident() {
        let mut block = vec![0_u8; 400 << 20];
        block[..100 << 20].fill(1);
        let start = std::hint::black_box(&block).as_ptr() as u64;
        let mut pages = Pages::open(&Process::open(std::process::id()).unwrap()).unwrap();
        let resident = pages.resident(start..start + block.len() as u64);
        assert!((100 << 20..105 << 20).contains(&resident), "{resident}");
    }
}
