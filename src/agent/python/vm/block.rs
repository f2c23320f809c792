//! Tells what the interpreter has made of a block since the allocator gave it out.

use super::gil::Gil;
use super::memory::{read, rounded, word};
use super::object::{GC_HEADER, Object, Type};

/// An object's type is within this much of the start of its block.
const HEADERS: usize = 48;
const FLOAT_BYTES: usize = 24;

/// A block that the hooks saw being allocated, and that is not yet freed.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    address: usize,
    size: usize,
    for_objects: bool,
}

pub(crate) enum Content {
    /// Of this type. It may be dead, or half made.
    Object(Type),
    DictTable,
    /// The attributes of an instance, which count with that.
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
        Self { address, size, for_objects }
    }

    pub(crate) fn address(self) -> usize {
        self.address
    }

    /// What was asked for.
    pub(crate) fn size(self) -> usize {
        self.size
    }

    /// What was set aside.
    pub(crate) fn bytes(self) -> u64 {
        rounded(self.size)
    }

    /// Whether it is of the allocator for objects, which some buffers are too.
    pub(crate) fn is_for_objects(self) -> bool {
        self.for_objects
    }

    /// Keeps what the block held before from passing for a header.
    ///
    /// # Safety
    /// Its contents must not matter to its owner yet.
    #[inline]
    pub(super) unsafe fn wipe(self) {
        for offset in (0..HEADERS).step_by(8).take_while(|offset| offset + 8 <= self.size) {
            // SAFETY: the word is within the block, which is aligned.
            unsafe { ((self.address + offset) as *mut usize).write(0) };
        }
    }

    #[inline]
    fn word(self, offset: usize) -> usize {
        // SAFETY: it is within the block.
        if offset + 8 <= self.size { unsafe { word(self.address + offset) } } else { 0 }
    }

    /// Where an object's type would be if its preheader were the only one that fits these words.
    /// Tracked, a GC header has two pointers, and else none. An object has a small count and one.
    #[inline]
    fn likely_preheader(self) -> usize {
        let is_gc_header = |at| (self.word(at) >> 16 == 0) == (self.word(at + 8) >> 16 == 0);
        match (is_gc_header(GC_HEADER) && self.word(40) != 0, is_gc_header(0)) {
            (true, _) => 2 * GC_HEADER,
            (false, true) => GC_HEADER,
            (false, false) => 0,
        }
    }

    /// `is_known` tells the addresses of some live types, which spares the system calls of a check.
    #[inline]
    pub(crate) fn content(self, gil: Gil, is_known: impl Fn(usize) -> bool) -> Content {
        if self.for_objects {
            for preheader in [self.likely_preheader(), 0] {
                let raw = self.word(preheader + 8);
                let class = Type(Object { raw, gil });
                if is_known(raw) && class.preheader() == preheader {
                    return Content::Object(class);
                }
            }
        }
        self.other_content(gil)
    }

    fn other_content(self, gil: Gil) -> Content {
        let minor = gil.version.minor;
        // SAFETY: a table's header is shorter than this.
        let table = (self.size >= HEADERS).then(|| unsafe { DictTable::read(gil, self.address) });
        if table.flatten().is_some_and(|table| table.bytes == self.size) {
            return Content::DictTable;
        }
        if !self.for_objects {
            let is_values = matches!(minor, 11 | 12) && self.is_values();
            return if is_values { Content::Values } else { Content::Buffer };
        }
        let preheaders = [0, GC_HEADER, 2 * GC_HEADER];
        let class = preheaders.into_iter().find_map(|preheader| {
            Type::check(gil, self.word(preheader + 8)).filter(|it| it.preheader() == preheader)
        });
        match class {
            Some(class) => Content::Object(class),
            // The free list of floats runs through their type pointers.
            None if self.size == FLOAT_BYTES && minor < 14 => {
                Content::Object(Type(Object { raw: gil.PyFloat_Type, gil }))
            }
            None if preheaders.iter().all(|at| self.word(at + 8) == 0) => Content::Blank,
            None => Content::Buffer,
        }
    }

    /// They follow a prefix that has a byte for each and two more, and ends in its own length.
    fn is_values(self) -> bool {
        [8, 16, 24, 32].into_iter().any(|prefix| {
            self.size > prefix
                && ((self.size - prefix) / 8 + 2).next_multiple_of(8) == prefix
                && self.word(prefix - 8) >> 56 == prefix
        })
    }

    /// The object in it, unless that has died. Only for a type that has no free list.
    pub(crate) fn living(self, class: Type) -> Option<Object> {
        let preheader = class.preheader();
        (self.word(preheader) != 0)
            .then_some(Object { raw: self.address + preheader, gil: class.0.gil })
    }
}

/// The shape of a `PyDictKeysObject`.
pub(super) struct DictTable {
    pub bytes: usize,
    /// How many it has room for.
    pub entries: usize,
    pub entry_bytes: usize,
}

impl DictTable {
    /// # Safety
    /// Two words must be readable at `address`.
    pub(super) unsafe fn read(gil: Gil, address: usize) -> Option<Self> {
        // SAFETY: as the caller says.
        let (size, [power, index_power, kind]) =
            unsafe { (word(address + 8), read::<[u8; 3]>(address + 8)) };
        let (header, slots, index_bytes, entry_bytes) = if gil.version.minor == 10 {
            (size.is_power_of_two() && size < 1 << 40).then_some(())?;
            let width = [0xff, 0xffff, 0xffff_ffff].iter().filter(|&&most| size > most).count();
            (40, size, size << width, 24)
        } else {
            (power < 40 && (power..=power + 3).contains(&index_power) && kind <= 2).then_some(())?;
            (32, 1 << power, 1 << index_power, if kind == 0 { 24 } else { 16 })
        };
        let entries = slots * 2 / 3;
        Some(Self { bytes: header + index_bytes + entries * entry_bytes, entries, entry_bytes })
    }
}
