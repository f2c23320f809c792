//! Has the main thread call `dlopen`, at a moment at which it holds none of the C library's locks.
//! One change of its registers does it. What is written before that is where nothing looks.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use libc::user_regs_struct;

use super::build::{Build, not_permitted};
use super::stub::{self, Frame, RED_ZONE};
use super::tracee::Tracee;
use super::{LOOKS, PATIENCE, Process};
use crate::error::{Error, Explain, Result};
use crate::source::RUN_INSTEAD;
use crate::source::library::Library;
use crate::source::maps::Mapping;

const WAIT_FOR_AGENT: Duration = Duration::from_millis(500);

/// What the kernel leaves in `rax` for a call that it would make again.
const RESTART: [i64; 3] = [-512, -513, -514];
const RESTART_WITH_TIME_LEFT: i64 = -516;

/// Returns once the agent listens, or has had the time to.
pub(super) fn load_agent(process: &Process, build: &Build, exact: bool) -> Result<()> {
    let pid = process.pid;
    check_state(process)?;
    let is_libc = |it: &Mapping| {
        ["libc.so", "libc-2", "libdl.so", "libdl-2"]
            .iter()
            .any(|name| it.file_name().starts_with(name))
    };
    let find = |name| build.images(is_libc).find_map(|image| image.symbol(name));
    let [Some(errno), Some(dlopen), Some(dlsym)] =
        ["__errno_location", "dlopen", "dlsym"].map(find)
    else {
        return Err(Error::new(
            format!("process {pid} is linked statically, and cannot load the agent"),
            "Use a build of Python that can load extension modules.",
        ));
    };
    let library = Library::for_process(process).explain(
        format_args!("process {pid} has no safe place for the agent"),
        "Give it a /tmp that is sticky and allows execution.",
    )?;
    let code = stub::words([errno, dlopen, dlsym], library.path.as_os_str().as_bytes());
    // The executable and its first libraries are never unloaded.
    let executable = process.executable().unwrap_or_default();
    let stays = |it: &Mapping| {
        let is_system = ["libm.so", "libm-2", "ld-", "libpython"]
            .iter()
            .any(|name| it.file_name().starts_with(name));
        it.path == executable || is_libc(it) || is_system
    };
    let mut paddings = build.images(stays).filter_map(|image| image.padding());
    let place = paddings
        .find(|it| it.end.saturating_sub(it.start) >= code.len() as u64 * 8)
        .ok_or_else(|| {
            Error::new(
                format!("process {pid} has no room for the code that loads the agent"),
                RUN_INSTEAD,
            )
        })?;

    // A tracer's end releases all that it holds, whatever went wrong.
    let divert = || divert(process, build, place.start, &code, exact);
    let diverted = std::thread::scope(|scope| scope.spawn(divert).join());
    let loaded = diverted
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        .and_then(|()| wait_for_agent(process, &library));
    library.remove();
    loaded
}

fn check_state(process: &Process) -> Result<()> {
    process.check_running()?;
    let (pid, status) = (process.pid, process.read("status"));
    let field =
        |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim();
    if !matches!(field("TracerPid:"), "" | "0") {
        let cause = format!("process {pid} is being traced by process {}", field("TracerPid:"));
        return Err(Error::new(cause, "Detach that debugger or tracer first."));
    }
    if field("x86_Thread_features:").contains("shstk") {
        return Err(Error::new(format!("process {pid} runs with a shadow stack"), RUN_INSTEAD));
    }
    Ok(())
}

fn divert(process: &Process, build: &Build, place: u64, code: &[u64], exact: bool) -> Result<()> {
    let (pid, deadline) = (process.pid, Instant::now() + PATIENCE);
    let mut reread = None;
    while Instant::now() < deadline && !process.exits_within(Duration::ZERO) {
        let (mappings, caught) =
            (reread.as_deref().unwrap_or(build.mappings()), process.caught_signals());
        let attempt = Tracee::stop(pid, deadline).and_then(|tracee| {
            let Some(tracee) = tracee else { return Ok(false) };
            let (registers, mask) = (tracee.registers()?, tracee.signal_mask()?);
            // In a signal handler, which blocks its signal, it may have interrupted anything.
            let is_safe = is_blocked(&registers)
                || (mask & caught == 0 && is_in_plain_code(&registers, mappings));
            if !is_safe || !is_on_main_stack(&registers, mappings) {
                return Ok(false);
            }
            let (frame, diverted) = detour(registers, place, mask, exact);
            // The stack may end just there.
            if tracee.write(diverted.rsp, &frame.words()).is_err() {
                return Ok(false);
            }
            tracee.write(place, code)?;
            tracee.set_registers(&diverted)?;
            tracee.set_signal_mask(u64::MAX).map(|()| true)
        });
        match attempt {
            Ok(true) => return Ok(()),
            Ok(false) => process.check_running()?,
            Err(_) if process.exits_within(LOOKS) => break,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return check_state(process).and(Err(not_permitted(pid)));
            }
            Err(error) => {
                return Err(error)
                    .explain(format_args!("cannot trace process {pid}"), "Try again in a moment.");
            }
        }
        std::thread::sleep(LOOKS / 2);
        reread = Some(process.mappings());
    }
    if process.exits_within(Duration::ZERO) {
        return Err(process.exited());
    }
    Err(Error::new(
        format!(
            "the main thread of process {pid} never came to a point where it is safe to interrupt"
        ),
        "Try again, or start the program with `heaptop run`.",
    ))
}

fn restarts(registers: &user_regs_struct) -> bool {
    let result = registers.rax as i64;
    registers.orig_rax as i64 >= 0
        && (RESTART.contains(&result) || result == RESTART_WITH_TIME_LEFT)
}

/// Whether it waits in a system call, and not within `fork` or for one of the C library's own locks.
fn is_blocked(registers: &user_regs_struct) -> bool {
    let is_waiting = restarts(registers) || registers.rax as i64 == -i64::from(libc::EINTR);
    is_waiting
        && match registers.orig_rax as i64 {
            ..0 | libc::SYS_clone | libc::SYS_clone3 | libc::SYS_fork | libc::SYS_vfork => false,
            libc::SYS_mmap | libc::SYS_munmap | libc::SYS_mremap | libc::SYS_brk => false,
            libc::SYS_mprotect | libc::SYS_madvise | libc::SYS_execve => false,
            libc::SYS_futex => {
                let is_plain_wait =
                    registers.rsi as i32 & !libc::FUTEX_PRIVATE_FLAG == libc::FUTEX_WAIT;
                !(is_plain_wait && registers.rdx as u32 == 2)
            }
            _ => true,
        }
}

/// Whether it runs the interpreter or an extension, and not the C library, an allocator or our own code.
fn is_in_plain_code(registers: &user_regs_struct, mappings: &[Mapping]) -> bool {
    const DELICATE: [&str; 8] =
        ["libc.", "libc-", "ld-", "libdl", "libpthread", "libgcc_s", "libnss_", "agent-"];
    let mapping = mappings.iter().find(|it| it.addresses.contains(&registers.rip));
    mapping.is_some_and(|it| {
        let name = it.file_name();
        it.path.starts_with('/')
            && !name.contains("alloc")
            && !DELICATE.iter().any(|it| name.starts_with(it))
    }) && !restarts(registers)
}

/// That of a coroutine or a signal handler may be too small.
fn is_on_main_stack(registers: &user_regs_struct, mappings: &[Mapping]) -> bool {
    mappings.iter().any(|it| it.path == "[stack]" && it.addresses.contains(&registers.rsp))
}

/// What sends the thread through the stub at `place`, and then on as the kernel would have.
fn detour(now: user_regs_struct, place: u64, mask: u64, exact: bool) -> (Frame, user_regs_struct) {
    let restarts = restarts(&now);
    let rax = match now.rax as i64 {
        _ if !restarts => now.rax,
        RESTART_WITH_TIME_LEFT => libc::SYS_restart_syscall as u64,
        _ => now.orig_rax,
    };
    // The `syscall` instruction has two bytes.
    let frame =
        Frame { mask, restarts, argument: exact.into(), resume: now.rip - 2 * u64::from(restarts) };
    let rsp = now.rsp - RED_ZONE - size_of_val(&frame.words()) as u64;
    (frame, user_regs_struct { rip: place, rsp, rax, orig_rax: u64::MAX, ..now })
}

/// The stub's last act is to unblock the thread's signals.
fn wait_for_agent(process: &Process, library: &Library) -> Result<()> {
    let is_in_stub = || process.read("status").contains("SigBlk:\tfffffffffffbfeff");
    let mut deadline = Instant::now() + PATIENCE;
    while process.socket().is_none() && Instant::now() < deadline && !process.exits_within(LOOKS) {
        if !is_in_stub() {
            let wait = if process.has_thread("heaptop") { WAIT_FOR_AGENT } else { 10 * LOOKS };
            deadline = deadline.min(Instant::now() + wait);
        }
    }
    let name = library.path.file_name().unwrap_or_default();
    if process.exits_within(Duration::ZERO)
        || process.mappings().iter().any(|it| name == it.file_name())
    {
        return Ok(());
    }
    Err(Error::new(
        format!("process {} could not load the agent", process.pid),
        "It needs libgcc_s, and a glibc as new as the one that heaptop was built with.",
    ))
}
