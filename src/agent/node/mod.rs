//! The agent for Node.js. It is an addon that gets V8's callbacks for collections, and reads V8's
//! pages from a thread of its own.

// The monitor uses this module too.
pub(crate) mod entry;

#[cfg(any(feature = "agent", test))]
mod code_stacks;
#[cfg(any(feature = "agent", test))]
mod heap;
#[cfg(any(feature = "agent", test))]
mod isolates;
#[cfg(any(feature = "agent", test))]
mod port;
#[cfg(any(feature = "agent", test))]
mod scan;
#[cfg(any(feature = "agent", test))]
mod sites;
#[cfg(any(feature = "agent", test))]
mod start;
#[cfg(any(feature = "agent", test))]
mod stats;
#[cfg(any(feature = "agent", test))]
mod vm;
#[cfg(any(feature = "agent", test))]
mod watch;
