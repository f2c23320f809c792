//! Reads the frames of running threads in place. CPython's API would allocate an object for each.

use std::ffi::{CStr, c_char, c_int};

use super::api::Raw;
use super::gil::Gil;
use super::memory::{read, word};
use super::object::Object;
use crate::layouts::cpython::{FRAME_TAGS, LAST_PYTHON_OWNER, OBJECT_MEMBERS, SHARED};

const INSTRUCTION_BYTES: c_int = 2;

/// Holds the offsets of a code object's fields, as its type lists them.
pub(super) struct CodeLayout {
    file: usize,
    name: usize,
    local_count: usize,
    pub objects: Vec<usize>,
}

struct Member<'a> {
    name: &'a CStr,
    kind: c_int,
    offset: usize,
}

impl CodeLayout {
    pub(super) fn find(gil: Gil) -> Option<Self> {
        // SAFETY: a type's members are a static table, which ends in a null name.
        let members: Vec<Member> = unsafe {
            let entries =
                (word(gil.PyCode_Type + SHARED.type_members)..).step_by(SHARED.member_size);
            let member = |entry| Member {
                name: CStr::from_ptr(word(entry) as *const c_char),
                kind: read(entry + SHARED.member_kind),
                offset: word(entry + SHARED.member_offset),
            };
            entries
                .take_while(|&entry| word(entry) != 0)
                .map(member)
                .collect()
        };
        let offset = |name: &CStr| Some(members.iter().find(|member| member.name == name)?.offset);
        let objects = members
            .iter()
            .filter(|member| OBJECT_MEMBERS.contains(&member.kind));
        Some(Self {
            file: offset(c"co_filename")?,
            name: offset(c"co_qualname").or(offset(c"co_name"))?,
            local_count: offset(c"co_nlocals")?,
            objects: objects.map(|member| member.offset).collect(),
        })
    }

    /// Returns the frames of the thread with this state, the innermost first.
    pub(super) fn stack_of<'a>(
        &'a self,
        gil: Gil<'a>,
        thread: Raw,
    ) -> impl Iterator<Item = Frame<'a>> {
        // SAFETY: a thread changes its frames only while it holds the GIL.
        let follow =
            |from: Raw, offset: usize| Some(unsafe { word(from + offset) }).filter(|&to| to != 0);
        let holder = gil
            .layout
            .thread_c_frame
            .map_or(Some(thread), |offset| follow(thread, offset));
        let first = holder.and_then(|holder| follow(holder, gil.layout.current_frame));
        let frames =
            std::iter::successors(first, move |&frame| follow(frame, gil.layout.frame_caller));
        // SAFETY: each of them is linked into the stack of a live thread.
        frames.filter_map(move |raw| unsafe { self.frame(gil, raw) })
    }

    /// Returns `None` for a frame that the interpreter has added for itself.
    ///
    /// # Safety
    /// `raw` must be a frame in a thread's stack.
    unsafe fn frame<'a>(&'a self, gil: Gil<'a>, raw: Raw) -> Option<Frame<'a>> {
        // SAFETY: a frame of Python code is linked only while it holds its code.
        let code = unsafe {
            if gil
                .layout
                .frame_owner
                .is_some_and(|owner| read::<u8>(raw + owner) > LAST_PYTHON_OWNER)
            {
                return None;
            }
            Object::at(gil, word(raw + gil.layout.frame_code) & !FRAME_TAGS)?
        };
        (code.class().address() == gil.PyCode_Type).then_some(Frame {
            raw,
            code,
            layout: self,
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    raw: Raw,
    code: Object<'a>,
    layout: &'a CodeLayout,
}

impl<'a> Frame<'a> {
    pub(crate) fn function(self) -> Option<String> {
        self.member_of_code(self.layout.name)?.text()
    }

    pub(crate) fn file(self) -> Option<String> {
        self.member_of_code(self.layout.file)?.text()
    }

    /// Returns hashes of the file and of the function. The address of their code can go to other code.
    pub(crate) fn function_id(self) -> [u64; 2] {
        [self.layout.file, self.layout.name]
            .map(|offset| self.member_of_code(offset).map_or(0, Object::hash_of_text))
    }

    fn member_of_code(self, offset: usize) -> Option<Object<'a>> {
        // SAFETY: the type of code lists an object at each offset of the layout.
        unsafe { Object::at(self.code.gil, self.code.field(offset)) }
    }

    pub(crate) fn line(self) -> i32 {
        self.line_at(self.instruction_offset())
    }

    /// A negative offset gives the first line. An instruction with no line gives a negative number.
    fn line_at(self, offset: c_int) -> i32 {
        // SAFETY: the code is alive, and the call takes any offset.
        unsafe { (self.code.gil.PyCode_Addr2Line)(self.code.raw, offset) }
    }

    /// From 3.11 on, a function makes its cells and its own coroutine or generator before its first line.
    pub(crate) fn has_begun(self) -> bool {
        let offset = self.instruction_offset();
        let is_first = || offset <= 0 || self.line_at(offset - INSTRUCTION_BYTES) < 0;
        self.code.gil.version.minor == 10 || self.line_at(offset) > self.line_at(-1) || !is_first()
    }

    /// The result is negative before the first instruction, and in a trampoline of the interpreter.
    fn instruction_offset(self) -> c_int {
        let gil = self.code.gil;
        let code = self.code;
        let field = self.raw + gil.layout.frame_instruction;
        // SAFETY: these are fields of the frame and of its code.
        unsafe {
            if gil.version.minor == 10 {
                return read::<c_int>(field).wrapping_mul(INSTRUCTION_BYTES);
            }
            // The instructions follow the fixed fields of the code object.
            let offset = word(field).wrapping_sub(code.raw + code.class().basic_size());
            let length = code.field(SHARED.object_length) * INSTRUCTION_BYTES as usize;
            if offset < length { offset as c_int } else { -1 }
        }
    }

    pub(super) fn locals(self) -> impl Iterator<Item = Object<'a>> {
        let gil = self.code.gil;
        // 3.11.0 releases a frame's locals before it unlinks the frame.
        let is_sound = (gil.version.minor, gil.version.micro) != (11, 0);
        // SAFETY: this is a field of the code.
        let count = unsafe { read::<c_int>(self.code.raw + self.layout.local_count) };
        (0..if is_sound { count as usize } else { 0 }).filter_map(move |index| {
            // SAFETY: the frame has a place for each local, which is null or a reference.
            unsafe {
                let local = word(self.raw + gil.layout.frame_locals + index * 8);
                if local & FRAME_TAGS == 0 {
                    Object::at(gil, local)
                } else {
                    None
                }
            }
        })
    }
}
