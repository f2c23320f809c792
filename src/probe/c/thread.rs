//! The calls of a thread that allocates.

use std::ffi::c_char;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::handles::{heaptop_heap, heaptop_thread};
use super::{object, text, with};
use crate::probe::ClassId;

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
        thread.alloc_sized(
            ClassId(class_id),
            size,
            object(heap, class_id, size, space, 0).space,
        );
    });
}

/// For compiled code: `counters[class_id] += 1` does what `heaptop_alloc` does, with no call and no
/// check of the id. Only this thread may write there, with plain 64-bit stores. The address holds
/// until `heaptop_thread_exit`. It is NULL if the probe is off or out of memory.
#[unsafe(no_mangle)]
pub extern "C" fn heaptop_inline_counters(thread: Option<&heaptop_thread>) -> *mut u64 {
    with(thread, |thread| {
        let counters: &[AtomicU64] = thread.0.inline_counters();
        if counters.is_empty() {
            std::ptr::null_mut()
        } else {
            counters.as_ptr().cast_mut().cast()
        }
    })
}

/// Counts a death that this thread brought about: a count reaching zero, an explicit free.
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
    with(thread, |thread| {
        thread.0.class_initialized(Duration::from_nanos(nanos))
    });
}
