//! The client of HotSpot's attach socket, which takes one command on each connection.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{Process, inspect};
use crate::error::{Error, Explain, Result};
use crate::support::SocketFile;

/// A JVM answers only between collections, and one that is short of memory has long ones.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: u64 = 64 << 20;

/// Connects if the socket is there already.
pub(super) fn connect(process: &Process) -> io::Result<UnixStream> {
    process.as_its_user(|root| {
        SocketFile::open(&root.folder("/tmp")?.entry(name(process)))?.connect_to(process.pid)
    })
}

fn name(process: &Process) -> String {
    format!(".java_pid{}", process.inner_pid)
}

/// A JVM that is killed leaves its socket behind. A later one with the same pid cannot replace
/// that in a sticky folder, unless it runs as the same user or as root.
fn check_name_is_free(process: &Process) -> Result<()> {
    let name = name(process);
    let found = process.as_its_user(|root| root.folder("/tmp")?.entry(&name).symlink_metadata());
    if process.uid != 0 && found.is_ok_and(|file| file.uid() != process.uid) {
        return Err(Error::new(
            format!(
                "process {} cannot open its attach socket, because its /tmp/{name} is another user's",
                process.pid
            ),
            "An earlier JVM with the same pid may have left that file. Remove it as root, and try again.",
        ));
    }
    Ok(())
}

/// Connects, first asking the JVM to open the socket if it has not.
fn open(process: &Process) -> Result<UnixStream> {
    if let Ok(connection) = connect(process) {
        return Ok(connection);
    }
    check_name_is_free(process)?;
    // With this file there, SIGQUIT means "open the socket" and not "print your threads".
    let trigger = format!(".attach_pid{}", process.inner_pid);
    let made = process.as_its_user(|root| {
        let folder = root.folder("/tmp")?;
        let path = folder.entry(&trigger);
        match File::create_new(&path) {
            Ok(_) => Ok((folder, true)),
            Err(error) => match path.symlink_metadata() {
                Ok(found) if found.is_file() && found.uid() == process.uid => Ok((folder, false)),
                Ok(_) => Err(io::Error::other("another user has put something there")),
                Err(_) => Err(error),
            },
        }
    });
    let (folder, ours) = made.explain(
        format_args!("cannot make /tmp/{trigger} for process {}", process.pid),
        "The attach mechanism needs a writable /tmp with no such file in it.",
    )?;
    let connection = signal_and_connect(process);
    if ours {
        let _ = fs::remove_file(folder.entry(trigger));
    }
    connection
}

fn signal_and_connect(process: &Process) -> Result<UnixStream> {
    let doing = format!("process {} did not open its attach socket", process.pid);
    // Checked again at the last moment: it may have begun to exit, or to run something else.
    if !inspect::survives_sigquit(process) {
        return Err(Error::new(
            doing,
            "It does not take the signal that asks for that.",
        ));
    }
    process
        .signal(Signal::QUIT)
        .explain(&doing, "Run heaptop as its user, or with sudo.")?;
    let deadline = Instant::now() + REPLY_TIMEOUT / 3;
    loop {
        let connection = connect(process);
        if connection.is_ok() || Instant::now() > deadline {
            return connection
                .explain(doing, "Attaching may be disabled in it, or it may be hung.");
        }
        if process.exits_within(Duration::from_millis(2)) {
            return Err(process.exited());
        }
    }
}

/// Sends a command with its three arguments. Returns the reply, after its status line.
///
/// From JDK 25 on, the JVM writes a reply while the program is still stopped, unless it is told not
/// to. The program would then stand still for as long as heaptop did not read. Older JDKs take an
/// option for a part of the command's name, so the JVM is first asked which options it knows.
pub(super) fn command(process: &Process, words: [&str; 4]) -> Result<Vec<u8>> {
    let known_options = exchange(process, ["getversion", "options", "", ""])?;
    let [name, first, second, third] = words;
    if String::from_utf8_lossy(&known_options).contains("streaming") {
        return exchange(
            process,
            [&format!("{name} streaming=0"), first, second, third],
        );
    }
    exchange(process, words)
}

fn exchange(process: &Process, words: [&str; 4]) -> Result<Vec<u8>> {
    let mut connection = open(process)?;
    let mut reply = Vec::new();
    connection
        .set_read_timeout(Some(REPLY_TIMEOUT))
        .and_then(|()| connection.write_all(format!("1\0{}\0", words.join("\0")).as_bytes()))
        .and_then(|()| connection.take(MAX_REPLY_BYTES).read_to_end(&mut reply))
        .and_then(|_| {
            reply
                .iter()
                .position(|&byte| byte == b'\n')
                .ok_or(io::ErrorKind::UnexpectedEof.into())
        })
        .map(|status| reply.split_off(status + 1))
        .explain(
            format_args!(
                "process {} did not answer on its attach socket",
                process.pid
            ),
            "Run heaptop with its user and group, or with sudo; or it may be hung.",
        )
}
