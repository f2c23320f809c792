//! Carries records from a target to its monitors, and requests back, over `ipc-channel`.
//!
//! The target listens, since only that direction crosses user and container boundaries.
//! `docs/protocol.md` describes the exchange.

#[cfg(feature = "monitor")]
mod client;
mod consent;
mod handshake;
mod listener;
mod outbox;
mod publisher;
pub(crate) mod rendezvous;
#[cfg(all(test, feature = "monitor"))]
mod tests;
mod wire;

#[cfg(feature = "monitor")]
pub(crate) use client::{Connection, Messages, Requests};
pub(crate) use consent::Consent;
pub(crate) use publisher::{Link, Publisher};
