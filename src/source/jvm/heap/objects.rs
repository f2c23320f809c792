//! Finds the size and the references of one object.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::classes::{Classes, Layout, Slots, Special};
use super::encoding::{HEADER_BYTES, u32_at, u64_at};
use super::epoch::Epoch;
use super::klass::Size;
use super::owners::Owned;
use super::window::Window;
use crate::terms::java::{self, Implicit};
use crate::walk::{Address, Field, FieldId, FieldRole, Object, Reference, Slot, Stop, Strength};

/// A longer array is scanned in parts.
const ELEMENTS_IN_A_PART: u64 = 4096;
const MAX_SPECIAL_BYTES: u64 = 16 << 20;
/// Each `ThreadLocal` takes some reads to name, and a program can have one in each of its objects.
const MAX_THREAD_LOCALS: usize = 50_000;
/// A position is an offset in the object, unless it has one of these bits. With the first it is the
/// address of a pointer outside the heap. With the second, the offset has a whole pointer.
const OUTSIDE: u64 = 1 << 63;
const WHOLE_POINTER: u64 = 1 << 62;

pub(super) struct Objects<'a> {
    pub epoch: Epoch<'a>,
    pub classes: Classes<'a>,
    pub window: Window,
    pub owned: Owned,
    /// The last object was among these addresses, which are all in use.
    in_use: Range<Address>,
    /// The key is the address of the pointer to a loader. A collection voids the values.
    loaders: FxHashMap<u64, Option<Address>>,
    /// The key is the hash code of a `ThreadLocal`, which is unique and stays when the object moves.
    thread_locals: FxHashMap<u32, FieldId>,
    element: FieldId,
    loader: FieldId,
    constants: FieldId,
    local: FieldId,
    unnamed_thread_local: FieldId,
}

impl<'a> Objects<'a> {
    pub(super) fn new(epoch: Epoch<'a>, mut classes: Classes<'a>) -> Self {
        let mut add = |field| classes.names.add_field(field);
        Self {
            element: add(java::implicit(Implicit::Element)),
            loader: add(java::implicit(Implicit::Loader)),
            constants: add(java::implicit(Implicit::Constants)),
            local: add(Field {
                strength: Strength::Local(0),
                is_guess: true,
                ..Field::new("local variable", FieldRole::BuiltIn)
            }),
            unnamed_thread_local: add(java::implicit(Implicit::UnnamedThreadLocal)),
            epoch,
            classes,
            window: Window::new(),
            owned: Owned::default(),
            in_use: 0..0,
            loaders: FxHashMap::default(),
            thread_locals: FxHashMap::default(),
        }
    }

    pub(super) fn forget_places(&mut self) {
        self.window.forget();
        self.loaders.clear();
        self.in_use = 0..0;
    }

    #[inline(always)]
    pub(super) fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        if !self.in_use.contains(&object) {
            let Some(in_use) = self.epoch.in_use_around(object)? else {
                return Ok(None);
            };
            self.in_use = in_use;
        }
        let encoding = &self.epoch.encoding;
        let header = self.window.bytes(&self.epoch, object, HEADER_BYTES)?;
        let length = encoding.array_length(header);
        let Some(layout) = self.classes.known_layout(encoding.class_of(header)) else {
            return self.scan_unknown(object, part, references);
        };
        let mut found = Object {
            outside: 0,
            class: layout.class,
            bytes: 0,
            has_more: false,
        };
        match layout.size {
            Size::Instance(bytes) => {
                found.bytes = encoding.aligned(bytes);
                let fields = self.window.bytes(&self.epoch, object, bytes as usize)?;
                add_slots(&self.epoch, fields, &layout.slots, references);
            }
            Size::Array {
                header_bytes,
                element_shift,
                has_references,
            } => {
                found.bytes = encoding.aligned(header_bytes + (length << element_shift));
                if object + found.bytes > encoding.heap_bytes {
                    return Ok(None);
                }
                let first = u64::from(part) * ELEMENTS_IN_A_PART;
                if has_references && first < length {
                    found.has_more = length - first > ELEMENTS_IN_A_PART;
                    let start = header_bytes + (first << element_shift);
                    let bytes = (length - first).min(ELEMENTS_IN_A_PART) << element_shift;
                    let elements =
                        (self.window).bytes(&self.epoch, object + start, bytes as usize)?;
                    for offset in (0..elements.len()).step_by(1 << element_shift) {
                        references.extend(self.epoch.target(elements, offset).map(|target| {
                            Reference {
                                target,
                                field: self.element,
                                position: start + offset as u64,
                            }
                        }));
                    }
                }
            }
        }
        let loader_slot = layout.loader_slot;
        if !matches!(layout.special, Special::No) || !layout.slots.thread_locals.is_empty() {
            let layout = layout.clone();
            match self.scan_special(object, &layout, found.bytes, references)? {
                Some(bytes) => [found.bytes, found.outside] = bytes,
                None => return Ok(None),
            }
        }
        if let Some(slot) = loader_slot {
            self.add_loader(slot, references)?;
        }
        Ok(Some(found))
    }

    /// The class is new to the walk, or the block was read before the object was made.
    #[cold]
    fn scan_unknown(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        let Some(layout) = self.layout_of(object)? else {
            return Ok(None);
        };
        for _attempt in 0..2 {
            let header = self.window.bytes(&self.epoch, object, HEADER_BYTES)?;
            if self.epoch.encoding.class_of(header) == layout.klass {
                return self.scan(object, part, references);
            }
            self.window.forget();
        }
        Ok(None)
    }

    pub(super) fn layout_of(&mut self, object: Address) -> Result<Option<Rc<Layout>>, Stop> {
        let header = self.epoch.bytes(object, HEADER_BYTES)?;
        (self.classes).layout(self.epoch.encoding.class_of(&header), &self.epoch)
    }

    /// Returns the eight bytes from the start of a field of the JDK's.
    pub(super) fn field(
        &mut self,
        object: Address,
        name: &'static str,
    ) -> Result<Option<Vec<u8>>, Stop> {
        let layout = self.layout_of(object)?;
        let instance = layout.filter(|layout| matches!(layout.size, Size::Instance(_)));
        let offset = instance.and_then(|layout| self.classes.field_offset(layout.klass, name));
        let read = |offset| self.epoch.bytes(object + u64::from(offset), 8);
        offset.map(read).transpose()
    }

    pub(super) fn reference(
        &mut self,
        object: Address,
        field: &'static str,
    ) -> Result<Option<Address>, Stop> {
        let bytes = self.field(object, field)?;
        Ok(bytes.and_then(|bytes| self.epoch.target(&bytes, 0)))
    }

    fn add_loader(&mut self, slot: u64, references: &mut Vec<Reference>) -> Result<(), Stop> {
        let loader = match self.loaders.get(&slot) {
            Some(&loader) => loader,
            None => {
                let loader = self.epoch.objects_in([slot])?[0];
                *self.loaders.entry(slot).or_insert(loader)
            }
        };
        references.extend(loader.map(|target| Reference {
            target,
            field: self.loader,
            position: slot | OUTSIDE,
        }));
        Ok(())
    }

    /// Returns the object's whole size and what it owns outside the heap, or `None` for no sense.
    #[cold]
    fn scan_special(
        &mut self,
        object: Address,
        layout: &Layout,
        fixed_bytes: u64,
        references: &mut Vec<Reference>,
    ) -> Result<Option<[u64; 2]>, Stop> {
        let encoding = self.epoch.encoding;
        let fields = self
            .window
            .bytes(&self.epoch, object, fixed_bytes as usize)?
            .to_vec();
        self.name_thread_locals(&fields, &layout.slots)?;
        let stack_words = |size: u32| u64::from(u32_at(&fields, size as usize));
        let bytes = match layout.special {
            Special::Mirror => u64::from(u32_at(&fields, self.classes.mirror.size_in_words)) * 8,
            Special::StackChunk(size, _) => {
                let bits = stack_words(size) * 8 / encoding.reference_bytes() as u64;
                encoding.aligned(fixed_bytes + (stack_words(size) + bits.div_ceil(64)) * 8)
            }
            Special::No | Special::Owner(_) | Special::ThreadLocalEntry(..) => fixed_bytes,
        };
        if !(fixed_bytes..=MAX_SPECIAL_BYTES).contains(&bytes) {
            return Ok(None);
        }
        let whole = self
            .window
            .bytes(&self.epoch, object, bytes as usize)?
            .to_vec();
        let mut outside = 0;
        match layout.special {
            Special::No => {}
            Special::Owner(owner) => outside = self.owned_bytes(owner, &whole)?,
            Special::Mirror => outside = self.scan_mirror(&whole, references)?,
            Special::StackChunk(size, top) => {
                let frames = stack_words(top)..stack_words(size);
                self.add_frames(&whole, fixed_bytes, frames, references);
            }
            Special::ThreadLocalEntry(key, value) => {
                let hash = self.hash_of_thread_local(self.epoch.target(&whole, key as usize))?;
                let name = hash.and_then(|hash| self.thread_locals.get(&hash));
                for reference in references {
                    if reference.position == u64::from(value) {
                        reference.field = *name.unwrap_or(&self.unnamed_thread_local);
                    }
                }
            }
        }
        Ok(Some([bytes, outside]))
    }

    /// The static fields of a class lie at the end of its `java.lang.Class` object. Returns the
    /// bytes that the class owns in the metaspace.
    fn scan_mirror(&mut self, mirror: &[u8], references: &mut Vec<Reference>) -> Result<u64, Stop> {
        let klass = (self.classes).klass(u64_at(mirror, self.classes.mirror.klass));
        if klass.address == 0
            || !self.classes.is_class(klass, &self.epoch)?
            || !matches!(klass.size(), Size::Instance(_))
        {
            return Ok(0);
        }
        if klass.internal_name() == "java/nio/Bits" {
            self.read_direct_totals(klass, mirror)?;
        }
        let mut statics = Slots::default();
        self.classes.add_declared(klass, true, &mut statics);
        add_slots(&self.epoch, mirror, &statics, references);
        let slot = klass.constants_slot();
        if slot != 0 {
            references.extend(self.epoch.objects_in([slot])?[0].map(|target| Reference {
                target,
                field: self.constants,
                position: slot | OUTSIDE,
            }));
        }
        self.name_thread_locals(mirror, &statics)?;
        self.metaspace_of(klass)
    }

    /// A frame has whole pointers until a collection compresses them, and marks them in the bitmap
    /// that follows the stack. Both kinds are guesses, as those on a thread's stack are.
    fn add_frames(
        &self,
        chunk: &[u8],
        stack_start: u64,
        words: std::ops::Range<u64>,
        references: &mut Vec<Reference>,
    ) {
        let encoding = &self.epoch.encoding;
        let bitmap = (stack_start + words.end * 8) as usize;
        for offset in (words.start * 8..words.end * 8).step_by(4) {
            let position = stack_start + offset;
            let bit = offset as usize / encoding.reference_bytes();
            let is_marked = u32_at(chunk, bitmap + bit / 32 * 4) >> (bit % 32) & 1 != 0;
            let whole = self.epoch.object_at(u64_at(chunk, position as usize));
            let narrow = self.epoch.target(chunk, position as usize);
            let guesses = [
                (whole.filter(|_| offset % 8 == 0), position | WHOLE_POINTER),
                (narrow.filter(|_| is_marked && narrow != whole), position),
            ];
            for (target, position) in guesses {
                let target = target.filter(|&target| self.epoch.is_in_use(target));
                references.extend(target.map(|target| Reference {
                    target,
                    field: self.local,
                    position,
                }));
            }
        }
    }

    fn name_thread_locals(&mut self, fields: &[u8], slots: &Slots) -> Result<(), Stop> {
        for &(offset, name) in &slots.thread_locals {
            if self.thread_locals.len() >= MAX_THREAD_LOCALS {
                break;
            }
            let object = self.epoch.target(fields, offset as usize);
            if let Some(hash) = self.hash_of_thread_local(object)? {
                // Of several fields, the same one must be chosen in every walk.
                let text = |field| &self.classes.names.field(field).name;
                let known = self.thread_locals.entry(hash).or_insert(name);
                *known = std::cmp::min_by_key(*known, name, |&field| text(field));
            }
        }
        Ok(())
    }

    fn hash_of_thread_local(&mut self, object: Option<Address>) -> Result<Option<u32>, Stop> {
        let Some(object) = object else {
            return Ok(None);
        };
        let hash = self.field(object, "threadLocalHashCode")?;
        Ok(hash.map(|bytes| u32_at(&bytes, 0)))
    }

    pub(super) fn reread(&self, slots: &[Slot]) -> Result<Vec<Option<Address>>, Stop> {
        let encoding = &self.epoch.encoding;
        let is_whole = |slot: &Slot| slot.position & (OUTSIDE | WHOLE_POINTER) != 0;
        let mut values = vec![[0; 8]; slots.len()];
        let pieces = slots.iter().zip(&mut values).map(|(slot, value)| {
            let address = match slot.position & OUTSIDE {
                0 => encoding.pointer_to(slot.object + (slot.position & !WHOLE_POINTER)),
                _ => slot.position & !OUTSIDE,
            };
            (address, &mut value[..])
        });
        self.epoch.read(pieces.collect())?;
        let target = |(slot, value): (&Slot, [u8; 8])| {
            if is_whole(slot) {
                self.epoch.object_at(u64::from_le_bytes(value))
            } else {
                self.epoch.target(&value, 0)
            }
        };
        Ok(slots.iter().zip(values).map(target).collect())
    }
}

#[inline]
fn add_slots(epoch: &Epoch, fields: &[u8], slots: &Slots, references: &mut Vec<Reference>) {
    for &(offset, field) in &slots.references {
        if let Some(target) = epoch.target(fields, offset as usize) {
            references.push(Reference {
                target,
                field,
                position: offset.into(),
            });
        }
    }
}
