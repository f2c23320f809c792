//! The attach sequence of every runtime that has an agent: join an agent that is there, wait until
//! the runtime is ready, check that loading is safe, load the agent, and connect to it.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::library::reported_failure;
use super::live::{self, Joined};
use super::preflight::{self, Step};
use super::{Process, RUN_INSTEAD, Source};
use crate::error::{Error, Result};
use crate::model::{Message, OwnPause};
use crate::support::debug;

/// A runtime that is still starting, or an agent that is just leaving, is waited for this long.
pub(super) const ATTACH_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(3);
const RETRY_INTERVAL: Duration = Duration::from_millis(20);

/// A loader is one way to make a process load the agent, such as ptrace or the JVM's attach socket.
pub(super) trait Loader {
    /// Returns what will run in the process for it. The preflight check goes by this.
    fn steps(&self, process: &Process) -> Vec<Step>;

    /// Makes one attempt. An attempt that started no agent must be safe to repeat.
    fn load(&mut self, process: &Process) -> Result<Attempt, Refusal>;

    /// Says whether another way could avoid a failure that the agent has reported.
    fn is_own_fault(&self, _failure: &str) -> bool {
        false
    }
}

pub(super) enum Attempt {
    /// The agent should listen within `timeout`. Loading kept the main thread for `pause`.
    Made {
        timeout: Duration,
        pause: Option<Duration>,
    },
    /// The runtime cannot take an agent yet.
    TooEarly,
}

/// Says why the agent was not loaded.
pub(super) enum Refusal {
    /// This way cannot be used on this process. Another may work.
    Unavailable(Error),
    /// The preflight check found that the agent could harm the process.
    Unsafe(Error),
    /// Every other way to load it would fail too.
    Final(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let (Refusal::Unavailable(error) | Refusal::Unsafe(error) | Refusal::Final(error)) =
            refusal;
        error
    }
}

/// `is_ready` is polled with the time waited so far. It returns false while the runtime is starting
/// or a preloaded agent may still come, and an error once that has taken too long.
pub(super) fn attach(
    process: &Process,
    mut is_ready: impl FnMut(Duration) -> Result<bool, Refusal>,
    first: &mut dyn Loader,
    fallback: Option<&mut dyn Loader>,
) -> Result<Joined, Refusal> {
    let began = Instant::now();
    loop {
        // The agent of another monitor serves this one too.
        if let Ok(joined) = live::join(process)? {
            debug!("joined an agent that was running");
            return Ok(joined);
        }
        if is_ready(began.elapsed())? {
            break;
        }
        wait(process, POLL_INTERVAL)?;
    }
    match (load(process, first), fallback) {
        (Err(Refusal::Unavailable(error)), Some(fallback)) => {
            debug!("trying another way, since {}", error.cause());
            load(process, fallback)
        }
        (outcome, _) => outcome,
    }
}

fn load(process: &Process, loader: &mut dyn Loader) -> Result<Joined, Refusal> {
    let pid = process.pid;
    let steps = loader.steps(process);
    debug!("checking that the process can take {steps:?}");
    preflight::check(process, &steps).map_err(Refusal::Unsafe)?;
    let deadline = Instant::now() + ATTACH_TIMEOUT;
    let mut longest_pause = None;
    loop {
        let mut cause = format!("the runtime in process {pid} did not start the agent");
        match loader.load(process)? {
            Attempt::Made { timeout, pause } => {
                longest_pause = longest_pause.max(pause);
                match join_within(process, timeout)? {
                    Ok(joined) => return Ok(with_load_pause(joined, longest_pause)),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => {
                        cause = format!("cannot connect to the agent in process {pid}: {error}")
                    }
                }
            }
            Attempt::TooEarly => wait(process, RETRY_INTERVAL)?,
        }
        debug!("{cause}");
        if let Some(failure) = reported_failure(process) {
            let error = Error::new(
                format!("the agent in process {pid} did not start: {failure}"),
                RUN_INSTEAD,
            );
            let is_own_fault = loader.is_own_fault(&failure);
            return Err(if is_own_fault {
                Refusal::Unavailable(error)
            } else {
                Refusal::Final(error)
            });
        }
        if Instant::now() > deadline {
            let remedy = "It may be starting, shutting down or in a long synchronous call. Try again in a moment.";
            return Err(Error::new(cause, remedy).into());
        }
    }
}

fn wait(process: &Process, time: Duration) -> Result<()> {
    if process.exits_within(time) {
        Err(process.exited())
    } else {
        Ok(())
    }
}

/// The inner error is that of the last try to connect.
fn join_within(process: &Process, timeout: Duration) -> Result<io::Result<Joined>> {
    let deadline = Instant::now() + timeout;
    loop {
        let joined = live::join(process)?;
        if joined.is_ok() || Instant::now() >= deadline {
            return Ok(joined);
        }
        wait(process, POLL_INTERVAL)?;
    }
}

fn with_load_pause(mut joined: Joined, pause: Option<Duration>) -> Joined {
    debug!("the agent is loaded, after a pause of {pause:?}");
    joined.attachment.source = Box::new(WithLoadPause {
        source: joined.attachment.source,
        pause,
    });
    joined
}

/// Puts the time for which loading held the main thread into the first record that has room.
struct WithLoadPause {
    source: Box<dyn Source>,
    pause: Option<Duration>,
}

impl Source for WithLoadPause {
    fn next(&mut self) -> Message {
        let mut message = self.source.next();
        if let Message::Record(record) = &mut message
            && record.own_pause.is_none()
            && let Some(pause) = self.pause.take()
        {
            Arc::make_mut(record).own_pause = Some(OwnPause::new("loading the agent", pause));
        }
        message
    }
}
