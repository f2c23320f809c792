//! Names Java's classes, fields and threads as people know them, and says which are only plumbing.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::clip_name;
use crate::support::{is_of_the_jdk, java_source_name};
use crate::walk::{Class, ClassRole, Field, FieldRole, Strength};

pub(crate) const THREAD_LOCAL_ENTRY: &str = "java.lang.ThreadLocal$ThreadLocalMap$Entry";
/// This names the holder of all classes that are never unloaded.
pub(crate) const SCOPES: &str = "loaded classes";
/// The classes of these loaders are never unloaded, so they are roots.
pub(crate) const BUILT_IN_LOADERS: [&str; 4] = [
    "jdk.internal.loader.ClassLoaders$AppClassLoader",
    "jdk.internal.loader.ClassLoaders$PlatformClassLoader",
    "sun.misc.Launcher$AppClassLoader",
    "sun.misc.Launcher$ExtClassLoader",
];

pub(crate) struct DeclaredField {
    pub name: String,
    /// This is its type, such as `Ljava/lang/String;`.
    pub signature: String,
    pub offset: u32,
    pub is_static: bool,
    pub is_final: bool,
}

impl DeclaredField {
    /// No field changes in a dump or during a pause.
    pub(crate) fn of_a_still_heap(name: &str, signature: &str, is_static: bool) -> Self {
        Self {
            name: name.into(),
            signature: signature.into(),
            offset: 0,
            is_static,
            is_final: true,
        }
    }

    pub(crate) fn is_reference(&self) -> bool {
        self.signature.starts_with(['L', '['])
    }
}

/// Stands for a reference that is in no field of the source code.
#[derive(Clone, Copy)]
pub(crate) enum Implicit<'a> {
    Class,
    Constants,
    Element,
    Hidden,
    /// This is a root that the JVM has for its own purposes.
    Internal,
    Loader,
    /// This is a local variable in the thread of this name.
    Local(&'a str),
    NativeGlobal,
    SoftReferent,
    Thread(&'a str),
    UnnamedThreadLocal,
}

pub(crate) fn implicit(reference: Implicit) -> Field {
    let passing = |name: String| Field {
        strength: Strength::Local(0),
        is_guess: true,
        ..Field::new(name, FieldRole::Root)
    };
    match reference {
        Implicit::Class => Field::new("class", FieldRole::Root),
        Implicit::Constants => Field::new("constant pool", FieldRole::BuiltIn),
        Implicit::Element => Field::new("[]", FieldRole::BuiltIn),
        Implicit::Hidden => Field::new("(hidden field)", FieldRole::BuiltIn),
        Implicit::Internal => passing("the JVM".into()),
        Implicit::Loader => Field {
            is_common: true,
            ..Field::new("class loader", FieldRole::Global)
        },
        Implicit::Local(thread) => passing(format!("local of thread {}", thread_family(thread))),
        Implicit::NativeGlobal => passing("JNI global reference".into()),
        Implicit::SoftReferent => Field {
            strength: Strength::Soft,
            ..Field::new("referent", FieldRole::BuiltIn)
        },
        Implicit::Thread(name) => {
            Field::new(format!("thread {}", thread_family(name)), FieldRole::Root)
        }
        Implicit::UnnamedThreadLocal => Field::new("ThreadLocal", FieldRole::BuiltIn),
    }
}

/// A dump and a search know which words on a stack are references.
pub(crate) fn certain(reference: Implicit) -> Field {
    Field {
        is_guess: false,
        ..implicit(reference)
    }
}

/// Turns a name such as `shop/Cart$$Lambda+0x01` into `shop.Cart$$Lambda/0x01`.
pub(crate) fn class_name(internal: &str) -> String {
    let name = java_source_name(&internal.replace('/', ".").replace("+0x", "/0x"));
    clip_name(&name).to_owned()
}

/// `is_reference` says whether the class extends `java.lang.ref.Reference`.
pub(crate) fn class(name: &str, is_reference: bool) -> Class {
    const PARTS: [&str; 5] = ["Node", "Entry", "TreeBin", "Index", "ThreadLocalMap"];
    let is_nested = name.contains('$')
        && (name.starts_with("java.util.") || name.starts_with("java.lang.ThreadLocal"));
    let role = if name == "java.lang.Class" {
        ClassRole::Scope
    } else if is_nested && PARTS.iter().any(|part| name.ends_with(part)) {
        ClassRole::Part
    } else if name.ends_with("[]") || is_of_the_jdk(name) {
        ClassRole::BuiltIn
    } else {
        ClassRole::Own
    };
    Class {
        awaits_collector: is_reference && name != THREAD_LOCAL_ENTRY,
        ..Class::new(name, role)
    }
}

pub(crate) fn field(class: &str, declared: &DeclaredField) -> Field {
    let (name, role) = match &*declared.name {
        name if declared.is_static => (
            format!("static {}.{name}", simple_name(class)),
            FieldRole::Global,
        ),
        name if is_inner(class, declared) => (name.into(), FieldRole::Inner),
        "val" if is_of_the_jdk(class) => ("value".into(), FieldRole::BuiltIn),
        name if is_of_the_jdk(class) => (name.into(), FieldRole::BuiltIn),
        name => (name.into(), FieldRole::Own),
    };
    Field {
        declared_in: Some(class.into()),
        is_watched: !declared.is_final && (role == FieldRole::Inner || declared.name == "head"),
        ..Field::new(clip_name(&name), role)
    }
}

/// Returns whether the field has the storage of a container or a string.
fn is_inner(class: &str, declared: &DeclaredField) -> bool {
    const WITH_ARRAYS: [&str; 6] = [
        "java.util.",
        "java.lang.String",
        "java.lang.AbstractStringBuilder",
        "java.lang.ThreadLocal",
        "java.io.ByteArrayOutputStream",
        "java.nio.",
    ];
    const WRAPPERS: [(&str, &[&str]); 7] = [
        ("java.util.HashSet", &["map"]),
        ("java.util.TreeSet", &["m"]),
        ("java.util.Properties", &["map"]),
        ("java.util.Collections$", &["c", "list", "m", "s"]),
        ("java.util.concurrent.ConcurrentHashMap$", &["map"]),
        ("java.util.concurrent.CopyOnWriteArraySet", &["al"]),
        ("java.lang.ClassLoader", &["classes"]),
    ];
    let wraps = |(start, fields): &(&str, &[&str])| {
        class.starts_with(start) && fields.contains(&&*declared.name)
    };
    let has_array = |start: &&str| class.starts_with(start) && declared.signature.starts_with('[');
    WITH_ARRAYS.iter().any(has_array) || WRAPPERS.iter().any(wraps)
}

/// Names the values of the `ThreadLocal` that is in a field, if the field has that type.
pub(crate) fn thread_local(class: &str, declared: &DeclaredField) -> Option<Field> {
    if !declared.signature.ends_with("ThreadLocal;") || declared.signature.starts_with('[') {
        return None;
    }
    Some(values_of_thread_local(class, &declared.name))
}

pub(crate) fn values_of_thread_local(class: &str, field: &str) -> Field {
    let name = format!("ThreadLocal {}.{field}", simple_name(class));
    Field {
        declared_in: Some(class.into()),
        ..Field::new(clip_name(&name), FieldRole::Global)
    }
}

/// The threads of a pool differ only in their numbers, and make one holder.
fn thread_family(name: &str) -> String {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b\d[\d.]*|\d+$").expect("the pattern is valid"));
    NUMBER.replace_all(clip_name(name), "*").into_owned()
}

/// Returns the name that the source code has for a class. An anonymous class keeps its outer one.
fn simple_name(class: &str) -> &str {
    let name = class.rsplit('.').next().unwrap_or(class);
    match name.rsplit_once('$') {
        Some((_, nested)) if nested.starts_with(char::is_alphabetic) => nested,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_people_know_them() {
        assert_eq!(class_name("[La/B$$Lambda+0x01;"), "a.B$$Lambda/0x01[]");
        let simple = ["a.Shop$Cache", "a.Shop$1", "a.Registry$"].map(simple_name);
        assert_eq!(simple, ["Cache", "Shop$1", "Registry$"]);
        let threads = ["pool-3-thread-12", "nio-127.0.0.1-80-exec7", "log4j"].map(thread_family);
        assert_eq!(threads, ["pool-*-thread-*", "nio-*-*-exec*", "log4j"]);
    }
}
