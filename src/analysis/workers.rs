//! Tells a supervisor, whose work is done in other processes, from a program that starts a helper
//! for a moment.

use crate::model::Record;

/// A target that had workers for this share of the recording is a supervisor.
const MIN_SHARE: f64 = 0.25;
/// A target that has had workers for this long without a break is a supervisor too, however long
/// the recording is.
const MIN_UNBROKEN_NS: u64 = 10_000_000_000;

#[derive(Clone, Default)]
pub(super) struct Workers {
    /// The pids in the latest record that had any.
    pids: Vec<u32>,
    watched_ns: u64,
    with_workers_ns: u64,
    unbroken_ns: u64,
}

impl Workers {
    /// `elapsed_ns` is the time since the record before.
    pub(super) fn apply(&mut self, record: &Record, elapsed_ns: u64) {
        self.watched_ns = self.watched_ns.saturating_add(elapsed_ns);
        match record.workers.as_deref() {
            None | Some([]) => self.unbroken_ns = 0,
            Some(pids) => {
                self.pids = pids.to_vec();
                self.with_workers_ns = self.with_workers_ns.saturating_add(elapsed_ns);
                self.unbroken_ns = self.unbroken_ns.saturating_add(elapsed_ns);
            }
        }
    }

    /// Returns the processes to watch in place of the target. There are none unless it is a
    /// supervisor.
    pub(super) fn pids(&self) -> &[u32] {
        let is_supervisor = self.with_workers_ns as f64 >= MIN_SHARE * self.watched_ns as f64
            || self.unbroken_ns >= MIN_UNBROKEN_NS;
        if is_supervisor { &self.pids } else { &[] }
    }
}
