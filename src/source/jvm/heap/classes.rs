//! Works out how to scan the objects of each class that the walk meets.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::encoding::{HEADER_BYTES, u64_at};
use super::epoch::Epoch;
use super::klass::{Klass, KlassOffsets, Size};
use super::metadata::Metadata;
use super::owners::Owner;
use super::structs::{Found, Structs};
use crate::model::Pool;
use crate::terms::java::{self, Implicit};
use crate::walk::{ClassId, FieldId, Names, Stop};

/// The JVM allows no larger instance.
const MAX_INSTANCE_BYTES: u64 = 1 << 20;

/// Holds the offsets of the hidden fields of a `java.lang.Class` object.
#[derive(Clone, Copy)]
pub(super) struct MirrorOffsets {
    pub klass: usize,
    pub size_in_words: usize,
}

impl MirrorOffsets {
    pub(super) fn find(structs: &Structs, metadata: &Metadata) -> Found<Self> {
        let offset = |name| Found::Ok(usize::from(metadata.u16(structs.place(&[name])?, 0)));
        Ok(Self {
            klass: offset("java_lang_Class::_klass_offset")?,
            size_in_words: offset("java_lang_Class::_oop_size_offset")?,
        })
    }
}

/// Holds the references of an object, by their offsets.
#[derive(Default)]
pub(super) struct Slots {
    pub references: Vec<(u32, FieldId)>,
    /// These slots refer to a `ThreadLocal`. Each comes with the name for its values.
    pub thread_locals: Vec<(u32, FieldId)>,
}

/// Says what a class needs besides its slots.
#[derive(Clone, Copy)]
pub(super) enum Special {
    No,
    Mirror,
    /// The numbers are the offsets of the `ThreadLocal` and of its value.
    ThreadLocalEntry(u32, u32),
    /// The object has the frames of a parked virtual thread. The numbers are the offsets of the
    /// size of its stack and of its stack pointer.
    StackChunk(u32, u32),
    Owner(Owner),
}

pub(super) struct Layout {
    pub klass: u64,
    pub class: ClassId,
    pub size: Size,
    pub slots: Slots,
    pub special: Special,
    /// An object keeps its loader alive. This is the address of the pointer to that loader, unless
    /// the loader is built in.
    pub loader_slot: Option<u64>,
}

pub(super) struct Classes<'a> {
    pub names: Names,
    /// These are the names of the classes of loaders.
    pub of_loaders: FxHashSet<String>,
    /// The key is the address of a `Klass`. The value is `None` if no class is there.
    layouts: FxHashMap<u64, Option<Rc<Layout>>>,
    /// Objects of one class mostly come in a row.
    last_layout: Option<Rc<Layout>>,
    is_built_in_loader: FxHashMap<u64, bool>,
    field_offsets: FxHashMap<(u64, &'static str), Option<u32>>,
    offsets: &'a KlassOffsets,
    pub mirror: MirrorOffsets,
    metadata: &'a Metadata<'a>,
}

impl<'a> Classes<'a> {
    pub(super) fn new(
        offsets: &'a KlassOffsets,
        mirror: MirrorOffsets,
        metadata: &'a Metadata<'a>,
    ) -> Self {
        Self {
            names: Names::new(java::SCOPES),
            of_loaders: FxHashSet::default(),
            layouts: FxHashMap::default(),
            last_layout: None,
            is_built_in_loader: FxHashMap::default(),
            field_offsets: FxHashMap::default(),
            offsets,
            mirror,
            metadata,
        }
    }

    pub(super) fn klass(&self, address: u64) -> Klass<'a> {
        Klass {
            address,
            offsets: self.offsets,
            metadata: self.metadata,
        }
    }

    #[inline(always)]
    pub(super) fn known_layout(&mut self, address: u64) -> Option<&Rc<Layout>> {
        if (self.last_layout.as_ref()).is_none_or(|last| last.klass != address) {
            self.last_layout = self.layouts.get(&address)?.clone();
        }
        self.last_layout.as_ref()
    }

    pub(super) fn layout(
        &mut self,
        address: u64,
        epoch: &Epoch,
    ) -> Result<Option<Rc<Layout>>, Stop> {
        if let Some(known) = self.layouts.get(&address) {
            return Ok(known.clone());
        }
        let klass = self.klass(address);
        let mut layout = None;
        if self.is_class(klass, epoch)? {
            layout = self.read_layout(klass, epoch)?.map(Rc::new);
        }
        self.layouts.insert(address, layout.clone());
        Ok(layout)
    }

    /// A class and its `java.lang.Class` object point to each other, which other memory does not.
    pub(super) fn is_class(&self, klass: Klass, epoch: &Epoch) -> Result<bool, Stop> {
        let points_back = || {
            let Some(mirror) = epoch.objects_in([klass.mirror_slot()])?[0] else {
                return Ok(false);
            };
            let pointer = epoch.bytes(mirror + self.mirror.klass as u64, 8)?;
            Ok::<_, Stop>(u64_at(&pointer, 0) == klass.address)
        };
        if points_back()? {
            return Ok(true);
        }
        // The class may be newer than the pages that have been read.
        self.metadata.forget();
        points_back()
    }

    fn read_layout(&mut self, klass: Klass, epoch: &Epoch) -> Result<Option<Layout>, Stop> {
        let name = java::class_name(&klass.internal_name());
        let lineage = Vec::from_iter(klass.lineage().map(Klass::internal_name));
        let extends = |name: &str| lineage.iter().any(|class| class == name);
        let mut class = java::class(&name, extends("java/lang/ref/Reference"));
        let size = klass.size();
        let mut slots = match size {
            Size::Instance(0 | MAX_INSTANCE_BYTES..) => return Ok(None),
            Size::Instance(bytes) => self.instance_slots(klass, bytes, epoch),
            Size::Array { .. } => Slots::default(),
        };
        let mut offset_of = |field| self.field_offset(klass.address, field).unwrap_or(0);
        let special = match &*name {
            "java.lang.Class" => Special::Mirror,
            "jdk.internal.vm.StackChunk" => Special::StackChunk(offset_of("size"), offset_of("sp")),
            java::THREAD_LOCAL_ENTRY => {
                Special::ThreadLocalEntry(offset_of("referent"), offset_of("value"))
            }
            _ => Owner::of_class(
                |end| lineage.iter().any(|class| class.ends_with(end)),
                &mut offset_of,
            )
            .map_or(Special::No, Special::Owner),
        };
        class.pool = match special {
            Special::Owner(owner) => owner.pool(),
            Special::Mirror => Some(Pool::Metaspace),
            _ => None,
        };
        if extends("java/lang/ref/SoftReference") {
            let offset = offset_of("referent");
            let referent = self.names.add_field(java::implicit(Implicit::SoftReferent));
            slots.references.push((offset, referent));
        }
        if extends("java/lang/ClassLoader") {
            self.of_loaders.insert(name);
        }
        let loader_slot = klass.loader_slot();
        Ok(Some(Layout {
            klass: klass.address,
            class: self.names.add_class(class),
            size,
            slots,
            special,
            loader_slot: (!self.is_built_in(loader_slot, epoch)?).then_some(loader_slot),
        }))
    }

    fn instance_slots(&mut self, klass: Klass, bytes: u64, epoch: &Epoch) -> Slots {
        let mut declared = Slots::default();
        for class in klass.lineage() {
            self.add_declared(class, false, &mut declared);
        }
        let named = FxHashMap::from_iter(declared.references);
        let hidden = (self.names).add_field(java::implicit(Implicit::Hidden));
        let offsets = klass.reference_offsets(epoch.encoding.reference_bytes() as u32, bytes);
        let slot = |offset| (offset, named.get(&offset).copied().unwrap_or(hidden));
        Slots {
            references: offsets.into_iter().map(slot).collect(),
            ..declared
        }
    }

    /// Adds either the static fields that a class declares, or its other fields.
    pub(super) fn add_declared(&mut self, klass: Klass, are_static: bool, slots: &mut Slots) {
        let class = java::class_name(&klass.internal_name());
        for declared in klass.fields() {
            if declared.is_static != are_static || !declared.is_reference() {
                continue;
            }
            let field = self.names.add_field(java::field(&class, &declared));
            slots.references.push((declared.offset, field));
            if let Some(values) = java::thread_local(&class, &declared) {
                let values = self.names.add_field(values);
                slots.thread_locals.push((declared.offset, values));
            }
        }
    }

    /// Finds a field of the JDK's by its name. A subclass may have another field of that name.
    pub(super) fn field_offset(&mut self, address: u64, name: &'static str) -> Option<u32> {
        let klass = self.klass(address);
        *self
            .field_offsets
            .entry((address, name))
            .or_insert_with(|| {
                let fields = klass.lineage().flat_map(Klass::fields);
                let named = fields.filter(|field| field.name == name && !field.is_static);
                named.last().map(|field| field.offset)
            })
    }

    pub(super) fn is_built_in(&mut self, loader_slot: u64, epoch: &Epoch) -> Result<bool, Stop> {
        if let Some(&known) = self.is_built_in_loader.get(&loader_slot) {
            return Ok(known);
        }
        let mut is_built_in = true;
        if let Some(loader) = epoch.objects_in([loader_slot])?[0] {
            let class = epoch.encoding.class_of(&epoch.bytes(loader, HEADER_BYTES)?);
            let name = java::class_name(&self.klass(class).internal_name());
            is_built_in = java::BUILT_IN_LOADERS.contains(&&*name);
        }
        self.is_built_in_loader.insert(loader_slot, is_built_in);
        Ok(is_built_in)
    }
}
