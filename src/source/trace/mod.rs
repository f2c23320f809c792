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

use std::time::Duration;

#[cfg(target_arch = "x86_64")]
use inject::Injector;
#[cfg(target_arch = "x86_64")]
pub(super) use stop::seccomp_filters;

use super::load::{Attempt, Loader, Refusal};
use super::preflight::Step;
use super::{Process, library};
use crate::error::Error;

/// An agent that has not listened within this time is started again, which does no harm.
const LISTEN_TIMEOUT: Duration = Duration::from_millis(250);
/// A library that is not there after this many attempts cannot be loaded.
const LOAD_ATTEMPTS: u32 = 3;

/// Says what the main thread was doing when it was stopped. In each case it holds none of the C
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

/// Says how a runtime's agent is started.
pub(super) struct Entry<'a> {
    /// These say what the agent will do in the process.
    pub steps: &'a [Step],
    /// The agent reports these failures only when it has been injected.
    pub own_faults: &'a [&'a str],
    /// The function of the agent that the main thread calls.
    pub function: &'a str,
    /// Gives that function's argument, or `None` if it must not be called during this activity.
    pub argument: &'a (dyn Fn(Activity) -> Option<u64> + Sync),
}

/// Loads the agent by having the main thread call it.
pub(super) struct ByPtrace<'a> {
    entry: Entry<'a>,
    injector: Option<Injector>,
    attempts: u32,
}

impl<'a> ByPtrace<'a> {
    pub(super) fn new(entry: Entry<'a>) -> Self {
        Self {
            entry,
            injector: None,
            attempts: 0,
        }
    }
}

impl Loader for ByPtrace<'_> {
    fn steps(&self, _: &Process) -> Vec<Step> {
        [self.entry.steps, &[Step::Injection]].concat()
    }

    fn load(&mut self, process: &Process) -> Result<Attempt, Refusal> {
        if self.attempts >= LOAD_ATTEMPTS && !library::is_loaded(process) {
            return Err(Refusal::Final(Error::new(
                format!("process {} could not load the agent's library", process.pid),
                "Its sandbox must let it read the file. If its glibc is older than heaptop's, use the release build of heaptop.",
            )));
        }
        self.attempts += 1;
        let injector = match &self.injector {
            Some(injector) => injector,
            None => self.injector.insert(Injector::prepare(process)?),
        };
        Ok(Attempt::Made {
            timeout: LISTEN_TIMEOUT,
            pause: Some(injector.inject(&self.entry)?),
        })
    }

    fn is_own_fault(&self, failure: &str) -> bool {
        self.entry.own_faults.contains(&failure)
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
enum Injector {}

#[cfg(not(target_arch = "x86_64"))]
impl Injector {
    fn prepare(process: &Process) -> Result<Self, Refusal> {
        let cause = format!("process {} is not for x86-64", process.pid);
        Err(Refusal::Unavailable(Error::new(cause, super::RUN_INSTEAD)))
    }

    fn inject(&self, _: &Entry) -> Result<Duration, Refusal> {
        match *self {}
    }
}

/// Another heaptop traces a process only for a moment. Returns the pid of a tracer that stays.
#[cfg(target_arch = "x86_64")]
fn wait_until_untraced(process: &Process) -> Option<i32> {
    use std::time::Instant;

    let deadline = Instant::now() + Duration::from_millis(200);
    loop {
        let tracer = Some(process.status()?.tracerpid).filter(|&tracer| tracer != 0)?;
        if Instant::now() > deadline || process.exits_within(Duration::from_millis(1)) {
            return Some(tracer);
        }
    }
}
