//! `heaptop serve`: keeps watch on a changing set of processes, and tells Prometheus about them.

mod hook;
mod http;
mod metrics;
mod recordings;
mod roster;
mod surge;
mod watch;

use std::io::{self, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub(crate) use self::hook::Hook;
pub(crate) use self::recordings::Recordings;
use self::roster::Roster;
use crate::error::{Explain, Result};
use crate::model::printable;
use crate::source::{Fleet, Options};
use crate::support::lock;

const SEARCH_INTERVAL: Duration = Duration::from_secs(2);
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Holds what the watches of all processes share.
pub(crate) struct Service {
    options: Options,
    recordings: Option<Recordings>,
    hook: Option<Hook>,
    /// An attach can hold a program still, and would hold it longer beside others. So they take turns.
    attaching: Mutex<()>,
    is_stopping: AtomicBool,
}

impl Service {
    pub(crate) fn new(
        options: Options,
        recordings: Option<Recordings>,
        hook: Option<Hook>,
    ) -> Self {
        Self {
            options,
            recordings,
            hook,
            attaching: Mutex::new(()),
            is_stopping: AtomicBool::new(false),
        }
    }

    /// Runs until `stop` is set.
    pub(crate) fn run(
        self,
        mut fleet: Fleet,
        listener: TcpListener,
        stop: &AtomicBool,
    ) -> Result<()> {
        raise_descriptor_limit();
        let service = Arc::new(self);
        let roster = Arc::new(Mutex::new(Roster::new(service.clone())));
        let scraped = roster.clone();
        http::start(listener, move || metrics::encode(lock(&scraped).series()))
            .explain("cannot serve HTTP", "Raise the limit on open files.")?;
        let mut search_at = Instant::now();
        while !stop.load(Ordering::Relaxed) {
            if search_at <= Instant::now() {
                let roll = fleet.search();
                lock(&roster).update(roll);
                search_at = Instant::now() + SEARCH_INTERVAL;
            }
            std::thread::sleep(STOP_POLL_INTERVAL);
        }
        // An attach that is under way may finish, and no other begins before the exit.
        service.is_stopping.store(true, Ordering::Relaxed);
        drop(lock(&service.attaching));
        Ok(())
    }
}

/// Each watch needs several descriptors. If this fails, an attach that lacks them says so.
fn raise_descriptor_limit() {
    const ENOUGH: u64 = 8192;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(ENOUGH.min(maximum.unwrap_or(ENOUGH))));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// Writes a line of the service's log, which is its standard error.
fn log(line: std::fmt::Arguments) {
    let _ = writeln!(io::stderr(), "{}", printable(&line.to_string()));
}
