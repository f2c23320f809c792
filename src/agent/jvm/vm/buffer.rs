//! A thread's allocation buffer, and what it has allocated in all.

use std::ops::Range;

use super::Jni;
use super::structs::{buffer_fields, read};

/// How many bytes before a thread's JNI environment each word lies.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::agent) struct Buffer {
    /// The bytes in earlier buffers and outside any.
    earlier: usize,
    start: usize,
    top: usize,
}

impl Buffer {
    /// `thread` is a thread's structure, up to its JNI environment.
    pub(super) fn within(thread: &Range<usize>) -> Option<Self> {
        let [earlier, start, top] =
            buffer_fields()?.map(|at| thread.len().checked_sub(at).filter(|&it| it >= 8));
        Some(Self { earlier: earlier?, start: start?, top: top? })
    }

    pub(in crate::agent) fn is_held(self, jni: Jni) -> bool {
        word(jni, self.top) != 0
    }

    /// It can be wrong if a collection takes the buffer back meanwhile.
    pub(in crate::agent) fn allocated(self, jni: Jni) -> u64 {
        let in_buffer = word(jni, self.top).saturating_sub(word(jni, self.start));
        word(jni, self.earlier).saturating_add(in_buffer)
    }
}

fn word(jni: Jni, before_env: usize) -> u64 {
    // SAFETY: HotSpot's own table has an aligned word there, within this thread's structure.
    unsafe { read(jni.address() - before_env) }
}
