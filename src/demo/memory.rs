//! The heap's words, and the objects in them.
//!
//! An object is two words of header and its fields. The first word has its size, its class by
//! the probe's number and by ours, and flags; the second its birth stamp and how many bytes of an array are in use.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::class::{Class, Layout, SHAPES};
use crate::probe::ClassId;
use crate::support::Pages;

/// The index of an object's first word.
pub(super) type Ref = u32;
pub(super) const NULL: Ref = 0;
pub(super) const WORD: u32 = 8;
pub(super) const HEADER_WORDS: u32 = 2;

#[derive(Clone, Copy)]
pub(super) enum Flag {
    Marked = 1 << 0,
    /// This old object may point into the nursery.
    Remembered = 1 << 1,
    /// The object has moved, and its second word has the new address.
    Forwarded = 1 << 2,
    /// This marks a gap in the old space, which may be one word long.
    Gap = 1 << 3,
    /// The object's class has sub-types.
    Divided = 1 << 4,
}

#[derive(Clone, Copy)]
pub(super) struct Header(u64);

impl Header {
    pub(super) fn new(class: Class, id: ClassId, words: u32) -> Self {
        let divided = if class.shape().axes.is_empty() {
            0
        } else {
            Flag::Divided as u64
        };
        Self(u64::from(words) << 32 | u64::from(id.to_raw()) << 16 | (class as u64) << 8 | divided)
    }

    pub(super) fn class_id(self) -> ClassId {
        ClassId::from_raw(((self.0 >> 16) as u16).into())
    }

    pub(super) fn words(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub(super) fn bytes(self) -> u64 {
        u64::from(self.words()) * u64::from(WORD)
    }

    pub(super) fn class(self) -> Class {
        SHAPES[usize::from((self.0 >> 8) as u8)].class
    }

    pub(super) fn has(self, flag: Flag) -> bool {
        self.0 & flag as u64 != 0
    }

    fn refs(self) -> u32 {
        match self.class().shape().layout {
            Layout::Fields { refs, .. } => refs,
            Layout::RefArray => self.words() - HEADER_WORDS,
            Layout::DataArray => 0,
        }
    }
}

/// The words are atomic only so that threads can share them in safe Rust. Their accesses compile to
/// plain moves.
pub(super) struct Memory(Pages);

impl Memory {
    pub(super) fn new(words: u32) -> Option<Self> {
        Some(Self(Pages::zeroed(words as usize))).filter(|memory| !memory.0.is_empty())
    }

    pub(super) fn load(&self, at: u32) -> u64 {
        self.0[at as usize].load(Relaxed)
    }

    pub(super) fn store(&self, at: u32, word: u64) {
        self.0[at as usize].store(word, Relaxed);
    }

    pub(super) fn header(&self, object: Ref) -> Header {
        Header(self.load(object))
    }

    pub(super) fn create(&self, object: Ref, header: Header, stamp: u32) {
        let words = header.words();
        let used = (words - HEADER_WORDS) * WORD;
        self.store(object, header.0);
        self.store(object + 1, u64::from(stamp) << 32 | u64::from(used));
        let fields = &self.0[object as usize..][..words as usize][HEADER_WORDS as usize..];
        for field in fields {
            field.store(0, Relaxed);
        }
    }

    pub(super) fn make_gap(&self, gap: Range<u32>) {
        if !gap.is_empty() {
            self.store(
                gap.start,
                u64::from(gap.end - gap.start) << 32 | Flag::Gap as u64,
            );
        }
    }

    /// Sets `flag`, and returns whether this call was the one that did.
    pub(super) fn raise(&self, object: Ref, flag: Flag) -> bool {
        !self.header(object).has(flag)
            && !Header(self.0[object as usize].fetch_or(flag as u64, Relaxed)).has(flag)
    }

    pub(super) fn lower(&self, object: Ref, flag: Flag) {
        self.store(object, self.load(object) & !(flag as u64));
    }

    pub(super) fn set_words(&self, object: Ref, words: u32) {
        self.store(
            object,
            u64::from(words) << 32 | u64::from(self.load(object) as u32),
        );
    }

    pub(super) fn birth_stamp(&self, object: Ref) -> u32 {
        (self.load(object + 1) >> 32) as u32
    }

    pub(super) fn set_used(&self, object: Ref, bytes: u32) {
        self.store(
            object + 1,
            u64::from(self.birth_stamp(object)) << 32 | u64::from(bytes),
        );
    }

    /// Returns the bytes of an array that are not in use.
    pub(super) fn spare(&self, object: Ref) -> u64 {
        let capacity = (self.header(object).words() - HEADER_WORDS) * WORD;
        capacity.saturating_sub(self.load(object + 1) as u32).into()
    }

    /// Returns the words of `object` that hold references.
    pub(super) fn slots(&self, object: Ref) -> Range<u32> {
        object + HEADER_WORDS..object + HEADER_WORDS + self.header(object).refs()
    }

    /// Returns the word of data field `field`.
    pub(super) fn data_at(&self, object: Ref, field: u32) -> u32 {
        self.slots(object).end + field
    }

    /// Copies `object` to `to`, unmarked, and leaves a forwarding address.
    pub(super) fn relocate(&self, object: Ref, to: Ref) {
        let header = self.header(object);
        self.store(to, header.0 & !(Flag::Marked as u64));
        for word in 1..header.words() {
            self.store(to + word, self.load(object + word));
        }
        self.store(object, header.0 | Flag::Forwarded as u64);
        self.store(object + 1, to.into());
    }

    /// Returns the objects and gaps that fill `range`.
    pub(super) fn walk(&self, range: Range<u32>) -> impl Iterator<Item = (Ref, Header)> {
        let mut next = range.start;
        std::iter::from_fn(move || {
            let found = range.contains(&next).then(|| (next, self.header(next)))?;
            next += found.1.words();
            Some(found)
        })
    }
}
