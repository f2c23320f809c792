//! The monitor's side of the stream.

use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use ipc_channel::ipc::{IpcBytesReceiver, IpcBytesSender, IpcSender, bytes_channel};
use rustix::net::sockopt;

use super::handshake::{Greeting, PROTOCOL, TargetEnds};
use super::rendezvous::{PrivateFolder, user_folder};
use super::wire;
use crate::model::{Message, Request};
use crate::support::under;

pub(crate) struct Connection {
    pub messages: Messages,
    pub requests: Requests,
}

pub(crate) struct Messages(IpcBytesReceiver);

/// Dropping it detaches: the target takes the closed channel as the monitor's goodbye.
pub(crate) struct Requests(IpcBytesSender);

impl Connection {
    /// Connects to process `pid` of user `uid`, whose socket is `name` and whose `/` is at `root`.
    pub(crate) fn open(root: &Path, pid: u32, uid: u32, name: &str) -> io::Result<Self> {
        let folder = PrivateFolder::open(&under(root, &user_folder(uid)), uid)?;
        let mut door = UnixStream::connect(folder.entry(name))?;
        if sockopt::socket_peercred(&door)?.pid.as_raw_nonzero().get() as u32 != pid {
            return Err(io::Error::other("another process listens at its socket"));
        }
        Greeting { protocol: PROTOCOL, ..Greeting::default() }.write(&door)?;
        let greeting = Greeting::read(&door)?;
        if !(1..=PROTOCOL).contains(&greeting.protocol) {
            let version = greeting.protocol;
            return Err(io::Error::other(format!("it needs a heaptop with protocol {version}")));
        }
        let server = greeting.server.ok_or_else(|| {
            io::Error::other(greeting.refusal.unwrap_or_else(|| "it gave no reason".into()))
        })?;

        let server = under(root, Path::new(&server));
        let (parent, name) =
            server.parent().zip(server.file_name()).ok_or(io::ErrorKind::InvalidData)?;
        let folder = PrivateFolder::open(parent, uid)?;
        let server = folder.entry(name).to_string_lossy().into_owned();
        let ((their_messages, messages), (requests, their_requests)) =
            (bytes_channel()?, bytes_channel()?);
        IpcSender::<TargetEnds>::connect(server)?
            .send((their_messages, their_requests))
            .map_err(io::Error::other)?;
        door.write_all(&[1])?;
        Ok(Self { messages: Messages(messages), requests: Requests(requests) })
    }
}

impl Messages {
    /// Waits for the next message; `None` once the target has gone.
    pub(crate) fn next(&self) -> io::Result<Option<Message>> {
        while let Some(bytes) = wire::receive(&self.0)? {
            if let Some(message) = Message::from_bytes(&bytes).map_err(io::Error::other)? {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }
}

impl Requests {
    pub(crate) fn send(&self, request: &Request) -> io::Result<()> {
        wire::send(&self.0, &minicbor::to_vec(request).map_err(io::Error::other)?)
    }
}
