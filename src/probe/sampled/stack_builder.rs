//! Decides which frame of a stack is the program's own, and how many frames are kept.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::probe::sampled::Stack;

/// The program's own code is looked for among this many frames. That gets through an ORM.
pub(super) const MAX_STACK_DEPTH: usize = 96;
/// A stack keeps this many callers of its own frame.
const CALLERS: usize = 4;

/// A monitor that has its own rule for the own frame needs all frames.
static KEEPS_WHOLE_STACKS: AtomicBool = AtomicBool::new(false);

pub(super) fn keep_whole_stacks(is_wanted: bool) {
    KEEPS_WHOLE_STACKS.store(is_wanted, Ordering::Relaxed);
}

/// Says whose code a frame runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Author {
    Runtime,
    Library,
    /// The code is the program's, and what it allocates belongs to the object that it fills.
    Constructor,
    Program,
}

/// Takes the frames of a stack, the innermost first.
pub(super) struct StackBuilder<F> {
    frames: Vec<F>,
    /// These are the first frames of a library, of the program, and of the program outside its
    /// constructors.
    library: Option<usize>,
    own: Option<usize>,
    maker: Option<usize>,
    is_whole: bool,
}

impl<F> StackBuilder<F> {
    pub(super) fn new() -> Self {
        Self {
            frames: Vec::new(),
            library: None,
            own: None,
            maker: None,
            is_whole: KEEPS_WHOLE_STACKS.load(Ordering::Relaxed),
        }
    }

    pub(super) fn push(&mut self, frame: F, author: Author) {
        let here = Some(self.frames.len());
        match author {
            Author::Runtime => {}
            Author::Library => self.library = self.library.or(here),
            Author::Constructor => self.own = self.own.or(here),
            Author::Program => {
                self.own = self.own.or(here);
                self.maker = self.maker.or(here);
            }
        }
        self.frames.push(frame);
    }

    /// Returns whether more frames would add nothing.
    pub(super) fn is_complete(&self) -> bool {
        !self.is_whole
            && self
                .own
                .is_some_and(|own| self.frames.len() > own + CALLERS)
    }

    /// A program can be installed as a library is. So without a frame of the program, the first of
    /// a library counts as its own.
    pub(super) fn finish(mut self, text: impl FnMut(F) -> Arc<str>) -> Stack {
        let own = self.own.or(self.library);
        if !self.is_whole {
            self.frames.truncate(own.unwrap_or(CALLERS) + CALLERS + 1);
        }
        Stack {
            frames: self.frames.into_iter().map(text).collect(),
            own_frame: own.map(|at| at as u32),
            maker_frame: self.maker.or(own).map(|at| at as u32),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Author::*;
    use super::*;

    /// Returns how many frames are kept, the own frame, and the maker's.
    fn built(authors: &[Author]) -> (usize, Option<u32>, Option<u32>) {
        let mut builder = StackBuilder::new();
        for &author in authors.iter().chain(&[Runtime; 20]) {
            if !builder.is_complete() {
                builder.push((), author);
            }
        }
        let stack = builder.finish(|()| "frame".into());
        (stack.frames.len(), stack.own_frame, stack.maker_frame)
    }

    #[test]
    fn libraries_are_passed_over_unless_there_is_nothing_else() {
        let through_an_orm = [&[Runtime][..], &[Library; 40], &[Constructor, Program]].concat();
        assert_eq!(built(&through_an_orm), (46, Some(41), Some(42)));
        assert_eq!(built(&[Runtime, Library, Library]), (6, Some(1), Some(1)));
        assert_eq!(built(&[]), (9, None, None));
    }
}
