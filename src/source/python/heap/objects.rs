//! Gives the size and the references of one object.
//!
//! The program frees objects meanwhile, so each is checked by its reference count and its type.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::frames::Codes;
use super::memory::Memory;
use super::naming::{self, Namespace, Naming};
use super::types::{Kind, Type, Types};
use crate::layouts::cpython::{SHARED, flag, rounded, str_state, values_size};
use crate::model::Samples;
use crate::walk::{Address, FieldId, Object, Reference};

/// Most objects end within this many bytes, and most tables of dicts.
const USUAL_OBJECT_BYTES: u64 = 96;
const USUAL_TABLE_BYTES: u64 = 224;
const LONGEST_PREHEADER: u64 = 2 * SHARED.gc_header as u64;
const MAX_ANNOUNCED_ITEMS: u64 = 512;
/// A module has its dict right after its header.
const MODULE_DICT: usize = 16;
/// From 3.13 on, values begin with four bytes: their capacity, their number, whether they lie within
/// their instance, and whether they are valid.
pub(super) const VALUES_HEADER: u64 = 8;
pub(super) const VALUES_ARE_EMBEDDED: usize = 2;
const VALUES_ARE_VALID: usize = 3;
/// Instances share at most this many keys.
const MAX_SHARED_KEYS: u64 = 64;

/// Says what an object is to the one that refers to it. The object itself does not show that.
#[derive(Clone)]
pub(super) enum Purpose {
    /// It is the dict of an instance of this type.
    Attributes(Rc<Type>),
    Variables(Rc<Namespace>),
    /// It is the closure of a function with this code.
    Closure(u64),
}

pub(super) struct Objects<'a> {
    pub memory: Memory<'a>,
    pub naming: Naming,
    pub types: Types,
    pub codes: Codes,
    /// Only the second pass names fields.
    pub is_naming: bool,
    modules: u64,
    /// An entry stays until its object is scanned.
    pub purposes: FxHashMap<u64, Purpose>,
    /// The keys are the sampled blocks. One that is the buffer of a container has that container.
    owners: FxHashMap<u64, Option<u64>>,
    /// For each long deque, this is the block at which its next part begins.
    pub deque_blocks: FxHashMap<u64, u64>,
    batch: Vec<u64>,
}

impl<'a> Objects<'a> {
    pub(super) fn new(mut memory: Memory<'a>, modules: u64, samples: &Samples) -> Option<Self> {
        let sys = memory.item(modules, "sys")?;
        let sys_dict = memory.field(sys, MODULE_DICT);
        Some(Self {
            naming: Naming::new(naming::standard_modules(&mut memory, sys_dict)),
            types: Types::new(&mut memory, sys_dict),
            memory,
            codes: Codes::default(),
            is_naming: false,
            modules,
            purposes: FxHashMap::default(),
            owners: samples
                .objects
                .iter()
                .map(|sample| (sample.handle, None))
                .collect(),
            deque_blocks: FxHashMap::default(),
            batch: Vec::new(),
        })
    }

    #[inline(always)]
    pub(super) fn type_of(&mut self, pointer: u64) -> Option<Rc<Type>> {
        self.types.of(&mut self.memory, &mut self.naming, pointer)
    }

    /// A function can lead to a module's dict before the module does, so all are named at once.
    pub(super) fn add_modules(&mut self, roots: &mut Vec<Reference>) {
        for (_, module) in self.memory.pairs(self.modules) {
            if self
                .type_of(module)
                .is_some_and(|class| class.kind == Kind::Module)
            {
                let dict = self.memory.field(module, MODULE_DICT);
                self.name_module(dict);
                let target = self.memory.address(module);
                roots.extend(
                    target.map(|target| super::reference(target, self.naming.fields.module)),
                );
            }
        }
    }

    fn name_module(&mut self, dict: u64) {
        if self.is_naming && !self.purposes.contains_key(&dict) {
            let namespace = self.naming.of_module(&mut self.memory, dict);
            self.purposes
                .insert(dict, Purpose::Variables(Rc::new(namespace)));
        }
    }

    /// Returns the object in a block, with its type.
    pub(super) fn object_in(&mut self, block: u64) -> Option<(u64, Rc<Type>)> {
        (0..=LONGEST_PREHEADER)
            .step_by(SHARED.gc_header)
            .find_map(|preheader| {
                let pointer = block.wrapping_add(preheader);
                let class = self
                    .type_of(pointer)
                    .filter(|class| class.preheader == preheader)?;
                Some((pointer, class))
            })
    }

    /// Returns the object that a sampled block is, or is the buffer of.
    pub(super) fn owner_of(&mut self, block: u64) -> Option<Address> {
        let container = self.owners.get(&block).copied().flatten();
        let pointer = container.or_else(|| Some(self.object_in(block)?.0))?;
        self.memory.address(pointer)
    }

    #[inline]
    pub(super) fn note_buffer(&mut self, buffer: u64, container: u64) {
        if !self.is_naming
            && let Some(owner) = self.owners.get_mut(&buffer)
        {
            *owner = Some(container);
        }
    }

    /// Reads the objects, and then the buffers that they have elsewhere.
    #[inline]
    pub(super) fn prefetch(&mut self, objects: impl Iterator<Item = Address>, is_first: bool) {
        let Memory { cache, map, .. } = &mut self.memory;
        if is_first {
            cache.forget();
        }
        let mut batch = std::mem::take(&mut self.batch);
        batch.clear();
        batch.extend(objects.map(|object| map.pointer(object)));
        for pointer in &batch {
            let block = pointer.saturating_sub(LONGEST_PREHEADER);
            cache.want(block, LONGEST_PREHEADER + USUAL_OBJECT_BYTES);
        }
        cache.load();
        let buffers = Vec::from_iter(batch.iter().filter_map(|&pointer| self.buffer_of(pointer)));
        for (start, bytes) in buffers.into_iter().filter(|&(start, _)| start != 0) {
            self.memory.cache.want(start, bytes);
        }
        self.memory.cache.load();
        self.batch = batch;
    }

    #[inline]
    fn buffer_of(&mut self, pointer: u64) -> Option<(u64, u64)> {
        let class = self.type_of(pointer)?;
        let memory = &mut self.memory;
        match class.kind {
            Kind::List => {
                let count = memory.length(pointer).min(MAX_ANNOUNCED_ITEMS);
                Some((memory.field(pointer, SHARED.list_items), 8 * count))
            }
            Kind::Dict => match memory.field(pointer, SHARED.dict_values) {
                0 => Some((memory.field(pointer, SHARED.dict_keys), USUAL_TABLE_BYTES)),
                values => Some((values, USUAL_OBJECT_BYTES)),
            },
            _ if memory.layout.minor < 13 && class.has(flag::MANAGED_DICT) => Some((
                self.values_apart(pointer)?.wrapping_sub(8),
                USUAL_OBJECT_BYTES,
            )),
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn scan(&mut self, address: Address, part: u32, out: &mut Vec<Reference>) -> Object {
        if part > 0 {
            self.memory.cache.forget();
        }
        let pointer = self.memory.map.pointer(address);
        let sized = self
            .type_of(pointer)
            .map(|class| (self.block_bytes(pointer, &class), class));
        let Some((bytes, class)) = sized.filter(|&(bytes, _)| self.memory.has_room(pointer, bytes))
        else {
            return Object {
                outside: 0,
                class: self.naming.nothing,
                bytes: 0,
                has_more: false,
            };
        };
        let mut object = Object {
            outside: 0,
            class: class.class,
            bytes,
            has_more: false,
        };
        if part == 0 {
            object.bytes += self.scan_fixed_part(pointer, &class, out);
        }
        match class.kind {
            Kind::Str | Kind::Int | Kind::Bytes | Kind::Module | Kind::Type => {}
            Kind::ByteArray => {
                object.bytes += self.memory.field(pointer, SHARED.bytearray_capacity) % (1 << 40);
            }
            Kind::Cell => (self.memory).follow(pointer + 16, self.naming.fields.inner, out),
            Kind::Function => self.name_closure(pointer, out),
            Kind::LruCache => self.name_cache(out),
            Kind::Code => self.learn_names(pointer),
            Kind::Generator => object.bytes += self.scan_generator(pointer, out),
            Kind::Frame => self.scan_frame_object(pointer, out),
            _ => self.scan_container(pointer, &class, part, &mut object, out),
        }
        object
    }

    /// Returns the size of the block that the object itself is in.
    #[inline(always)]
    pub(super) fn block_bytes(&mut self, pointer: u64, class: &Type) -> u64 {
        let memory = &mut self.memory;
        let items = match class.kind {
            Kind::Str => {
                let state = memory.byte(pointer, SHARED.str_state);
                let header = if state & str_state::COMPACT == 0 {
                    (class.preheader + class.basic_size) as usize
                } else if state & str_state::ASCII == 0 {
                    memory.layout.unicode_header
                } else {
                    memory.layout.ascii_header
                };
                let characters = memory.length(pointer) as usize + 1;
                return rounded(header + characters * str_state::bytes_per_character(state));
            }
            _ if class.item_size == 0 => 0,
            // From 3.11 on these have items, and no field that counts them.
            Kind::Generator | Kind::Frame if memory.layout.minor >= 11 => 0,
            // The three low bits hold the sign and flags.
            Kind::Int if memory.layout.minor >= 12 => memory.length(pointer) >> 3,
            _ => memory.length(pointer),
        };
        rounded((class.preheader + class.basic_size + items * class.item_size) as usize)
    }

    /// Returns the bytes of the object's attributes, where those are not in a dict.
    #[inline(always)]
    fn scan_fixed_part(&mut self, pointer: u64, class: &Rc<Type>, out: &mut Vec<Reference>) -> u64 {
        for &(offset, field) in &class.words {
            self.memory.follow(pointer + offset as u64, field, out);
        }
        if class.has(flag::HEAP_TYPE)
            && let Some(target) = self.memory.address(class.pointer)
        {
            out.push(Reference {
                target,
                field: self.naming.fields.class,
                position: class.pointer,
            });
        }
        if class.has(flag::MANAGED_DICT) {
            return self.scan_managed_attributes(pointer, class, out);
        }
        if class.dict_offset > 0 {
            self.follow_dict(pointer, pointer + class.dict_offset as u64, class, out);
        } else if class.dict_offset < 0 {
            let size = class.basic_size + self.memory.length(pointer) * class.item_size;
            let slot = (pointer + size.next_multiple_of(8)).wrapping_add_signed(class.dict_offset);
            self.follow_dict(pointer, slot, class, out);
        }
        0
    }

    fn follow_dict(&mut self, owner: u64, slot: u64, class: &Rc<Type>, out: &mut Vec<Reference>) {
        let dict = self.memory.cache.word(slot);
        self.memory.follow(slot, self.naming.fields.inner, out);
        if !self.is_naming || dict == 0 {
            return;
        }
        let purpose = match class.kind {
            Kind::Module => return self.name_module(dict),
            Kind::Type => {
                let Some(itself) = self.types.at(&mut self.memory, &mut self.naming, owner) else {
                    return;
                };
                Purpose::Variables(Rc::new(Namespace {
                    prefix: format!("class {}", itself.name),
                    precedence: 1 + u8::from(self.naming.is_standard_class(&itself.name)),
                }))
            }
            _ => Purpose::Attributes(class.clone()),
        };
        self.purposes.entry(dict).or_insert(purpose);
    }

    /// Returns the values of an instance that has them in a second block, as in 3.11 and 3.12.
    #[inline]
    fn values_apart(&mut self, pointer: u64) -> Option<u64> {
        let cache = &mut self.memory.cache;
        if self.memory.layout.minor == 11 {
            let values = cache.word(pointer - SHARED.values_before_object as u64);
            return (values != 0).then_some(values);
        }
        let tagged = cache.word(pointer - SHARED.dict_before_object as u64);
        (tagged & 1 == 1).then_some(tagged.wrapping_add(1))
    }

    fn scan_managed_attributes(
        &mut self,
        pointer: u64,
        class: &Rc<Type>,
        out: &mut Vec<Reference>,
    ) -> u64 {
        let dict_slot = pointer - SHARED.dict_before_object as u64;
        let (values, bytes) = if self.memory.layout.minor < 13 {
            let values = self.values_apart(pointer);
            let room = values.map_or(0, |_| self.shared_room(class));
            (values, values.map_or(0, |_| rounded(values_size(room))))
        } else if class.has(flag::INLINE_VALUES) {
            let values = pointer + class.basic_size;
            let room = usize::from(self.memory.byte(values, 0));
            let own_size = (class.preheader + class.basic_size) as usize;
            let size = own_size + VALUES_HEADER as usize + room.next_multiple_of(8) + 8 * room;
            // A dict that has been asked for refers to these same values.
            let are_own = self.memory.byte(values, VALUES_ARE_VALID) != 0
                && self.memory.cache.word(dict_slot) == 0;
            (
                are_own.then_some(values + VALUES_HEADER),
                rounded(size) - rounded(own_size),
            )
        } else {
            (None, 0)
        };
        match values {
            Some(values) => self.scan_values(class.cached_keys, values, Some(class), out),
            None => self.follow_dict(pointer, dict_slot, class, out),
        }
        bytes
    }

    fn shared_room(&mut self, class: &Type) -> usize {
        let usable = self.memory.field(class.cached_keys, SHARED.keys_usable);
        let taken = self.memory.field(class.cached_keys, SHARED.keys_entries);
        usable.wrapping_add(taken).min(MAX_SHARED_KEYS) as usize
    }

    /// Adds the values that go with the shared table `keys`.
    pub(super) fn scan_values(
        &mut self,
        keys: u64,
        values: u64,
        class: Option<&Rc<Type>>,
        out: &mut Vec<Reference>,
    ) {
        let Some(entries) = self.memory.entries(keys).filter(|_| values >> 47 == 0) else {
            return;
        };
        for index in 0..entries.count {
            let field = self.attribute(class, entries.key_slot(index));
            self.memory.follow(values + 8 * index, field, out);
        }
    }

    #[inline]
    pub(super) fn attribute(&mut self, class: Option<&Rc<Type>>, key_slot: u64) -> FieldId {
        let Some(class) = class.filter(|_| self.is_naming) else {
            return self.naming.fields.attribute;
        };
        let key = self.memory.cache.word(key_slot);
        (self.naming).attribute(&mut self.memory, (class.pointer, &class.name), key)
    }

    fn learn_names(&mut self, code: u64) {
        if !self.is_naming {
            let names = self.memory.field(code, self.memory.layout.code_names);
            self.naming.names_in_code.extend(self.memory.items(names));
        }
    }

    fn name_closure(&mut self, function: u64, out: &mut [Reference]) {
        let slot = function + SHARED.function_closure as u64;
        let reference = out.iter_mut().find(|reference| reference.position == slot);
        if let Some(reference) = reference.filter(|_| self.is_naming) {
            reference.field = self.naming.fields.inner;
            let code = self.memory.field(function, SHARED.function_code);
            let closure = self.memory.map.pointer(reference.target);
            self.purposes.insert(closure, Purpose::Closure(code));
        }
    }

    /// The first dict of an `lru_cache` is its cache, and its first function is the one that it wraps.
    fn name_cache(&mut self, out: &mut [Reference]) {
        if !self.is_naming {
            return;
        }
        let mut first = |kind| {
            out.iter().position(|reference| {
                let pointer = self.memory.map.pointer(reference.target);
                self.type_of(pointer)
                    .is_some_and(|class| class.kind == kind)
            })
        };
        let Some((cache, function)) = first(Kind::Dict).zip(first(Kind::Function)) else {
            return;
        };
        let function = self.memory.map.pointer(out[function].target);
        let name = self.memory.field(function, SHARED.function_qualified_name);
        if let Some(name) = self.memory.text(name) {
            out[cache].field = self.naming.global(&format!("lru_cache of {name}()"), 0);
        }
    }
}
