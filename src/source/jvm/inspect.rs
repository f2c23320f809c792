//! Learns what a JVM is by reading alone. Attaching takes a SIGQUIT, which kills any other
//! process, and a JVM too unless it is ready for it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::process::Signal;

use super::{Failure, Identity, Process};
use crate::agent::jvm::perf_data::{PerfData, runtime_name};
use crate::error::{Error, Result};

/// `-XX:PerfDataMemorySize` can make the file at most this large.
const MAX_COUNTER_BYTES: u64 = 2 << 20;

pub(super) fn is_hotspot(process: &Process) -> bool {
    let maps = process.read("maps");
    // OpenJ9 has a library of the same name.
    maps.contains("/libjvm.so") && !maps.contains("/libj9vm")
}

pub(super) fn identity(process: &Process) -> Identity {
    let counters = counters(process);
    let name = counters
        .as_ref()
        .and_then(PerfData::program)
        .or_else(|| program(process));
    Identity::new(
        name.unwrap_or_else(|| process.command.clone()),
        counters.map_or_else(
            || "HotSpot".into(),
            |counters| runtime_name(counters.release(), counters.collector()),
        ),
    )
}

/// Reads the JVM's `hsperfdata` file, which lies in a folder named for a user that we may not know.
pub(super) fn counters(process: &Process) -> Option<PerfData> {
    let root = process.root().ok()?;
    let names = fs::read_dir(root.folder("/tmp").ok()?.entry(""))
        .ok()?
        .flatten()
        .map(|entry| entry.file_name());
    names
        .filter(|name| name.as_encoded_bytes().starts_with(b"hsperfdata_"))
        .find_map(|name| {
            let folder = root.folder(Path::new("/tmp").join(name)).ok()?;
            let path = folder.entry(process.inner_pid.to_string());
            // Anyone can plant a link or a pipe there.
            let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
            let file = File::options()
                .read(true)
                .custom_flags(flags)
                .open(path)
                .ok()?;
            file.metadata()
                .ok()
                .filter(|found| found.is_file() && found.uid() == process.uid)?;
            let mut bytes = Vec::new();
            file.take(MAX_COUNTER_BYTES).read_to_end(&mut bytes).ok()?;
            PerfData::parse(bytes)
        })
}

/// Returns the main class or jar on its command line, for a JVM with no counters file.
fn program(process: &Process) -> Option<String> {
    const WITH_VALUE: [&str; 9] = [
        "-cp",
        "-classpath",
        "--class-path",
        "-p",
        "--module-path",
        "--add-modules",
        "--add-opens",
        "--add-exports",
        "--add-reads",
    ];
    let line = process.read("cmdline");
    let words: Vec<&str> = line.split('\0').collect();
    let is_main =
        |pair: &&[&str]| !WITH_VALUE.contains(&pair[0]) && !pair[1].starts_with(['-', '@']);
    let main = words.windows(2).find(is_main)?[1].rsplit('/').next()?;
    (process.command == "java" && !main.is_empty()).then(|| main.to_owned())
}

/// Returns whether a SIGQUIT would be handled, and by the JVM's own thread for it.
pub(super) fn survives_sigquit(process: &Process) -> bool {
    // JDK 8 does not name its threads, and sets its handler only once that thread runs.
    process.catches(Signal::QUIT) && (process.has_thread("Signal Dispatch") || is_jdk_8(process))
}

/// Refuses a JVM whose options forbid an attach, so that it is never signalled.
pub(super) fn check_settings(process: &Process) -> Result<()> {
    let counters = counters(process);
    let counters = counters.as_ref();
    let disabled = match counters.and_then(|counters| counters.text("sun.rt.jvmCapabilities")) {
        Some(capabilities) => capabilities.starts_with('0'),
        None => {
            (process.read("cmdline") + &process.read("environ")).contains("+DisableAttachMechanism")
        }
    };
    if disabled {
        let cause = format!("process {} has attaching disabled", process.pid);
        return Err(Error::new(
            cause,
            "Start it without -XX:+DisableAttachMechanism.",
        ));
    }
    Ok(())
}

/// Returns a reason why the agent cannot be loaded, if one is known without trying.
pub(super) fn why_no_agent(process: &Process) -> Option<String> {
    let why = match counters(process).and_then(|counters| counters.release()) {
        _ if is_jdk_8(process) => Failure::TooOld.clause(),
        _ if process.has_another_libc() => "it has another libc than the agent was built for",
        Some(..11) => Failure::TooOld.clause(),
        _ => return None,
    };
    Some(why.into())
}

/// Up to JDK 8, the libraries are in a folder named for the processor.
pub(super) fn is_jdk_8(process: &Process) -> bool {
    let maps = process.read("maps");
    ["amd64", "aarch64", "i386"]
        .iter()
        .any(|processor| maps.contains(&format!("/lib/{processor}/server/libjvm.so")))
}
