//! Reads a live target with no screen, until its time is up or a signal comes.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::error::{Explain, Result};
use crate::model::Message;
use crate::source::{self, Attachment, Remote};

const STOP_SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];

pub(super) struct Stream {
    /// `None` stands for a signal.
    messages: Receiver<Option<Message>>,
    deadline: Option<Instant>,
    _remote: Arc<dyn Remote>,
}

impl Stream {
    pub(super) fn open(attachment: Attachment, duration: Option<Duration>) -> Result<Self> {
        let (sender, messages) = sync_channel(32);
        let mut signals = handling_signals(Signals::new(STOP_SIGNALS))?;
        let on_signal = sender.clone();
        std::thread::spawn(move || signals.forever().try_for_each(|_| on_signal.send(None)));
        source::pump(attachment.source, move |message| {
            sender.send(Some(message)).is_ok()
        });
        Ok(Self {
            messages,
            deadline: duration.and_then(|duration| Instant::now().checked_add(duration)),
            _remote: attachment.remote,
        })
    }
}

impl Iterator for Stream {
    type Item = Message;

    fn next(&mut self) -> Option<Message> {
        let Some(deadline) = self.deadline else {
            return self.messages.recv().ok()?;
        };
        let time_left = deadline.checked_duration_since(Instant::now())?;
        self.messages.recv_timeout(time_left).ok()?
    }
}

pub(super) fn parse_duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(Duration::ZERO) => Err("nothing can be recorded in no time".into()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

/// Returns a flag that is set by the signals that ask a program to end.
pub(super) fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    let register = |signal| signal_hook::flag::register(signal, stop.clone()).map(drop);
    handling_signals(STOP_SIGNALS.into_iter().try_for_each(register))?;
    Ok(stop)
}

fn handling_signals<T>(result: io::Result<T>) -> Result<T> {
    result.explain("cannot handle signals", "Raise the limit on open files.")
}
