//! The sums of one scan.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{self, SIZE_BUCKETS, Sizes, Tally, size_bucket};

/// V8's object stats have edges that are exclusive, and the two kinds of table share a description.
pub(crate) const SIZE_LIMITS: [u64; SIZE_BUCKETS - 1] = {
    let mut limits = model::SIZE_LIMITS;
    let mut at = 0;
    while at < limits.len() {
        limits[at] -= 1;
        at += 1;
    }
    limits
};

#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    pub objects: u64,
    pub bytes: u64,
}

impl Sum {
    #[inline]
    pub(super) fn add(&mut self, objects: u64, each: u64) {
        self.objects += objects;
        self.bytes += objects * each;
    }

    pub(super) fn tally(self) -> Tally {
        Tally::new(self.objects, self.bytes)
    }
}

pub(super) fn bucket(bytes: u64) -> usize {
    size_bucket(bytes + 1)
}

#[derive(Default)]
pub(super) struct Count {
    /// The index is that of the objects' map.
    pub sums: Vec<Sum>,
    /// Only the few maps whose objects differ in size have an entry.
    pub sizes: FxHashMap<u32, Sizes>,
    /// The key is the function's `SharedFunctionInfo`.
    pub closures: FxHashMap<u64, Sum>,
    /// For each function, this has its prototype or initial map, and its `SharedFunctionInfo`.
    pub constructors: FxHashSet<(u64, u64)>,
}

impl Count {
    #[inline]
    pub(super) fn add(&mut self, map: u32, bytes: u64) {
        if self.sums.len() <= map as usize {
            self.sums.resize(map as usize + 1, Sum::default());
        }
        self.sums[map as usize].add(1, bytes);
    }
}
