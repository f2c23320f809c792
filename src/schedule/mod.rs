//! Decides when costly work runs: a census, a scan, a search for holders or a forced collection.
//!
//! All agents use it, and so do the sources that drive a target from outside. It does no I/O and
//! takes the time as an argument, so its rules are tested without a runtime.
// Only the agents can stop a job early, so a monitor alone leaves that part unused.
#![cfg_attr(not(any(test, feature = "agent")), allow(dead_code))]

mod budget;
mod job;
mod pause_model;
mod scheduler;
#[cfg(test)]
mod tests;

pub(crate) use budget::Budget;
pub(crate) use job::{Job, Limit, Outcome, Timing, Work};
pub(crate) use pause_model::PauseModel;
pub(crate) use scheduler::{Scheduler, Unasked};
