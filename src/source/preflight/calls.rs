//! The system calls that each step of an attach makes in the target. The test
//! `the_calls_that_a_refusal_names_are_all_that_an_attach_makes` shows that they are complete.

use super::Step;

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub name: &'static str,
    pub number: i64,
    /// These are the first arguments, where they are known and filters are known to look at them.
    pub arguments: &'static [Option<u64>],
    /// False if the step still works when the call fails.
    pub is_required: bool,
}

macro_rules! calls {
    ($is_required:literal: $($name:ident $([$($argument:expr),*])?),* $(,)?) => {
        &[$(Call {
            name: stringify!($name),
            number: libc::$name,
            arguments: &[$($($argument),*)?],
            is_required: $is_required,
        }),*]
    };
}

const fn is(value: i32) -> Option<u64> {
    Some(value as u64)
}

/// `pthread_create` passes these to `clone`.
const THREAD_FLAGS: Option<u64> = Some(0x3d_0f00);
const READ_WRITE: Option<u64> = is(libc::PROT_READ | libc::PROT_WRITE);

const THREAD: [&[Call]; 2] = [
    calls!(true: SYS_mmap[None, None, READ_WRITE], SYS_mprotect[None, None, READ_WRITE], SYS_munmap,
        SYS_futex, SYS_rt_sigprocmask, SYS_exit),
    calls!(false: SYS_clone3, SYS_clone[THREAD_FLAGS], SYS_set_robust_list, SYS_rseq, SYS_madvise,
        SYS_prctl[is(libc::PR_SET_NAME)], SYS_gettid, SYS_sched_getaffinity, SYS_sched_yield,
        SYS_brk, SYS_mremap, SYS_restart_syscall),
];

const AGENT: [&[Call]; 2] = [
    calls!(true: SYS_openat, SYS_open, SYS_read, SYS_close, SYS_fcntl, SYS_mkdir, SYS_unlink, SYS_chmod,
        SYS_mmap[None, None, is(libc::PROT_READ | libc::PROT_EXEC)], SYS_socket[is(libc::AF_UNIX)],
        SYS_bind, SYS_listen, SYS_accept4, SYS_connect, SYS_sendmsg, SYS_recvmsg, SYS_sendto,
        SYS_recvfrom, SYS_getsockopt, SYS_setsockopt),
    calls!(false: SYS_fstat, SYS_newfstatat, SYS_statx, SYS_lseek, SYS_pread64, SYS_getdents64,
        SYS_readlink, SYS_mkdirat, SYS_unlinkat, SYS_rmdir, SYS_accept, SYS_close_range,
        SYS_socketpair[is(libc::AF_UNIX)], SYS_getpid, SYS_geteuid, SYS_getrandom, SYS_write,
        SYS_clock_gettime, SYS_clock_nanosleep, SYS_poll, SYS_sysinfo),
];

const INJECTION: &[Call] = calls!(false: SYS_ppoll);

const JVM_LISTENER: [&[Call]; 2] = [
    calls!(true: SYS_socket[is(libc::AF_UNIX)], SYS_bind, SYS_listen, SYS_chmod, SYS_chown, SYS_rename),
    calls!(false: SYS_unlink, SYS_stat, SYS_newfstatat, SYS_geteuid, SYS_getegid, SYS_rt_sigreturn),
];

const JVM_COMMAND: [&[Call]; 2] = [
    calls!(true: SYS_accept, SYS_getsockopt, SYS_read, SYS_write, SYS_close),
    calls!(false: SYS_shutdown, SYS_geteuid, SYS_getegid, SYS_getrusage),
];

/// The inspector and the tracing thread each run an event loop of their own.
const NODE_LOOP: &[Call] =
    calls!(true: SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait, SYS_eventfd2, SYS_pipe2);

const NODE_INSPECTOR: [&[Call]; 2] = [
    calls!(true: SYS_socket[is(libc::AF_INET)], SYS_bind, SYS_listen, SYS_accept4, SYS_getsockname),
    calls!(false: SYS_getrandom, SYS_writev, SYS_ioctl[None, Some(libc::FIONBIO)], SYS_prlimit64, SYS_rt_sigreturn),
];

pub(super) fn of(step: Step) -> Vec<Call> {
    match step {
        Step::Agent => [THREAD, AGENT].concat().concat(),
        Step::ExactCounting => Vec::new(),
        Step::Injection => INJECTION.into(),
        Step::JvmListener => [THREAD, JVM_LISTENER].concat().concat(),
        Step::JvmCommand => JVM_COMMAND.concat(),
        Step::NodeInspector => [&THREAD[..], &[NODE_LOOP], &NODE_INSPECTOR]
            .concat()
            .concat(),
        Step::NodeTracing => [&THREAD[..], &[NODE_LOOP]].concat().concat(),
    }
}
