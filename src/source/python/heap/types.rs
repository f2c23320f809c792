//! Finds out what a type's objects hold, and in which words.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::memory::Memory;
use super::naming::Naming;
use crate::layouts::cpython::{OBJECT_MEMBERS, SHARED, flag, preheader};
use crate::model::{Pool, clip_name};
use crate::walk::{Class, ClassId, ClassRole, FieldId};

const RECENT: usize = 256;
/// These bound the loops over what may be garbage.
const MAX_ANCESTORS: usize = 64;
const MAX_MEMBERS: usize = 1024;
const MAX_BASIC_SIZE: u64 = 1 << 16;
const MAX_ITEM_SIZE: u64 = 1 << 10;
const OBJECT_HEADER: usize = 16;

/// Says how the references are found that do not lie in the fixed part of an object.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plain,
    Str,
    Int,
    /// It has a number of bytes that is its length.
    Bytes,
    ByteArray,
    Tuple,
    List,
    Dict,
    Set,
    Deque,
    SimpleQueue,
    Array,
    PlainArray,
    Module,
    Type,
    Function,
    Cell,
    Code,
    Generator,
    Frame,
    LruCache,
}

/// Says which words in the fixed part of a built-in type's objects can be references.
#[derive(Clone, Copy)]
enum Words {
    All,
    None,
    /// The other words are no references, or borrowed ones.
    Within(usize, usize),
}

/// `_lru_list_elem` borrows its neighbours, and then has a hash, its key and its result.
const LRU_ENTRY: Words = Words::Within(40, 56);
const WEAK: Words = Words::Within(
    SHARED.weak_reference_callback,
    SHARED.weak_reference_callback + 8,
);
/// A frame object has its caller first. In 3.10 its code, its namespaces and its tracer follow.
const FRAME: Words = Words::Within(16, 80);

fn built_in(name: &str, minor: u8) -> Option<(Kind, Words)> {
    Some(match name {
        "str" => (Kind::Str, Words::None),
        "int" => (Kind::Int, Words::None),
        "float" | "complex" => (Kind::Plain, Words::None),
        "bytes" => (Kind::Bytes, Words::None),
        "bytearray" => (Kind::ByteArray, Words::None),
        "tuple" => (Kind::Tuple, Words::None),
        "list" => (Kind::List, Words::None),
        "dict" => (Kind::Dict, Words::None),
        "set" | "frozenset" => (Kind::Set, Words::None),
        "collections.deque" => (Kind::Deque, Words::None),
        "_queue.SimpleQueue" if minor >= 13 => (Kind::SimpleQueue, Words::None),
        "numpy.ndarray" => (Kind::Array, Words::All),
        "array.array" => (Kind::PlainArray, Words::None),
        "module" => (Kind::Module, Words::All),
        "type" => (Kind::Type, Words::All),
        "function" => (Kind::Function, Words::All),
        "cell" => (Kind::Cell, Words::None),
        "code" => (Kind::Code, Words::All),
        "generator" | "coroutine" | "async_generator" if minor >= 11 => {
            (Kind::Generator, Words::All)
        }
        "frame" => (Kind::Frame, FRAME),
        "functools._lru_cache_wrapper" => {
            (Kind::LruCache, Words::Within(LRU_CACHE_FIELDS, usize::MAX))
        }
        "functools._lru_list_elem" => (Kind::Plain, LRU_ENTRY),
        "weakref"
        | "weakproxy"
        | "weakcallableproxy"
        | "weakref.ReferenceType"
        | "weakref.ProxyType"
        | "weakref.CallableProxyType" => (Kind::Plain, WEAK),
        _ => return None,
    })
}

/// An `_lru_cache_wrapper` begins with the head of its list of entries.
const LRU_CACHE_FIELDS: usize = 56;

pub(super) struct Type {
    pub pointer: u64,
    pub name: String,
    pub class: ClassId,
    pub kind: Kind,
    pub flags: usize,
    pub preheader: u64,
    pub basic_size: u64,
    pub item_size: u64,
    /// This is 0 for none, and negative if it counts from the end of the object.
    pub dict_offset: i64,
    /// This is the table of the keys that its instances share.
    pub cached_keys: u64,
    /// Each of these words counts as a reference if it points to an object.
    pub words: Vec<(usize, FieldId)>,
    /// Says whether it has a second reference to each of its keys, as an `OrderedDict` does.
    pub holds_keys_twice: bool,
}

impl Type {
    #[inline]
    pub(super) fn has(&self, any: usize) -> bool {
        self.flags & any != 0
    }
}

pub(super) struct Types {
    /// This is `type` itself.
    root: u64,
    known: FxHashMap<u64, Rc<Type>>,
    recent: Vec<Option<Rc<Type>>>,
}

impl Types {
    /// `object` is any object whose type is a built-in one, or a class with no metaclass.
    pub(super) fn new(memory: &mut Memory, object: u64) -> Self {
        let class = memory.field(object, SHARED.object_type);
        Self {
            root: memory.field(class, SHARED.object_type),
            known: FxHashMap::default(),
            recent: vec![None; RECENT],
        }
    }

    pub(super) fn is_known(&self, pointer: u64) -> bool {
        self.known.contains_key(&pointer)
    }

    /// Returns the type of the object at `pointer`, if a live object is there.
    #[inline(always)]
    pub(super) fn of(
        &mut self,
        memory: &mut Memory,
        naming: &mut Naming,
        pointer: u64,
    ) -> Option<Rc<Type>> {
        let count = memory.field(pointer, 0);
        if !memory.is_count(count) {
            return None;
        }
        let class = memory.field(pointer, SHARED.object_type);
        self.at(memory, naming, class)
    }

    /// Returns the type that is at `pointer`, if one is.
    #[inline(always)]
    pub(super) fn at(
        &mut self,
        memory: &mut Memory,
        naming: &mut Naming,
        pointer: u64,
    ) -> Option<Rc<Type>> {
        let slot = (pointer >> 4 ^ pointer >> 12) as usize % RECENT;
        if (self.recent[slot].as_ref()).is_none_or(|recent| recent.pointer != pointer) {
            self.recent[slot] = Some(self.look_up(memory, naming, pointer)?);
        }
        self.recent[slot].clone()
    }

    #[inline(never)]
    fn look_up(
        &mut self,
        memory: &mut Memory,
        naming: &mut Naming,
        pointer: u64,
    ) -> Option<Rc<Type>> {
        if let Some(known) = self.known.get(&pointer) {
            return Some(known.clone());
        }
        if !self.is_type(memory, pointer) {
            return None;
        }
        let class = Rc::new(read(memory, naming, pointer)?);
        self.known.insert(pointer, class.clone());
        Some(class)
    }

    /// A type's type is `type` or a subclass of it, and following that link ends at `type`.
    fn is_type(&self, memory: &mut Memory, pointer: u64) -> bool {
        const MAX_METATYPES: usize = 6;
        let mut at = pointer;
        for _ in 0..MAX_METATYPES {
            let is_plausible = at.is_multiple_of(8) && (1 << 16..1 << 47).contains(&at);
            if !is_plausible || memory.field(at, 0) == 0 || !memory.has_flag(at, flag::TYPE) {
                return false;
            }
            at = memory.field(at, SHARED.object_type);
            if at == self.root {
                return true;
            }
        }
        false
    }
}

/// Returns the name as the agent gives it, such as `app.models.User`.
fn name_of(memory: &mut Memory, pointer: u64, flags: usize) -> String {
    let qualified = (flags & flag::HEAP_TYPE != 0).then(|| {
        let name = memory.field(pointer, memory.layout.type_qualified_name);
        let name = memory.text(name)?;
        let dict = memory.field(pointer, SHARED.type_dict);
        match memory.text_item(dict, "__module__")? {
            module if module == "builtins" => Some(name),
            module => Some(format!("{module}.{name}")),
        }
    });
    let name = qualified
        .flatten()
        .unwrap_or_else(|| c_name(memory, pointer));
    clip_name(&name).into()
}

fn c_name(memory: &mut Memory, pointer: u64) -> String {
    let name = memory.field(pointer, SHARED.type_name);
    memory.c_text(name)
}

fn read(memory: &mut Memory, naming: &mut Naming, pointer: u64) -> Option<Type> {
    let flags = memory.field(pointer, SHARED.type_flags) as usize;
    let basic_size = memory.field(pointer, SHARED.type_basic_size);
    let item_size = memory.field(pointer, SHARED.type_item_size);
    if basic_size > MAX_BASIC_SIZE || item_size > MAX_ITEM_SIZE {
        return None;
    }
    let name = name_of(memory, pointer, flags);
    let mut base = (Kind::Plain, Words::None, OBJECT_HEADER);
    let mut members = FxHashMap::default();
    let mut holds_keys_twice = false;
    let mut ancestor = pointer;
    for _ in 0..MAX_ANCESTORS {
        add_members(memory, ancestor, &mut members);
        let c_name = c_name(memory, ancestor);
        holds_keys_twice |= c_name == "collections.OrderedDict";
        // A `class` statement can use a built-in name too, but never one with a dot.
        let is_static = memory.field(ancestor, SHARED.type_flags) as usize & flag::HEAP_TYPE == 0;
        let known = built_in(&c_name, memory.layout.minor);
        if let Some((kind, words)) = known.filter(|_| is_static || c_name.contains('.')) {
            base = (
                kind,
                words,
                memory.field(ancestor, SHARED.type_basic_size) as usize,
            );
            break;
        }
        ancestor = memory.field(ancestor, SHARED.type_base);
        if ancestor == 0 {
            break;
        }
    }
    let (kind, base_words, base_size) = base;
    let dict_offset = memory.field(pointer, SHARED.type_dict_offset) as i64;
    let weak_list = memory.field(pointer, SHARED.type_weak_list_offset) as usize;
    let end = match (kind, memory.layout.generator_frame) {
        (Kind::Generator, Some(frame)) => frame,
        // What a subclass adds to these comes after their items.
        (Kind::Int | Kind::Bytes | Kind::Tuple, _) => 0,
        _ => basic_size as usize,
    };
    let is_reference = |&offset: &usize| {
        let is_of_base = match base_words {
            Words::All => true,
            Words::None => false,
            Words::Within(start, end) => (start..end).contains(&offset),
        };
        (is_of_base || offset >= base_size) && offset != weak_list && offset as i64 != dict_offset
    };
    let offsets = (OBJECT_HEADER..end.saturating_sub(7))
        .step_by(8)
        .filter(is_reference);
    let words = offsets.map(|offset| match members.get(&offset) {
        Some(member) => (offset, naming.member(&name, member)),
        None => (offset, naming.fields.internal),
    });
    let words = words.collect();
    let role = match kind {
        Kind::Module | Kind::Type => ClassRole::Scope,
        Kind::Code | Kind::Frame => ClassRole::Part,
        _ if name == "functools._lru_list_elem" => ClassRole::Part,
        _ if naming.is_standard_class(&name) => ClassRole::BuiltIn,
        _ => ClassRole::Own,
    };
    let is_on_heap = flags & flag::HEAP_TYPE != 0;
    Some(Type {
        pointer,
        class: naming.names.add_class(Class {
            pool: (kind == Kind::Array).then_some(Pool::External),
            ..Class::new(&name, role)
        }),
        name,
        kind,
        flags,
        preheader: preheader(flags) as u64,
        basic_size,
        item_size,
        dict_offset,
        cached_keys: match is_on_heap {
            true => memory.field(pointer, memory.layout.type_cached_keys),
            false => 0,
        },
        words,
        holds_keys_twice,
    })
}

/// The members of a class are its `__slots__`.
fn add_members(memory: &mut Memory, class: u64, members: &mut FxHashMap<usize, String>) {
    let table = memory.field(class, SHARED.type_members);
    for entry in (0..MAX_MEMBERS).map(|index| index * SHARED.member_size) {
        let name = if table == 0 {
            0
        } else {
            memory.field(table, entry)
        };
        if name == 0 {
            return;
        }
        if OBJECT_MEMBERS.contains(&memory.int(table, entry + SHARED.member_kind)) {
            let offset = memory.field(table, entry + SHARED.member_offset) as usize;
            members.insert(offset, memory.c_text(name));
        }
    }
}
