//! A word for each block, found by its address. It lies as the heap does, so it is as warm in the
//! cache, and takes about a quarter of the heap's size.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use crate::support::Pages;

const REGION: usize = 1 << 24;
/// Blocks are aligned to half of this. Only the smallest can share one, and then the second goes
/// to a plane of its own, which otherwise costs nothing.
const GRAIN: usize = 32;
const RECENT: usize = 16;
const PLANE: usize = REGION / GRAIN;
/// These bits of a word are reserved. They say that it is in use, and for which half of the grain.
pub(super) const OWN_BITS: u32 = 2;

#[derive(Default)]
pub(super) struct Shadow {
    regions: Vec<Pages>,
    /// Maps each number to its index in that list.
    places: FxHashMap<usize, usize>,
    /// This is a cache of `places`. Its keys are the numbers plus one.
    recent: [Cell<(usize, usize)>; RECENT],
}

pub(super) struct Slot<'a>(&'a AtomicU64, u64);

#[inline]
fn tag(address: usize) -> u64 {
    1 | (address as u64 >> 3 & 2)
}

#[inline]
fn planes(region: &Pages, address: usize) -> impl Iterator<Item = Slot<'_>> {
    let places = [0, PLANE].map(|plane| plane + address % REGION / GRAIN);
    places
        .into_iter()
        .filter_map(move |place| Some(Slot(region.get(place)?, tag(address))))
}

impl Shadow {
    #[inline(always)]
    fn place(&self, address: usize) -> Option<usize> {
        let number = address / REGION;
        let recent = &self.recent[address / REGION % RECENT];
        if recent.get().0 != number + 1 {
            recent.set((number + 1, *self.places.get(&number)?));
        }
        Some(recent.get().1)
    }

    #[cold]
    fn add_region(&mut self, address: usize) -> usize {
        self.places.insert(address / REGION, self.regions.len());
        self.regions.push(Pages::zeroed(2 * PLANE));
        self.regions.len() - 1
    }

    #[inline]
    pub(super) fn find(&self, address: usize) -> Option<Slot<'_>> {
        planes(&self.regions[self.place(address)?], address).find(Slot::is_taken)
    }

    /// Returns the word for a new block of `size` bytes, or `None` if the address space has run
    /// out. The word may still describe an earlier block whose free was not seen.
    #[inline(always)]
    pub(super) fn claim(&mut self, address: usize, size: usize) -> Option<Slot<'_>> {
        let place = self
            .place(address)
            .unwrap_or_else(|| self.add_region(address));
        let mut slots = planes(&self.regions[place], address);
        let first = slots.next()?;
        let is_free = first.0.load(Relaxed) == 0;
        // A pool has blocks of one size, so a larger one has no neighbour to have made way for.
        if first.is_taken() || (is_free && size > GRAIN / 2) {
            return Some(first);
        }
        slots
            .next()
            .filter(|second| second.is_taken() || !is_free)
            .or(Some(first))
    }
}

impl Slot<'_> {
    #[inline]
    fn is_taken(&self) -> bool {
        self.0.load(Relaxed) & 3 == self.1
    }

    #[inline]
    pub(super) fn get(&self) -> Option<u64> {
        self.is_taken().then(|| self.0.load(Relaxed) >> OWN_BITS)
    }

    #[inline]
    pub(super) fn set(&self, value: Option<u64>) {
        self.0
            .store(value.map_or(0, |value| value << OWN_BITS | self.1), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_map_however_small_blocks_share_grains() {
        let mut shadow = Shadow::default();
        let mut truth = BTreeMap::new();
        let mut random = fastrand::Rng::with_seed(7);
        for step in 0..20_000 {
            let address = REGION - 256 + random.usize(..32) * 16;
            assert_eq!(
                shadow.find(address).and_then(|slot| slot.get()),
                truth.get(&address).copied()
            );
            match truth.remove(&address) {
                Some(_) if random.bool() => shadow.find(address).unwrap().set(None),
                earlier => {
                    let slot = shadow.claim(address, 16).unwrap();
                    assert_eq!(slot.get(), earlier);
                    slot.set(Some(step));
                    truth.insert(address, step);
                }
            }
        }
    }
}
