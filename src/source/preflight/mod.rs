//! Finds what would make an attach harm a process, before the process is touched.
//!
//! A runtime aborts when it cannot start a thread or open a descriptor for an attach, and a seccomp
//! filter can kill it for one system call. A program that leaks is the likeliest to be at a limit.

#[cfg(target_arch = "x86_64")]
mod bpf;
#[cfg(target_arch = "x86_64")]
mod calls;
mod limits;
#[cfg(target_arch = "x86_64")]
mod seccomp;
#[cfg(target_arch = "x86_64")]
mod trial;

use std::io;
use std::path::Path;

use rustix::fs::{Access, AtFlags};

use super::Process;
use crate::error::{Error, Result};
use crate::ipc::rendezvous::user_folder;

/// A step runs in the target for heaptop, and needs the target's resources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// The agent of any runtime starts, with its threads and sockets.
    Agent,
    /// CPython's agent counts every block.
    ExactCounting,
    /// The main thread runs the code that ptrace has injected.
    Injection,
    /// HotSpot starts its attach listener.
    JvmListener,
    /// That listener serves one command.
    JvmCommand,
    /// Node starts its inspector.
    NodeInspector,
    /// Node starts the threads that write trace events, for V8's object stats.
    NodeTracing,
}

/// Refuses, with the cause and a remedy, unless the process can take all of these steps.
pub(super) fn check(process: &Process, steps: &[Step]) -> Result<()> {
    limits::check(process, steps)?;
    if steps.contains(&Step::Agent) {
        check_folders(process)?;
    }
    #[cfg(target_arch = "x86_64")]
    seccomp::check(process, steps)?;
    #[cfg(not(target_arch = "x86_64"))]
    if process
        .status()
        .is_some_and(|status| status.seccomp > Some(0))
    {
        let cause = format!("process {} has a seccomp filter", process.pid);
        return Err(Error::new(
            cause,
            "heaptop can judge such filters only on x86-64.",
        ));
    }
    Ok(())
}

/// The agent makes its socket in a folder under `/tmp`, and one for each monitor under `TMPDIR`.
fn check_folders(process: &Process) -> Result<()> {
    let environment = process.read("environ");
    let temporary = environment
        .split('\0')
        .find_map(|entry| entry.strip_prefix("TMPDIR="));
    let temporary = temporary
        .filter(|path| path.starts_with('/'))
        .unwrap_or("/tmp");
    let own = user_folder(process.inner_user(process.uid).unwrap_or(process.uid));
    let writable = |path: &Path| {
        process.as_its_user(|root| {
            let access = Access::WRITE_OK | Access::EXEC_OK;
            let folder = root.folder(path)?;
            match rustix::fs::accessat(&folder.0, ".", access, AtFlags::EACCESS) {
                // Before Linux 5.8 the question cannot be asked for another user.
                Err(rustix::io::Errno::NOSYS) => Ok(()),
                answer => Ok(answer?),
            }
        })
    };
    let sockets = match writable(&own) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            (Path::new("/tmp"), writable(Path::new("/tmp")))
        }
        answer => (own.as_path(), answer),
    };
    for (path, answer) in [
        sockets,
        (Path::new(temporary), writable(Path::new(temporary))),
    ] {
        if let Err(error) = answer {
            let pid = process.pid;
            let path = path.display();
            return Err(Error::new(
                format!(
                    "process {pid} cannot write to {path}, where the agent makes its socket: {error}"
                ),
                "Give it a writable /tmp, for example with PrivateTmp=yes or a tmpfs.",
            ));
        }
    }
    Ok(())
}
