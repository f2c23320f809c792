//! Reads HotSpot's structures for a class: its name, its size, its fields and its loader.

use super::metadata::Metadata;
use super::structs::{Found, Member, Structs};
use crate::terms::java::DeclaredField;

const MAX_SUPERCLASSES: usize = 256;
const MAX_CLASSES: usize = 2_000_000;
const MAX_FIELD_TABLE_BYTES: u32 = 2 << 20;
const MAX_OOP_MAP_BLOCKS: u32 = 1 << 16;
/// A constant has a word and a tag, and about every third has an entry in the cache of the pool.
const BYTES_OF_A_CONSTANT: u64 = 20;
const ACC_STATIC: u32 = 0x8;
const ACC_FINAL: u32 = 0x10;

/// Holds the offsets of the members that are read.
pub(super) struct KlassOffsets {
    /// This is the address of the `Klass` of `java.lang.Object`.
    pub object_class: u64,
    layout_helper: u64,
    name: u64,
    superclass: u64,
    first_subclass: u64,
    next_sibling: u64,
    mirror: Member,
    loader_data: u64,
    loader: Member,
    constants: u64,
    cache: Option<u64>,
    resolved_references: u64,
    vtable_length: u64,
    itable_length: u64,
    oop_map_size: u64,
    fields: FieldTable,
    array_length: u64,
    array_data: u64,
    symbol_length: u64,
    symbol_body: u64,
    klass_bytes: u64,
    pool_bytes: u64,
    pool_length: u64,
    methods: u64,
    method_bytes: u64,
    code_of_method: u64,
    words_of_code: u64,
}

#[derive(Clone, Copy)]
enum FieldTable {
    /// Up to JDK 20, each field takes six 16-bit numbers.
    Rows {
        rows: u64,
        count: u64,
    },
    Stream(u64),
}

impl KlassOffsets {
    pub(super) fn find(structs: &Structs, metadata: &Metadata) -> Found<Self> {
        let of = |name: &str| structs.place(&[name]);
        let moved = |name: &str| {
            structs.place(&[&format!("Klass::{name}"), &format!("InstanceKlass::{name}")])
        };
        let object_class = structs.place(&[
            "vmClasses::_klasses[static_cast<int>(vmClassID::Object_klass_knum)]",
            "SystemDictionary::_well_known_klasses[SystemDictionary::Object_klass_knum]",
        ])?;
        let in_cache = of("ConstantPoolCache::_resolved_references");
        Ok(Self {
            object_class: metadata.word(object_class, 0),
            layout_helper: of("Klass::_layout_helper")?,
            name: of("Klass::_name")?,
            superclass: of("Klass::_super")?,
            first_subclass: of("Klass::_subklass")?,
            next_sibling: of("Klass::_next_sibling")?,
            mirror: structs.member(&["Klass::_java_mirror"])?,
            loader_data: moved("_class_loader_data")?,
            loader: structs.member(&["ClassLoaderData::_class_loader"])?,
            constants: of("InstanceKlass::_constants")?,
            cache: in_cache.is_ok().then_some(of("ConstantPool::_cache")?),
            resolved_references: in_cache.or(of("ConstantPool::_resolved_references"))?,
            vtable_length: moved("_vtable_len")?,
            itable_length: of("InstanceKlass::_itable_len")?,
            oop_map_size: of("InstanceKlass::_nonstatic_oop_map_size")?,
            fields: match of("InstanceKlass::_fieldinfo_stream") {
                Ok(stream) => FieldTable::Stream(stream),
                Err(_) => FieldTable::Rows {
                    rows: of("InstanceKlass::_fields")?,
                    count: of("InstanceKlass::_java_fields_count")?,
                },
            },
            array_length: of("Array<int>::_length")?,
            array_data: of("Array<u1>::_data")?,
            symbol_length: of("Symbol::_length")?,
            symbol_body: of("Symbol::_body")?,
            klass_bytes: structs.size(&["InstanceKlass"])?,
            pool_bytes: structs.size(&["ConstantPool"])?,
            pool_length: of("ConstantPool::_length")?,
            methods: of("InstanceKlass::_methods")?,
            method_bytes: structs.size(&["Method"])?,
            code_of_method: of("Method::_constMethod")?,
            words_of_code: of("ConstMethod::_constMethod_size")?,
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Size {
    Instance(u64),
    Array {
        header_bytes: u64,
        element_shift: u32,
        has_references: bool,
    },
}

/// Stands for a `Klass`. With a wrong address its methods give nonsense, and never fail.
#[derive(Clone, Copy)]
pub(super) struct Klass<'a> {
    pub address: u64,
    pub offsets: &'a KlassOffsets,
    pub metadata: &'a Metadata<'a>,
}

impl Klass<'_> {
    fn word(self, offset: u64) -> u64 {
        self.metadata.word(self.address, offset)
    }

    fn linked(self, offset: u64) -> Option<Self> {
        let address = self.word(offset);
        (address != 0).then_some(Self { address, ..self })
    }

    fn symbol(self, symbol: u64) -> String {
        let length = self.metadata.u16(symbol, self.offsets.symbol_length);
        let bytes = (self.metadata).bytes(symbol, self.offsets.symbol_body, length.into());
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Returns a name such as `java/lang/String` or `[B`.
    pub(super) fn internal_name(self) -> String {
        self.symbol(self.word(self.offsets.name))
    }

    /// Returns the class and its superclasses.
    pub(super) fn lineage(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), |class| class.linked(class.offsets.superclass))
            .take(MAX_SUPERCLASSES)
    }

    /// Returns the class and all loaded classes under it.
    pub(super) fn descendants(self) -> impl Iterator<Item = Self> {
        let mut stack = vec![self];
        std::iter::from_fn(move || {
            let class = stack.pop()?;
            stack.extend(class.linked(class.offsets.next_sibling));
            stack.extend(class.linked(class.offsets.first_subclass));
            Some(class)
        })
        .take(MAX_CLASSES)
    }

    /// HotSpot packs the size of an instance, or the shape of an array, into one number.
    pub(super) fn size(self) -> Size {
        let helper = self.metadata.u32(self.address, self.offsets.layout_helper);
        match helper >> 30 {
            0 | 1 => Size::Instance((helper & !7).into()),
            tag => Size::Array {
                header_bytes: (helper >> 16 & 0xFF).into(),
                element_shift: helper & 3,
                has_references: tag == 2,
            },
        }
    }

    fn slot(self, owner: u64, member: Member) -> u64 {
        if member.is_handle {
            self.metadata.word(owner, member.place)
        } else {
            owner.wrapping_add(member.place)
        }
    }

    /// Returns the address of the pointer to its `java.lang.Class` object.
    pub(super) fn mirror_slot(self) -> u64 {
        self.slot(self.address, self.offsets.mirror)
    }

    /// Returns the address of the pointer to its loader. That is 0 for the boot loader from JDK 11.
    pub(super) fn loader_slot(self) -> u64 {
        self.slot(self.word(self.offsets.loader_data), self.offsets.loader)
    }

    /// Returns the address of the pointer to the objects of its constant pool, or 0.
    pub(super) fn constants_slot(self) -> u64 {
        let pool = self.word(self.offsets.constants);
        let owner = (self.offsets.cache).map_or(pool, |cache| self.metadata.word(pool, cache));
        self.metadata.word(owner, self.offsets.resolved_references)
    }

    /// Returns the offsets of an instance's references, as the collector knows them. That leaves out
    /// the referent of a `java.lang.ref.Reference`.
    pub(super) fn reference_offsets(self, reference_bytes: u32, size: u64) -> Vec<u32> {
        let number = |offset| self.metadata.u32(self.address, offset);
        let tables = u64::from(number(self.offsets.vtable_length))
            + u64::from(number(self.offsets.itable_length));
        let first = self.offsets.klass_bytes.wrapping_add(tables * 8);
        let blocks = 0..number(self.offsets.oop_map_size).min(MAX_OOP_MAP_BLOCKS);
        let offsets = blocks.flat_map(|block| {
            let place = first.wrapping_add(u64::from(block) * 8);
            let start = u64::from(number(place));
            let count = number(place.wrapping_add(4));
            (start..size)
                .step_by(reference_bytes as usize)
                .take(count as usize)
        });
        let most = (size / u64::from(reference_bytes)) as usize;
        offsets.take(most).map(|offset| offset as u32).collect()
    }

    /// Estimates what the class takes in the metaspace: its structure, its constants and its methods.
    pub(super) fn metaspace_bytes(self) -> u64 {
        let Self {
            offsets, metadata, ..
        } = self;
        let number =
            |base, offset| u64::from(metadata.u32(base, offset).min(MAX_FIELD_TABLE_BYTES));
        let tables = number(self.address, offsets.vtable_length)
            + number(self.address, offsets.itable_length);
        let constants = number(self.word(offsets.constants), offsets.pool_length);
        let methods = self.word(offsets.methods);
        let of_method = |index: u64| {
            let code = metadata.word(
                metadata.word(methods, 8 + 8 * index),
                offsets.code_of_method,
            );
            offsets.method_bytes + 8 * number(code, offsets.words_of_code)
        };
        let count = u64::from(metadata.u16(methods, offsets.array_length));
        offsets.klass_bytes
            + 8 * tables
            + offsets.pool_bytes
            + BYTES_OF_A_CONSTANT * constants
            + (0..count).map(of_method).sum::<u64>()
    }

    /// Returns the fields that the class itself declares.
    pub(super) fn fields(self) -> Vec<DeclaredField> {
        let pool = (self.word(self.offsets.constants)).wrapping_add(self.offsets.pool_bytes);
        // The lowest bit of an entry is a flag.
        let text = |index: u32| self.symbol(self.metadata.word(pool, u64::from(index) * 8) & !1);
        let field = |[name, signature, offset, access]: [u32; 4]| DeclaredField {
            name: text(name),
            signature: text(signature),
            offset,
            is_static: access & ACC_STATIC != 0,
            is_final: access & ACC_FINAL != 0,
        };
        let data = self.offsets.array_data;
        let numbers = match self.offsets.fields {
            FieldTable::Rows { rows, count } => {
                let count = self.metadata.u16(self.address, count);
                let rows = (self.metadata).bytes(self.word(rows), data, usize::from(count) * 12);
                rows.chunks(12).map(field_of_row).collect()
            }
            FieldTable::Stream(stream) => {
                let stream = self.word(stream);
                let length = self.metadata.u32(stream, self.offsets.array_length);
                let length = length.min(MAX_FIELD_TABLE_BYTES) as usize;
                fields_of_stream(&self.metadata.bytes(stream, data, length)).unwrap_or_default()
            }
        };
        numbers.into_iter().map(field).collect()
    }
}

/// Returns the indices of a field's name and type, its offset and its access flags.
fn field_of_row(row: &[u8]) -> [u32; 4] {
    let number = |at: usize| u32::from(u16::from_le_bytes([row[2 * at], row[2 * at + 1]]));
    let offset = (number(5) << 16 | number(4)) >> 2;
    [number(1), number(2), offset, number(0)]
}

/// From JDK 21 on, the fields are a stream of numbers in the UNSIGNED5 encoding of Pack200.
fn fields_of_stream(stream: &[u8]) -> Option<Vec<[u32; 4]>> {
    const LAST_BYTE_BELOW: u32 = 191;
    /// Each of these flags says that one more number follows.
    const WITH_NUMBER: u32 = 0b1_0101;
    let mut bytes = stream.iter();
    let mut next = || {
        let mut number = 0u32;
        for shift in [0, 6, 12, 18, 24] {
            let byte = u32::from(*bytes.next()?).checked_sub(1)?;
            number = number.wrapping_add(byte << shift);
            if byte < LAST_BYTE_BELOW {
                break;
            }
        }
        Some(number)
    };
    let declared = next()?.min(u16::MAX.into());
    let _injected = next()?;
    let mut fields = Vec::new();
    for _ in 0..declared {
        fields.push([next()?, next()?, next()?, next()?]);
        for _ in 0..(next()? & WITH_NUMBER).count_ones() {
            next()?;
        }
    }
    Some(fields)
}
