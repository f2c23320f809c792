//! Tells from `/proc`, without touching a thread, whether a stop would break its system call.

use std::os::fd::OwnedFd;

use libc::{
    SYS_accept, SYS_accept4, SYS_clock_nanosleep, SYS_epoll_pwait, SYS_epoll_pwait2,
    SYS_epoll_wait, SYS_fcntl, SYS_flock, SYS_futex, SYS_mq_timedreceive, SYS_mq_timedsend,
    SYS_msgrcv, SYS_msgsnd, SYS_nanosleep, SYS_pause, SYS_poll, SYS_ppoll, SYS_pselect6, SYS_read,
    SYS_readv, SYS_recvfrom, SYS_recvmsg, SYS_restart_syscall, SYS_rt_sigsuspend,
    SYS_rt_sigtimedwait, SYS_select, SYS_semop, SYS_semtimedop, SYS_wait4, SYS_waitid,
};
use rustix::net::sockopt::{Timeout, socket_timeout};

use crate::source::Process;

/// Says what a stop does to a system call that is blocked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Effect {
    /// The call is made again, with the time that it had left, so the program cannot tell.
    Invisible,
    /// The call can be made again, but its timeout would start anew.
    RestartsTimeout,
    /// The call would return after a part of its work, or it is not known what it would do.
    Breaks,
}

pub(super) fn is_epoll(call: i64) -> bool {
    [SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2].contains(&call)
}

/// `socket` gives a copy of one of the process's descriptors, if that is a socket.
#[allow(non_upper_case_globals)]
pub(super) fn effect_of_stop(
    call: i64,
    arguments: [u64; 6],
    socket: impl FnOnce(i32) -> Option<OwnedFd>,
) -> Effect {
    let timed_if = |is_timed| {
        if is_timed {
            Effect::RestartsTimeout
        } else {
            Effect::Invisible
        }
    };
    let waits_for_all = |flags: u64| flags as i32 & libc::MSG_WAITALL != 0;
    match call {
        SYS_futex | SYS_nanosleep | SYS_clock_nanosleep | SYS_restart_syscall | SYS_pause
        | SYS_rt_sigsuspend | SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_wait4
        | SYS_waitid | SYS_flock | SYS_fcntl | SYS_mq_timedreceive | SYS_mq_timedsend
        | SYS_msgrcv | SYS_msgsnd | SYS_semop => Effect::Invisible,
        SYS_epoll_wait | SYS_epoll_pwait => timed_if(arguments[3] as i32 >= 0),
        SYS_epoll_pwait2 | SYS_semtimedop => timed_if(arguments[3] != 0),
        SYS_rt_sigtimedwait => timed_if(arguments[2] != 0),
        SYS_recvfrom if waits_for_all(arguments[3]) => Effect::Breaks,
        SYS_recvmsg if waits_for_all(arguments[2]) => Effect::Breaks,
        SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg | SYS_accept | SYS_accept4 => {
            let socket = socket(arguments[0] as i32);
            let timeout = socket.and_then(|socket| socket_timeout(socket, Timeout::Recv).ok()?);
            timed_if(timeout.is_some())
        }
        _ => Effect::Breaks,
    }
}

/// Says what a thread is doing in a call that a stop would break, to follow "is blocked in".
#[allow(non_upper_case_globals)]
pub(super) fn describe(call: i64, effect: Effect) -> String {
    match call {
        _ if effect == Effect::RestartsTimeout => {
            "a wait whose timeout a stop would restart".into()
        }
        libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_sendfile
        | libc::SYS_splice => "a write that a stop would cut short".into(),
        SYS_recvfrom | SYS_recvmsg => "a read that a stop would cut short".into(),
        _ => format!("system call {call}, which a stop could break"),
    }
}

impl Process {
    /// Where the kernel gives no copy, as before Linux 5.6, a socket counts as having no timeout.
    /// Its call is then made again if it has one, and does not fail.
    pub(super) fn copy_of_socket(&self, descriptor: i32) -> Option<OwnedFd> {
        let target = std::fs::read_link(self.proc.join(format!("fd/{descriptor}"))).ok()?;
        if !target.to_string_lossy().starts_with("socket:") {
            return None;
        }
        self.copy_of_descriptor(descriptor)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_receive_is_judged_by_its_flags_and_by_its_sockets_timeout() {
        let effect = |flags: i32, timeout| {
            let (socket, _peer) = UnixStream::pair().unwrap();
            socket.set_read_timeout(timeout).unwrap();
            effect_of_stop(SYS_recvfrom, [3, 0, 0, flags as u64, 0, 0], |_| {
                Some(socket.into())
            })
        };
        assert_eq!(effect(0, None), Effect::Invisible);
        assert_eq!(
            effect(0, Some(Duration::from_secs(1))),
            Effect::RestartsTimeout
        );
        assert_eq!(effect(libc::MSG_WAITALL, None), Effect::Breaks);
    }

    #[test]
    fn a_call_that_is_not_known_counts_as_one_that_breaks() {
        for call in [
            libc::SYS_write,
            libc::SYS_connect,
            libc::SYS_io_uring_enter,
            9999,
        ] {
            assert_eq!(effect_of_stop(call, [0; 6], |_| None), Effect::Breaks);
        }
    }
}
