//! The rows of the table: one for each name of a type, and two for blocks that are no objects.

use std::collections::HashMap;

use rustc_hash::FxHashMap;

use super::vm::{Block, Buffer, Content, Gil, Interpreter, Type, marks};
use crate::agent::limits::MAX_ROWS;
use crate::model::clip_name;

pub(super) const BUFFERS: u32 = 0;
pub(super) const DICT_TABLES: u32 = 1;
const OTHERS: u32 = 2;
const RECENT: usize = 1024;

/// The interpreter keeps dead objects of these types for reuse. Each comes with the first version
/// that does so.
const WITH_FREE_LISTS: [(&str, u8); 19] = [
    ("dict", 10),
    ("float", 10),
    ("frame", 10),
    ("list", 10),
    ("slice", 10),
    ("tuple", 10),
    ("MemoryError", 10),
    ("async_generator_asend", 10),
    ("async_generator_wrapped_value", 10),
    ("_asyncio.FutureIter", 10),
    ("_contextvars.Context", 10),
    ("builtin_function_or_method", 14),
    ("builtin_method", 14),
    ("int", 14),
    ("list_iterator", 14),
    ("method", 14),
    ("range", 14),
    ("range_iterator", 14),
    ("tuple_iterator", 14),
];
/// No free list takes a tuple of over 20 items, or a dict's table of over 8 slots.
const MAX_RECYCLED_BYTES: usize = 208;
const ALWAYS_TRACKED: [&str; 4] = ["cell", "function", "set", "type"];

/// Says how much of a type's life the hooks and a census see.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    Whole,
    /// A census misses those that only C code holds, and an extension may have a free list.
    Most,
    /// The hooks see a block once, however many objects it serves.
    Recycled,
}

#[derive(Clone)]
pub(super) struct Row {
    pub name: String,
    pub coverage: Coverage,
    pub has_spare: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Known {
    address: usize,
    pub row: u32,
    preheader: u8,
    /// A block needs this size to hold all the fields of such an object.
    least_size: u32,
    pub buffer: Option<Buffer>,
    pub has_values_apart: bool,
}

/// A block's type can be read only after the interpreter has written it, so heaptop tries more than
/// once.
#[derive(Clone, Copy)]
pub(super) enum Attempt {
    First,
    /// This attempt is the last, unless a collection has run between the allocation and the writing
    /// of the object.
    Second,
    Last,
}

/// Says what a block has turned out to be.
pub(super) enum Identity {
    Counted {
        row: u32,
        bytes: u64,
        container: Option<(Buffer, u8)>,
    },
    /// It counts with another.
    Part,
    NotYet,
}

pub(super) struct Rows {
    interpreter: &'static Interpreter,
    /// The key is the address of a live type.
    known: FxHashMap<usize, Known>,
    /// This is a direct-mapped cache of `known`.
    recent: Box<[Known; RECENT]>,
    by_name: HashMap<String, u32>,
    pub is_collecting: bool,
    /// Says whether the types of each row have free lists.
    is_recycled: Vec<bool>,
    /// The session has not been told of these rows yet.
    pub new: Vec<Row>,
}

impl Rows {
    pub(super) fn new(interpreter: &'static Interpreter) -> Self {
        let mut rows = Self {
            interpreter,
            known: FxHashMap::default(),
            recent: Box::new([Known::NOTHING; RECENT]),
            by_name: HashMap::new(),
            is_collecting: false,
            is_recycled: Vec::new(),
            new: Vec::new(),
        };
        let fixed = [
            ("(buffer)", Coverage::Most),
            ("(dict table)", Coverage::Recycled),
            ("(other types)", Coverage::Most),
        ];
        for (name, coverage) in fixed {
            rows.add(Row {
                name: name.into(),
                coverage,
                has_spare: false,
            });
        }
        rows
    }

    fn add(&mut self, row: Row) -> u32 {
        let next = self.by_name.len();
        match self.by_name.get(&row.name) {
            Some(&id) => id,
            None if next >= MAX_ROWS => OTHERS,
            None => {
                self.by_name.insert(row.name.clone(), next as u32);
                self.is_recycled.push(row.coverage == Coverage::Recycled);
                self.new.push(row);
                next as u32
            }
        }
    }

    #[inline]
    pub(super) fn of(&mut self, gil: Gil, class: Type) -> Known {
        let address = class.address();
        if self.recent[place(address)].address != address {
            let known = self.known.get(&address).copied();
            self.recent[place(address)] = known.unwrap_or_else(|| self.learn(gil, class));
        }
        self.recent[place(address)]
    }

    #[cold]
    fn learn(&mut self, gil: Gil, class: Type) -> Known {
        // Names are being torn down once the interpreter has stopped running.
        let name = if gil.is_running() {
            self.interpreter.name_of(class)
        } else {
            "(other types)".into()
        };
        let is_recycled =
            |&(other, since): &(&str, u8)| other == name && gil.version.minor >= since;
        let coverage = if WITH_FREE_LISTS.iter().any(is_recycled) {
            Coverage::Recycled
        } else if self.interpreter.is_plain_class(class) || ALWAYS_TRACKED.contains(&&*name) {
            Coverage::Whole
        } else {
            Coverage::Most
        };
        let buffer = class.buffer();
        let has_spare = buffer.is_some_and(|kind| kind != Buffer::ByteArray);
        let row = self.add(Row {
            name: clip_name(&name).into(),
            coverage,
            has_spare,
        });
        let known = Known {
            address: class.address(),
            row,
            preheader: class.preheader() as u8,
            least_size: (class.preheader() + class.basic_size()) as u32,
            buffer,
            has_values_apart: class.has_values_apart(),
        };
        if let Some(block) = class.block() {
            marks::mark(block);
        }
        self.known.insert(class.address(), known);
        known
    }

    /// Returns whether such a block can pass through a free list to another object, which no hook
    /// sees.
    pub(super) fn may_be_reused(&self, row: u32, size: usize) -> bool {
        self.is_recycled[row as usize] && size <= MAX_RECYCLED_BYTES
    }

    /// Another type can come to have the address of one that is freed.
    #[inline]
    pub(super) fn freeing(&mut self, block: usize) {
        if self.known.remove(&Type::address_in(block)).is_some() {
            self.recent[place(Type::address_in(block))] = Known::NOTHING;
            marks::unmark(block);
        }
    }

    pub(super) fn forget_addresses(&mut self) {
        self.known.clear();
        self.recent.fill(Known::NOTHING);
    }

    /// A block that is still blank can be tried again, up to the last attempt.
    #[inline]
    pub(super) fn identify(&mut self, gil: Gil, block: Block, chance: Attempt) -> Identity {
        if block.is_dict_table(gil) {
            return Identity::Counted {
                row: DICT_TABLES,
                bytes: block.bytes(),
                container: None,
            };
        }
        let recent =
            |address, at| Some(&self.recent[place(address)]).filter(|known| known.is(address, at));
        match block.guess_type(recent) {
            Some(known) => known.identity_of(gil, block),
            None => self.identify_other(gil, block, chance),
        }
    }

    fn identify_other(&mut self, gil: Gil, block: Block, chance: Attempt) -> Identity {
        let known = |address, at| {
            self.known
                .get(&address)
                .copied()
                .filter(|known| known.is(address, at))
        };
        if let Some(known) = block.guess_type(known) {
            self.recent[place(known.address)] = known;
            return known.identity_of(gil, block);
        }
        match (block.content(gil), chance) {
            (Content::Object(class), _) => self.of(gil, class).identity_of(gil, block),
            (Content::Values, _) => Identity::Part,
            (Content::Blank, Attempt::First) => Identity::NotYet,
            (Content::Blank, Attempt::Second) if self.is_collecting => Identity::NotYet,
            _ => Identity::Counted {
                row: BUFFERS,
                bytes: block.bytes(),
                container: None,
            },
        }
    }
}

#[inline]
fn place(address: usize) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - RECENT.ilog2())
}

impl Known {
    pub(super) const NOTHING: Self = Self {
        address: 1,
        row: OTHERS,
        preheader: u8::MAX,
        least_size: 0,
        buffer: None,
        has_values_apart: false,
    };

    #[inline]
    fn is(&self, address: usize, preheader: usize) -> bool {
        self.address == address && usize::from(self.preheader) == preheader
    }

    /// It is only taken for an object, so this goes by its type and follows none of its pointers.
    #[inline]
    #[allow(unsafe_code)]
    fn identity_of(&self, gil: Gil, block: Block) -> Identity {
        // SAFETY: a type is forgotten before it is freed.
        let values = self
            .has_values_apart
            .then(|| unsafe { Type::at(gil, self.address) });
        Identity::Counted {
            row: self.row,
            bytes: block.bytes() + values.map_or(0, Type::values_bytes),
            container: self
                .container()
                .filter(|_| block.size() >= self.least_size as usize),
        }
    }

    #[inline]
    pub(super) fn container(&self) -> Option<(Buffer, u8)> {
        self.buffer.map(|kind| (kind, self.preheader))
    }
}
