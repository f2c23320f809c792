//! The bounds that all agents keep to.

/// Classes past this many share one row. Each row takes over a kilobyte.
pub(super) const MAX_ROWS: usize = 12_000;
/// The first frame outside the runtime's library is looked for among this many.
pub(super) const MAX_STACK_DEPTH: usize = 24;
/// A stack keeps this many callers of that frame.
pub(super) const CALLERS: usize = 4;
