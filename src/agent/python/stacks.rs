//! Turns the stack of an allocating thread into text, which equal stacks share.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::vm::{Gil, Interpreter};
use crate::agent::limits::{CALLERS, MAX_STACK_DEPTH};
use crate::probe::sampled::Stack;

const FIRST_SWEEP: usize = 4096;

#[derive(Default)]
pub(super) struct Stacks {
    frames: HashSet<Arc<str>>,
    stacks: HashMap<Vec<Arc<str>>, Arc<Stack>>,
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
            self.frames.retain(|frame| Arc::strong_count(frame) > 1);
            self.in_use = self.stacks.len();
        }
        let mut frames = Vec::new();
        let mut own_frame = None;
        for (function, path, line) in interpreter
            .stack(gil)
            .take(MAX_STACK_DEPTH)
            .filter_map(|frame| frame.place())
        {
            let (file, is_own) = shorten(&path);
            own_frame = own_frame.or(is_own.then_some(frames.len() as u32));
            let text = format!("{function}({file}:{line})");
            let frame = self
                .frames
                .get(&*text)
                .cloned()
                .unwrap_or_else(|| text.into());
            self.frames.insert(frame.clone());
            frames.push(frame);
            if own_frame.is_some_and(|own| frames.len() > own as usize + CALLERS) {
                break;
            }
        }
        frames.first()?;
        let new = |frames: &Vec<_>| {
            Arc::new(Stack {
                frames: frames.clone(),
                own_frame,
            })
        };
        Some(self.stacks.entry(frames).or_insert_with_key(new).clone())
    }
}

/// Returns the end of a path that identifies the file, and whether the file is outside the standard
/// library.
fn shorten(path: &str) -> (&str, bool) {
    if let Some((_, package)) = path.rsplit_once("-packages/") {
        return (package, true);
    }
    let library = ["/lib/python3.", "/lib64/python3."]
        .iter()
        .find_map(|folder| path.rsplit_once(folder));
    match library.and_then(|(_, rest)| rest.split_once('/')) {
        Some((_, module)) => (module, false),
        None => {
            let start = path.rmatch_indices('/').nth(1).map_or(0, |(at, _)| at + 1);
            (&path[start..], !path.starts_with("<frozen "))
        }
    }
}
