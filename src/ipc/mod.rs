//! Carries records from a target to its monitors, and requests back, over `ipc-channel`.
//!
//! The target listens, since only that direction crosses user and container boundaries.
//! `docs/protocol.md` describes the exchange.

#[cfg(feature = "monitor")]
mod client;
mod encoding;
mod handshake;
mod listener;
mod memory;
mod origins;
mod outbox;
mod publisher;
pub(crate) mod rendezvous;
#[cfg(any(feature = "agent", feature = "monitor"))]
pub(crate) mod search;
mod stack_ids;
#[cfg(all(test, feature = "monitor"))]
mod tests;
mod ticket;
mod wire;

#[cfg(feature = "monitor")]
pub(crate) use client::{Connection, Messages, Requests, await_search, borrow_memory};
pub(crate) use publisher::{MonitorEvent, Publisher};
pub(crate) use ticket::{Answers, Consent, Requester, Ticket};
