//! Keeps the objects that wait for their scan by chunk, so that a chunk takes few reads.

use std::collections::BTreeSet;

#[derive(Clone, Copy)]
pub(super) struct Entry<T> {
    pub index: u16,
    /// It is no sign of a disturbed walk if no object is at a guessed address.
    pub is_guess: bool,
    pub tag: T,
}

pub(super) struct Queue<T> {
    chunks: Vec<Vec<Entry<T>>>,
    /// These are the chunks with entries. The one that is being worked on may be missing.
    waiting: BTreeSet<usize>,
    current: Option<usize>,
    /// The chunks take their turns in the order of their addresses, from this one on.
    cursor: usize,
    len: usize,
}

impl<T> Queue<T> {
    pub(super) fn new() -> Self {
        Self {
            chunks: Vec::new(),
            waiting: BTreeSet::new(),
            current: None,
            cursor: 0,
            len: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn push(&mut self, chunk: usize, entry: Entry<T>) {
        if chunk >= self.chunks.len() {
            self.chunks.resize_with(chunk + 1, Vec::new);
        }
        let entries = &mut self.chunks[chunk];
        if entries.is_empty() && self.current != Some(chunk) {
            self.waiting.insert(chunk);
        }
        entries.push(entry);
        self.len += 1;
    }

    /// Returns the chunk to work on until [`close`](Self::close).
    pub(super) fn open_next(&mut self) -> Option<usize> {
        let next = self.waiting.range(self.cursor..).next();
        let chunk = *next.or(self.waiting.first())?;
        self.waiting.remove(&chunk);
        self.current = Some(chunk);
        self.cursor = chunk + 1;
        Some(chunk)
    }

    /// Replaces `batch` with the entries of `chunk`. The chunk reuses the memory of `batch`.
    pub(super) fn take_into(&mut self, chunk: usize, batch: &mut Vec<Entry<T>>) {
        batch.clear();
        std::mem::swap(batch, &mut self.chunks[chunk]);
        self.len -= batch.len();
    }

    pub(super) fn close(&mut self, chunk: usize) {
        self.current = None;
        if self.chunks[chunk].is_empty() {
            self.chunks[chunk] = Vec::new();
        } else {
            self.waiting.insert(chunk);
        }
    }

    pub(super) fn remove(&mut self, chunk: usize) -> Vec<Entry<T>> {
        self.waiting.remove(&chunk);
        let entries = self.chunks.get_mut(chunk).map(std::mem::take);
        let entries = entries.unwrap_or_default();
        self.len -= entries.len();
        entries
    }

    pub(super) fn waiting_chunks(&self) -> Vec<usize> {
        self.waiting.iter().copied().collect()
    }
}
