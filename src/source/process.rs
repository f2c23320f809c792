//! What `/proc` tells of a process. Nothing here touches it.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs::process::Status;
use procfs::{FromRead, ProcError};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, geteuid, pidfd_open, pidfd_send_signal};

use crate::error::{Error, Explain, Result};

/// How long a process can take from closing its files and sockets to its end.
pub(super) const EXITING: Duration = Duration::from_millis(500);

pub(super) struct Process {
    pub pid: u32,
    /// The pid that it knows itself by, which differs in a container.
    pub inner_pid: u32,
    pub parent: u32,
    pub uid: u32,
    pub gid: u32,
    /// The kernel's short name for it.
    pub command: String,
    /// Its folder in `/proc`.
    pub proc: PathBuf,
    /// Opened before anything is checked, so that a signal cannot reach a reuser of the pid.
    handle: OwnedFd,
}

impl Process {
    pub(super) fn open(pid: u32) -> Result<Self> {
        let missing = || {
            Error::new(
                format!("no process has pid {pid}"),
                "`heaptop ps` lists those that can be watched.",
            )
        };
        let proc = PathBuf::from(format!("/proc/{pid}"));
        let raw_pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or_else(missing)?;
        let handle = pidfd_open(raw_pid, PidfdFlags::empty());
        let status = read_status(&proc).map_err(|_| missing())?;
        if status.tgid as u32 != pid {
            let cause = format!("{pid} is a thread of process {}", status.tgid);
            return Err(Error::new(cause, "Give the pid of the process."));
        }
        Ok(Self {
            pid,
            inner_pid: status
                .nspid
                .and_then(|pids| pids.last().copied())
                .map_or(pid, |it| it as u32),
            parent: status.ppid as u32,
            uid: status.euid,
            gid: status.egid,
            command: status.name,
            proc,
            handle: handle.explain(
                format!("cannot open process {pid}"),
                "heaptop needs Linux 5.3 or later.",
            )?,
        })
    }

    /// Another handle on the same process, even if its pid has gone to another.
    pub(super) fn again(&self) -> Result<Self> {
        let handle = self
            .handle
            .try_clone()
            .explain("cannot open a process", "Raise the limit on open files.")?;
        Ok(Self { command: self.command.clone(), proc: self.proc.clone(), handle, ..*self })
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::open(entry.file_name().to_str()?.parse().ok()?).ok())
    }

    pub(super) fn check_access(&self) -> Result<()> {
        let (pid, uid) = (self.pid, self.uid);
        match fs::read_link(self.proc.join("root")) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(Error::new(
                format!("no permission to look into process {pid}, which belongs to user {uid}"),
                match geteuid().as_raw() {
                    0 => "Run heaptop as that user, or give it the SYS_PTRACE capability.",
                    own if own == uid => "It has privileges that you lack: run heaptop with sudo.",
                    _ => "Run heaptop as that user, or with sudo.",
                },
            )),
            _ if self.exits_within(Duration::ZERO) => Err(self.exited()),
            _ => Ok(()),
        }
    }

    pub(super) fn check_running(&self) -> Result<()> {
        let status = read_status(&self.proc).map_err(|_| self.exited())?;
        if status.state.starts_with(['T', 't']) {
            let remedy =
                format!("Let it go on, with `kill -CONT {}` or in its debugger.", self.pid);
            return Err(Error::new(format!("process {} is stopped", self.pid), remedy));
        }
        Ok(())
    }

    pub(super) fn exited(&self) -> Error {
        Error::new(format!("process {} has exited", self.pid), "`heaptop ps` lists those that run.")
    }

    pub(super) fn exits_within(&self, time: Duration) -> bool {
        let timeout = Timespec::try_from(time).unwrap_or_default();
        poll(&mut [PollFd::new(&self.handle, PollFlags::IN)], Some(&timeout)) == Ok(1)
    }

    pub(super) fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(pidfd_send_signal(&self.handle, signal)?)
    }

    pub(super) fn catches(&self, signal: Signal) -> bool {
        self.caught_signals() >> (signal.as_raw() - 1) & 1 == 1
    }

    /// As a mask.
    pub(super) fn caught_signals(&self) -> u64 {
        read_status(&self.proc).map_or(0, |status| status.sigcgt)
    }

    /// The kernel keeps the first 15 bytes of a thread's name.
    pub(super) fn has_thread(&self, name: &str) -> bool {
        let mut threads = fs::read_dir(self.proc.join("task")).into_iter().flatten().flatten();
        threads.any(|thread| {
            fs::read(thread.path().join("comm"))
                .is_ok_and(|comm| comm.trim_ascii() == name.as_bytes())
        })
    }

    /// A file of its folder in `/proc`; empty if it cannot be read.
    pub(super) fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.proc.join(file)).unwrap_or_default()).into_owned()
    }

    pub(super) fn resident_bytes(&self) -> Option<u64> {
        let pages: u64 = self.read("statm").split(' ').nth(1)?.parse().ok()?;
        Some(pages * procfs::page_size()).filter(|&bytes| bytes > 0)
    }

    /// The tightest memory limit of its cgroup and those above it.
    pub(super) fn memory_limit(&self) -> Option<u64> {
        let groups = self.read("cgroup");
        let limits = groups.lines().filter_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            let (mount, file) = match controllers {
                "" => ("/sys/fs/cgroup", "memory.max"),
                "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
                _ => return None,
            };
            let limit =
                |group: &Path| fs::read_to_string(format!("{mount}{}/{file}", group.display()));
            let limits = Path::new(group).ancestors().filter_map(|group| limit(group).ok());
            limits.filter_map(|text| text.trim().parse::<u64>().ok()).min()
        });
        // Version 1 writes "no limit" as a huge number.
        limits.min().filter(|&bytes| bytes < 1 << 60)
    }
}

fn read_status(proc: &Path) -> Result<Status, ProcError> {
    // The name in it can be any bytes.
    Status::from_read(String::from_utf8_lossy(&fs::read(proc.join("status"))?).as_bytes())
}
