//! Loads the agent into CPython or Node by ptrace, and connects to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::preflight::{self, Step};
use super::trace::{Entry, Injector, Refusal};
use super::{Attachment, Process, Source, live};
use crate::error::{Error, Result};
use crate::model::{Description, Message, OwnPause};

/// A runtime that is still starting, or an agent that is just leaving, is waited for this long.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(5);
/// An agent that has not listened within this time is started again, which does no harm.
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// A library that is not there after this many attempts cannot be loaded.
const LOAD_ATTEMPTS: u32 = 3;

pub(super) type Joined = (Arc<Description>, Attachment);

/// Connects to an agent that listens within `timeout`.
pub(super) fn join_within(process: &Process, timeout: Duration) -> Result<Option<Joined>> {
    let deadline = Instant::now() + timeout;
    loop {
        let joined = live::join(process)?;
        if joined.is_some() || Instant::now() >= deadline {
            return Ok(joined);
        }
        if process.exits_within(POLL_INTERVAL) {
            return Err(process.exited());
        }
    }
}

/// `steps` are what the agent will do in the process, besides being injected.
pub(super) fn by_ptrace(
    process: &Process,
    steps: &[Step],
    entry: &Entry,
) -> Result<Joined, Refusal> {
    let pid = process.pid;
    preflight::check(process, &[steps, &[Step::Injection]].concat())?;
    let injector = Injector::prepare(process)?;
    let (deadline, mut longest) = (Instant::now() + ATTACH_TIMEOUT, Duration::ZERO);
    for attempt in 1.. {
        longest = longest.max(injector.inject(entry)?);
        if let Some((target, Attachment { source, remote })) = join_within(process, RETRY_INTERVAL)?
        {
            let source = Box::new(WithLoadPause { source, pause: Some(longest) });
            return Ok((target, Attachment { source, remote }));
        }
        if let Some(failure) = injector.failure() {
            return Err(failure.into());
        }
        if attempt >= LOAD_ATTEMPTS && !injector.is_loaded() {
            return Err(Refusal::Final(Error::new(
                format!("process {pid} could not load the agent's library"),
                "It needs libgcc_s, a glibc as new as heaptop's, and a sandbox that lets it read the file.",
            )));
        }
        if Instant::now() > deadline {
            break;
        }
    }
    Err(Refusal::Final(Error::new(
        format!("the runtime in process {pid} did not start the agent"),
        "It may be starting, shutting down or in a long synchronous call. Try again in a moment.",
    )))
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
