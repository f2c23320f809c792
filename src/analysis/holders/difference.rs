//! Finds the holders that grew between two walks, which may be of different processes.

use std::cmp::Reverse;

use super::HolderTree;
use crate::model::{Holder, Tally};

const MAX_HOLDERS: usize = 10;
/// A holder is listed if it has this share of what the one that grew most has gained.
const MIN_SHARE_OF_LARGEST: f64 = 0.01;
/// Deeper holders are named in place of one if they account for this share of its growth.
const MIN_SHARE_OF_GROWTH: f64 = 0.7;

pub(crate) struct HolderChange {
    /// These are the holders of the later walk, from the top level down to the one that grew.
    pub chain: Vec<Holder>,
    /// This is `None` if the earlier walk does not list the holder.
    pub earlier: Option<Tally>,
    /// Without an earlier size, this is the least that the holder can have grown by.
    pub bytes: u64,
}

impl HolderTree {
    /// Returns the deepest holders that account for the growth since `earlier`, the largest first.
    pub(crate) fn grown_since(&self, earlier: &Self) -> Vec<HolderChange> {
        // The keys of two recordings depend on the walks that came before in each.
        let earlier = Self::of(earlier.walk.clone(), None);
        let later = Self::of(self.walk.clone(), Some(&earlier));
        let top_level = later.children(None).iter();
        let mut grown = Vec::from_iter(top_level.flat_map(|&at| later.grown_under(at, &earlier)));
        grown.sort_by_key(|change| Reverse(change.bytes));
        let least = grown
            .first()
            .map_or(0.0, |largest| MIN_SHARE_OF_LARGEST * largest.bytes as f64);
        grown.retain(|change| change.bytes as f64 >= least);
        grown.truncate(MAX_HOLDERS);
        grown
    }

    fn grown_under(&self, at: usize, earlier: &Self) -> Vec<HolderChange> {
        let before = |at: usize| {
            earlier
                .find(self.key(at))
                .map(|found| earlier.holder(found))
        };
        let bytes_before = before(at).map_or(earlier.walk.largest_left_out, |holder| {
            holder.retained.bytes
        });
        let bytes = self.holder(at).retained.bytes.saturating_sub(bytes_before);
        if bytes == 0 {
            return Vec::new();
        }
        // The objects that a collection has gained are no cause, so the search ends above them.
        let is_as_many = |child: &&usize| {
            let then = before(**child).map_or(1, |holder| holder.instances);
            self.holder(**child).instances <= then.max(self.holder(at).instances)
        };
        let children = self.children(Some(at)).iter().filter(is_as_many);
        let deeper = Vec::from_iter(children.flat_map(|&child| self.grown_under(child, earlier)));
        let explained: f64 = deeper.iter().map(|change| change.bytes as f64).sum();
        let has_multiplied = before(at)
            .is_some_and(|then| self.holder(at).instances > then.instances.saturating_add(1));
        if explained >= MIN_SHARE_OF_GROWTH * bytes as f64 && !has_multiplied {
            return deeper;
        }
        vec![HolderChange {
            chain: self.chain(at),
            earlier: before(at).map(|holder| holder.retained),
            bytes,
        }]
    }
}
