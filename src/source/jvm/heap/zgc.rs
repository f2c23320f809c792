//! Reads the pages of ZGC, and follows its pointers.
//!
//! ZGC moves objects while the program runs, and mends each pointer only when it is next used. The
//! color in a pointer says whether it may be stale. Each moved page has a forwarding table with the
//! new places of its objects, which is kept until the next marking has mended all pointers.

use rustc_hash::FxHashMap;

use super::metadata::Metadata;
use super::spaces::{Kind, Space};
use super::structs::{Found, Structs};
use crate::source::memory::RemoteMemory;
use crate::walk::Address;

/// ZGC's tables have one entry for each granule of this size.
const GRANULE_SHIFT: u32 = 21;
/// ZGC reserves at most this many times the heap's limit of address space.
const ADDRESS_SPACE_RATIO: u64 = 32;
const MAX_HEAP_STRUCTURE_BYTES: u64 = 4 << 20;
const MAX_PROBES: u64 = 1024;
/// A pointer of generational ZGC has its color in its lowest bits. Exactly one of the four bits
/// from this one on is set, and the address begins right above that bit.
const FIRST_REMAP_BIT: u32 = 12;
const COLOR_BITS: u32 = 16;
/// Both of these bits are set in a pointer from an old object to another.
const OLD_TO_OLD: u64 = 0b11 << 4;
const YOUNG: usize = 0;
const OLD: usize = 1;

/// Holds the places of ZGC's structures.
pub(super) struct Zgc {
    /// This is the address of the color that a pointer has once it is mended.
    pub good_color: u64,
    pub address_space: u64,
    offset_mask: u64,
    page_table: u64,
    /// Generational ZGC has a table for the young generation, and then one for the old.
    forwarding_tables: Vec<u64>,
    page_start: u64,
    page_top: u64,
    forwarded_start: u64,
    alignment_shift: u64,
    entry_count: u64,
    users: u64,
    first_entry: u64,
}

impl Zgc {
    pub(super) fn find(structs: &Structs, metadata: &Metadata, heap: u64) -> Found<Self> {
        // JDK 21 has both kinds, and gives the names of the older one an X.
        let is_older =
            structs.flag("ZGenerational").is_ok() && !structs.is_on("ZGenerational", metadata);
        let named = |name: &str| name.replace('Z', if is_older { "X" } else { "Z" });
        let of = |name: &str| structs.place(&[&named(name)]);
        let globals = metadata.word(of("ZGlobalsForVMStructs::_instance_p")?, 0);
        let global =
            |name| Found::Ok(metadata.word(globals, of(&format!("ZGlobalsForVMStructs::{name}"))?));
        let heap = heap.wrapping_add(of("ZCollectedHeap::_heap")?);
        let pages = heap.wrapping_add(
            of("ZHeap::_page_table").map_err(|_| "heaptop cannot read the ZGC of this JDK")?,
        );
        let map = of("ZPageTable::_map")?.wrapping_add(of("ZGranuleMapForPageTable::_map")?);
        let tables = match of("ZHeap::_forwarding_table") {
            Ok(table) => vec![heap.wrapping_add(table)],
            Err(_) => tables_of_generations(structs, metadata, heap, pages)?,
        };
        let start = of("ZVirtualMemory::_start")?;
        let limit = metadata.word(structs.flag("MaxHeapSize")?, 0);
        // Each table starts with its length.
        let granules = tables
            .iter()
            .chain([&pages])
            .map(|&table| metadata.word(table, 0))
            .min();
        let in_tables = granules.unwrap_or(0).saturating_mul(1 << GRANULE_SHIFT);
        Ok(Self {
            good_color: global("_ZAddressGoodMask").or(global("_ZPointerLoadGoodMask"))?,
            address_space: limit.saturating_mul(ADDRESS_SPACE_RATIO).min(in_tables),
            offset_mask: metadata.word(global("_ZAddressOffsetMask")?, 0) & (u64::MAX >> 16),
            page_table: metadata.word(pages, map),
            forwarding_tables: tables
                .into_iter()
                .map(|table| metadata.word(table, map))
                .collect(),
            page_start: of("ZPage::_virtual")?.wrapping_add(start),
            page_top: of("ZPage::_top")?,
            forwarded_start: of("ZForwarding::_virtual")?.wrapping_add(start),
            alignment_shift: of("ZForwarding::_object_alignment_shift")?,
            entry_count: of("ZForwarding::_entries")?
                .wrapping_add(of("ZAttachedArrayForForwarding::_length")?),
            users: of("ZForwarding::_ref_count")?,
            first_entry: structs.size(&[&named("ZForwarding")])?,
        })
    }

    fn is_generational(&self) -> bool {
        self.forwarding_tables.len() > 1
    }

    /// Returns the address of the heap's first byte. The older ZGC maps it once for each color.
    pub(super) fn heap_start(&self, good_color: u64) -> u64 {
        if self.is_generational() {
            self.offset_mask + 1
        } else {
            good_color
        }
    }

    /// Returns the granules that have an entry in a table, each with that entry.
    fn entries(&self, memory: &RemoteMemory, table: u64) -> Vec<(u64, u64)> {
        let mut words = vec![[0; 8]; (self.address_space >> GRANULE_SHIFT) as usize];
        memory.read(&mut [(table, words.as_flattened_mut())]);
        let entries = (0..).zip(words.into_iter().map(u64::from_le_bytes));
        entries.filter(|&(_, entry)| entry != 0).collect()
    }

    /// Every page counts as old, since the forwarding tables tell exactly where objects have gone.
    pub(super) fn pages(&self, memory: &RemoteMemory) -> Vec<Space> {
        let granules = self.entries(memory, self.page_table);
        let pages = Vec::from_iter(granules.chunk_by(|a, b| a.1 == b.1));
        let members = pages
            .iter()
            .flat_map(|page| [self.page_start, self.page_top].map(|at| page[0].1.wrapping_add(at)));
        let values = memory.words(members);
        let space = |(page, values): (&&[(u64, u64)], &[u64])| {
            let bottom = page[0].0 << GRANULE_SHIFT;
            let end = bottom + ((page.len() as u64) << GRANULE_SHIFT);
            // The page may have been freed meanwhile.
            (values[0] == bottom).then_some(Space {
                kind: Kind::Old,
                bottom,
                top: values[1].clamp(bottom, end),
                end,
            })
        };
        pages
            .iter()
            .zip(values.chunks(2))
            .filter_map(space)
            .collect()
    }
}

/// HotSpot does not describe the generations. Each has its number, pointers to the page allocator
/// and to the page table, and then its forwarding table.
fn tables_of_generations(
    structs: &Structs,
    metadata: &Metadata,
    heap: u64,
    pages: u64,
) -> Found<Vec<u64>> {
    let allocator = heap.wrapping_add(structs.place(&["ZHeap::_page_allocator"])?);
    let pattern = [allocator, pages];
    let offsets = (8..structs.size(&["ZHeap"])?.min(MAX_HEAP_STRUCTURE_BYTES)).step_by(8);
    let matches = |&offset: &u64| {
        (0..)
            .zip(pattern)
            .all(|(at, word)| metadata.word(heap, offset + at * 8) == word)
    };
    let table = |offset: u64| {
        (
            metadata.u8(heap, offset - 8),
            heap.wrapping_add(offset + 16),
        )
    };
    match Vec::from_iter(offsets.filter(matches).map(table))[..] {
        [(0, young), (1, old)] | [(1, old), (0, young)] => Ok(vec![young, old]),
        _ => Err("heaptop cannot find the generations of this ZGC".into()),
    }
}

/// Holds the forwarding tables as they are between two relocations.
pub(super) struct Relocations<'a> {
    zgc: &'a Zgc,
    metadata: Metadata<'a>,
    good_color: u64,
    cycles: u32,
    /// For each generation, this maps a granule to the address of its forwarding table.
    forwardings: Vec<FxHashMap<u64, u64>>,
    /// Says for each generation whether it has been relocated since the state before this one.
    is_new: [bool; 2],
}

impl<'a> Relocations<'a> {
    /// Returns `None` while objects are being moved.
    pub(super) fn read(
        zgc: &'a Zgc,
        memory: &'a RemoteMemory,
        good_color: u64,
        cycles: u32,
    ) -> Option<Self> {
        let tables = zgc.forwarding_tables.iter();
        let forwardings =
            Vec::from_iter(tables.map(|&table| FxHashMap::from_iter(zgc.entries(memory, table))));
        let all = forwardings.iter().flat_map(FxHashMap::values);
        let users = memory.words(all.map(|forwarding| forwarding.wrapping_add(zgc.users)));
        users.iter().all(|&count| count as u32 == 0).then(|| Self {
            zgc,
            metadata: Metadata::new(memory),
            good_color,
            cycles,
            forwardings,
            is_new: [false; 2],
        })
    }

    /// The lower bit of this number flips at each young relocation, and the higher at each old one.
    fn remap_number(color: u64) -> u32 {
        (color >> FIRST_REMAP_BIT & 0xF).trailing_zeros()
    }

    /// The older ZGC gives this color to a pointer that was mended after the latest relocation.
    fn remapped_color(&self) -> u64 {
        (self.zgc.offset_mask + 1) << 2
    }

    /// Notes which tables are new. It returns false if one may have come and gone unseen.
    pub(super) fn follow(&mut self, earlier: &Self) -> bool {
        let cycles = self.cycles.wrapping_sub(earlier.cycles);
        self.is_new = if self.zgc.is_generational() {
            let flips =
                Self::remap_number(self.good_color) ^ Self::remap_number(earlier.good_color);
            [flips & 1 != 0, flips & 2 != 0]
        } else {
            let is_marking = |state: &Self| u32::from(state.good_color != self.remapped_color());
            [
                cycles.wrapping_add(is_marking(earlier)) != is_marking(self),
                false,
            ]
        };
        cycles <= u32::from(self.is_new == [false; 2])
    }

    fn forwarding(&self, generation: usize, object: Address) -> Option<u64> {
        self.forwardings
            .get(generation)?
            .get(&(object >> GRANULE_SHIFT))
            .copied()
    }

    /// Returns the forwarding table of the object's page, if the latest relocation has moved that.
    pub(super) fn new_forwarding(&self, object: Address) -> Option<u64> {
        let mut relocated = [YOUNG, OLD]
            .into_iter()
            .filter(|&generation| self.is_new[generation]);
        relocated.find_map(|generation| self.forwarding(generation, object))
    }

    /// Returns the object that a pointer leads to now.
    #[inline(never)]
    pub(super) fn object_at(&self, pointer: u64) -> Option<Address> {
        let mask = self.zgc.offset_mask;
        if !self.zgc.is_generational() {
            let color = pointer & !mask;
            let is_color = color != 0 && color >> 4 <= mask;
            let is_stale = color & (self.good_color | self.remapped_color()) == 0;
            let object = is_color.then_some(pointer & mask)?;
            let forwarding = self.forwarding(YOUNG, object).filter(|_| is_stale);
            return forwarding.map_or(Some(object), |forwarding| self.forward(forwarding, object));
        }
        // The pointers on a stack have no color.
        if pointer & !mask == mask + 1 {
            return Some(pointer & mask);
        }
        let remap = Self::remap_number(pointer);
        let address = pointer.checked_shr(FIRST_REMAP_BIT + remap + 1)? & !7;
        if pointer >> COLOR_BITS == 0 || address & !mask != mask + 1 {
            return None;
        }
        let object = address & mask;
        let forwarding = match remap ^ Self::remap_number(self.good_color) {
            0 => None,
            1 => self.forwarding(YOUNG, object),
            2 => self.forwarding(OLD, object),
            _ if pointer & OLD_TO_OLD == OLD_TO_OLD => self.forwarding(OLD, object),
            _ => self
                .forwarding(YOUNG, object)
                .or_else(|| self.forwarding(OLD, object)),
        };
        forwarding.map_or(Some(object), |forwarding| self.forward(forwarding, object))
    }

    /// Looks an object up in a forwarding table, which is a hash table with linear probing. A dead
    /// object has no entry. An entry has a flag, 45 bits of the new place, and the object's index.
    pub(super) fn forward(&self, forwarding: u64, object: Address) -> Option<Address> {
        let member = |offset| self.metadata.word(forwarding, offset);
        let offset = object.wrapping_sub(member(self.zgc.forwarded_start));
        let index = offset >> (member(self.zgc.alignment_shift) % 64);
        let last = member(self.zgc.entry_count).wrapping_sub(1) & u64::from(u32::MAX);
        let first = u64::from(wang_hash(index as u32));
        let slots = (first..first + MAX_PROBES).map(|slot| slot & last);
        let entries = slots.map(|slot| member(self.zgc.first_entry.wrapping_add(slot * 8)));
        let mut filled = entries.take_while(|entry| entry & 1 == 1);
        filled
            .find(|entry| entry >> 46 == index)
            .map(|entry| entry << 18 >> 19)
    }
}

/// ZGC hashes the index of an object with Thomas Wang's function for 32-bit numbers.
fn wang_hash(index: u32) -> u32 {
    let rounds = [(32767, 1, 12), (5, 0, 4), (2057, 0, 16)];
    rounds
        .into_iter()
        .fold(index, |hash, (factor, less, shift)| {
            let product = hash.wrapping_mul(factor).wrapping_sub(less);
            product ^ product >> shift
        })
}
