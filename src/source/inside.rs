//! Acting among the files of a process, with no more rights than it has itself.

use std::fs::File;
use std::io;
use std::path::Path;

use rustix::fs::{Mode, OFlags, openat};

use rustix::process::{Gid, Uid, getegid, geteuid};
use rustix::thread::{set_thread_res_gid, set_thread_res_uid};

use super::Process;
use crate::ipc::rendezvous::{socket_name, user_folder};
use crate::support::Root;

impl Process {
    pub(super) fn root(&self) -> io::Result<Root> {
        Root::open(self.proc.join("root"))
    }

    /// Runs `work` as the process's user. So nothing that is planted there can turn root's rights
    /// against other files, and a process in a user namespace, to which root is nobody, knows us.
    pub(super) fn as_its_user<T: Send>(
        &self,
        work: impl FnOnce(&Root) -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let root = self.root()?;
        let user = Uid::from_raw(self.uid);
        let group = Gid::from_raw(self.gid);
        if !geteuid().is_root() || (user, group) == (geteuid(), getegid()) {
            return work(&root);
        }
        // The kernel keeps these for each thread, and this one ends with the work.
        let changed = || {
            set_thread_res_gid(None, group, None)?;
            set_thread_res_uid(None, user, None)?;
            work(&root)
        };
        std::thread::scope(|scope| scope.spawn(changed).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Returns the id that the process has for the user that we call `uid`. That differs in a user
    /// namespace.
    pub(super) fn inner_user(&self, uid: u32) -> Option<u32> {
        let map = self.read("uid_map");
        // Read from within the same namespace, the map is to the one above.
        if map.is_empty()
            || std::fs::read_link(self.proc.join("ns/user")).ok()
                == std::fs::read_link("/proc/self/ns/user").ok()
        {
            return Some(uid);
        }
        map.lines().find_map(|line| {
            let mut numbers = line
                .split_whitespace()
                .map(|number| number.parse::<u32>().ok());
            let inner = numbers.next()??;
            let outer = numbers.next()??;
            let count = numbers.next()??;
            uid.checked_sub(outer)
                .filter(|&offset| offset < count)
                .map(|offset| inner + offset)
        })
    }

    /// Returns the path of the socket as the process sees it, if a probe or an agent in it is
    /// listening.
    pub(super) fn socket(&self) -> Option<std::path::PathBuf> {
        let folder = user_folder(self.inner_user(self.uid)?);
        let name = socket_name(&self.proc, self.inner_pid).ok()?;
        self.root()
            .ok()?
            .folder(&folder)
            .ok()?
            .entry(&name)
            .symlink_metadata()
            .ok()
            .map(|_| folder.join(name))
    }

    /// Opens a file as the process would. It can be of any kind, and the call does not wait for it.
    pub(super) fn open_file(&self, path: &Path) -> io::Result<File> {
        self.as_its_user(|root| {
            let folder = root.folder(path.parent().unwrap_or(path))?;
            let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
            let name = path.file_name().unwrap_or_default();
            Ok(File::from(openat(&folder.0, name, flags, Mode::empty())?))
        })
    }
}
