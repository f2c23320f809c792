//! A thread that ptrace holds. It was seized and not signalled, so it goes on if we end at any point.
#![allow(unsafe_code)]

use std::io;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use libc::{c_uint, user_regs_struct};

const PTRACE_GETSIGMASK: c_uint = 0x420a;
const PTRACE_SETSIGMASK: c_uint = 0x420b;
/// How a stop that we asked for is reported.
const INTERRUPTED: i32 = libc::SIGTRAP | libc::PTRACE_EVENT_STOP << 8;

/// Dropping it lets the thread go on.
pub(super) struct Tracee {
    thread: libc::pid_t,
    /// One that it was about to take, and must still get.
    signal: i32,
}

/// # Safety
/// `data` must be what `request` reads or writes, if it is a pointer.
unsafe fn ptrace(request: c_uint, thread: libc::pid_t, address: u64, data: u64) -> io::Result<()> {
    // SAFETY: as the caller says.
    match unsafe { libc::syscall(libc::SYS_ptrace, request, thread, address, data) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Tracee {
    /// `None` if it stopped for another reason. After an error it is held until this thread ends.
    pub(super) fn stop(thread: u32, deadline: Instant) -> io::Result<Option<Self>> {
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
                libc::CLD_TRAPPED => {
                    let tracee = Self { thread, signal: if status >> 8 == 0 { status } else { 0 } };
                    return Ok((status == INTERRUPTED).then_some(tracee));
                }
                _ => return Err(io::ErrorKind::NotFound.into()),
            }
        }
    }

    pub(super) fn registers(&self) -> io::Result<user_regs_struct> {
        let mut registers = MaybeUninit::<user_regs_struct>::uninit();
        // SAFETY: it fills the struct unless it fails.
        unsafe {
            ptrace(libc::PTRACE_GETREGS, self.thread, 0, registers.as_mut_ptr() as u64)?;
            Ok(registers.assume_init())
        }
    }

    /// All at once.
    pub(super) fn set_registers(&self, registers: &user_regs_struct) -> io::Result<()> {
        // SAFETY: it reads the struct.
        unsafe { ptrace(libc::PTRACE_SETREGS, self.thread, 0, &raw const *registers as u64) }
    }

    pub(super) fn signal_mask(&self) -> io::Result<u64> {
        let mut mask = 0u64;
        // SAFETY: it writes eight bytes.
        unsafe { ptrace(PTRACE_GETSIGMASK, self.thread, 8, &raw mut mask as u64) }.map(|()| mask)
    }

    pub(super) fn set_signal_mask(&self, mask: u64) -> io::Result<()> {
        // SAFETY: it reads eight bytes.
        unsafe { ptrace(PTRACE_SETSIGMASK, self.thread, 8, &raw const mask as u64) }
    }

    /// Also where the process itself cannot write.
    pub(super) fn write(&self, address: u64, words: &[u64]) -> io::Result<()> {
        // SAFETY: the word is a value, and the address is not one of ours.
        let write = |(at, &word)| unsafe { ptrace(libc::PTRACE_POKEDATA, self.thread, at, word) };
        (address..).step_by(8).zip(words).try_for_each(write)
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        // SAFETY: it takes no pointer.
        let _ = unsafe { ptrace(libc::PTRACE_DETACH, self.thread, 0, self.signal as u64) };
    }
}
