//! The bounds that all agents keep to.

/// Classes past this many share one row. Each row takes over a kilobyte.
pub(super) const MAX_ROWS: usize = 12_000;
/// A monitor that asks faster than the program can answer cannot make the agent keep more.
pub(super) const MAX_WAITING_REQUESTS: usize = 64;
