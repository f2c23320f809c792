//! Learns what a JVM is by reading alone. Attaching takes a SIGQUIT, which kills any other
//! process, and a JVM too unless it is ready for it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{Failure, Process, refusal, socket};
use crate::agent::jvm::perf_data::PerfData;
use crate::error::{Error, Result};

const START_UP: Duration = Duration::from_secs(3);
/// The largest that `-XX:PerfDataMemorySize` can make the file.
const MAX_COUNTER_BYTES: u64 = 2 << 20;

pub(super) fn is_hotspot(process: &Process) -> bool {
    let maps = process.read("maps");
    // OpenJ9 has a library of the same name.
    maps.contains("/libjvm.so") && !maps.contains("/libj9vm")
}

/// Its `hsperfdata` file, which lies in a folder named for a user that we may not know.
pub(super) fn counters(process: &Process) -> Option<PerfData> {
    let folders = fs::read_dir(process.path("/tmp")).ok()?.flatten();
    let mut folders =
        folders.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"hsperfdata_"));
    folders.find_map(|folder| {
        let path = folder.path().join(process.inner_pid.to_string());
        // Anyone can plant a link or a pipe there.
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(path).ok()?;
        file.metadata().ok().filter(|found| found.is_file() && found.uid() == process.uid)?;
        let mut bytes = Vec::new();
        file.take(MAX_COUNTER_BYTES).read_to_end(&mut bytes).ok()?;
        PerfData::parse(bytes)
    })
}

/// The main class or jar on its command line, for a JVM with no counters file.
pub(super) fn program(process: &Process) -> Option<String> {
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

/// Whether a SIGQUIT would be handled, and by the JVM's own thread for it.
pub(super) fn survives_sigquit(process: &Process) -> bool {
    process.catches(Signal::QUIT) && process.has_thread("Signal Dispatch")
}

pub(super) fn wait_until_attachable(process: &Process) -> Result<()> {
    let deadline = Instant::now() + START_UP;
    loop {
        let ready = survives_sigquit(process) || socket::connect(process).is_ok();
        check_settings(process)?;
        if ready {
            return Ok(());
        }
        if process.exits_within(Duration::from_millis(5)) {
            return Err(process.exited());
        }
        if Instant::now() > deadline {
            return Err(Error::new(
                format!(
                    "process {} has no attach socket and is not ready for the signal that opens one",
                    process.pid
                ),
                "It may still be starting, or be JDK 8; with -Xrs it cannot reopen a socket that was deleted.",
            ));
        }
    }
}

/// Refuses what is known not to work, so that it is spared the signal.
fn check_settings(process: &Process) -> Result<()> {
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
        return Err(Error::new(cause, "Start it without -XX:+DisableAttachMechanism."));
    }
    if counters.and_then(PerfData::release).is_some_and(|release| release < 11) {
        return Err(refusal(process, Failure::TooOld));
    }
    if counters.and_then(PerfData::collector).is_some_and(|collector| !collector.is_supported()) {
        return Err(refusal(process, Failure::UnsupportedCollector));
    }
    Ok(())
}
