//! Says why an agent did not start. The agent has no socket to tell that by, so the monitor reads
//! the text from the target's memory.

/// The library exports the text by this name. The text ends in a zero.
pub(crate) const SYMBOL: &str = "heaptop_failure";
pub(crate) const BYTES: usize = 512;

#[cfg(any(feature = "agent", test))]
pub(super) use text::report;

#[cfg(any(feature = "agent", test))]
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
