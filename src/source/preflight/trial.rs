//! Tries a system call under heaptop's own seccomp filters, in a child process.
#![allow(unsafe_code)]

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, sock_filter, sock_fprog};

use super::calls::Call;

/// The child adds a filter that fails every call, so none is carried out. The kernel takes the
/// worst answer of all filters, so a filter that kills still does.
pub(super) fn kills(call: &Call) -> bool {
    let step = |code: u32, jf, k| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    let mut steps = [
        step(BPF_LD | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, libc::SYS_exit_group as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
        step(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
    ];
    let filter = sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    let argument = |at: usize| call.arguments.get(at).copied().flatten().unwrap_or(0);
    let mut status = 0;
    // SAFETY: the child makes only system calls, which is allowed after a fork with threads, and
    // makes the call under trial only once no call can have an effect.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            // It is to leave no core dump.
            libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0);
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            if libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter) != 0 {
                libc::_exit(1);
            }
            libc::syscall(call.number, argument(0), argument(1), argument(2), 0, 0, 0);
            libc::_exit(0);
        }
        child < 0 || libc::waitpid(child, &mut status, 0) != child || status != 0
    }
}
