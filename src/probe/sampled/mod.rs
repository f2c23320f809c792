//! The statistics of a runtime that can only be sampled. Each followed object stands for many.
//! `H` is the runtime's handle on an object, which must not keep it alive.
// A monitor uses only the statistics of stacks.
#![cfg_attr(not(any(test, feature = "agent")), allow(dead_code, unused_imports))]

mod bound;
mod class;
mod rate;
mod sample;
mod sites;
mod stack_builder;
mod stacks;
mod statistics;
#[cfg(test)]
mod tests;
mod thinning;
mod threads;

pub(crate) use rate::{Rate, process_cpu_time};
pub(crate) use sample::Sample;
pub(crate) use sites::Stack;
pub(crate) use stack_builder::{Author, StackBuilder};
pub(crate) use stacks::StackStatistics;
pub(crate) use statistics::{Reach, SampledStatistics, Watcher};
pub(crate) use threads::{ThreadNews, ThreadStatistics};
