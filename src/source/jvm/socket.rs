//! The client of HotSpot's attach socket, which takes one command on each connection.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::net::sockopt;
use rustix::process::Signal;

use super::{Process, inspect};
use crate::error::{Error, Explain, Result};

/// A JVM answers only between collections, and one that is short of memory has long ones.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 1 << 16;

/// Connects if the socket is there already.
pub(super) fn connect(process: &Process) -> io::Result<UnixStream> {
    let door = UnixStream::connect(process.path(format!("/tmp/.java_pid{}", process.inner_pid)))?;
    if sockopt::socket_peercred(&door)?.pid.as_raw_nonzero().get() as u32 != process.pid {
        return Err(io::Error::other("another process listens at its attach socket"));
    }
    Ok(door)
}

/// Connects, first asking the JVM to open the socket if it has not.
pub(super) fn open(process: &Process) -> Result<UnixStream> {
    if let Ok(door) = connect(process) {
        return Ok(door);
    }
    // With this file there, SIGQUIT means "open the socket" and not "print your threads".
    let trigger = process.path(format!("/tmp/.attach_pid{}", process.inner_pid));
    let created = File::create_new(&trigger);
    let ours = created.is_ok();
    if !ours && trigger.symlink_metadata().is_err() {
        created.explain(
            format_args!("cannot write to the /tmp of process {}", process.pid),
            "The attach mechanism needs a writable /tmp.",
        )?;
    }
    let door = knock(process);
    if ours {
        let _ = fs::remove_file(trigger);
    }
    door
}

fn knock(process: &Process) -> Result<UnixStream> {
    let doing = format!("process {} did not open its attach socket", process.pid);
    // Checked again at the last moment: it may have begun to exit, or to run something else.
    if !inspect::survives_sigquit(process) {
        return Err(Error::new(doing, "It does not take the signal that asks for that."));
    }
    process.signal(Signal::QUIT).explain(&doing, "Run heaptop as its user, or with sudo.")?;
    let deadline = Instant::now() + PATIENCE / 3;
    loop {
        let door = connect(process);
        if door.is_ok() || Instant::now() > deadline {
            return door.explain(doing, "Attaching may be disabled in it, or it may be hung.");
        }
        if process.exits_within(Duration::from_millis(2)) {
            return Err(process.exited());
        }
    }
}

/// Sends a command with its three arguments. Returns the reply, after its status line.
pub(super) fn command(process: &Process, mut door: UnixStream, words: [&str; 4]) -> Result<String> {
    let mut reply = Vec::new();
    door.set_read_timeout(Some(PATIENCE))
        .and_then(|()| door.write_all(format!("1\0{}\0", words.join("\0")).as_bytes()))
        .and_then(|()| door.take(MAX_REPLY_BYTES).read_to_end(&mut reply))
        .explain(
            format_args!("process {} did not answer on its attach socket", process.pid),
            "Run heaptop with its user and group, or with sudo; or it may be hung.",
        )?;
    let reply = String::from_utf8_lossy(&reply);
    Ok(reply.split_once('\n').unwrap_or_default().1.to_owned())
}
