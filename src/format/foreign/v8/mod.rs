//! V8's object statistics: the lines of `--trace-gc-object-stats`, and the trace event.

mod line;
pub(super) mod log;
mod stats;
pub(super) mod trace;
mod writer;

pub(crate) use writer::Writer;
