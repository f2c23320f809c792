//! Everything that heaptop does by ptrace: it loads the agent into CPython and Node, and reads
//! seccomp filters. Stopping a thread interrupts its system call, so a thread is stopped only in a
//! call that can go on as if nothing had happened.
//!
//! The registers and the code are those of x86-64. Elsewhere ptrace counts as not permitted.

#[cfg(target_arch = "x86_64")]
mod caller;
#[cfg(target_arch = "x86_64")]
mod inject;
#[cfg(target_arch = "x86_64")]
mod resume;
#[cfg(target_arch = "x86_64")]
mod stop;
#[cfg(target_arch = "x86_64")]
mod stub;
#[cfg(target_arch = "x86_64")]
mod tracee;
#[cfg(target_arch = "x86_64")]
mod waits;

#[cfg(target_arch = "x86_64")]
pub(super) use {inject::Injector, stop::seccomp_filters};

use super::Process;
use crate::error::Error;

/// What the main thread was doing when it was stopped. In each case it holds none of the C
/// library's locks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activity {
    /// It waits for events in the runtime's own event loop.
    EventLoop,
    /// It waits in another system call.
    Blocked,
    /// It runs the code of the executable or of a library.
    NativeCode,
    /// It runs code that a JIT compiler made.
    CompiledCode,
}

/// How a runtime's agent is started.
pub(super) struct Entry<'a> {
    /// The function of the agent that the main thread calls.
    pub function: &'a str,
    /// Gives that function's argument, or `None` if it must not be called during this activity.
    pub argument: &'a (dyn Fn(Activity) -> Option<u64> + Sync),
}

/// Why the agent was not injected.
pub(super) enum Refusal {
    /// ptrace cannot be used on this process. Another way in may work.
    Unavailable(Error),
    /// Any way in would fail or do harm.
    Final(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unavailable(error) | Refusal::Final(error) => error,
        }
    }
}

pub(super) fn not_permitted(pid: u32) -> Error {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let remedy = match scope.trim() {
        "3" => {
            "Yama's ptrace_scope is 3, which forbids all tracing: start the program with `heaptop run`."
        }
        "1" | "2" => {
            "Yama restricts tracing: run heaptop with sudo, in a container with SYS_PTRACE, or use `heaptop run`."
        }
        _ => {
            "Run heaptop as root, in a container with SYS_PTRACE, or start the program with `heaptop run`."
        }
    };
    Error::new(
        format!("no permission to trace process {pid}, which loading the agent needs"),
        remedy,
    )
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) enum Injector {}

#[cfg(not(target_arch = "x86_64"))]
impl Injector {
    pub(super) fn prepare(process: &Process) -> Result<Self, Refusal> {
        let cause = format!("process {} is not for x86-64", process.pid);
        Err(Refusal::Unavailable(Error::new(cause, super::RUN_INSTEAD)))
    }

    pub(super) fn inject(&self, _: &Entry) -> Result<std::time::Duration, Refusal> {
        match *self {}
    }

    pub(super) fn failure(&self) -> Option<Error> {
        match *self {}
    }
}

/// Another heaptop traces a process only for a moment. Returns the pid of a tracer that stays.
#[cfg(target_arch = "x86_64")]
fn wait_until_untraced(process: &Process) -> Option<i32> {
    use std::time::{Duration, Instant};

    let deadline = Instant::now() + Duration::from_millis(200);
    loop {
        let tracer = Some(process.status()?.tracerpid).filter(|&tracer| tracer != 0)?;
        if Instant::now() > deadline || process.exits_within(Duration::from_millis(1)) {
            return Some(tracer);
        }
    }
}
