//! All that touches the interpreter. What is here can be called only with a [`Gil`], and an
//! [`Object`] is good only until that is given up or Python code runs.
#![allow(unsafe_code)]

pub(super) mod allocator;
mod api;
mod block;
mod callbacks;
mod calls;
pub(super) mod fork;
pub(super) mod fork_gate;
mod frames;
mod gil;
mod memory;
mod object;
mod walk;

pub(super) use api::Api;
pub(super) use block::{Block, Content};
pub(super) use callbacks::Runtime;
pub(super) use gil::{Gil, GilCell, Visitor};
pub(super) use memory::StaticData;
pub(super) use object::{Buffer, Object, Type};
pub(super) use walk::Found;
