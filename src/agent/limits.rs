//! The bounds that all agents keep to.

use std::time::Duration;

/// Classes past this many share one row. Each row takes over a kilobyte.
pub(super) const MAX_ROWS: usize = 12_000;
/// How far the first frame outside the runtime's library is looked for, and how many of its callers are kept.
pub(super) const DEEP: usize = 24;
pub(super) const CALLERS: usize = 4;
/// How long an exiting program waits for its last record to be sent.
pub(super) const LAST_WORDS: Duration = Duration::from_millis(300);
