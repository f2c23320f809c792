//! Stops a thread at a moment when that harms no system call.

use std::io;
use std::time::{Duration, Instant};

use libc::{sock_filter, user_regs_struct};

use super::tracee::{Tracee, Watchdog};
use super::waits::{self, Effect};
use super::{caller, resume, wait_until_untraced};
use crate::source::Process;
use crate::source::image::Images;

const POLL_INTERVAL: Duration = Duration::from_micros(500);
/// ptrace counts as not permitted once it has been refused this often.
const MAX_REFUSALS: u32 = 2;
/// A wait whose timeout starts anew ends late by as long as it had lasted. This much is accepted.
const MAX_RESTARTED_WAIT: Duration = Duration::from_millis(10);
/// A seccomp filter must be read soon enough for a refusal to come within a second.
const FILTER_TIMEOUT: Duration = Duration::from_millis(700);

/// Holds a thread that is stopped. The thread goes on unharmed when this is dropped.
pub(super) struct Stopped {
    pub tracee: Tracee,
    pub registers: user_regs_struct,
    /// Says whether it was waiting in the event loop of CPython or Node.
    pub is_in_event_loop: bool,
}

/// Says why a thread was not stopped, or was of no use.
pub(super) enum Miss {
    /// It stayed in a call that a stop would break, which the text describes.
    Blocked(String),
    TimedOut,
    Failed(io::Error),
}

/// Stops the thread again and again until `visit` gives a result, or the time is up.
pub(super) fn visit_thread<T: Send>(
    process: &Process,
    thread: u32,
    deadline: Instant,
    mut visit: impl FnMut(&Stopped, &Images) -> io::Result<Option<T>> + Send,
) -> Result<T, Miss> {
    let trace = move || {
        let mut images = Images::open(process).map_err(Miss::Failed)?;
        let mut refusals = 0;
        let mut look = Look {
            process,
            thread,
            last: None,
        };
        loop {
            let miss = match look.again(&images).map_err(Miss::Failed)? {
                Some(call) => Miss::Blocked(call),
                None => {
                    let _watchdog = Watchdog::start();
                    let stopped = match stop(process, &images, thread, deadline) {
                        // Another heaptop may have held the thread at that instant.
                        Err(error)
                            if error.kind() == io::ErrorKind::PermissionDenied
                                && refusals < MAX_REFUSALS =>
                        {
                            refusals += 1;
                            wait_until_untraced(process);
                            None
                        }
                        stopped => stopped.map_err(Miss::Failed)?,
                    };
                    let found = stopped.map(|stopped| visit(&stopped, &images)).transpose();
                    if let Some(found) = found.map_err(Miss::Failed)?.flatten() {
                        return Ok(found);
                    }
                    images.reread(process);
                    Miss::TimedOut
                }
            };
            if Instant::now() > deadline || process.exits_within(POLL_INTERVAL) {
                return Err(miss);
            }
        }
    };
    // The end of a tracing thread releases all that it holds, whatever went wrong.
    std::thread::scope(|scope| scope.spawn(trace).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Reads the programs of the thread's seccomp filters. That needs `CAP_SYS_ADMIN`, and a heaptop
/// that has no filter itself.
pub(in crate::source) fn seccomp_filters(
    process: &Process,
    threads: &[u32],
) -> Option<Vec<Vec<sock_filter>>> {
    // A thread that sleeps on a futex, as those of an idle pool do, is the safest one to stop.
    let sleeps = |thread: &&u32| matches!(system_call(process, **thread), Ok(Some(call)) if call.number == libc::SYS_futex);
    let &thread = threads.iter().find(sleeps).or(threads.first())?;
    let read = |stopped: &Stopped, _: &Images| stopped.tracee.seccomp_filters().map(Some);
    visit_thread(process, thread, Instant::now() + FILTER_TIMEOUT, read).ok()
}

struct SystemCall {
    number: i64,
    arguments: [u64; 6],
    stack_pointer: u64,
}

/// Returns `None` for a thread that is not blocked in a system call. `procfs` cannot read the line
/// of one that is blocked elsewhere.
fn system_call(process: &Process, thread: u32) -> io::Result<Option<SystemCall>> {
    let line = std::fs::read_to_string(process.proc.join(format!("task/{thread}/syscall")))?;
    let mut words = line.split_whitespace();
    let number = words.next().and_then(|word| word.parse().ok());
    let values = Vec::from_iter(
        words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()),
    );
    Ok(match (number, values.split_first_chunk()) {
        (Some(number), Some((&arguments, &[stack_pointer, _]))) => Some(SystemCall {
            number,
            arguments,
            stack_pointer,
        }),
        _ => None,
    })
}

/// Follows a thread from outside.
struct Look<'a> {
    process: &'a Process,
    thread: u32,
    /// This is when the thread was last looked at, and how often it had gone to sleep by then.
    last: Option<(Instant, Option<u64>)>,
}

impl Look<'_> {
    /// Describes the thread's system call if a stop would break it now.
    fn again(&mut self, images: &Images) -> io::Result<Option<String>> {
        let now = Instant::now();
        let status = self.process.thread_status(self.thread);
        let sleeps = status.and_then(|status| status.voluntary_ctxt_switches);
        let last = self.last.replace((now, sleeps));
        let Some(SystemCall {
            number: call,
            arguments,
            stack_pointer,
        }) = system_call(self.process, self.thread)?
        else {
            return Ok(None);
        };
        let has_just_begun = || {
            last.is_some_and(|(then, before)| {
                before != sleeps && then.elapsed() < MAX_RESTARTED_WAIT
            })
        };
        let is_in_event_loop =
            || waits::is_epoll(call) && caller::is_in_event_loop(images, stack_pointer);
        let socket = |descriptor| self.process.copy_of_socket(descriptor);
        Ok(match waits::effect_of_stop(call, arguments, socket) {
            Effect::Invisible => None,
            Effect::RestartsTimeout if is_in_event_loop() || has_just_begun() => None,
            effect => Some(waits::describe(call, effect)),
        })
    }
}

/// Returns `None` if the thread had to be let go again.
fn stop(
    process: &Process,
    images: &Images,
    thread: u32,
    deadline: Instant,
) -> io::Result<Option<Stopped>> {
    let tracee = Tracee::stop(thread, deadline)?;
    // A signal that the program handles would have broken the call without us.
    if tracee
        .pending_signal()
        .is_some_and(|signal| process.catches_number(signal))
    {
        return Ok(None);
    }
    let mut registers = tracee.registers()?;
    let is_interrupted = resume::has_failed_with_eintr(&registers);
    let is_in_event_loop = is_interrupted
        && waits::is_epoll(registers.orig_rax as i64)
        && caller::is_in_event_loop(images, registers.rsp);
    if is_interrupted && !is_in_event_loop {
        resume::repeat(&tracee, &mut registers)?;
    }
    if resume::finish_transfer(process, images, &tracee, &registers)? || !tracee.is_held_by_us() {
        return Ok(None);
    }
    Ok(Some(Stopped {
        tracee,
        registers,
        is_in_event_loop,
    }))
}
