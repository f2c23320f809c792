//! Decides which frame of a stack is the program's own, and how many frames are kept.

use std::sync::Arc;

use super::Stack;

/// A stack keeps this many callers of its own frame.
const CALLERS: usize = 4;

/// Says whose code a frame runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Author {
    Runtime,
    Library,
    /// The code is the program's, and what it allocates belongs to the object that it fills.
    Constructor,
    Program,
}

/// Takes the frames of a stack, the innermost first.
pub(crate) struct StackBuilder<F> {
    frames: Vec<F>,
    /// These are the first frames of a library, of the program, and of the program outside its
    /// constructors.
    library: Option<usize>,
    own: Option<usize>,
    maker: Option<usize>,
    is_whole: bool,
}

impl<F> StackBuilder<F> {
    pub(crate) fn new(is_whole: bool) -> Self {
        Self {
            frames: Vec::new(),
            library: None,
            own: None,
            maker: None,
            is_whole,
        }
    }

    pub(crate) fn push(&mut self, frame: F, author: Author) {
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
    pub(crate) fn is_complete(&self) -> bool {
        !self.is_whole
            && self
                .own
                .is_some_and(|own| self.frames.len() > own + CALLERS)
    }

    /// A program can be installed as a library is. So without a frame of the program, the first of
    /// a library counts as its own.
    pub(crate) fn finish(mut self, text: impl FnMut(F) -> Arc<str>) -> Stack {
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
        let mut builder = StackBuilder::new(false);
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
