//! All calls into V8 and Node, and all reading of their memory.
#![allow(unsafe_code)]

mod followed;
mod handle_scope;
mod interrupt;
mod isolate;
mod memory;
mod napi;
mod observer;
mod profiler;
mod weak;

pub(super) use followed::{Batch, take_batch};
pub(super) use interrupt::take_start_pause;
pub(super) use isolate::{Hooks, Isolate, constant};
pub(super) use memory::{read, reading};
pub(super) use napi::{Call, Env, TaskRunner, ThreadSafeFunction, Value};
pub(super) use observer::{forget_unless_intact, with_code_stacks};
pub(super) use profiler::{Function, Profile, Profiler};
