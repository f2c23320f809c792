//! Measures the resident memory that is not the heap's.
//!
//! A heap that frees its garbage late keeps touching new pages, so its process grows with no leak.

use std::ops::Range;

use procfs::process::{MemoryPageFlags, PageInfo};

use crate::source::Process;

const PAGES_IN_A_READ: usize = 8192;

/// This reads `pagemap`. With `smaps` the kernel would lock the process's mappings for much longer.
pub(super) fn outside(process: &Process, heap: Range<u64>) -> Option<u64> {
    let page_bytes = procfs::page_size();
    let mut pagemap = (procfs::process::Process::new_with_root(process.proc.clone()))
        .and_then(|process| process.pagemap())
        .ok()?;
    let pages = (heap.start / page_bytes) as usize..(heap.end / page_bytes) as usize;
    let is_present = |page: &&PageInfo| matches!(page, PageInfo::MemoryPage(flags) if flags.contains(MemoryPageFlags::PRESENT));
    let mut present = 0;
    for first in pages.clone().step_by(PAGES_IN_A_READ) {
        let read = first..pages.end.min(first + PAGES_IN_A_READ);
        present += pagemap
            .get_range_info(read)
            .ok()?
            .iter()
            .filter(is_present)
            .count();
    }
    process
        .resident_bytes()?
        .checked_sub(present as u64 * page_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_of_the_heap_are_left_out() {
        let process = Process::open(std::process::id()).unwrap();
        let heap = std::hint::black_box(vec![1u8; 400 << 20]);
        let start = heap.as_ptr() as u64;
        let outside = outside(&process, start..start + heap.len() as u64).unwrap();
        // Other tests allocate meanwhile.
        let inside = process.resident_bytes().unwrap() - outside;
        assert!((300 << 20..500 << 20).contains(&inside), "{inside}");
    }
}
