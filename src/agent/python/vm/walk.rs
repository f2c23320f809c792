//! Finds the blocks of the heap: what is on the collector's lists, frozen or not, and what that or
//! a running function refers to. It writes to none of them, so pages shared with a parent stay so.

use std::ffi::{c_int, c_void};

use super::api::Raw;
use super::callbacks::Interpreter;
use super::calls::Owned;
use super::gil::Gil;
use super::memory::{Seen, StaticData, is_readable, word};
use super::object::{Buffer, GC_HEADER, Object};
use crate::agent::guard::guarded;
use crate::layouts::cpython::SHARED;

const GENERATION: usize = SHARED.gc_generation_size;
/// The low bits of a link are flags.
const LINK: usize = !3;
/// Untracked containers that are nested deeper wait their turn, to spare the stack.
const MAX_DEPTH: u32 = 64;
const STEPS_BETWEEN_TIME_CHECKS: u32 = 2048;

type Visit = unsafe extern "C" fn(Raw, *mut c_void) -> c_int;
type Traverse = unsafe extern "C" fn(Raw, Visit, *mut c_void) -> c_int;

/// A walk reports through this trait. No method may call into the interpreter in a way that
/// allocates.
pub(crate) trait Found {
    /// Returns the kind of buffer that the object's type has, and whether that has values apart.
    fn shape(&mut self, object: Object) -> (Option<Buffer>, bool);
    /// It follows `shape` for the same object. `spare` is the unused bytes in its buffer.
    fn object(&mut self, block: usize, bytes: u64, spare: usize);
    fn buffer(&mut self, is_dict_table: bool, block: usize, bytes: u64);
    fn is_in_time(&mut self) -> bool;
}

struct Walk<'a, F> {
    gil: Gil<'a>,
    interpreter: &'a Interpreter,
    found: &'a mut F,
    seen: Seen,
    waiting: Vec<Object<'a>>,
    depth: u32,
    steps: u32,
    late: bool,
}

/// Holds the heads of the collector's lists.
pub(crate) struct Lists([Raw; 4]);

impl Gil<'_> {
    /// A new container goes to the end of the youngest list, so it links to that list's head.
    pub(crate) fn collector_lists(self) -> Option<Lists> {
        // SAFETY: the new list is tracked. The other heads follow that one in the collector's state,
        // before 3.14 with a pointer to the first ahead of the frozen one.
        unsafe {
            let newest = Owned::new(self, (self.PyList_New)(0))?;
            let young = word(newest.raw - GC_HEADER) & LINK;
            let after = young + 3 * GENERATION;
            let frozen = if word(after) == young {
                after + 8
            } else {
                after
            };
            let heads = [young, young + GENERATION, young + 2 * GENERATION, frozen];
            let is_head = |&head: &Raw| {
                let first = word(head) & LINK;
                let back = first + SHARED.gc_previous;
                is_readable(back) && word(back) & LINK == head
            };
            heads.iter().all(is_head).then_some(Lists(heads))
        }
    }
}

impl Interpreter {
    /// Returns whether it came to the end.
    pub(crate) fn walk<F: Found>(
        &self,
        gil: Gil,
        lists: &Lists,
        statics: StaticData,
        found: &mut F,
    ) -> bool {
        let seen = Seen::new(statics);
        let waiting = Vec::new();
        let mut walk = Walk {
            gil,
            interpreter: self,
            found,
            seen,
            waiting,
            depth: 0,
            steps: 0,
            late: false,
        };
        for &head in &lists.0 {
            // SAFETY: each list is a ring of headers, each before a live object, and nothing changes it.
            let next = |node: Raw| unsafe { word(node) } & LINK;
            let mut node = next(head);
            while node != head && walk.step() {
                let object = Object {
                    raw: node + GC_HEADER,
                    gil,
                };
                walk.count(object);
                walk.look_into(object);
                node = next(node);
            }
        }
        let frames = gil
            .thread_states()
            .flat_map(|thread| self.code.stack_of(gil, thread));
        for local in frames.flat_map(|frame| frame.locals()) {
            walk.reach(local);
        }
        while let Some(object) = walk.waiting.pop().filter(|_| walk.step()) {
            walk.look_into(object);
        }
        !walk.late
    }
}

impl<'a, F: Found> Walk<'a, F> {
    #[inline]
    fn step(&mut self) -> bool {
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(STEPS_BETWEEN_TIME_CHECKS) {
            self.late |= !self.found.is_in_time();
        }
        !self.late
    }

    /// Returns whether it is new, and on the heap.
    #[inline]
    fn count(&mut self, object: Object) -> bool {
        let block = object.raw - object.class().preheader();
        let Some(bytes) = self.seen.first_visit(block, || object.asked_size()) else {
            return false;
        };
        let (kind, has_values_apart) = self.found.shape(object);
        let values = has_values_apart.then(|| object.values()).flatten();
        let values = values.and_then(|address| {
            self.seen
                .first_visit(address, || object.class().values_size())
        });
        let bytes = bytes + values.unwrap_or(0);
        let buffer = kind.and_then(|kind| object.buffer(kind));
        self.found
            .object(block, bytes, buffer.map_or(0, |(.., spare)| spare));
        if let Some((block, asked, _)) = buffer
            && let Some(bytes) = self.seen.first_visit(block, || asked)
        {
            self.found.buffer(kind == Some(Buffer::Dict), block, bytes);
        }
        if kind == Some(Buffer::Dict) && self.gil.version.minor == 10 {
            // SAFETY: this is `ma_values`, which an instance's dict has in place of a table.
            let (values, used) = unsafe {
                (
                    object.field(SHARED.dict_values),
                    object.field(SHARED.dict_used),
                )
            };
            if let Some(bytes) = Some(values)
                .filter(|&pointer| pointer != 0)
                .and_then(|address| self.seen.first_visit(address, || used * 8))
            {
                self.found.buffer(false, values, bytes);
            }
        }
        true
    }

    /// A tracked object is visited later, through the collector's list that it is on.
    #[inline]
    fn reach(&mut self, object: Object<'a>) {
        let gil = self.gil;
        let class = object.class().address();
        // A static type that was never used has no type yet.
        if class == 0 || object.is_tracked() || !self.count(object) {
            return;
        }
        // Other untracked containers may be half made.
        if class == gil.PyTuple_Type || class == gil.PyDict_Type || class == gil.PyCode_Type {
            if self.depth < MAX_DEPTH {
                self.look_into(object)
            } else {
                self.waiting.push(object)
            }
        }
    }

    fn look_into(&mut self, object: Object<'a>) {
        let gil = self.gil;
        let class = object.class();
        self.depth += 1;
        // SAFETY: these are the fields that the type lists, its `tp_traverse` as the collector calls
        // it, and the entries of a dict, which give borrowed references.
        unsafe {
            if class.address() == gil.PyCode_Type {
                let interpreter = self.interpreter;
                let fields = interpreter
                    .code
                    .objects
                    .iter()
                    .filter_map(|&at| Object::at(gil, object.field(at)));
                for field in fields {
                    self.reach(field);
                }
            } else if class.address() != gil.PyDict_Type
                && let Some(traverse) = std::mem::transmute::<usize, Option<Traverse>>(
                    class.0.field(SHARED.type_traverse),
                )
            {
                traverse(object.raw, Self::visit, (&raw mut *self).cast());
            }
            // `tp_traverse` skips keys that are strings.
            let mut at = 0;
            let mut key = 0;
            let mut value = 0;
            while object.is_dict()
                && self.step()
                && (gil.PyDict_Next)(object.raw, &mut at, &mut key, &mut value) != 0
            {
                for part in [key, value]
                    .into_iter()
                    .filter_map(|raw| Object::at(gil, raw))
                {
                    self.reach(part);
                }
            }
        }
        self.depth -= 1;
    }

    unsafe extern "C" fn visit(raw: Raw, walk: *mut c_void) -> c_int {
        // SAFETY: `look_into` passed itself, and the type passes what its object refers to.
        unsafe {
            let walk = &mut *walk.cast::<Self>();
            // A panic must not unwind into the type's C code.
            let goes_on = guarded(|| {
                if let Some(object) = Object::at(walk.gil, raw) {
                    walk.reach(object);
                }
                walk.step()
            });
            walk.late |= goes_on.is_none();
            walk.late.into()
        }
    }
}
