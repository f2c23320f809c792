//! The HotSpot agent. It samples allocations and follows each sample with a weak reference. After
//! each collection it looks which of them have died. It never starts a collection unasked.

// The monitor uses these two modules too.
pub(crate) mod failure;
pub(crate) mod perf_data;

#[cfg(any(feature = "agent", test))]
mod census;
#[cfg(any(feature = "agent", test))]
mod collections;
#[cfg(any(feature = "agent", test))]
mod cycles;
#[cfg(any(feature = "agent", test))]
mod gauges;
#[cfg(any(feature = "agent", test))]
mod hooks;
#[cfg(any(feature = "agent", test))]
mod intervals;
#[cfg(any(feature = "agent", test))]
mod measures;
#[cfg(any(feature = "agent", test))]
mod names;
#[cfg(any(feature = "agent", test))]
mod rows;
#[cfg(any(feature = "agent", test))]
mod sampler;
#[cfg(any(feature = "agent", test))]
mod schedules;
#[cfg(any(feature = "agent", test))]
mod search;
#[cfg(any(feature = "agent", test))]
mod setup;
#[cfg(any(feature = "agent", test))]
mod stacks;
#[cfg(any(feature = "agent", test))]
mod start;
#[cfg(any(feature = "agent", test))]
mod tools;
#[cfg(any(feature = "agent", test))]
mod vm;
#[cfg(any(feature = "agent", test))]
mod watch;

/// With this option the agent ends its JVM as soon as it is loaded, with status 0. That shows
/// whether a JVM takes the agent, before the JVM has made a heap or written a file.
pub(crate) const TRIAL: &str = "trial";
