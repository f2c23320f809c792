//! Keeps two bits for each 8 bytes of the heap, in the chunks where an object has been reached.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::reader::Address;

/// The heap is marked and read in chunks of this size. One chunk fits the processor's cache.
pub(crate) const CHUNK_BYTES: u64 = 512 << 10;
const MARKS_IN_A_WORD: usize = 32;
const WORDS: usize = CHUNK_BYTES as usize / 8 / MARKS_IN_A_WORD;

pub(super) type NodeId = u32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mark {
    Unseen,
    /// The first pass has found one reference to the object.
    Single,
    /// The object is a node of the graph, or becomes one when the second pass reaches it.
    Shared,
    /// The second pass has added the object to the node above it.
    Counted,
}

pub(super) struct Chunk {
    pub is_young: bool,
    /// The keys are the results of [`index_in_chunk`].
    pub nodes: FxHashMap<u16, NodeId>,
    words: Box<[u64; WORDS]>,
}

pub(super) fn chunk_number(object: Address) -> usize {
    (object / CHUNK_BYTES) as usize
}

pub(super) fn index_in_chunk(object: Address) -> u16 {
    (object % CHUNK_BYTES / 8) as u16
}

pub(super) fn address_of(chunk: usize, index: u16) -> Address {
    chunk as u64 * CHUNK_BYTES + u64::from(index) * 8
}

impl Chunk {
    #[cold]
    fn new(is_young: bool) -> Self {
        Self {
            is_young,
            nodes: FxHashMap::default(),
            words: Box::new([0; WORDS]),
        }
    }

    #[inline]
    pub(super) fn mark(&self, index: u16) -> Mark {
        let index = usize::from(index);
        match self.words[index / MARKS_IN_A_WORD] >> (index % MARKS_IN_A_WORD * 2) & 3 {
            0 => Mark::Unseen,
            1 => Mark::Single,
            2 => Mark::Shared,
            _ => Mark::Counted,
        }
    }

    #[inline]
    pub(super) fn set(&mut self, index: u16, mark: Mark) {
        let index = usize::from(index);
        let shift = index % MARKS_IN_A_WORD * 2;
        let word = &mut self.words[index / MARKS_IN_A_WORD];
        *word = *word & !(3 << shift) | (mark as u64) << shift;
    }

    pub(super) fn marked(&self) -> impl Iterator<Item = u16> {
        let words = (0..WORDS).filter(|&word| self.words[word] != 0);
        let indices = words.flat_map(|word| word * MARKS_IN_A_WORD..(word + 1) * MARKS_IN_A_WORD);
        indices
            .map(|index| index as u16)
            .filter(|&index| self.mark(index) != Mark::Unseen)
    }
}

#[derive(Default)]
pub(super) struct Marks(Vec<Option<Chunk>>);

impl Marks {
    /// A chunk that was young when it was made stays so until it is forgotten.
    #[inline(always)]
    pub(super) fn chunk_of(
        &mut self,
        object: Address,
        is_young: impl FnOnce(Range<Address>) -> bool,
    ) -> &mut Chunk {
        let number = chunk_number(object);
        if number >= self.0.len() {
            self.0.resize_with(number + 1, || None);
        }
        let range = address_of(number, 0)..address_of(number + 1, 0);
        self.0[number].get_or_insert_with(|| Chunk::new(is_young(range)))
    }

    pub(super) fn is_young(&self, number: usize) -> bool {
        self.0[number].as_ref().is_some_and(|chunk| chunk.is_young)
    }

    #[inline]
    pub(super) fn existing(&self, object: Address) -> Option<&Chunk> {
        self.0.get(chunk_number(object))?.as_ref()
    }

    pub(super) fn node_at(&self, object: Address) -> Option<NodeId> {
        let chunk = self.existing(object)?;
        chunk.nodes.get(&index_in_chunk(object)).copied()
    }

    pub(super) fn take(&mut self, number: usize) -> Option<Chunk> {
        self.0.get_mut(number)?.take()
    }

    pub(super) fn forget_young(&mut self) {
        for chunk in &mut self.0 {
            chunk.take_if(|chunk| chunk.is_young);
        }
    }
}
