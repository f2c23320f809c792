//! Keeps a panic of an agent from the program around it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// The library stays loaded, so this outlives a session.
static PANICKED: AtomicBool = AtomicBool::new(false);

/// For the start of a session.
pub(super) fn reset() {
    PANICKED.store(false, Ordering::Relaxed);
    // This hook is the library's own. The default would write on the program's stderr.
    std::panic::set_hook(Box::new(|_| {}));
}

/// Runs `work`; a panic in it makes the session detach.
#[inline]
pub(super) fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| PANICKED.store(true, Ordering::Relaxed)).ok()
}

#[inline]
pub(super) fn has_panicked() -> bool {
    PANICKED.load(Ordering::Relaxed)
}

/// For the test that a panic does no harm, which names a place in the target's environment.
pub(super) fn panic_if_told(place: &str) {
    static TOLD: LazyLock<Option<String>> =
        LazyLock::new(|| std::env::var("HEAPTOP_TEST_PANIC").ok());
    assert!(TOLD.as_deref() != Some(place));
}
