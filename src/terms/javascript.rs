//! Names JavaScript's objects, variables and properties as people know them.

use std::rc::Rc;

use crate::layouts::v8::CLOSURE;
use crate::model::clip_name;
use crate::walk::{Class, ClassRole, Field, FieldId, FieldRole, Names, Strength, SubtypeOf};

/// This names the holder of all that belongs to the whole program.
pub(crate) const SCOPES: &str = "modules and code";
pub(crate) const ENGINE_ROOTS: &str = "V8's own roots";
pub(crate) const NATIVE_HANDLE: &str = "native handle";
/// The name of a plain object has this many of its keys.
const SHOWN_KEYS: usize = 4;
/// Node keeps its timers in lists of this class, with these links. All of them make one holder.
const TIMER_LIST: &str = "TimersList";
pub(crate) const TIMER_LINKS: [&str; 2] = ["_idleNext", "_idlePrev"];
/// An emitter has its listeners in this property.
pub(crate) const EVENTS: &str = "_events";
/// The variable of a closure has at least this precedence, so that those of modules come first.
const OF_A_CLOSURE: u8 = 2;

/// Says whose properties these are.
#[derive(Clone, Default, PartialEq)]
pub(crate) enum Owner {
    #[default]
    Plain,
    /// This is a class of Node's or of JavaScript's.
    BuiltIn,
    /// This is the name of a class or of a function.
    Named(Rc<str>),
    /// Each property of this object has the listeners of one event.
    Events,
}

#[derive(Clone, Copy)]
pub(crate) struct Fields {
    pub element: FieldId,
    pub key: FieldId,
    pub value: FieldId,
    pub property: FieldId,
    pub reaction: FieldId,
    pub internal: FieldId,
    pub inner: FieldId,
    /// `Array.prototype.shift` moves the start of an array's elements.
    pub shifting: FieldId,
    pub map: FieldId,
    pub events: FieldId,
}

impl Fields {
    pub(crate) fn new(names: &mut Names) -> Self {
        let mut add = |field| names.add_field(field);
        let built_in = |name| Field::new(name, FieldRole::BuiltIn);
        let inner = |name| Field::new(name, FieldRole::Inner);
        Self {
            element: add(built_in("element")),
            key: add(built_in("key")),
            value: add(built_in("value")),
            property: add(built_in("property")),
            reaction: add(built_in("reaction")),
            internal: add(Field {
                precedence: 2,
                ..built_in("internal")
            }),
            inner: add(inner("contents")),
            shifting: add(Field {
                is_watched: true,
                ..inner("contents")
            }),
            map: add(Field {
                is_common: true,
                ..inner("shape")
            }),
            events: add(inner(EVENTS)),
        }
    }

    /// `key` is `None` if it may be data.
    pub(crate) fn of_property(
        &self,
        names: &mut Names,
        key: Option<&str>,
        owner: &Owner,
    ) -> FieldId {
        let field = match (key, owner) {
            (None, _) => return self.property,
            (Some(EVENTS), _) => return self.events,
            (Some(event), Owner::Events) => {
                Field::new(format!("listeners of \"{event}\""), FieldRole::Global)
            }
            (Some(key), Owner::BuiltIn) if TIMER_LINKS.contains(&key) => {
                Field::new("timers", FieldRole::Global)
            }
            (Some(key), Owner::BuiltIn) => Field {
                precedence: 1,
                ..Field::new(key, FieldRole::BuiltIn)
            },
            (Some(key), Owner::Plain) => Field {
                precedence: 1,
                ..Field::new(key, FieldRole::Own)
            },
            (Some(key), Owner::Named(class)) => Field {
                declared_in: Some(class.to_string()),
                ..Field::new(key, FieldRole::Own)
            },
        };
        names.add_field(field)
    }
}

pub(crate) fn is_of_a_library(path: &str) -> bool {
    path.starts_with("node:") || path.contains("/node_modules/")
}

/// Returns the end of a path that identifies the file.
pub(crate) fn short_path(path: &str) -> &str {
    match path.rsplit_once("/node_modules/") {
        Some((_, package)) => package,
        None if path.starts_with("node:") => path,
        None => &path[path.rmatch_indices('/').nth(1).map_or(0, |(at, _)| at + 1)..],
    }
}

/// Returns a field whose name says all.
fn named(name: &str, precedence: u8) -> Field {
    Field {
        precedence,
        is_of_a_module: precedence < OF_A_CLOSURE,
        ..Field::new(clip_name(name), FieldRole::Global)
    }
}

/// Returns `None` for a variable of V8's own, whose name begins with a dot.
pub(crate) fn variable(name: &str, file: Option<&str>, is_of_a_module: bool) -> Option<Field> {
    let place = file.map_or(String::new(), |file| format!(" in {}", short_path(file)));
    // Of several names for one object, that at the top of the application's own file comes first.
    let precedence =
        OF_A_CLOSURE * u8::from(!is_of_a_module) + u8::from(file.is_none_or(is_of_a_library));
    (!name.starts_with('.')).then(|| named(&format!("variable \"{name}\"{place}"), precedence))
}

pub(crate) fn export(name: &str, file: &str) -> Field {
    named(
        &format!("export \"{name}\" of {}", short_path(file)),
        is_of_a_library(file).into(),
    )
}

pub(crate) fn global(key: Option<&str>) -> Field {
    match key {
        Some(key) => named(&format!("global.{key}"), 0),
        None => named("a global variable", 1),
    }
}

/// V8 keeps no names for the registers of a suspended function.
pub(crate) fn local_of(function: &str) -> Field {
    Field {
        strength: Strength::Local(0),
        ..Field::new(format!("local of {function}()"), FieldRole::Global)
    }
}

pub(crate) fn local_on_the_stack() -> Field {
    Field {
        strength: Strength::Local(1),
        is_guess: true,
        ..Field::new("local variable", FieldRole::Root)
    }
}

pub(crate) fn class_of_closures(function: &str) -> Class {
    Class {
        subtype_of: Some(SubtypeOf {
            row: CLOSURE,
            axis: "function",
        }),
        ..Class::new(format!("{CLOSURE} {function}"), ClassRole::BuiltIn)
    }
}

/// The chain to a function that keeps being resumed is new each time, so it names no holder.
pub(crate) fn class_of_suspended_functions() -> Class {
    Class::new("(suspended function)", ClassRole::Module)
}

/// `is_own` says whether the constructor is the program's or a library's, and not Node's.
pub(crate) fn class_of_instances(constructor: &str, is_own: bool) -> (Class, Owner) {
    match constructor {
        name if is_own => (Class::new(name, ClassRole::Own), Owner::Named(name.into())),
        TIMER_LIST => (Class::new(TIMER_LIST, ClassRole::Module), Owner::BuiltIn),
        name => (Class::new(name, ClassRole::BuiltIn), Owner::BuiltIn),
    }
}

/// The name is such as `{id, user, …}`, unless none of the keys is in the program's source.
pub(crate) fn class_of_plain_objects(keys: &[Option<String>]) -> Class {
    let mut shown = Vec::from_iter(keys.iter().flatten().take(SHOWN_KEYS).map(String::as_str));
    if shown.is_empty() {
        return Class::new("Object", ClassRole::BuiltIn);
    }
    if shown.len() < keys.len() {
        shown.push("…");
    }
    Class::new(format!("{{{}}}", shown.join(", ")), ClassRole::BuiltIn)
}
