//! Turns the stack of an allocating thread into text, which equal stacks share.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::vm::{Frame, Gil, Interpreter};
use crate::agent::frames::{MAX_STACK_DEPTH, stack_builder};
use crate::probe::sampled::Author;
use crate::probe::sampled::Stack;

const FIRST_SWEEP: usize = 4096;
const MAX_AUTHORS: usize = 16_384;
/// These functions fill an object that their caller makes.
const CONSTRUCTORS: [&str; 5] = [
    "__init__",
    "__post_init__",
    "<listcomp>",
    "<dictcomp>",
    "<setcomp>",
];

#[derive(Default)]
pub(super) struct Stacks {
    /// The keys are the ids of functions, then those with a line, and then the addresses of frames.
    authors: FxHashMap<[u64; 2], Author>,
    frames: FxHashMap<([u64; 2], i32), Arc<str>>,
    stacks: FxHashMap<Vec<usize>, Arc<Stack>>,
    /// This many stacks were left when the unused ones were last dropped.
    in_use: usize,
}

impl Stacks {
    pub(super) fn of_this_thread(
        &mut self,
        gil: Gil,
        interpreter: &Interpreter,
    ) -> Option<Arc<Stack>> {
        if self.stacks.len() >= FIRST_SWEEP.max(2 * self.in_use) {
            self.stacks.retain(|_, stack| Arc::strong_count(stack) > 1);
            self.frames.retain(|_, frame| Arc::strong_count(frame) > 1);
            self.in_use = self.stacks.len();
        }
        if self.authors.len() >= MAX_AUTHORS {
            self.authors.clear();
        }
        let mut builder = stack_builder();
        let frames = interpreter
            .stack(gil)
            .skip_while(|frame| !frame.has_begun());
        for frame in frames.take(MAX_STACK_DEPTH) {
            let id = frame.function_id();
            builder.push(
                (frame, id),
                *self.authors.entry(id).or_insert_with(|| author_of(frame)),
            );
            if builder.is_complete() {
                break;
            }
        }
        let stack = builder.finish(|(frame, id)| {
            let line = frame.line();
            let text = || {
                let function = frame.function().unwrap_or_default();
                let path = frame.file().unwrap_or_default();
                format!("{function}({}:{line})", shorten(&path).0).into()
            };
            self.frames.entry((id, line)).or_insert_with(text).clone()
        });
        stack.frames.first()?;
        let key = stack
            .frames
            .iter()
            .map(|frame| frame.as_ptr().addr())
            .collect();
        Some(
            self.stacks
                .entry(key)
                .or_insert_with(|| Arc::new(stack))
                .clone(),
        )
    }
}

fn author_of(frame: Frame) -> Author {
    let author = frame
        .file()
        .map_or(Author::Runtime, |path| shorten(&path).1);
    let fills = |name: String| CONSTRUCTORS.iter().any(|end| name.ends_with(end));
    if author == Author::Program && frame.function().is_some_and(fills) {
        return Author::Constructor;
    }
    author
}

/// Returns the end of a path that identifies the file, and whose code that is.
fn shorten(path: &str) -> (&str, Author) {
    if let Some((_, package)) = path.rsplit_once("-packages/") {
        return (package, Author::Library);
    }
    let library = ["/lib/python3.", "/lib64/python3."]
        .iter()
        .find_map(|folder| path.rsplit_once(folder));
    if let Some((_, module)) = library.and_then(|(_, rest)| rest.split_once('/')) {
        return (module, Author::Runtime);
    }
    let start = path.rmatch_indices('/').nth(1).map_or(0, |(at, _)| at + 1);
    let end = &path[start..];
    // pip puts the launchers of servers in `bin`, and dataclasses compile their methods from strings.
    let author = if path.starts_with("<frozen ") {
        Author::Runtime
    } else if path == "<string>" || end.starts_with("bin/") && !end.ends_with(".py") {
        Author::Library
    } else {
        Author::Program
    };
    (end, author)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_files_of_the_application_are_its_own() {
        for (path, end, author) in [
            (
                "/srv/shop/orders/views.py",
                "orders/views.py",
                Author::Program,
            ),
            (
                "/v/lib/python3.12/site-packages/pandas/io.py",
                "pandas/io.py",
                Author::Library,
            ),
            (
                "/usr/lib/python3/dist-packages/yaml/x.py",
                "yaml/x.py",
                Author::Library,
            ),
            ("/v/bin/gunicorn", "bin/gunicorn", Author::Library),
            (
                "/usr/lib/python3.12/json/decoder.py",
                "json/decoder.py",
                Author::Runtime,
            ),
        ] {
            assert_eq!(shorten(path), (end, author));
        }
    }
}
