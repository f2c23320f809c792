//! The arithmetic of the probe, done on its own thread: journal entries in, records out.

mod accumulator;
mod average;
mod class;
mod threads;

pub(super) use accumulator::Accumulator;
pub use threads::{Counter, Scope};
