//! Finds the local variables of threads, generators and coroutines.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::memory::Memory;
use super::naming::{COROUTINE, INNERMOST};
use super::objects::Objects;
use super::types::Kind;
use crate::layouts::cpython::{FRAME_TAGS, LAST_PYTHON_OWNER};
use crate::walk::{FieldId, Reference};

/// These bits of a code's flags mark a generator, a coroutine and an asynchronous generator.
const CAN_BE_SUSPENDED: i32 = 0x20 | 0x80 | 0x200;
/// These bound the loops over what may be garbage.
const MAX_STACK_SIZE: i32 = 4096;
const MAX_FRAMES: usize = 4096;
/// A thread runs on while its frames are read, so they are read until two readings agree.
const READINGS: usize = 12;
/// A thread's state is at least this long in each version.
const THREAD_STATE_WORDS: u64 = 32;
/// From 3.11 on a frame begins with this many pointers. All but its caller are objects.
const FRAME_POINTERS: usize = 7;
/// The frame of a frame object that has outlived its call lies within this many bytes of its start.
const FRAME_OBJECT_BYTES: u64 = 128;

pub(super) struct Code {
    pub function: String,
    /// The free variables come last.
    pub locals: Vec<String>,
    stack_size: u64,
    can_be_suspended: bool,
}

#[derive(Default)]
pub(super) struct Codes {
    known: FxHashMap<u64, Rc<Code>>,
    /// The key is a code and the level of its locals.
    fields: FxHashMap<(u64, u8), Rc<[FieldId]>>,
}

impl Codes {
    /// The object at `pointer` must have been found to be code.
    pub(super) fn at(&mut self, memory: &mut Memory, pointer: u64) -> Option<Rc<Code>> {
        if let Some(known) = self.known.get(&pointer) {
            return Some(known.clone());
        }
        let layout = memory.layout;
        let function = memory.field(pointer, layout.code_function);
        let mut locals = Vec::new();
        let tuples = [
            Some(layout.code_local_names),
            layout.code_cell_names,
            layout.code_free_names,
        ];
        for offset in tuples.into_iter().flatten() {
            let tuple = memory.field(pointer, offset);
            let names = memory.items(tuple).into_iter();
            locals.extend(names.map(|name| memory.text(name).unwrap_or_default()));
        }
        let code = Rc::new(Code {
            function: memory.text(function)?,
            locals,
            stack_size: memory
                .int(pointer, layout.code_stack_size)
                .clamp(0, MAX_STACK_SIZE) as u64,
            can_be_suspended: memory.int(pointer, layout.code_flags) & CAN_BE_SUSPENDED != 0,
        });
        self.known.insert(pointer, code.clone());
        Some(code)
    }
}

#[derive(Clone)]
struct Frame {
    start: u64,
    code_pointer: u64,
    code: Rc<Code>,
}

impl Objects<'_> {
    fn frame_at(&mut self, start: u64) -> Option<Frame> {
        let code_pointer =
            self.memory.field(start, self.memory.layout.frame_code) & !(FRAME_TAGS as u64);
        if !self.codes.known.contains_key(&code_pointer) {
            // The code of a frozen module can be static.
            self.type_of(code_pointer)
                .filter(|class| class.kind == Kind::Code)?;
        }
        let code = self.codes.at(&mut self.memory, code_pointer)?;
        (start >> 47 == 0).then_some(Frame {
            start,
            code_pointer,
            code,
        })
    }

    /// Returns the slot after the last local, where the frame's stack of values begins.
    fn add_locals(&mut self, frame: &Frame, level: u8, out: &mut Vec<Reference>) -> u64 {
        let Code {
            function, locals, ..
        } = &*frame.code;
        let fields = self
            .codes
            .fields
            .entry((frame.code_pointer, level))
            .or_insert_with(|| {
                locals
                    .iter()
                    .map(|name| self.naming.local(name, function, level))
                    .collect()
            });
        let mut slot = frame.start + self.memory.layout.frame_locals as u64;
        for &field in fields.iter() {
            self.memory.follow(slot, field, out);
            slot += 8;
        }
        slot
    }

    /// Adds all that a frame holds while it does not run.
    fn scan_stopped_frame(&mut self, frame: &Frame, out: &mut Vec<Reference>) {
        let layout = self.memory.layout;
        let stack = self.add_locals(frame, COROUTINE, out);
        let locals = frame.start + layout.frame_locals as u64;
        let count =
            |memory: &mut Memory| 8 * memory.int(frame.start, layout.frame_top).max(0) as u64;
        let top = match layout.minor {
            10 => stack + count(&mut self.memory),
            11..=13 => locals + count(&mut self.memory),
            _ => self.memory.field(frame.start, layout.frame_top),
        };
        let fields = self.naming.fields;
        for slot in (stack..top.min(stack + 8 * frame.code.stack_size)).step_by(8) {
            self.memory.follow(slot, fields.awaited, out);
        }
        let pointers = (0..8 * FRAME_POINTERS).step_by(8);
        for offset in pointers.filter(|&offset| layout.minor > 10 && offset != layout.frame_caller)
        {
            self.memory
                .follow(frame.start + offset as u64, fields.internal, out);
        }
    }

    /// Returns the bytes that the generator's frame has beyond the size of its type.
    pub(super) fn scan_generator(&mut self, pointer: u64, out: &mut Vec<Reference>) -> u64 {
        let layout = self.memory.layout;
        let Some((state, frame)) = layout.generator_state.zip(layout.generator_frame) else {
            return 0;
        };
        let Some(frame) = self.frame_at(pointer + frame as u64) else {
            return 0;
        };
        // A generator that has ended leaves stale pointers in its frame.
        if self.memory.byte(pointer, state) as i8 <= 0 {
            self.scan_stopped_frame(&frame, out);
        }
        let slots = frame.code.locals.len() as u64 + frame.code.stack_size;
        (layout.frame_locals as u64 + 8 * slots).next_multiple_of(16)
    }

    pub(super) fn scan_frame_object(&mut self, pointer: u64, out: &mut Vec<Reference>) {
        let start = match self.memory.layout.frame_object_frame {
            Some(offset) => self.memory.field(pointer, offset),
            None => pointer,
        };
        if start.wrapping_sub(pointer) < FRAME_OBJECT_BYTES
            && let Some(frame) = self.frame_at(start)
        {
            self.scan_stopped_frame(&frame, out);
        }
    }

    /// Returns the frames of a thread, the innermost first, or `None` if they changed meanwhile.
    fn read_stack(&mut self, thread: u64) -> Option<Vec<Frame>> {
        self.memory.cache.forget();
        let layout = self.memory.layout;
        let holder =
            (layout.thread_c_frame).map_or(thread, |offset| self.memory.field(thread, offset));
        let mut start = self.memory.field(holder, layout.current_frame);
        let mut frames = Vec::new();
        for _ in 0..MAX_FRAMES {
            if start == 0 {
                break;
            }
            let is_of_c = |offset| self.memory.byte(start, offset) > LAST_PYTHON_OWNER;
            if !layout.frame_owner.is_some_and(is_of_c) {
                frames.push(self.frame_at(start)?);
            }
            start = self.memory.field(start, layout.frame_caller);
        }
        // A generator that has just yielded has no caller.
        let is_cut = frames
            .last()
            .is_some_and(|frame| frame.code.can_be_suspended);
        (!is_cut).then_some(frames)
    }

    fn settled_stack(&mut self, thread: u64) -> Vec<Frame> {
        let outermost = |frames: &[Frame]| frames.last().map(|frame| frame.start);
        let mut earlier: Option<Vec<Frame>> = None;
        for _ in 0..READINGS {
            match self.read_stack(thread) {
                Some(frames) if earlier.as_deref().map(outermost) == Some(outermost(&frames)) => {
                    return frames;
                }
                Some(frames) => earlier = Some(frames),
                None => {}
            }
        }
        earlier.unwrap_or_default()
    }

    /// What an outer frame holds outlives the inner frames, so the outer frame names it.
    pub(super) fn add_thread(&mut self, thread: u64, roots: &mut Vec<Reference>) {
        let fields = self.naming.fields;
        let mut level = 0;
        for frame in self.settled_stack(thread).iter().rev() {
            if frame.code.can_be_suspended {
                level = level.max(COROUTINE + 1);
            }
            let stack = self.add_locals(frame, level, roots);
            for index in 0..frame.code.stack_size {
                self.memory
                    .follow(stack + 8 * index, fields.temporary, roots);
            }
            if ![COROUTINE - 1, INNERMOST - 1].contains(&level) {
                level += 1;
            }
        }
        for index in 0..THREAD_STATE_WORDS {
            self.memory
                .follow(thread.wrapping_add(8 * index), fields.thread, roots);
        }
    }
}
