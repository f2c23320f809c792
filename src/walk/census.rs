//! Counts the objects of each class that a pass has reached.

use super::names::Names;
use super::reader::Object;
use crate::model::{Sizes, Tally, size_bucket};

#[derive(Clone, Copy, Default)]
struct Count {
    bytes: u64,
    /// These bytes are in objects that the first pass did not reach.
    new_bytes: u64,
    sizes: Sizes,
}

/// The index of both lists is the class. A collection makes the young counts void.
#[derive(Default)]
pub(super) struct Census {
    old: Vec<Count>,
    young: Vec<Count>,
}

/// Holds the reachable objects of one class.
pub(crate) struct Row {
    pub name: String,
    pub live: Tally,
    pub sizes: Sizes,
}

impl Census {
    #[inline]
    pub(super) fn add(&mut self, object: Object, is_young: bool, is_new: bool) {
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
        count.sizes[size_bucket(object.bytes)] += 1;
    }

    pub(super) fn forget_young(&mut self) {
        self.young.clear();
    }

    fn of(&self, class: usize) -> Count {
        let [old, young] =
            [&self.old, &self.young].map(|counts| counts.get(class).copied().unwrap_or_default());
        Count {
            bytes: old.bytes + young.bytes,
            new_bytes: old.new_bytes + young.new_bytes,
            sizes: std::array::from_fn(|bucket| old.sizes[bucket] + young.sizes[bucket]),
        }
    }

    /// A walk is no snapshot. The error of a class is how much of it changed between the passes.
    pub(super) fn rows(&self, first_pass: &Self, names: &Names) -> Vec<Row> {
        let mut rows = Vec::new();
        for class in 0..self.old.len().max(self.young.len()) {
            let count = self.of(class);
            if count.bytes == 0 {
                continue;
            }
            let difference = count.bytes.abs_diff(first_pass.of(class).bytes);
            let changed = count.new_bytes.max(difference);
            rows.push(Row {
                name: names.class(class as u32).name.clone(),
                live: Tally {
                    objects: count.sizes.iter().sum(),
                    bytes: count.bytes,
                    error: Some(changed as f32 / count.bytes as f32),
                },
                sizes: count.sizes,
            });
        }
        rows
    }
}

pub(super) fn total(rows: &[Row]) -> Tally {
    rows.iter()
        .fold(Tally::default(), |sum, row| sum + row.live)
}
