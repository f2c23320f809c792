//! Reads how full the spaces of the Serial and the Parallel collector are.
//!
//! Their performance counters are brought up to date at the end of a collection. In between, older
//! JDKs sample them every 50 ms, and JDK 25 never does (JDK-8241678).

use std::ffi::CStr;

use super::structs::{Fields, read};

/// The JVM makes its spaces when it starts, and never frees them.
pub(in crate::agent) struct Spaces {
    /// These are the addresses of eden and of the two survivor spaces.
    young: [usize; 3],
    old: usize,
    bottom_offset: usize,
    top_offset: usize,
}

impl Spaces {
    /// The JVM must be running the Serial collector.
    pub(in crate::agent) fn of_serial() -> Option<Self> {
        let fields = Fields::find()?;
        let heap = pointer_at(fields.address(c"Universe", c"_collectedHeap")?)?;
        let generation = |name| {
            let offset = fields
                .offset(c"SerialHeap", name)
                .or(fields.offset(c"GenCollectedHeap", name));
            pointer_at(heap + offset?)
        };
        let old_offset = fields.offset(c"TenuredGeneration", c"_the_space")?;
        Some(Self {
            young: young_spaces(&fields, c"DefNewGeneration", generation(c"_young_gen")?)?,
            old: pointer_at(generation(c"_old_gen")? + old_offset)?,
            bottom_offset: fields
                .offset(c"ContiguousSpace", c"_bottom")
                .or(fields.offset(c"Space", c"_bottom"))?,
            top_offset: fields.offset(c"ContiguousSpace", c"_top")?,
        })
    }

    /// The JVM must be running the Parallel collector.
    pub(in crate::agent) fn of_parallel() -> Option<Self> {
        let fields = Fields::find()?;
        let generation = |name| pointer_at(fields.address(c"ParallelScavengeHeap", name)?);
        let old_offset = fields.offset(c"PSOldGen", c"_object_space")?;
        Some(Self {
            young: young_spaces(&fields, c"PSYoungGen", generation(c"_young_gen")?)?,
            old: pointer_at(generation(c"_old_gen")? + old_offset)?,
            bottom_offset: fields
                .offset(c"MutableSpace", c"_bottom")
                .or(fields.offset(c"ImmutableSpace", c"_bottom"))?,
            top_offset: fields.offset(c"MutableSpace", c"_top")?,
        })
    }

    /// Returns the addresses of the pointers to the bottom and the top of the old space.
    pub(super) fn bounds_of_old(&self) -> [usize; 2] {
        [self.old + self.bottom_offset, self.old + self.top_offset]
    }

    /// Returns the bytes in use in the young generation and in the old one.
    pub(in crate::agent) fn used(&self) -> [u64; 2] {
        let used = |space: usize| {
            let bottom = pointer_at(space + self.bottom_offset).unwrap_or(0);
            let top = pointer_at(space + self.top_offset).unwrap_or(0);
            top.saturating_sub(bottom) as u64
        };
        [self.young.into_iter().map(used).sum(), used(self.old)]
    }
}

fn young_spaces(fields: &Fields, class: &CStr, generation: usize) -> Option<[usize; 3]> {
    let space = |name| pointer_at(generation + fields.offset(class, name)?);
    Some([
        space(c"_eden_space")?,
        space(c"_from_space")?,
        space(c"_to_space")?,
    ])
}

/// Returns `None` for a null pointer.
fn pointer_at(address: usize) -> Option<usize> {
    // SAFETY: every caller in this file gives the place of a pointer by HotSpot's own table, in a
    // static or in an object of the running collector.
    Some(unsafe { read::<usize>(address) }).filter(|&pointer| pointer != 0)
}
