//! The socket at which a target waits for monitors.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::{Shutdown, shutdown};
use rustix::process::geteuid;

use super::rendezvous::{PrivateFolder, socket_name};
use crate::support::{peer, spawn};

/// Each caller costs the target a thread, so past this many they are hung up on.
const MAX_CALLERS: usize = 64;

/// Dropping it removes the socket and ends its thread.
pub(super) struct Listener {
    socket: Arc<UnixListener>,
    folder: PrivateFolder,
    name: String,
    pid: u32,
}

impl Listener {
    /// Runs `serve` on a thread of its own for each caller that is root or this process's user.
    pub(super) fn open(serve: impl Fn(UnixStream) + Send + Sync + 'static) -> io::Result<Self> {
        let (folder, pid) = (PrivateFolder::own()?, std::process::id());
        let name = socket_name(Path::new("/proc/self"), pid)?;
        folder.sweep(&name);
        // An `exec` keeps the pid and the start time, and leaves the old program's socket behind.
        let path = folder.entry(&name);
        if UnixStream::connect(&path).is_err() {
            let _ = std::fs::remove_file(&path);
        }
        let socket = Arc::new(UnixListener::bind(path)?);
        let listener = Self { socket: socket.clone(), folder, name, pid };
        spawn("heaptop-listen", move || take_callers(&socket, Arc::new(serve)))?;
        Ok(listener)
    }
}

fn take_callers(socket: &UnixListener, serve: Arc<impl Fn(UnixStream) + Send + Sync + 'static>) {
    loop {
        let door = match socket.accept() {
            Ok((door, _)) => door,
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => return,
            Err(_) => {
                // Out of descriptors or memory, which may pass.
                thread::sleep(Duration::from_millis(200));
                continue;
            }
        };
        let trusted = peer(&door).is_ok_and(|caller| [0, geteuid().as_raw()].contains(&caller.uid));
        // Each caller's thread holds one reference.
        if trusted && Arc::strong_count(&serve) <= MAX_CALLERS {
            let serve = serve.clone();
            let _ = spawn("heaptop-serve", move || serve(door));
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A forked child shares the socket, and must leave it to its parent.
        if self.pid == std::process::id() {
            let _ = std::fs::remove_file(self.folder.entry(&self.name));
            let _ = shutdown(&*self.socket, Shutdown::Both);
        }
    }
}
