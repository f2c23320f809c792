//! Reading the interpreter's memory, and telling where a block lies.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// pymalloc carves blocks of one size from each aligned pool.
const POOL: usize = 16 * 1024;
const POOL_HEADER: usize = 48;
const GRAIN: usize = 16;

/// # Safety
/// A `T` must be readable at `address`.
#[inline]
pub(super) unsafe fn read<T: Copy>(address: usize) -> T {
    // SAFETY: as the caller says.
    unsafe { (address as *const T).read_unaligned() }
}

/// # Safety
/// As for [`read`].
#[inline]
pub(super) unsafe fn word(address: usize) -> usize {
    // SAFETY: as the caller says.
    unsafe { read(address) }
}

/// Whether a word can be read there. It takes a system call that no sandbox forbids.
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

/// What an allocator sets aside for a request.
#[inline]
pub(super) fn rounded(size: usize) -> u64 {
    size.max(1).next_multiple_of(GRAIN) as u64
}

/// The size of the blocks in the pool at `start`, if that is a pool.
fn pool_blocks(start: usize) -> Option<usize> {
    is_readable(start).then_some(())?;
    // SAFETY: the header is within the page that was just found readable.
    let (index, last) = unsafe { (read::<u32>(start + 36), read::<u32>(start + 44)) };
    let size = (index as usize + 1) * GRAIN;
    (size <= 512 && last as usize == POOL - size).then_some(size)
}

fn starts_a_block(address: usize, size: usize) -> bool {
    ((address % POOL) as u32).wrapping_sub(POOL_HEADER as u32).is_multiple_of(size as u32)
}

struct Stretch {
    blocks: Option<usize>,
    seen: [u64; POOL / GRAIN / 64],
}

/// The addresses of the files that the process has mapped, where the static objects are.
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
        self.0[..after].last().is_some_and(|file| file.contains(&address))
    }
}

/// The blocks that a walk has come by.
pub(super) struct Seen {
    stretches: FxHashMap<usize, Stretch>,
    statics: StaticData,
}

impl Seen {
    pub(super) fn new(statics: StaticData) -> Self {
        Self { stretches: FxHashMap::default(), statics }
    }

    /// The size of a block of the heap that was not seen before. `asked` gives what was asked for,
    /// for one that is not pymalloc's.
    #[inline]
    pub(super) fn first_sight(
        &mut self,
        block: usize,
        asked: impl FnOnce() -> usize,
    ) -> Option<u64> {
        let stretch = self.stretches.entry(block / POOL).or_insert_with(|| Stretch {
            blocks: pool_blocks(block / POOL * POOL),
            seen: Default::default(),
        });
        let grain = block % POOL / GRAIN;
        let (seen, bit) = (&mut stretch.seen[grain / 64], 1 << (grain % 64));
        if std::mem::replace(seen, *seen | bit) & bit != 0 {
            return None;
        }
        match stretch.blocks.filter(|&size| starts_a_block(block, size)) {
            Some(size) => Some(size as u64),
            None => (!self.statics.contains(block)).then(|| rounded(asked())),
        }
    }
}
