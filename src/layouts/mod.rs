//! How runtimes lay out their objects. The agents read by these layouts in the target, and the
//! walks from outside.

// Only the agent reads some of the fields.
#[cfg_attr(not(any(feature = "agent", test)), allow(dead_code))]
pub(crate) mod cpython;
pub(crate) mod v8;
