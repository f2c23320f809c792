//! Node.js: has the process load the embedded agent, by ptrace, by its inspector or by `NODE_OPTIONS`.

mod flags;
mod frames;
mod heap;
mod inject;
mod inspector;
mod preload;
mod profiles;
mod source_map;

use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use regex::Regex;

use self::flags::Flags;
pub(crate) use self::inject::{HELPER, run_helper};
use self::profiles::WithProfiles;
use super::launch::Plan;
use super::load::{self, Attempt, Loader, Refusal};
use super::preflight::{self, Step};
use super::trace::{Activity, ByPtrace, Entry};
use super::walks::open_memory;
use super::{Attachment, Identity, Options, Process, Remote, Runtime};
use crate::agent::node::entry::{
    FUNCTION, IN_EVENT_LOOP, IN_JAVASCRIPT, NO_REQUIRE, UNKNOWN_NODE, is_launcher, program_of,
};
use crate::error::{Error, Result};
use crate::model::{Action, Request};

const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// An agent that has been loaded, or is about to be, gets this long to listen.
const AGENT_TIMEOUT: Duration = Duration::from_secs(1);
const PRELOAD_TIMEOUT: Duration = Duration::from_secs(5);
/// The event loop is the safest place to enter. JavaScript is interrupted only after this long.
const BUSY: Duration = Duration::from_millis(200);
/// An agent that is just leaving ignores the first visit, so the inspector may be opened twice.
const INSPECTOR_VISITS: u32 = 2;
/// The cluster module gives each worker the first of these, and pm2 each process the second.
const WORKER_VARIABLES: [&str; 2] = ["NODE_UNIQUE_ID=", "pm_id="];

static EXECUTABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/node(js)?(-?\d+)?$").expect("the pattern is valid"));

pub(super) struct Node;

fn is_node(process: &Process) -> bool {
    process
        .executable()
        .is_some_and(|path| EXECUTABLE.is_match(&path))
}

impl Runtime for Node {
    fn recognise(&self, process: &Process) -> Option<Identity> {
        if !is_node(process) {
            return None;
        }
        let command_line = process.read("cmdline");
        Some(Identity {
            is_launcher: is_launcher(&command_line),
            role: process.role(is_worker_of),
            ..Identity::new(program_of(&command_line).into(), "Node".into())
        })
    }

    fn prepare(&self, plan: &mut Plan) {
        preload::arrange(plan);
    }

    fn attach(&self, process: Process, options: &Options) -> Result<Attachment> {
        options.refuse_exact("Node")?;
        let Attachment { source, remote } = connect(&process)?;
        let remote = Arc::new(CheckedRemote {
            remote,
            process: process.again()?,
        });
        let open = || heap::Opener::new(&process, open_memory(&process)?).map(Arc::new);
        let opener = options.walk.then(open);
        let source = match &opener {
            Some(Ok(opener)) => Box::new(WithProfiles::new(
                source,
                opener.clone(),
                options.wants_whole_stacks(),
            )),
            _ => source,
        };
        let plan = opener.map(|opener| opener.map(heap::Opener::plan));
        Attachment { source, remote }.with_plan(plan, process, options)
    }
}

fn is_worker_of(child: &Process, parent: &Process) -> bool {
    let has_mark = |process: &Process| {
        let environment = process.read("environ");
        environment
            .split('\0')
            .any(|entry| WORKER_VARIABLES.iter().any(|name| entry.starts_with(name)))
    };
    is_node(parent) && is_node(child) && has_mark(child)
}

fn connect(process: &Process) -> Result<Attachment> {
    let is_preloaded = preload::was_arranged_for(process);
    let is_ready = |waited| {
        if is_preloaded && waited < PRELOAD_TIMEOUT {
            return Ok(false);
        }
        check_takes_addons(process)?;
        Ok(true)
    };
    let first_stop = OnceLock::new();
    let argument = |activity| {
        let waited = first_stop.get_or_init(Instant::now).elapsed();
        match activity {
            Activity::EventLoop => Some(IN_EVENT_LOOP),
            Activity::CompiledCode if waited > BUSY => Some(IN_JAVASCRIPT),
            _ => None,
        }
    };
    let mut by_ptrace = ByPtrace::new(Entry {
        steps: &[Step::Agent],
        own_faults: &[NO_REQUIRE, UNKNOWN_NODE],
        function: FUNCTION,
        argument: &argument,
    });
    let mut by_inspector = ByInspector { visits: 0 };
    Ok(load::attach(process, is_ready, &mut by_ptrace, Some(&mut by_inspector))?.attachment)
}

fn check_takes_addons(process: &Process) -> Result<()> {
    let pid = process.pid;
    if process.has_another_libc() {
        let cause = format!("process {pid} uses another libc than heaptop");
        return Err(Error::new(cause, "Build heaptop on its distribution."));
    }
    match Flags::of_process(process).forbids_addons {
        Some(option) => Err(Error::new(
            format!("process {pid} runs with {option}"),
            "The agent is an addon. Start the program without that option.",
        )),
        None => Ok(()),
    }
}

struct ByInspector {
    visits: u32,
}

impl Loader for ByInspector {
    fn steps(&self, _: &Process) -> Vec<Step> {
        vec![Step::Agent, Step::NodeInspector]
    }

    fn load(&mut self, process: &Process) -> Result<Attempt, Refusal> {
        if self.visits == INSPECTOR_VISITS {
            return Err(Refusal::Final(Error::new(
                format!(
                    "the agent in process {} could not open a socket",
                    process.pid
                ),
                "Make room in its /tmp, and remove /tmp/heaptop-UID if it is another user's.",
            )));
        }
        self.visits += 1;
        inject::load_agent(process)?;
        Ok(Attempt::Made {
            timeout: AGENT_TIMEOUT,
            pause: None,
        })
    }
}

/// V8's object stats make Node start a thread and an event loop, and Node aborts if it cannot.
struct CheckedRemote {
    remote: Arc<dyn Remote>,
    process: Process,
}

impl Remote for CheckedRemote {
    fn request(&self, request: &Request) -> Result<()> {
        if request.action == Action::Census && request.max_pause_ns.is_none() {
            preflight::check(&self.process, &[Step::NodeTracing])?;
        }
        self.remote.request(request)
    }
}
