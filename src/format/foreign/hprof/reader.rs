//! Gives the engine the roots and the objects of a dump.

use std::fs::File;
use std::io;

use rustc_hash::{FxHashMap, FxHashSet};

use super::index::Index;
use super::layouts::{Layout, Layouts, Slot, Special};
use super::objects::{Found, Objects};
use super::records::{Shape, number};
use super::roots;
use crate::format::foreign::dump::Dump;
use crate::terms::java::{self, Implicit};
use crate::walk::{Address, ClassId, Failure, FieldId, Names, Object, Reference, StillHeap, Stop};

const ELEMENTS_IN_A_PART: u64 = 4096;
const MAX_INSTANCE_BYTES: u64 = 1 << 20;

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
        let mut objects = Objects::new(index.runs, file, index.id_bytes);
        let roots = roots::find(&index.roots, &mut objects, &mut layouts);
        let names = &mut layouts.names;
        Self {
            objects,
            id_bytes: index.id_bytes,
            object_count: index.objects,
            roots,
            thread_locals: index.thread_locals,
            values_of_thread_locals: FxHashMap::default(),
            mirror: (
                names.add_class(java::class("java.lang.Class", false)),
                mirror_bytes,
            ),
            missing: names.add_class(java::class("(not in the dump)", false)),
            element: names.add_field(java::certain(Implicit::Element)),
            hidden: names.add_field(java::certain(Implicit::Hidden)),
            loader: names.add_field(java::certain(Implicit::Loader)),
            unnamed_thread_local: names.add_field(java::certain(Implicit::UnnamedThreadLocal)),
            layouts,
            body: Vec::new(),
        }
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
            Special::DirectBuffer {
                capacity,
                cleaner,
                backers,
            } if value(cleaner.clone()) != 0
                && backers.iter().all(|backer| value(backer.clone()) == 0) =>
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
