//! Where a monitor finds a target: one socket for each process, in a private folder of its user.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::process::geteuid;

use crate::support::Folder;

/// Returns the folder of user `uid`, as a process of that user sees it.
pub(crate) fn user_folder(uid: u32) -> PathBuf {
    PathBuf::from(format!("/tmp/heaptop-{uid}"))
}

/// Names a process in a way that a reused pid does not, alike from inside and outside a container.
/// `proc` is its folder in `/proc`, and `inner_pid` the pid that it knows itself by.
pub(crate) fn socket_name(proc: &Path, inner_pid: u32) -> io::Result<String> {
    let namespace = fs::metadata(proc.join("ns/pid"))?.ino();
    let stat = fs::read(proc.join("stat"))?;
    // The command's name comes second and can hold anything, so count from its closing bracket.
    let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    let after_name = String::from_utf8_lossy(after_name);
    let started = after_name
        .split_whitespace()
        .nth(19)
        .ok_or(io::ErrorKind::InvalidData)?;
    Ok(format!("{namespace}-{inner_pid}-{started}"))
}

/// Holds an open folder that only its owner can enter.
pub(crate) struct PrivateFolder(Folder);

impl PrivateFolder {
    /// Messages call the folder `name`.
    pub(crate) fn check(folder: Folder, name: &Path, owner: u32) -> io::Result<Self> {
        let status = rustix::fs::fstat(&folder.0)?;
        if status.st_uid != owner || status.st_mode & 0o077 != 0 {
            let cause = format!("{} is not a private folder of user {owner}", name.display());
            return Err(io::Error::other(cause));
        }
        Ok(Self(folder))
    }

    /// Opens the folder of this process's user, first making it if it is missing.
    pub(super) fn own() -> io::Result<Self> {
        let user = geteuid().as_raw();
        let path = user_folder(geteuid().as_raw());
        match rustix::fs::mkdir(&path, Mode::RWXU) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => {}
            Err(error) => return Err(error.into()),
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Self::check(
            Folder(rustix::fs::open(&path, flags, Mode::empty())?),
            &path,
            user,
        )
    }

    pub(crate) fn entry(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.entry(name)
    }

    /// Removes the sockets that killed processes left. Only those of the pid namespace
    /// of `own_name` can be judged.
    pub(super) fn sweep(&self, own_name: &str) {
        let Ok(entries) = fs::read_dir(self.entry("")) else {
            return;
        };
        let own_namespace = own_name.split('-').next();
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let mut parts = name.split('-');
            let namespace = parts.next();
            let pid = parts.next().and_then(|pid| pid.parse().ok());
            let Some(pid) = pid.filter(|_| namespace == own_namespace && name != own_name) else {
                continue;
            };
            let gone = match socket_name(Path::new(&format!("/proc/{pid}")), pid) {
                Ok(current) => current != name,
                Err(error) => error.kind() == io::ErrorKind::NotFound,
            };
            if gone {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}
