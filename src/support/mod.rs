//! Small helpers over the standard library that every layer shares.

#[cfg(any(feature = "agent", feature = "monitor"))]
mod java;
mod pages;
mod thread;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[cfg(any(feature = "agent", feature = "monitor"))]
pub(crate) use java::java_source_name;
pub(crate) use pages::Pages;
pub(crate) use thread::spawn;

/// A panic on one of our threads must not spread to the threads of the program that hosts us.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Where we find what a process whose `/` is at `root` calls `path`.
#[cfg(feature = "monitor")]
pub(crate) fn under(root: &std::path::Path, path: &std::path::Path) -> std::path::PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
