//! The isolates that have joined the session. A thread can be asked to join more than once.

use std::sync::Mutex;

use crate::support::lock;

/// These are their addresses. The library stays loaded, so the list outlives a session.
static JOINED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// Returns false if the isolate has joined already.
pub(super) fn add(isolate: u64) -> bool {
    let mut joined = lock(&JOINED);
    let is_new = !joined.contains(&isolate);
    if is_new {
        joined.push(isolate);
    }
    is_new
}

/// The address of an isolate that has ended may go to a new one.
pub(super) fn remove(isolate: u64) {
    lock(&JOINED).retain(|&address| address != isolate);
}

pub(super) fn clear() {
    lock(&JOINED).clear();
}
