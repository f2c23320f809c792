//! A word for each block, found by its address. It lies as the heap does, so it is as warm in the
//! cache, and takes about a quarter of the heap's size.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use crate::support::Pages;

const REGION: usize = 1 << 24;
/// Blocks are aligned to half of this. Only the smallest can share one, and then the second goes
/// to a plane of its own, which otherwise costs nothing.
const GRAIN: usize = 32;
const PLANE: usize = REGION / GRAIN;
/// The bits of a word that are not the caller's: that it is in use, and for which half of the grain.
pub(super) const OWN_BITS: u32 = 2;

#[derive(Default)]
pub(super) struct Shadow(FxHashMap<usize, Pages>);

pub(super) struct Slot<'a>(&'a AtomicU64, u64);

#[inline]
fn tag(address: usize) -> u64 {
    1 | (address as u64 >> 3 & 2)
}

#[inline]
fn planes(region: &Pages, address: usize) -> impl Iterator<Item = Slot<'_>> {
    let places = [0, PLANE].map(|plane| plane + address % REGION / GRAIN);
    places.into_iter().filter_map(move |place| Some(Slot(region.get(place)?, tag(address))))
}

impl Shadow {
    #[inline]
    pub(super) fn find(&self, address: usize) -> Option<Slot<'_>> {
        planes(self.0.get(&(address / REGION))?, address).find(Slot::is_taken)
    }

    /// For a new block of `size` bytes. It may be that of an earlier block, whose end was not seen.
    /// `None` if the address space has run out.
    #[inline]
    pub(super) fn claim(&mut self, address: usize, size: usize) -> Option<Slot<'_>> {
        let region = self.0.entry(address / REGION).or_insert_with(|| Pages::zeroed(2 * PLANE));
        let mut slots = planes(region, address);
        let first = slots.next()?;
        let is_free = first.0.load(Relaxed) == 0;
        // A block that fills the grain's first half and more has no neighbour to have made way for.
        if first.is_taken() || (is_free && size > GRAIN / 2 && address.is_multiple_of(GRAIN)) {
            return Some(first);
        }
        slots.next().filter(|second| second.is_taken() || !is_free).or(Some(first))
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
        self.0.store(value.map_or(0, |value| value << OWN_BITS | self.1), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_map_however_small_blocks_share_grains() {
        let (mut shadow, mut truth) = (Shadow::default(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(7);
        for step in 0..20_000 {
            let address = REGION - 256 + random.usize(..32) * 16;
            assert_eq!(shadow.find(address).and_then(|it| it.get()), truth.get(&address).copied());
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
