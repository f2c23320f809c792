//! Measures how long a profile has stopped an isolate.
//!
//! Most of a round trip is the sending of the reply, or the wait for an isolate in a blocking call.
//! So the isolate is asked for an echo just before the profile and just after it. It answers its
//! requests in order, and each echo has a timestamp.

use std::time::Duration;

use super::protocol::Echo;

pub(super) struct Stopwatch {
    /// These are the texts of the two echoes. Other clients of the VM hear them too.
    pub texts: [String; 2],
    milliseconds: [Option<u64>; 2],
}

impl Stopwatch {
    pub(super) fn new() -> Self {
        let id = fastrand::u64(..);
        let texts = ["start", "stop"].map(|mark| format!("heaptop {id} {mark}"));
        Self {
            texts,
            milliseconds: [None; 2],
        }
    }

    pub(super) fn hear(&mut self, echo: &Echo) {
        if let Some(index) = self.texts.iter().position(|text| *text == echo.text) {
            self.milliseconds[index] = Some(echo.timestamp);
        }
    }

    /// It is rounded up to a millisecond, and is `None` until both echoes have come.
    pub(super) fn elapsed(&self) -> Option<Duration> {
        let [start, stop] = self.milliseconds;
        Some(Duration::from_millis(
            stop?.checked_sub(start?)?.saturating_add(1),
        ))
    }
}
