//! Tells an agent that was loaded with its program whether a monitor wants it there.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use crate::support::restrictions;

/// Returns whether the socket of this name exists, which it does while a monitor waits for a program
/// that it has started. Children inherit the name, and without the socket nothing happens in them.
pub(super) fn is_awaited(name: &[u8]) -> bool {
    let connect = || UnixDatagram::unbound()?.connect_addr(&SocketAddr::from_abstract_name(name)?);
    // The monitor has checked only its own limits and filters, and ends the name with a digest of them.
    name.ends_with(restrictions("/proc/self".as_ref()).as_bytes()) && connect().is_ok()
}
