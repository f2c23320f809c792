//! CPython: has the process load the embedded agent, by ptrace or by `LD_PRELOAD`.

mod build;
mod identity;
mod preload;

use std::time::{Duration, Instant};

use super::launch::Plan;
use super::load::{self, Joined};
use super::preflight::Step;
use super::trace::{Activity, Entry};
use super::{Attachment, Identity, Options, Process, Runtime};
use crate::agent::python::entry::FUNCTION;
use crate::error::{Error, Result};
use crate::model::{Accuracy, Measure};

/// An interpreter that is still starting, or an agent that is just leaving, is waited for this long.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(5);
/// A program that embeds the interpreter may never run a file, and so never start a preloaded agent.
const PRELOAD_TIMEOUT: Duration = Duration::from_millis(2500);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct CPython;

impl Runtime for CPython {
    fn runs(&self, process: &Process) -> bool {
        identity::flavour(process).is_some()
    }

    fn recognise(&self, process: &Process) -> Option<Identity> {
        identity::of(process)
    }

    fn prepare(&self, plan: &mut Plan) {
        preload::arrange(plan);
    }

    fn attach(&self, process: Process, options: &Options) -> Result<Attachment> {
        let deadline = Instant::now() + ATTACH_TIMEOUT;
        loop {
            let (target, attachment) = connect(&process, options)?;
            let live = target.heaps.first().and_then(|heap| heap.accuracy.of(Measure::Live));
            if !options.exact || live == Some(Accuracy::Exact) {
                return attachment.with_first_requests(options);
            }
            // The agent may be that of a monitor which has just gone.
            drop(attachment);
            if Instant::now() > deadline || process.exits_within(POLL_INTERVAL) {
                return Err(Error::new(
                    format!("process {} is already being watched without --exact", process.pid),
                    "Quit that heaptop first, or leave the option out.",
                ));
            }
        }
    }
}

fn connect(process: &Process, options: &Options) -> Result<Joined> {
    let (pid, began) = (process.pid, Instant::now());
    let preloads = preload::was_arranged_for(process) && !identity::is_uwsgi(process);
    loop {
        // Another monitor's agent serves us too.
        if let Some(joined) = load::join_within(process, Duration::ZERO)? {
            return Ok(joined);
        }
        let awaits_preload = preloads && began.elapsed() < PRELOAD_TIMEOUT;
        match build::has_interpreter(process) {
            // A preloaded agent needs no permission to trace.
            Err(error) if !awaits_preload || error != super::trace::not_permitted(pid) => {
                return Err(error);
            }
            Ok(true) if !awaits_preload => break,
            _ => {}
        }
        if process.exits_within(POLL_INTERVAL) {
            return Err(process.exited());
        }
        if began.elapsed() > ATTACH_TIMEOUT {
            return Err(Error::new(
                format!("process {pid} has not loaded its interpreter"),
                "It may be starting. Try again in a moment.",
            ));
        }
    }
    identity::refuse_uwsgi_master(process)?;
    let steps: &[Step] =
        if options.exact { &[Step::Agent, Step::ExactCounting] } else { &[Step::Agent] };
    let argument = |activity| (activity != Activity::CompiledCode).then_some(options.exact.into());
    Ok(load::by_ptrace(process, steps, &Entry { function: FUNCTION, argument: &argument })?)
}
