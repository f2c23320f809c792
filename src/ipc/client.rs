//! The monitor's side of the stream.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;

use ipc_channel::ipc::{IpcBytesReceiver, IpcBytesSender, IpcSender, bytes_channel};

use super::encoding::Decoder;
use super::handshake::{Greeting, PROTOCOL, READ_TIMEOUT, TargetEnds};
use super::rendezvous::PrivateFolder;
use super::{memory, search, wire};
use crate::model::{Message, Request};
use crate::support::{Root, SocketFile, log};

pub(crate) struct Connection {
    pub messages: Messages,
    pub requests: Requests,
}

pub(crate) struct Messages {
    channel: IpcBytesReceiver,
    decoder: Decoder,
}

/// Dropping this detaches, because the target takes the closed channel as the monitor's goodbye.
pub(crate) struct Requests(IpcBytesSender);

impl Connection {
    /// Connects to process `pid` of user `uid`, which has `socket` under its `root`.
    pub(crate) fn open(root: &Root, pid: u32, uid: u32, socket: &Path) -> io::Result<Self> {
        let ours = Greeting {
            takes_stack_ids: true,
            wants_log: log::is_open(),
            ..Greeting::default()
        };
        let mut connection = call(root, pid, uid, socket, ours)?;
        let greeting = Greeting::read(&connection)?;
        if !(1..=PROTOCOL).contains(&greeting.protocol) {
            let version = greeting.protocol;
            return Err(io::Error::other(format!(
                "it needs a heaptop with protocol {version}"
            )));
        }
        let server = greeting.server.ok_or_else(|| {
            io::Error::other(
                greeting
                    .refusal
                    .unwrap_or_else(|| "it gave no reason".into()),
            )
        })?;

        let server = in_private_folder(root, Path::new(&server), uid)?;
        let (their_messages, messages) = bytes_channel()?;
        let (requests, their_requests) = bytes_channel()?;
        IpcSender::<TargetEnds>::connect(server.path())?
            .send((their_messages, their_requests))
            .map_err(io::Error::other)?;
        connection.write_all(&[1])?;
        let messages = Messages {
            channel: messages,
            decoder: Decoder::default(),
        };
        Ok(Self {
            messages,
            requests: Requests(requests),
        })
    }
}

/// Asks an agent for the `mem` file of its process. The arguments are those of [`Connection::open`].
pub(crate) fn borrow_memory(root: &Root, pid: u32, uid: u32, socket: &Path) -> io::Result<File> {
    let greeting = Greeting {
        wants_memory: true,
        ..Greeting::default()
    };
    memory::receive(&call(root, pid, uid, socket, greeting)?)
}

/// Asks an agent for the references of its next search. The arguments are those of [`Connection::open`].
pub(crate) fn await_search(
    root: &Root,
    pid: u32,
    uid: u32,
    socket: &Path,
) -> io::Result<UnixStream> {
    let greeting = Greeting {
        wants_search: true,
        ..Greeting::default()
    };
    let mut connection = call(root, pid, uid, socket, greeting)?;
    let mut reply = search::READY;
    connection.read_exact(&mut reply)?;
    if reply != search::READY {
        return Err(io::ErrorKind::Unsupported.into());
    }
    connection.set_read_timeout(None)?;
    Ok(connection)
}

fn call(
    root: &Root,
    pid: u32,
    uid: u32,
    socket: &Path,
    greeting: Greeting,
) -> io::Result<UnixStream> {
    let connection = in_private_folder(root, socket, uid)?.connect_to(pid)?;
    connection.set_read_timeout(Some(READ_TIMEOUT))?;
    Greeting {
        protocol: PROTOCOL,
        ..greeting
    }
    .write(&connection)?;
    Ok(connection)
}

fn in_private_folder(root: &Root, path: &Path, owner: u32) -> io::Result<SocketFile> {
    let (parent, name) = path
        .parent()
        .zip(path.file_name())
        .ok_or(io::ErrorKind::InvalidData)?;
    let folder = PrivateFolder::check(root.folder(parent)?, parent, owner)?;
    SocketFile::open(&folder.entry(name))
}

impl Messages {
    /// Waits for the next message; `None` once the target has gone.
    pub(crate) fn next(&mut self) -> io::Result<Option<Message>> {
        while let Some(bytes) = wire::receive(&self.channel)? {
            if let Some(message) = self.decoder.decode(&bytes).map_err(io::Error::other)? {
                return Ok(Some(message));
            }
        }
        Ok(None)
    }
}

impl Requests {
    pub(crate) fn send(&self, request: &Request) -> io::Result<()> {
        wire::send(
            &self.0,
            &minicbor::to_vec(request).map_err(io::Error::other)?,
        )
    }
}
