//! The old space: objects stay put, and the gaps between them are reused.

use std::collections::VecDeque;
use std::ops::Range;

use super::memory::{Flag, Memory, Ref, WORD};

const PAGE_WORDS: u32 = 256 * 1024 / WORD;
/// An object up to this size gives up on a gap that is too small, which keeps promotion quick.
const SMALL_WORDS: u32 = 64;

pub(super) struct OldSpace {
    bounds: Range<u32>,
    /// Nothing at or above this has been handed out.
    top: u32,
    gaps: VecDeque<Range<u32>>,
    pub used_words: u32,
}

impl OldSpace {
    pub(super) fn new(bounds: Range<u32>) -> Self {
        Self {
            top: bounds.start,
            bounds,
            gaps: VecDeque::new(),
            used_words: 0,
        }
    }

    pub(super) fn filled(&self) -> Range<u32> {
        self.bounds.start..self.top
    }

    pub(super) fn pages(&self) -> u32 {
        (self.top - self.bounds.start).div_ceil(PAGE_WORDS)
    }

    pub(super) fn capacity_words(&self) -> u32 {
        (self.pages() * PAGE_WORDS).min(self.bounds.end - self.bounds.start)
    }

    pub(super) fn allocate(&mut self, memory: &Memory, words: u32) -> Option<Ref> {
        let fits = |gap: &Range<u32>| gap.end - gap.start >= words;
        while words <= SMALL_WORDS && self.gaps.front().is_some_and(|gap| !fits(gap)) {
            self.gaps.pop_front();
        }
        let object = if let Some(gap) = self.gaps.iter_mut().find(|gap| fits(gap)) {
            gap.start += words;
            memory.make_gap(gap.clone());
            gap.start - words
        } else if fits(&(self.top..self.bounds.end)) {
            self.top += words;
            self.top - words
        } else {
            return None;
        };
        self.used_words += words;
        Some(object)
    }

    /// Frees what is not marked, telling `dead` of each, and clears the marks of the rest.
    pub(super) fn sweep(&mut self, memory: &Memory, mut dead: impl FnMut(Ref)) {
        self.gaps.clear();
        let mut live_end = self.bounds.start;
        for (object, header) in memory.walk(self.filled()) {
            if header.has(Flag::Marked) {
                memory.lower(object, Flag::Marked);
                if live_end < object {
                    memory.make_gap(live_end..object);
                    self.gaps.push_back(live_end..object);
                }
                live_end = object + header.words();
            } else if !header.has(Flag::Gap) {
                dead(object);
                self.used_words -= header.words();
            }
        }
        self.top = live_end;
    }
}

pub(super) fn pages_of(words: u32) -> u32 {
    words.div_ceil(PAGE_WORDS)
}
