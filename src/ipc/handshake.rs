//! How a monitor and a target come to share a pair of channels.
//!
//! An `ipc-channel` server takes one client, cannot say who that is, and blocks until it speaks.
//! So a monitor first rings at a plain socket, where the kernel names the caller and reads can time
//! out. It is given a server of its own, sends its channels there, and only then says "ready".

use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use ipc_channel::ipc::{IpcBytesReceiver, IpcBytesSender, IpcOneShotServer, IpcSender};
use minicbor::{Decode, Encode};

use crate::model::now_ns;

/// The version is raised only for a change that an older reader cannot skip. Every side keeps
/// speaking the older versions, and the two use the lower of their numbers.
pub(super) const PROTOCOL: u32 = 1;
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// `ipc-channel` adds 18 bytes, and silently cuts a socket's path at 107.
const MAX_TMPDIR: usize = 89;
/// A handshake has at most this many descriptors open at once, besides the caller's.
const DESCRIPTORS: usize = 8;

/// These are the target's ends of the channels for messages and for requests.
pub(super) type TargetEnds = (IpcBytesSender, IpcBytesReceiver);

/// Both sides send a greeting, and the monitor sends its own first.
#[derive(Debug, Default, Encode, Decode)]
#[cbor(map)]
pub(super) struct Greeting {
    #[n(0)]
    pub protocol: u32,
    /// The target names the server that the channels are to be sent to.
    #[n(1)]
    pub server: Option<String>,
    /// The target says here why it has no server.
    #[n(2)]
    pub refusal: Option<String>,
    /// The monitor says here whether it can read sites whose stacks are named by number.
    #[n(3)]
    #[cbor(default)]
    pub takes_stack_ids: bool,
    /// The monitor says here whether it wants the lines of the target's log.
    #[n(4)]
    #[cbor(default)]
    pub wants_log: bool,
    /// The monitor says here that it has called only for the target's `mem` file.
    #[n(5)]
    #[cbor(default)]
    pub wants_memory: bool,
    /// The monitor says here that it has called only for the references of the next search.
    #[n(6)]
    #[cbor(default)]
    pub wants_search: bool,
}

impl Greeting {
    pub(super) fn write(&self, mut connection: &UnixStream) -> io::Result<()> {
        let body = minicbor::to_vec(self).map_err(io::Error::other)?;
        connection.write_all(&[&(body.len() as u16).to_le_bytes()[..], &body].concat())
    }

    pub(super) fn read(mut connection: &UnixStream) -> io::Result<Self> {
        connection.set_read_timeout(Some(READ_TIMEOUT))?;
        let mut length = [0; 2];
        connection.read_exact(&mut length)?;
        let mut body = vec![0; u16::from_le_bytes(length).into()];
        connection.read_exact(&mut body)?;
        minicbor::decode(&body).map_err(io::Error::other)
    }
}

/// Runs the target's side, once it has read the monitor's greeting.
pub(super) fn answer(
    mut connection: &UnixStream,
    theirs: &Greeting,
    has_room: bool,
) -> io::Result<TargetEnds> {
    let ours = || Greeting {
        protocol: theirs.protocol.min(PROTOCOL),
        ..Greeting::default()
    };
    let opened = if has_room {
        open_server(connection)
    } else {
        Err(io::Error::other("too many monitors"))
    };
    let (server, name) = opened.inspect_err(|error| {
        let _ = Greeting {
            refusal: Some(error.to_string()),
            ..ours()
        }
        .write(connection);
    })?;
    Greeting {
        server: Some(name.clone()),
        ..ours()
    }
    .write(connection)?;
    connection.read_exact(&mut [0])?;
    // Behind a monitor that has connected this is never seen. Without one it ends the wait.
    drop(IpcSender::<TargetEnds>::connect(name)?);
    let (_, ends) = server.accept().map_err(io::Error::other)?;
    Ok(ends)
}

fn open_server(connection: &UnixStream) -> io::Result<(IpcOneShotServer<TargetEnds>, String)> {
    // `ipc-channel` panics at each of these, and for lack of descriptors is then broken for good.
    let temporary = std::env::temp_dir();
    if temporary
        .to_str()
        .is_none_or(|path| path.len() > MAX_TMPDIR)
    {
        return Err(io::Error::other(
            "its TMPDIR is too long to hold a socket, or is not UTF-8",
        ));
    }
    let trial = temporary.join(format!(
        "heaptop-{}-{:?}",
        now_ns(),
        std::thread::current().id()
    ));
    let made = std::fs::create_dir(&trial).and_then(|()| std::fs::remove_dir(&trial));
    made.map_err(|error| io::Error::other(format!("its TMPDIR cannot be written to: {error}")))?;
    drop(
        (0..DESCRIPTORS)
            .map(|_| connection.try_clone())
            .collect::<io::Result<Vec<_>>>()?,
    );

    let (server, name) = IpcOneShotServer::new()?;
    let folder = Path::new(&name).parent().ok_or(io::ErrorKind::NotFound)?;
    std::fs::set_permissions(folder, std::fs::Permissions::from_mode(0o700))?;
    Ok((server, name))
}
