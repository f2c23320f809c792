//! The probe, its heaps and their classes.

use std::ffi::{c_char, c_int};
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;

use super::constants::*;
use super::handles::{heaptop_heap, heaptop_probe};
use super::{choose, text, with};
use crate::probe::{
    Ageing, ClassId, Counter, Heap, HeapConfig, Probe, Reporting, Scope, Space, ThreadId,
};

fn errno(result: io::Result<()>) -> c_int {
    result.map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |()| 0)
}

/// Starts counting. The screen shows `program` and `runtime` as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn heaptop_start(
    program: *const c_char,
    runtime: *const c_char,
) -> Option<Box<heaptop_probe>> {
    with(Some(()), |()| {
        // SAFETY: both are C strings, or null.
        let (program, runtime) = unsafe { (text(None, program), text(None, runtime)) };
        Some(Box::new(heaptop_probe(Probe::new(&program, &runtime))))
    })
}

/// Lets monitors of the same user, and root, attach. Returns 0 or an `errno`; counting goes on.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_listen(probe: Option<&heaptop_probe>) -> c_int {
    with(probe, |probe| errno(probe.0.listen()))
}

/// Sends the last records, says goodbye to the monitors, and frees `probe`.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_stop(probe: Option<Box<heaptop_probe>>) {
    with(probe, drop);
}

/// Adds a heap. `measures` is a sum of `HEAPTOP_SPACES` and its fellows. `max_classes` may be 0 for
/// 65,536. The first heap is the one that monitors show by default.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn heaptop_heap_new(
    probe: Option<&heaptop_probe>,
    name: *const c_char,
    measures: u32,
    max_classes: u32,
) -> Option<Box<heaptop_heap>> {
    type Setting = fn(HeapConfig) -> HeapConfig;
    let settings: [(u32, Setting); 9] = [
        (HEAPTOP_SPACES, HeapConfig::spaces),
        (HEAPTOP_SIZES, HeapConfig::sizes),
        (HEAPTOP_COUNTED_AGES, |config| config.ages(Ageing::Counted)),
        (HEAPTOP_BIRTH_STAMPS, |config| {
            config.ages(Ageing::BirthStamps)
        }),
        (HEAPTOP_OVER_ALLOCATION, HeapConfig::over_allocation),
        (HEAPTOP_SUBTYPES, HeapConfig::subtypes),
        (HEAPTOP_NEW_REPORTS_DEATHS, |config| {
            config.reporting(Space::New, Reporting::Deaths)
        }),
        (HEAPTOP_OLD_REPORTS_DEATHS, |config| {
            config.reporting(Space::Old, Reporting::Deaths)
        }),
        (HEAPTOP_COLLECTS_ON_REQUEST, HeapConfig::collects_on_request),
    ];
    with(probe, |probe| {
        // SAFETY: it is a C string, or null.
        let config = HeapConfig::new(&unsafe { text(None, name) });
        let chosen = settings
            .into_iter()
            .filter(|(flag, _)| measures & flag != 0);
        let config = chosen.fold(config, |config, (_, apply)| apply(config));
        let config = if max_classes > 0 {
            config.max_classes(max_classes)
        } else {
            config
        };
        Some(Box::new(heaptop_heap(probe.0.heap(config))))
    })
}

/// Frees the handle. Threads and collections of the heap stay good.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_heap_free(heap: Option<Box<heaptop_heap>>) {
    with(heap, drop);
}

/// Registers a class, at any time, and returns its id. `fixed_size` is 0 if its objects differ.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn heaptop_class(
    heap: Option<&heaptop_heap>,
    name: *const c_char,
    fixed_size: u64,
) -> u32 {
    with(heap, |heaptop_heap(heap)| {
        // SAFETY: it is a C string, or null.
        let name = unsafe { text(Some(heap), name) };
        if fixed_size > 0 {
            heap.fixed_class(&name, fixed_size).0
        } else {
            heap.class(&name).0
        }
    })
}

/// Registers `name` as one value on an `axis` that divides a class, and returns its id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn heaptop_subtype(
    heap: Option<&heaptop_heap>,
    class_id: u32,
    axis: *const c_char,
    name: *const c_char,
) -> u32 {
    with(heap, |heaptop_heap(heap)| {
        // SAFETY: both are C strings, or null.
        let (axis, name) = unsafe { (text(Some(heap), axis), text(Some(heap), name)) };
        heap.subtype(ClassId(class_id), &axis, &name).0
    })
}

/// What to store in an object allocated now. It is the number of collections begun.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_birth_stamp(heap: Option<&heaptop_heap>) -> u32 {
    with(heap, |heap| heap.0.birth_stamp())
}

/// Whether a monitor has asked for a major collection since the last call.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_take_collection_request(heap: Option<&heaptop_heap>) -> bool {
    with(heap, |heap| heap.0.take_collection_request())
}

fn reading(heap: &Heap, thread_id: u64, counter: u32) -> Option<(Scope, Counter)> {
    let counters = [
        (HEAPTOP_ALLOCATED_OBJECTS, Counter::AllocatedObjects),
        (HEAPTOP_ALLOCATED_BYTES, Counter::AllocatedBytes),
        (HEAPTOP_FREED_OBJECTS, Counter::FreedObjects),
        (HEAPTOP_FREED_BYTES, Counter::FreedBytes),
        (HEAPTOP_COLLECTIONS_TRIGGERED, Counter::CollectionsTriggered),
        (HEAPTOP_CLASSES_INITIALIZED, Counter::ClassesInitialized),
        (HEAPTOP_CLASS_INIT_NS, Counter::ClassInitNanos),
    ];
    let scope = if thread_id == HEAPTOP_ALL_THREADS {
        Scope::Global
    } else {
        Scope::Thread(ThreadId(thread_id))
    };
    Some((scope, choose(heap, &counters, counter)?))
}

/// The value of `counter` now, counted from when it was last cleared for that `thread_id`.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_read(heap: Option<&heaptop_heap>, thread_id: u64, counter: u32) -> u64 {
    with(heap, |heaptop_heap(heap)| {
        reading(heap, thread_id, counter).map_or(0, |(of, what)| heap.read(of, what))
    })
}

/// Moves the zero of `heaptop_read` for one counter of one thread, or of all. Monitors don't see it.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_clear(heap: Option<&heaptop_heap>, thread_id: u64, counter: u32) {
    with(heap, |heaptop_heap(heap)| {
        reading(heap, thread_id, counter).map(|(of, what)| heap.clear(of, what))
    });
}

/// Writes each class's mean live tally over all major collections to `fd`. Returns 0 or an `errno`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn heaptop_write_average(heap: Option<&heaptop_heap>, fd: c_int) -> c_int {
    if fd < 0 {
        return libc::EBADF;
    }
    // SAFETY: it is not -1, and the caller keeps it open for the call. Only a copy is closed.
    let copy = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned();
    with(heap, |heap| {
        errno(copy.and_then(|copy| heap.0.write_average(File::from(copy))))
    })
}
