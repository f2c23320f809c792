//! Works out how to scan the objects of each class of a dump, with the names that a live walk has.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::classes::{Classes, FieldDump};
use super::records::{REFERENCE, primitive};
use super::sizes::Sizes;
use crate::model::Pool;
use crate::terms::java::{self, DeclaredField, Implicit};
use crate::walk::{Address, ClassId, Field, FieldId, Names, Strength};

/// A dump has no types of fields. In the JDK's containers, those with these names are arrays.
const ARRAY_FIELDS: [&str; 13] = [
    "array",
    "buf",
    "cells",
    "counterCells",
    "elementData",
    "elements",
    "hb",
    "items",
    "nextTable",
    "queue",
    "table",
    "vals",
    "words",
];
const TEXTS: [&str; 2] = ["java.lang.String", "java.lang.AbstractStringBuilder"];

/// Stands for a field that is a reference.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub field: FieldId,
    pub declared_in: u64,
    pub symbol: u64,
}

/// Says what a class needs besides its slots. The ranges are fields in the body of a record.
pub(super) enum Special {
    No,
    ThreadLocalEntry {
        key: Range<usize>,
        value: usize,
    },
    /// A view of another buffer, of a segment or of a file has one of `backers` set, and owns nothing.
    /// One with no cleaner was made by native code, and may be a mapped file too.
    DirectBuffer {
        capacity: Range<usize>,
        cleaner: Range<usize>,
        backers: Vec<Range<usize>>,
    },
}

pub(super) struct Layout {
    pub class: ClassId,
    /// This is the size of an instance.
    pub bytes: u64,
    /// Each comes with its offset.
    pub slots: Vec<(usize, Slot)>,
    pub special: Special,
    /// An object keeps its loader alive. This is `None` for a loader that is built in.
    pub loader: Option<Address>,
}

pub(super) struct Layouts {
    pub names: Names,
    pub classes: Classes,
    pub sizes: Sizes,
    /// The key is a class whose loader is not built in.
    pub loaders: FxHashMap<u64, Address>,
    pub id_bytes: usize,
    known: FxHashMap<u64, Rc<Layout>>,
    /// The index is the type of the elements.
    of_primitives: Vec<ClassId>,
}

impl Layouts {
    pub(super) fn new(classes: Classes, sizes: Sizes, id_bytes: usize) -> Self {
        let mut names = Names::new(java::SCOPES);
        let array = |kind| {
            names.add_class(java::class(
                &format!("{}[]", primitive(kind).unwrap_or_default().0),
                false,
            ))
        };
        let of_primitives = (0..12).map(array).collect();
        Self {
            names,
            classes,
            sizes,
            loaders: FxHashMap::default(),
            id_bytes,
            known: FxHashMap::default(),
            of_primitives,
        }
    }

    #[inline]
    pub(super) fn of_primitives(&self, kind: u8) -> ClassId {
        self.of_primitives[usize::from(kind)]
    }

    #[inline]
    pub(super) fn of(&mut self, class: u64) -> Rc<Layout> {
        if let Some(known) = self.known.get(&class) {
            return known.clone();
        }
        let layout = Rc::new(self.work_out(class));
        self.known.insert(class, layout.clone());
        layout
    }

    pub(super) fn name(&self, class: u64) -> String {
        java::class_name(self.classes.internal_name(class))
    }

    #[cold]
    fn work_out(&mut self, class: u64) -> Layout {
        let name = self.name(class);
        let field = |name| self.classes.field(class, self.id_bytes, name);
        let extends = |name| self.classes.extends(class, name);
        let special = match (field("referent"), field("value"), field("capacity")) {
            (Some(key), Some(value), _) if name == java::THREAD_LOCAL_ENTRY => {
                Special::ThreadLocalEntry {
                    key,
                    value: value.start,
                }
            }
            (_, _, Some(capacity)) if extends("java/nio/DirectByteBuffer") => {
                Special::DirectBuffer {
                    capacity,
                    cleaner: field("cleaner").unwrap_or_default(),
                    backers: ["att", "segment", "fd"]
                        .into_iter()
                        .filter_map(field)
                        .collect(),
                }
            }
            _ => Special::No,
        };
        let mut described = java::class(&name, extends("java/lang/ref/Reference"));
        described.pool = matches!(special, Special::DirectBuffer { .. }).then_some(Pool::Direct);
        let referent = if extends("java/lang/ref/SoftReference") {
            Some(java::implicit(Implicit::SoftReferent))
        } else {
            // A dump after a crash can be full of objects that wait for their finalizer.
            let finalized = Field {
                strength: Strength::Local(1),
                ..java::implicit(Implicit::SoftReferent)
            };
            extends("java/lang/ref/FinalReference").then_some(finalized)
        };
        let mut slots = Vec::new();
        for placed in Vec::from_iter(self.classes.fields(class, self.id_bytes)) {
            let is_of_reference =
                self.classes.internal_name(placed.declared_in) == "java/lang/ref/Reference";
            let field = match self.classes.symbol(placed.field.symbol) {
                _ if placed.field.kind != REFERENCE => None,
                "discovered" if is_of_reference => None,
                "referent" if is_of_reference => referent.clone(),
                _ => Some(self.field(placed.declared_in, placed.field, false)),
            };
            slots.extend(field.map(|field| {
                (
                    placed.offset,
                    self.slot(placed.declared_in, placed.field, field),
                )
            }));
        }
        Layout {
            class: self.names.add_class(described),
            bytes: self.sizes.of_instance(&self.classes, class),
            slots,
            special,
            loader: self.loaders.get(&class).copied(),
        }
    }

    /// Returns the static fields of a class that are not null, each with its value.
    pub(super) fn statics(&mut self, class: u64) -> Vec<(u64, Slot)> {
        let statics = self
            .classes
            .dumps
            .get(&class)
            .map(|dump| dump.statics.clone());
        let references = statics
            .into_iter()
            .flatten()
            .filter(|&(_, value)| value != 0);
        references
            .map(|(declared, value)| {
                (
                    value,
                    self.slot(class, declared, self.field(class, declared, true)),
                )
            })
            .collect()
    }

    fn slot(&mut self, declared_in: u64, declared: FieldDump, field: Field) -> Slot {
        Slot {
            field: self.names.add_field(field),
            declared_in,
            symbol: declared.symbol,
        }
    }

    fn field(&self, declared_in: u64, declared: FieldDump, is_static: bool) -> Field {
        let (class, name) = (self.name(declared_in), self.classes.symbol(declared.symbol));
        // The JVM gives its own references from a class such names as `<resolved_references>`.
        if name.starts_with('<') {
            return java::implicit(Implicit::Constants);
        }
        let is_array = ARRAY_FIELDS.contains(&name) || name == "value" && TEXTS.contains(&&*class);
        java::field(
            &class,
            &DeclaredField::of_a_still_heap(name, if is_array { "[" } else { "L" }, is_static),
        )
    }

    /// Names the values of the `ThreadLocal` that is in a slot.
    pub(super) fn values_of_thread_local(&mut self, slot: Slot) -> FieldId {
        let field = java::values_of_thread_local(
            &self.name(slot.declared_in),
            self.classes.symbol(slot.symbol),
        );
        self.names.add_field(field)
    }
}
