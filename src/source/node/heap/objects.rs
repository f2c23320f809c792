//! Gives the size and the references of one object.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::constants::{Body, Constants};
use super::contexts::{Contexts, FIRST_PAIR, FIRST_VARIABLE, VARIABLE_COUNT};
use super::memory::Memory;
use super::shapes::{ELEMENTS, FIRST_ENTRY, PROPERTIES, Shape, Shapes};
use super::weak_maps::WeakMaps;
use crate::layouts::v8::{ONE_BYTE, Words, small_integer};
use crate::terms::Vocabulary;
use crate::terms::javascript::{self, Owner};
use crate::walk::{Address, FieldId, Object, Reference};

/// Each kind of table has whole entries in this many words.
const WORDS_IN_A_PART: u64 = 6 * 1024;
/// Arrays and tables have their map and their length first.
const FIRST_ITEM: u64 = 2;
/// A dictionary with more properties than this is a table of data.
const MAX_NAMED_PROPERTIES: u64 = 256;
/// `Array.prototype.shift` copies the elements of a shorter array.
const MIN_SHIFTING_LENGTH: u64 = 100;
/// An object whose map does not tell its size is taken to end within this many words.
const MAX_UNKNOWN_WORDS: u64 = 64;
/// This bounds what garbage can add to a sum.
const MAX_BUFFER_BYTES: u64 = 1 << 40;
/// These are indices of words.
const FIRST_OWN_WORD: u64 = 3;
const ARRAY_LENGTH: u64 = 3;
const WEAK_TARGET: u64 = 3;
pub(super) const GENERATOR_FUNCTION: u64 = 3;
const GENERATOR_REGISTERS: u64 = 9;
const BUCKET_COUNT: u64 = 4;
const CELL_NAME: u64 = 1;
const CELL_VALUE: u64 = 3;
/// A feedback vector has this many words before its slots, or one more.
const FEEDBACK_HEADER: u64 = 6;

/// Says what an object is to the one that refers to it. The object itself does not show that.
#[derive(Clone)]
enum Purpose {
    /// It is an array of properties, whose fields are these from the given index on.
    Fields(Rc<[FieldId]>, usize),
    /// It is the dictionary of this owner's properties, or the `_events` object of an emitter.
    PropertiesOf(Owner),
    /// It has the local variables of a suspended function.
    Locals(FieldId),
}

pub(super) struct Objects<'a> {
    pub memory: Memory<'a>,
    pub shapes: Shapes<'a>,
    pub contexts: Contexts,
    pub weak_maps: WeakMaps,
    /// Only the second pass names all fields.
    pub is_naming: bool,
    /// These are the old suspended functions that any round of the walk has found.
    pub suspended: FxHashSet<Address>,
    /// An entry stays until its object is scanned. The second map is of the young objects.
    purposes: [FxHashMap<Address, Purpose>; 2],
}

/// Holds an object that is being scanned.
struct Scan<'a> {
    /// This is the address of its map word.
    start: u64,
    /// These are the indices of the words in the part that is wanted.
    words: Range<u64>,
    shape: &'a Rc<Shape>,
    purpose: Option<Purpose>,
    out: &'a mut Vec<Reference>,
}

impl Scan<'_> {
    fn pointer(&self) -> u64 {
        self.start + 1
    }

    /// Returns the indices of the part from `first` on.
    fn from(&self, first: u64) -> Range<u64> {
        self.words.start.max(first)..self.words.end
    }
}

impl<'a> Objects<'a> {
    pub(super) fn new(
        memory: Memory<'a>,
        constants: &'a Constants,
        vocabulary: &'a Vocabulary,
    ) -> Self {
        Self {
            memory,
            shapes: Shapes::new(constants, vocabulary),
            contexts: Contexts::default(),
            weak_maps: WeakMaps::default(),
            is_naming: false,
            suspended: FxHashSet::default(),
            purposes: Default::default(),
        }
    }

    pub(super) fn forget_young(&mut self) {
        self.purposes[1].clear();
    }

    #[inline]
    fn purposes_near(&mut self, object: Address) -> &mut FxHashMap<Address, Purpose> {
        &mut self.purposes[usize::from(self.memory.map.is_young(object))]
    }

    #[inline(always)]
    pub(super) fn scan(
        &mut self,
        address: Address,
        part: u32,
        out: &mut Vec<Reference>,
    ) -> Option<Object> {
        let start = self.memory.map.pointer(address);
        let map = self.memory.cache.word(start);
        let shape = self.shapes.at(&mut self.memory, map)?;
        let second = self.memory.cache.word(start + 8);
        let known_bytes = shape.extent.bytes(second);
        let bytes = known_bytes.unwrap_or_else(|| self.other_size(start, &shape));
        let mut object = Object {
            outside: 0,
            class: shape.class,
            bytes,
            has_more: false,
        };
        if shape.is_external {
            object.outside = self.external_bytes(start, &shape);
        }
        if let Some(target) = shape.address.filter(|_| part == 0) {
            out.push(Reference {
                target,
                field: self.shapes.fields.map,
                position: map,
            });
        }
        // Beyond the end of such an object there can be a dead one.
        if shape.body == Body::Data || known_bytes.is_none() && shape.body == Body::Internal {
            return Some(object);
        }
        let first = u64::from(part) * WORDS_IN_A_PART;
        object.has_more = first + WORDS_IN_A_PART < bytes / 8;
        let words = first..(bytes / 8).min(first + WORDS_IN_A_PART);
        if words.end > words.start + MAX_UNKNOWN_WORDS {
            self.memory
                .cache
                .want(start + 8 * first, 8 * (words.end - first));
            self.memory.cache.load();
        }
        if shape.body == Body::Generator && !self.memory.map.is_young(address) {
            self.suspended.insert(address);
        }
        let has_purpose = self.is_naming && part == 0;
        let purpose = has_purpose.then(|| self.take_purpose(address)).flatten();
        let mut scan = Scan {
            start,
            words,
            shape: &shape,
            purpose,
            out,
        };
        self.scan_body(&mut scan, &mut object);
        if let Some(purpose) = scan.purpose.filter(|_| self.memory.cache.is_disturbed()) {
            self.purposes_near(address).insert(address, purpose);
        }
        Some(object)
    }

    #[inline]
    fn take_purpose(&mut self, object: Address) -> Option<Purpose> {
        let purposes = self.purposes_near(object);
        (!purposes.is_empty()).then(|| purposes.remove(&object))?
    }

    /// A small buffer has its data on the heap, and one that was transferred has none.
    fn external_bytes(&mut self, start: u64, shape: &Shape) -> u64 {
        let constants = self.shapes.constants;
        let mut word = |index: u64| self.memory.cache.word(start + 8 * index);
        let bytes = if shape.instance_type != constants.array_buffer {
            small_integer(word(1)) << u8::from(shape.instance_type & ONE_BYTE == 0)
        } else if word(constants.buffer_data) != 0 {
            word(constants.buffer_length)
        } else {
            0
        };
        bytes % MAX_BUFFER_BYTES
    }

    #[cold]
    fn other_size(&mut self, start: u64, shape: &Shape) -> u64 {
        let cache = &mut self.memory.cache;
        let least = match shape.body {
            Body::FeedbackVector => FEEDBACK_HEADER + u64::from(cache.word(start + 8) as u16),
            Body::ScopeInfo => VARIABLE_COUNT + 1,
            _ => 1,
        };
        let is_next = |at: &u64| self.shapes.is_known(cache.word(start + 8 * at));
        8 * (least..least + MAX_UNKNOWN_WORDS)
            .find(is_next)
            .unwrap_or(least)
    }

    #[inline(always)]
    fn follow_all(&mut self, scan: &mut Scan, indices: impl Iterator<Item = u64>, field: FieldId) {
        for index in indices {
            self.memory.follow(scan.start + 8 * index, field, scan.out);
        }
    }

    /// Follows one word, and notes what its target is for.
    #[inline(always)]
    fn follow_as(
        &mut self,
        scan: &mut Scan,
        index: u64,
        field: FieldId,
        purpose: impl FnOnce() -> Purpose,
    ) {
        let count = scan.out.len();
        self.memory.follow(scan.start + 8 * index, field, scan.out);
        if let Some(reference) = scan.out.get(count).filter(|_| self.is_naming) {
            self.purposes_near(reference.target)
                .insert(reference.target, purpose());
        }
    }

    #[inline(always)]
    fn scan_body(&mut self, scan: &mut Scan, object: &mut Object) {
        let fields = self.shapes.fields;
        let all = scan.from(1);
        match scan.shape.body {
            Body::Receiver | Body::Function | Body::Generator => self.scan_receiver(scan, object),
            Body::Elements => {
                let field = match scan.purpose {
                    Some(Purpose::Locals(field)) => field,
                    _ => fields.element,
                };
                self.follow_all(scan, scan.from(FIRST_ITEM), field);
            }
            Body::Properties => {
                let (names, skipped) = match scan.purpose.clone() {
                    Some(Purpose::Fields(names, skipped)) => (Some(names), skipped),
                    _ => (None, 0),
                };
                let names = names.as_ref().and_then(|names| names.get(skipped..));
                self.scan_fields(scan, FIRST_ITEM, names.unwrap_or_default());
            }
            Body::Dictionary => self.scan_dictionary(scan),
            Body::MapTable => {
                let buckets = self.memory.cache.word(scan.start + 8 * BUCKET_COUNT);
                let first = BUCKET_COUNT + 1 + small_integer(buckets);
                for index in scan.from(first) {
                    let field = if (index - first).is_multiple_of(3) {
                        fields.key
                    } else {
                        fields.value
                    };
                    self.memory.follow(scan.start + 8 * index, field, scan.out);
                }
            }
            Body::WeakTable => self.scan_weak_table(scan),
            Body::Context => self.scan_context(scan, object),
            Body::ScopeInfo | Body::Data => {}
            Body::FeedbackVector => {
                let slots = u64::from(self.memory.cache.word(scan.start + 8) as u16);
                self.follow_all(
                    scan,
                    all.take((FEEDBACK_HEADER + slots) as usize - 1),
                    fields.inner,
                );
            }
            Body::Module => {
                if !self.is_naming {
                    self.learn_exports(scan.pointer());
                }
                object.class = self.class_of_modules(scan.shape);
                self.follow_all(scan, all, fields.inner);
            }
            Body::Cell => {
                let export = self.contexts.exports.get(&scan.pointer()).copied();
                if export.is_some() {
                    object.class = self.class_of_modules(scan.shape);
                }
                self.follow_all(scan, all, export.unwrap_or(fields.inner));
            }
            Body::PropertyCell => self.scan_global(scan, object),
            Body::Reaction => self.follow_all(scan, all, fields.reaction),
            Body::Internal => self.follow_all(scan, all, fields.inner),
            Body::Header(count) => self.follow_all(scan, all.take(count.into()), fields.inner),
            Body::Except(weak) => {
                self.follow_all(
                    scan,
                    all.filter(|&index| index != u64::from(weak)),
                    fields.inner,
                );
            }
        }
    }

    #[inline(always)]
    fn scan_receiver(&mut self, scan: &mut Scan, object: &mut Object) {
        let shape = scan.shape;
        let fields = self.shapes.fields;
        let own = self.own_names(scan, object);
        let (owner, names) = own
            .as_ref()
            .map_or((&shape.owner, &shape.fields), |own| (&own.0, &own.1));
        self.follow_as(scan, PROPERTIES, fields.inner, || {
            match shape.keys.len() as u64 > shape.inner {
                true => Purpose::Fields(names.clone(), shape.inner as usize),
                false => Purpose::PropertiesOf(owner.clone()),
            }
        });
        let constants = self.shapes.constants;
        let can_shift = shape.instance_type == constants.array
            && small_integer(self.memory.cache.word(scan.start + 8 * ARRAY_LENGTH))
                >= MIN_SHIFTING_LENGTH;
        let elements = if can_shift {
            fields.shifting
        } else {
            fields.inner
        };
        self.memory
            .follow(scan.start + 8 * ELEMENTS, elements, scan.out);
        let first_field = scan
            .words
            .end
            .saturating_sub(shape.inner)
            .max(FIRST_OWN_WORD);
        for index in FIRST_OWN_WORD..first_field.min(scan.words.end) {
            match (shape.body, index) {
                (_, WEAK_TARGET) if shape.instance_type == constants.weak_reference => {}
                (Body::Generator, GENERATOR_REGISTERS) => self.follow_locals(scan),
                _ => self
                    .memory
                    .follow(scan.start + 8 * index, fields.internal, scan.out),
            }
        }
        self.scan_fields(scan, first_field, names);
    }

    /// Returns the owner and the fields of an object whose map does not tell them.
    #[inline(always)]
    fn own_names(&mut self, scan: &Scan, object: &mut Object) -> Option<(Owner, Rc<[FieldId]>)> {
        let shape = scan.shape;
        if let Some(Purpose::PropertiesOf(Owner::Events)) = scan.purpose {
            return Some((
                Owner::Events,
                self.shapes.fields_of(&shape.keys, &Owner::Events),
            ));
        }
        if shape.body != Body::Function {
            return None;
        }
        let function = self.function_of(scan.pointer())?;
        object.class = function.class;
        let owner = function.owner.clone();
        if let Some((_, fields)) = function
            .fields
            .as_ref()
            .filter(|(last, _)| Rc::ptr_eq(last, shape))
        {
            return Some((owner, fields.clone()));
        }
        let fields = self.shapes.fields_of(&shape.keys, &owner);
        self.function_of(scan.pointer())?.fields = Some((shape.clone(), fields.clone()));
        Some((owner, fields))
    }

    /// The words from `first` on have these fields.
    #[inline(always)]
    fn scan_fields(&mut self, scan: &mut Scan, first: u64, names: &[FieldId]) {
        for index in scan.from(first) {
            let name = names.get((index - first) as usize).copied();
            self.follow_property(scan, index, name.unwrap_or(self.shapes.fields.property));
        }
    }

    #[inline(always)]
    fn follow_property(&mut self, scan: &mut Scan, index: u64, field: FieldId) {
        if field == self.shapes.fields.events {
            self.follow_as(scan, index, field, || Purpose::PropertiesOf(Owner::Events));
        } else {
            self.memory.follow(scan.start + 8 * index, field, scan.out);
        }
    }

    fn follow_locals(&mut self, scan: &mut Scan) {
        let closure = self.memory.cache.word(scan.start + 8 * GENERATOR_FUNCTION);
        let name = self
            .function_of(closure)
            .map(|function| function.name.clone());
        let field = self
            .shapes
            .names
            .add_field(javascript::local_of(&name.unwrap_or_default()));
        let inner = self.shapes.fields.inner;
        self.follow_as(scan, GENERATOR_REGISTERS, inner, || Purpose::Locals(field));
    }

    fn scan_dictionary(&mut self, scan: &mut Scan) {
        let fields = self.shapes.fields;
        let count = small_integer(self.memory.cache.word(scan.start + 8 * FIRST_ITEM));
        let owner = match scan.purpose.clone() {
            Some(Purpose::PropertiesOf(owner)) if count <= MAX_NAMED_PROPERTIES => Some(owner),
            _ => None,
        };
        for index in scan.from(FIRST_ENTRY) {
            let slot = scan.start + 8 * index;
            match ((index - FIRST_ENTRY) % 3, &owner) {
                (0, _) => self.memory.follow(slot, fields.inner, scan.out),
                (1, Some(owner)) => {
                    let key = self.memory.cache.word(slot - 8);
                    let name = self.shapes.key(&mut self.memory, key);
                    let field = self.shapes.field(name.as_deref(), owner);
                    self.follow_property(scan, index, field);
                }
                (1, None) => self.memory.follow(slot, fields.property, scan.out),
                _ => {}
            }
        }
    }

    /// A scavenge drops the entries of young keys that have died, so only old ones are in doubt.
    fn scan_weak_table(&mut self, scan: &mut Scan) {
        let values = scan
            .from(FIRST_PAIR)
            .filter(|index| (index - FIRST_PAIR) % 2 == 1);
        for slot in values.map(|index| scan.start + 8 * index) {
            let [key, value] = [slot - 8, slot].map(|slot| {
                let word = self.memory.cache.word(slot);
                self.memory
                    .address(word)
                    .filter(|&at| !self.memory.map.is_young(at))
            });
            match key.zip(value) {
                Some((key, value)) if !self.is_naming => {
                    if !self.memory.cache.is_disturbed() {
                        self.weak_maps.postpone(key, value);
                    }
                }
                Some((key, value)) if self.weak_maps.is_garbage(key, value) => {}
                _ => self.memory.follow(slot, self.shapes.fields.value, scan.out),
            }
        }
    }

    fn scan_context(&mut self, scan: &mut Scan, object: &mut Object) {
        let fields = self.shapes.fields;
        let is_of_a_module = self.is_naming && self.is_of_a_module(scan.pointer(), scan.shape);
        if is_of_a_module {
            object.class = self.class_of_modules(scan.shape);
        }
        let names = self
            .is_naming
            .then(|| self.variables(scan.pointer(), is_of_a_module))
            .flatten();
        let names = names.as_deref().unwrap_or_default();
        let first = (object.bytes / 8)
            .saturating_sub(names.len() as u64)
            .max(FIRST_VARIABLE);
        self.follow_all(
            scan,
            scan.from(FIRST_ITEM).take_while(|&index| index < first),
            fields.internal,
        );
        self.scan_fields(scan, first, names);
    }

    /// The global object has each of its properties in a cell.
    fn scan_global(&mut self, scan: &mut Scan, object: &mut Object) {
        let key = self.memory.word(scan.pointer(), CELL_NAME).unwrap_or(0);
        let name = self
            .is_naming
            .then(|| self.shapes.key(&mut self.memory, key))
            .flatten();
        let field = self
            .shapes
            .names
            .add_field(javascript::global(name.as_deref()));
        object.class = self.class_of_modules(scan.shape);
        self.follow_all(scan, [CELL_NAME].into_iter(), self.shapes.fields.inner);
        self.follow_all(scan, [CELL_VALUE].into_iter(), field);
    }
}
