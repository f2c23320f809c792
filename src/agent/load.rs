//! What the agents share for starting with their program.
#![allow(unsafe_code)]

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use super::guard::guarded;
use crate::ipc::Publisher;
use crate::support::restrictions;

/// How long a program is held back for the monitor that started it.
pub(super) const WAIT_AT_START: Duration = Duration::from_secs(3);
/// A monitor that loaded us and was killed before it connected must not leave us running.
const WAIT_FOR_MONITOR: Duration = Duration::from_secs(5);

/// Tells how long a session lasts: until its last monitor has gone, or none has come in time.
pub(super) struct Audience {
    awaited_until: Instant,
}

impl Audience {
    pub(super) fn awaited() -> Self {
        Self { awaited_until: Instant::now() + WAIT_FOR_MONITOR }
    }

    pub(super) fn has_come(&mut self) {
        self.awaited_until = Instant::now();
    }

    pub(super) fn remains(&self, publisher: &Publisher) -> bool {
        Instant::now() < self.awaited_until || !publisher.leave_if_unwatched()
    }
}

/// The loader calls this.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        guarded(super::python::on_load);
    }
    on_load
};

/// Whether the socket of this name is there, which it is while a monitor waits for a program that it
/// has started. Children inherit the name, and without the socket nothing happens in them.
pub(super) fn is_awaited(name: &[u8]) -> bool {
    let connect = || UnixDatagram::unbound()?.connect_addr(&SocketAddr::from_abstract_name(name)?);
    // The monitor has checked only its own limits and filters, and ends the name with a digest of them.
    name.ends_with(restrictions("/proc/self".as_ref()).as_bytes()) && connect().is_ok()
}
