//! Files: our own recordings, and what other tools write and read.

mod destination;
mod files;
pub(crate) mod foreign;
mod input;
pub(crate) mod json;
mod naming;
mod recording;

pub(crate) use destination::{Destination, Output};
pub(crate) use files::{Event, Files, Warning, Work};
pub use recording::Recording;
pub(crate) use recording::{Encoder, Journal, Recorder, Store};
