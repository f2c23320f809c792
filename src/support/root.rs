//! The files of another process, which may be in a container that we do not trust.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::Folder;

const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// What a process calls `/`.
pub(crate) struct Root(OwnedFd);

impl Root {
    pub(crate) fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(path.as_ref(), FOLDER, Mode::empty())?))
    }

    /// A link on the way leads where it does for that process, and so never out to our own files.
    pub(crate) fn folder(&self, path: impl AsRef<Path>) -> io::Result<Folder> {
        let path = path.as_ref();
        match rustix::fs::openat2(&self.0, path, FOLDER, Mode::empty(), ResolveFlags::IN_ROOT) {
            // Before Linux 5.6, or under a filter that is as old: then no link is followed at all.
            Err(Errno::NOSYS | Errno::PERM) => {
                let step = |from: OwnedFd, name| {
                    rustix::fs::openat(from, name, FOLDER | OFlags::NOFOLLOW, Mode::empty())
                };
                let mut names = path.iter().filter(|&name| name != "/" && name != "..");
                Ok(Folder(names.try_fold(self.0.try_clone()?, step)?))
            }
            opened => Ok(Folder(opened?)),
        }
    }
}

/// Fails unless it is process `pid` that listens at `path`.
pub(crate) fn connect_to(pid: u32, path: PathBuf) -> io::Result<UnixStream> {
    let door = UnixStream::connect(path)?;
    if super::peer(&door)?.pid as u32 != pid {
        return Err(io::Error::other("another process listens at its socket"));
    }
    Ok(door)
}
