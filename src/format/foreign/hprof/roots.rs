//! Finds the roots of a dump: its classes, its threads with their local variables, and the JVM's own.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use rustc_hash::FxHashMap;

use super::index::Root;
use super::layouts::Layouts;
use super::objects::{Found, Objects};
use super::records::{CHAR, Shape, number};
use crate::terms::java::{self, Implicit};
use crate::walk::{FieldId, Reference};

const MAX_NAME_BYTES: u64 = 256;

struct Finder<'a> {
    objects: &'a mut Objects,
    layouts: &'a mut Layouts,
    roots: Vec<Reference>,
}

/// This also tells `layouts` which classes have a loader that can go.
pub(super) fn find(
    listed: &[(u64, Root)],
    objects: &mut Objects,
    layouts: &mut Layouts,
) -> Vec<Reference> {
    let mut finder = Finder {
        objects,
        layouts,
        roots: Vec::new(),
    };
    finder.add_classes();
    finder.add_roots(listed);
    finder.roots
}

impl Finder<'_> {
    /// An error here comes again in the walk, which reports it.
    fn find(&mut self, id: u64) -> Option<Found> {
        self.objects.find(self.objects.address_of(id)?).ok()?
    }

    fn add_root(&mut self, id: u64, field: FieldId) {
        self.roots.extend(
            self.objects
                .address_of(id)
                .map(|target| Reference::to(target, field)),
        );
    }

    /// The classes of the loaders that are built in are never unloaded, so they are roots.
    fn add_classes(&mut self) {
        let field = self.layouts.names.add_field(java::certain(Implicit::Class));
        let mut classes = Vec::from_iter(
            self.layouts
                .classes
                .dumps
                .iter()
                .map(|(&class, dump)| (class, dump.loader)),
        );
        classes.sort_unstable();
        for (class, loader) in classes {
            let is_own = match self.find(loader).map(|found| found.head.shape) {
                Some(Shape::Instance { class }) => {
                    !java::BUILT_IN_LOADERS.contains(&&*self.layouts.name(class))
                }
                _ => false,
            };
            match self.objects.address_of(loader).filter(|_| is_own) {
                Some(loader) => drop(self.layouts.loaders.insert(class, loader)),
                None => self.add_root(class, field),
            }
        }
    }

    fn add_roots(&mut self, roots: &[(u64, Root)]) {
        let mut of_threads = FxHashMap::default();
        for &(id, root) in roots {
            if let Root::Thread(serial) = root {
                let name = self
                    .thread_name(id)
                    .filter(|name| !name.is_empty())
                    .unwrap_or_else(|| "(unnamed)".into());
                let fields = [Implicit::Thread(&name), Implicit::Local(&name)].map(java::certain);
                of_threads.insert(
                    serial,
                    fields.map(|field| self.layouts.names.add_field(field)),
                );
            }
        }
        let [native, internal] = [Implicit::NativeGlobal, Implicit::Internal]
            .map(|root| self.layouts.names.add_field(java::certain(root)));
        for &(id, root) in roots {
            let field = match root {
                Root::Thread(serial) => of_threads.get(&serial).map(|[thread, _]| *thread),
                Root::Local(serial) => of_threads.get(&serial).map(|[_, local]| *local),
                Root::NativeGlobal => Some(native),
                Root::Other => None,
            };
            self.add_root(id, field.unwrap_or(internal));
        }
    }

    fn field_of(&mut self, object: &Found, name: &str) -> Option<u64> {
        let Shape::Instance { class } = object.head.shape else {
            return None;
        };
        let range = self
            .layouts
            .classes
            .field(class, self.layouts.id_bytes, name)?;
        self.objects
            .body(object, range.start as u64, range.len() as u64)
            .ok()
            .map(number)
    }

    /// Some servers put a request into the name of its thread. So only the words of the program's code are kept.
    fn thread_name(&mut self, thread: u64) -> Option<String> {
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\w+").expect("the pattern is valid"));
        let thread = self.find(thread)?;
        let string = self
            .field_of(&thread, "name")
            .and_then(|id| self.find(id))?;
        let array = self
            .field_of(&string, "value")
            .and_then(|id| self.find(id))?;
        let charset = match (array.head.shape, self.field_of(&string, "coder")) {
            (Shape::Primitives { kind: CHAR, .. }, _) => encoding_rs::UTF_16BE,
            (_, Some(0)) => encoding_rs::WINDOWS_1252,
            _ => encoding_rs::UTF_16LE,
        };
        let name = charset
            .decode_without_bom_handling(self.objects.body(&array, 0, MAX_NAME_BYTES).ok()?)
            .0;
        let without_data = |found: &Captures| {
            let (word, vocabulary) = (&found[0], &self.layouts.classes.vocabulary);
            let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
            // Numbers become stars later, as in a live walk.
            match (
                stem.is_empty() || vocabulary.has(word),
                vocabulary.has(stem),
            ) {
                (true, _) => word.into(),
                (_, true) => format!("{stem}*"),
                _ => "*".into(),
            }
        };
        Some(WORD.replace_all(&name, without_data).into_owned())
    }
}
