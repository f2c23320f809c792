//! The C API. `assets/heaptop.h` is generated from this file, and a test keeps the two in step.
//!
//! Handles arrive as `Option`s of references and boxes, so a null one is ignored. That they are
//! otherwise good, and that strings end in a zero, is the caller's promise.
#![allow(unsafe_code, non_camel_case_types)]

use std::ffi::{CStr, c_char, c_int};
use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::misuse::Fault;
use super::{
    Ageing, ClassId, Collection, Counter, Heap, HeapConfig, Marker, Mutator, Object, Probe,
    Reporting, Scope, Space, SubtypeId, ThreadId, Trigger,
};
use crate::model::{Kind, Usage};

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

/// The probe of one process.
pub struct heaptop_probe(Probe);
/// One heap. Any thread may use it.
pub struct heaptop_heap(Heap);
/// One thread's handle on a heap. One thread at a time may use it.
pub struct heaptop_thread(Mutator, Heap);
/// A collection under way. Several threads may call `heaptop_marker_new` on it at once.
pub struct heaptop_collection(Collection, Usage, Heap);
/// Where one thread of a collection reports objects.
pub struct heaptop_marker(Marker, Heap);

/// Runs `work` if there is a handle. Otherwise, or if it panics, the result is zero or null.
#[inline(always)]
fn with<H, T: Default>(handle: Option<H>, work: impl FnOnce(H) -> T) -> T {
    catch_unwind(AssertUnwindSafe(|| handle.map(work))).ok().flatten().unwrap_or_default()
}

/// The choice with this number. A number out of range counts as misuse.
#[inline]
fn choose<T: Copy>(heap: &Heap, choices: &[T], number: u32) -> Option<T> {
    choices.get(number as usize).copied().or_else(|| {
        heap.0.on()?.faults.count(Fault::BadArgument);
        None
    })
}

#[inline]
fn object(heap: &Heap, class_id: u32, size: u64, space: u32, age: u32) -> Object {
    Object {
        class: ClassId(class_id),
        size,
        space: choose(heap, &Space::BOTH, space).unwrap_or_default(),
        age,
    }
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn text(heap: Option<&Heap>, text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let text = if text.is_null() { c"" } else { unsafe { CStr::from_ptr(text) } };
    if let (Err(_), Some(heap)) = (text.to_str(), heap.and_then(|heap| heap.0.on())) {
        heap.faults.count(Fault::BadName);
    }
    text.to_string_lossy().into_owned()
}

fn errno(result: io::Result<()>) -> c_int {
    result.map_or_else(|error| error.raw_os_error().unwrap_or(libc::EIO), |()| 0)
}

/// Starts counting. The screen shows `program` and `runtime` as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn heaptop_start(
    program: *const c_char,
    runtime: *const c_char,
) -> Option<Box<heaptop_probe>> {
    // SAFETY: both are C strings, or null.
    with(Some(()), |()| {
        Some(Box::new(heaptop_probe(unsafe {
            Probe::new(&text(None, program), &text(None, runtime))
        })))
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
        (HEAPTOP_COUNTED_AGES, |it| it.ages(Ageing::Counted)),
        (HEAPTOP_BIRTH_STAMPS, |it| it.ages(Ageing::BirthStamps)),
        (HEAPTOP_OVER_ALLOCATION, HeapConfig::over_allocation),
        (HEAPTOP_SUBTYPES, HeapConfig::subtypes),
        (HEAPTOP_NEW_REPORTS_DEATHS, |it| it.reporting(Space::New, Reporting::Deaths)),
        (HEAPTOP_OLD_REPORTS_DEATHS, |it| it.reporting(Space::Old, Reporting::Deaths)),
        (HEAPTOP_COLLECTS_ON_REQUEST, HeapConfig::collects_on_request),
    ];
    with(probe, |probe| {
        // SAFETY: it is a C string, or null.
        let config = HeapConfig::new(&unsafe { text(None, name) });
        let chosen = settings.into_iter().filter(|(flag, _)| measures & flag != 0);
        let config = chosen.fold(config, |config, (_, apply)| apply(config));
        let config = if max_classes > 0 { config.max_classes(max_classes) } else { config };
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
        if fixed_size > 0 { heap.fixed_class(&name, fixed_size).0 } else { heap.class(&name).0 }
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

/// What to store in an object allocated now. It changes when a collection begins.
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
    use Counter::*;
    let counters = [
        AllocatedObjects,
        AllocatedBytes,
        FreedObjects,
        FreedBytes,
        CollectionsTriggered,
        ClassesInitialized,
        ClassInitNanos,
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
    with(heap, |heap| errno(copy.and_then(|copy| heap.0.write_average(File::from(copy)))))
}

/// Registers a thread that allocates, frees or collects.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn heaptop_thread_new(
    heap: Option<&heaptop_heap>,
    name: *const c_char,
) -> Option<Box<heaptop_thread>> {
    with(heap, |heaptop_heap(heap)| {
        // SAFETY: it is a C string, or null.
        Some(Box::new(heaptop_thread(
            heap.mutator(&unsafe { text(Some(heap), name) }),
            heap.clone(),
        )))
    })
}

/// Frees the handle. Nothing that the thread counted is lost.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_thread_exit(thread: Option<Box<heaptop_thread>>) {
    with(thread, drop);
}

/// For `heaptop_read` and `heaptop_clear`, also after the thread's exit.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_thread_id(thread: Option<&heaptop_thread>) -> u64 {
    with(thread, |thread| thread.0.id().0)
}

/// Counts one object of a fixed-size class in the new space.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_alloc(thread: Option<&mut heaptop_thread>, class_id: u32) {
    with(thread, |thread| thread.0.alloc(ClassId(class_id)));
}

/// Counts one object of any class.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_alloc_sized(
    thread: Option<&mut heaptop_thread>,
    class_id: u32,
    size: u64,
    space: u32,
) {
    with(thread, |heaptop_thread(thread, heap)| {
        thread.alloc_sized(ClassId(class_id), size, object(heap, class_id, size, space, 0).space);
    });
}

/// For compiled code: `counters[class_id] += 1` does what `heaptop_alloc` does, with no call and no
/// check of the id. Only this thread may write there, with plain 64-bit stores. The address holds
/// until `heaptop_thread_exit`. It is NULL if the probe is off or out of memory.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_inline_counters(thread: Option<&heaptop_thread>) -> *mut u64 {
    with(thread, |thread| {
        let counters: &[AtomicU64] = thread.0.inline_counters();
        if counters.is_empty() { std::ptr::null_mut() } else { counters.as_ptr().cast_mut().cast() }
    })
}

/// Counts a death that this thread brought about: a count reaching zero, a lazy sweep.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_free(
    thread: Option<&mut heaptop_thread>,
    class_id: u32,
    size: u64,
    space: u32,
    age: u32,
) {
    with(thread, |heaptop_thread(thread, heap)| {
        thread.free(object(heap, class_id, size, space, age))
    });
}

/// Changes an object's size in place. Growth counts as allocated bytes, shrinkage as freed.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_resize(
    thread: Option<&mut heaptop_thread>,
    class_id: u32,
    size: u64,
    space: u32,
    new_size: u64,
) {
    with(thread, |heaptop_thread(thread, heap)| {
        thread.resize(object(heap, class_id, size, space, 0), new_size)
    });
}

/// Counts a class that this thread took `nanos` to initialise.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_class_initialized(thread: Option<&mut heaptop_thread>, nanos: u64) {
    with(thread, |thread| thread.0.class_initialized(Duration::from_nanos(nanos)));
}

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
        let kind = choose(heap, &[Kind::Minor, Kind::Major], kind).unwrap_or(Kind::Major);
        let trigger =
            choose(heap, &[Trigger::Allocation, Trigger::Program, Trigger::Monitor], trigger);
        // SAFETY: it is a C string, or null.
        let cause = unsafe { text(Some(heap), cause) };
        let collection = thread.begin(kind, trigger.unwrap_or(Trigger::Program), &cause);
        Some(Box::new(heaptop_collection(collection, Usage::default(), heap.clone())))
    })
}

/// Tells one thing about the collection or the heap: `HEAPTOP_PAUSE_NS` and its fellows.
/// What is not set shows as absent.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_set(collection: Option<&mut heaptop_collection>, what: u32, value: u64) {
    type Field = fn(&mut Usage) -> &mut Option<u64>;
    let fields: [Field; 6] = [
        |it| &mut it.used,
        |it| &mut it.used_before,
        |it| &mut it.capacity,
        |it| &mut it.limit,
        |it| &mut it.free,
        |it| &mut it.pages,
    ];
    with(collection, |heaptop_collection(collection, usage, heap)| {
        match what.checked_sub(HEAPTOP_USED) {
            None => collection.set_pause(Duration::from_nanos(value)),
            Some(number) => choose(heap, &fields, number)
                .into_iter()
                .for_each(|field| *field(usage) = Some(value)),
        }
    });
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
        let size = Some(crate::model::SpaceUsage::new(used, capacity));
        match choose(heap, &Space::BOTH, space) {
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
    with(collection, |it| Some(Box::new(heaptop_marker(it.0.marker(), it.2.clone()))))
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
