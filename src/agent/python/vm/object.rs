//! Objects and types, read by their layout. Nothing here allocates in the interpreter or runs its
//! code, so all of it can be called from within the allocator.

use std::ffi::{CStr, c_char};

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::api::Raw;
use super::gil::Gil;
use super::memory::{dict_table, is_readable, read, word};
use crate::layouts::cpython::{SHARED, flag, preheader, rounded, str_state, values_size};

pub(super) const GC_HEADER: usize = SHARED.gc_header;
const MAX_TEXT: usize = 1024;

/// Borrows a live object, without a reference of our own.
#[derive(Clone, Copy)]
pub(crate) struct Object<'py> {
    pub(super) raw: Raw,
    pub(super) gil: Gil<'py>,
}

#[derive(Clone, Copy)]
pub(crate) struct Type<'py>(pub(super) Object<'py>);

/// Says how a type's objects keep their contents in a separate block.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Buffer {
    List,
    Dict,
    Set,
    ByteArray,
}

impl<'py> Object<'py> {
    /// # Safety
    /// `raw` must be null or a live object.
    #[inline]
    pub(crate) unsafe fn at(gil: Gil<'py>, raw: Raw) -> Option<Self> {
        (raw != 0).then_some(Self { raw, gil })
    }

    /// # Safety
    /// The object must have a word at `offset`.
    #[inline]
    pub(super) unsafe fn field(self, offset: usize) -> usize {
        // SAFETY: as the caller says.
        unsafe { word(self.raw + offset) }
    }

    #[inline]
    pub(crate) fn class(self) -> Type<'py> {
        Type(Self {
            // SAFETY: every object has its type there, and keeps it alive.
            raw: unsafe { self.field(SHARED.object_type) },
            gil: self.gil,
        })
    }

    /// Returns whether it is on one of the collector's lists.
    #[inline]
    pub(super) fn is_tracked(self) -> bool {
        // SAFETY: such an object follows a header. A static type does not, but follows other data.
        self.class().has_gc() && unsafe { word(self.raw - GC_HEADER) } != 0
    }

    pub(super) fn is_list(self) -> bool {
        self.class().has(flag::LIST)
    }

    pub(super) fn is_dict(self) -> bool {
        self.class().has(flag::DICT)
    }

    /// Returns `None` unless the object is a `str` of moderate length.
    pub(crate) fn text(self) -> Option<String> {
        // SAFETY: a `str` has its length there.
        let length = self
            .class()
            .has(flag::STR)
            .then(|| unsafe { self.field(SHARED.str_length) })?;
        let mut units = vec![0; Some(length).filter(|&length| length <= MAX_TEXT)?];
        // SAFETY: there is room for all of it, so the call cannot fail.
        unsafe { (self.gil.PyUnicode_AsUCS4)(self.raw, units.as_mut_ptr(), length as isize, 0) };
        Some(
            units
                .into_iter()
                .map(|unit| char::from_u32(unit).unwrap_or('\u{fffd}'))
                .collect(),
        )
    }

    /// Returns a hash of a `str`. For the usual kind it copies nothing.
    pub(super) fn hash_of_text(self) -> u64 {
        let ascii = str_state::COMPACT | str_state::ASCII;
        // SAFETY: a `str` has its state and its length there, and this kind has its bytes after its header.
        unsafe {
            if !self.class().has(flag::STR)
                || read::<u8>(self.raw + SHARED.str_state) & ascii != ascii
            {
                return FxBuildHasher.hash_one(self.text());
            }
            let start =
                std::ptr::with_exposed_provenance::<u8>(self.raw + self.gil.layout.ascii_header);
            FxBuildHasher.hash_one(std::slice::from_raw_parts(
                start,
                self.field(SHARED.str_length),
            ))
        }
    }

    /// Returns the size that was requested for the object, as far as its header shows.
    pub(super) fn asked_size(self) -> usize {
        let class = self.class();
        let minor = self.gil.version.minor;
        // SAFETY: all of these kinds have a length after their header, and a `str` then its state.
        let items = unsafe {
            let state = if class.has(flag::STR) {
                read(self.raw + SHARED.str_state)
            } else {
                0
            };
            if state & str_state::COMPACT != 0 {
                let layout = &self.gil.layout;
                let is_ascii = state & str_state::ASCII != 0;
                let header = if is_ascii {
                    layout.ascii_header
                } else {
                    layout.unicode_header
                };
                let characters = self.field(SHARED.str_length) + 1;
                return header + characters * str_state::bytes_per_character(state);
            } else if class.has(flag::INT) && minor >= 12 {
                // The three low bits hold the sign and flags.
                self.field(SHARED.object_length) >> 3
            } else if class.has(flag::INT | flag::TUPLE | flag::BYTES | flag::TYPE)
                || (class.0.raw == self.gil.PyCode_Type && minor >= 11)
            {
                (self.field(SHARED.object_length) as isize).unsigned_abs()
            } else {
                0
            }
        };
        let inline =
            (minor >= 13 && class.has(flag::INLINE_VALUES)).then(|| class.values_size() + 8);
        // SAFETY: every type has this field.
        let item_size = unsafe { class.0.field(SHARED.type_item_size) };
        class.preheader() + class.basic_size() + items * item_size + inline.unwrap_or(0)
    }

    /// Returns the block of the object's attributes, for a type that [keeps them
    /// apart](Type::has_values_apart).
    pub(super) fn values(self) -> Option<usize> {
        // SAFETY: the pointer is before the GC header, tagged in 3.12, and leads past a prefix whose
        // last byte is its length. Once `__dict__` has been asked for, that is there and has them.
        unsafe {
            let values = match self.gil.version.minor {
                11 => Some(word(self.raw - SHARED.values_before_object))
                    .filter(|&pointer| pointer != 0),
                _ => Some(word(self.raw - SHARED.dict_before_object))
                    .filter(|pointer| pointer & 1 == 1)
                    .map(|pointer| pointer + 1),
            };
            let dict = || {
                Object::at(self.gil, word(self.raw - SHARED.dict_before_object))
                    .filter(|object| object.is_dict())
            };
            let values = values.or_else(|| {
                Some(dict()?.field(SHARED.dict_values)).filter(|&pointer| pointer != 0)
            });
            values.map(|pointer| pointer - usize::from(read::<u8>(pointer - 1)))
        }
    }

    /// Returns the address of the object's buffer, its requested size, and how many of its bytes
    /// are unused.
    pub(super) fn buffer(self, kind: Buffer) -> Option<(usize, usize, usize)> {
        // SAFETY: these are fields of the struct that `kind` names, and a dict keeps its table alive.
        let (block, size, spare) = unsafe {
            match kind {
                Buffer::List => {
                    let room = (self.field(SHARED.list_capacity) as isize).max(0) as usize;
                    let unused = room.saturating_sub(self.field(SHARED.object_length));
                    (self.field(SHARED.list_items), room * 8, unused * 8)
                }
                Buffer::Set => {
                    let table = self.field(SHARED.set_table);
                    let apart = if table == self.raw + SHARED.set_small_table {
                        0
                    } else {
                        table
                    };
                    let room = self.field(SHARED.set_mask) + 1;
                    let unused = room.saturating_sub(self.field(SHARED.set_used));
                    (
                        apart,
                        room * SHARED.set_entry_size,
                        unused * SHARED.set_entry_size,
                    )
                }
                Buffer::ByteArray => (
                    self.field(SHARED.bytearray_bytes),
                    self.field(SHARED.bytearray_capacity),
                    0,
                ),
                Buffer::Dict => {
                    let keys =
                        Some(self.field(SHARED.dict_keys)).filter(|&pointer| pointer != 0)?;
                    let table = dict_table(&self.gil.layout, keys)?;
                    // The instances of a class share one table of keys, and all empty dicts another.
                    let is_own = self.field(SHARED.dict_values) == 0 && word(keys) == 1;
                    let unused = table.entries.saturating_sub(self.field(SHARED.dict_used));
                    (
                        keys,
                        table.bytes,
                        if is_own {
                            unused * table.entry_bytes
                        } else {
                            0
                        },
                    )
                }
            }
        };
        (block != 0).then_some((block, size, spare))
    }

    /// Returns the unused bytes in the buffer of the container at `raw`.
    ///
    /// # Safety
    /// `raw` must be an object of that kind whose block has not been freed. It may be on a free list.
    pub(crate) unsafe fn spare_bytes(gil: Gil<'py>, raw: Raw, kind: Buffer) -> u32 {
        let object = Self { raw, gil };
        // From 3.14 on the free lists run through the counts, and all these kinds are tracked.
        // SAFETY: the block is there, with room for the fields of its kind.
        let (count, keys) = unsafe { (word(raw), object.field(SHARED.dict_keys)) };
        let is_alive = if gil.version.minor >= 14 {
            object.is_tracked()
        } else {
            count != 0
        };
        // The kind of a block is a guess, and only a dict's buffer is found through a pointer.
        let is_sound =
            kind != Buffer::Dict || (is_readable(keys) && is_readable(keys + SHARED.keys_size));
        let buffer = (is_alive && is_sound)
            .then(|| object.buffer(kind))
            .flatten();
        buffer.map_or(0, |(.., spare)| u32::try_from(spare).unwrap_or(u32::MAX))
    }
}

impl<'py> Type<'py> {
    /// Returns the type at `address`, which may be any number. A type's type is `type` or a
    /// subclass of it, and following that link ends at `type`.
    pub(super) fn check(gil: Gil<'py>, address: usize) -> Option<Self> {
        const MAX_METATYPES: usize = 6;
        let mut at = address;
        for _ in 0..MAX_METATYPES {
            if !is_readable(at) || !is_readable(at + SHARED.type_vectorcall) {
                return None;
            }
            // SAFETY: both ends were found readable, and a page is longer than what is between them.
            let (references, flags, metatype) = unsafe {
                (
                    word(at),
                    word(at + SHARED.type_flags),
                    word(at + SHARED.object_type),
                )
            };
            // A type that has been freed has no references.
            if references == 0 || (at != address && flags & flag::TYPE == 0) {
                return None;
            }
            if at == gil.PyType_Type {
                return Some(Self(Object { raw: address, gil }));
            }
            // Only `type` is its own type.
            if metatype == at {
                return None;
            }
            at = metatype;
        }
        None
    }

    /// # Safety
    /// `address` must be that of a live type.
    #[inline]
    pub(crate) unsafe fn at(gil: Gil<'py>, address: usize) -> Self {
        Self(Object { raw: address, gil })
    }

    #[inline]
    pub(crate) fn address(self) -> usize {
        self.0.raw
    }

    /// Returns the type's own block, if the type can be freed.
    pub(crate) fn block(self) -> Option<usize> {
        self.has(flag::HEAP_TYPE).then(|| self.0.raw - GC_HEADER)
    }

    /// This is the inverse of [`block`](Self::block).
    #[inline]
    pub(crate) fn address_in(block: usize) -> usize {
        block + GC_HEADER
    }

    #[inline]
    fn has(self, any: usize) -> bool {
        // SAFETY: every type has this field.
        unsafe { self.0.field(SHARED.type_flags) & any != 0 }
    }

    #[inline]
    pub(super) fn has_gc(self) -> bool {
        self.has(flag::HAS_GC)
    }

    pub(crate) fn basic_size(self) -> usize {
        // SAFETY: every type has this field.
        unsafe { self.0.field(SHARED.type_basic_size) }
    }

    /// Returns the offset of an object of this type in its block.
    #[inline]
    pub(crate) fn preheader(self) -> usize {
        // SAFETY: every type has this field.
        preheader(unsafe { self.0.field(SHARED.type_flags) })
    }

    /// Returns whether an instance's attributes are in a second block, as in 3.11 and 3.12.
    #[inline]
    pub(crate) fn has_values_apart(self) -> bool {
        self.0.gil.version.minor < 13
            && self.has(flag::MANAGED_DICT)
            && !self.has(flag::ANY_BUILT_IN)
            && self.is_made_by_object()
    }

    /// `object.__new__` makes that block. The `__new__` of other bases does not.
    fn is_made_by_object(self) -> bool {
        let module = self.0.gil.layout.type_module;
        // SAFETY: these are `tp_base`, which ends at `object`, `tp_new`, and `ht_module` of a type
        // that is not static, since those are immutable.
        unsafe {
            let mut base = self.0;
            while let Some(above) = Object::at(base.gil, base.field(SHARED.type_base)) {
                let is_of_c = Self(base).has(flag::IMMUTABLE) || base.field(module) != 0;
                if is_of_c && base.field(SHARED.type_new) != above.field(SHARED.type_new) {
                    return false;
                }
                base = above;
            }
        }
        true
    }

    /// Returns the size of that block for an instance that is made now.
    pub(crate) fn values_bytes(self) -> u64 {
        rounded(self.values_size())
    }

    pub(super) fn values_size(self) -> usize {
        let cached_keys = self.0.gil.layout.type_cached_keys;
        // SAFETY: a heap type has `ht_cached_keys`, with its usable and its taken entries.
        let room = unsafe {
            let keys = if self.has(flag::HEAP_TYPE) {
                self.0.field(cached_keys)
            } else {
                0
            };
            if keys == 0 {
                0
            } else {
                word(keys + SHARED.keys_usable) + word(keys + SHARED.keys_entries)
            }
        };
        values_size(room)
    }

    /// Also returns `None` if objects of this type are freed in a way that the hooks might not see.
    pub(crate) fn buffer(self) -> Option<Buffer> {
        let gil = self.0.gil;
        // SAFETY: both are types.
        let is = |other| unsafe { (gil.PyType_IsSubtype)(self.0.raw, other) != 0 };
        if !self.is_freed_plainly() {
            None
        } else if self.has(flag::LIST) {
            Some(Buffer::List)
        } else if self.has(flag::DICT) {
            Some(Buffer::Dict)
        } else if is(gil.PySet_Type) || is(gil.PyFrozenSet_Type) {
            Some(Buffer::Set)
        } else {
            is(gil.PyByteArray_Type).then_some(Buffer::ByteArray)
        }
    }

    fn is_freed_plainly(self) -> bool {
        let gil = self.0.gil;
        // SAFETY: every type has this field.
        [gil.PyObject_GC_Del, gil.PyObject_Free as usize]
            .contains(&unsafe { self.0.field(SHARED.type_free) })
    }

    /// Returns whether the type comes from a `class` statement, as `model` does, and the collector
    /// tracks all its objects.
    pub(crate) fn is_plain_class(self, model: usize) -> bool {
        // SAFETY: every type has this field.
        self.has_gc()
            && self.is_freed_plainly()
            && unsafe { self.0.field(SHARED.type_dealloc) } == model
    }

    /// Returns the name as a programmer writes it, such as `app.models.User`. `module_key` is
    /// `"__module__"`.
    pub(super) fn name(self, module_key: Object) -> String {
        let gil = self.0.gil;
        // SAFETY: a heap type has a qualified name, and a dict unless it is being cleared. Looking
        // up a `str` keeps any pending exception. Every type has `tp_name`.
        unsafe {
            let qualified = self.has(flag::HEAP_TYPE).then(|| {
                let name = Object::at(gil, self.0.field(gil.layout.type_qualified_name))?.text()?;
                let dict = Object::at(gil, self.0.field(SHARED.type_dict))?;
                let module = Object::at(gil, (gil.PyDict_GetItem)(dict.raw, module_key.raw));
                let module = module.and_then(Object::text)?;
                Some(if module == "builtins" {
                    name
                } else {
                    format!("{module}.{name}")
                })
            });
            qualified.flatten().unwrap_or_else(|| {
                CStr::from_ptr(self.0.field(SHARED.type_name) as *const c_char)
                    .to_string_lossy()
                    .into_owned()
            })
        }
    }
}
