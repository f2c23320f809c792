//! Keeps the places in code of the latest samples, until a major collection moves that code.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashSet;

const MAX_SAMPLES: usize = 32_768;
/// The stacks together have at most this many words.
const MAX_WORDS: usize = 256 << 10;

/// See [`CODE_FRAME_WORDS`](super::entry::CODE_FRAME_WORDS) for its layout.
pub(super) type CodeStack = Arc<[u64]>;

#[derive(Default)]
pub(super) struct CodeStacks {
    /// V8 numbers its samples from 1, and this is the number of the latest.
    last_id: u64,
    /// Each sample comes with its size, and the latest is the first.
    samples: VecDeque<(u64, CodeStack)>,
    known: FxHashSet<CodeStack>,
    words: usize,
}

impl CodeStacks {
    pub(super) fn add(&mut self, size: u64, frames: &[u64]) -> CodeStack {
        if self.words > MAX_WORDS {
            self.forget();
        }
        let stack = self.known.get(frames).cloned().unwrap_or_else(|| {
            let stack = CodeStack::from(frames);
            self.words += frames.len();
            self.known.insert(stack.clone());
            stack
        });
        self.last_id += 1;
        self.samples.truncate(MAX_SAMPLES - 1);
        self.samples.push_front((size, stack.clone()));
        stack
    }

    pub(super) fn forget(&mut self) {
        *self = Self {
            last_id: self.last_id,
            ..Self::default()
        };
    }

    /// The size checks that the samples have been counted as V8 counts them.
    pub(super) fn of(&self, id: u64, size: u64) -> Option<CodeStack> {
        let (own_size, stack) = self.samples.get(self.last_id.checked_sub(id)? as usize)?;
        (*own_size == size).then(|| stack.clone())
    }
}
