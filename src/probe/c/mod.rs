//! The C API. `assets/heaptop.h` is generated from this folder, and a test keeps the two in step.
//!
//! Handles arrive as `Option`s of references and boxes, so a null one is ignored. That they are
//! otherwise good, and that strings end in a zero, is the caller's promise.
#![allow(unsafe_code, non_camel_case_types)]

mod collection;
mod constants;
mod handles;
mod heap;
mod thread;

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::constants::{HEAPTOP_NEW, HEAPTOP_OLD};
use super::misuse::Fault;
use super::{ClassId, Heap, Object, Space};

const SPACES: [(u32, Space); 2] = [(HEAPTOP_NEW, Space::New), (HEAPTOP_OLD, Space::Old)];

/// Runs `work` if there is a handle. Otherwise, or if it panics, the result is zero or null.
#[inline(always)]
fn with<H, T: Default>(handle: Option<H>, work: impl FnOnce(H) -> T) -> T {
    catch_unwind(AssertUnwindSafe(|| handle.map(work)))
        .ok()
        .flatten()
        .unwrap_or_default()
}

/// Returns the choice with this number. A number out of range counts as misuse.
#[inline]
fn choose<T: Copy>(heap: &Heap, choices: &[(u32, T)], number: u32) -> Option<T> {
    choices
        .iter()
        .find(|choice| choice.0 == number)
        .map(|choice| choice.1)
        .or_else(|| {
            heap.0.on()?.faults.count(Fault::BadArgument);
            None
        })
}

#[inline]
fn object(heap: &Heap, class_id: u32, size: u64, space: u32, age: u32) -> Object {
    Object {
        class: ClassId(class_id),
        size,
        space: choose(heap, &SPACES, space).unwrap_or_default(),
        age,
    }
}

/// # Safety
/// `text` must be null or a C string.
unsafe fn text(heap: Option<&Heap>, text: *const c_char) -> String {
    let text = if text.is_null() {
        c""
    } else {
        // SAFETY: the caller's promise.
        unsafe { CStr::from_ptr(text) }
    };
    if let (Err(_), Some(heap)) = (text.to_str(), heap.and_then(|heap| heap.0.on())) {
        heap.faults.count(Fault::BadName);
    }
    text.to_string_lossy().into_owned()
}
