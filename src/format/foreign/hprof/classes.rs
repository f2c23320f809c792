//! The classes of a dump, with their names and fields.

use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::records::{REFERENCE, primitive};
use super::stream::Stream;
use crate::terms::Vocabulary;

const MAX_TEXT_BYTES: usize = 1 << 30;
/// These bound the work for what may be garbage.
const MAX_ANCESTORS: usize = 256;
const MAX_FIELDS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct FieldDump {
    pub symbol: u64,
    pub kind: u8,
}

pub(super) struct ClassDump {
    pub parent: u64,
    pub loader: u64,
    /// These are its signers and its protection domain.
    pub hidden: [u64; 2],
    /// Each comes with its value if it is a reference, and else with zero.
    pub statics: Vec<(FieldDump, u64)>,
    pub fields: Vec<FieldDump>,
}

/// Describes a field of an instance. The offset is within the body of the instance's record.
pub(super) struct Placed {
    pub declared_in: u64,
    pub field: FieldDump,
    pub offset: usize,
}

#[derive(Default)]
pub(super) struct Classes {
    /// The key of these two is a class.
    pub dumps: FxHashMap<u64, ClassDump>,
    pub name_symbols: FxHashMap<u64, u64>,
    /// The symbols have the string literals of the program too.
    pub vocabulary: Vocabulary,
    symbols: FxHashMap<u64, Range<u32>>,
    text: String,
}

impl FieldDump {
    pub(super) fn bytes(self, reference_bytes: u64) -> u64 {
        primitive(self.kind).map_or(reference_bytes, |(_, bytes)| bytes)
    }

    fn read(stream: &mut Stream, name_bytes: usize) -> io::Result<Self> {
        let field = Self {
            symbol: stream.number(name_bytes)?,
            kind: stream.number(1)? as u8,
        };
        if field.kind != REFERENCE && primitive(field.kind).is_none() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(field)
    }
}

impl ClassDump {
    /// The stream is past the class's id.
    pub(super) fn read(stream: &mut Stream, id_bytes: usize) -> io::Result<Self> {
        stream.skip(4)?;
        let mut ids = [0; 6];
        for id in &mut ids {
            *id = stream.number(id_bytes)?;
        }
        let [parent, loader, signers, domain, _, _] = ids;
        stream.skip(4)?;
        let mut values = |name_bytes| -> io::Result<Vec<_>> {
            let count = stream.number(2)?;
            let value = |_| {
                let field = FieldDump::read(stream, name_bytes)?;
                let value = stream.number(field.bytes(id_bytes as u64) as usize)?;
                Ok((field, if field.kind == REFERENCE { value } else { 0 }))
            };
            (0..count).map(value).collect()
        };
        // The constant pool comes first, and HotSpot leaves it empty.
        values(2)?;
        let statics = values(id_bytes)?;
        let count = stream.number(2)?;
        let fields = (0..count)
            .map(|_| FieldDump::read(stream, id_bytes))
            .collect::<io::Result<_>>()?;
        Ok(Self {
            parent,
            loader,
            hidden: [signers, domain],
            statics,
            fields,
        })
    }
}

impl Classes {
    /// Returns `None` past the limit.
    pub(super) fn add_symbol(&mut self, id: u64, text: &[u8]) -> Option<()> {
        // The signatures of methods are about half of all symbols, and name nothing.
        if text.starts_with(b"(") {
            return Some(());
        }
        self.vocabulary.add(text);
        let start = self.text.len() as u32;
        self.text += &cesu8::from_java_cesu8(text).unwrap_or_default();
        self.symbols.insert(id, start..self.text.len() as u32);
        (self.text.len() <= MAX_TEXT_BYTES).then_some(())
    }

    pub(super) fn symbol(&self, id: u64) -> &str {
        let range = self.symbols.get(&id);
        range.map_or("(unknown)", |range| {
            &self.text[range.start as usize..range.end as usize]
        })
    }

    /// The name is as the JVM has it, with slashes.
    pub(super) fn internal_name(&self, class: u64) -> &str {
        self.symbol(self.name_symbols.get(&class).copied().unwrap_or(0))
    }

    /// The class itself comes first.
    fn lineage(&self, class: u64) -> impl Iterator<Item = (u64, &ClassDump)> {
        let with_dump = |class| Some((class, self.dumps.get(&class)?));
        std::iter::successors(with_dump(class), move |(_, dump)| with_dump(dump.parent))
            .take(MAX_ANCESTORS)
    }

    pub(super) fn extends(&self, class: u64, internal_name: &str) -> bool {
        self.lineage(class)
            .any(|(class, _)| self.internal_name(class) == internal_name)
    }

    /// The class's own fields come first.
    pub(super) fn fields(&self, class: u64, id_bytes: usize) -> impl Iterator<Item = Placed> {
        let all = self
            .lineage(class)
            .flat_map(|(class, dump)| dump.fields.iter().map(move |&field| (class, field)));
        all.take(MAX_FIELDS)
            .scan(0, move |end, (declared_in, field)| {
                let offset = std::mem::replace(end, *end + field.bytes(id_bytes as u64) as usize);
                Some(Placed {
                    declared_in,
                    field,
                    offset,
                })
            })
    }

    /// Finds a field of the JDK's by its name. A subclass may have another field of that name.
    pub(super) fn field(&self, class: u64, id_bytes: usize, name: &str) -> Option<Range<usize>> {
        let named = self
            .fields(class, id_bytes)
            .filter(|placed| self.symbol(placed.field.symbol) == name);
        let Placed { field, offset, .. } = named.last()?;
        Some(offset..offset + field.bytes(id_bytes as u64) as usize)
    }
}
