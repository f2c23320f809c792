//! Finds the contents of containers, which mostly lie in buffers of their own.

use std::ops::Range;

use super::naming::OF_A_CLOSURE;
use super::objects::{Objects, Purpose, VALUES_ARE_EMBEDDED, VALUES_HEADER};
use super::types::{Kind, Type};
use crate::layouts::cpython::{SHARED, flag, rounded, values_size};
use crate::walk::{Object, Reference};

const ITEMS_IN_A_PART: u64 = 4096;
/// The dict of an instance with more attributes than this is a table of data.
const MAX_ATTRIBUTES: u64 = 256;
/// So is that of a module or a class with more variables than this.
const MAX_VARIABLES: u64 = 1 << 16;

/// The headers do not have these structs, so the tests plant objects in each of them.
mod deque {
    pub const FIRST_BLOCK: usize = 24;
    pub const FIRST_INDEX: usize = 40;
    /// A block has a link to the block before it, its items, and a link to the next.
    pub const ITEMS: u64 = 64;
    pub const BLOCK_BYTES: u64 = 8 * (ITEMS + 2);
}

mod simple_queue {
    pub const ITEMS: usize = 40;
    pub const CAPACITY: usize = 48;
}

/// This is `array.array`.
mod plain_array {
    pub const ITEMS: usize = 24;
    pub const CAPACITY: usize = 32;
    pub const FORMAT: usize = 40;
    pub const ITEM_BYTES: usize = 4;
}

/// These are part of numpy's stable interface.
mod array {
    pub const DATA: usize = 16;
    pub const RANK: usize = 24;
    pub const DIMENSIONS: usize = 32;
    pub const STRIDES: usize = 40;
    pub const DTYPE: usize = 56;
    pub const FLAGS: usize = 64;
    pub const OWNS_DATA: i32 = 4;
    pub const DTYPE_LETTER: usize = 25;
    pub const MAX_RANK: i32 = 64;
}

/// Returns the indices that belong to a part, and notes whether more parts follow.
#[inline]
fn indices(count: u64, part: u32, object: &mut Object) -> Range<u64> {
    let start = u64::from(part) * ITEMS_IN_A_PART;
    object.has_more = start + ITEMS_IN_A_PART < count;
    start..count.min(start + ITEMS_IN_A_PART)
}

impl Objects<'_> {
    /// This adds the size of the container's buffer to `object`.
    #[inline(always)]
    pub(super) fn scan_container(
        &mut self,
        pointer: u64,
        class: &Type,
        part: u32,
        object: &mut Object,
        out: &mut Vec<Reference>,
    ) {
        if class.kind == Kind::Tuple && self.is_naming && self.scan_closure(pointer, out) {
            return;
        }
        let memory = &mut self.memory;
        let (first, step, count, buffer_bytes) = match class.kind {
            Kind::Dict => return self.scan_dict(pointer, part, object, out),
            Kind::Deque => return self.scan_deque(pointer, part, object, out),
            Kind::Tuple => (
                self.memory.first_item(pointer),
                8,
                self.memory.length(pointer),
                0,
            ),
            Kind::List => {
                let room = memory.field(pointer, SHARED.list_capacity);
                let count = memory.length(pointer).min(room);
                (
                    memory.field(pointer, SHARED.list_items),
                    8,
                    count,
                    room.wrapping_mul(8),
                )
            }
            Kind::Set => {
                let table = memory.field(pointer, SHARED.set_table);
                let count = memory.field(pointer, SHARED.set_mask).wrapping_add(1);
                let step = SHARED.set_entry_size as u64;
                let is_apart = table != pointer + SHARED.set_small_table as u64;
                (
                    table,
                    step,
                    count,
                    if is_apart {
                        count.wrapping_mul(step)
                    } else {
                        0
                    },
                )
            }
            Kind::SimpleQueue => {
                let count = memory.field(pointer, simple_queue::CAPACITY);
                (
                    memory.field(pointer, simple_queue::ITEMS),
                    8,
                    count,
                    count.wrapping_mul(8),
                )
            }
            Kind::Array => {
                let data = memory.field(pointer, array::DATA);
                let dtype = memory.field(pointer, array::DTYPE);
                let has_objects = memory.byte(dtype, array::DTYPE_LETTER) == b'O';
                object.outside = self.bytes_of_array(pointer, data);
                (data, 8, if has_objects { object.outside / 8 } else { 0 }, 0)
            }
            Kind::PlainArray => {
                let format = memory.field(pointer, plain_array::FORMAT);
                let item_bytes = memory.int(format, plain_array::ITEM_BYTES).clamp(0, 8) as u64;
                let bytes = memory
                    .field(pointer, plain_array::CAPACITY)
                    .saturating_mul(item_bytes);
                (memory.field(pointer, plain_array::ITEMS), 8, 0, bytes)
            }
            // The nodes of a `contextvars.Context` are such objects. The last field is the first item.
            _ if class.item_size == 8 && class.has(flag::HAS_GC) => {
                (pointer + class.basic_size - 8, 8, memory.length(pointer), 0)
            }
            _ => return,
        };
        let bytes = buffer_bytes.max(count.saturating_mul(step));
        if first >> 47 != 0 || !self.memory.has_room(first, bytes) {
            return;
        }
        if buffer_bytes > 0 {
            object.bytes += rounded(buffer_bytes as usize);
            self.note_buffer(first, pointer);
        }
        let element = self.naming.fields.element;
        for index in indices(count, part, object) {
            self.memory.follow(first + index * step, element, out);
        }
    }

    /// Returns whether the tuple is a closure. Its cells then get the names of their variables.
    fn scan_closure(&mut self, tuple: u64, out: &mut Vec<Reference>) -> bool {
        let Some(Purpose::Closure(code)) = self.purposes.remove(&tuple) else {
            return false;
        };
        let Some(code) = self.codes.at(&mut self.memory, code) else {
            return false;
        };
        let first = self.memory.first_item(tuple);
        let count = self.memory.length(tuple) as usize;
        let names = &code.locals[code.locals.len().saturating_sub(count)..];
        for (name, slot) in names.iter().zip((first..).step_by(8)) {
            let field = (self.naming).global(
                &format!("variable \"{name}\" of {}()", code.function),
                OF_A_CLOSURE,
            );
            self.memory.follow(slot, field, out);
        }
        true
    }

    /// Returns the size of an array's data. A view owns none, and refers to the array that does.
    fn bytes_of_array(&mut self, pointer: u64, data: u64) -> u64 {
        let memory = &mut self.memory;
        if memory.int(pointer, array::FLAGS) & array::OWNS_DATA == 0 {
            return 0;
        }
        let [dimensions, strides] =
            [array::DIMENSIONS, array::STRIDES].map(|at| memory.field(pointer, at));
        let rank = memory.int(pointer, array::RANK).clamp(0, array::MAX_RANK) as usize;
        let extent = |at: usize| {
            memory
                .field(dimensions, 8 * at)
                .saturating_mul(memory.field(strides, 8 * at))
        };
        let bytes = (0..rank).map(extent).max().unwrap_or(0);
        if data >> 47 == 0 && memory.has_room(data, bytes) {
            bytes
        } else {
            0
        }
    }

    fn scan_deque(
        &mut self,
        pointer: u64,
        part: u32,
        object: &mut Object,
        out: &mut Vec<Reference>,
    ) {
        let memory = &mut self.memory;
        let first_index = memory.field(pointer, deque::FIRST_INDEX) % deque::ITEMS;
        let end = first_index + memory.length(pointer);
        object.bytes += end.div_ceil(deque::ITEMS).max(1) * deque::BLOCK_BYTES;
        let mut block = match part {
            0 => memory.field(pointer, deque::FIRST_BLOCK),
            _ => self.deque_blocks.remove(&pointer).unwrap_or(0),
        };
        for index in indices(end, part, object) {
            let slot = 8 * (1 + index % deque::ITEMS);
            if index >= first_index {
                memory.follow(block.wrapping_add(slot), self.naming.fields.element, out);
            }
            if (index + 1).is_multiple_of(deque::ITEMS) {
                block = memory.field(block, slot as usize + 8);
            }
        }
        if object.has_more {
            self.deque_blocks.insert(pointer, block);
        }
    }

    #[inline]
    fn scan_dict(
        &mut self,
        pointer: u64,
        part: u32,
        object: &mut Object,
        out: &mut Vec<Reference>,
    ) {
        let keys = self.memory.field(pointer, SHARED.dict_keys);
        let values = self.memory.field(pointer, SHARED.dict_values);
        let purpose = self.take_purpose(pointer);
        let class = match &purpose {
            Some(Purpose::Attributes(class)) => Some(class),
            _ => None,
        };
        let Some(entries) = self.memory.entries(keys) else {
            return;
        };
        if values != 0 {
            let has_header = self.memory.layout.minor >= 13;
            if !has_header || self.memory.byte(values, VALUES_ARE_EMBEDDED) == 0 {
                object.bytes += rounded(values_size(entries.count as usize));
            }
            let first = values.wrapping_add(if has_header { VALUES_HEADER } else { 0 });
            return self.scan_values(keys, first, class, out);
        }
        // All empty dicts share one table.
        if self.memory.field(keys, 0) == 1 {
            object.bytes += rounded(entries.table_bytes as usize);
            self.note_buffer(keys, pointer);
        }
        let fields = self.naming.fields;
        let class = class.filter(|_| entries.count <= MAX_ATTRIBUTES);
        for index in indices(entries.count, part, object) {
            let slot = entries.key_slot(index);
            let (key_field, value_field) = match &purpose {
                Some(Purpose::Variables(namespace)) if entries.count <= MAX_VARIABLES => {
                    object.class = self.naming.namespace;
                    let key = self.memory.cache.word(slot);
                    (
                        fields.inner,
                        self.naming.variable(&mut self.memory, namespace, key),
                    )
                }
                _ if class.is_some() => (fields.inner, self.attribute(class, slot)),
                _ => (fields.key, fields.value),
            };
            self.memory.follow(slot, key_field, out);
            self.memory.follow(slot + 8, value_field, out);
        }
    }

    /// A module's dict can be scanned in several parts, so its purpose stays.
    #[inline]
    fn take_purpose(&mut self, dict: u64) -> Option<Purpose> {
        let purpose = self.is_naming.then(|| self.purposes.remove(&dict))??;
        if let Purpose::Variables(_) = purpose {
            self.purposes.insert(dict, purpose.clone());
        }
        Some(purpose)
    }
}
