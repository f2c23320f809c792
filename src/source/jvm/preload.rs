//! Has a JVM that we start load the agent before its `main`.

use std::ffi::OsString;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

use super::Process;
use super::library::Library;
use crate::model::now_ns;
use crate::source::launch::Plan;

const VARIABLE: &str = "JAVA_TOOL_OPTIONS";

fn mark() -> String {
    format!("heaptop-waits-{}-", std::process::id())
}

/// Where this cannot be done, the JVM is attached to once it runs.
pub(super) fn arrange(plan: &mut Plan) -> Option<()> {
    // The agent starts only while this socket is there. It goes with us, however we end.
    let name = format!("{}{}", mark(), now_ns());
    let waiting = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).ok()?).ok()?;
    let mut option =
        OsString::from(format!("-agentpath:{}={name}", Library::for_good().ok()?.display()));
    if Path::new(plan.words.first()?).ends_with("java") {
        plan.words.insert(1, option);
    } else {
        // This reaches through any script, at the price of a line on the JVM's standard error.
        std::env::var_os(VARIABLE).into_iter().for_each(|own| option.extend([" ".into(), own]));
        plan.environment.push((VARIABLE, option));
    }
    plan.until_attached.push(waiting.into());
    Some(())
}

pub(super) fn was_arranged_for(process: &Process) -> bool {
    ["cmdline", "environ"].iter().any(|file| process.read(file).contains(&mark()))
}
