//! Tells which words can point to objects of the heap, and reads strings, tuples and dicts.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::layouts::cpython::{DictTable, GRAIN, Layout, SHARED, flag, str_state};
use crate::source::Process;
use crate::source::memory::RemoteMemory;
use crate::source::walks::{AddressMap, Cache, PAGE_BYTES, PageKind};
use crate::walk::{Address, FieldId, Reference};

/// A word that points into no known mapping makes heaptop read the mappings again, at most this often.
const MAPPINGS_INTERVAL: Duration = Duration::from_millis(200);
const RECENT_MAPPINGS: usize = 256;
const LOWEST_ADDRESS: u64 = 1 << 22;
const MAX_TEXT: u64 = 200;
/// These bound the loops over what may be garbage.
const MAX_NAMES: u64 = 1 << 16;
const MAX_ITEMS: u64 = 1 << 31;
/// 3.10 has one more field before the number of entries.
const KEYS_ENTRIES_IN_3_10: usize = 32;

pub(super) struct Memory<'a> {
    process: &'a Process,
    pub layout: &'static Layout,
    pub cache: Cache<'a>,
    pub map: AddressMap,
    /// These are all mappings in order, each with whether objects can be allocated in it. Static
    /// objects, such as `None`, lie in the mappings of files.
    mappings: Vec<(Range<u64>, bool)>,
    mappings_read: Instant,
    /// This is a direct-mapped cache of the mappings.
    recent: [(Range<u64>, bool); RECENT_MAPPINGS],
}

/// Says where the entries of a dict's table are.
#[derive(Clone, Copy)]
pub(super) struct Entries {
    /// This is the address of the first key. Its value follows it.
    first_key: u64,
    step: u64,
    pub count: u64,
    pub table_bytes: u64,
}

impl Entries {
    #[inline]
    pub(super) fn key_slot(&self, index: u64) -> u64 {
        self.first_key + index * self.step
    }
}

impl<'a> Memory<'a> {
    pub(super) fn new(
        process: &'a Process,
        memory: &'a RemoteMemory,
        layout: &'static Layout,
    ) -> Self {
        let mut memory = Self {
            process,
            layout,
            cache: Cache::new(memory),
            map: AddressMap::new(),
            mappings: Vec::new(),
            mappings_read: Instant::now(),
            recent: [const { (0..0, false) }; _],
        };
        memory.refresh();
        memory
    }

    pub(super) fn refresh(&mut self) {
        self.cache.forget();
        self.read_mappings();
    }

    fn read_mappings(&mut self) {
        let mappings = self.process.mappings().into_iter().map(|mapping| {
            let path = &mapping.path;
            let is_heap = path.is_empty() || path == "[heap]" || path.starts_with("[anon:");
            (mapping.addresses, is_heap && mapping.is_writable)
        });
        self.mappings = mappings.collect();
        self.mappings_read = Instant::now();
        self.recent.fill((0..0, false));
    }

    #[inline(always)]
    pub(super) fn is_in_heap(&mut self, pointer: u64) -> bool {
        let slot = (pointer / PAGE_BYTES) as usize % RECENT_MAPPINGS;
        if !self.recent[slot].0.contains(&pointer) {
            let Some(mapping) = self.look_up(pointer) else {
                return false;
            };
            self.recent[slot] = mapping;
        }
        self.recent[slot].1
    }

    #[inline(never)]
    fn look_up(&mut self, pointer: u64) -> Option<(Range<u64>, bool)> {
        let after = (self.mappings).partition_point(|(range, _)| range.end <= pointer);
        let mapping = (self.mappings.get(after)).filter(|(range, _)| range.start <= pointer);
        if mapping.is_none() && self.mappings_read.elapsed() > MAPPINGS_INTERVAL {
            self.read_mappings();
            return self.look_up(pointer);
        }
        mapping.cloned()
    }

    /// Returns whether a block of this size can begin at `start`. That keeps a length that is garbage
    /// from making a walk long.
    #[inline]
    pub(super) fn has_room(&mut self, start: u64, bytes: u64) -> bool {
        let last = start.saturating_add(bytes).saturating_sub(2 * GRAIN as u64);
        bytes <= PAGE_BYTES || self.is_in_heap(last) || {
            self.read_mappings();
            self.is_in_heap(last)
        }
    }

    /// Returns whether the first word of an object is that of a live one. A dead object has 0 or a
    /// pointer there. From 3.14 on, the top bits are flags.
    #[inline(always)]
    pub(super) fn is_count(&mut self, word: u64) -> bool {
        let is_plausible = word as u32 != 0 && (word >> 32) as u16 == 0;
        // An interpreter that is not position-independent has pointers that fit in 32 bits.
        let may_be_pointer = word >= LOWEST_ADDRESS && word.is_multiple_of(8);
        is_plausible && !(may_be_pointer && self.look_up(word).is_some())
    }

    /// Returns `None` unless an object of the heap can be at `pointer`.
    #[inline(always)]
    pub(super) fn address(&mut self, pointer: u64) -> Option<Address> {
        let is_plausible =
            pointer.is_multiple_of(GRAIN as u64) && (1 << 16..1 << 47).contains(&pointer);
        if !is_plausible || !self.is_in_heap(pointer) {
            return None;
        }
        self.map.address(pointer, |_| Some(PageKind::Old))
    }

    /// Adds the reference in a slot, if there is one.
    #[inline(always)]
    pub(super) fn follow(&mut self, slot: u64, field: FieldId, references: &mut Vec<Reference>) {
        let pointer = self.cache.word(slot);
        if let Some(target) = self.address(pointer) {
            references.push(Reference {
                target,
                field,
                position: slot,
            });
        }
    }

    /// Returns a word of a struct.
    #[inline(always)]
    pub(super) fn field(&mut self, start: u64, offset: usize) -> u64 {
        self.cache.word(start.wrapping_add(offset as u64))
    }

    pub(super) fn int(&mut self, start: u64, offset: usize) -> i32 {
        self.cache.int(start.wrapping_add(offset as u64))
    }

    #[inline]
    pub(super) fn byte(&mut self, start: u64, offset: usize) -> u8 {
        self.cache.byte(start.wrapping_add(offset as u64))
    }

    /// Returns the number of items in a tuple, a list or another object of variable size.
    #[inline]
    pub(super) fn length(&mut self, object: u64) -> u64 {
        let length = (self.field(object, SHARED.object_length) as i64).unsigned_abs();
        if length < MAX_ITEMS { length } else { 0 }
    }

    pub(super) fn has_flag(&mut self, object: u64, flag: usize) -> bool {
        let class = self.field(object, SHARED.object_type);
        self.field(class, SHARED.type_flags) as usize & flag != 0
    }

    /// Returns `None` unless the object is a compact `str` of moderate length.
    pub(super) fn text(&mut self, object: u64) -> Option<String> {
        let length = self.field(object, SHARED.str_length);
        let state = self.byte(object, SHARED.str_state);
        if length > MAX_TEXT || state & str_state::COMPACT == 0 || !self.has_flag(object, flag::STR)
        {
            return None;
        }
        let header = match state & str_state::ASCII {
            0 => self.layout.unicode_header,
            _ => self.layout.ascii_header,
        };
        let width = str_state::bytes_per_character(state).min(4);
        let character = |index: usize| {
            let bytes = (0..width).map(|at| self.byte(object, header + index * width + at));
            char::from_u32(
                bytes
                    .rev()
                    .fold(0, |code, byte| code << 8 | u32::from(byte)),
            )
        };
        (0..length as usize).map(character).collect()
    }

    pub(super) fn c_text(&mut self, start: u64) -> String {
        let bytes = (0..MAX_TEXT as usize).map(|at| self.byte(start, at));
        String::from_utf8_lossy(&Vec::from_iter(bytes.take_while(|&byte| byte != 0))).into_owned()
    }

    /// Returns the address of the first item of a tuple.
    #[inline]
    pub(super) fn first_item(&mut self, tuple: u64) -> u64 {
        // From 3.14 on a tuple keeps its hash before its items.
        let words = if self.layout.minor >= 14 { 2 } else { 1 };
        tuple.wrapping_add(SHARED.object_length as u64 + 8 * words)
    }

    /// Returns the items of a tuple of names.
    pub(super) fn items(&mut self, tuple: u64) -> Vec<u64> {
        let first = self.first_item(tuple);
        let count = self.length(tuple).min(MAX_NAMES) as usize;
        (0..count).map(|at| self.field(first, 8 * at)).collect()
    }

    #[inline]
    pub(super) fn entries(&mut self, keys: u64) -> Option<Entries> {
        let table = DictTable::of(self.layout, self.field(keys, SHARED.keys_size) as usize)?;
        let count = match self.layout.minor {
            10 => self.field(keys, KEYS_ENTRIES_IN_3_10),
            _ => self.field(keys, SHARED.keys_entries),
        };
        // An entry ends with its key and its value.
        let first_end = table.bytes - table.entries * table.entry_bytes + table.entry_bytes;
        (count <= table.entries as u64 && keys >> 47 == 0).then_some(Entries {
            first_key: keys + first_end as u64 - 16,
            step: table.entry_bytes as u64,
            count,
            table_bytes: table.bytes as u64,
        })
    }

    /// Returns the first keys and values of a dict that has a table of its own.
    pub(super) fn pairs(&mut self, dict: u64) -> Vec<(u64, u64)> {
        let keys = self.field(dict, SHARED.dict_keys);
        let Some(entries) = self.entries(keys) else {
            return Vec::new();
        };
        let slots = (0..entries.count.min(MAX_NAMES)).map(|index| entries.key_slot(index));
        let pairs = slots.map(|slot| (self.field(slot, 0), self.field(slot, 8)));
        pairs.filter(|&(_, value)| value != 0).collect()
    }

    pub(super) fn item(&mut self, dict: u64, name: &str) -> Option<u64> {
        let (_, value) = self.pairs(dict).into_iter().find(|&(key, _)| {
            self.field(key, SHARED.str_length) == name.len() as u64
                && self.text(key).as_deref() == Some(name)
        })?;
        Some(value)
    }

    pub(super) fn text_item(&mut self, dict: u64, name: &str) -> Option<String> {
        let value = self.item(dict, name)?;
        self.text(value)
    }
}
