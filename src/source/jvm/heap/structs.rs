//! Reads the tables in which HotSpot describes its own structures for debuggers.

use rustc_hash::FxHashMap;

use super::metadata::Metadata;
use crate::source::image::Image;

const MAX_ENTRIES: u64 = 8192;

/// A lookup takes the names that different releases use. Its error is a clause about the JVM.
pub(super) type Found<T> = Result<T, String>;

#[derive(Clone, Copy)]
pub(super) struct Member {
    /// This is the address of a static member, and else its offset.
    pub place: u64,
    /// Says whether the member points to the slot of a reference, and is not that slot itself.
    pub is_handle: bool,
}

#[derive(Default)]
pub(super) struct Structs {
    /// The keys are of the form `Klass::_name`.
    members: FxHashMap<String, Member>,
    sizes: FxHashMap<String, u64>,
    constants: FxHashMap<String, u32>,
    /// These are the addresses of the values of the JVM's options.
    flags: FxHashMap<String, u64>,
}

impl Structs {
    pub(super) fn read(library: &Image, metadata: &Metadata) -> Found<Self> {
        let exported = |name: &str| {
            let name = format!("gHotSpotVM{name}");
            let address = library.symbol(&name).ok_or_else(|| lacks(&name))?;
            Found::Ok(metadata.word(address, 0))
        };
        // Each table ends with an entry that has no name.
        let entries = |table: &str, name_column: u64| {
            let first = exported(&format!("{table}s"))?;
            let stride = exported(&format!("{table}EntryArrayStride"))?;
            let all =
                (0..MAX_ENTRIES).map(move |index| first.wrapping_add(stride.wrapping_mul(index)));
            let named = all.map(move |entry| (entry, metadata.text(entry, name_column)));
            Found::Ok(named.take_while(|(_, name)| !name.is_empty()))
        };
        let column = |name: &str| exported(&format!("{name}Offset"));
        let mut structs = Self::default();

        let field_name = column("StructEntryFieldName")?;
        let type_string = column("StructEntryTypeString")?;
        let is_static = column("StructEntryIsStatic")?;
        let address = column("StructEntryAddress")?;
        let offset = column("StructEntryOffset")?;
        for (entry, class) in entries("Struct", column("StructEntryTypeName")?)? {
            let is_static = metadata.u32(entry, is_static) != 0;
            let member = Member {
                place: metadata.word(entry, if is_static { address } else { offset }),
                is_handle: ["OopHandle", "jobject"].contains(&&*metadata.text(entry, type_string)),
            };
            let name = format!("{class}::{}", metadata.text(entry, field_name));
            structs.members.insert(name, member);
        }
        let size = column("TypeEntrySize")?;
        for (entry, name) in entries("Type", column("TypeEntryTypeName")?)? {
            structs.sizes.insert(name, metadata.word(entry, size));
        }
        for table in ["IntConstant", "LongConstant"] {
            let value = column(&format!("{table}EntryValue"))?;
            for (entry, name) in entries(table, column(&format!("{table}EntryName"))?)? {
                structs.constants.insert(name, metadata.u32(entry, value));
            }
        }
        structs.read_flags(metadata)?;
        Ok(structs)
    }

    fn read_flags(&mut self, metadata: &Metadata) -> Found<()> {
        let first = metadata.word(self.place(&["JVMFlag::flags", "Flag::flags"])?, 0);
        let count = metadata.word(self.place(&["JVMFlag::numFlags", "Flag::numFlags"])?, 0);
        let size = self.size(&["JVMFlag", "Flag"])?;
        let name = self.place(&["JVMFlag::_name", "Flag::_name"])?;
        let address = self.place(&["JVMFlag::_addr", "Flag::_addr"])?;
        for index in 0..count.min(MAX_ENTRIES) {
            let flag = first.wrapping_add(size.wrapping_mul(index));
            let value = metadata.word(flag, address);
            self.flags.insert(metadata.text(flag, name), value);
        }
        Ok(())
    }

    pub(super) fn member(&self, names: &[&str]) -> Found<Member> {
        first_of(&self.members, names)
    }

    pub(super) fn place(&self, names: &[&str]) -> Found<u64> {
        Ok(self.member(names)?.place)
    }

    pub(super) fn size(&self, names: &[&str]) -> Found<u64> {
        first_of(&self.sizes, names)
    }

    pub(super) fn constant(&self, names: &[&str]) -> Found<u32> {
        first_of(&self.constants, names)
    }

    /// Returns the address of an option's value.
    pub(super) fn flag(&self, name: &str) -> Found<u64> {
        first_of(&self.flags, &[name])
    }

    /// An option that the JVM does not have is off.
    pub(super) fn is_on(&self, name: &str, metadata: &Metadata) -> bool {
        self.flag(name)
            .is_ok_and(|value| metadata.u8(value, 0) != 0)
    }
}

fn first_of<T: Copy>(table: &FxHashMap<String, T>, names: &[&str]) -> Found<T> {
    let found = names.iter().find_map(|&name| table.get(name));
    found.copied().ok_or_else(|| lacks(names[0]))
}

fn lacks(name: &str) -> String {
    format!("this JVM does not describe {name}")
}
