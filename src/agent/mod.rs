//! What is loaded into a target that was not built with the probe: one folder a runtime.
//! `build.rs` compiles this into a shared library, which the `heaptop` executable embeds.

pub(crate) mod jvm;
