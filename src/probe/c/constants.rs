//! The numbers that C passes for flags and choices.

/// For `heaptop_heap_new`: there is a new and an old space, and promotions are reported.
pub const HEAPTOP_SPACES: u32 = 1 << 0;
/// Show size histograms.
pub const HEAPTOP_SIZES: u32 = 1 << 1;
/// An `age` is the `heaptop_birth_stamp` of the object's allocation. Gives generations too.
pub const HEAPTOP_BIRTH_STAMPS: u32 = 1 << 2;
/// An `age` is how many collections have tested the object and kept it. It may stop at 7.
pub const HEAPTOP_COUNTED_AGES: u32 = 1 << 3;
/// The collector calls `heaptop_spare`.
pub const HEAPTOP_OVER_ALLOCATION: u32 = 1 << 4;
/// The collector calls `heaptop_count_subtype`.
pub const HEAPTOP_SUBTYPES: u32 = 1 << 5;
/// In the new space every death is reported, in place of every survivor.
pub const HEAPTOP_NEW_REPORTS_DEATHS: u32 = 1 << 6;
/// The same for the old space.
pub const HEAPTOP_OLD_REPORTS_DEATHS: u32 = 1 << 7;
/// The runtime polls `heaptop_take_collection_request`.
pub const HEAPTOP_COLLECTS_ON_REQUEST: u32 = 1 << 8;

/// A `space` that every collection tests. A heap with one space has only this.
pub const HEAPTOP_NEW: u32 = 0;
/// A `space` that only major collections test.
pub const HEAPTOP_OLD: u32 = 1;

/// A `kind` of collection that tests the new space.
pub const HEAPTOP_MINOR: u32 = 0;
/// A `kind` of collection that tests the whole heap.
pub const HEAPTOP_MAJOR: u32 = 1;

/// A `trigger`: an allocation by the thread that begins the collection.
pub const HEAPTOP_BY_ALLOCATION: u32 = 0;
/// A `trigger`: anything else in the program.
pub const HEAPTOP_BY_PROGRAM: u32 = 1;
/// A `trigger`: a monitor's request.
pub const HEAPTOP_BY_MONITOR: u32 = 2;

/// For `heaptop_set`: how long the program stood still, if not from the beginning to the finish.
pub const HEAPTOP_PAUSE_NS: u32 = 0;
/// The runtime's own total of what is in the heap after the collection, in bytes.
pub const HEAPTOP_USED: u32 = 1;
/// The same before it.
pub const HEAPTOP_USED_BEFORE: u32 = 2;
/// What the heap can hold without growing.
pub const HEAPTOP_CAPACITY: u32 = 3;
/// What it may grow to.
pub const HEAPTOP_LIMIT: u32 = 4;
/// The bytes that are ready to be allocated.
pub const HEAPTOP_FREE: u32 = 5;
/// How many pages the heap has.
pub const HEAPTOP_PAGES: u32 = 6;

/// For `heaptop_read` and `heaptop_clear`: all threads, exited ones included.
pub const HEAPTOP_ALL_THREADS: u64 = 0;
/// A `counter`.
pub const HEAPTOP_ALLOCATED_OBJECTS: u32 = 0;
/// A `counter`.
pub const HEAPTOP_ALLOCATED_BYTES: u32 = 1;
/// A `counter`: freed by the thread, or found dead by collections that it began.
pub const HEAPTOP_FREED_OBJECTS: u32 = 2;
/// A `counter`: the same in bytes.
pub const HEAPTOP_FREED_BYTES: u32 = 3;
/// A `counter`: collections begun with `HEAPTOP_BY_ALLOCATION`.
pub const HEAPTOP_COLLECTIONS_TRIGGERED: u32 = 4;
/// A `counter`.
pub const HEAPTOP_CLASSES_INITIALIZED: u32 = 5;
/// A `counter`: the time that took.
pub const HEAPTOP_CLASS_INIT_NS: u32 = 6;
