//! The TCP ports of a process, which may have a network of its own.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::time::Duration;

use procfs::net::TcpState;
use procfs::process::FDTarget;
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::Process;

const CONNECTING: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Port {
    pub address: SocketAddr,
    /// False if another process in the same network namespace listens there.
    pub is_own: bool,
    pub uid: u32,
}

impl Process {
    /// Returns all listening ports in the network namespace of the process.
    pub(super) fn ports(&self) -> Vec<Port> {
        let Ok(process) = procfs::process::Process::new(self.pid as i32) else {
            return Vec::new();
        };
        let sockets = Vec::from_iter(
            [process.tcp(), process.tcp6()]
                .into_iter()
                .flatten()
                .flatten(),
        );
        let descriptors = process.fd().into_iter().flatten().flatten();
        let own = BTreeSet::from_iter(descriptors.filter_map(
            |descriptor| match descriptor.target {
                FDTarget::Socket(inode) => Some(inode),
                _ => None,
            },
        ));
        let listening = sockets
            .into_iter()
            .filter(|socket| socket.state == TcpState::Listen);
        listening
            .map(|listening| Port {
                address: listening.local_address,
                is_own: own.contains(&listening.inode),
                uid: listening.uid,
            })
            .collect()
    }

    /// Runs `work` where `localhost` means what it does to this process.
    pub(super) fn in_its_network<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let network = self.proc.join("ns/net");
        if fs::read_link(&network).ok() == fs::read_link("/proc/self/ns/net").ok() {
            return Ok(work());
        }
        // The kernel keeps this for each thread, and a socket stays where it was made.
        let moved = || {
            move_into_link_name_space(
                File::open(&network)?.as_fd(),
                Some(LinkNameSpaceType::Network),
            )?;
            Ok(work())
        };
        std::thread::scope(|scope| scope.spawn(moved).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Reads and writes on it time out too.
pub(super) fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect_timeout(&address, CONNECTING)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(CONNECTING))?;
    stream.set_write_timeout(Some(CONNECTING))?;
    Ok(stream)
}
