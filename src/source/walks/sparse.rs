//! Reads a heap whose pages are scattered over the address space, as those of V8 and CPython are.

use rustc_hash::FxHashMap;

use crate::source::memory::{Piece, RemoteMemory};
use crate::walk::{Address, CHUNK_BYTES};

/// This is the size of V8's pages.
pub(in crate::source) const PAGE_BYTES: u64 = 256 << 10;
const PAGES_IN_A_CHUNK: usize = (CHUNK_BYTES / PAGE_BYTES) as usize;
const RECENT_PAGES: usize = 256;

const BLOCK_BYTES: usize = 512;
const BLOCKS: usize = 8192;
/// A read that was not announced takes the kernel's whole page, which costs little more.
const BLOCKS_OF_A_MISS: u64 = 8;
/// Reading this many blocks that are not needed is faster than starting another piece.
const MAX_GAP: usize = 3;
/// A tag has the number of a block in its lower bits, and above them the generation of the cache.
const GENERATION: u64 = 1 << 40;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::source) enum PageKind {
    Old,
    Young,
}

/// Gives the pages of a heap the dense addresses that the engine needs. The first chunk is left out,
/// so a reader can use its addresses for objects that it makes up.
pub(in crate::source) struct AddressMap {
    /// This maps the number of a page to its place, or to 0 if it is no part of the heap.
    places: FxHashMap<u64, u32>,
    recent: [(u64, u32); RECENT_PAGES],
    /// The index of the first list is the place, and that of the second is the chunk.
    starts: Vec<u64>,
    kinds: Vec<PageKind>,
    /// These are the next places for an old and for a young page. All pages of a chunk are of one kind.
    next_places: [usize; 2],
}

impl AddressMap {
    pub(in crate::source) fn new() -> Self {
        Self {
            places: FxHashMap::default(),
            recent: [(0, 0); RECENT_PAGES],
            starts: vec![0; PAGES_IN_A_CHUNK],
            kinds: vec![PageKind::Old],
            next_places: [0; 2],
        }
    }

    /// `kind_of` gets the start of a page that is met for the first time.
    #[inline]
    pub(in crate::source) fn address(
        &mut self,
        pointer: u64,
        kind_of: impl FnOnce(u64) -> Option<PageKind>,
    ) -> Option<Address> {
        let page = pointer / PAGE_BYTES;
        let slot = (page ^ page >> 8) as usize % RECENT_PAGES;
        if self.recent[slot].0 != page {
            let known = self.places.get(&page).copied();
            let place = known.unwrap_or_else(|| self.add(page, kind_of(page * PAGE_BYTES)));
            self.recent[slot] = (page, place);
        }
        let place = u64::from(self.recent[slot].1);
        (place != 0).then_some(place * PAGE_BYTES + pointer % PAGE_BYTES)
    }

    #[cold]
    fn add(&mut self, page: u64, kind: Option<PageKind>) -> u32 {
        let place = kind.map_or(0, |kind| {
            let next = &mut self.next_places[kind as usize];
            if next.is_multiple_of(PAGES_IN_A_CHUNK) {
                *next = self.starts.len();
                self.starts.extend([0; PAGES_IN_A_CHUNK]);
                self.kinds.push(kind);
            }
            self.starts[*next] = page * PAGE_BYTES;
            *next += 1;
            *next as u32 - 1
        });
        self.places.insert(page, place);
        place
    }

    #[inline]
    pub(in crate::source) fn pointer(&self, address: Address) -> u64 {
        self.starts[(address / PAGE_BYTES) as usize] + address % PAGE_BYTES
    }

    #[inline]
    pub(in crate::source) fn is_young(&self, address: Address) -> bool {
        self.kinds[(address / CHUNK_BYTES) as usize] == PageKind::Young
    }

    /// Returns the start of each page that has been met.
    pub(in crate::source) fn pages(&self) -> impl Iterator<Item = u64> {
        self.starts.iter().copied().filter(|&start| start != 0)
    }

    /// After a collection, only an old page is sure to be what it was.
    pub(in crate::source) fn forget_all_but_old(&mut self) {
        let is_old = |place: u32| self.kinds[place as usize / PAGES_IN_A_CHUNK] == PageKind::Old;
        (self.places).retain(|_, &mut place| place != 0 && is_old(place));
        self.recent.fill((0, 0));
        self.next_places[PageKind::Young as usize] = 0;
    }
}

/// Keeps the blocks that were read last. What cannot be read is zeros.
pub(in crate::source) struct Cache<'a> {
    memory: &'a RemoteMemory,
    bytes: Box<[u8; BLOCKS * BLOCK_BYTES]>,
    tags: Box<[u64; BLOCKS]>,
    generation: u64,
    /// These slots have their tags, and wait for their bytes.
    wanted: Vec<usize>,
    is_wanted: Box<[bool; BLOCKS]>,
    /// Each read ends with the word at this address, and expects this value.
    guard: Option<(u64, u64)>,
    is_disturbed: bool,
}

fn zeroed<T: Clone + Default, const N: usize>() -> Box<[T; N]> {
    let array = vec![T::default(); N].into_boxed_slice().try_into();
    array.ok().expect("the lengths are equal")
}

impl<'a> Cache<'a> {
    pub(in crate::source) fn new(memory: &'a RemoteMemory) -> Self {
        Self {
            memory,
            bytes: zeroed(),
            tags: zeroed(),
            generation: GENERATION,
            wanted: Vec::new(),
            is_wanted: zeroed(),
            guard: None,
            is_disturbed: false,
        }
    }

    /// From now on, a read is disturbed if the word at `address` is not `value` after it.
    pub(in crate::source) fn guard(&mut self, address: u64, value: u64) {
        self.forget();
        self.guard = Some((address, value));
        self.is_disturbed = false;
    }

    pub(in crate::source) fn drop_guard(&mut self) {
        self.guard = None;
        self.is_disturbed = false;
    }

    #[inline]
    pub(in crate::source) fn is_disturbed(&self) -> bool {
        self.is_disturbed
    }

    /// Returns whether what was read past the cache is undisturbed.
    pub(in crate::source) fn check_guard(&mut self) -> bool {
        if let Some((address, value)) = self.guard {
            self.is_disturbed |= self.memory.word(address) != value;
        }
        !self.is_disturbed
    }

    /// Makes all later reads fresh ones.
    pub(in crate::source) fn forget(&mut self) {
        self.generation = self.generation.wrapping_add(GENERATION);
        if self.generation == 0 {
            self.tags.fill(0);
            self.generation = GENERATION;
        }
    }

    #[inline]
    fn tag(&self, block: u64) -> u64 {
        self.generation | (block % GENERATION)
    }

    /// Announces a read. [`load`](Self::load) must come before the next one.
    #[inline]
    pub(in crate::source) fn want(&mut self, address: u64, bytes: u64) {
        let first = address / BLOCK_BYTES as u64;
        let end = address.saturating_add(bytes).div_ceil(BLOCK_BYTES as u64);
        for block in first..end {
            let slot = block as usize % BLOCKS;
            if self.tags[slot] != self.tag(block) && !self.is_wanted[slot] {
                self.tags[slot] = self.tag(block);
                self.is_wanted[slot] = true;
                self.wanted.push(slot);
            }
        }
    }

    #[inline]
    pub(in crate::source) fn load(&mut self) {
        if !self.wanted.is_empty() {
            self.load_wanted();
        }
    }

    #[cold]
    fn load_wanted(&mut self) {
        self.wanted.sort_unstable();
        let mut runs: Vec<std::ops::Range<usize>> = Vec::new();
        for slot in self.wanted.drain(..) {
            self.is_wanted[slot] = false;
            let tag = self.tags[slot];
            match runs.last_mut() {
                Some(run)
                    if slot <= run.end + MAX_GAP
                        && self.tags[run.start] + (slot - run.start) as u64 == tag =>
                {
                    for between in run.end..slot {
                        self.tags[between] = tag - (slot - between) as u64;
                    }
                    run.end = slot + 1;
                }
                _ => runs.push(slot..slot + 1),
            }
        }
        let mut pieces: Vec<Piece> = Vec::with_capacity(runs.len() + 1);
        let mut rest = &mut self.bytes[..];
        for run in runs.into_iter().rev() {
            let (below, piece) =
                rest[..run.end * BLOCK_BYTES].split_at_mut(run.start * BLOCK_BYTES);
            pieces.push((
                self.tags[run.start] % GENERATION * BLOCK_BYTES as u64,
                piece,
            ));
            rest = below;
        }
        // A new object lies above the objects that refer to it, and must be read after them.
        pieces.reverse();
        let mut word = [0; 8];
        pieces.extend(self.guard.map(|(address, _)| (address, &mut word[..])));
        self.memory.read(&mut pieces);
        let expected = self.guard.map_or(0, |(_, value)| value);
        self.is_disturbed |= u64::from_le_bytes(word) != expected;
    }

    /// Returns the word around `address`.
    #[inline(always)]
    pub(in crate::source) fn word(&mut self, address: u64) -> u64 {
        let block = address / BLOCK_BYTES as u64;
        if self.tags[block as usize % BLOCKS] != self.tag(block) {
            self.load_around(block);
        }
        let offset = (address as usize % (BLOCKS * BLOCK_BYTES)) & !7;
        let mut word = [0; 8];
        word.copy_from_slice(&self.bytes[offset..offset + 8]);
        u64::from_le_bytes(word)
    }

    #[cold]
    fn load_around(&mut self, block: u64) {
        let bytes = BLOCKS_OF_A_MISS * BLOCK_BYTES as u64;
        self.want(block / BLOCKS_OF_A_MISS * bytes, bytes);
        self.load();
    }

    #[inline]
    pub(in crate::source) fn byte(&mut self, address: u64) -> u8 {
        (self.word(address) >> (address % 8 * 8)) as u8
    }

    /// `address` must be a multiple of 4.
    #[inline]
    pub(in crate::source) fn int(&mut self, address: u64) -> i32 {
        (self.word(address) >> (address % 8 * 8)) as i32
    }

    /// Reads past the cache and its guard.
    pub(in crate::source) fn bytes(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.memory.read(&mut [(address, &mut bytes)]);
        bytes
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;

    fn own_memory() -> RemoteMemory {
        let file = std::fs::File::open("/proc/self/mem").unwrap();
        RemoteMemory::new(std::process::id(), file)
    }

    #[test]
    fn words_are_right_whatever_was_announced_and_evicted() {
        let words = Vec::from_iter(0..3 * (BLOCKS * BLOCK_BYTES / 8) as u64);
        let start = std::hint::black_box(&words).as_ptr() as u64;
        let memory = own_memory();
        let mut cache = Cache::new(&memory);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let indices = [(); 2000].map(|()| random.u64(..words.len() as u64));
            for index in &indices[..1500] {
                cache.want(start + 8 * index, random.u64(1..2000));
            }
            cache.load();
            assert_eq!(indices.map(|index| cache.word(start + 8 * index)), indices);
        }
        assert_eq!([0, 8, u64::MAX].map(|address| cache.word(address)), [0; 3]);
    }

    #[test]
    fn a_read_is_disturbed_once_the_guard_has_changed() {
        let counter = AtomicU64::new(2);
        let address = counter.as_ptr() as u64;
        let memory = own_memory();
        let mut cache = Cache::new(&memory);
        cache.guard(address, 2);
        assert_eq!((cache.word(address), cache.is_disturbed()), (2, false));
        counter.store(3, Ordering::SeqCst);
        cache.forget();
        assert_eq!((cache.word(address), cache.is_disturbed()), (3, true));
    }

    #[test]
    fn young_and_old_pages_never_share_a_chunk() {
        let mut map = AddressMap::new();
        let kinds = [PageKind::Old, PageKind::Young];
        for page in 1..20 {
            let pointer = (page << 30) + 24;
            let kind = kinds[page as usize % 3 % 2];
            let address = map.address(pointer, |_| Some(kind)).unwrap();
            assert_eq!(map.pointer(address), pointer);
            assert_eq!(map.is_young(address), kind == PageKind::Young);
        }
        map.forget_all_but_old();
        assert_eq!(map.address(1 << 30, |_| None), None);
        assert!(map.address(2 << 30, |_| None).is_some());
    }
}
