//! How this JVM writes a reference and the header of an object.

use super::metadata::Metadata;
use super::structs::{Found, Structs};
use crate::walk::Address;

/// A header and the length of an array are within this many bytes.
pub(super) const HEADER_BYTES: usize = 24;
/// The engine keeps a table with an entry for each chunk up to the last one in use.
const MAX_HEAP_BYTES: u64 = 1 << 42;

#[derive(Clone, Copy)]
struct Compression {
    base: u64,
    shift: u32,
}

#[derive(Clone, Copy)]
enum Header {
    /// The mark word has the compressed class from this bit on.
    Compact(u32),
    CompressedClass,
    Wide,
}

#[derive(Clone, Copy)]
pub(super) struct Encoding {
    pub heap_start: u64,
    pub heap_bytes: u64,
    alignment: u64,
    references: Option<Compression>,
    classes: Compression,
    header: Header,
}

impl Encoding {
    /// `heap` is the address of the JVM's `CollectedHeap`. ZGC has its objects in `address_space`
    /// bytes, whose start is set later.
    pub(super) fn read(
        structs: &Structs,
        metadata: &Metadata,
        heap: u64,
        address_space: Option<u64>,
    ) -> Found<Self> {
        let compression = |old_prefix: &str, class: &str| {
            let place = |part: &str| {
                structs.place(&[
                    &format!("{class}::{part}"),
                    &format!("{class}::{old_prefix}.{part}"),
                    &format!("Universe::{old_prefix}.{part}"),
                ])
            };
            Found::Ok(Compression {
                base: metadata.word(place("_base")?, 0),
                shift: metadata.u32(place("_shift")?, 0) % 32,
            })
        };
        let reserved = heap.wrapping_add(structs.place(&["CollectedHeap::_reserved"])?);
        let words = metadata.word(reserved, structs.place(&["MemRegion::_word_size"])?);
        let header = if structs.is_on("UseCompactObjectHeaders", metadata) {
            Header::Compact(structs.constant(&["markWord::klass_shift"])? % 64)
        } else if structs.is_on("UseCompressedClassPointers", metadata) {
            Header::CompressedClass
        } else {
            Header::Wide
        };
        let encoding = Self {
            heap_start: metadata.word(reserved, structs.place(&["MemRegion::_start"])?),
            heap_bytes: address_space.unwrap_or(words.saturating_mul(8)),
            alignment: metadata
                .u32(structs.flag("ObjectAlignmentInBytes")?, 0)
                .into(),
            references: (structs.is_on("UseCompressedOops", metadata))
                .then_some(compression("_narrow_oop", "CompressedOops")?),
            classes: compression("_narrow_klass", "CompressedKlassPointers")?,
            header,
        };
        if !(1..=MAX_HEAP_BYTES).contains(&encoding.heap_bytes)
            || !(8..=256).contains(&encoding.alignment)
            || !encoding.alignment.is_power_of_two()
        {
            return Err("this JVM has no heap of a size that heaptop can read".into());
        }
        Ok(encoding)
    }

    pub(super) fn reference_bytes(&self) -> usize {
        if self.references.is_some() { 4 } else { 8 }
    }

    /// Returns the object that a whole pointer with no color leads to, if it can lead to one.
    #[inline]
    pub(super) fn object_at(&self, pointer: u64) -> Option<Address> {
        self.checked(pointer.wrapping_sub(self.heap_start))
    }

    #[inline]
    pub(super) fn checked(&self, object: Address) -> Option<Address> {
        (object < self.heap_bytes && object & (self.alignment - 1) == 0).then_some(object)
    }

    pub(super) fn pointer_to(&self, object: Address) -> u64 {
        self.heap_start.wrapping_add(object)
    }

    /// Returns the reference at `offset` in the bytes of an object as a whole pointer, unless it is null.
    #[inline]
    pub(super) fn pointer_in(&self, bytes: &[u8], offset: usize) -> Option<u64> {
        let Some(Compression { base, shift }) = self.references else {
            return Some(u64_at(bytes, offset));
        };
        match u32_at(bytes, offset) {
            0 => None,
            narrow => Some(base.wrapping_add(u64::from(narrow) << shift)),
        }
    }

    /// Returns the address of the `Klass` that a header names.
    #[inline]
    pub(super) fn class_of(&self, header: &[u8]) -> u64 {
        let narrow = match self.header {
            Header::Compact(shift) => u64_at(header, 0) >> shift,
            Header::CompressedClass => u32_at(header, 8).into(),
            Header::Wide => return u64_at(header, 8),
        };
        self.classes.base.wrapping_add(narrow << self.classes.shift)
    }

    #[inline]
    pub(super) fn array_length(&self, header: &[u8]) -> u64 {
        let offset = match self.header {
            Header::Compact(_) => 8,
            Header::CompressedClass => 12,
            Header::Wide => 16,
        };
        u32_at(header, offset).into()
    }

    #[inline]
    pub(super) fn aligned(&self, bytes: u64) -> u64 {
        (bytes + self.alignment - 1) & !(self.alignment - 1)
    }
}

/// What lies beyond `bytes` reads as zero.
#[inline]
pub(super) fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    let number = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    number.map_or(0, |&number| u32::from_le_bytes(number))
}

#[inline]
pub(super) fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    let number = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    number.map_or(0, |&number| u64::from_le_bytes(number))
}
