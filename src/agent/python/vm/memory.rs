//! Reading the interpreter's memory, and telling where a block lies.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::layouts::cpython::{DictTable, GRAIN, Layout, SHARED, pool_block_size, rounded};

const POOL: usize = SHARED.pool_size;

/// # Safety
/// A `T` must be readable at `address`.
#[inline]
pub(super) unsafe fn read<T: Copy>(address: usize) -> T {
    // SAFETY: as the caller says.
    unsafe { (address as *const T).read_unaligned() }
}

/// # Safety
/// The rules of [`read`] apply.
#[inline]
pub(super) unsafe fn word(address: usize) -> usize {
    // SAFETY: as the caller says.
    unsafe { read(address) }
}

/// Returns whether a word can be read at the address. This uses a system call that no sandbox
/// forbids.
pub(super) fn is_readable(address: usize) -> bool {
    if !address.is_multiple_of(8) || !(1 << 16..1 << 47).contains(&address) {
        return false;
    }
    // SAFETY: the kernel reads the mask before it refuses the operation, and changes nothing.
    // `errno` is the thread's own, and the program may be about to read it.
    unsafe {
        let errno = libc::__errno_location();
        let before = *errno;
        libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0, 8);
        errno.replace(before) != libc::EFAULT
    }
}

/// Returns `None` if what is at `address` cannot be a dict's table.
///
/// # Safety
/// Two words must be readable at `address`.
#[inline]
pub(super) unsafe fn dict_table(layout: &Layout, address: usize) -> Option<DictTable> {
    // SAFETY: as the caller says.
    DictTable::of(layout, unsafe { word(address + SHARED.keys_size) })
}

/// Returns the size of the blocks in the pool at `start`, if that is a pool.
fn pool_blocks(start: usize) -> Option<usize> {
    if !is_readable(start) {
        return None;
    }
    // SAFETY: the header is within the page that was just found readable.
    let (index, last) = unsafe {
        (
            read::<u32>(start + SHARED.pool_size_index),
            read::<u32>(start + SHARED.pool_last_offset),
        )
    };
    pool_block_size(index, last)
}

fn starts_a_block(address: usize, size: usize) -> bool {
    ((address % POOL) as u32)
        .wrapping_sub(SHARED.pool_header as u32)
        .is_multiple_of(size as u32)
}

struct Stretch {
    blocks: Option<usize>,
    seen: [u64; POOL / GRAIN / 64],
}

/// Holds the address ranges of the files that the process has mapped, which is where the static
/// objects are.
pub(crate) struct StaticData(Vec<Range<usize>>);

impl StaticData {
    /// This does not ask the dynamic loader. A thread can hold the loader's lock while it waits for
    /// the GIL, and a child that is forked while we hold that lock could never load a library.
    pub(crate) fn find() -> Self {
        let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
        let range = |line: &str| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
        };
        Self(
            String::from_utf8_lossy(&maps)
                .lines()
                .filter(|line| line.contains(" /"))
                .filter_map(range)
                .collect(),
        )
    }

    fn contains(&self, address: usize) -> bool {
        let after = self.0.partition_point(|file| file.start <= address);
        self.0[..after]
            .last()
            .is_some_and(|file| file.contains(&address))
    }
}

/// Remembers the blocks that a walk has visited.
pub(super) struct Seen {
    stretches: FxHashMap<usize, Stretch>,
    statics: StaticData,
}

impl Seen {
    pub(super) fn new(statics: StaticData) -> Self {
        Self {
            stretches: FxHashMap::default(),
            statics,
        }
    }

    /// Returns the size of a heap block that was not visited before. For a block that is not
    /// pymalloc's, `asked` gives the requested size.
    #[inline]
    pub(super) fn first_visit(
        &mut self,
        block: usize,
        asked: impl FnOnce() -> usize,
    ) -> Option<u64> {
        let stretch = self
            .stretches
            .entry(block / POOL)
            .or_insert_with(|| Stretch {
                blocks: pool_blocks(block / POOL * POOL),
                seen: Default::default(),
            });
        let grain = block % POOL / GRAIN;
        let seen = &mut stretch.seen[grain / 64];
        let bit = 1 << (grain % 64);
        if std::mem::replace(seen, *seen | bit) & bit != 0 {
            return None;
        }
        match stretch.blocks.filter(|&size| starts_a_block(block, size)) {
            Some(size) => Some(size as u64),
            None => (!self.statics.contains(block)).then(|| rounded(asked())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(C, align(16384))]
    struct Pool([u32; POOL / 4]);

    #[test]
    fn an_unmapped_or_unaligned_address_is_not_readable() {
        let word = 0usize;
        let address = &raw const word as usize;
        assert_eq!(
            [address, address + 1, 1 << 16].map(is_readable),
            [true, false, false]
        );
    }

    #[test]
    fn a_block_counts_once_with_the_size_of_its_pool_and_a_static_object_never() {
        let mut pool = Box::new(Pool([0; _]));
        pool.0[SHARED.pool_size_index / 4] = 3;
        pool.0[SHARED.pool_last_offset / 4] = (POOL - 64) as u32;
        let first = &raw const *pool as usize + SHARED.pool_header;
        let mut seen = Seen::new(StaticData::find());
        assert_eq!(seen.first_visit(first + 64, || 50), Some(64));
        assert_eq!(seen.first_visit(first + 64, || 50), None);
        assert_eq!(
            seen.first_visit(first + 16, || 20),
            Some(32),
            "no block of the pool starts there"
        );
        static OBJECT: [usize; 2] = [1, 2];
        assert_eq!(seen.first_visit(&raw const OBJECT as usize, || 16), None);
    }
}
