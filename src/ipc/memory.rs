//! Lets a monitor read the memory of a target that it has no permission to trace.
//!
//! Any process may open its own `mem` file. The agent opens it for reading only, and hands it to a
//! caller who is root or the target's own user, as every monitor is.

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

pub(super) fn lend(connection: &UnixStream) -> io::Result<()> {
    let memory = File::open("/proc/self/mem")?;
    let descriptors = [memory.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let byte = [IoSlice::new(&[0])];
    rustix::net::sendmsg(connection, &byte, &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

#[cfg(feature = "monitor")]
pub(super) fn receive(connection: &UnixStream) -> io::Result<File> {
    use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut byte = [0];
    let mut buffers = [io::IoSliceMut::new(&mut byte)];
    rustix::net::recvmsg(
        connection,
        &mut buffers,
        &mut control,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    descriptor
        .map(File::from)
        .ok_or_else(|| io::Error::other("the agent did not open it"))
}
