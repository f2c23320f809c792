//! Counts the objects of each class that a pass has reached.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::names::Names;
use super::reader::Object;
use crate::model::{Site, Sizes, Subtype, Tally, size_bucket};

const MAX_SUBTYPES: usize = 8;

#[derive(Clone, Copy, Default)]
struct Count {
    bytes: u64,
    /// These bytes are in objects that the first pass did not reach.
    new_bytes: u64,
    sizes: Sizes,
}

/// The index of both lists is the class. A collection makes the young counts void.
#[derive(Default)]
pub(crate) struct Census {
    old: Vec<Count>,
    young: Vec<Count>,
}

/// Holds the reachable objects of one class.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Row {
    pub name: String,
    pub live: Tally,
    pub sizes: Sizes,
    /// These are the subtypes with the most objects.
    pub subtypes: Vec<Subtype>,
    /// The caller of the walk fills this in.
    pub sites: Vec<Site>,
}

impl std::ops::AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.new_bytes += other.new_bytes;
        self.sizes = std::array::from_fn(|bucket| self.sizes[bucket] + other.sizes[bucket]);
    }
}

impl Count {
    /// A walk is no snapshot. The error is how much changed since `first_pass`.
    fn tally(&self, first_pass: &Self) -> Tally {
        let changed = self.new_bytes.max(self.bytes.abs_diff(first_pass.bytes));
        Tally {
            objects: self.sizes.iter().sum(),
            bytes: self.bytes,
            error: Some(changed as f32 / self.bytes as f32),
        }
    }
}

impl Census {
    /// Counts an object of a heap that cannot change, whether or not it is reachable.
    pub(crate) fn add_still(&mut self, object: Object) {
        self.add(object, false, false, false);
    }

    pub(crate) fn rows_of_still(&self, names: &Names) -> Vec<Row> {
        self.rows(self, names)
    }

    #[inline(always)]
    pub(super) fn add(
        &mut self,
        object: Object,
        is_young: bool,
        is_new: bool,
        has_exclusive_edges: bool,
    ) {
        let counts = if is_young {
            &mut self.young
        } else {
            &mut self.old
        };
        let class = object.class as usize;
        if class >= counts.len() {
            counts.resize(class + 1, Count::default());
        }
        let count = &mut counts[class];
        count.bytes += object.bytes;
        count.new_bytes += if is_new { object.bytes } else { 0 };
        let bucket = size_bucket(object.bytes + u64::from(has_exclusive_edges));
        count.sizes[bucket] += u64::from(object.bytes > 0);
    }

    pub(super) fn forget_young(&mut self) {
        self.young.clear();
    }

    fn of(&self, class: usize) -> Count {
        let mut count = self.old.get(class).copied().unwrap_or_default();
        count += self.young.get(class).copied().unwrap_or_default();
        count
    }

    /// Returns one row for each name, in the order of the names.
    pub(super) fn rows(&self, first_pass: &Self, names: &Names) -> Vec<Row> {
        let mut rows: BTreeMap<&str, (Count, Count, Vec<Subtype>)> = BTreeMap::new();
        for id in 0..names.class_count() {
            let class = names.class(id as u32);
            let [now, before] = [self, first_pass].map(|census| census.of(id));
            let (all_now, all_before, subtypes) = rows.entry(class.row()).or_default();
            *all_now += now;
            *all_before += before;
            if let Some(of) = class.subtype_of.filter(|_| now.bytes > 0) {
                subtypes.push(Subtype {
                    axis: of.axis.into(),
                    name: class.name[of.row.len() + 1..].into(),
                    live: now.tally(&before),
                    sizes: None,
                });
            }
        }
        rows.retain(|_, (now, ..)| now.bytes > 0);
        let row = |(name, (now, before, mut subtypes)): (&str, (Count, Count, Vec<Subtype>))| {
            subtypes.sort_by_key(|subtype| Reverse(subtype.live.objects));
            subtypes.truncate(MAX_SUBTYPES);
            Row {
                name: name.into(),
                live: now.tally(&before),
                sizes: now.sizes,
                subtypes,
                sites: Vec::new(),
            }
        };
        rows.into_iter().map(row).collect()
    }
}

pub(super) fn total(rows: &[Row]) -> Tally {
    rows.iter()
        .fold(Tally::default(), |sum, row| sum + row.live)
}
