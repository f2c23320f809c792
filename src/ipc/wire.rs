//! Messages in pieces. `ipc-channel` sends a large message through a second socket, and blocks
//! for good if the receiver dies meanwhile; small ones fail cleanly.

use std::io;

use ipc_channel::IpcError;
use ipc_channel::ipc::{IpcBytesReceiver, IpcBytesSender};

use crate::model::Message;

const PIECE_BYTES: usize = 32 * 1024;
const MORE: u8 = 1;
const LAST: u8 = 0;

pub(super) fn send(channel: &IpcBytesSender, bytes: &[u8]) -> io::Result<()> {
    let mut pieces = bytes.chunks(PIECE_BYTES).peekable();
    while let Some(piece) = pieces.next() {
        let flag = if pieces.peek().is_some() { MORE } else { LAST };
        let piece = [&[flag], piece].concat();
        while let Err(error) = channel.send(&piece) {
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
    }
    Ok(())
}

/// Returns the next whole message, or `None` once the other side has gone. It never returns a part
/// of one.
pub(super) fn receive(channel: &IpcBytesReceiver) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    loop {
        let piece = match channel.recv() {
            Ok(piece) => piece,
            Err(IpcError::Io(error)) => match error.kind() {
                io::ErrorKind::Interrupted => continue,
                io::ErrorKind::ConnectionReset => return Ok(None),
                _ => return Err(error),
            },
            Err(_) => return Ok(None),
        };
        let (&flag, piece) = piece.split_first().unwrap_or((&LAST, &[]));
        if bytes.len() + piece.len() > Message::MAX_BYTES {
            return Err(io::Error::other("a message is larger than 64 MiB"));
        }
        bytes.extend_from_slice(piece);
        if flag == LAST {
            return Ok(Some(bytes));
        }
    }
}
