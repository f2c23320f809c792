//! The rows of the table: one for each name of a type, and two for blocks that are no objects.

use std::collections::HashMap;

use rustc_hash::FxHashMap;

use super::vm::{Block, Buffer, Content, Gil, Runtime, Type, allocator};
use crate::model::clip_name;

pub(super) const BUFFERS: u32 = 0;
pub(super) const DICT_TABLES: u32 = 1;
const OTHERS: u32 = 2;
pub(super) const MAX_ROWS: usize = 12_000;

/// The types that the interpreter keeps dead objects of for reuse, each with the first version that does.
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
const ALWAYS_TRACKED: [&str; 4] = ["cell", "function", "set", "type"];

/// How much of a type's life the hooks and a census see.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sight {
    Whole,
    /// A census misses those that only C code holds, and an extension may have a free list.
    Most,
    /// The hooks see a block once, however many objects it serves.
    Recycled,
}

#[derive(Clone)]
pub(super) struct Row {
    pub name: String,
    pub sight: Sight,
    pub has_spare: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Known {
    pub row: u32,
    pub buffer: Option<Buffer>,
    pub has_values_apart: bool,
}

/// What a block has turned out to be.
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
    runtime: &'static Runtime,
    /// By the address of a live type.
    known: FxHashMap<usize, Known>,
    by_name: HashMap<String, u32>,
    /// Those that the session has not been told of.
    pub new: Vec<Row>,
}

impl Rows {
    pub(super) fn new(runtime: &'static Runtime) -> Self {
        let mut rows =
            Self { runtime, known: FxHashMap::default(), by_name: HashMap::new(), new: Vec::new() };
        let fixed = [
            ("(buffer)", Sight::Most),
            ("(dict table)", Sight::Recycled),
            ("(other types)", Sight::Most),
        ];
        for (name, sight) in fixed {
            rows.add(Row { name: name.into(), sight, has_spare: false });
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
                self.new.push(row);
                next as u32
            }
        }
    }

    #[inline]
    pub(super) fn of(&mut self, gil: Gil, class: Type) -> Known {
        self.known.get(&class.address()).copied().unwrap_or_else(|| self.learn(gil, class))
    }

    #[cold]
    fn learn(&mut self, gil: Gil, class: Type) -> Known {
        // Names are being torn down once the interpreter is no longer running.
        let name =
            if gil.is_running() { self.runtime.name_of(class) } else { "(other types)".into() };
        let is_recycled =
            |&(other, since): &(&str, u8)| other == name && gil.version.minor >= since;
        let sight = if WITH_FREE_LISTS.iter().any(is_recycled) {
            Sight::Recycled
        } else if self.runtime.is_plain_class(class) || ALWAYS_TRACKED.contains(&&*name) {
            Sight::Whole
        } else {
            Sight::Most
        };
        let buffer = class.buffer();
        let has_spare = buffer.is_some_and(|it| it != Buffer::ByteArray);
        let row = self.add(Row { name: clip_name(&name).into(), sight, has_spare });
        let known = Known { row, buffer, has_values_apart: class.has_values_apart() };
        class.block().into_iter().for_each(allocator::mark);
        self.known.insert(class.address(), known);
        known
    }

    /// Another type can come to have the address of one that is freed.
    #[inline]
    pub(super) fn freeing(&mut self, block: usize) {
        if self.known.remove(&Type::address_in(block)).is_some() {
            allocator::unmark(block);
        }
    }

    pub(super) fn forget_addresses(&mut self) {
        self.known.clear();
    }

    /// Unless it is the `last_chance`, a block that is still blank can be asked about again.
    #[inline]
    pub(super) fn identify(&mut self, gil: Gil, block: Block, last_chance: bool) -> Identity {
        let other = |row| Identity::Counted { row, bytes: block.bytes(), container: None };
        match block.content(gil, |address| self.known.contains_key(&address)) {
            Content::Object(class) => {
                let known = self.of(gil, class);
                let values = known.has_values_apart.then(|| {
                    block.living(class).map_or_else(|| class.values_bytes(), |it| it.values_bytes())
                });
                Identity::Counted {
                    row: known.row,
                    bytes: block.bytes() + values.unwrap_or(0),
                    container: known.buffer.map(|kind| (kind, class.preheader() as u8)),
                }
            }
            Content::DictTable => other(DICT_TABLES),
            Content::Values => Identity::Part,
            Content::Blank if !last_chance => Identity::NotYet,
            Content::Buffer | Content::Blank => other(BUFFERS),
        }
    }
}
