//! HotSpot: loads the embedded agent, or else takes class histograms.

mod histograms;
mod inspect;
mod preload;
mod socket;

use std::time::{Duration, Instant};

use super::launch::{Plan, is_awaited_by_us};
use super::library::Library;
use super::preflight::{self, Step};
use super::{Attachment, Identity, Options, Process, Runtime, live};
use crate::agent::jvm::failure::Failure;
use crate::error::{Error, Result};

/// For a JVM that is still starting, or an agent that is just leaving.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct HotSpot;

/// Why there is no agent in a JVM that takes commands, as a clause.
type NoAgent = String;

impl Runtime for HotSpot {
    fn runs(&self, process: &Process) -> bool {
        inspect::is_hotspot(process)
    }

    fn recognise(&self, process: &Process) -> Option<Identity> {
        inspect::is_hotspot(process).then(|| inspect::identity(process))
    }

    fn prepare(&self, plan: &mut Plan) {
        preload::arrange(plan);
    }

    fn attach(&self, process: Process, options: &Options) -> Result<Attachment> {
        options.refuse_exact("a JVM")?;
        match connect(&process)? {
            Ok(attachment) => attachment.with_first_requests(options),
            Err(why) => histograms::attach(process, options, &why),
        }
    }
}

fn connect(process: &Process) -> Result<Result<Attachment, NoAgent>> {
    if is_awaited_by_us(process) {
        inspect::wait_for_agent(process);
    }
    // Another monitor's agent serves us too.
    if let Some((_, attachment)) = live::join(process)? {
        return Ok(Ok(attachment));
    }
    inspect::wait_until_attachable(process)?;
    // The listener's socket stays once it has been opened.
    let is_listening = socket::connect(process).is_ok();
    let steps: &[Step] =
        if is_listening { &[Step::JvmCommand] } else { &[Step::JvmListener, Step::JvmCommand] };
    preflight::check(process, steps)?;
    if let Some(why) = inspect::why_no_agent(process) {
        return Ok(Err(why));
    }
    if let Err(error) = preflight::check(process, &[steps, &[Step::Agent]].concat()) {
        return Ok(Err(error.cause().into()));
    }
    let deadline = Instant::now() + PATIENCE;
    loop {
        let failure = match load_agent(process)? {
            Loading::Done => match live::connect(process) {
                Ok(connection) => match live::greeted(process, connection)? {
                    Some((_, attachment)) => return Ok(Ok(attachment)),
                    None => format!("the agent in process {} is leaving", process.pid),
                },
                Err(error) => {
                    format!("cannot connect to the agent in process {}: {error}", process.pid)
                }
            },
            Loading::TooEarly => format!("process {} has not finished starting", process.pid),
            Loading::Impossible(why) => return Ok(Err(why)),
        };
        if Instant::now() > deadline {
            return Err(Error::new(failure, "Try again in a moment."));
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

enum Loading {
    Done,
    TooEarly,
    Impossible(NoAgent),
}

fn load_agent(process: &Process) -> Result<Loading> {
    let library = match Library::for_process(process) {
        Ok(library) => library,
        Err(error) => {
            return Ok(Loading::Impossible(format!(
                "it has no safe place for the agent ({error})"
            )));
        }
    };
    let reply = socket::command(process, ["load", &library.path.to_string_lossy(), "true", ""]);
    library.remove();
    let reply = String::from_utf8_lossy(&reply?).into_owned();
    // From JDK 21 on, a load that failed has status 0 too.
    let code = reply.lines().find_map(|line| line.trim_start_matches("return code: ").parse().ok());
    Ok(match (code, code.and_then(Failure::from_code)) {
        (Some(0), _) => Loading::Done,
        (_, Some(Failure::Starting)) => Loading::TooEarly,
        // A copy of ours from another path may be just leaving.
        (_, Some(Failure::SamplerTaken)) if process.has_thread("heaptop") => Loading::TooEarly,
        _ if reply.contains("live phase") => Loading::TooEarly,
        (_, Some(failure)) => Loading::Impossible(failure.clause().into()),
        _ if reply.contains("EnableDynamicAgentLoading") => {
            Loading::Impossible("it runs with -XX:-EnableDynamicAgentLoading".into())
        }
        _ => Loading::Impossible(format!(
            "it did not load the agent ({})",
            reply.trim().replace('\n', " ")
        )),
    })
}
