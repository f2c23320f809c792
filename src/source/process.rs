//! What `/proc` tells of a process. Nothing here touches it.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs::process::Status;
use procfs::{FromRead, ProcError};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{
    Pid, PidfdFlags, PidfdGetfdFlags, Signal, geteuid, pidfd_getfd, pidfd_open, pidfd_send_signal,
};

use crate::error::{Error, Explain, Result};

/// A process can take this long from closing its files and sockets to its end.
pub(super) const EXITING: Duration = Duration::from_millis(500);

const TRACING_STOP: Duration = Duration::from_millis(100);

pub(super) struct Process {
    pub pid: u32,
    /// The process knows itself by this pid, which differs in a container.
    pub inner_pid: u32,
    pub parent: u32,
    pub uid: u32,
    pub gid: u32,
    /// The kernel's short name for it.
    pub command: String,
    /// Its folder in `/proc`.
    pub proc: PathBuf,
    /// The pidfd is opened before anything is checked, so that a signal cannot reach another
    /// process that reuses the pid.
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
        let raw_pid = i32::try_from(pid)
            .ok()
            .and_then(Pid::from_raw)
            .ok_or_else(missing)?;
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
                .map_or(pid, |inner| inner as u32),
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

    /// Returns another handle on the same process, even if its pid has gone to another.
    pub(super) fn again(&self) -> Result<Self> {
        let handle = self
            .handle
            .try_clone()
            .explain("cannot open a process", "Raise the limit on open files.")?;
        Ok(Self {
            command: self.command.clone(),
            proc: self.proc.clone(),
            handle,
            ..*self
        })
    }

    pub(super) fn pids() -> impl Iterator<Item = u32> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        Self::pids().filter_map(|pid| Self::open(pid).ok())
    }

    pub(super) fn check_access(&self) -> Result<()> {
        let pid = self.pid;
        let uid = self.uid;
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
        // Another heaptop holds a thread in a tracing stop for a moment, and a debugger for long.
        let stays_held = || {
            !self.exits_within(TRACING_STOP)
                && self
                    .status()
                    .is_some_and(|status| status.state.starts_with('t'))
        };
        if status.state.starts_with('T') || (status.state.starts_with('t') && stays_held()) {
            let remedy = format!(
                "Let it go on, with `kill -CONT {}` or in its debugger.",
                self.pid
            );
            return Err(Error::new(
                format!("process {} is stopped", self.pid),
                remedy,
            ));
        }
        Ok(())
    }

    pub(super) fn exited(&self) -> Error {
        Error::new(
            format!("process {} has exited", self.pid),
            "`heaptop ps` lists those that run.",
        )
    }

    pub(super) fn exits_within(&self, time: Duration) -> bool {
        let timeout = Timespec::try_from(time).unwrap_or_default();
        poll(
            &mut [PollFd::new(&self.handle, PollFlags::IN)],
            Some(&timeout),
        ) == Ok(1)
    }

    pub(super) fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(pidfd_send_signal(&self.handle, signal)?)
    }

    pub(super) fn catches(&self, signal: Signal) -> bool {
        self.catches_number(signal.as_raw())
    }

    pub(super) fn catches_number(&self, signal: i32) -> bool {
        self.caught_signals() >> (signal - 1) & 1 == 1
    }

    /// Returns the signals that the process handles, as a mask.
    pub(super) fn caught_signals(&self) -> u64 {
        read_status(&self.proc).map_or(0, |status| status.sigcgt)
    }

    /// The kernel keeps the first 15 bytes of a thread's name.
    pub(super) fn has_thread(&self, name: &str) -> bool {
        self.threads()
            .into_iter()
            .any(|thread| self.read(&format!("task/{thread}/comm")).trim() == name)
    }

    /// Returns whether its main thread sleeps in `epoll_wait`. This needs no permission to trace.
    pub(super) fn waits_for_events(&self) -> bool {
        let function = self.read("wchan");
        function.contains("ep_poll") || function.contains("epoll")
    }

    /// Reads a file of the process's folder in `/proc`. The result is empty if the file cannot be
    /// read.
    pub(super) fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.proc.join(file)).unwrap_or_default()).into_owned()
    }

    pub(super) fn resident_bytes(&self) -> Option<u64> {
        let pages: u64 = self.read("statm").split(' ').nth(1)?.parse().ok()?;
        Some(pages * procfs::page_size()).filter(|&bytes| bytes > 0)
    }

    pub(super) fn status(&self) -> Option<Status> {
        read_status(&self.proc).ok()
    }

    pub(super) fn thread_status(&self, thread: u32) -> Option<Status> {
        read_status(&self.proc.join(format!("task/{thread}"))).ok()
    }

    /// Reads a line of its status that `procfs` does not know.
    pub(super) fn status_field(&self, name: &str) -> Option<String> {
        field(&self.read("status"), name).map(str::to_owned)
    }

    /// Returns the ids of its threads, the main one first.
    pub(super) fn threads(&self) -> Vec<u32> {
        let entries = fs::read_dir(self.proc.join("task"))
            .into_iter()
            .flatten()
            .flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect()
    }

    /// This needs Linux 5.6, and the permission to trace the process.
    pub(super) fn copy_of_descriptor(&self, descriptor: i32) -> Option<OwnedFd> {
        pidfd_getfd(&self.handle, descriptor, PidfdGetfdFlags::empty()).ok()
    }
}

/// Finds the value of a line of the form `name: value`.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
        .map(str::trim)
}

fn read_status(proc: &Path) -> Result<Status, ProcError> {
    // The process's name in this file can be any bytes.
    Status::from_read(String::from_utf8_lossy(&fs::read(proc.join("status"))?).as_bytes())
}
