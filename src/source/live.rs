//! The source for a target that streams over IPC. It polls the kernel for what the target can't know.

use std::fs::File;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::{Attachment, Process, Remote, Source, backlog_of};
use crate::error::{Explain, Result};
use crate::ipc::{self, Connection, Messages, Requests, borrow_memory};
use crate::model::{Description, Message, ProcessMemory, Request};

/// A dying process closes its channels a moment before it counts as exited.
const EXIT_GRACE: Duration = Duration::from_millis(500);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(1500);

struct Live {
    messages: Messages,
    /// The target takes the closing of this channel as our goodbye, so it lives as long as the
    /// stream.
    _requests: Arc<Requests>,
    process: Process,
    memory_limit: Option<u64>,
}

pub(super) fn connect(process: &Process) -> io::Result<Connection> {
    let socket = process.socket().ok_or(io::ErrorKind::NotFound)?;
    process.as_its_user(|root| Connection::open(root, process.pid, process.uid, &socket))
}

/// Opens the memory of a process. Without the permission to trace it, this asks its agent.
pub(super) fn open_memory(process: &Process) -> io::Result<File> {
    File::open(process.proc.join("mem")).or_else(|refusal| {
        let socket = process.socket().ok_or(refusal)?;
        process.as_its_user(|root| borrow_memory(root, process.pid, process.uid, &socket))
    })
}

/// Returns the connection on which the agent sends the references of its next search.
pub(super) fn await_search(process: &Process) -> io::Result<UnixStream> {
    let socket = process.socket().ok_or(io::ErrorKind::NotFound)?;
    process.as_its_user(|root| ipc::await_search(root, process.pid, process.uid, &socket))
}

pub(super) fn attachment(process: Process, connection: Connection) -> Attachment {
    let messages = connection.messages;
    let remote = Arc::new(connection.requests);
    let memory_limit = process.memory_limit();
    let source = Live {
        messages,
        _requests: remote.clone(),
        process,
        memory_limit,
    };
    Attachment {
        source: Box::new(source),
        remote,
    }
}

impl Source for Live {
    fn next(&mut self) -> Message {
        match self.messages.next() {
            Ok(Some(Message::Description(description))) => {
                let description = Arc::unwrap_or_clone(description).with_naming();
                Message::Description(Arc::new(Description {
                    pid: Some(self.process.pid),
                    ..description
                }))
            }
            Ok(Some(Message::Record(mut record))) => {
                let memory = |resident| ProcessMemory {
                    resident,
                    limit: self.memory_limit,
                };
                Arc::make_mut(&mut record).process = self.process.resident_bytes().map(memory);
                Message::Record(record)
            }
            Ok(Some(end)) => end,
            Ok(None) if self.process.exits_within(EXIT_GRACE) => {
                Message::End("the process has exited".into())
            }
            Ok(None) => Message::End("the target closed the stream".into()),
            Err(error) => Message::End(format!("the target sent what cannot be read: {error}")),
        }
    }
}

impl Remote for Requests {
    fn request(&self, request: &Request) -> Result<()> {
        self.send(request)
            .explain("the target did not take the request", "Attach again.")
    }
}

/// Holds a connection to an agent.
pub(super) struct Joined {
    pub target: Arc<Description>,
    pub attachment: Attachment,
}

/// The inner error says that no agent is listening, or that it is just leaving.
pub(super) fn join(process: &Process) -> Result<io::Result<Joined>> {
    let connection = match connect(process) {
        Ok(connection) => connection,
        Err(error) => return Ok(Err(error)),
    };
    let Attachment { mut source, remote } = attachment(process.again()?, connection);
    let Message::Description(target) = source.next() else {
        return Ok(Err(io::Error::other("it is leaving")));
    };
    let first = Some(Message::Description(target.clone()));
    let source = Box::new(UntilExit {
        first,
        rest: backlog_of(source),
        process: process.again()?,
    });
    Ok(Ok(Joined {
        target,
        attachment: Attachment { source, remote },
    }))
}

/// Forked children have copies of the agent's channel, so it can stay open when the process is killed.
struct UntilExit {
    first: Option<Message>,
    rest: Receiver<Message>,
    process: Process,
}

impl Source for UntilExit {
    fn next(&mut self) -> Message {
        self.first.take().unwrap_or_else(|| {
            loop {
                match self.rest.recv_timeout(EXIT_POLL_INTERVAL) {
                    Ok(message) => return message,
                    Err(RecvTimeoutError::Timeout)
                        if !self.process.exits_within(Duration::ZERO) => {}
                    Err(_) => return Message::End("the process has exited".into()),
                }
            }
        })
    }
}
