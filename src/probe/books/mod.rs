//! The arithmetic of the probe, done on its own thread: journal entries in, records out.

mod average;
mod class;
mod ledger;
mod threads;

pub(super) use ledger::Ledger;
pub use threads::{Counter, Scope};
