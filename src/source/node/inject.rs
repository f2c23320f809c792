//! Opens the inspector, loads the agent and closes the inspector. This is the way into a Node that
//! heaptop may not trace.
//!
//! An open inspector lets any local user run code in the program. So a process of its own does
//! this, which sees it through if the monitor is killed.

use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::flags::Flags;
use super::inspector::Inspector;
use super::{BUSY, POLL_INTERVAL, is_node};
use crate::error::{Error, Explain, Result};

use crate::source::Process;
use crate::source::library::Library;

/// This hidden command loads the agent through the inspector.
pub(crate) const HELPER: &str = "load-into-node";
const USE_PTRACE: &str =
    "Run heaptop with sudo, which needs no inspector, or start the program with `heaptop run`.";
const LOADED: &str = "loaded";
const TIMEOUT: Duration = Duration::from_secs(3);

/// A program that was in `execSync` or the like opens its inspector when that returns.
const LINGER: Duration = Duration::from_secs(600);
const LINGER_POLL_INTERVAL: Duration = Duration::from_millis(400);

pub(super) fn load_agent(process: &Process) -> Result<()> {
    let mut helper = Command::new("/proc/self/exe");
    helper
        .arg0("heaptop")
        .args([HELPER, &process.pid.to_string()])
        .process_group(0);
    let helper = helper
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn();
    let mut helper = helper.explain(
        "cannot start a helper process",
        "Raise the limit on processes.",
    )?;
    let mut said = helper
        .stdout
        .take()
        .into_iter()
        .flat_map(|output| BufReader::new(output).lines().map_while(io::Result::ok));
    std::thread::spawn(move || helper.wait());
    match said.next() {
        Some(first) if first == LOADED => Ok(()),
        Some(cause) => Err(Error::new(cause, said.next().unwrap_or_default())),
        None => Err(Error::new(
            "the helper that loads the agent was killed",
            "Try again.",
        )),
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
            outcome.map_or_else(|error| error.to_string(), |()| LOADED.into())
        );
    };
    let visit = |process: Process| {
        let work = || {
            let turn = wait_for_turn(&process);
            match Visit::prepare(&process) {
                Ok(visit) => visit.run(turn, say),
                Err(error) => say(Err(error)),
            }
        };
        process.in_its_network(work).explain(
            format_args!("cannot enter the network of process {pid}"),
            "Run heaptop as root, or in its container.",
        )
    };
    Process::open(pid)
        .and_then(visit)
        .unwrap_or_else(|error| say(Err(error)));
}

/// Two helpers at once would close the inspector on each other. So each first binds a socket's
/// name, which the kernel frees however its holder ends. Anyone can take that name, so the wait has
/// a limit.
fn wait_for_turn(process: &Process) -> Option<UnixDatagram> {
    let name = net::SocketAddr::from_abstract_name(format!("heaptop-{HELPER}-{}", process.pid));
    within(process, TIMEOUT, POLL_INTERVAL, || {
        UnixDatagram::bind_addr(name.as_ref().ok()?).ok()
    })
}

struct Visit<'a> {
    process: &'a Process,
    port: u16,
    /// These are the ports that the process listened at before, and those that have turned out to
    /// be the program's.
    others: Vec<SocketAddr>,
    library: Library,
}

fn own_ports(process: &Process) -> Vec<SocketAddr> {
    process
        .ports()
        .into_iter()
        .filter(|port| port.is_own)
        .map(|port| port.address)
        .collect()
}

/// Returns `None` if the process has exited, or the time is up.
fn within<T>(
    process: &Process,
    time: Duration,
    poll_interval: Duration,
    mut look: impl FnMut() -> Option<T>,
) -> Option<T> {
    let deadline = Instant::now() + time;
    loop {
        let found = look();
        if found.is_some() || Instant::now() > deadline || process.exits_within(poll_interval) {
            return found;
        }
    }
}

/// The signal would make a synchronous read fail with `EINTR`, and aborts a Node that is shutting
/// down. So it is sent while the main thread waits in its event loop, or has been busy for a while.
fn signal(process: &Process, ports_before: &mut Vec<SocketAddr>) -> Result<()> {
    let began = Instant::now();
    let is_ready = || {
        *ports_before = own_ports(process);
        let place = process.read("wchan");
        let is_busy = ["", "0"].contains(&&*place) || place.contains("futex");
        (process.waits_for_events() || (is_busy && began.elapsed() > BUSY))
            .then(|| process.signal(Signal::USR1))
    };
    match within(process, TIMEOUT, POLL_INTERVAL / 4, is_ready) {
        Some(Ok(())) => Ok(()),
        _ if process.exits_within(POLL_INTERVAL) => Err(process.exited()),
        Some(Err(error)) => Err(error).explain(
            format_args!("cannot signal process {}", process.pid),
            "Run heaptop as its user or as root.",
        ),
        None => Err(Error::new(
            format!(
                "process {} is in a synchronous call, which the signal would break",
                process.pid
            ),
            format!("Try again once that has returned. {USE_PTRACE}"),
        )),
    }
}

impl<'a> Visit<'a> {
    /// Refuses for every reason that can be found without touching the process.
    fn prepare(process: &'a Process) -> Result<Self> {
        let refusal = |what: &str, remedy| {
            Err(Error::new(
                format!("process {} {what}", process.pid),
                remedy,
            ))
        };
        let flags = Flags::of_process(process);
        let others = own_ports(process);
        let is_open = others.iter().any(|address| address.port() == flags.port);
        let is_free = || {
            process
                .ports()
                .iter()
                .all(|port| port.is_own || port.address.port() != flags.port)
        };
        let holds_soon = |check: &dyn Fn() -> bool| {
            within(process, TIMEOUT, 10 * POLL_INTERVAL, || {
                check().then_some(())
            })
            .is_some()
        };
        if !is_node(process) {
            return Err(process.exited());
        } else if let Some(option) = flags.forbids_inspector {
            return refusal(&format!("runs with {option}"), USE_PTRACE);
        } else if !is_open && process.children().iter().any(is_node) {
            // The primary of a cluster passes the signal on, and nothing would close its workers' inspectors.
            return refusal(
                "has Node workers, whose inspectors would open with its own",
                "Attach to a worker, or run heaptop with sudo, which needs no inspector.",
            );
        } else if !is_open && flags.is_public {
            return refusal("would open its inspector to the network", USE_PTRACE);
        } else if !is_open && !holds_soon(&|| process.catches(Signal::USR1)) {
            return refusal(
                "does not catch the signal that opens the inspector",
                USE_PTRACE,
            );
        } else if !is_open && !holds_soon(&is_free) {
            let what = format!(
                "cannot open its inspector: another process has port {}",
                flags.port
            );
            return refusal(
                &what,
                "Free that port, or start the program with `heaptop run`.",
            );
        }
        let library = Library::for_process(process).explain(
            format_args!("process {} has no safe place for the agent", process.pid),
            "Give it a /tmp that is sticky and allows execution.",
        )?;
        Ok(Self {
            process,
            port: flags.port,
            others,
            library,
        })
    }

    fn run(mut self, turn: Option<UnixDatagram>, say: impl Fn(Result<()>)) {
        let pid = self.process.pid;
        let users = self
            .others
            .iter()
            .find(|address| address.port() == self.port)
            .copied();
        let inspector = match users {
            Some(address) => Inspector::open(address).ok(),
            None => match signal(self.process, &mut self.others) {
                Ok(()) => self.find_inspector(TIMEOUT, POLL_INTERVAL),
                Err(error) => {
                    self.library.remove();
                    return say(Err(error));
                }
            },
        };
        if let Some(inspector) = inspector {
            let loaded = self.load(inspector, users.is_none());
            self.library.remove();
            return say(loaded.explain(
                format_args!("process {pid} did not load the agent"),
                USE_PTRACE,
            ));
        }
        self.library.remove();
        drop(turn);
        // Node also waits for events inside `execSync`.
        let may_come = users.is_none()
            && (!self.process.waits_for_events() || !self.process.children().is_empty());
        let late = if may_come {
            "; one that opens within ten minutes will be closed"
        } else {
            ""
        };
        say(Err(Error::new(
            format!("process {pid} opened no inspector{late}"),
            format!(
                "It may have its own SIGUSR1 handler, or be in a synchronous call. {USE_PTRACE}"
            ),
        )));
        if let Some(inspector) = may_come
            .then(|| self.find_inspector(LINGER, LINGER_POLL_INTERVAL))
            .flatten()
        {
            inspector.close(Instant::now() + TIMEOUT);
        }
    }

    /// The program may have chosen another port since it started, or be opening one of its own.
    fn find_inspector(&mut self, time: Duration, poll_interval: Duration) -> Option<Inspector> {
        let began = Instant::now();
        let port = self.port;
        let others = &mut self.others;
        within(self.process, time, poll_interval, || {
            let is_likely = |socket_addr: &SocketAddr| {
                let is_local = socket_addr.ip().is_loopback() || socket_addr.ip().is_unspecified();
                socket_addr.port() == port || (is_local && (port == 0 || began.elapsed() > BUSY))
            };
            let new = own_ports(self.process)
                .into_iter()
                .filter(|address| !others.contains(address));
            let address = new
                .filter(is_likely)
                .max_by_key(|address| address.port() == port)?;
            let opened = Inspector::open(address).ok();
            others.extend((opened.is_none() && address.port() != port).then_some(address));
            opened
        })
    }

    fn load(&self, mut inspector: Inspector, closes: bool) -> io::Result<()> {
        let path = serde_json::Value::from(self.library.path.to_string_lossy());
        let loader = format!(
            "(module => {{ process.dlopen(module, {path}); module.exports.start(require, false) }})({{ exports: {{}} }})"
        );
        let loaded = inspector.evaluate(&loader, Instant::now() + TIMEOUT);
        if closes {
            inspector.close(Instant::now() + TIMEOUT);
        }
        loaded
    }
}
