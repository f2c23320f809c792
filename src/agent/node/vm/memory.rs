//! Reads this process's memory through the kernel, which answers a bad address with an error.

use std::cell::Cell;
use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};

#[derive(Clone, Copy)]
enum Way {
    None,
    ProcessVmReadv,
    /// The descriptor belongs to `/proc/self/mem`.
    File(RawFd),
}

thread_local! {
    static WAY: Cell<Way> = const { Cell::new(Way::None) };
}

/// Runs `work`, within which [`read`] can be used. The seccomp filters of many systemd units kill
/// a process for `process_vm_readv`, so a thread with any filter reads a file, which is slower.
pub(crate) fn reading<T>(work: impl FnOnce() -> T) -> T {
    struct Reset;
    impl Drop for Reset {
        fn drop(&mut self) {
            WAY.set(Way::None);
        }
    }

    let status = std::fs::read("/proc/thread-self/status").unwrap_or_default();
    let has_no_filter = String::from_utf8_lossy(&status).contains("\nSeccomp:\t0");
    let file = if has_no_filter {
        None
    } else {
        File::open("/proc/self/mem").ok()
    };
    let _reset = Reset;
    WAY.set(match &file {
        Some(file) => Way::File(file.as_raw_fd()),
        None if has_no_filter => Way::ProcessVmReadv,
        None => Way::None,
    });
    work()
}

/// Fills `words` from `address` on. The program may be writing there meanwhile.
pub(crate) fn read(address: u64, words: &mut [u64]) -> Option<()> {
    let iov_len = size_of_val(words);
    let to = libc::iovec {
        iov_base: words.as_mut_ptr().cast(),
        iov_len,
    };
    let from = libc::iovec {
        iov_base: address as *mut _,
        iov_len,
    };
    // SAFETY: the kernel writes only within `words`, where any bits are valid, and checks the
    // source. The descriptor is open for as long as it is the way.
    let copied = unsafe {
        match WAY.get() {
            Way::None => return None,
            Way::ProcessVmReadv => libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0),
            Way::File(file) => libc::pread(file, to.iov_base, iov_len, address as libc::off_t),
        }
    };
    (copied == iov_len as isize).then_some(())
}
