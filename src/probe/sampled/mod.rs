//! The statistics of a runtime that can only be sampled. Each followed object stands for many.
//! `H` is the runtime's handle on an object, which must not keep it alive.

mod bound;
mod class;
mod rate;
mod sample;
mod sites;
mod statistics;
#[cfg(test)]
mod tests;
mod thinning;
mod threads;

pub(crate) use rate::{Rate, process_cpu_time};
pub(crate) use sample::Sample;
pub(crate) use sites::Stack;
pub(crate) use statistics::{Reach, SampledStatistics, Watcher};
pub(crate) use threads::{ThreadNews, ThreadStatistics};
