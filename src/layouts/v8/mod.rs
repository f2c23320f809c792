//! The layout of V8's objects, in builds that do not compress their pointers.

mod layout;
mod words;

pub(crate) use layout::{CLOSURE, Extent, FIRST_NON_STRING, Layout, ONE_BYTE, Sort};
#[cfg(feature = "monitor")]
pub(crate) use layout::{CODE, Constants, SHAPE, descriptors_header, type_of};
pub(crate) use words::{ANONYMOUS, INLINED_NAMES, Words, map};

/// Returns whether `word` could point to an object: tagged, aligned, and in user space.
#[inline]
pub(crate) fn is_pointer(word: u64) -> bool {
    word & 7 == 1 && word >> 48 == 0 && word > 0xffff
}

/// Returns the integer in a word that V8 has tagged as one.
#[inline]
pub(crate) fn small_integer(word: u64) -> u64 {
    word >> 32
}

/// Reads the instance type from the second word of a map.
pub(crate) fn instance_type(word: u64) -> u64 {
    (word >> 32) & 0xffff
}
