//! The calls of a collector.

use std::ffi::c_char;
use std::time::Duration;

use super::constants::*;
use super::handles::{heaptop_collection, heaptop_marker, heaptop_thread};
use super::{SPACES, choose, object, text, with};
use crate::model::{Kind, SpaceUsage, Usage};
use crate::probe::{Space, SubtypeId, Trigger};

/// Begins a collection, whose dead count for this thread. Call it, and `heaptop_finish`, while no
/// thread is halfway through an allocation. What is allocated in between is live at age 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn heaptop_begin(
    thread: Option<&mut heaptop_thread>,
    kind: u32,
    trigger: u32,
    cause: *const c_char,
) -> Option<Box<heaptop_collection>> {
    with(thread, |heaptop_thread(thread, heap)| {
        let kinds = [(HEAPTOP_MINOR, Kind::Minor), (HEAPTOP_MAJOR, Kind::Major)];
        let triggers = [
            (HEAPTOP_BY_ALLOCATION, Trigger::Allocation),
            (HEAPTOP_BY_PROGRAM, Trigger::Program),
            (HEAPTOP_BY_MONITOR, Trigger::Monitor),
        ];
        let kind = choose(heap, &kinds, kind).unwrap_or(Kind::Major);
        let trigger = choose(heap, &triggers, trigger);
        // SAFETY: it is a C string, or null.
        let cause = unsafe { text(Some(heap), cause) };
        let collection = thread.begin(kind, trigger.unwrap_or(Trigger::Program), &cause);
        Some(Box::new(heaptop_collection(
            collection,
            Usage::default(),
            heap.clone(),
        )))
    })
}

/// Tells one thing about the collection or the heap: `HEAPTOP_PAUSE_NS` and its fellows.
/// What is not set shows as absent.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_set(collection: Option<&mut heaptop_collection>, what: u32, value: u64) {
    type Field = fn(&mut Usage) -> &mut Option<u64>;
    let fields: [(u32, Field); 6] = [
        (HEAPTOP_USED, |usage| &mut usage.used),
        (HEAPTOP_USED_BEFORE, |usage| &mut usage.used_before),
        (HEAPTOP_CAPACITY, |usage| &mut usage.capacity),
        (HEAPTOP_LIMIT, |usage| &mut usage.limit),
        (HEAPTOP_FREE, |usage| &mut usage.free),
        (HEAPTOP_PAGES, |usage| &mut usage.pages),
    ];
    with(
        collection,
        |heaptop_collection(collection, usage, heap)| match what {
            HEAPTOP_PAUSE_NS => collection.set_pause(Duration::from_nanos(value)),
            _ => {
                if let Some(field) = choose(heap, &fields, what) {
                    *field(usage) = Some(value);
                }
            }
        },
    );
}

/// Tells the size of one space after the collection, in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_set_space(
    collection: Option<&mut heaptop_collection>,
    space: u32,
    used: u64,
    capacity: u64,
) {
    with(collection, |heaptop_collection(_, usage, heap)| {
        let size = Some(SpaceUsage::new(used, capacity));
        match choose(heap, &SPACES, space) {
            Some(Space::New) => usage.new = size,
            Some(Space::Old) => usage.old = size,
            None => {}
        }
    });
}

/// Ends the collection and frees the handle. Its markers must be done.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_finish(collection: Option<Box<heaptop_collection>>) {
    with(collection, |collection| collection.0.finish(collection.1));
}

/// A reporter for one marking, copying or sweeping thread.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_marker_new(
    collection: Option<&heaptop_collection>,
) -> Option<Box<heaptop_marker>> {
    with(collection, |collection| {
        Some(Box::new(heaptop_marker(
            collection.0.marker(),
            collection.2.clone(),
        )))
    })
}

/// Hands in what the marker saw, and frees it.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_marker_done(marker: Option<Box<heaptop_marker>>) {
    with(marker, drop);
}

/// Reports a survivor that stays in its space. Ignored where the space reports deaths.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_live(
    marker: Option<&mut heaptop_marker>,
    class_id: u32,
    size: u64,
    space: u32,
    age: u32,
) {
    with(marker, |heaptop_marker(marker, heap)| {
        marker.live(object(heap, class_id, size, space, age))
    });
}

/// Reports a survivor that moves from the new space to the old, in place of `heaptop_live`.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_promoted(
    marker: Option<&mut heaptop_marker>,
    class_id: u32,
    size: u64,
    age: u32,
) {
    with(marker, |heaptop_marker(marker, heap)| {
        marker.promoted(object(heap, class_id, size, HEAPTOP_NEW, age))
    });
}

/// Reports a dead object. Ignored where the space reports survivors.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_dead(
    marker: Option<&mut heaptop_marker>,
    class_id: u32,
    size: u64,
    space: u32,
    age: u32,
) {
    with(marker, |heaptop_marker(marker, heap)| {
        marker.dead(object(heap, class_id, size, space, age))
    });
}

/// Says that `bytes` of a survivor are unused capacity. Give the space that it ends up in.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_spare(
    marker: Option<&mut heaptop_marker>,
    class_id: u32,
    bytes: u64,
    space: u32,
) {
    with(marker, |heaptop_marker(marker, heap)| {
        marker.spare(object(heap, class_id, bytes, space, 0), bytes)
    });
}

/// Counts a survivor under a sub-type too. Give the space that it ends up in.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_count_subtype(
    marker: Option<&mut heaptop_marker>,
    subtype_id: u32,
    size: u64,
    space: u32,
) {
    with(marker, |heaptop_marker(marker, heap)| {
        marker.subtype(object(heap, 0, size, space, 0), SubtypeId(subtype_id))
    });
}
