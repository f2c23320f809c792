//! Runs the command of `--on-leak`, once for each new leak.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Serialize;

use super::log;
use crate::analysis::Verdict;
use crate::format::json::write_line;
use crate::model::{Description, Pool};
use crate::report::cause::Cause;
use crate::source::{Member, MemberKey};
use crate::support::lock;

/// A leak waits this long for its line, which may take another walk.
const LINE_TIMEOUT: Duration = Duration::from_secs(30);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_WAITING: usize = 256;
const MAX_LEAKS_OF_A_FAMILY: usize = 256;

pub(crate) struct Hook {
    /// Each entry is the input of one run.
    queue: SyncSender<Vec<u8>>,
    /// The workers of a server have the same leaks, so a whole family shares a list.
    known: Mutex<BTreeMap<MemberKey, Vec<Leak>>>,
    outcomes: Arc<Mutex<Outcomes>>,
}

#[derive(Default)]
struct Outcomes {
    succeeded: u64,
    failed: u64,
}

struct Leak {
    memory: Pool,
    links: Vec<String>,
    /// This is `None` once the command has been started for it.
    pending_since: Option<Instant>,
}

impl Leak {
    /// A later walk can name a step above or below the same holder.
    fn is_same(&self, memory: Pool, links: &[String]) -> bool {
        self.memory == memory && (self.links.starts_with(links) || links.starts_with(&self.links))
    }
}

#[derive(Serialize)]
struct Input<'a> {
    #[serde(flatten)]
    finding: &'a Cause<'a>,
    reason: String,
    program: &'a str,
    runtime: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    container_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds_left: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recording: Option<String>,
}

impl Hook {
    /// The shell runs `command`, for one leak at a time.
    pub(crate) fn start(command: String) -> Self {
        let (queue, inputs) = sync_channel::<Vec<u8>>(MAX_WAITING);
        let outcomes = Arc::<Mutex<Outcomes>>::default();
        let counted = outcomes.clone();
        std::thread::spawn(move || {
            for input in inputs {
                match run(&command, &input) {
                    Ok(()) => lock(&counted).succeeded += 1,
                    Err(error) => {
                        log(format_args!("The command of --on-leak failed: {error}."));
                        lock(&counted).failed += 1;
                    }
                }
            }
        });
        Self {
            queue,
            known: Mutex::default(),
            outcomes,
        }
    }

    pub(super) fn consider(
        &self,
        cause: &Cause,
        member: &Member,
        target: &Description,
        recording: Option<&Path>,
    ) {
        if cause.verdict() != Verdict::Leaking {
            return;
        }
        let (memory, links) = (cause.memory(), cause.links());
        let mut known = lock(&self.known);
        let leaks = known.entry(member.family).or_default();
        if leaks.len() < MAX_LEAKS_OF_A_FAMILY
            && !leaks.iter().any(|leak| leak.is_same(memory, &links))
        {
            leaks.push(Leak {
                memory,
                links: links.clone(),
                pending_since: Some(Instant::now()),
            });
        }
        let Some(leak) = leaks.iter_mut().find(|leak| leak.is_same(memory, &links)) else {
            return;
        };
        let time_left = cause
            .findings
            .time_left
            .map(|left| Duration::from_nanos(left.nanos));
        let cannot_wait = time_left.is_some_and(|left| left < 2 * LINE_TIMEOUT);
        let is_whole = cause.line().is_some() || !cause.can_have_a_line();
        if !leak
            .pending_since
            .is_some_and(|since| is_whole || cannot_wait || since.elapsed() >= LINE_TIMEOUT)
        {
            return;
        }
        let input = Input {
            finding: cause,
            reason: cause.sentence(),
            program: &member.program,
            runtime: &target.runtime,
            pid: target.pid,
            container_id: member.container.as_deref(),
            seconds_left: time_left.map(|left| left.as_secs()),
            recording: recording.map(|path| path.display().to_string()),
        };
        let mut json = Vec::new();
        // With a full queue the leak stays pending, and is offered again.
        if write_line(&mut json, &input).is_ok() && self.queue.try_send(json).is_ok() {
            leak.pending_since = None;
        }
    }

    /// Forgets the leaks of all other families.
    pub(super) fn keep_only(&self, families: &BTreeSet<MemberKey>) {
        lock(&self.known).retain(|family, _| families.contains(family));
    }

    pub(super) fn outcomes(&self) -> [(&'static str, u64); 2] {
        let outcomes = lock(&self.outcomes);
        [
            ("success", outcomes.succeeded),
            ("failure", outcomes.failed),
        ]
    }
}

fn run(command: &str, mut input: &[u8]) -> io::Result<()> {
    // A pipe would block heaptop if the command did not read it.
    let mut file = File::from(memfd_create("finding", MemfdFlags::CLOEXEC)?);
    io::copy(&mut input, &mut file)?;
    file.rewind()?;
    let mut child = Command::new("/bin/sh")
        .args(["-c", command])
        .stdin(file)
        .process_group(0)
        .spawn()?;
    let deadline = Instant::now() + COMMAND_TIMEOUT;
    while child.try_wait()?.is_none() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
    if child.try_wait()?.is_none() {
        kill_process_group(Pid::from_child(&child), Signal::KILL)?;
    }
    match child.wait()? {
        status if status.success() => Ok(()),
        status => Err(io::Error::other(status.to_string())),
    }
}
