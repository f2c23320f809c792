//! A folder that is held open.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

/// A folder's entries are reached through its descriptor, so nobody can swap the folder after a
/// check, and socket paths stay short.
pub(crate) struct Folder(pub OwnedFd);

impl Folder {
    /// Returns a path to `name` that is valid while this value lives, on any thread that has the
    /// descriptor.
    pub(crate) fn entry(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc/thread-self/fd")
            .join(self.0.as_raw_fd().to_string())
            .join(name)
    }
}
