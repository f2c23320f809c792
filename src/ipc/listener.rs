//! The socket at which a target waits for monitors. All its descriptors stay on its own threads.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::geteuid;

use super::rendezvous::{PrivateFolder, socket_name, user_folder};
use crate::support::{keep_descriptors_apart, peer, spawn};

/// Each caller costs the target a thread, so past this many they are hung up on.
const MAX_CALLERS: usize = 64;
/// If the thread cannot be woken by a connection, it sees within this time that the listener has
/// ended.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping it removes the socket and ends its thread.
pub(super) struct Listener {
    path: PathBuf,
    is_over: Arc<AtomicBool>,
    pid: u32,
}

impl Listener {
    /// Runs `serve` on a thread of its own for each caller that is root or this process's user.
    pub(super) fn open(serve: impl Fn(UnixStream) + Send + Sync + 'static) -> io::Result<Self> {
        let is_over = Arc::<AtomicBool>::default();
        let (bound, outcome) = mpsc::channel();
        let seen_over = is_over.clone();
        spawn("heaptop-listen", move || {
            // SAFETY: the socket and all that comes of it stay on this thread and those that it starts.
            #[allow(unsafe_code)]
            unsafe {
                keep_descriptors_apart();
            }
            match bind() {
                Ok((socket, path)) => {
                    let _ = bound.send(Ok(path));
                    take_callers(&socket, &seen_over, Arc::new(serve));
                }
                Err(error) => drop(bound.send(Err(error))),
            }
        })?;
        Ok(Self {
            path: outcome.recv().map_err(io::Error::other)??,
            is_over,
            pid: std::process::id(),
        })
    }
}

fn bind() -> io::Result<(UnixListener, PathBuf)> {
    let folder = PrivateFolder::own()?;
    let name = socket_name(Path::new("/proc/self"), std::process::id())?;
    folder.sweep(&name);
    // An `exec` keeps the pid and the start time, and leaves the old program's socket behind.
    let path = folder.entry(&name);
    if UnixStream::connect(&path).is_err() {
        let _ = std::fs::remove_file(&path);
    }
    let socket = UnixListener::bind(path)?;
    set_socket_timeout(&socket, Timeout::Recv, Some(ACCEPT_TIMEOUT))?;
    Ok((socket, user_folder(geteuid().as_raw()).join(name)))
}

fn take_callers(
    socket: &UnixListener,
    is_over: &AtomicBool,
    serve: Arc<impl Fn(UnixStream) + Send + Sync + 'static>,
) {
    for caller in socket
        .incoming()
        .take_while(|_| !is_over.load(Ordering::Acquire))
    {
        let Ok(connection) = caller else {
            // There is no caller, or descriptors or memory have run out, which may pass.
            thread::sleep(Duration::from_millis(200));
            continue;
        };
        let trusted =
            peer(&connection).is_ok_and(|caller| [0, geteuid().as_raw()].contains(&caller.uid));
        // Each caller's thread holds one reference.
        if trusted && Arc::strong_count(&serve) <= MAX_CALLERS {
            let serve = serve.clone();
            let _ = spawn("heaptop-serve", move || serve(connection));
        }
    }
}

/// This never waits, as `UnixStream::connect` would at a full queue.
fn wake_listener(path: &Path) -> io::Result<()> {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    Ok(rustix::net::connect(socket, &SocketAddrUnix::new(path)?)?)
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A forked child must leave the socket to its parent.
        if self.pid == std::process::id() {
            self.is_over.store(true, Ordering::Release);
            let _ = wake_listener(&self.path);
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
