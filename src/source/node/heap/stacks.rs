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
use crate::probe::sampled::Stack;
use crate::source::node::frames::{Frame, is_of_a_library};

/// A stack keeps this many callers of its own frame, as those of the other runtimes do.
const CALLERS: usize = 4;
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

    fn stack_of(&mut self, mut frames: Vec<Frame>) -> Arc<Stack> {
        let is_in_a_package =
            |frame: &Frame| is_of_a_library(&frame.file) && !frame.file.starts_with("node:");
        let is_own = |frame: &Frame| !frame.file.is_empty() && !is_of_a_library(&frame.file);
        let own = frames
            .iter()
            .position(is_own)
            .or(frames.iter().position(is_in_a_package));
        if !self.keeps_whole_stacks {
            frames.truncate(own.unwrap_or(CALLERS) + CALLERS + 1);
        }
        let heap = &mut self.heap;
        let texts = frames
            .iter()
            .map(|frame| heap.frames.text(&heap.process, &frame.joined()));
        let new = |frames: &Vec<Arc<str>>| {
            let own_frame = own.map(|at| at as u32);
            Arc::new(Stack {
                frames: frames.clone(),
                own_frame,
                maker_frame: own_frame,
            })
        };
        self.by_frames
            .entry(texts.collect())
            .or_insert_with_key(new)
            .clone()
    }
}
