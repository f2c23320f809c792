//! `top` for garbage-collected heaps.
//!
//! Most people want the `heaptop` command. This library is for two others:
//!
//! - The author of a runtime instruments it with the [`probe`]. Depend on this crate with
//!   `default-features = false`, which leaves out all terminal code.
//! - A program that analyses recordings reads their [`model::Record`]s with `heaptop::Recording`.

// Without the monitor, the parts of the model and the protocol that only it needs are unused.
#![cfg_attr(not(feature = "monitor"), allow(unused))]

#[cfg(any(feature = "agent", feature = "monitor"))]
mod agent;
#[cfg(feature = "monitor")]
mod analysis;
#[cfg(feature = "monitor")]
mod archive;
#[cfg(feature = "monitor")]
mod cli;
#[cfg(feature = "monitor")]
mod demo;
#[cfg(feature = "monitor")]
mod error;
#[cfg(feature = "monitor")]
mod format;
mod ipc;
#[cfg(any(feature = "agent", feature = "monitor"))]
mod layouts;
pub mod model;
pub mod probe;
#[cfg(feature = "monitor")]
mod report;
#[cfg(any(feature = "agent", feature = "monitor"))]
mod schedule;
#[cfg(feature = "monitor")]
mod serve;
#[cfg(feature = "monitor")]
mod source;
mod support;
#[cfg(feature = "monitor")]
mod terms;
#[cfg(feature = "monitor")]
mod tui;
#[cfg(feature = "monitor")]
mod walk;

#[cfg(feature = "monitor")]
#[doc(hidden)] // It is for `main.rs` alone.
pub use cli::run;
#[cfg(feature = "monitor")]
pub use {error::Error, format::Recording};
