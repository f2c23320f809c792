//! Has the main thread load the agent and call it, at a moment when it holds none of the C library's
//! locks. One change of its registers does that. What is written before is where nothing looks, so
//! heaptop can be killed at any step.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant, SystemTime};

use libc::user_regs_struct;

use super::stop::{Miss, Stopped, visit_thread};
use super::stub::{self, Frame, RED_ZONE};
use super::{Activity, Entry, not_permitted, resume, wait_until_untraced};
use crate::error::{Error, Explain};
use crate::source::image::Images;
use crate::source::library::Library;
use crate::source::load::Refusal;
use crate::source::{Process, RUN_INSTEAD};

/// heaptop waits this long for the main thread to come to a safe point.
const SAFE_POINT_TIMEOUT: Duration = Duration::from_secs(3);
/// The main thread waits this long for the library to be loaded, and then goes on without it.
const LOAD_TIMEOUT: Duration = Duration::from_millis(50);
/// A program that has only just been executed has no C library, until its loader has had this long.
const LINKING_TIME: Duration = Duration::from_millis(200);
const POLL_INTERVAL: Duration = Duration::from_micros(200);
/// The stub blocks every signal but the two that glibc needs for `setuid` and for cancelling.
const STUB_MASK: u64 = !(0b11 << 31);
/// The kernel leaves one of these in `rax` for a call that it would make again.
const RESTART: [i64; 3] = [-512, -513, -514];
const RESTART_WITH_TIME_LEFT: i64 = -516;

/// Holds the agent's file, ready for one process to load. Dropping this removes the file.
pub(in crate::source) struct Injector {
    process: Process,
    library: Library,
    /// The addresses of [`stub::IMPORTS`] in the process.
    imports: Vec<u64>,
    /// The stub's code is written to this address.
    place: u64,
}

impl Injector {
    /// This only reads the process.
    pub(in crate::source) fn prepare(process: &Process) -> Result<Self, Refusal> {
        let pid = process.pid;
        let unavailable = |what: &str, remedy| {
            Refusal::Unavailable(Error::new(format!("process {pid} {what}"), remedy))
        };
        check_state(process)?;
        let open = || Images::open(process).map_err(|error| refusal(process, error));
        let mut images = open()?;
        if images.libc_symbol(stub::IMPORTS[0]).is_none() {
            std::thread::sleep(LINKING_TIME);
            images = open()?;
        }
        let imports = stub::IMPORTS.iter().map(|name| images.libc_symbol(name));
        let Some(imports) = imports.collect() else {
            let remedy = "Use a build of the runtime that can load extension modules.";
            return Err(unavailable(
                "is linked statically, and cannot load the agent",
                remedy,
            ));
        };
        let Some(padding) = images.padding(stub::MAX_BYTES) else {
            return Err(unavailable(
                "has no room for the code that loads the agent",
                RUN_INSTEAD,
            ));
        };
        let library = Library::for_process(process).explain(
            format_args!("process {pid} has no safe place for the agent"),
            "Give it a /tmp that is sticky and allows execution.",
        )?;
        Ok(Self {
            process: process.again()?,
            library,
            imports,
            place: padding.start,
        })
    }

    /// Returns for how long the main thread was kept from its work. The agent may not have started:
    /// the runtime may not be ready, or the library may still be loading. It can then be repeated.
    pub(in crate::source) fn inject(&self, entry: &Entry) -> Result<Duration, Refusal> {
        let process = &self.process;
        let pid = self.process.pid;
        let code = stub::loader(
            &self.imports,
            entry.function,
            self.library.path.as_os_str().as_bytes(),
        );
        let caught = process.caught_signals();
        let divert = |stopped: &Stopped, images: &Images| {
            let began = Instant::now();
            let mask = stopped.tracee.signal_mask()?;
            // In a signal handler, which blocks its signal, the thread may have interrupted anything.
            let activity = activity(stopped, images, mask & caught != 0);
            let is_in_stub = is_stub_mask(mask);
            let Some(argument) = activity.filter(|_| !is_in_stub).and_then(entry.argument) else {
                return Ok(None);
            };
            Ok(self
                .divert(stopped, &code, mask, argument)?
                .then_some(began))
        };
        let deadline = Instant::now() + SAFE_POINT_TIMEOUT;
        let began =
            visit_thread(process, pid, deadline, divert).map_err(|miss| self.explain(miss))?;
        // The stub's last act is to put the thread's signal mask back.
        while process
            .status()
            .is_some_and(|status| is_stub_mask(status.sigblk))
            && began.elapsed() < SAFE_POINT_TIMEOUT
            && !process.exits_within(POLL_INTERVAL)
        {}
        Ok(began.elapsed())
    }

    /// Returns whether the thread is on its way through the stub.
    fn divert(
        &self,
        stopped: &Stopped,
        code: &[u64],
        mask: u64,
        argument: u64,
    ) -> io::Result<bool> {
        let tracee = &stopped.tracee;
        let now = stopped.registers;
        let restarts = restarts(&now);
        let rax = match now.rax as i64 {
            _ if !restarts => now.rax,
            RESTART_WITH_TIME_LEFT => libc::SYS_restart_syscall as u64,
            _ => now.orig_rax,
        };
        // The `syscall` instruction has two bytes.
        let resume = now.rip - 2 * u64::from(restarts);
        let deadline = SystemTime::now() + LOAD_TIMEOUT;
        let frame = Frame {
            mask,
            restarts,
            argument,
            deadline,
            resume,
        }
        .words();
        let rsp = now.rsp - RED_ZONE - size_of_val(&frame) as u64;
        // The stack may end just there.
        if tracee.write(rsp, &frame).is_err() {
            return Ok(false);
        }
        tracee.write(self.place, code)?;
        tracee.set_registers(&user_regs_struct {
            rip: self.place,
            rsp,
            rax,
            orig_rax: u64::MAX,
            ..now
        })?;
        tracee.set_signal_mask(STUB_MASK)?;
        Ok(true)
    }

    fn explain(&self, miss: Miss) -> Refusal {
        let thread = format!("the main thread of process {}", self.process.pid);
        if let Err(refusal) = check_state(&self.process) {
            return refusal;
        }
        Refusal::Final(match miss {
            Miss::Failed(error) => return refusal(&self.process, error),
            Miss::Blocked(call) => Error::new(
                format!("{thread} is blocked in {call}"),
                format!("Try again once that has returned. {RUN_INSTEAD}"),
            ),
            Miss::TimedOut => Error::new(
                format!("{thread} never came to a point where it is safe to interrupt"),
                format!("It may be in a long synchronous call: try again. {RUN_INSTEAD}"),
            ),
        })
    }
}

impl Drop for Injector {
    fn drop(&mut self) {
        self.library.remove();
    }
}

fn check_state(process: &Process) -> Result<(), Refusal> {
    let pid = process.pid;
    let tracer = wait_until_untraced(process);
    process.check_running()?;
    if let Some(tracer) = tracer {
        let cause = format!("process {pid} is being traced by process {tracer}");
        return Err(Refusal::Unavailable(Error::new(
            cause,
            "Detach that debugger or tracer first.",
        )));
    }
    if process
        .status_field("x86_Thread_features")
        .is_some_and(|list| list.contains("shstk"))
    {
        let cause = format!("process {pid} runs with a shadow stack");
        return Err(Refusal::Unavailable(Error::new(cause, RUN_INSTEAD)));
    }
    Ok(())
}

fn refusal(process: &Process, error: io::Error) -> Refusal {
    if error.kind() == io::ErrorKind::PermissionDenied {
        return Refusal::Unavailable(not_permitted(process.pid));
    }
    let cause = format!("cannot trace process {}: {error}", process.pid);
    Refusal::Final(Error::new(cause, "Try again in a moment."))
}

/// The kernel leaves `SIGKILL` and `SIGSTOP` out of every mask.
fn is_stub_mask(mask: u64) -> bool {
    mask == STUB_MASK & !(1 << (libc::SIGKILL - 1) | 1 << (libc::SIGSTOP - 1))
}

fn restarts(registers: &user_regs_struct) -> bool {
    let result = registers.rax as i64;
    registers.orig_rax as i64 >= 0
        && (RESTART.contains(&result) || result == RESTART_WITH_TIME_LEFT)
}

/// Returns `None` where the thread may hold a lock of the C library.
fn activity(stopped: &Stopped, images: &Images, may_be_in_handler: bool) -> Option<Activity> {
    const DELICATE: [&str; 8] = [
        "libc.",
        "libc-",
        "ld-",
        "libdl",
        "libpthread",
        "libgcc_s",
        "libnss_",
        "agent-",
    ];
    let registers = &stopped.registers;
    // The stack of a coroutine or a signal handler may be too small.
    if images.mapping_at(registers.rsp)?.path != "[stack]" {
        return None;
    }
    if stopped.is_in_event_loop {
        return Some(Activity::EventLoop);
    }
    if restarts(registers) || resume::has_failed_with_eintr(registers) {
        return is_plain_wait(registers).then_some(Activity::Blocked);
    }
    let code = images
        .mapping_at(registers.rip)
        .filter(|_| !may_be_in_handler)?;
    let name = code.file_name();
    if code.path.is_empty() || code.path.starts_with("[anon:") {
        return Some(Activity::CompiledCode);
    }
    let is_delicate =
        name.contains("alloc") || DELICATE.iter().any(|start| name.starts_with(start));
    (code.path.starts_with('/') && !is_delicate).then_some(Activity::NativeCode)
}

/// Returns whether the system call is neither within `fork` or `malloc`, nor a wait for one of the
/// C library's own locks.
fn is_plain_wait(registers: &user_regs_struct) -> bool {
    match registers.orig_rax as i64 {
        libc::SYS_clone | libc::SYS_clone3 | libc::SYS_fork | libc::SYS_vfork => false,
        libc::SYS_mmap | libc::SYS_munmap | libc::SYS_mremap | libc::SYS_brk => false,
        libc::SYS_mprotect | libc::SYS_madvise | libc::SYS_execve => false,
        libc::SYS_futex => {
            let is_wait = registers.rsi as i32 & !libc::FUTEX_PRIVATE_FLAG == libc::FUTEX_WAIT;
            !(is_wait && registers.rdx as u32 == 2)
        }
        _ => true,
    }
}
