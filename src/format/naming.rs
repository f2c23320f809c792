//! How each runtime names its classes. Live sources, recordings and other tools' files all use this.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Description, Naming, Worker};
use crate::support::is_of_the_jdk;

/// The first word is that of a live source, and the second that of a file from the runtime's tools.
const RUNTIMES: [(&[&str], Naming); 4] = [
    (
        &["HotSpot", "JVM"],
        Naming {
            is_built_in: is_of_java,
            family: java_family,
        },
    ),
    (
        &["CPython"],
        Naming {
            is_built_in: is_of_python,
            family: |_| None,
        },
    ),
    (
        &["Node", "V8"],
        Naming {
            is_built_in: is_of_javascript,
            family: |_| None,
        },
    ),
    (
        &["Dart"],
        Naming {
            is_built_in: is_of_dart,
            family: |_| None,
        },
    ),
];

/// A runtime that was built with the probe may follow the habits of any of the others.
const OTHER: Naming = Naming {
    is_built_in: |name| {
        name.eq_ignore_ascii_case("string")
            || RUNTIMES
                .iter()
                .any(|(_, naming)| (naming.is_built_in)(name))
    },
    family: java_family,
};

impl Description {
    /// Returns the description of the process that has this heap.
    pub(crate) fn of_heap(&self, id: u32) -> Cow<'_, Self> {
        let Some(worker) = self.heap(id).and_then(|heap| heap.worker.clone()) else {
            return Cow::Borrowed(self);
        };
        let Worker {
            pid,
            program,
            runtime,
            size_limits,
        } = *worker;
        Cow::Owned(
            Self {
                pid,
                program,
                runtime,
                size_limits,
                ..self.clone()
            }
            .with_naming(),
        )
    }

    /// Adds what is known about the class names of its runtime.
    pub(crate) fn with_naming(self) -> Self {
        let first_word = self.runtime.split(' ').next().unwrap_or_default();
        let known = RUNTIMES
            .iter()
            .find(|(words, _)| words.contains(&first_word));
        Self {
            naming: known.map_or(OTHER, |&(_, naming)| naming),
            ..self
        }
    }
}

/// A name in brackets, such as `(string)`, is that of a row for things that have no class.
fn is_no_class(name: &str) -> bool {
    name.starts_with('(')
}

fn is_of_java(name: &str) -> bool {
    is_no_class(name) || name.ends_with("[]") || is_of_the_jdk(name)
}

fn is_of_python(name: &str) -> bool {
    const TYPES: [&str; 10] = [
        "bytearray",
        "bytes",
        "cell",
        "dict",
        "float",
        "int",
        "list",
        "set",
        "str",
        "tuple",
    ];
    is_no_class(name) || TYPES.contains(&name)
}

fn is_of_javascript(name: &str) -> bool {
    is_no_class(name) || ["Array", "Map", "Object", "Set", "String"].contains(&name)
}

fn is_of_dart(name: &str) -> bool {
    const CLASSES: [&str; 11] = [
        "Context",
        "_Closure",
        "_Double",
        "_GrowableList",
        "_List",
        "_Map",
        "_Mint",
        "_OneByteString",
        "_Set",
        "_TwoByteString",
        "_Uint32List",
    ];
    CLASSES.contains(&name)
}

/// Takes out the part of a generated name that differs from one class to the next.
fn java_family(name: &str) -> Option<String> {
    static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
        // The group of each pattern is what is kept.
        let patterns = [
            r"(\$\$Lambda)(?:\$\d+)?(?:/(?:0x)?[0-9a-f]+)?",
            r"(\$Proxy|Generated\w+Accessor)\d+",
            r"(jdk\.proxy)\d+",
            r"(\$\$\w*CGLIB|\$\$EnhancerByGuice)\$\$\w+",
            r"(\$(?:ByteBuddy|HibernateProxy|MockitoMock))\$\w+",
            r"()/0x[0-9a-f]+",
        ];
        Regex::new(&patterns.join("|")).expect("the pattern is valid")
    });
    let folded = GENERATED.replace_all(name, "$1$2$3$4$5$6");
    (folded != name).then(|| Cow::into_owned(folded))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn naming(runtime: &str) -> Naming {
        Description::new("program", runtime).with_naming().naming
    }

    #[test]
    fn generated_names_fold_and_ordinary_ones_do_not() {
        let family = naming("JVM class histogram").family;
        for (name, folded) in [
            ("a.B$$Lambda$14/0x0000000800c03000", "a.B$$Lambda"),
            ("a.B$$Lambda/0x00007f10[]", "a.B$$Lambda[]"),
            ("a.B$$Lambda$3/1831932724", "a.B$$Lambda"),
            ("jdk.proxy2.$Proxy41", "jdk.proxy.$Proxy"),
            ("a.Service$$SpringCGLIB$$0", "a.Service$$SpringCGLIB"),
            (
                "java.lang.invoke.LambdaForm$MH/0x0000000800c01000",
                "java.lang.invoke.LambdaForm$MH",
            ),
        ] {
            assert_eq!(family(name).as_deref(), Some(folded));
        }
        assert_eq!(family("a.Sha256$1"), None);
    }

    #[test]
    fn a_name_is_built_in_only_in_its_own_runtime() {
        let runtimes = [
            "HotSpot 21 G1",
            "CPython 3.13",
            "Node 22",
            "Dart 3.9",
            "ToyVM",
        ];
        let is_built_in = runtimes.map(|runtime| (naming(runtime).is_built_in)("Context"));
        assert_eq!(is_built_in, [false, false, false, true, true]);
    }
}
