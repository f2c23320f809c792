//! How a runtime describes an object to the probe.

/// A class of one [`Heap`](super::Heap). The default is the row that unknown ids are counted in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClassId(pub(super) u32);

impl ClassId {
    /// Returns the number to keep in a header or a class structure. Numbers are dense and start at
    /// 1.
    #[inline]
    pub const fn to_raw(self) -> u32 {
        self.0
    }

    /// Returns the id that [`to_raw`](Self::to_raw) was called on.
    #[inline]
    pub const fn from_raw(raw: u32) -> Self {
        Self(raw)
    }
}

/// One value on one axis that divides a class. The default is counted nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SubtypeId(pub(super) u32);

/// Where an object is. A heap with one space keeps everything in `New`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Space {
    /// Every collection tests this space.
    #[default]
    New,
    /// Only major collections test this space.
    Old,
}

impl Space {
    pub(super) const BOTH: [Self; 2] = [Self::New, Self::Old];
}

/// An object, as far as the probe cares.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    pub(super) class: ClassId,
    pub(super) size: u64,
    pub(super) space: Space,
    /// This is a birth stamp or a count, as the heap's `Ageing` says.
    pub(super) age: u32,
}

impl Object {
    /// Returns an object of `size` bytes in the new space.
    #[inline]
    pub const fn new(class: ClassId, size: u64) -> Self {
        Self {
            class,
            size,
            space: Space::New,
            age: 0,
        }
    }

    /// Returns the same object in `space`.
    #[inline]
    pub const fn in_space(self, space: Space) -> Self {
        Self { space, ..self }
    }

    /// Sets the stamp that the object was allocated with, under
    /// [`Ageing::BirthStamps`](super::Ageing).
    #[inline]
    pub const fn born(self, stamp: u32) -> Self {
        Self { age: stamp, ..self }
    }

    /// Sets how many collections the object survived before this one, under
    /// [`Ageing::Counted`](super::Ageing). The count may stop at 7.
    #[inline]
    pub const fn survived(self, collections: u32) -> Self {
        Self {
            age: collections,
            ..self
        }
    }
}
