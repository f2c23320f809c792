//! Finds holders in one pause, for a JVM whose heap cannot be read from outside.

mod classes;
pub(super) mod one_class;
pub(super) mod whole_heap;
