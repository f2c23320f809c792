//! Finds the places where most memory gathers, whether or not it grows.

use std::cmp::Reverse;

use super::HolderTree;

const MAX_RETAINERS: usize = 10;
const MIN_SHARE_OF_HEAP: f64 = 0.01;
/// A holder only passes memory on if this share of it is under single things of the next share.
const MAX_PASSED_ON: f64 = 0.5;
const MIN_SHARE_OF_HOLDER: f64 = 0.1;

impl HolderTree {
    /// Returns the holders that retain much more than any one thing under them, the largest first.
    pub(crate) fn retainers(&self) -> Vec<usize> {
        let bytes = |at: usize| self.holder(at).retained.bytes as f64;
        let least = MIN_SHARE_OF_HEAP * self.bytes as f64;
        let mut retainers = Vec::new();
        let mut candidates = self.children(None).to_vec();
        while let Some(at) = candidates.pop() {
            if bytes(at) < least {
                continue;
            }
            // The elements of a collection are many things, however much they are together.
            let most = self.holder(at).instances.max(1);
            let is_single = |&child: &usize| self.holder(child).instances <= most;
            let singles = self.children(Some(at)).iter().copied().filter(is_single);
            let large = singles
                .clone()
                .map(bytes)
                .filter(|&size| size >= MIN_SHARE_OF_HOLDER * bytes(at));
            if large.sum::<f64>() < MAX_PASSED_ON * bytes(at) {
                retainers.push(at);
            }
            candidates.extend(singles);
        }
        retainers.sort_by_key(|&at| (Reverse(self.holder(at).retained.bytes), at));
        retainers.truncate(MAX_RETAINERS);
        retainers
    }
}
