//! The agent for Node.js: an addon that hears V8's collections, and reads its pages from a thread of
//! its own. Only `entry` is compiled into the monitor too.

pub(crate) mod entry;

#[cfg(feature = "agent")]
mod books;
#[cfg(feature = "agent")]
mod port;
#[cfg(feature = "agent")]
mod scan;
#[cfg(feature = "agent")]
mod session;
#[cfg(feature = "agent")]
mod start;
#[cfg(feature = "agent")]
mod stats;
#[cfg(feature = "agent")]
mod vm;
