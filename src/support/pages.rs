//! A large array of words that costs memory only where it is written.
#![allow(unsafe_code)]

use std::ops::{Deref, Range};
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

/// Refers to some or all of a mapping, and keeps it alive. Its words are one load away.
pub(crate) struct Pages {
    words: NonNull<[AtomicU64]>,
    mapping: Arc<Mapping>,
}

/// The memory is mapped directly, since `calloc` may return recycled memory and write zeros all
/// over it.
struct Mapping(NonNull<[AtomicU64]>);

// SAFETY: a mapping belongs to no thread.
unsafe impl Send for Mapping {}
// SAFETY: a shared mapping hands out only atomics.
unsafe impl Sync for Mapping {}
// SAFETY: the pages share a mapping, which hands out only atomics.
unsafe impl Send for Pages {}
// SAFETY: the pages share a mapping, which hands out only atomics.
unsafe impl Sync for Pages {}

impl Pages {
    /// Returns `len` zeros, or an empty array if the address space has run out.
    pub(crate) fn zeroed(len: usize) -> Self {
        let bytes = len * size_of::<AtomicU64>();
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let mapped = unsafe { mmap_anonymous(ptr::null_mut(), bytes, access, flags) };
        let words = match mapped.ok().and_then(NonNull::new) {
            Some(start) => {
                // SAFETY: advice on our own mapping. Without it one word could cost a 2 MiB page.
                let _ = unsafe { madvise(start.as_ptr(), bytes, Advice::LinuxNoHugepage) };
                NonNull::slice_from_raw_parts(start.cast(), len)
            }
            None => NonNull::slice_from_raw_parts(NonNull::dangling(), 0),
        };
        Self {
            words,
            mapping: Arc::new(Mapping(words)),
        }
    }

    /// Returns another handle on some of the same words.
    pub(crate) fn part(&self, range: Range<usize>) -> Self {
        Self {
            words: NonNull::from(&self[range]),
            mapping: self.mapping.clone(),
        }
    }
}

impl Deref for Pages {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the words are aligned and within a mapping that `self` keeps; zeros are valid.
        unsafe { self.words.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if !self.0.is_empty() {
            // SAFETY: this is the whole mapping, and the last `Pages` on it has gone.
            let _ = unsafe {
                munmap(
                    self.0.as_ptr().cast(),
                    self.0.len() * size_of::<AtomicU64>(),
                )
            };
        }
    }
}
