//! Why an agent that was loaded by ptrace did not start. It has no socket to tell that by, so the
//! monitor reads the text from its memory.

/// The name by which the library exports the text, which ends in a zero.
pub(crate) const SYMBOL: &str = "heaptop_failure";
pub(crate) const BYTES: usize = 256;

#[cfg(feature = "agent")]
mod text {
    #![allow(unsafe_code)]

    use std::sync::atomic::{AtomicU8, Ordering};

    use super::BYTES;

    #[unsafe(export_name = "heaptop_failure")]
    static TEXT: [AtomicU8; BYTES] = [const { AtomicU8::new(0) }; BYTES];

    /// An empty reason takes back an earlier one.
    pub(in crate::agent) fn report(reason: impl std::fmt::Display) {
        let text = reason.to_string();
        let bytes = &text.as_bytes()[..text.len().min(BYTES - 1)];
        // The first byte is written last, so that a reader never sees a part of a reason.
        for (place, &byte) in TEXT.iter().zip(&[bytes, &[0]].concat()).rev() {
            place.store(byte, Ordering::Release);
        }
    }
}

#[cfg(feature = "agent")]
pub(super) use text::report;

#[cfg(feature = "agent")]
pub(super) fn report_listening(error: std::io::Error) {
    report(format_args!("it cannot open its socket under /tmp: {error}"));
}

#[cfg(feature = "agent")]
pub(super) fn report_spawning(error: std::io::Error) {
    report(format_args!("it cannot start a thread: {error}"));
}
