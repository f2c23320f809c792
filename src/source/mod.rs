//! Finding targets and attaching to them. Whatever the runtime, what comes out is a [`Source`].

mod cgroup;
mod dart;
mod family;
mod fleet;
mod image;
mod inside;
mod jvm;
mod launch;
mod library;
mod live;
mod load;
mod maps;
mod memory;
mod node;
mod own_frames;
mod pipe;
mod ports;
mod preflight;
mod probe;
mod process;
mod python;
mod requests;
mod rpc;
mod trace;
mod tree;
mod walks;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

pub(crate) use fleet::{Choice, Fleet, Member, MemberKey, Obstacle, Roll, Unwatched};
pub(crate) use launch::Launched;
pub(crate) use node::{HELPER, run_helper};
pub(crate) use pipe::{last_word, piped};
use process::{EXITING, Process};
use regex::Regex;
pub(crate) use walks::Room;

use crate::error::{Error, Explain, Result};
use crate::model::{Action, Message, Request, Site};
use crate::support::debug;

/// The runtimes are tried in this order, because a process that is being watched has a probe's
/// socket too.
const RUNTIMES: [&dyn Runtime; 5] = [
    &jvm::HotSpot,
    &python::CPython,
    &node::Node,
    &dart::Dart,
    &probe::Instrumented,
];
const SUPPORTED: &str =
    "heaptop watches HotSpot JVMs, CPython, Node, Dart and programs built with its probe";
const RUN_INSTEAD: &str = "Start the program with `heaptop run`.";
/// What runs under these is no one program.
const NO_SUPERVISORS: [&str; 4] = ["systemd", "init", "sshd", "containerd"];
/// An attach has fewer descriptors than this open at once.
const DESCRIPTORS: usize = 14;
/// This many messages can wait for a reader.
const BACKLOG: usize = 32;

/// A source is a stream of messages. It is pulled on a thread of its own, so it can block on a
/// channel, or poll by its own clock, or both.
pub(crate) trait Source: Send {
    /// The first message is a description, and the last an end.
    fn next(&mut self) -> Message;
}

/// Takes requests to a target, from any thread.
pub(crate) trait Remote: Send + Sync {
    fn request(&self, request: &Request) -> Result<()>;
}

pub(crate) struct Attachment {
    pub source: Box<dyn Source>,
    pub remote: Arc<dyn Remote>,
}

impl Attachment {
    /// Tells the target what the options want. An agent that holds its program back lets it go at
    /// the request for a census, so that one comes last.
    fn with_first_requests(self, options: &Options) -> Result<Self> {
        options.ask_for_sites(&*self.remote)?;
        options.ask_for_census(&*self.remote)?;
        Ok(self)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub max_pause: Duration,
    /// Take the census whatever its pause.
    pub census: bool,
    pub sites: bool,
    pub walk: bool,
    /// Count every object, where the default is to sample.
    pub exact: bool,
    /// The first frame that matches this is the program's own, whatever the target has guessed.
    pub own: Option<Regex>,
    /// Keep the callers of the program's own frame, however many there are.
    pub whole_stacks: bool,
    /// Watch the processes under the target too.
    pub workers: bool,
    pub purpose: Purpose,
}

/// The purpose of a watch decides how often the heap is walked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Purpose {
    /// A person waits for an answer.
    Inquiry,
    /// A gate walks often, and once more before the program exits.
    Gate,
    /// The watch lasts for months, so a steady heap must cost next to nothing.
    Service,
}

impl Options {
    fn ask_for_sites(&self, remote: &dyn Remote) -> Result<()> {
        if self.sites {
            remote.request(&Request {
                whole_stacks: self.wants_whole_stacks().then_some(true),
                ..Request::new(0, Action::StartSites)
            })?;
        }
        Ok(())
    }

    /// The frame that a pattern matches can be any.
    fn wants_whole_stacks(&self) -> bool {
        self.whole_stacks || self.own.is_some()
    }

    fn choose_own_frame(&self, stack: &mut Site) {
        if let Some(own) = &self.own {
            own_frames::choose(own, stack);
        }
    }

    /// Without `--census`, the target takes one only if that fits the limit on pauses.
    fn ask_for_census(&self, remote: &dyn Remote) -> Result<()> {
        let max_pause_ns = Some(self.max_pause.as_nanos() as u64);
        let mut request = Request::new(0, Action::Census);
        if self.census {
            request.later_max_pause_ns = max_pause_ns;
        } else {
            request.max_pause_ns = max_pause_ns;
        }
        remote.request(&request)
    }

    /// A runtime that cannot count every object calls this to refuse `--exact`.
    fn refuse_exact(&self, runtime: &str) -> Result<()> {
        if self.exact {
            Err(Error::new(
                format!("{runtime} cannot count every allocation"),
                "Leave out --exact, which is for CPython.",
            ))
        } else {
            Ok(())
        }
    }
}

trait Runtime: Sync {
    /// Describes `process`, if it is of this runtime. This only reads, and neither signals nor
    /// connects.
    fn recognise(&self, process: &Process) -> Option<Identity>;

    /// Changes how a program is started, in case it turns out to be of this runtime.
    fn prepare(&self, _plan: &mut launch::Plan) {}

    fn attach(&self, process: Process, options: &Options) -> Result<Attachment>;
}

struct Identity {
    name: String,
    runtime: String,
    role: Option<String>,
    /// An unsupported process is not listed, and attaching to it says why.
    is_supported: bool,
    /// Says whether the process only starts the program that the user means, as npm does.
    is_launcher: bool,
}

impl Identity {
    fn new(name: String, runtime: String) -> Self {
        Self {
            name,
            runtime,
            role: None,
            is_supported: true,
            is_launcher: false,
        }
    }
}

/// Describes a process that could be attached to.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub(crate) struct Candidate {
    pub pid: u32,
    pub name: String,
    pub runtime: String,
    pub uid: u32,
    pub resident_bytes: u64,
    /// In a server with workers, this is `master`, or `worker of` and a pid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
}

impl Candidate {
    /// Returns the text that goes after the program's name.
    pub(crate) fn role_in_brackets(&self) -> String {
        self.role
            .as_ref()
            .map(|role| format!(" ({role})"))
            .unwrap_or_default()
    }
}

fn recognise(process: &Process) -> Option<(&'static dyn Runtime, Identity)> {
    RUNTIMES
        .into_iter()
        .find_map(|runtime| Some((runtime, runtime.recognise(process)?)))
}

/// Each step of an attach would otherwise take the lack for something else, and `ipc-channel` panics at it.
fn check_spare_descriptors() -> Result<()> {
    let spare = (0..DESCRIPTORS).map(|_| std::fs::File::open("/"));
    spare
        .collect::<std::io::Result<Vec<_>>>()
        .map(drop)
        .explain(
            "cannot open what an attach needs",
            "Raise the limit on open files.",
        )
}

fn attach_alone(runtime: &dyn Runtime, process: &Process, options: &Options) -> Result<Attachment> {
    debug!("attaching to process {} with {options:?}", process.pid);
    let Attachment { mut source, remote } = runtime.attach(process.again()?, options)?;
    if let Some(pattern) = options.own.clone() {
        source = Box::new(own_frames::WithOwnFrames { source, pattern });
    }
    Ok(Attachment { source, remote })
}

/// Returns the candidates, the largest first.
pub(crate) fn candidates() -> Vec<Candidate> {
    let mut found: Vec<Candidate> = Process::all()
        .filter_map(|process| {
            let (
                _,
                Identity {
                    name,
                    runtime,
                    role,
                    is_supported,
                    ..
                },
            ) = recognise(&process)?;
            let resident_bytes = process.resident_bytes().filter(|_| is_supported)?;
            Some(Candidate {
                pid: process.pid,
                name,
                runtime,
                uid: process.uid,
                resident_bytes,
                role,
            })
        })
        .collect();
    found.sort_by_key(|candidate| std::cmp::Reverse(candidate.resident_bytes));
    found
}

/// Returns whether `target` names a program. `command` is the kernel's short name for its process.
fn goes_by(target: &str, program: &str, command: &str) -> bool {
    let is_extension = |last: &&str| ["jar", "py", "js", "cjs", "mjs", "ts", "dart"].contains(last);
    let simple_name = program
        .rsplit('.')
        .next()
        .filter(|last| !is_extension(last));
    [Some(program), simple_name, Some(command)].contains(&Some(target))
}

/// What has a port is never repeated in a message, since a token may follow.
fn is_address(target: &str) -> bool {
    let mut after_colons = target.split(':').skip(1);
    after_colons.any(|rest| rest.starts_with(|c: char| c == '/' || c.is_ascii_digit()))
}

/// Returns the pid that `target` means. It is either a pid, or the name of exactly one candidate.
fn resolve(target: &str) -> Result<u32> {
    if let Ok(pid) = target.parse() {
        return Ok(pid);
    }
    let is_named = |candidate: &Candidate| {
        Process::open(candidate.pid)
            .is_ok_and(|process| goes_by(target, &candidate.name, &process.command))
    };
    let pids: Vec<u32> = candidates()
        .into_iter()
        .filter(is_named)
        .map(|found| found.pid)
        .collect();
    match pids[..] {
        [pid] => Ok(pid),
        [] if std::path::Path::new(target).is_file() => Err(Error::new(
            format!("{target} is a file, not a process"),
            "Open a recording with `heaptop replay FILE`.",
        )),
        [] => Err(Error::new(
            format!("no attachable process is named {target}"),
            "`heaptop ps` lists them, and `heaptop --help` lists the commands.",
        )),
        _ => Err(Error::new(
            format!("{} processes are named {target}: {pids:?}", pids.len()),
            "Give the pid of one.",
        )),
    }
}

/// Stands for a target of a supported runtime, which has not been touched yet.
pub(crate) struct Found(Place);

enum Place {
    /// The first process is the one that the user named. The second is that, or one under it.
    Process(Process, Process, &'static dyn Runtime),
    DartService(dart::Address),
}

impl Found {
    pub(crate) fn attach(self, options: &Options) -> Result<Attachment> {
        match self.0 {
            Place::Process(root, process, runtime) => {
                process.check_running()?;
                // If the process has ended, that is the cause, whichever step failed.
                let first = attach_alone(runtime, &process, options).map_err(|error| {
                    if process.exits_within(EXITING) {
                        process.exited()
                    } else {
                        error
                    }
                })?;
                Ok(tree::watch(first, process.pid, root, options))
            }
            Place::DartService(address) => dart::attach(&address, options),
        }
    }
}

/// Finds a target by its pid, its name, or the URI of a Dart VM service.
pub(crate) fn find(target: &str) -> Result<Found> {
    if is_address(target) {
        Ok(Found(Place::DartService(dart::Address::parse(target)?)))
    } else {
        find_process(resolve(target)?)
    }
}

pub(crate) fn find_process(pid: u32) -> Result<Found> {
    check_spare_descriptors()?;
    let root = Process::open(pid)?;
    root.check_access()?;
    let mut process = root.again()?;
    if !root.is_worker() && !NO_SUPERVISORS.contains(&&*root.command) {
        process = root
            .descendants()
            .into_iter()
            .find(Process::is_worker)
            .unwrap_or(process);
    }
    let Some((runtime, _)) = recognise(&process) else {
        return Err(Error::new(
            format!(
                "process {pid} ({}) is not a supported runtime",
                process.command
            ),
            format!("{SUPPORTED}; `heaptop ps` lists them."),
        ));
    };
    Ok(Found(Place::Process(root, process, runtime)))
}

/// Pulls `source` on a new thread until it ends, or `deliver` returns false.
pub(crate) fn pump(
    mut source: Box<dyn Source>,
    mut deliver: impl FnMut(Message) -> bool + Send + 'static,
) {
    std::thread::spawn(move || {
        loop {
            let message = source.next();
            let last = matches!(message, Message::End(_));
            if !deliver(message) || last {
                break;
            }
        }
    });
}

/// Keeps reading the target while nobody reads us.
fn backlog_of(source: Box<dyn Source>) -> Receiver<Message> {
    let (sender, backlog) = sync_channel(BACKLOG);
    pump(source, move |message| sender.send(message).is_ok());
    backlog
}

impl Source for Receiver<Message> {
    fn next(&mut self) -> Message {
        self.recv()
            .unwrap_or_else(|_| Message::End("the stream has ended".into()))
    }
}
