//! The names that chains have on CPython. Only names from the program's code get into them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::Memory;
use crate::layouts::cpython::SHARED;
use crate::model::clip_name;
use crate::walk::{Class, ClassId, ClassRole, Field, FieldId, FieldRole, Names, Strength};

/// These levels order the local variables. The frames of a thread have those from 0 on, the
/// outermost first, and those within a coroutine go on from [`COROUTINE`].
pub(super) const COROUTINE: u8 = 128;
pub(super) const INNERMOST: u8 = 250;

/// The variable of a closure has this precedence, and those of modules and classes come before it.
pub(super) const OF_A_CLOSURE: u8 = 3;

pub(super) struct Naming {
    pub names: Names,
    pub fields: Fields,
    /// This is the class of what has turned out to be no object.
    pub nothing: ClassId,
    /// This is the class of the dict of a module or a class.
    pub namespace: ClassId,
    /// These are the strings by which code names attributes. Any other attribute may be data.
    pub names_in_code: FxHashSet<u64>,
    standard_modules: FxHashSet<String>,
    /// The key is a type and the string that names the attribute.
    attributes: FxHashMap<(u64, u64), FieldId>,
}

#[derive(Clone, Copy)]
pub(super) struct Fields {
    pub element: FieldId,
    pub key: FieldId,
    pub value: FieldId,
    pub attribute: FieldId,
    /// This is a field of a C struct that has no name in Python.
    pub internal: FieldId,
    pub inner: FieldId,
    pub class: FieldId,
    pub module: FieldId,
    pub thread: FieldId,
    pub awaited: FieldId,
    pub temporary: FieldId,
    pub unheld: FieldId,
    pub unheld_object: FieldId,
}

/// Says what the variables in the dict of a module or a class are called.
pub(super) struct Namespace {
    /// This is a text such as `module app`.
    pub prefix: String,
    /// Of several names for one object, the application's own comes first.
    pub precedence: u8,
}

impl Naming {
    pub(super) fn new(standard_modules: FxHashSet<String>) -> Self {
        let mut names = Names::new("modules and classes");
        let mut add = |field| names.add_field(field);
        let built_in = |name| Field::new(name, FieldRole::BuiltIn);
        let weak = |name, role, strength| Field {
            strength,
            ..Field::new(name, role)
        };
        let fields = Fields {
            element: add(built_in("element")),
            key: add(built_in("key")),
            value: add(built_in("value")),
            attribute: add(built_in("attribute")),
            internal: add(Field {
                precedence: 2,
                ..built_in("internal")
            }),
            inner: add(Field::new("contents", FieldRole::Inner)),
            class: add(Field {
                is_common: true,
                ..Field::new("__class__", FieldRole::Inner)
            }),
            module: add(Field::new("sys.modules", FieldRole::Root)),
            thread: add(weak(
                "state of a thread",
                FieldRole::Root,
                Strength::Local(INNERMOST),
            )),
            awaited: add(weak(
                "awaited",
                FieldRole::BuiltIn,
                Strength::Local(COROUTINE),
            )),
            temporary: add(Field {
                is_guess: true,
                ..weak("temporary value", FieldRole::Root, Strength::Local(u8::MAX))
            }),
            unheld: add(weak("(nothing visible)", FieldRole::Root, Strength::Unseen)),
            unheld_object: add(Field {
                precedence: 3,
                ..built_in("object")
            }),
        };
        Self {
            fields,
            nothing: names.add_class(Class::new("(objects)", ClassRole::BuiltIn)),
            namespace: names.add_class(Class::new("dict", ClassRole::Scope)),
            names,
            names_in_code: FxHashSet::default(),
            standard_modules,
            attributes: FxHashMap::default(),
        }
    }

    /// `name` is that of a module, or that of a class with its module.
    pub(super) fn is_standard(&self, name: &str) -> bool {
        let first = name.split('.').next().unwrap_or(name);
        self.standard_modules.contains(first)
    }

    /// A built-in class has no module in its name.
    pub(super) fn is_standard_class(&self, name: &str) -> bool {
        !name.contains('.') || self.is_standard(name)
    }

    pub(super) fn of_module(&self, memory: &mut Memory, dict: u64) -> Namespace {
        let name = memory.text_item(dict, "__name__").unwrap_or_default();
        let is_installed = |path: String| path.contains("-packages/");
        let precedence = match memory.text_item(dict, "__file__") {
            _ if self.is_standard(&name) => 2,
            path => path.is_some_and(is_installed).into(),
        };
        Namespace {
            prefix: format!("module {name}"),
            precedence,
        }
    }

    /// Adds a field whose name says all.
    pub(super) fn global(&mut self, name: &str, precedence: u8) -> FieldId {
        self.names.add_field(Field {
            precedence,
            is_of_a_module: precedence < OF_A_CLOSURE,
            is_watched: true,
            ..Field::new(clip_name(name), FieldRole::Global)
        })
    }

    pub(super) fn variable(&mut self, memory: &mut Memory, of: &Namespace, key: u64) -> FieldId {
        let is_name = |name: &String| name.chars().all(|c| c.is_alphanumeric() || c == '_');
        match memory.text(key).filter(is_name) {
            Some(name) => self.global(&format!("{}.{name}", of.prefix), of.precedence),
            None => self.fields.value,
        }
    }

    pub(super) fn member(&mut self, class: &str, name: &str) -> FieldId {
        let field = if self.is_standard_class(class) {
            Field {
                precedence: 1,
                ..Field::new(name, FieldRole::BuiltIn)
            }
        } else {
            Field {
                declared_in: Some(class.into()),
                is_watched: true,
                ..Field::new(name, FieldRole::Own)
            }
        };
        self.names.add_field(field)
    }

    /// `class` is the address of the type that has the name `class_name`.
    #[inline]
    pub(super) fn attribute(
        &mut self,
        memory: &mut Memory,
        (class, class_name): (u64, &str),
        key: u64,
    ) -> FieldId {
        if let Some(&known) = self.attributes.get(&(class, key)) {
            return known;
        }
        let is_in_code = self.names_in_code.contains(&key);
        let Some(name) = is_in_code.then(|| memory.text(key)).flatten() else {
            return self.fields.attribute;
        };
        let field = self.member(class_name, &name);
        self.attributes.insert((class, key), field);
        field
    }

    pub(super) fn local(&mut self, name: &str, function: &str, level: u8) -> FieldId {
        let role = match level {
            COROUTINE => FieldRole::Global,
            _ => FieldRole::Root,
        };
        self.names.add_field(Field {
            strength: Strength::Local(level),
            ..Field::new(
                clip_name(&format!("local \"{name}\" of {function}()")),
                role,
            )
        })
    }
}

/// Reads `sys.stdlib_module_names`.
pub(super) fn standard_modules(memory: &mut Memory, sys_dict: u64) -> FxHashSet<String> {
    const MAX_SLOTS: u64 = 4096;
    let set = memory.item(sys_dict, "stdlib_module_names").unwrap_or(0);
    let table = memory.field(set, SHARED.set_table);
    let last = memory.field(set, SHARED.set_mask).min(MAX_SLOTS) as usize;
    let name = |slot: usize| {
        let key = memory.field(table, slot * SHARED.set_entry_size);
        (key != 0).then(|| memory.text(key))?
    };
    (0..=last).filter_map(name).collect()
}
