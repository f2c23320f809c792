//! What the engine needs from a runtime or a dump.

use std::ops::Range;

use super::Permit;
use super::names::{ClassId, FieldId, Names};

/// The place of an object, in bytes from the start of the heap. It is a multiple of 8.
pub(crate) type Address = u64;

/// A place that holds a reference. Only the reader knows what `position` means.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub object: Address,
    pub position: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Reference {
    pub target: Address,
    pub field: FieldId,
    /// With the object that has the reference, this makes a [`Slot`].
    pub position: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Object {
    pub class: ClassId,
    /// This is 0 for what is not on the heap, and so does not count as an object.
    pub bytes: u64,
    /// It owns this many bytes outside the heap, in the pool of its class.
    pub outside: u64,
    /// Says whether the object is a long array, whose references go on in the next part.
    pub has_more: bool,
}

impl Object {
    pub(crate) fn new(class: ClassId, bytes: u64) -> Self {
        Self {
            class,
            bytes,
            outside: 0,
            has_more: false,
        }
    }
}

/// Says why a read gave nothing.
#[derive(Debug)]
pub(crate) enum Stop {
    /// A collection has begun or ended, so objects may have moved.
    Collected,
    /// The box keeps the result of each scan small.
    Failed(Box<Failure>),
}

/// Says why a walk has no result. Each text is a clause.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Failure {
    /// The program changed its heap too much. Another walk may succeed.
    Disturbed(&'static str),
    /// The walk cannot go on, and another would end in the same way for now.
    Refused(String),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(match self {
            Self::Disturbed(why) => why,
            Self::Refused(why) => why,
        })
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

/// Says what has happened to the heap since the last [`Reader::refresh`].
#[derive(Default)]
pub(crate) struct Changes {
    /// After a collection, any young object may have moved.
    pub has_collected: bool,
    /// The old objects in these ranges have moved or died. Each range is of whole chunks.
    pub emptied: Vec<Range<Address>>,
}

/// Says what has become of an old object whose range was emptied.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Moved(Address),
    Dead,
    /// The memory has been used again, so there is no way to tell.
    Unknown,
}

/// A read must fail with [`Stop::Collected`] if a collection has run since the last refresh.
pub(crate) trait Reader {
    /// The walk fails if collections void this many rounds through the young objects.
    const MAX_ROUNDS: u32 = 24;
    /// Where a few short-lived objects can be all that holds old ones, the first round is too slow to
    /// catch such a chain, and any other can just miss it. So this many whole rounds follow the first.
    const QUICK_ROUNDS: u32 = 0;
    /// Says whether an object whose size is the edge of a bucket counts for the next bucket.
    const HAS_EXCLUSIVE_EDGES: bool = false;

    fn names(&self) -> &Names;

    /// Waits until no collection is running. It fails if all objects may have moved.
    fn refresh(&mut self) -> Result<Changes, Failure>;

    /// Returns the bytes of the heap that are in use, garbage included.
    fn used_bytes(&self) -> u64;

    /// Returns whether any collection can move objects of this range without a trace.
    fn is_young(&self, range: Range<Address>) -> bool;

    fn roots(&mut self) -> Result<Vec<Reference>, Stop>;

    /// Returns the objects whose holders the caller wants to know, always in the same order.
    fn samples(&mut self) -> Result<Vec<Option<Address>>, Stop>;

    /// Returns objects that are alive because of what the pass has reached, or has not. The engine
    /// follows them, and asks again until there are no more.
    fn late_roots(
        &mut self,
        _is_reached: impl Fn(Address) -> bool,
        _permit: Permit,
    ) -> Result<Vec<Reference>, Stop> {
        Ok(Vec::new())
    }

    /// Only the second pass needs the names of fields, so a reader can learn them in the first.
    fn begin_second_pass(&mut self) {}

    /// Announces that these objects, all of one chunk, are scanned next. If `is_first` is not set,
    /// they were found by the objects of the call before.
    fn prefetch(
        &mut self,
        objects: impl Iterator<Item = Address>,
        is_first: bool,
    ) -> Result<(), Stop>;

    /// Adds the references in one part of an object. It returns `None` if no object is there.
    fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop>;

    /// Returns the objects that the slots refer to now.
    fn reread(&mut self, slots: &[Slot]) -> Result<Vec<Option<Address>>, Stop>;

    /// The objects are of one chunk that the last refresh found emptied, in ascending order.
    fn fates(&mut self, objects: &[Address]) -> Result<Vec<Fate>, Stop> {
        Ok(vec![Fate::Unknown; objects.len()])
    }
}
