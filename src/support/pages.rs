//! A large array of words that costs memory only where it is written.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

/// Mapped directly, since `calloc` may answer with recycled memory and write zeros all over it.
pub(crate) struct Pages {
    start: NonNull<AtomicU64>,
    len: usize,
}

// SAFETY: it owns its mapping and only hands out atomics.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    /// `len` zeros, or an empty array if the address space has run out.
    pub(crate) fn zeroed(len: usize) -> Self {
        let bytes = len * size_of::<AtomicU64>();
        let (access, flags) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE | MapFlags::NORESERVE);
        // SAFETY: a new mapping at an address of the kernel's choice overlaps nothing.
        let mapped = unsafe { mmap_anonymous(ptr::null_mut(), bytes, access, flags) };
        let Some(start) = mapped.ok().and_then(NonNull::new) else {
            return Self { start: NonNull::dangling(), len: 0 };
        };
        // SAFETY: advice on our own mapping. Without it one counter could cost a 2 MiB page.
        let _ = unsafe { madvise(start.as_ptr(), bytes, Advice::LinuxNoHugepage) };
        Self { start: start.cast(), len }
    }
}

impl Deref for Pages {
    type Target = [AtomicU64];

    #[inline]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned, `len` long and lives as long as `self`; zeros are valid.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: this is the whole mapping, and no borrow of it outlives `self`.
            let _ = unsafe { munmap(self.start.as_ptr().cast(), size_of_val(&**self)) };
        }
    }
}
