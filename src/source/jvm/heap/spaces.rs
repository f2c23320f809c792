//! Finds out how the collector has divided the heap at this moment.

use std::ops::Range;

use super::encoding::Encoding;
use super::metadata::Metadata;
use super::structs::{Found, Structs};
use super::zgc::Zgc;
use crate::source::memory::RemoteMemory;
use crate::walk::Address;

const MAX_REGIONS: u64 = 1 << 17;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Free,
    Young,
    Old,
    /// The region has a part of one large object, which only a full collection moves.
    Humongous,
    /// A concurrent collector is moving the objects of this region.
    Moving,
}

/// Holds a region, or a space of a generation.
#[derive(Clone, Copy)]
pub(super) struct Space {
    pub kind: Kind,
    pub bottom: Address,
    /// The objects end here.
    pub top: Address,
    pub end: Address,
}

impl Space {
    pub(super) fn is_old(&self) -> bool {
        matches!(self.kind, Kind::Old | Kind::Humongous)
    }
}

/// Holds the places of the collector's structures.
pub(super) enum Collector {
    Regions(Regions),
    Generations(Generations),
    Zgc(Zgc),
}

pub(super) struct Regions {
    /// This is the address of an array of pointers to the regions.
    table: u64,
    count: u64,
    region_bytes: u64,
    top: u64,
    state: u64,
    /// The index is the lowest byte of a region's state.
    kinds: Vec<Kind>,
}

pub(super) struct Generations {
    /// Each space comes with the address of the pointer to it.
    spaces: [(Kind, u64); 3],
    bottom: u64,
    top: u64,
    end: u64,
    /// CMS fills its old space from free lists, so that space has no top.
    has_old_top: bool,
}

impl Collector {
    pub(super) fn find(structs: &Structs, metadata: &Metadata, heap: u64) -> Found<Self> {
        let uses = |name: &str| structs.is_on(name, metadata);
        if uses("UseG1GC") {
            g1(structs, metadata, heap).map(Self::Regions)
        } else if uses("UseShenandoahGC") {
            shenandoah(structs, metadata, heap).map(Self::Regions)
        } else if uses("UseParallelGC") {
            parallel(structs, metadata).map(Self::Generations)
        } else if uses("UseZGC") {
            Zgc::find(structs, metadata, heap).map(Self::Zgc)
        } else if uses("UseEpsilonGC") {
            Err("heaptop cannot read the heap of this collector".into())
        } else {
            serial(structs, metadata, heap).map(Self::Generations)
        }
    }

    pub(super) fn zgc(&self) -> Option<&Zgc> {
        match self {
            Self::Zgc(zgc) => Some(zgc),
            Self::Regions(_) | Self::Generations(_) => None,
        }
    }

    /// Returns the spaces in the order of their addresses. Of regions, it reads only those in `range`.
    pub(super) fn spaces(
        &self,
        memory: &RemoteMemory,
        encoding: &Encoding,
        range: Range<Address>,
    ) -> Vec<Space> {
        let address =
            |pointer: u64| (pointer.saturating_sub(encoding.heap_start)).min(encoding.heap_bytes);
        match self {
            Self::Regions(regions) => regions.read(memory, range, address),
            Self::Zgc(zgc) => zgc.pages(memory),
            Self::Generations(generations) => {
                let mut spaces = generations.spaces.map(|(kind, pointer)| {
                    let space = memory.word(pointer);
                    let bound = |offset| address(memory.word(space.wrapping_add(offset)));
                    Space {
                        kind,
                        bottom: bound(generations.bottom),
                        top: match kind {
                            Kind::Old if !generations.has_old_top => bound(generations.end),
                            _ => bound(generations.top),
                        },
                        end: bound(generations.end),
                    }
                });
                spaces.sort_by_key(|space| space.bottom);
                spaces.to_vec()
            }
        }
    }
}

impl Regions {
    fn read(
        &self,
        memory: &RemoteMemory,
        range: Range<Address>,
        address: impl Fn(u64) -> Address,
    ) -> Vec<Space> {
        let last = range.end.div_ceil(self.region_bytes).min(self.count);
        let numbers = range.start / self.region_bytes..last;
        let pointers = (numbers.clone()).map(|number| self.table.wrapping_add(number * 8));
        // A region that was never committed has no structure.
        let regions = numbers.zip(memory.words(pointers));
        let regions = Vec::from_iter(regions.filter(|&(_, region)| region != 0));
        let members = regions
            .iter()
            .flat_map(|(_, region)| [self.state, self.top].map(|at| region.wrapping_add(at)));
        let values = memory.words(members);
        let space = |(&(number, _), values): (&(u64, u64), &[u64])| {
            let bottom = number * self.region_bytes;
            let end = bottom + self.region_bytes;
            let kind = self.kinds[usize::from(values[0] as u8)];
            let top = match kind {
                Kind::Free => bottom,
                _ => address(values[1]).clamp(bottom, end),
            };
            Space {
                kind,
                bottom,
                top,
                end,
            }
        };
        regions.iter().zip(values.chunks(2)).map(space).collect()
    }

    fn checked(self) -> Found<Self> {
        if self.count > MAX_REGIONS || !(1 << 16..=1 << 32).contains(&self.region_bytes) {
            return Err("the JVM's table of regions makes no sense".into());
        }
        Ok(self)
    }
}

fn g1(structs: &Structs, metadata: &Metadata, heap: u64) -> Found<Regions> {
    let renamed = |name: &str| structs.place(&[&format!("G1{name}"), name]);
    let mask = |name: &str| {
        let name = format!("HeapRegionType::{name}");
        structs.constant(&[&format!("G1{name}"), &name])
    };
    let state = renamed("HeapRegion::_type")
        .map_err(|_| "the G1 of JDK 8 does not tell which regions are young".to_owned())?;
    let young = mask("YoungMask")?;
    let humongous = mask("HumongousMask")?;
    let kind = |tag: u32| match tag {
        0 => Kind::Free,
        _ if tag & young != 0 => Kind::Young,
        _ if tag & humongous != 0 => Kind::Humongous,
        _ => Kind::Old,
    };
    let table = heap
        .wrapping_add(structs.place(&["G1CollectedHeap::_hrm"])?)
        .wrapping_add(renamed("HeapRegionManager::_regions")?);
    Regions {
        table: metadata.word(table, structs.place(&["G1HeapRegionTable::_base"])?),
        count: metadata.word(table, structs.place(&["G1HeapRegionTable::_length"])?),
        region_bytes: metadata.word(renamed("HeapRegion::GrainBytes")?, 0),
        top: renamed("HeapRegion::_top").or(structs.place(&["G1ContiguousSpace::_top"]))?,
        state: state.wrapping_add(renamed("HeapRegionType::_tag")?),
        kinds: (0..256).map(kind).collect(),
    }
    .checked()
}

fn shenandoah(structs: &Structs, metadata: &Metadata, heap: u64) -> Found<Regions> {
    let mut kinds = vec![Kind::Free; 256];
    for (state, kind) in [
        ("_regular", Kind::Old),
        ("_pinned", Kind::Old),
        ("_humongous_start", Kind::Humongous),
        ("_humongous_cont", Kind::Humongous),
        ("_pinned_humongous_start", Kind::Humongous),
        ("_cset", Kind::Moving),
        ("_pinned_cset", Kind::Moving),
    ] {
        let state = structs.constant(&[&format!("ShenandoahHeapRegion::{state}")])?;
        kinds[usize::from(state as u8)] = kind;
    }
    let region_bytes = structs.place(&["ShenandoahHeapRegion::RegionSizeBytes"])?;
    Regions {
        table: metadata.word(heap, structs.place(&["ShenandoahHeap::_regions"])?),
        count: metadata.word(heap, structs.place(&["ShenandoahHeap::_num_regions"])?),
        region_bytes: metadata.word(region_bytes, 0),
        top: structs.place(&["ShenandoahHeapRegion::_top"])?,
        state: structs.place(&["ShenandoahHeapRegion::_state"])?,
        kinds,
    }
    .checked()
}

fn parallel(structs: &Structs, metadata: &Metadata) -> Found<Generations> {
    let young = metadata.word(structs.place(&["ParallelScavengeHeap::_young_gen"])?, 0);
    let old = metadata.word(structs.place(&["ParallelScavengeHeap::_old_gen"])?, 0);
    let pointer =
        |generation: u64, name| Found::Ok(generation.wrapping_add(structs.place(&[name])?));
    Ok(Generations {
        spaces: [
            (Kind::Young, pointer(young, "PSYoungGen::_eden_space")?),
            (Kind::Young, pointer(young, "PSYoungGen::_from_space")?),
            (Kind::Old, pointer(old, "PSOldGen::_object_space")?),
        ],
        bottom: structs.place(&["MutableSpace::_bottom", "ImmutableSpace::_bottom"])?,
        top: structs.place(&["MutableSpace::_top"])?,
        end: structs.place(&["MutableSpace::_end", "ImmutableSpace::_end"])?,
        has_old_top: true,
    })
}

/// CMS has the generations of Serial, with another kind of old space.
fn serial(structs: &Structs, metadata: &Metadata, heap: u64) -> Found<Generations> {
    // JDK 8 has the two generations in an array.
    let array = structs.place(&["GenCollectedHeap::_gens"]);
    let young = structs.place(&["SerialHeap::_young_gen", "GenCollectedHeap::_young_gen"]);
    let old = structs.place(&["SerialHeap::_old_gen", "GenCollectedHeap::_old_gen"]);
    let young = metadata.word(heap, young.or(array.clone())?);
    let old = metadata.word(heap, old.or(array.map(|first| first.wrapping_add(8)))?);
    let pointer =
        |generation: u64, names: &[&str]| Found::Ok(generation.wrapping_add(structs.place(names)?));
    let is_cms = structs.is_on("UseConcMarkSweepGC", metadata);
    let tenured: &[&str] = if is_cms {
        &["ConcurrentMarkSweepGeneration::_cmsSpace"]
    } else {
        &[
            "TenuredGeneration::_the_space",
            "OneContigSpaceCardGeneration::_the_space",
        ]
    };
    Ok(Generations {
        spaces: [
            (
                Kind::Young,
                pointer(young, &["DefNewGeneration::_eden_space"])?,
            ),
            (
                Kind::Young,
                pointer(young, &["DefNewGeneration::_from_space"])?,
            ),
            (Kind::Old, pointer(old, tenured)?),
        ],
        bottom: structs.place(&["ContiguousSpace::_bottom", "Space::_bottom"])?,
        top: structs.place(&["ContiguousSpace::_top"])?,
        end: structs.place(&["ContiguousSpace::_end", "Space::_end"])?,
        has_old_top: !is_cms,
    })
}

/// `spaces` must be in the order of their addresses.
pub(super) fn space_at(spaces: &[Space], object: Address) -> Option<&Space> {
    let after = spaces.partition_point(|space| space.bottom <= object);
    spaces[..after].last().filter(|space| object < space.end)
}
