//! Gives samples their lines, where V8's profiler has given them only their functions.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::code::{Call, Code};
use super::constants::Constants;
use super::sources::source_of;
use crate::agent::node::entry::{CODE_FRAME_WORDS, landmark};
use crate::layouts::v8::{Words, small_integer};
use crate::model::{Samples, Site};
use crate::source::node::frames::Frame;

/// These are indices of words in a script.
const FIRST_LINE: u64 = 3;
const ID: u64 = 8;
/// Beyond this many lines, those of all scripts are forgotten and read again.
const MAX_LINES: usize = 4 << 20;

/// Holds what stays from one walk to the next.
#[derive(Default)]
pub(super) struct Lines {
    profiler_run: Option<u64>,
    /// The key is the id of a sample. A major collection voids its code stack, but not this.
    of_samples: FxHashMap<u64, Option<Arc<Site>>>,
}

/// Maps the id of a script to the offsets at which its lines begin.
#[derive(Default)]
pub(super) struct ScriptLines(FxHashMap<u64, Vec<u32>>);

/// Maps the words of a frame and its depth in V8's runtime to its calls.
type KnownFrames = FxHashMap<([u64; CODE_FRAME_WORDS], u64), Option<Vec<Frame>>>;

impl Lines {
    /// Forgets the samples that have died. Returns whether any other has yet to get its line.
    pub(super) fn update(&mut self, samples: &Samples) -> bool {
        let Some(run) = samples
            .landmarks(landmark::PROFILER_RUN)
            .next()
            .filter(|_| !samples.objects.is_empty())
        else {
            return false;
        };
        let mut known = std::mem::take(&mut self.of_samples);
        if self.profiler_run.replace(run) == Some(run) {
            let alive = samples
                .objects
                .iter()
                .filter_map(|sample| known.remove_entry(&sample.handle));
            self.of_samples = alive.collect();
        }
        (samples.objects.iter()).any(|sample| {
            sample.code_stack.is_some() && !self.of_samples.contains_key(&sample.handle)
        })
    }

    /// `is_sound` says afterwards whether the code has stayed where it was.
    pub(super) fn learn(
        &mut self,
        scripts: &mut ScriptLines,
        code: &mut Code,
        constants: &Constants,
        samples: &Samples,
        is_sound: impl FnOnce(&mut Code) -> bool,
    ) {
        let mut of_frames = FxHashMap::default();
        let mut of_stacks = FxHashMap::default();
        let mut learnt = Vec::new();
        for sample in &samples.objects {
            let words = sample
                .code_stack
                .and_then(|at| samples.code_stacks.get(at as usize));
            let Some((words, stack)) = words
                .zip(samples.stacks.get(sample.stack as usize))
                .filter(|_| !self.of_samples.contains_key(&sample.handle))
            else {
                continue;
            };
            let exact = of_stacks
                .entry((sample.code_stack, sample.stack))
                .or_insert_with(|| {
                    let frames = calls_of(words, &mut of_frames, scripts, code, constants);
                    with_lines(stack, frames).map(Arc::new)
                });
            learnt.push((sample.handle, exact.clone()));
        }
        if is_sound(code) {
            self.of_samples.extend(learnt);
        } else {
            scripts.forget();
        }
    }

    pub(super) fn of(&self, sample: u64) -> Option<Arc<Site>> {
        self.of_samples.get(&sample)?.clone()
    }
}

/// Returns the calls of each frame of a code stack that is not V8's own.
pub(super) fn calls_of(
    words: &[u64],
    known: &mut KnownFrames,
    scripts: &mut ScriptLines,
    code: &mut Code,
    constants: &Constants,
) -> std::vec::IntoIter<Vec<Frame>> {
    let (&depth, words) = words.split_first().unwrap_or((&0, &[]));
    let frames = words.as_chunks::<CODE_FRAME_WORDS>().0.iter().enumerate();
    let frames = frames.filter_map(|(at, &words)| {
        let depth = if at == 0 { depth } else { 0 };
        let decode = || {
            let calls = code.calls(words, depth)?.into_iter();
            calls
                .map(|call| scripts.frame_of(call, code, constants))
                .collect()
        };
        known.entry((words, depth)).or_insert_with(decode).clone()
    });
    Vec::from_iter(frames).into_iter()
}

impl ScriptLines {
    pub(super) fn forget(&mut self) {
        self.0.clear();
    }

    fn frame_of(
        &mut self,
        (function, offset): Call,
        code: &mut Code,
        constants: &Constants,
    ) -> Option<Frame> {
        let memory = &mut *code.memory;
        let script = memory.script_of(constants, function)?;
        let mut frame = Frame {
            name: memory
                .function_name(&constants.layout, function)
                .unwrap_or_default(),
            file: memory.name_of_script(script)?,
            ..Frame::default()
        };
        let first_line = small_integer(memory.word(script, FIRST_LINE)?) as u32;
        let id = memory.word(script, ID)?;
        if !self.0.contains_key(&id) && self.0.values().map(Vec::len).sum::<usize>() > MAX_LINES {
            self.forget();
        }
        let starts = self.0.entry(id).or_insert_with(|| {
            let source = source_of(memory, script);
            memory.cache.drop_guard();
            line_starts(&source)
        });
        let line = offset.and_then(|offset| {
            starts
                .partition_point(|&start| start <= offset)
                .checked_sub(1)
        });
        // The last start is the end of the source.
        if let Some((line, offset)) = line.filter(|&line| line + 1 < starts.len()).zip(offset) {
            frame.line = first_line.wrapping_add(line as u32 + 1);
            frame.column = offset - starts[line] + 1;
            frame.is_exact = true;
        }
        Some(frame)
    }
}

/// `source` has one byte for each character.
fn line_starts(source: &[u8]) -> Vec<u32> {
    let ends_line = |&at: &usize| {
        source[at] == b'\n' || source[at] == b'\r' && source.get(at + 1) != Some(&b'\n')
    };
    let later = (0..source.len()).filter(ends_line).map(|at| at + 1);
    let starts = [0].into_iter().chain(later).chain([source.len()]);
    starts.map(|at| at as u32).collect()
}

/// Puts the calls of each decoded frame in the place of the frame that V8's profiler has, for as long
/// as both name the same functions. Returns `None` unless the own frame gets its line.
fn with_lines(stack: &Site, decoded: impl Iterator<Item = Vec<Frame>>) -> Option<Site> {
    let mut decoded = Some(decoded);
    let mut frames = Vec::new();
    let mut own = None;
    for (at, text) in stack.frames.iter().enumerate() {
        let frame = Frame::parse(text)?;
        let calls = match &mut decoded {
            Some(rest) if !frame.file.is_empty() => {
                let is_same = |calls: &Vec<Frame>| {
                    calls
                        .last()
                        .is_some_and(|call| call.is_in_function_of(&frame))
                };
                let calls = rest.next().filter(is_same);
                decoded = decoded.filter(|_| calls.is_some());
                calls
            }
            _ => None,
        };
        frames.extend(
            calls
                .filter(|calls| calls.iter().all(|call| call.is_exact))
                .unwrap_or_else(|| vec![frame]),
        );
        if stack.own_frame == Some(at as u32) {
            own = Some(
                frames
                    .iter()
                    .position(Frame::is_of_the_program)
                    .unwrap_or(frames.len() - 1),
            );
        }
    }
    let own = own.filter(|&own| frames[own].is_exact)?;
    Some(Site {
        frames: frames.iter().map(Frame::joined).collect(),
        own_frame: Some(own as u32),
        ..Site::default()
    })
}
