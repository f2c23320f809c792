//! A heap that cannot change, such as a dump, needs only a small part of a [`Reader`].

use std::ops::Range;

use super::names::{FieldId, Names};
use super::reader::{Address, Changes, Failure, Object, Reader, Reference, Slot, Stop};

/// Each method is as that of a [`Reader`]. Each reference must come from [`Reference::to`].
pub(crate) trait StillHeap {
    fn names(&self) -> &Names;

    fn used_bytes(&self) -> u64;

    fn roots(&self) -> Vec<Reference>;

    fn samples(&self) -> Vec<Option<Address>> {
        Vec::new()
    }

    fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop>;
}

impl Reference {
    /// The target serves as the position, since the engine follows only one of the common
    /// references that have one position.
    pub(crate) fn to(target: Address, field: FieldId) -> Self {
        Self {
            target,
            field,
            position: target,
        }
    }
}

impl<H: StillHeap> Reader for H {
    fn names(&self) -> &Names {
        StillHeap::names(self)
    }

    fn refresh(&mut self) -> Result<Changes, Failure> {
        Ok(Changes::default())
    }

    fn used_bytes(&self) -> u64 {
        StillHeap::used_bytes(self)
    }

    fn is_young(&self, _: Range<Address>) -> bool {
        false
    }

    fn roots(&mut self) -> Result<Vec<Reference>, Stop> {
        Ok(StillHeap::roots(self))
    }

    fn samples(&mut self) -> Result<Vec<Option<Address>>, Stop> {
        Ok(StillHeap::samples(self))
    }

    fn prefetch(&mut self, _: impl Iterator<Item = Address>, _: bool) -> Result<(), Stop> {
        Ok(())
    }

    #[inline]
    fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        StillHeap::scan(self, object, part, references)
    }

    fn reread(&mut self, slots: &[Slot]) -> Result<Vec<Option<Address>>, Stop> {
        Ok(slots.iter().map(|slot| Some(slot.position)).collect())
    }
}
