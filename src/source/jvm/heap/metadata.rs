//! Reads the JVM's memory outside the heap, where data seldom changes, a page at a time.
//!
//! What cannot be read gives zeros, so a caller needs only to bound its loops.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use crate::agent::jvm::perf_data::until_nul;
use crate::source::memory::RemoteMemory;

const PAGE: u64 = 4096;
const MAX_PAGES: usize = 512;
const MAX_C_STRING: usize = 160;

pub(super) struct Metadata<'a> {
    memory: &'a RemoteMemory,
    pages: RefCell<FxHashMap<u64, Vec<u8>>>,
}

impl<'a> Metadata<'a> {
    pub(super) fn new(memory: &'a RemoteMemory) -> Self {
        Self {
            memory,
            pages: RefCell::default(),
        }
    }

    pub(super) fn forget(&self) {
        self.pages.borrow_mut().clear();
    }

    fn fill(&self, mut address: u64, mut bytes: &mut [u8]) {
        let mut pages = self.pages.borrow_mut();
        while !bytes.is_empty() {
            if pages.len() >= MAX_PAGES {
                pages.clear();
            }
            let start = address / PAGE * PAGE;
            let page = pages.entry(start).or_insert_with(|| {
                let mut page = vec![0; PAGE as usize];
                self.memory.read(&mut [(start, &mut page)]);
                page
            });
            let rest = &page[(address - start) as usize..];
            let (now, later) = bytes.split_at_mut(rest.len().min(bytes.len()));
            now.copy_from_slice(&rest[..now.len()]);
            address = address.wrapping_add(now.len() as u64);
            bytes = later;
        }
    }

    fn array<const N: usize>(&self, base: u64, offset: u64) -> [u8; N] {
        let mut bytes = [0; N];
        self.fill(base.wrapping_add(offset), &mut bytes);
        bytes
    }

    pub(super) fn bytes(&self, base: u64, offset: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.fill(base.wrapping_add(offset), &mut bytes);
        bytes
    }

    pub(super) fn u8(&self, base: u64, offset: u64) -> u8 {
        u8::from_le_bytes(self.array(base, offset))
    }

    pub(super) fn u16(&self, base: u64, offset: u64) -> u16 {
        u16::from_le_bytes(self.array(base, offset))
    }

    pub(super) fn u32(&self, base: u64, offset: u64) -> u32 {
        u32::from_le_bytes(self.array(base, offset))
    }

    pub(super) fn word(&self, base: u64, offset: u64) -> u64 {
        u64::from_le_bytes(self.array(base, offset))
    }

    /// Reads the C string that the word at this place points to.
    pub(super) fn text(&self, base: u64, offset: u64) -> String {
        until_nul(&self.array::<MAX_C_STRING>(self.word(base, offset), 0))
    }
}
