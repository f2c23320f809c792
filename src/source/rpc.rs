//! Calls in JSON over a WebSocket, as V8's inspector and the Dart VM service take them.

use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{Error, HandshakeError, Message, WebSocket};

use crate::model;

pub(super) struct Rpc {
    socket: WebSocket<TcpStream>,
    calls: u64,
}

/// This is an answer, which has the id of its call, or otherwise an event.
#[derive(Deserialize)]
pub(super) struct Incoming {
    pub id: Option<u64>,
    #[serde(alias = "params")]
    result: Option<Box<RawValue>>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

impl Incoming {
    pub(super) fn content<T: DeserializeOwned>(self) -> io::Result<T> {
        match self.result {
            Some(result) => Ok(serde_json::from_str(result.get())?),
            None => Err(io::Error::other(
                self.error.map(|error| error.message).unwrap_or_default(),
            )),
        }
    }
}

fn plain(error: Error) -> io::Error {
    match error {
        Error::Io(error) => error,
        other => io::Error::other(other),
    }
}

impl Rpc {
    pub(super) fn open(stream: TcpStream, url: &str) -> Result<Self, Box<Error>> {
        let most = Some(model::Message::MAX_BYTES);
        let config = WebSocketConfig::default()
            .max_frame_size(most)
            .max_message_size(most);
        let (socket, _) = tungstenite::client::client_with_config(url, stream, Some(config))
            .map_err(|error| match error {
                HandshakeError::Failure(error) => error,
                HandshakeError::Interrupted(_) => Error::Io(io::ErrorKind::TimedOut.into()),
            })?;
        socket.get_ref().set_nonblocking(true).map_err(Error::Io)?;
        Ok(Self { socket, calls: 0 })
    }

    /// Returns the id that the answer will have. `head` has what the protocol adds to a call.
    pub(super) fn send(&mut self, mut head: Value, method: &str, params: Value) -> io::Result<u64> {
        self.calls += 1;
        (head["id"], head["method"], head["params"]) = (json!(self.calls), json!(method), params);
        self.socket
            .send(Message::text(head.to_string()))
            .map_err(plain)?;
        Ok(self.calls)
    }

    /// Returns `None` at `deadline`, or as soon as `bell` can be read.
    pub(super) fn receive(
        &mut self,
        deadline: Instant,
        bell: Option<BorrowedFd>,
    ) -> io::Result<Option<Incoming>> {
        loop {
            match self.socket.read().map_err(plain) {
                Ok(Message::Text(text)) => return Ok(Some(serde_json::from_str(&text)?)),
                Ok(_) => continue,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            }
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                return Ok(None);
            };
            let watched = [self.socket.get_ref().as_fd()].into_iter().chain(bell);
            let mut watched = Vec::from_iter(
                watched.map(|watched| PollFd::from_borrowed_fd(watched, PollFlags::IN)),
            );
            let _ = poll(&mut watched, Timespec::try_from(left).ok().as_ref());
            if watched
                .get(1)
                .is_some_and(|bell| !bell.revents().is_empty())
            {
                return Ok(None);
            }
        }
    }

    /// Waits for the answer to call `id`, and passes over all else.
    pub(super) fn answer<T: DeserializeOwned>(
        &mut self,
        id: u64,
        deadline: Instant,
    ) -> io::Result<T> {
        loop {
            let incoming = self
                .receive(deadline, None)?
                .ok_or(io::ErrorKind::TimedOut)?;
            if incoming.id == Some(id) {
                return incoming.content();
            }
        }
    }
}
