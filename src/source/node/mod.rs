//! Node.js: has the process load the embedded agent, by its inspector or by `NODE_OPTIONS`.

mod flags;
mod inject;
mod inspector;
mod preload;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

pub(crate) use self::inject::{HELPER, run_helper};
use super::launch::Plan;
use super::{Attachment, Identity, Options, Process, Runtime, live};
use crate::agent::node::entry::{is_launcher, program_of};
use crate::error::{Error, Result};

const LOOKS: Duration = Duration::from_millis(2);
/// For an agent that has been loaded, or is about to be, to listen.
const WAIT_FOR_AGENT: Duration = Duration::from_secs(1);
const WAIT_FOR_PRELOAD: Duration = Duration::from_secs(5);
/// An agent that is just leaving turns the first away.
const INJECTIONS: usize = 2;

static EXECUTABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/node(js)?(-?\d+)?$").expect("the pattern is valid"));

pub(super) struct Node;

impl Runtime for Node {
    fn recognise(&self, process: &Process) -> Option<Identity> {
        EXECUTABLE.is_match(&process.executable()?).then_some(())?;
        let command_line = process.read("cmdline");
        Some(Identity {
            is_launcher: is_launcher(&command_line),
            ..Identity::new(program_of(&command_line).into(), "Node".into())
        })
    }

    fn prepare(&self, plan: &mut Plan) {
        preload::arrange(plan);
    }

    fn attach(&self, process: Process, options: &Options) -> Result<Attachment> {
        options.refuse_exact("Node")?;
        let preloads = preload::was_arranged_for(&process);
        let mut patience = if preloads { WAIT_FOR_PRELOAD } else { Duration::ZERO };
        for injections in 0..=INJECTIONS {
            let until = Instant::now() + patience;
            loop {
                // Another monitor's agent serves us too.
                if let Some((_, attachment)) = live::join(&process)? {
                    return attachment.with_first_requests(options);
                }
                if Instant::now() >= until {
                    break;
                }
                if process.exits_within(LOOKS) {
                    return Err(process.exited());
                }
            }
            if injections < INJECTIONS {
                inject::load_agent(&process)?;
                patience = WAIT_FOR_AGENT;
            }
        }
        Err(Error::new(
            format!("the agent in process {} could not open a socket", process.pid),
            "Make room in its /tmp, and remove /tmp/heaptop-UID if it is another user's.",
        ))
    }
}
