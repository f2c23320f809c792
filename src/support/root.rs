//! The files of another process, which may be in a container that we do not trust.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::Folder;

const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Stands for the folder that a process calls `/`.
pub(crate) struct Root(OwnedFd);

impl Root {
    pub(crate) fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self(rustix::fs::open(
            path.as_ref(),
            FOLDER,
            Mode::empty(),
        )?))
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

/// Holds a socket's file open. A symbolic link is refused, since it would be followed among our own
/// files.
pub(crate) struct SocketFile(OwnedFd);

impl SocketFile {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let file = rustix::fs::open(
            path,
            OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            Mode::empty(),
        )?;
        let is_socket =
            FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode) == FileType::Socket;
        is_socket
            .then_some(Self(file))
            .ok_or_else(|| io::Error::other("what is in the place of its socket is none"))
    }

    /// It is good while this value lives.
    pub(crate) fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }

    /// Fails unless it is process `pid` that listens.
    pub(crate) fn connect_to(&self, pid: u32) -> io::Result<UnixStream> {
        let connection = UnixStream::connect(self.path())?;
        if super::peer(&connection)?.pid as u32 != pid {
            return Err(io::Error::other("another process listens at its socket"));
        }
        Ok(connection)
    }
}
