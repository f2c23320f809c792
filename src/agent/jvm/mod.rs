//! The HotSpot agent. It samples allocations, follows each sample with a weak reference, and
//! after each collection looks which of them have died. It starts none unasked.

// The monitor shares these two.
pub(crate) mod failure;
pub(crate) mod perf_data;

#[cfg(feature = "agent")]
mod census;
#[cfg(feature = "agent")]
mod census_plan;
#[cfg(feature = "agent")]
mod collections;
#[cfg(feature = "agent")]
mod cycles;
#[cfg(feature = "agent")]
mod draws;
#[cfg(feature = "agent")]
mod gauges;
#[cfg(feature = "agent")]
mod holders;
#[cfg(feature = "agent")]
mod hooks;
#[cfg(feature = "agent")]
mod measures;
#[cfg(any(feature = "agent", test))]
mod names;
#[cfg(feature = "agent")]
mod predictions;
#[cfg(feature = "agent")]
mod rows;
#[cfg(feature = "agent")]
mod sampler;
#[cfg(feature = "agent")]
mod session;
#[cfg(feature = "agent")]
mod stacks;
#[cfg(feature = "agent")]
mod start;
#[cfg(feature = "agent")]
mod vm;
#[cfg(feature = "agent")]
mod watch;

/// With this option the agent ends its JVM as soon as it is loaded, with status 0. That shows
/// whether a JVM takes the agent, before the JVM has made a heap or written a file.
pub(crate) const TRIAL: &str = "trial";
