//! The CPython agent. It hooks the interpreter's allocators, tells each block's type from its header,
//! and closes a record after each collection or each second. It runs no Python code unasked.

// The monitor shares this one.
pub(crate) mod entry;

#[cfg(feature = "agent")]
mod census;
#[cfg(feature = "agent")]
mod collections;
#[cfg(feature = "agent")]
mod counter;
#[cfg(feature = "agent")]
mod measures;
#[cfg(feature = "agent")]
mod records;
#[cfg(feature = "agent")]
mod rows;
#[cfg(feature = "agent")]
mod sampler;
#[cfg(feature = "agent")]
mod session;
#[cfg(any(feature = "agent", test))]
mod shadow;
#[cfg(feature = "agent")]
mod stacks;
#[cfg(feature = "agent")]
mod start;
#[cfg(feature = "agent")]
mod threads;
#[cfg(feature = "agent")]
mod tracker;
#[cfg(feature = "agent")]
mod vm;

#[cfg(feature = "agent")]
pub(super) use start::on_load;
