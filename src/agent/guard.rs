//! Keeps a panic of an agent from the program around it, and remembers what the panic said.

use std::panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};

/// The library stays loaded, so this state outlives a session.
static PANICKED: AtomicBool = AtomicBool::new(false);
/// A panic can happen while the program is stopped, so nothing ever waits for this lock.
static FIRST_PANIC: Mutex<Option<String>> = Mutex::new(None);

/// Forgets the panics of an earlier session.
pub(super) fn reset() {
    PANICKED.store(false, Ordering::Relaxed);
    if let Ok(mut first) = FIRST_PANIC.try_lock() {
        *first = None;
    }
    // This hook is the library's own. The default would write on the program's stderr.
    std::panic::set_hook(Box::new(remember));
}

fn remember(panic: &PanicHookInfo) {
    if let Ok(mut first) = FIRST_PANIC.try_lock() {
        // The standard text has the place on one line and the message on the next.
        first.get_or_insert_with(|| panic.to_string().replace('\n', " "));
    }
}

/// Runs `work`. A panic in it makes the session detach.
#[inline]
pub(super) fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| PANICKED.store(true, Ordering::Relaxed))
        .ok()
}

#[inline]
pub(super) fn has_panicked() -> bool {
    PANICKED.load(Ordering::Relaxed)
}

/// Returns the place and the message of this session's first panic, as a clause.
pub(super) fn panic_text() -> Option<String> {
    if !has_panicked() {
        return None;
    }
    let first = FIRST_PANIC.try_lock().ok().and_then(|first| first.clone());
    Some(format!("it {}", first.as_deref().unwrap_or("panicked")))
}

/// Panics if the target's environment names `place`. The tests use this to show that a panic does
/// no harm.
pub(super) fn panic_if_told(place: &str) {
    static TOLD: LazyLock<Option<String>> =
        LazyLock::new(|| std::env::var("HEAPTOP_TEST_PANIC").ok());
    assert!(
        TOLD.as_deref() != Some(place),
        "HEAPTOP_TEST_PANIC is {place}"
    );
}
