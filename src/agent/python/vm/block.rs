//! Tells what the interpreter has made of a block since the allocator gave it out.

use super::gil::Gil;
use super::memory::{dict_table, word};
use super::object::{GC_HEADER, Object, Type};
use crate::layouts::cpython::{SHARED, rounded};

/// An object's type is within this much of the start of its block.
const HEADERS: usize = 48;
/// An address is above this value, and a reference count is below it unless the object is immortal.
const LOWEST_ADDRESS: usize = 1 << 22;
const FLOAT_BYTES: usize = 24;

/// Stands for a block that the hooks saw being allocated, and that is not yet freed.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    address: usize,
    size: usize,
    for_objects: bool,
}

pub(crate) enum Content<'py> {
    /// The block holds an object of this type, which may be dead or half made.
    Object(Type<'py>),
    /// The block holds the attributes of an instance, and counts with that instance.
    Values,
    Buffer,
    /// Nothing is written yet. Before 3.12 a whole collection can run at that point.
    Blank,
}

impl Block {
    /// # Safety
    /// These must be what the hooks saw of a block that is not freed while the value lives.
    #[inline]
    pub(crate) unsafe fn new(address: usize, size: usize, for_objects: bool) -> Self {
        Self {
            address,
            size,
            for_objects,
        }
    }

    pub(crate) fn address(self) -> usize {
        self.address
    }

    /// This is the size that was requested.
    pub(crate) fn size(self) -> usize {
        self.size
    }

    /// This is the size that the allocator set aside.
    pub(crate) fn bytes(self) -> u64 {
        rounded(self.size)
    }

    /// Says whether the block is from the allocator for objects, which also serves some buffers.
    pub(crate) fn is_for_objects(self) -> bool {
        self.for_objects
    }

    /// Keeps what the block held before from passing for a header.
    ///
    /// # Safety
    /// The block's contents must not matter to its owner yet.
    #[inline]
    pub(super) unsafe fn wipe(self) {
        for offset in (0..HEADERS)
            .step_by(8)
            .take_while(|offset| offset + 8 <= self.size)
        {
            // SAFETY: the word is within the block, which is aligned.
            unsafe { ((self.address + offset) as *mut usize).write(0) };
        }
    }

    #[inline]
    fn word(self, offset: usize) -> usize {
        if offset + 8 <= self.size {
            // SAFETY: it is within the block.
            unsafe { word(self.address + offset) }
        } else {
            0
        }
    }

    /// Returns the result of `known` for the first word that it accepts as a type with that
    /// preheader. The words are tried in order, since an object's fields can point to types and its
    /// headers cannot.
    #[inline]
    fn find_type<T>(self, known: impl Fn(usize, usize) -> Option<T>) -> Option<T> {
        if !self.for_objects {
            return None;
        }
        let at = |preheader| known(self.word(preheader + SHARED.object_type), preheader);
        at(0)
            .or_else(|| at(GC_HEADER))
            .or_else(|| at(2 * GC_HEADER))
    }

    /// Does the same where `known` lacks some types, and so might skip the real type and accept a
    /// field. The words before the type must then look like the collector's header, and not like a
    /// reference count and a type.
    #[inline]
    pub(crate) fn guess_type<T>(self, known: impl Fn(usize, usize) -> Option<T>) -> Option<T> {
        let has_header = |preheader| match self.word(preheader - GC_HEADER) {
            0 => self.word(preheader - GC_HEADER + SHARED.gc_previous) < 8,
            next => next >= LOWEST_ADDRESS && (next as u32 as i32 >= 0 || next >> 32 != 0),
        };
        self.find_type(|word, at| known(word, at).filter(|_| at == 0 || has_header(at)))
    }

    /// Call this first, since the hashes in a dict's table can be the addresses of types.
    #[inline]
    pub(crate) fn is_dict_table(self, gil: Gil) -> bool {
        // SAFETY: a table's header is shorter than this.
        let table =
            (self.size >= HEADERS).then(|| unsafe { dict_table(&gil.layout, self.address) });
        table
            .flatten()
            .is_some_and(|table| table.bytes == self.size)
    }

    /// The block must not be a dict's table. Proving that a word is a type takes system calls.
    #[inline]
    pub(crate) fn content(self, gil: Gil<'_>) -> Content<'_> {
        let minor = gil.version.minor;
        if !self.for_objects {
            let is_values = matches!(minor, 11 | 12) && self.is_values();
            return if is_values {
                Content::Values
            } else {
                Content::Buffer
            };
        }
        let class = self
            .find_type(|word, at| Type::check(gil, word).filter(|found| found.preheader() == at));
        match class {
            Some(class) => Content::Object(class),
            // The free list of floats runs through their type pointers.
            None if self.size == FLOAT_BYTES && minor < 14 => Content::Object(Type(Object {
                raw: gil.PyFloat_Type,
                gil,
            })),
            None if self
                .find_type(|word, _| (word != 0).then_some(()))
                .is_none() =>
            {
                Content::Blank
            }
            None => Content::Buffer,
        }
    }

    /// The values of an instance follow a prefix that has a byte for each value and two more, and
    /// that ends in its own length.
    fn is_values(self) -> bool {
        [8, 16, 24, 32].into_iter().any(|prefix| {
            self.size > prefix
                && ((self.size - prefix) / 8 + 2).next_multiple_of(8) == prefix
                && self.word(prefix - 8) >> 56 == prefix
        })
    }
}
