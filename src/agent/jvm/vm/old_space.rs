//! Tells whether an object is in the old generation, under G1, Parallel and Serial.

use super::structs::{Fields, read};
use super::{Spaces, Weak};

/// The lowest bits of a JNI handle say what kind it is.
const HANDLE_TAG: usize = 3;
/// These bits of the type of a region are set if it is young or humongous. A free one has none set.
const YOUNG_OR_HUMONGOUS: u32 = 2 | 4;

pub(in crate::agent) enum OldSpace {
    Regions(Regions),
    /// These are the addresses of the pointers to the bottom and the top of the space.
    Contiguous([usize; 2]),
}

pub(in crate::agent) struct Regions {
    /// This is the address of an array of pointers to the regions, which G1 never frees.
    table: usize,
    count: usize,
    /// An address that is shifted by this, less the bias, is the index of its region.
    shift: u32,
    bias: usize,
    type_offset: usize,
}

impl OldSpace {
    /// The JVM must be running G1.
    pub(in crate::agent) fn of_g1() -> Option<Self> {
        let fields = Fields::find()?;
        let renamed = |new, old, name| fields.offset(new, name).or(fields.offset(old, name));
        let of_table = |name| fields.offset(c"G1HeapRegionTable", name);
        // SAFETY: each place is that of a pointer, a `size_t` or for the shift a `uint`, by HotSpot's
        // own table, in a static or in the heap object of the running collector.
        unsafe {
            let heap = read::<usize>(fields.address(c"Universe", c"_collectedHeap")?);
            let table = heap
                + fields.offset(c"G1CollectedHeap", c"_hrm")?
                + renamed(c"G1HeapRegionManager", c"HeapRegionManager", c"_regions")?;
            let regions = Regions {
                table: read(table + of_table(c"_base")?),
                count: read(table + of_table(c"_length")?),
                shift: read(table + of_table(c"_shift_by")?),
                bias: read(table + of_table(c"_bias")?),
                type_offset: renamed(c"G1HeapRegion", c"HeapRegion", c"_type")?
                    + renamed(c"G1HeapRegionType", c"HeapRegionType", c"_tag")?,
            };
            // In JDK 12 to 15 the manager is behind a pointer, and these are other words.
            let biased_table = read::<usize>(table + of_table(c"_biased_base")?);
            let is_sound = (20..=29).contains(&regions.shift)
                && biased_table.wrapping_add(regions.bias.wrapping_mul(8)) == regions.table;
            is_sound.then_some(Self::Regions(regions))
        }
    }

    pub(in crate::agent) fn of_spaces(spaces: &Spaces) -> Self {
        Self::Contiguous(spaces.bounds_of_old())
    }

    /// The answer can be wrong if a collection is moving the object meanwhile.
    pub(in crate::agent) fn contains(&self, weak: &Weak) -> bool {
        // SAFETY: the reference is not yet deleted, so its slot is there. The object is not touched.
        let object = unsafe { read::<usize>(weak.address() as usize & !HANDLE_TAG) };
        match self {
            Self::Contiguous(bounds) => {
                // SAFETY: `Spaces` has found these two pointers.
                let [bottom, top] = bounds.map(|place| unsafe { read::<usize>(place) });
                (bottom..top).contains(&object)
            }
            Self::Regions(regions) => regions
                .type_at(object)
                .is_some_and(|bits| bits != 0 && bits & YOUNG_OR_HUMONGOUS == 0),
        }
    }
}

impl Regions {
    fn type_at(&self, object: usize) -> Option<u32> {
        let index = (object >> self.shift)
            .checked_sub(self.bias)
            .filter(|&index| index < self.count)?;
        // SAFETY: the index is within the table, whose entries are null or stay valid.
        unsafe {
            let region = read::<usize>(self.table + 8 * index);
            (region != 0).then(|| read(region + self.type_offset))
        }
    }
}
