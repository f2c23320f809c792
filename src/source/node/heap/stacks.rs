//! Reads the stacks of samples from their addresses in code, while that code is still in its place.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::NodeHeap;
use super::code::Code;
use super::lines::calls_of;
use super::memory::Memory;
use super::roots::find_scripts;
use crate::agent::node::entry::landmark;
use crate::model::Samples;
use crate::probe::sampled::{Author, Stack, StackBuilder};
use crate::source::node::frames::Frame;
use crate::terms::javascript::is_of_a_library;

const MAX_STACKS: usize = 50_000;

pub(in crate::source::node) struct Stacks {
    heap: NodeHeap,
    keeps_whole_stacks: bool,
    /// The keys are code stacks, which were read after this many major collections.
    read: (u64, FxHashMap<Vec<u64>, Arc<Stack>>),
    /// These were read before the major collections that came last.
    earlier: FxHashMap<Vec<u64>, Arc<Stack>>,
    /// Many code stacks have the same frames, and must count together.
    by_frames: FxHashMap<Vec<Arc<str>>, Arc<Stack>>,
}

impl Stacks {
    pub(super) fn new(heap: NodeHeap, keeps_whole_stacks: bool) -> Self {
        Self {
            heap,
            keeps_whole_stacks,
            read: Default::default(),
            earlier: FxHashMap::default(),
            by_frames: FxHashMap::default(),
        }
    }

    /// A major collection seldom moves code. So a code stack that was not read in time counts as
    /// the one with all the same addresses that was read just before or just after.
    pub(in crate::source::node) fn of(&self, words: &[u64]) -> Option<Arc<Stack>> {
        self.read.1.get(words).or(self.earlier.get(words)).cloned()
    }

    /// Reads the code stacks that were taken after `majors` major collections, unless another has run.
    pub(in crate::source::node) fn read<'a>(
        &mut self,
        landmarks: &Samples,
        majors: u64,
        code_stacks: impl Iterator<Item = &'a [u64]>,
    ) {
        if self.read.0 != majors || self.read.1.len() > MAX_STACKS {
            let latest = std::mem::replace(&mut self.read, (majors, FxHashMap::default())).1;
            if !latest.is_empty() {
                self.earlier = latest;
            }
            self.by_frames
                .retain(|_, stack| Arc::strong_count(stack) > 1);
        }
        let mut unread =
            Vec::from_iter(code_stacks.filter(|&words| !self.read.1.contains_key(words)));
        unread.sort_unstable();
        unread.dedup();
        if unread.is_empty() {
            return;
        }
        for (words, frames) in unread
            .iter()
            .zip(self.decode(landmarks, majors, &unread).unwrap_or_default())
        {
            let stack = self.stack_of(frames);
            self.read.1.insert(words.to_vec(), stack);
        }
    }

    fn decode(
        &mut self,
        landmarks: &Samples,
        majors: u64,
        code_stacks: &[&[u64]],
    ) -> Option<Vec<Vec<Frame>>> {
        let heap = &mut self.heap;
        let version = landmarks.landmarks(landmark::VERSION).next()?;
        let constants = (*heap.constants).as_ref()?;
        let sizes = super::bytecode_sizes(&heap.bytecode_sizes, &heap.process, constants);
        let mut memory = Memory::new(&heap.memory, landmarks, version)?;
        let scripts = memory
            .between_collections(|memory| find_scripts(memory, constants))
            .ok()??;
        memory.cache.drop_guard();
        let mut code = Code::new(&mut memory, constants, sizes, version, &scripts);
        let mut known = FxHashMap::default();
        let frames_of = |words: &&[u64]| {
            let calls = calls_of(
                words,
                &mut known,
                &mut heap.script_lines,
                &mut code,
                constants,
            );
            calls.flatten().collect()
        };
        let stacks = code_stacks.iter().map(frames_of).collect();
        if !memory.has_had_majors(Some(majors)) {
            heap.script_lines.forget();
            return None;
        }
        Some(stacks)
    }

    fn stack_of(&mut self, frames: Vec<Frame>) -> Arc<Stack> {
        let mut builder = StackBuilder::new(self.keeps_whole_stacks);
        for frame in frames {
            let author = match &*frame.file {
                file if file.is_empty() || file.starts_with("node:") => Author::Runtime,
                file if is_of_a_library(file) => Author::Library,
                _ => Author::Program,
            };
            builder.push(frame, author);
        }
        let heap = &mut self.heap;
        let stack = builder.finish(|frame| heap.frames.text(&heap.process, &frame.joined()));
        let known = self.by_frames.entry(stack.frames.clone());
        known.or_insert_with(|| Arc::new(stack)).clone()
    }
}
