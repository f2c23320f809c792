//! The books of a runtime that can only be sampled. Each followed object stands for many.
//! `H` is the runtime's handle on an object, which must not keep it alive.

mod ledger;
mod rate;
mod sample;
#[cfg(test)]
mod tests;
mod thinning;

pub(crate) use ledger::{Reach, SampledLedger, Watcher};
pub(crate) use rate::Rate;
pub(crate) use sample::Sample;
