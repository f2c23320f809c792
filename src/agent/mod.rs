//! The agents, which are loaded into targets that were not built with the probe. Each runtime has a
//! folder. `build.rs` compiles them into one shared library, which the `heaptop` executable embeds.
//!
//! The monitor needs only the few modules that it shares with the agents. Its unit tests compile
//! the rest too.

pub(crate) mod failure;
pub(crate) mod jvm;
pub(crate) mod node;
pub(crate) mod python;

#[cfg(any(feature = "agent", test))]
mod frames;
#[cfg(any(feature = "agent", test))]
mod guard;
#[cfg(any(feature = "agent", test))]
mod limits;
#[cfg(any(feature = "agent", test))]
mod preload;
#[cfg(any(feature = "agent", test))]
mod session;
#[cfg(any(feature = "agent", test))]
mod symbols;
