//! Puts right a system call that a stop has broken.
//!
//! A thread is looked at before it is stopped, but it can begin another call in between. The kernel
//! fails some calls with `EINTR` although no signal was handled, and returns others half done.

use std::io;

use libc::{
    SYS_accept, SYS_accept4, SYS_connect, SYS_io_getevents, SYS_read, SYS_readv, SYS_recvfrom,
    SYS_recvmmsg, SYS_recvmsg, SYS_rt_sigtimedwait, SYS_semop, SYS_semtimedop, SYS_sendfile,
    SYS_sendmmsg, SYS_sendmsg, SYS_sendto, SYS_write, SYS_writev, user_regs_struct,
};

use rustix::net::SocketType;
use rustix::net::sockopt::socket_type;

use super::stub::{self, RED_ZONE};
use super::tracee::Tracee;
use super::waits::is_epoll;
use crate::source::Process;
use crate::source::image::Images;

/// With this in `rax`, the kernel makes the call again unless a signal handler runs first.
const RESTART_UNLESS_HANDLED: i64 = -514;
/// This is `IOV_MAX`.
const MAX_PIECES: u64 = 1024;
/// A `struct msghdr` has this many words. The third and fourth are its pieces and their number.
const MESSAGE_WORDS: u64 = 7;
/// These have done nothing when they fail with `EINTR`.
const REPEATABLE: [i64; 18] = [
    SYS_read,
    SYS_readv,
    SYS_recvfrom,
    SYS_recvmsg,
    SYS_recvmmsg,
    SYS_accept,
    SYS_accept4,
    SYS_connect,
    SYS_write,
    SYS_writev,
    SYS_sendto,
    SYS_sendmsg,
    SYS_sendmmsg,
    SYS_sendfile,
    SYS_rt_sigtimedwait,
    SYS_semop,
    SYS_semtimedop,
    SYS_io_getevents,
];

pub(super) fn has_failed_with_eintr(registers: &user_regs_struct) -> bool {
    registers.orig_rax as i64 >= 0 && registers.rax as i64 == -i64::from(libc::EINTR)
}

/// Has the kernel make a call again that failed with `EINTR`.
pub(super) fn repeat(tracee: &Tracee, registers: &mut user_regs_struct) -> io::Result<()> {
    let call = registers.orig_rax as i64;
    if is_epoll(call) || REPEATABLE.contains(&call) {
        registers.rax = RESTART_UNLESS_HANDLED as u64;
        tracee.set_registers(registers)?;
    }
    Ok(())
}

/// Holds the arguments of a call for the rest of a transfer, and the data that they point to.
struct Rest {
    second: u64,
    third: u64,
    fourth: u64,
    data: Vec<u64>,
}

/// If a transfer has returned half done, this sends the thread through code that transfers the rest
/// and returns the sum. Returns whether it did that.
pub(super) fn finish_transfer(
    process: &Process,
    images: &Images,
    tracee: &Tracee,
    now: &user_regs_struct,
) -> io::Result<bool> {
    // The stub's frame lies below the red zone, the data below that, and the stack pointer below both.
    let frame_at = now.rsp.wrapping_sub(RED_ZONE + 8 * stub::REST_FRAME_WORDS);
    let data_at = |words: usize| frame_at.wrapping_sub(8 * words as u64);
    let Some(rest) = rest_of(process, images, now, data_at).filter(|_| may_block(process, now.rdi))
    else {
        return Ok(false);
    };
    let code = stub::rest_of_transfer();
    let Some(padding) = images.padding(stub::MAX_BYTES) else {
        return Ok(false);
    };
    let place = padding.end - 8 * code.len() as u64;
    let stack = data_at(rest.data.len());
    tracee.write(place, &code)?;
    tracee.write(frame_at, &[now.rax, now.rsi, now.rdx, now.r10, now.rip])?;
    tracee.write(stack, &rest.data)?;
    // The stub finds its frame by the word at the top of the stack.
    tracee.write(stack - 8, &[frame_at])?;
    tracee.set_registers(&user_regs_struct {
        rip: place,
        rsp: stack - 8,
        rax: now.orig_rax,
        orig_rax: u64::MAX,
        rsi: rest.second,
        rdx: rest.third,
        r10: rest.fourth,
        ..*now
    })?;
    Ok(true)
}

/// Returns `None` unless the thread has just returned from a transfer with a part of it done.
/// `data_at` tells where data of so many words will lie.
#[allow(non_upper_case_globals)]
fn rest_of(
    process: &Process,
    images: &Images,
    now: &user_regs_struct,
    data_at: impl Fn(usize) -> u64,
) -> Option<Rest> {
    let done = u64::try_from(now.rax as i64)
        .ok()
        .filter(|&done| done > 0)?;
    let same = Rest {
        second: now.rsi,
        third: now.rdx,
        fourth: now.r10,
        data: Vec::new(),
    };
    let left_of = |all: u64| all.checked_sub(done).filter(|&left| left > 0);
    let words = |at: u64, count: u64| {
        (0..count)
            .map(|word| images.memory.u64(at.wrapping_add(8 * word)))
            .collect::<Option<Vec<_>>>()
    };
    let flags = now.r10 as i32 & (libc::MSG_WAITALL | libc::MSG_PEEK);
    match now.orig_rax as i64 {
        SYS_recvfrom if flags != libc::MSG_WAITALL || !is_stream(process, now.rdi) => None,
        SYS_write | SYS_sendto | SYS_recvfrom => Some(Rest {
            second: now.rsi + done,
            third: left_of(now.rdx)?,
            ..same
        }),
        SYS_sendfile => Some(Rest {
            fourth: left_of(now.r10)?,
            ..same
        }),
        SYS_writev => {
            let data = pieces_after(words(now.rsi, 2 * now.rdx.min(MAX_PIECES))?, done)?;
            Some(Rest {
                second: data_at(data.len()),
                third: data.len() as u64 / 2,
                data,
                ..same
            })
        }
        SYS_sendmsg => {
            let message = words(now.rsi, MESSAGE_WORDS)?;
            let pieces = pieces_after(words(message[2], 2 * message[3].min(MAX_PIECES))?, done)?;
            let start = data_at(MESSAGE_WORDS as usize + pieces.len());
            // The control data has gone with the first part.
            let first_piece = start + 8 * MESSAGE_WORDS;
            let count = pieces.len() as u64 / 2;
            let message = [message[0], message[1], first_piece, count, 0, 0, 0];
            Some(Rest {
                second: start,
                data: [&message[..], &pieces].concat(),
                ..same
            })
        }
        _ => None,
    }
}

/// Takes `done` bytes off the front of a list of `struct iovec`. Returns `None` if nothing is left.
fn pieces_after(pieces: Vec<u64>, mut done: u64) -> Option<Vec<u64>> {
    let mut rest = Vec::new();
    for &[start, length] in pieces.as_chunks().0 {
        let skipped = done.min(length);
        done -= skipped;
        if skipped < length {
            rest.extend([start + skipped, length - skipped]);
        }
    }
    (!rest.is_empty()).then_some(rest)
}

/// A transfer on a file, or on a descriptor that never blocks, is short for reasons of its own.
fn may_block(process: &Process, descriptor: u64) -> bool {
    let details = process.read(&format!("fdinfo/{descriptor}"));
    let flags = details.lines().find_map(|line| line.strip_prefix("flags:"));
    let flags = flags.and_then(|flags| i32::from_str_radix(flags.trim(), 8).ok());
    let is_file = process.proc.join(format!("fd/{descriptor}")).is_file();
    !is_file && flags.is_some_and(|flags| flags & libc::O_NONBLOCK == 0)
}

/// A datagram that is shorter than the buffer is whole.
fn is_stream(process: &Process, descriptor: u64) -> bool {
    let socket = process.copy_of_socket(descriptor as i32);
    socket.is_some_and(|socket| socket_type(socket) == Ok(SocketType::STREAM))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_of_a_gathered_write_begins_within_a_piece() {
        let pieces = || vec![1000, 10, 2000, 0, 3000, 20, 4000, 5];
        assert_eq!(pieces_after(pieces(), 14), Some(vec![3004, 16, 4000, 5]));
        assert_eq!(pieces_after(pieces(), 30), Some(vec![4000, 5]));
        assert_eq!(pieces_after(pieces(), 35), None);
    }
}
