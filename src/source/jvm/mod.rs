//! HotSpot: loads the embedded agent through the JVM's attach mechanism.

mod inspect;
mod library;
mod socket;

use std::time::{Duration, Instant};

use self::library::Library;
use super::{Attachment, Identity, Options, Process, Runtime, live};
use crate::agent::jvm::failure::Failure;
use crate::error::{Error, Explain, Result};
use crate::ipc::Connection;
use crate::ipc::rendezvous::user_folder;
use crate::model::{Action, Request};

/// For a JVM that is still starting, or an agent that is just leaving.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct HotSpot;

impl Runtime for HotSpot {
    fn recognise(&self, process: &Process) -> Option<Identity> {
        if !inspect::is_hotspot(process) {
            return None;
        }
        let counters = inspect::counters(process);
        let name = counters.as_ref().and_then(|counters| counters.program());
        Some(Identity {
            name: name.or_else(|| inspect::program(process)).unwrap_or(process.command.clone()),
            runtime: counters.map_or_else(|| "HotSpot".into(), |counters| counters.runtime()),
        })
    }

    fn attach(&self, process: Process, options: &Options) -> Result<Attachment> {
        let connection = connect(&process)?;
        let attachment = live::attachment(process, connection);
        let max_pause_ns = (!options.census).then_some(options.max_pause.as_nanos() as u64);
        attachment.remote.request(&Request { heap: 0, action: Action::Census, max_pause_ns })?;
        Ok(attachment)
    }
}

fn connect(process: &Process) -> Result<Connection> {
    // Another monitor's agent serves us too.
    if let Ok(connection) = live::connect(process) {
        return Ok(connection);
    }
    inspect::wait_until_attachable(process)?;
    let deadline = Instant::now() + PATIENCE;
    loop {
        let connection = load_agent(process)?.then(|| live::connect(process));
        match connection {
            Some(Ok(connection)) => return Ok(connection),
            _ if Instant::now() < deadline => {}
            Some(failed) => {
                let doing = format_args!("cannot connect to the agent in process {}", process.pid);
                return failed.explain(doing, "It leaves by itself; try again.");
            }
            None => return Err(refusal(process, Failure::Starting)),
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Returns false if the JVM is not yet ready for it.
fn load_agent(process: &Process) -> Result<bool> {
    let door = socket::open(process)?;
    let library = Library::place(process).explain(
        format_args!("cannot put the agent in the /tmp of process {}", process.pid),
        format_args!(
            "Make room there, and remove {} if it is another user's.",
            user_folder(process.uid).display()
        ),
    )?;
    let reply = socket::command(process, door, ["load", &library.inner_path(), "true", ""])?;
    // From JDK 21 on, a load that failed has status 0 too.
    let code = reply.lines().find_map(|line| line.strip_prefix("return code: ")?.parse().ok());
    match (code, code.and_then(Failure::from_code)) {
        (Some(0), _) => Ok(true),
        (_, Some(Failure::Starting)) => Ok(false),
        _ if reply.contains("live phase") => Ok(false),
        (_, Some(failure)) => Err(refusal(process, failure)),
        _ if reply.contains("EnableDynamicAgentLoading") => Err(Error::new(
            format!("process {} does not allow agents to be loaded while it runs", process.pid),
            "Start it with -XX:+EnableDynamicAgentLoading.",
        )),
        _ => Err(Error::new(
            format!(
                "process {} did not load the agent: {}",
                process.pid,
                reply.trim().replace('\n', " ")
            ),
            "It needs JDK 11 or later, a /tmp that allows execution, and the libc that heaptop was built for.",
        )),
    }
}

fn refusal(process: &Process, failure: Failure) -> Error {
    let (cause, remedy) = match failure {
        Failure::TooOld => ("is older than JDK 11", "heaptop needs JDK 11 or later."),
        Failure::SamplerTaken => {
            ("has another profiler sampling its allocations", "Stop that profiler first.")
        }
        Failure::NoCounters => {
            ("keeps no performance counters", "Start it without -XX:-UsePerfData.")
        }
        Failure::UnsupportedCollector => {
            ("uses a collector that heaptop cannot follow", "It follows G1, Parallel and Serial.")
        }
        Failure::CannotListen => (
            "could not open a socket in its /tmp",
            "Check its free descriptors, and the room there.",
        ),
        Failure::Starting => ("has not finished starting", "Try again in a moment."),
        Failure::Internal => {
            ("could not start the agent", "It may be out of memory or threads; try again.")
        }
    };
    Error::new(format!("process {} {cause}", process.pid), remedy)
}
