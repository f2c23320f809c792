//! CPython: has the process load the embedded agent, by ptrace or by `LD_PRELOAD`.

mod build;
mod heap;
mod identity;
mod preload;

use std::time::{Duration, Instant};

use super::launch::Plan;
use super::live::Joined;
use super::load::{self, ATTACH_TIMEOUT};
use super::preflight::Step;
use super::trace::{Activity, ByPtrace, Entry, not_permitted};
use super::{Attachment, Identity, Options, Process, Runtime};
use crate::agent::python::entry::FUNCTION;
use crate::error::{Error, Result};
use crate::model::{Accuracy, Measure};

/// A program that embeds the interpreter may never run a file, and so never start a preloaded agent.
const PRELOAD_TIMEOUT: Duration = Duration::from_millis(2500);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(super) struct CPython;

impl Runtime for CPython {
    fn recognise(&self, process: &Process) -> Option<Identity> {
        identity::of(process)
    }

    fn prepare(&self, plan: &mut Plan) {
        preload::arrange(plan);
    }

    fn attach(&self, process: Process, options: &Options) -> Result<Attachment> {
        let deadline = Instant::now() + ATTACH_TIMEOUT;
        loop {
            let Joined { target, attachment } = connect(&process, options)?;
            let live = target
                .heaps
                .first()
                .and_then(|heap| heap.accuracy.of(Measure::Live));
            if !options.exact || live == Some(Accuracy::Exact) {
                return attachment.with_walks_if_possible(heap::plan, process, options);
            }
            // The agent may be that of a monitor which has just gone.
            drop(attachment);
            if Instant::now() > deadline || process.exits_within(POLL_INTERVAL) {
                return Err(Error::new(
                    format!(
                        "process {} is already being watched without --exact",
                        process.pid
                    ),
                    "Quit that heaptop first, or leave the option out.",
                ));
            }
        }
    }
}

fn connect(process: &Process, options: &Options) -> Result<Joined> {
    let is_preloaded = preload::was_arranged_for(process) && !identity::is_uwsgi(process);
    let argument = |activity| (activity != Activity::CompiledCode).then_some(options.exact.into());
    let mut by_ptrace = ByPtrace::new(Entry {
        steps: if options.exact {
            &[Step::Agent, Step::ExactCounting]
        } else {
            &[Step::Agent]
        },
        own_faults: &[],
        function: FUNCTION,
        argument: &argument,
    });
    let is_ready = |waited| Ok(is_ready(process, is_preloaded, waited)?);
    Ok(load::attach(process, is_ready, &mut by_ptrace, None)?)
}

fn is_ready(process: &Process, is_preloaded: bool, waited: Duration) -> Result<bool> {
    let awaits_preload = is_preloaded && waited < PRELOAD_TIMEOUT;
    match build::has_interpreter(process) {
        // A preloaded agent needs no permission to trace.
        Err(error) if !awaits_preload || error != not_permitted(process.pid) => Err(error),
        Ok(true) if !awaits_preload => identity::refuse_uwsgi_master(process).map(|()| true),
        _ if waited > ATTACH_TIMEOUT => Err(Error::new(
            format!("process {} has not loaded its interpreter", process.pid),
            "It may be starting. Try again in a moment.",
        )),
        _ => Ok(false),
    }
}
