//! The frames of running threads, read in place: the API would allocate an object for each.

use std::ffi::{CStr, c_char, c_int};

use super::api::Raw;
use super::callbacks::Runtime;
use super::gil::Gil;
use super::memory::{read, word};
use super::object::{Object, Type};

/// The kinds of `PyMemberDef` that are objects.
const OBJECT_MEMBERS: [c_int; 2] = [6, 16];
/// From 3.14 on, a frame's reference with a low bit set is borrowed, or is no pointer.
const TAGS: usize = 3;

/// Where a code object has its fields, as its type lists them.
pub(super) struct CodeLayout {
    file: usize,
    name: usize,
    local_count: usize,
    pub objects: Vec<usize>,
}

impl CodeLayout {
    pub(super) fn find(gil: Gil) -> Option<Self> {
        // SAFETY: `tp_members` is a static table of name, kind and offset, which ends in a null name.
        let members: Vec<(&CStr, c_int, usize)> = unsafe {
            let table = (word(gil.PyCode_Type + 240)..).step_by(40).take_while(|&it| word(it) != 0);
            table
                .map(|it| (CStr::from_ptr(word(it) as *const c_char), read(it + 8), word(it + 16)))
                .collect()
        };
        let offset = |name: &CStr| members.iter().find(|it| it.0 == name).map(|it| it.2);
        Some(Self {
            file: offset(c"co_filename")?,
            name: offset(c"co_qualname").or(offset(c"co_name"))?,
            local_count: offset(c"co_nlocals")?,
            objects: members
                .iter()
                .filter(|it| OBJECT_MEMBERS.contains(&it.1))
                .map(|it| it.2)
                .collect(),
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    raw: Raw,
    code: Object,
    layout: &'a CodeLayout,
}

impl Runtime {
    /// Of this thread, the innermost first.
    pub(crate) fn stack(&self, gil: Gil) -> impl Iterator<Item = Frame<'_>> {
        self.stack_of(gil, gil.thread)
    }

    pub(super) fn stack_of(&self, gil: Gil, thread: Raw) -> impl Iterator<Item = Frame<'_>> {
        // SAFETY: a thread changes its frames only with the lock, and links one only while it has
        // its code. Those that the interpreter adds for itself have none, or none that is for lines.
        let follow = |from: Raw, offset: usize| (from != 0).then(|| unsafe { word(from + offset) });
        let first = gil.layout.current_frame.iter().try_fold(thread, |at, &by| follow(at, by));
        std::iter::successors(first, move |&frame| follow(frame, gil.layout.frame_caller))
            .filter_map(move |raw| {
                let owner =
                    [(12, 70), (13, 70), (14, 74)].iter().find(|it| it.0 == gil.version.minor);
                // Owners from 3 up are C code, and the rest of such a frame may be unset.
                (raw != 0 && owner.is_none_or(|it| follow(raw, it.1).unwrap_or(0) as u8 <= 2))
                    .then_some(())?;
                // SAFETY: as above.
                let code = unsafe { Object::at(gil, follow(raw, gil.layout.frame_code)? & !TAGS) }?;
                (code.class().address() == gil.PyCode_Type).then_some(Frame {
                    raw,
                    code,
                    layout: &self.code,
                })
            })
    }
}

impl Frame<'_> {
    /// The function, its file and the line.
    pub(crate) fn place(self) -> Option<(String, String, i32)> {
        let (gil, code) = (self.code.gil, self.code);
        // SAFETY: these are fields of the frame and of its code, whose instructions follow its fields.
        unsafe {
            let offset = match gil.version.minor {
                10 => read::<c_int>(self.raw + 96).wrapping_mul(2),
                _ => {
                    let fields = Type(Object { raw: gil.PyCode_Type, gil }).basic_size();
                    let offset = word(self.raw + 56).wrapping_sub(code.raw + fields) as isize;
                    // Before its first instruction, or in a trampoline of the interpreter's.
                    if (0..code.field(16) as isize * 2).contains(&offset) {
                        offset as c_int
                    } else {
                        -1
                    }
                }
            };
            let text = |at| Object::at(gil, code.field(at))?.text();
            let line = (gil.PyCode_Addr2Line)(code.raw, offset);
            Some((text(self.layout.name)?, text(self.layout.file)?, line))
        }
    }

    pub(super) fn locals(self) -> impl Iterator<Item = Object> {
        let gil = self.code.gil;
        // 3.11.0 releases a frame's locals before it unlinks the frame.
        let is_sound = (gil.version.minor, gil.version.micro) != (11, 0);
        // SAFETY: the frame has a place for each local, which is null or a reference.
        let count = unsafe { read::<c_int>(self.code.raw + self.layout.local_count) };
        (0..if is_sound { count as usize } else { 0 }).filter_map(move |at| {
            // SAFETY: as above.
            unsafe {
                let local = word(self.raw + gil.layout.frame_locals + at * 8);
                Object::at(gil, Some(local).filter(|it| it & TAGS == 0)?)
            }
        })
    }
}
