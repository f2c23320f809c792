//! Threads that the program around them does not notice.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

/// Starts a named thread that takes none of the process's signals: the host may count on one of
/// its own threads getting them. Unlike `thread::spawn`, it does not panic when threads run out.
pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let mut blocked = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises `blocked` before it is read, and `before` is only written.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        // These are raised by the thread's own instructions, and a JVM handles them routinely.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(blocked.as_mut_ptr(), fault);
        }
        // Not added to the mask, which in injected code has the signal that `setuid` waits on.
        libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), before.as_mut_ptr());
    }
    // The new thread inherits the mask, so there is no moment at which it could take a signal.
    let spawned = Builder::new().name(name.to_owned()).spawn(work);
    // SAFETY: the call above cannot fail with these arguments, so it filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    spawned
}
