//! A thread that ptrace holds. It was seized and not signalled, so it goes on if we end at any point.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use libc::{c_uint, sock_filter, user_regs_struct};

const PTRACE_GETSIGMASK: c_uint = 0x420a;
const PTRACE_SETSIGMASK: c_uint = 0x420b;
const PTRACE_SECCOMP_GET_FILTER: c_uint = 0x420c;
/// This is `BPF_MAXINSNS`.
const MAX_FILTER_LENGTH: usize = 4096;
/// A heaptop that is stopped while it holds a thread is continued within this time.
const WATCHDOG_INTERVAL: Duration = Duration::from_millis(20);
/// The kernel reports a stop that we asked for with this status.
const INTERRUPTED: i32 = libc::SIGTRAP | libc::PTRACE_EVENT_STOP << 8;

/// Dropping a tracee lets the thread go on.
pub(super) struct Tracee {
    thread: libc::pid_t,
    /// The kernel reported the stop with this status.
    status: i32,
}

/// # Safety
/// `data` must be what `request` reads or writes, if it is a pointer.
unsafe fn ptrace(
    request: c_uint,
    thread: libc::pid_t,
    address: u64,
    data: u64,
) -> io::Result<usize> {
    // SAFETY: as the caller says.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, thread, address, data) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as usize),
    }
}

impl Tracee {
    /// After an error, the thread is held until the calling thread ends.
    pub(super) fn stop(thread: u32, deadline: Instant) -> io::Result<Self> {
        let thread = thread as libc::pid_t;
        // SAFETY: neither takes a pointer.
        unsafe {
            ptrace(libc::PTRACE_SEIZE, thread, 0, 0)?;
            ptrace(libc::PTRACE_INTERRUPT, thread, 0, 0)?;
        }
        loop {
            // The report is left in place. So the kernel delivers a signal even if we are killed
            // now, and an exit is still there for the parent.
            let flags =
                libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
            // SAFETY: zeros are a valid report, of no process, and the call writes one.
            let (pid, code, status) = unsafe {
                let mut report: libc::siginfo_t = std::mem::zeroed();
                if libc::waitid(libc::P_PID, thread as libc::id_t, &mut report, flags) != 0 {
                    return Err(io::Error::last_os_error());
                }
                (report.si_pid(), report.si_code, report.si_status())
            };
            match code {
                _ if pid == 0 && Instant::now() > deadline => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                _ if pid == 0 => std::thread::sleep(Duration::from_micros(20)),
                libc::CLD_TRAPPED => return Ok(Self { thread, status }),
                _ => return Err(io::ErrorKind::NotFound.into()),
            }
        }
    }

    /// Returns false if the thread stopped for a signal before our request reached it.
    pub(super) fn is_held_by_us(&self) -> bool {
        self.status == INTERRUPTED
    }

    /// Returns the signal that the thread was about to take, and must still get.
    pub(super) fn pending_signal(&self) -> Option<i32> {
        (self.status >> 8 == 0).then_some(self.status)
    }

    pub(super) fn seccomp_filters(&self) -> io::Result<Vec<Vec<sock_filter>>> {
        let mut filters = Vec::new();
        loop {
            let mut program = vec![
                sock_filter {
                    code: 0,
                    jt: 0,
                    jf: 0,
                    k: 0
                };
                MAX_FILTER_LENGTH
            ];
            let index = filters.len() as u64;
            let buffer = program.as_mut_ptr() as u64;
            // SAFETY: it writes one filter, and the buffer has room for the longest that can be.
            match unsafe { ptrace(PTRACE_SECCOMP_GET_FILTER, self.thread, index, buffer) } {
                Ok(length) => program.truncate(length),
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(filters),
                Err(error) => return Err(error),
            }
            filters.push(program);
        }
    }

    pub(super) fn registers(&self) -> io::Result<user_regs_struct> {
        let mut registers = MaybeUninit::<user_regs_struct>::uninit();
        // SAFETY: it fills the struct unless it fails.
        unsafe {
            ptrace(
                libc::PTRACE_GETREGS,
                self.thread,
                0,
                registers.as_mut_ptr() as u64,
            )?;
            Ok(registers.assume_init())
        }
    }

    /// Sets all registers in one call.
    pub(super) fn set_registers(&self, registers: &user_regs_struct) -> io::Result<()> {
        // SAFETY: it reads the struct.
        unsafe {
            ptrace(
                libc::PTRACE_SETREGS,
                self.thread,
                0,
                &raw const *registers as u64,
            )
        }
        .map(drop)
    }

    pub(super) fn signal_mask(&self) -> io::Result<u64> {
        let mut mask = 0u64;
        // SAFETY: it writes eight bytes.
        unsafe { ptrace(PTRACE_GETSIGMASK, self.thread, 8, &raw mut mask as u64) }.map(|_| mask)
    }

    pub(super) fn set_signal_mask(&self, mask: u64) -> io::Result<()> {
        // SAFETY: it reads eight bytes.
        unsafe { ptrace(PTRACE_SETSIGMASK, self.thread, 8, &raw const mask as u64) }.map(drop)
    }

    /// This can also write where the process itself cannot.
    pub(super) fn write(&self, address: u64, words: &[u64]) -> io::Result<()> {
        // SAFETY: the word is a value, and the address is not one of ours.
        let write =
            |(at, &word)| unsafe { ptrace(libc::PTRACE_POKEDATA, self.thread, at, word) }.map(drop);
        (address..).step_by(8).zip(words).try_for_each(write)
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        let signal = self.pending_signal().unwrap_or(0);
        // SAFETY: it takes no pointer.
        let _ = unsafe { ptrace(libc::PTRACE_DETACH, self.thread, 0, signal as u64) };
    }
}

/// While this lives, a timer sends this process `SIGCONT`. Otherwise Ctrl-Z or `SIGSTOP` at the
/// wrong instant would keep a traced thread stopped until heaptop is continued.
pub(super) struct Watchdog(libc::timer_t);

impl Watchdog {
    pub(super) fn start() -> Option<Self> {
        // The kernel does not repeat a timer whose signal has no handler.
        static HANDLER: std::sync::Once = std::sync::Once::new();
        HANDLER.call_once(|| {
            drop(signal_hook::flag::register(
                libc::SIGCONT,
                std::sync::Arc::default(),
            ))
        });
        let interval = libc::timespec {
            tv_sec: 0,
            tv_nsec: WATCHDOG_INTERVAL.as_nanos() as _,
        };
        let times = libc::itimerspec {
            it_interval: interval,
            it_value: interval,
        };
        // SAFETY: zeros are a valid `sigevent`, and each pointer is to a local of the right type.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGCONT);
            let mut timer = std::ptr::null_mut();
            if libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) != 0 {
                return None;
            }
            libc::timer_settime(timer, 0, &times, std::ptr::null_mut());
            Some(Self(timer))
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // SAFETY: the timer is ours, and this is its only deletion.
        unsafe { libc::timer_delete(self.0) };
    }
}
