//! Small helpers over the standard library that every layer shares.

mod descriptors;
mod folder;
#[cfg(any(feature = "agent", feature = "monitor"))]
mod java;
pub(crate) mod log;
mod pages;
mod peer;
#[cfg(any(feature = "agent", feature = "monitor"))]
mod restrictions;
#[cfg(feature = "monitor")]
mod root;
mod thread;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use descriptors::keep_descriptors_apart;
pub(crate) use folder::Folder;
#[cfg(any(feature = "agent", feature = "monitor"))]
pub(crate) use java::{is_of_the_jdk, java_source_name};
pub(crate) use log::debug;
pub(crate) use pages::Pages;
pub(crate) use peer::peer;
#[cfg(any(feature = "agent", feature = "monitor"))]
pub(crate) use restrictions::restrictions;
#[cfg(feature = "monitor")]
pub(crate) use root::{Root, SocketFile};
pub(crate) use thread::spawn;

/// A panic on one of our threads must not spread to the threads of the program that hosts us.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
