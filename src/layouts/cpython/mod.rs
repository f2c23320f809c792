//! The layout of CPython's objects.

mod dict_table;
mod offsets;

pub(crate) use dict_table::DictTable;
pub(crate) use offsets::{LAYOUTS, Layout, SHARED};

/// The size of each of pymalloc's blocks is a multiple of this.
pub(crate) const GRAIN: usize = 16;
/// These kinds of `PyMemberDef` are objects.
pub(crate) const OBJECT_MEMBERS: [i32; 2] = [6, 16];
/// From 3.14 on, a frame's reference with a low bit set is borrowed, or is no pointer.
pub(crate) const FRAME_TAGS: usize = 3;
/// A frame with a higher owner belongs to C code, and its other fields may be unset.
pub(crate) const LAST_PYTHON_OWNER: u8 = 2;

/// Returns the size that an allocator sets aside for a request.
#[inline]
pub(crate) fn rounded(size: usize) -> u64 {
    size.max(1).next_multiple_of(GRAIN) as u64
}

/// Returns the size of a pool's blocks, if these two fields are those of a pool's header.
pub(crate) fn pool_block_size(size_index: u32, last_offset: u32) -> Option<usize> {
    let size = (size_index as usize + 1) * GRAIN;
    (size <= 512 && last_offset as usize == SHARED.pool_size - size).then_some(size)
}

/// Returns the offset in its block of an object whose type has these flags.
#[inline]
pub(crate) fn preheader(flags: usize) -> usize {
    let has = |any| usize::from(flags & any != 0);
    SHARED.gc_header * (has(flag::HAS_GC) + has(flag::MANAGED_DICT | flag::MANAGED_WEAKREF))
}

/// Returns the size of the values of an instance that has room for this many attributes.
pub(crate) fn values_size(room: usize) -> usize {
    (room + 2).next_multiple_of(8) + room * 8
}

/// These are the bits in the flags of a type.
pub(crate) mod flag {
    pub const INLINE_VALUES: usize = 1 << 2;
    pub const MANAGED_WEAKREF: usize = 1 << 3;
    pub const MANAGED_DICT: usize = 1 << 4;
    pub const IMMUTABLE: usize = 1 << 8;
    pub const HEAP_TYPE: usize = 1 << 9;
    pub const HAS_GC: usize = 1 << 14;
    pub const INT: usize = 1 << 24;
    pub const LIST: usize = 1 << 25;
    pub const TUPLE: usize = 1 << 26;
    pub const BYTES: usize = 1 << 27;
    pub const STR: usize = 1 << 28;
    pub const DICT: usize = 1 << 29;
    pub const TYPE: usize = 1 << 31;
    /// Each bit from that of `int` on marks the subclasses of one built-in type.
    pub const ANY_BUILT_IN: usize = !0 << 24;
}

/// These are the bits in the state of a `str`.
pub(crate) mod str_state {
    pub const COMPACT: u8 = 0x20;
    pub const ASCII: u8 = 0x40;

    pub fn bytes_per_character(state: u8) -> usize {
        usize::from(state >> 2 & 7)
    }
}
