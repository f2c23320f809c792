//! Tells long work whether the monitor that asked for it still wants it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// It comes with each request. It is withdrawn when that monitor cancels, quits or is killed.
#[derive(Clone, Default)]
pub(crate) struct Consent(Arc<AtomicBool>);

impl Consent {
    /// This is one load, so it can be asked while the program is stopped.
    pub(crate) fn is_withdrawn(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn withdraw(self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
