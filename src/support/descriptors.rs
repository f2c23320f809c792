//! A table of descriptors that the program around us cannot see.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::IntoRawFd;

/// Gives this thread, and those that it starts, an empty table of their own. So a program that closes
/// all its descriptors and reuses their numbers never gets our bytes, its children inherit none of
/// ours, and ours do not count against its limit. Before Linux 5.9 the table stays shared.
///
/// # Safety
/// No value that holds a descriptor may pass between these threads and the others.
pub(crate) unsafe fn keep_descriptors_apart() {
    // SAFETY: the closing happens in the new table, of which no value knows yet.
    let is_apart = unsafe {
        libc::syscall(
            libc::SYS_close_range,
            0,
            u32::MAX,
            libc::CLOSE_RANGE_UNSHARE,
        )
    } == 0;
    // A socket must not come to be standard error.
    for _ in (0..3).filter(|_| is_apart) {
        let _ = File::open("/").map(IntoRawFd::into_raw_fd);
    }
}
