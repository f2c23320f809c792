//! The CPython agent. It hooks the interpreter's allocators, and tells each block's type from its
//! header. It closes a record after each collection, or each second. It runs no Python code unasked.

// The monitor uses this module too.
pub(crate) mod entry;

#[cfg(any(feature = "agent", test))]
mod census;
#[cfg(any(feature = "agent", test))]
mod collections;
#[cfg(any(feature = "agent", test))]
mod counter;
#[cfg(any(feature = "agent", test))]
mod measures;
#[cfg(any(feature = "agent", test))]
mod records;
#[cfg(any(feature = "agent", test))]
mod rows;
#[cfg(any(feature = "agent", test))]
mod sampler;
#[cfg(any(feature = "agent", test))]
mod shadow;
#[cfg(any(feature = "agent", test))]
mod stacks;
#[cfg(any(feature = "agent", test))]
mod start;
#[cfg(any(feature = "agent", test))]
mod threads;
#[cfg(any(feature = "agent", test))]
mod tracker;
#[cfg(any(feature = "agent", test))]
mod vm;
#[cfg(any(feature = "agent", test))]
mod watch;
