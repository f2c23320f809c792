//! CPython: has the process load the embedded agent, by ptrace or by `LD_PRELOAD`.

mod build;
mod identity;
mod image;
#[cfg(target_arch = "x86_64")]
mod inject;
mod preload;
#[cfg(target_arch = "x86_64")]
mod stub;
#[cfg(target_arch = "x86_64")]
mod tracee;

use std::time::{Duration, Instant};

use self::build::Build;
use super::launch::Plan;
use super::{Attachment, Identity, Options, Process, Runtime, live};
use crate::error::{Error, Result};
use crate::model::{Accuracy, Measure};

/// For an interpreter that is still starting, or an agent that is just leaving.
const PATIENCE: Duration = Duration::from_secs(5);
const LOOKS: Duration = Duration::from_millis(2);

pub(super) struct CPython;

impl Runtime for CPython {
    fn recognise(&self, process: &Process) -> Option<Identity> {
        identity::of(process)
    }

    fn prepare(&self, plan: &mut Plan) {
        preload::arrange(plan);
    }

    fn attach(&self, process: Process, options: &Options) -> Result<Attachment> {
        let (pid, began) = (process.pid, Instant::now());
        let mut waits_for_preload = preload::was_arranged_for(&process);
        loop {
            let is_late = began.elapsed() > PATIENCE;
            // Another monitor's agent serves us too.
            let failure = match join(&process, options)? {
                Ok(attachment) => return attachment.with_first_requests(options),
                Err(Absent::CountsOtherwise) => Error::new(
                    format!("process {pid} is already being watched without --exact"),
                    "Quit that heaptop first, or leave the option out.",
                ),
                Err(Absent::NoAgent) => match Build::check(&process)? {
                    Some(build) if !waits_for_preload => {
                        load_agent(&process, &build, options.exact)?
                    }
                    _ => not_ready(pid),
                },
            };
            if process.exits_within(LOOKS) {
                return Err(process.exited());
            }
            // A program that embeds the interpreter may never run a file or a module.
            waits_for_preload &= began.elapsed() < PATIENCE / 2;
            if is_late && process.socket().is_none_or(|_| began.elapsed() > 2 * PATIENCE) {
                return Err(failure);
            }
        }
    }
}

fn not_ready(pid: u32) -> Error {
    Error::new(
        format!("the interpreter in process {pid} is not running"),
        "It may be starting or shutting down. Try again in a moment.",
    )
}

/// Returns what to say if no agent comes of it.
#[cfg(target_arch = "x86_64")]
fn load_agent(process: &Process, build: &Build, exact: bool) -> Result<Error> {
    inject::load_agent(process, build, exact).map(|()| not_ready(process.pid))
}

#[cfg(not(target_arch = "x86_64"))]
fn load_agent(process: &Process, _: &Build, _: bool) -> Result<Error> {
    Err(build::another_architecture(process.pid))
}

enum Absent {
    NoAgent,
    CountsOtherwise,
}

fn join(process: &Process, options: &Options) -> Result<Result<Attachment, Absent>> {
    let Some((target, attachment)) = live::join(process)? else { return Ok(Err(Absent::NoAgent)) };
    let live = target.heaps.first().and_then(|heap| heap.accuracy.of(Measure::Live));
    let fits = !options.exact || live == Some(Accuracy::Exact);
    Ok(if fits { Ok(attachment) } else { Err(Absent::CountsOtherwise) })
}
