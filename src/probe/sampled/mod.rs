//! The statistics of a runtime that can only be sampled. Each followed object stands for many.
//! `H` is the runtime's handle on an object, which must not keep it alive.

mod book;
mod bound;
mod ledger;
mod rate;
mod sample;
mod sites;
#[cfg(test)]
mod tests;
mod thinning;
mod threads;

pub(crate) use ledger::{Reach, SampledLedger, Watcher};
pub(crate) use rate::{Rate, process_cpu_time};
pub(crate) use sample::Sample;
pub(crate) use sites::Stack;
pub(crate) use threads::{ThreadBooks, ThreadNews};
