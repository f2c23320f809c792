//! All calls into V8 and Node, and all reading of their memory.
#![allow(unsafe_code)]

mod isolate;
mod memory;
mod napi;

pub(super) use isolate::{Hooks, Isolate, constant};
pub(super) use memory::read;
pub(super) use napi::{Call, Env, Errand, Errands, Value};
