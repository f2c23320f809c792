//! What is loaded into a target that was not built with the probe: one folder a runtime.
//! `build.rs` compiles this into a shared library, which the `heaptop` executable embeds.

pub(crate) mod failure;
pub(crate) mod jvm;
pub(crate) mod node;
pub(crate) mod python;

#[cfg(feature = "agent")]
mod guard;
#[cfg(feature = "agent")]
mod limits;
#[cfg(feature = "agent")]
mod load;
#[cfg(feature = "agent")]
mod symbols;
