//! Tells the hook of `free` whether a block may be a tracked one. That hook runs for every block, so
//! it reads only a table of bits, which is small enough to stay in the processor's cache.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use rustix::mm::{Advice, madvise};

const MARK_COUNT: usize = 1 << 22;
/// Blocks that begin within this many bytes share a mark.
const MARK_BYTES: usize = 64;
const WORD_BITS: usize = u64::BITS as usize;

/// Only the holder of the main interpreter's GIL writes these.
#[repr(C, align(4096))]
struct Marks {
    /// For each hash of an address, this counts the tracked blocks that have it.
    counts: [AtomicU8; MARK_COUNT],
    /// A bit is set while its count is above zero.
    bits: [AtomicU64; MARK_COUNT / WORD_BITS],
}

static MARKS: Marks = Marks {
    counts: [const { AtomicU8::new(0) }; MARK_COUNT],
    bits: [const { AtomicU64::new(0) }; MARK_COUNT / WORD_BITS],
};

#[inline]
fn index_of(address: usize) -> usize {
    address / MARK_BYTES % MARK_COUNT
}

fn set_count(index: usize, count: u8) {
    MARKS.counts[index].store(count, Relaxed);
    let word = &MARKS.bits[index / WORD_BITS];
    let others = word.load(Relaxed) & !(1 << (index % WORD_BITS));
    word.store(
        others | u64::from(count > 0) << (index % WORD_BITS),
        Relaxed,
    );
}

/// Makes the hooks call the tracker when this block is freed. They also call it for a few other
/// blocks.
pub(crate) fn mark(address: usize) {
    let index = index_of(address);
    set_count(index, MARKS.counts[index].load(Relaxed).saturating_add(1));
}

pub(crate) fn unmark(address: usize) {
    let index = index_of(address);
    // A count that has overflowed stays at its maximum.
    if let count @ 1..=254 = MARKS.counts[index].load(Relaxed) {
        set_count(index, count - 1);
    }
}

#[inline(always)]
pub(crate) fn may_be_marked(address: usize) -> bool {
    let index = index_of(address);
    MARKS.bits[index / WORD_BITS].load(Relaxed) >> (index % WORD_BITS) & 1 != 0
}

pub(crate) fn clear() {
    // SAFETY: the tables are whole pages of zeroed memory, and atomics may change under their readers.
    let _ = unsafe {
        madvise(
            (&raw const MARKS).cast_mut().cast(),
            size_of::<Marks>(),
            Advice::LinuxDontNeed,
        )
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_stays_until_its_last_block_is_gone_and_leaves_its_neighbours_alone() {
        let first = 0x7f00_1234_5000;
        let [second, neighbour] = [first + 16, first + MARK_BYTES];
        let marked = || [first, neighbour].map(may_be_marked);
        mark(first);
        mark(second);
        assert_eq!(marked(), [true, false]);
        mark(neighbour);
        unmark(first);
        assert_eq!(marked(), [true, true]);
        unmark(second);
        assert_eq!(marked(), [false, true]);
        clear();
        assert_eq!(marked(), [false, false]);
    }
}
