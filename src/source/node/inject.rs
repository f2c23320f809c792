//! Opens the inspector, loads the agent and closes the inspector.
//!
//! An open inspector lets any local user run code in the program. So a process of its own does
//! this, which sees it through if the monitor is killed.

use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::flags::Flags;
use super::inspector::Inspector;
use super::{LOOKS, Node};
use crate::error::{Error, Explain, Result};
use crate::source::library::Library;
use crate::source::{Process, Runtime};

/// The hidden command that does it.
pub(crate) const HELPER: &str = "load-into-node";
const RUN_INSTEAD: &str = "Start the program with `heaptop run`.";
const LOADED: &str = "loaded";
const PATIENCE: Duration = Duration::from_secs(3);
const BUSY: Duration = Duration::from_millis(200);
/// A program that was in `execSync` or the like opens its inspector when that returns.
const LINGER: Duration = Duration::from_secs(600);
const LOOKS_WHILE_LINGERING: Duration = Duration::from_millis(400);

pub(super) fn load_agent(process: &Process) -> Result<()> {
    let mut helper = Command::new("/proc/self/exe");
    helper.arg0("heaptop").args([HELPER, &process.pid.to_string()]).process_group(0);
    let helper = helper.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut helper =
        helper.explain("cannot start a helper process", "Raise the limit on processes.")?;
    let mut said = helper
        .stdout
        .take()
        .into_iter()
        .flat_map(|it| BufReader::new(it).lines().map_while(io::Result::ok));
    std::thread::spawn(move || helper.wait());
    match said.next() {
        Some(first) if first == LOADED => Ok(()),
        Some(cause) => Err(Error::new(cause, said.next().unwrap_or_default())),
        None => Err(Error::new("the helper that loads the agent was killed", "Try again.")),
    }
}

/// Writes one word, or the two lines of an error.
pub(crate) fn run_helper(pid: u32) {
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        let _ = signal_hook::flag::register(signal, Arc::default());
    }
    let say = |outcome: Result<()>| {
        let _ = writeln!(
            io::stdout(),
            "{}",
            outcome.map_or_else(|it| it.to_string(), |()| LOADED.into())
        );
    };
    let visit = |process: Process| {
        let work = || match Visit::prepare(&process) {
            Ok(visit) => visit.run(say),
            Err(error) => say(Err(error)),
        };
        process.in_its_network(work).explain(
            format_args!("cannot enter the network of process {pid}"),
            "Run heaptop as root, or in its container.",
        )
    };
    Process::open(pid).and_then(visit).unwrap_or_else(|error| say(Err(error)));
}

struct Visit<'a> {
    process: &'a Process,
    port: u16,
    /// The ports that it listened at before.
    before: Vec<SocketAddr>,
    library: Library,
}

fn own_ports(process: &Process) -> Vec<SocketAddr> {
    process.ports().into_iter().filter(|it| it.is_own).map(|it| it.address).collect()
}

/// `None` if the process has exited, or the time is up.
fn within<T>(
    process: &Process,
    time: Duration,
    looks: Duration,
    look: impl Fn() -> Option<T>,
) -> Option<T> {
    let deadline = Instant::now() + time;
    loop {
        let found = look();
        if found.is_some() || Instant::now() > deadline || process.exits_within(looks) {
            return found;
        }
    }
}

/// The signal would make a synchronous read fail with `EINTR`, and aborts a Node that is shutting
/// down. So it is sent while the main thread waits in its event loop, or has been busy for a while.
fn signal(process: &Process) -> Result<()> {
    let began = Instant::now();
    let is_ready = || {
        // The kernel's function in which it sleeps.
        let place = process.read("wchan");
        let is_busy = ["", "0"].contains(&&*place) || place.contains("futex");
        let waits_for_events = place.contains("ep_poll") || place.contains("epoll");
        (waits_for_events || (is_busy && began.elapsed() > BUSY))
            .then(|| process.signal(Signal::USR1))
    };
    match within(process, PATIENCE, LOOKS / 4, is_ready) {
        Some(Ok(())) => Ok(()),
        _ if process.exits_within(LOOKS) => Err(process.exited()),
        Some(Err(error)) => Err(error).explain(
            format_args!("cannot signal process {}", process.pid),
            "Run heaptop as its user or as root.",
        ),
        None => Err(Error::new(
            format!(
                "process {} is in a synchronous call, which the signal would break",
                process.pid
            ),
            format!("Try again once that has returned. {RUN_INSTEAD}"),
        )),
    }
}

impl<'a> Visit<'a> {
    /// Refuses whatever can be told without touching the process.
    fn prepare(process: &'a Process) -> Result<Self> {
        let refusal =
            |what: &str, remedy| Err(Error::new(format!("process {} {what}", process.pid), remedy));
        let flags = Flags::of(&process.read("cmdline"), &process.read("environ"));
        let before = own_ports(process);
        let is_open = before.iter().any(|it| it.port() == flags.port);
        let is_free =
            || process.ports().iter().all(|it| it.is_own || it.address.port() != flags.port);
        let holds_soon = |check: &dyn Fn() -> bool| {
            within(process, PATIENCE, 10 * LOOKS, || check().then_some(())).is_some()
        };
        if Node.recognise(process).is_none() {
            return Err(process.exited());
        } else if process.has_another_libc() {
            return refusal("uses another libc than heaptop", "Build heaptop on its distribution.");
        } else if let Some(option) = flags.obstacle {
            let remedy = "Start it without that option, or with `heaptop run` if it allows addons.";
            return refusal(&format!("runs with {option}"), remedy);
        } else if !is_open && flags.is_public {
            return refusal("would open its inspector to the network", RUN_INSTEAD);
        } else if !is_open && !holds_soon(&|| process.catches(Signal::USR1)) {
            return refusal("does not catch the signal that opens the inspector", RUN_INSTEAD);
        } else if !is_open && !holds_soon(&is_free) {
            let what =
                format!("cannot open its inspector: another process has port {}", flags.port);
            return refusal(&what, "Free that port, or start the program with `heaptop run`.");
        }
        let library = Library::for_process(process).explain(
            format_args!("process {} has no safe place for the agent", process.pid),
            "Give it a /tmp that is sticky and allows execution.",
        )?;
        Ok(Self { process, port: flags.port, before, library })
    }

    fn run(self, say: impl Fn(Result<()>)) {
        let pid = self.process.pid;
        let users = self.before.iter().find(|it| it.port() == self.port).copied();
        if users.is_none()
            && let Err(error) = signal(self.process)
        {
            self.library.remove();
            return say(Err(error));
        }
        let opened = users.or_else(|| within(self.process, PATIENCE, LOOKS, || self.new_port()));
        let loaded = opened.map(|address| self.load(address, users.is_none()));
        self.library.remove();
        let Some(loaded) = loaded else {
            say(Err(Error::new(
                format!("process {pid} opened no inspector"),
                format!(
                    "It may have its own SIGUSR1 handler, or be in a synchronous call. {RUN_INSTEAD}"
                ),
            )));
            return self.close_a_late_one();
        };
        say(loaded.explain(format_args!("process {pid} did not load the agent"), RUN_INSTEAD));
    }

    /// The program may have chosen another port since it started.
    fn new_port(&self) -> Option<SocketAddr> {
        let new = own_ports(self.process).into_iter().filter(|it| !self.before.contains(it));
        new.filter(|it| it.ip().is_loopback()).max_by_key(|it| it.port() == self.port)
    }

    fn load(&self, address: SocketAddr, closes: bool) -> io::Result<()> {
        let path = serde_json::to_string(&self.library.path)?;
        let loader = format!(
            "(module => {{ process.dlopen(module, {path}); module.exports.start(require, false) }})({{ exports: {{}} }})"
        );
        let mut inspector = Inspector::open(address)?;
        let loaded = inspector.evaluate(&loader, Instant::now() + PATIENCE);
        if closes {
            inspector.close(Instant::now() + PATIENCE)?;
        }
        loaded
    }

    fn close_a_late_one(&self) {
        let expected = || self.new_port().filter(|it| self.port == 0 || it.port() == self.port);
        let late = within(self.process, LINGER, LOOKS_WHILE_LINGERING, expected);
        // Another heaptop may have opened it, and be about to close it.
        if late.is_some() && !self.process.exits_within(LOOKS_WHILE_LINGERING) {
            let inspector = expected().and_then(|address| Inspector::open(address).ok());
            inspector.into_iter().for_each(|it| drop(it.close(Instant::now() + PATIENCE)));
        }
    }
}
