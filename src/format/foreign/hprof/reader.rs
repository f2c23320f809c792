//! Gives the engine the roots and the objects of a dump.

use std::fs::File;
use std::io;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{Index, Root};
use super::layouts::{Layout, Layouts, Slot, Special};
use super::objects::{Found, Objects};
use super::records::{CHAR, Shape, number};
use crate::format::foreign::dump::Dump;
use crate::terms::java::{self, Implicit};
use crate::walk::{
    Address, ClassId, Failure, Field, FieldId, Names, Object, Reference, StillHeap, Stop,
};

const ELEMENTS_IN_A_PART: u64 = 4096;
const MAX_INSTANCE_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: u64 = 256;

pub(super) struct Heap {
    objects: Objects,
    layouts: Layouts,
    id_bytes: usize,
    object_count: u64,
    roots: Vec<Reference>,
    thread_locals: FxHashSet<u64>,
    /// The first pass learns the names for the values of each `ThreadLocal`, and the second needs them.
    values_of_thread_locals: FxHashMap<u64, FieldId>,
    /// These are the class `java.lang.Class`, and the size of its objects without their static fields.
    mirror: (ClassId, u64),
    missing: ClassId,
    element: FieldId,
    hidden: FieldId,
    loader: FieldId,
    unnamed_thread_local: FieldId,
    body: Vec<u8>,
}

fn unreadable(error: io::Error) -> Stop {
    Failure::Refused(error.to_string()).into()
}

fn certain(reference: Implicit) -> Field {
    Field {
        is_guess: false,
        ..java::implicit(reference)
    }
}

impl Heap {
    pub(super) fn new(index: Index, file: File) -> Self {
        let sizes = index.gaps.sizes(&index.classes);
        let mut layouts = Layouts::new(index.classes, sizes, index.id_bytes);
        let is_mirror = |class: &u64| layouts.classes.internal_name(*class) == "java/lang/Class";
        let mirror = layouts
            .classes
            .dumps
            .keys()
            .copied()
            .find(is_mirror)
            .unwrap_or(0);
        let mirror_bytes = layouts.sizes.of_instance(&layouts.classes, mirror);
        let names = &mut layouts.names;
        let mut heap = Self {
            objects: Objects::new(index.runs, file, index.id_bytes),
            id_bytes: index.id_bytes,
            object_count: index.objects,
            roots: Vec::new(),
            thread_locals: index.thread_locals,
            values_of_thread_locals: FxHashMap::default(),
            mirror: (
                names.add_class(java::class("java.lang.Class", false)),
                mirror_bytes,
            ),
            missing: names.add_class(java::class("(not in the dump)", false)),
            element: names.add_field(certain(Implicit::Element)),
            hidden: names.add_field(certain(Implicit::Hidden)),
            loader: names.add_field(certain(Implicit::Loader)),
            unnamed_thread_local: names.add_field(certain(Implicit::UnnamedThreadLocal)),
            layouts,
            body: Vec::new(),
        };
        heap.add_classes();
        heap.add_roots(&index.roots);
        heap
    }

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
        let field = self.layouts.names.add_field(certain(Implicit::Class));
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
                let fields = [Implicit::Thread(&name), Implicit::Local(&name)].map(certain);
                of_threads.insert(
                    serial,
                    fields.map(|field| self.layouts.names.add_field(field)),
                );
            }
        }
        let [native, internal] = [Implicit::NativeGlobal, Implicit::Internal]
            .map(|root| self.layouts.names.add_field(certain(root)));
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
        let range = self.layouts.classes.field(class, self.id_bytes, name)?;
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
            match (vocabulary.has(word), vocabulary.has(stem)) {
                (true, _) => word.into(),
                (_, true) => format!("{stem}*"),
                _ => "*".into(),
            }
        };
        Some(WORD.replace_all(&name, without_data).into_owned())
    }

    #[inline]
    fn follow(&mut self, id: u64, slot: Slot, references: &mut Vec<Reference>) {
        let Some(target) = self.objects.address_of(id) else {
            return;
        };
        references.push(Reference::to(target, slot.field));
        if self.thread_locals.contains(&id) {
            self.name_thread_local(id, slot);
        }
    }

    #[cold]
    fn name_thread_local(&mut self, id: u64, slot: Slot) {
        let name = self.layouts.values_of_thread_local(slot);
        // Of several fields, the same one must be chosen in every dump.
        let known = self.values_of_thread_locals.entry(id).or_insert(name);
        *known = std::cmp::min_by_key(*known, name, |&field| &self.layouts.names.field(field).name);
    }

    /// Returns the bytes that the instance owns outside the heap.
    #[inline]
    fn scan_instance(
        &mut self,
        found: &Found,
        layout: &Layout,
        references: &mut Vec<Reference>,
    ) -> io::Result<u64> {
        let mut body = std::mem::take(&mut self.body);
        body.clear();
        body.extend_from_slice(self.objects.body(found, 0, MAX_INSTANCE_BYTES)?);
        let value = |range: std::ops::Range<usize>| body.get(range).map_or(0, number);
        for &(offset, mut slot) in &layout.slots {
            if let Special::ThreadLocalEntry { key, value: at } = &layout.special
                && offset == *at
            {
                slot.field = *self
                    .values_of_thread_locals
                    .get(&value(key.clone()))
                    .unwrap_or(&self.unnamed_thread_local);
            }
            self.follow(value(offset..offset + self.id_bytes), slot, references);
        }
        let outside = match &layout.special {
            Special::DirectBuffer { capacity, backers }
                if backers.iter().all(|backer| value(backer.clone()) == 0) =>
            {
                (value(capacity.clone()) as i32).max(0) as u64
            }
            _ => 0,
        };
        self.body = body;
        Ok(outside)
    }

    fn scan_elements(
        &mut self,
        found: &Found,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> io::Result<()> {
        let bytes = ELEMENTS_IN_A_PART * self.id_bytes as u64;
        self.body.clear();
        self.body
            .extend_from_slice(self.objects.body(found, u64::from(part) * bytes, bytes)?);
        let targets = self
            .body
            .chunks_exact(self.id_bytes)
            .filter_map(|id| self.objects.address_of(number(id)));
        references.extend(targets.map(|target| Reference::to(target, self.element)));
        Ok(())
    }

    /// A sound dump also refers to a few objects that it lacks, which count for nothing.
    #[cold]
    fn scan_class(&mut self, class: u64, references: &mut Vec<Reference>) -> Object {
        let Some(hidden) = self
            .layouts
            .classes
            .dumps
            .get(&class)
            .map(|dump| dump.hidden)
        else {
            return Object::new(self.missing, 0);
        };
        for (id, slot) in self.layouts.statics(class) {
            self.follow(id, slot, references);
        }
        let hidden = hidden
            .into_iter()
            .filter_map(|id| self.objects.address_of(id));
        references.extend(hidden.map(|target| Reference::to(target, self.hidden)));
        references.extend(
            self.layouts
                .loaders
                .get(&class)
                .map(|&loader| Reference::to(loader, self.loader)),
        );
        Object::new(
            self.mirror.0,
            self.mirror.1 + self.layouts.sizes.of_statics(&self.layouts.classes, class),
        )
    }

    fn object_of(&mut self, shape: Shape) -> Object {
        match shape {
            Shape::Instance { class } => {
                let layout = self.layouts.of(class);
                Object::new(layout.class, layout.bytes)
            }
            Shape::Objects { class, .. } => Object::new(
                self.layouts.of(class).class,
                self.layouts.sizes.of_array(shape),
            ),
            Shape::Primitives { kind, .. } => Object::new(
                self.layouts.of_primitives(kind),
                self.layouts.sizes.of_array(shape),
            ),
        }
    }
}

impl StillHeap for Heap {
    fn names(&self) -> &Names {
        &self.layouts.names
    }

    fn used_bytes(&self) -> u64 {
        self.objects.heap_bytes()
    }

    fn roots(&self) -> Vec<Reference> {
        self.roots.clone()
    }

    #[inline]
    fn scan(
        &mut self,
        address: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        let Some(found) = self.objects.find(address).map_err(unreadable)? else {
            return Ok(Some(
                self.scan_class(self.objects.id_of(address), references),
            ));
        };
        let mut object = self.object_of(found.head.shape);
        match found.head.shape {
            Shape::Instance { class } => {
                let layout = self.layouts.of(class);
                object.outside = self
                    .scan_instance(&found, &layout, references)
                    .map_err(unreadable)?;
                references.extend(
                    layout
                        .loader
                        .map(|loader| Reference::to(loader, self.loader)),
                );
            }
            Shape::Objects { length, .. } => {
                self.scan_elements(&found, part, references)
                    .map_err(unreadable)?;
                object.has_more = (u64::from(part) + 1) * ELEMENTS_IN_A_PART < length;
            }
            Shape::Primitives { .. } => {}
        }
        Ok(Some(object))
    }
}

impl Dump for Heap {
    fn object_count(&self) -> u64 {
        self.object_count
    }

    fn for_each_object(&mut self, mut each: impl FnMut(Object)) -> Result<(), Stop> {
        for class in Vec::from_iter(self.layouts.classes.dumps.keys().copied()) {
            each(self.scan_class(class, &mut Vec::new()));
        }
        let mut chunk = 0;
        while let Some(heads) = self.objects.of_chunk(chunk).map_err(unreadable)? {
            for head in heads {
                each(self.object_of(head.shape));
            }
            chunk += 1;
        }
        Ok(())
    }
}
