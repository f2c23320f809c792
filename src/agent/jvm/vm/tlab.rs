//! A thread's allocation buffer, and what it has allocated in all.

use std::ops::Range;

use super::Jni;
use super::structs::{read, tlab_fields};

/// How many bytes before a thread's JNI environment each word lies.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::agent) struct Tlab {
    /// The bytes in earlier buffers and outside any.
    earlier: usize,
    start: usize,
    top: usize,
    end: usize,
}

impl Tlab {
    /// `thread` is a thread's structure, up to its JNI environment.
    pub(super) fn within(thread: &Range<usize>) -> Option<Self> {
        let [earlier, start, top, end] =
            tlab_fields()?.map(|at| thread.len().checked_sub(at).filter(|&offset| offset >= 8));
        Some(Self {
            earlier: earlier?,
            start: start?,
            top: top?,
            end: end?,
        })
    }

    pub(in crate::agent) fn is_held(self, jni: Jni) -> bool {
        word(jni, self.top) != 0
    }

    /// A collection can take the TLAB back while this reads it. The result is then too high or too
    /// low by the size of one TLAB at most.
    pub(in crate::agent) fn allocated(self, jni: Jni) -> u64 {
        word(jni, self.earlier).saturating_add(bytes_between(jni, self.start, self.top))
    }

    /// Returns how many bytes still fit in the TLAB.
    pub(in crate::agent) fn free(self, jni: Jni) -> u64 {
        bytes_between(jni, self.top, self.end)
    }
}

/// The collector clears the pointers of a TLAB one by one, so either of them can be null.
fn bytes_between(jni: Jni, low: usize, high: usize) -> u64 {
    match word(jni, low) {
        0 => 0,
        address => word(jni, high).saturating_sub(address),
    }
}

fn word(jni: Jni, before_env: usize) -> u64 {
    // SAFETY: HotSpot's own table has an aligned word there, within this thread's structure.
    unsafe { read(jni.address() - before_env) }
}
