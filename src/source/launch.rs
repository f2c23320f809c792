//! Programs that heaptop starts. They never depend on heaptop staying alive.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::preflight::{self, Step};
use super::process::EXITING;
use super::{
    Attachment, Options, Process, RUNTIMES, SUPPORTED, attach_alone, backlog_of, recognise, tree,
};
use crate::error::{Error, Explain, Result};
use crate::model::now_ns;
use crate::support::restrictions;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// If a script's child ends sooner than this, as `java -version` does, heaptop watches the next
/// child instead.
const PROBATION: Duration = Duration::from_secs(2);

/// Says whether the sockets of the started program exist. Its children inherit their names.
static IS_WAITING: AtomicBool = AtomicBool::new(false);

/// Says how a program is started. Each runtime can change the plan, since the program's runtime is
/// not known yet.
pub(super) struct Plan {
    pub words: Vec<OsString>,
    pub environment: Vec<(&'static str, OsString)>,
    pub exact: bool,
    /// These files are needed for as long as the program runs.
    pub leftovers: Vec<PathBuf>,
    until_attached: Vec<OwnedFd>,
}

fn mark() -> String {
    format!("heaptop-waits-{}-", std::process::id())
}

impl Plan {
    /// Returns the name of a socket that disappears whenever heaptop ends. An agent starts only
    /// while the socket exists.
    ///
    /// Nobody checks a program before a preloaded agent starts in it. So our own limits and filters,
    /// which it inherits, are checked here, and the agent stays out where a wrapper has changed them.
    pub(super) fn waiting_socket(&mut self) -> Option<String> {
        let own = Process::open(std::process::id()).ok()?;
        preflight::check(&own, &[Step::Agent]).ok()?;
        let name = format!("{}{}-{}", mark(), now_ns(), restrictions(&own.proc));
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).ok()?).ok()?;
        self.until_attached.push(socket.into());
        Some(name)
    }
}

/// Returns whether it was started with the name of a [`Plan::waiting_socket`] of ours that still exists.
pub(super) fn is_awaited_by_us(process: &Process) -> bool {
    IS_WAITING.load(Ordering::Relaxed)
        && ["cmdline", "environ"]
            .iter()
            .any(|file| process.read(file).contains(&mark()))
        && restrictions(&process.proc) == restrictions("/proc/self".as_ref())
}

pub(crate) struct Launched {
    child: Child,
    program: String,
    leftovers: Vec<PathBuf>,
    until_attached: Vec<OwnedFd>,
}

impl Launched {
    /// Starts a program of any runtime, so that it can be watched from its first allocation.
    pub(crate) fn prepared(
        words: &[OsString],
        options: &Options,
        configure: impl FnOnce(&mut Command),
    ) -> Result<Self> {
        let mut plan = Plan {
            words: words.to_vec(),
            environment: Vec::new(),
            exact: options.exact,
            leftovers: Vec::new(),
            until_attached: Vec::new(),
        };
        for runtime in &RUNTIMES {
            runtime.prepare(&mut plan);
        }
        let mut command = Command::new(&plan.words[0]);
        configure(command.args(&plan.words[1..]).envs(plan.environment));
        Ok(Self {
            until_attached: plan.until_attached,
            leftovers: plan.leftovers,
            ..Self::start(&mut command)?
        })
    }

    pub(crate) fn start(command: &mut Command) -> Result<Self> {
        let program = command.get_program().to_string_lossy().into_owned();
        let child = command
            .spawn()
            .explain(format!("cannot start {program}"), "Check the command.")?;
        Ok(Self {
            child,
            program,
            leftovers: Vec::new(),
            until_attached: Vec::new(),
        })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Attaches to the program, or to the first of its descendants that is a supported runtime and
    /// more than a moment's helper, and from then on to the others. Gives `None` once `give_up` says so.
    pub(crate) fn attach(
        &mut self,
        options: &Options,
        give_up: impl FnMut() -> bool,
    ) -> Result<Option<Attachment>> {
        let root = Process::open(self.pid());
        let waiting = std::mem::take(&mut self.until_attached);
        IS_WAITING.store(true, Ordering::Relaxed);
        let first = self.attach_to_first(options, give_up);
        IS_WAITING.store(false, Ordering::Relaxed);
        drop(waiting);
        Ok(first?.map(|(first, pid)| match root {
            Ok(root) => tree::watch(first, pid, root, options),
            Err(_) => first,
        }))
    }

    fn attach_to_first(
        &mut self,
        options: &Options,
        mut give_up: impl FnMut() -> bool,
    ) -> Result<Option<(Attachment, u32)>> {
        let began = Instant::now();
        let mut brief = None;
        while !give_up() {
            if let Some(status) = self.exit_status() {
                return brief.map(Some).ok_or_else(|| {
                    Error::new(
                        format!(
                            "{} ended ({status}) before there was anything to watch",
                            self.program
                        ),
                        format!("{SUPPORTED}."),
                    )
                });
            }
            let runtime_of =
                |process: &_| recognise(process).filter(|(_, identity)| !identity.is_launcher);
            let mut family = self.family().into_iter();
            if let Some((runtime, process)) =
                family.find_map(|member| Some((runtime_of(&member)?.0, member)))
            {
                let is_program = process.pid == self.pid();
                let ends_within = |time| process.exits_within(time);
                match attach_alone(runtime, &process, options) {
                    Ok(Attachment { source, remote }) if !is_program => {
                        let attachment = Attachment {
                            source: Box::new(backlog_of(source)),
                            remote,
                        };
                        if !ends_within(PROBATION) {
                            return Ok(Some((attachment, process.pid)));
                        }
                        brief = Some((attachment, process.pid));
                    }
                    // It has failed by itself.
                    Err(_) if ends_within(EXITING) => {}
                    attached => return attached.map(|attachment| Some((attachment, process.pid))),
                }
            }
            std::thread::sleep((began.elapsed() / 10).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL));
        }
        Ok(brief)
    }

    /// Returns the program and its descendants, parents first.
    fn family(&self) -> Vec<Process> {
        let Ok(program) = Process::open(self.pid()) else {
            return Vec::new();
        };
        let descendants = program.descendants();
        [program].into_iter().chain(descendants).collect()
    }

    pub(crate) fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().ok().flatten()?;
        for path in self.leftovers.drain(..) {
            drop(std::fs::remove_file(path));
        }
        Some(status)
    }

    /// Returns the status that a shell would give, if the program ends by `deadline`.
    pub(crate) fn exit_code_by(&mut self, deadline: Instant) -> Option<u8> {
        if let (None, Ok(process)) = (self.exit_status(), Process::open(self.pid())) {
            process.exits_within(deadline.saturating_duration_since(Instant::now()));
        }
        let status = self.exit_status()?;
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .map(|code| code as u8)
    }

    /// Asks it to end, along with its process group if it leads one.
    pub(crate) fn terminate(&mut self) {
        // Until it is waited for, its pid cannot go to another process.
        if self.exit_status().is_none() {
            let pid = Pid::from_child(&self.child);
            let _ =
                kill_process_group(pid, Signal::TERM).or_else(|_| kill_process(pid, Signal::TERM));
        }
    }
}
