//! Reads from a map, V8's hidden class, what its objects are called and what their properties are.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::constants::{Body, Constants, after_first_context};
use super::memory::Memory;
use crate::layouts::v8::{
    ANONYMOUS, CLOSURE, CODE, Extent, SHAPE, Sort, Words, instance_type, map, small_integer,
};
use crate::model::Pool;
use crate::terms::Vocabulary;
use crate::terms::javascript::{self, Fields, Owner};
use crate::walk::{Address, Class, ClassId, ClassRole, FieldId, Names};

const RECENT: usize = 1024;
const DESCRIPTORS: u64 = 5;
const IS_DICTIONARY: u64 = 1 << 21;
/// These are bits of a descriptor's details.
const IS_IN_DESCRIPTOR: u64 = 32;
const INDEX_SHIFT: u64 = 19;
/// A map's count of descriptors, and a field's index, have ten bits each.
const TEN_BITS: u64 = 0x3ff;
/// These are indices of words in an object.
pub(super) const PROPERTIES: u64 = 1;
pub(super) const ELEMENTS: u64 = 2;
/// The entries of a dictionary begin here, and each has a key, a value and details.
pub(super) const FIRST_ENTRY: u64 = 8;
const MAX_ENTRIES_OF_A_PROTOTYPE: u64 = 4096;

pub(super) struct Shape {
    pointer: u64,
    /// This is `None` for a read-only map.
    pub address: Option<Address>,
    pub instance_type: u64,
    pub body: Body,
    pub is_external: bool,
    pub extent: Extent,
    pub class: ClassId,
    pub owner: Owner,
    /// These name the properties that are fields, by their index. The first `inner` of them lie at
    /// the end of the object, and the rest in its array of properties.
    pub keys: Vec<Option<String>>,
    pub fields: Rc<[FieldId]>,
    pub inner: u64,
    /// This is the map's constructor or its parent. The map of a context has its native context here.
    pub constructor: u64,
}

pub(super) struct Shapes<'a> {
    pub constants: &'a Constants,
    pub vocabulary: &'a Vocabulary,
    pub names: Names,
    pub fields: Fields,
    known: FxHashMap<u64, Rc<Shape>>,
    recent: Vec<Option<Rc<Shape>>>,
    /// The key is the string or the symbol that names a property.
    keys: FxHashMap<u64, Option<String>>,
    /// The key is a prototype, and the value is the `SharedFunctionInfo` of its constructor.
    constructors: FxHashMap<u64, Option<u64>>,
}

impl<'a> Shapes<'a> {
    pub(super) fn new(constants: &'a Constants, vocabulary: &'a Vocabulary) -> Self {
        let mut names = Names::new(javascript::SCOPES);
        names.are_young_local = true;
        let fields = Fields::new(&mut names);
        Self {
            constants,
            vocabulary,
            names,
            fields,
            known: FxHashMap::default(),
            recent: vec![None; RECENT],
            keys: FxHashMap::default(),
            constructors: FxHashMap::default(),
        }
    }

    pub(super) fn is_known(&self, pointer: u64) -> bool {
        self.known.contains_key(&pointer)
    }

    /// Returns `None` unless `pointer` points to a map.
    #[inline(always)]
    pub(super) fn at(&mut self, memory: &mut Memory, pointer: u64) -> Option<Rc<Shape>> {
        let slot = (pointer >> 3) as usize % RECENT;
        if (self.recent[slot].as_ref()).is_none_or(|recent| recent.pointer != pointer) {
            self.recent[slot] = Some(self.look_up(memory, pointer)?);
        }
        self.recent[slot].clone()
    }

    /// Maps are old, so what is known of one holds until the walk ends.
    #[inline(never)]
    fn look_up(&mut self, memory: &mut Memory, pointer: u64) -> Option<Rc<Shape>> {
        if let Some(known) = self.known.get(&pointer) {
            return Some(known.clone());
        }
        if memory.type_of(pointer)? != self.constants.layout.map {
            return None;
        }
        let shape = Rc::new(self.read(memory, pointer)?);
        memory.checked(()).ok()?;
        self.known.insert(pointer, shape.clone());
        Some(shape)
    }

    fn read(&mut self, memory: &mut Memory, pointer: u64) -> Option<Shape> {
        let numbers = memory.word(pointer, 1)?;
        let [words, first_inner, ..] = numbers.to_le_bytes();
        let instance_type = instance_type(numbers);
        let (sort, extent) = self.constants.layout.of(instance_type, words.into());
        let body = self.constants.body(instance_type);
        let mut keys = Vec::new();
        let mut inner = 0;
        let (class, owner) = match sort {
            Sort::Receiver | Sort::Closure => {
                keys = self.keys_of(memory, pointer)?;
                inner = words.saturating_sub(first_inner).into();
                self.name_receivers(memory, pointer, instance_type, &keys)?
            }
            Sort::Internal(name) => (
                self.internal_class(name, sort, instance_type),
                Owner::BuiltIn,
            ),
            Sort::Gap => return None,
        };
        let is_external = self.constants.is_external(instance_type);
        let class = Class {
            pool: is_external.then_some(Pool::External),
            ..class
        };
        Some(Shape {
            pointer,
            is_external,
            address: memory.address(pointer),
            instance_type,
            body,
            extent,
            class: self.names.add_class(class),
            fields: self.fields_of(&keys, &owner),
            owner,
            keys,
            inner,
            constructor: memory.word(pointer, map::CONSTRUCTOR_OR_PARENT)?,
        })
    }

    /// V8 compiles and flushes code as it goes. So code counts for no holder of the program, and its
    /// growth is in doubt.
    fn internal_class(&self, name: &str, sort: Sort, instance_type: u64) -> Class {
        let constants = self.constants;
        let is_code = sort == CODE || instance_type == constants.script;
        let is_global = [
            constants.global_dictionary,
            constants.first_context + after_first_context::NATIVE,
        ];
        let is_value = [
            "(string)",
            "(concatenated string)",
            "(sliced string)",
            "(number)",
            "(bigint)",
            "(symbol)",
        ];
        let role = if is_code || sort == SHAPE || is_global.contains(&instance_type) {
            ClassRole::Module
        } else if is_value.contains(&name) {
            ClassRole::BuiltIn
        } else {
            ClassRole::Part
        };
        Class {
            awaits_collector: is_code,
            ..Class::new(name, role)
        }
    }

    /// Returns the keys of the map's fields, by their index.
    fn keys_of(&mut self, memory: &mut Memory, pointer: u64) -> Option<Vec<Option<String>>> {
        let mut keys = Vec::new();
        for (key, details, _) in self.descriptors(memory, pointer)? {
            if details & IS_IN_DESCRIPTOR == 0 {
                let index = (details >> INDEX_SHIFT & TEN_BITS) as usize;
                keys.resize(keys.len().max(index + 1), None);
                keys[index] = self.key(memory, key);
            }
        }
        Some(keys)
    }

    /// Returns the key, the details and the value of each of a map's own descriptors.
    fn descriptors(&self, memory: &mut Memory, pointer: u64) -> Option<Vec<(u64, u64, u64)>> {
        let count = memory.word(pointer, map::FLAGS)? >> 10 & TEN_BITS;
        let array = memory.word(pointer, DESCRIPTORS)?;
        let descriptor = |index: u64| {
            let mut word =
                |at| memory.word(array, self.constants.first_descriptor + 3 * index + at);
            Some((word(0)?, small_integer(word(1)?), word(2)?))
        };
        (0..count).map(descriptor).collect()
    }

    /// Returns the name of a property, unless it may be data.
    pub(super) fn key(&mut self, memory: &mut Memory, key: u64) -> Option<String> {
        if let Some(known) = self.keys.get(&key) {
            return known.clone();
        }
        let is_symbol = memory.type_of(key)? == self.constants.symbol;
        let string = if is_symbol { memory.word(key, 2)? } else { key };
        let name = memory.text(string).filter(|name| self.vocabulary.has(name));
        let name = name.map(|name| match is_symbol && !name.starts_with('#') {
            true => format!("[{name}]"),
            false => name,
        });
        memory.checked(()).ok()?;
        self.keys.insert(key, name.clone());
        name
    }

    fn name_receivers(
        &mut self,
        memory: &mut Memory,
        pointer: u64,
        instance_type: u64,
        keys: &[Option<String>],
    ) -> Option<(Class, Owner)> {
        let layout = &self.constants.layout;
        if layout.is_function(instance_type) {
            return Some((Class::new(CLOSURE, ClassRole::BuiltIn), Owner::Plain));
        }
        if self.constants.body(instance_type) == Body::Generator {
            return Some((javascript::class_of_suspended_functions(), Owner::BuiltIn));
        }
        let is_prototype = memory.word(pointer, map::FLAGS)? & map::IS_OF_A_PROTOTYPE != 0;
        let shared = (!is_prototype)
            .then(|| self.constructor(memory, pointer))
            .flatten();
        let name = shared.map(|shared| {
            memory
                .function_name(layout, shared)
                .unwrap_or(ANONYMOUS.into())
        });
        let Some((shared, name)) = shared.zip(name).filter(|(_, name)| name != "Object") else {
            let is_plain = instance_type == self.constants.plain_object && !is_prototype;
            let keys = if is_plain { keys } else { &[] };
            return Some((javascript::class_of_plain_objects(keys), Owner::Plain));
        };
        let is_own = self
            .file_of(memory, shared)
            .is_some_and(|file| !file.starts_with("node:"));
        Some(javascript::class_of_instances(&name, is_own))
    }

    /// Returns the path of a function's script.
    pub(super) fn file_of(&self, memory: &mut Memory, shared: u64) -> Option<String> {
        let script = memory.script_of(self.constants, shared)?;
        memory.name_of_script(script)
    }

    /// A map knows only the base class that allocated its objects, so their prototype is asked first.
    fn constructor(&mut self, memory: &mut Memory, pointer: u64) -> Option<u64> {
        let layout = &self.constants.layout;
        let shared_of = |memory: &mut Memory, function| {
            memory
                .type_of(function)
                .filter(|&kind| layout.is_function(kind))?;
            memory.word(function, layout.function_shared)
        };
        let prototype = memory.word(pointer, map::PROTOTYPE)?;
        let own = self
            .constructors
            .get(&prototype)
            .copied()
            .unwrap_or_else(|| {
                let function = self.constructor_property(memory, prototype);
                let shared = function.and_then(|function| shared_of(memory, function));
                let is_old = memory
                    .address(prototype)
                    .is_some_and(|at| !memory.map.is_young(at));
                if is_old && memory.checked(()).is_ok() {
                    self.constructors.insert(prototype, shared);
                }
                shared
            });
        own.or_else(|| {
            let mut at = pointer;
            for _ in 0..map::MAX_ANCESTORS {
                at = memory.word(at, map::CONSTRUCTOR_OR_PARENT)?;
                if memory.type_of(at)? != layout.map {
                    break;
                }
            }
            shared_of(memory, at)
        })
    }

    fn constructor_property(&self, memory: &mut Memory, object: u64) -> Option<u64> {
        const NAME: &str = "constructor";
        let is_wanted = |memory: &mut Memory, key| {
            memory.word(key, 1).map(small_integer) == Some(NAME.len() as u64)
                && memory.text(key).as_deref() == Some(NAME)
        };
        if self.constants.body(memory.type_of(object)?) == Body::Internal {
            return None;
        }
        let pointer = memory.word(object, 0)?;
        let properties = memory.word(object, PROPERTIES)?;
        if memory.word(pointer, map::FLAGS)? & IS_DICTIONARY != 0 {
            let end =
                small_integer(memory.word(properties, 1)?).min(3 * MAX_ENTRIES_OF_A_PROTOTYPE);
            let at = (FIRST_ENTRY..end + 2).step_by(3).find(|&at| {
                memory
                    .word(properties, at)
                    .is_some_and(|key| is_wanted(memory, key))
            })?;
            return memory.word(properties, at + 1);
        }
        let mut descriptors = self.descriptors(memory, pointer)?.into_iter();
        let (_, details, value) = descriptors.find(|&(key, ..)| is_wanted(memory, key))?;
        if details & IS_IN_DESCRIPTOR != 0 {
            return Some(value);
        }
        let [words, first_inner, ..] = memory.word(pointer, 1)?.to_le_bytes().map(u64::from);
        let index = details >> INDEX_SHIFT & TEN_BITS;
        match (first_inner + index).checked_sub(words) {
            Some(outer) => memory.word(properties, 2 + outer),
            None => memory.word(object, first_inner + index),
        }
    }

    pub(super) fn fields_of(&mut self, keys: &[Option<String>], owner: &Owner) -> Rc<[FieldId]> {
        keys.iter()
            .map(|key| self.field(key.as_deref(), owner))
            .collect()
    }

    pub(super) fn field(&mut self, key: Option<&str>, owner: &Owner) -> FieldId {
        self.fields.of_property(&mut self.names, key, owner)
    }
}
