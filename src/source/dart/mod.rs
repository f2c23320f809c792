//! The Dart VM: no agent, only its service protocol. It is never signalled, since the signal that
//! toggles the service of a JIT process kills a compiled one.

mod address;
mod group;
mod protocol;
mod schedules;
mod stopwatch;
mod watch;

use std::time::{Duration, Instant};

pub(super) use self::address::Address;
use super::launch::Plan;
use super::{Attachment, Identity, Options, Process, Runtime};
use crate::error::{Error, Result};

/// A VM that is still starting gets this long to open its service.
const START_UP_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) struct Dart;

fn is_vm(process: &Process) -> bool {
    process
        .executable()
        .is_some_and(|path| path.ends_with("/dartvm") || path.ends_with("/dart"))
}

impl Runtime for Dart {
    fn recognise(&self, process: &Process) -> Option<Identity> {
        // In a compiled program, this is the only sign of Dart.
        if !is_vm(process) && !process.has_thread("dart:io EventHa") {
            return None;
        }
        Some(Identity {
            is_supported: is_vm(process) && !address::of(process).is_empty(),
            ..Identity::new(program_of(process), "Dart".into())
        })
    }

    /// The service listens on the loopback only, and takes a token that only our user can read.
    fn prepare(&self, plan: &mut Plan) {
        let has_service =
            |word: &std::ffi::OsString| address::opens_service(&word.to_string_lossy());
        if !plan
            .words
            .first()
            .is_some_and(|word| std::path::Path::new(word).ends_with("dart"))
        {
            return;
        }
        let file = tempfile::Builder::new()
            .prefix("heaptop-dart-")
            .suffix(".json")
            .tempfile();
        let Some((_, path)) = file.ok().and_then(|file| file.keep().ok()) else {
            return;
        };
        let mut words = vec![format!("--write-service-info={}", path.display())];
        if !plan.words.iter().any(has_service) {
            words.extend(
                [
                    "--enable-vm-service=0",
                    "--no-dds",
                    "-DSILENT_VM_SERVICE=true",
                ]
                .map(String::from),
            );
        }
        plan.leftovers.push(path);
        plan.words.splice(1..1, words.into_iter().map(Into::into));
    }

    fn attach(&self, process: Process, options: &Options) -> Result<Attachment> {
        let pid = process.pid;
        let deadline = Instant::now() + START_UP_TIMEOUT;
        if !is_vm(&process) {
            return Err(Error::new(
                format!("process {pid} is a compiled Dart program, which has no VM service"),
                "Run its source with `heaptop run -- dart FILE`.",
            ));
        }
        let mut failure = Error::new(
            format!("the VM service of process {pid} was not found"),
            "Give heaptop the URI that the VM printed, or start the program with `heaptop run`.",
        );
        loop {
            for address in address::of(&process) {
                match watch::attach(&address, Some(&process), options) {
                    Ok(attachment) => return Ok(attachment),
                    Err(error) => failure = error,
                }
            }
            // It is empty for a moment, as `dart` turns into `dartvm`.
            let words = process.read("cmdline");
            let may_come = words.is_empty() || words.split('\0').any(address::opens_service);
            if !may_come || Instant::now() > deadline {
                return Err(failure);
            } else if process.exits_within(POLL_INTERVAL) {
                return Err(process.exited());
            }
        }
    }
}

/// Attaches to a VM that is known by its URI alone, and may be on another machine.
pub(super) fn attach(address: &Address, options: &Options) -> Result<Attachment> {
    watch::attach(address, None, options)
}

/// The program's arguments are left out.
fn program_of(process: &Process) -> String {
    let words = process.read("cmdline");
    let script = words
        .split('\0')
        .skip(1)
        .find(|word| !word.starts_with('-') && word.contains('.'));
    script
        .and_then(|path| path.rsplit('/').next())
        .unwrap_or(&process.command)
        .into()
}
