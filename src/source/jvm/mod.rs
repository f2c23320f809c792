//! Attaches to HotSpot. It loads the embedded agent and walks the heap. Where neither can be done, it
//! takes class histograms.

mod heap;
mod histograms;
mod inspect;
mod preload;
mod search;
mod socket;

use std::time::Duration;

use self::heap::JvmHeap;
use self::histograms::Role;
use super::launch::{Plan, is_awaited_by_us};
use super::library::{Library, reported_failure};
use super::load::{self, Attempt, Loader, Refusal};
use super::preflight::{self, Step};
use super::walks::open_memory;
use super::{Attachment, Identity, Options, Process, RUN_INSTEAD, Runtime};
use crate::agent::jvm::failure::Failure;
use crate::error::{Error, Result};

/// A JVM that has started its own threads gets this long to be ready for an attach.
const START_UP_TIMEOUT: Duration = Duration::from_secs(3);
/// A JVM that heaptop starts may take much longer to get that far, as when it touches a large heap.
const PRELOAD_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct HotSpot;

impl Runtime for HotSpot {
    fn recognise(&self, process: &Process) -> Option<Identity> {
        inspect::is_hotspot(process).then(|| inspect::identity(process))
    }

    fn prepare(&self, plan: &mut Plan) {
        preload::arrange(plan);
    }

    fn attach(&self, process: Process, options: &Options) -> Result<Attachment> {
        options.refuse_exact("a JVM")?;
        let is_preloaded = is_awaited_by_us(&process) && !inspect::is_jdk_8(&process);
        let mut preload_timeout = if is_preloaded {
            PRELOAD_TIMEOUT
        } else {
            Duration::ZERO
        };
        let is_ready = |waited| is_ready(&process, waited, &mut preload_timeout);
        let loaded = load::attach(&process, is_ready, &mut ByAttachSocket, None);
        let open_heap = || JvmHeap::open(&process, open_memory(&process)?);
        let plan = options.walk.then(|| open_heap().map(JvmHeap::into_plan));
        let can_walk = matches!(plan, Some(Ok(_)));
        let attachment = match loaded {
            Ok(joined) => search::with_searches(joined.attachment, process.again()?, options),
            Err(Refusal::Unavailable(why) | Refusal::Unsafe(why)) if can_walk => {
                histograms::attach(process.again()?, Role::BesideWalks, why.cause())?
            }
            Err(Refusal::Unavailable(why) | Refusal::Unsafe(why)) => {
                histograms::attach(process.again()?, Role::Alone, why.cause())?
            }
            Err(Refusal::Final(why)) if can_walk => {
                histograms::attach(process.again()?, Role::CountersOnly, why.cause())?
            }
            Err(Refusal::Final(error)) => return Err(error),
        };
        attachment.with_plan(plan, process, options)
    }
}

fn is_ready(
    process: &Process,
    waited: Duration,
    preload_timeout: &mut Duration,
) -> Result<bool, Refusal> {
    if waited < *preload_timeout {
        if process.has_thread("Service Thread") {
            *preload_timeout = (waited + START_UP_TIMEOUT).min(*preload_timeout);
        }
        return Ok(false);
    }
    let takes_commands = inspect::survives_sigquit(process) || socket::connect(process).is_ok();
    inspect::check_settings(process)?;
    if takes_commands {
        // If even a command is unsafe, class histograms cannot stand in for the agent.
        preflight::check(process, &command_steps(process))?;
        return inspect::why_no_agent(process).map_or(Ok(true), |why| Err(no_agent(why)));
    }
    if waited > *preload_timeout + START_UP_TIMEOUT {
        let pid = process.pid;
        return Err(Refusal::Final(Error::new(
            format!(
                "process {pid} has no attach socket and is not ready for the signal that opens one"
            ),
            "It may still be starting; with -Xrs it cannot reopen a socket that was deleted.",
        )));
    }
    Ok(false)
}

/// The attach listener keeps its socket once it has been started.
fn command_steps(process: &Process) -> Vec<Step> {
    match socket::connect(process) {
        Ok(_) => vec![Step::JvmCommand],
        Err(_) => vec![Step::JvmListener, Step::JvmCommand],
    }
}

/// `why` is a clause about the JVM, which follows "Class histograms only:" or "No agent:".
fn no_agent(why: impl std::fmt::Display) -> Refusal {
    Refusal::Unavailable(Error::new(why, RUN_INSTEAD))
}

struct ByAttachSocket;

impl Loader for ByAttachSocket {
    fn steps(&self, process: &Process) -> Vec<Step> {
        [command_steps(process), vec![Step::Agent]].concat()
    }

    fn load(&mut self, process: &Process) -> Result<Attempt, Refusal> {
        let library = Library::for_process(process)
            .map_err(|error| no_agent(format!("it has no safe place for the agent ({error})")))?;
        let reply = socket::command(
            process,
            ["load", &library.path.to_string_lossy(), "true", ""],
        );
        library.remove();
        let reply = String::from_utf8_lossy(&reply?).into_owned();
        // From JDK 21 on, a load that failed has status 0 too.
        let code = reply
            .lines()
            .find_map(|line| line.trim_start_matches("return code: ").parse().ok());
        match (code, code.and_then(Failure::from_code)) {
            // The agent listens before the JVM replies, unless it is one that is just leaving.
            (Some(0), _) => Ok(Attempt::Made {
                timeout: Duration::from_millis(20),
                pause: None,
            }),
            (_, Some(Failure::Starting)) => Ok(Attempt::TooEarly),
            // A copy of ours from another path may be just leaving.
            (_, Some(Failure::SamplerTaken)) if process.has_thread("heaptop") => {
                Ok(Attempt::TooEarly)
            }
            _ if reply.contains("live phase") => Ok(Attempt::TooEarly),
            (_, Some(failure)) => Err(match reported_failure(process) {
                Some(detail) => no_agent(format!("{} ({detail})", failure.clause())),
                None => no_agent(failure.clause()),
            }),
            _ if reply.contains("EnableDynamicAgentLoading") => {
                Err(no_agent("it runs with -XX:-EnableDynamicAgentLoading"))
            }
            _ => Err(no_agent(format!(
                "it did not load the agent ({})",
                reply.trim().replace('\n', " ")
            ))),
        }
    }

    /// Class histograms need no agent, so they avoid every failure of one.
    fn is_own_fault(&self, _: &str) -> bool {
        true
    }
}
