//! Keeps the agent's thread away from the GIL while the process forks.
//!
//! `os.fork` makes the GIL anew in the child, but C code that forks, as uWSGI does, leaves it as it
//! is. If our thread held it then, the child can never take it. If our thread waited for it, the
//! child inherits the request to drop it, and waits for good for that thread to take its turn.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::time::{Duration, Instant};

/// These are the values of [`STATE`].
const AWAY: u8 = 0;
const WAITING: u8 = 1;
const HOLDING: u8 = 2;
/// A fork is held up for at most this long, while another of the program's threads keeps the GIL
/// from ours, and while ours works with it.
pub(super) const WAITING_TIMEOUT: Duration = Duration::from_millis(20);
pub(super) const HOLDING_TIMEOUT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// Says what our thread is doing with the GIL.
static STATE: AtomicU8 = AtomicU8::new(AWAY);
/// Counts the threads that are within `fork`.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// Forks wait while this lives.
pub(super) struct Passage(());

impl Passage {
    /// Waits until no fork is under way.
    pub(super) fn enter() -> Self {
        loop {
            STATE.store(WAITING, SeqCst);
            if FORKS.load(SeqCst) == 0 {
                return Self(());
            }
            STATE.store(AWAY, SeqCst);
            std::thread::sleep(10 * POLL_INTERVAL);
        }
    }

    /// Notes that the GIL has been taken. Returns false if it must be given back at once.
    pub(super) fn may_keep_gil(&self) -> bool {
        STATE.store(HOLDING, SeqCst);
        FORKS.load(SeqCst) == 0
    }
}

impl Drop for Passage {
    fn drop(&mut self) {
        STATE.store(AWAY, SeqCst);
    }
}

/// Keeps our thread from taking the GIL. Returns whether it is already waiting for it, or holds it.
pub(super) fn begin_fork() -> bool {
    FORKS.fetch_add(1, SeqCst);
    STATE.load(SeqCst) != AWAY
}

pub(super) fn wait_until_away(waiting_timeout: Duration) {
    let began = Instant::now();
    loop {
        let timeout = match STATE.load(SeqCst) {
            AWAY => return,
            WAITING => waiting_timeout,
            _ => HOLDING_TIMEOUT,
        };
        if began.elapsed() > timeout {
            return;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

pub(super) extern "C" fn after_fork_in_parent() {
    // The handlers can have been added during this very fork.
    let _ = FORKS.fetch_update(SeqCst, SeqCst, |forks| forks.checked_sub(1));
}

pub(super) extern "C" fn after_fork_in_child() {
    FORKS.store(0, SeqCst);
    STATE.store(AWAY, SeqCst);
}
