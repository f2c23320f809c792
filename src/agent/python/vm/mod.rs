//! All code that touches the interpreter. It calls nothing above it: the rest of the agent gets its
//! callbacks by implementing a trait.
//!
//! A [`Gil`] proves that this thread holds the GIL. It and every [`Object`] carry the lifetime of
//! that hold, so safe code cannot keep them after the GIL has been released.
#![allow(unsafe_code)]

pub(super) mod allocator;
mod api;
mod block;
mod callbacks;
mod calls;
pub(super) mod fork;
mod fork_gate;
mod frames;
mod gil;
pub(super) mod marks;
mod memory;
mod object;
mod walk;

pub(super) use api::Api;
pub(super) use block::{Block, Content};
pub(super) use callbacks::{Interpreter, Listener};
pub(super) use frames::Frame;
pub(super) use gil::{Gil, GilCell, ThreadState};
pub(super) use memory::StaticData;
pub(super) use object::{Buffer, Object, Type};
pub(super) use walk::Found;
