//! Keeps the tests to one for each core. One more may run beside them if it mostly waits for a verdict.

use std::sync::{Condvar, Mutex};

/// A test mostly waits if its name has one of these.
const WAITING: [&str; 7] = [
    "answers::a_",
    "pools::",
    "prometheus::",
    "serve::the_workers",
    "verdicts::",
    "why::a_leak",
    "walks::leaks_get_",
];

static BUSY: Mutex<usize> = Mutex::new(0);
static ENDED: Condvar = Condvar::new();

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

pub struct Turn;

/// Returns `None` for a test that needs no core of its own.
pub fn take(test: &str) -> Option<Turn> {
    if WAITING.iter().any(|part| test.contains(part)) {
        return None;
    }
    *ENDED
        .wait_while(BUSY.lock().unwrap(), |busy| *busy >= cores())
        .unwrap() += 1;
    Some(Turn)
}

impl Drop for Turn {
    fn drop(&mut self) {
        *BUSY.lock().unwrap() -= 1;
        ENDED.notify_one();
    }
}
