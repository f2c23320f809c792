//! Looks for the processes under a root for as long as it runs, and attaches to each.

use std::collections::BTreeMap;
use std::sync::mpsc::SyncSender;
use std::sync::{Mutex, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use super::{Event, FIRST, MemberId, Routes};
use crate::error::Result;
use crate::model::Message;
use crate::source::{Options, Process, Purpose, Source, attach_alone, pump, recognise};

/// This many processes are watched at once, besides the first.
const MAX_WORKERS: usize = 32;
/// A process is left alone for this long, since it may be a moment's helper, or be about to run
/// another program. The search for new ones is repeated as often.
const YOUTH: Duration = Duration::from_millis(900);
const YOUTH_UNDER_A_GATE: Duration = Duration::from_millis(250);

/// Lists the workers that are not watched.
#[derive(Clone, Default, PartialEq)]
pub(super) struct LeftOut {
    pub pids: Vec<u32>,
    /// This gives the cause for one of them, unless they are only too young.
    pub note: Option<String>,
}

enum State {
    Attaching(JoinHandle<Result<()>>),
    Watched,
    /// The text is a clause.
    Refused(String),
}

pub(super) struct Discovery {
    root: Process,
    first_pid: u32,
    options: Options,
    events: SyncSender<Event>,
    /// Each process comes with its executable, since another program in it needs another attach.
    known: BTreeMap<(u32, Option<String>), State>,
    last_member: MemberId,
    left_out: LeftOut,
}

impl Discovery {
    /// The search ends with the stream, which holds the `routes`.
    pub(super) fn start(
        mut first: Box<dyn Source>,
        first_pid: u32,
        root: Process,
        options: Options,
        events: SyncSender<Event>,
        routes: Weak<Mutex<Routes>>,
    ) {
        let mut discovery = Self {
            root,
            first_pid,
            options,
            events,
            known: BTreeMap::new(),
            last_member: FIRST,
            left_out: LeftOut::default(),
        };
        std::thread::spawn(move || {
            // The first description must come before those of the others, and the first record must
            // already name the workers that are left out.
            let description = first.next();
            let has_ended = matches!(description, Message::End(_));
            let _ = discovery.events.send(Event::Message(FIRST, description));
            discovery.search();
            if !has_ended {
                forward(FIRST, first, discovery.events.clone());
            }
            while !discovery.root.exits_within(discovery.youth()) {
                if routes.strong_count() == 0 {
                    return;
                }
                discovery.search();
            }
            let _ = discovery.events.send(Event::RootEnded);
        });
    }

    fn youth(&self) -> Duration {
        if self.options.purpose == Purpose::Gate {
            YOUTH_UNDER_A_GATE
        } else {
            YOUTH
        }
    }

    fn search(&mut self) {
        let mut found = self.root.descendants();
        found.retain(|process| process.pid != self.first_pid && process.pid != std::process::id());
        let key = |process: &Process| (process.pid, process.executable());
        let keys = Vec::from_iter(found.iter().map(key));
        self.known.retain(|known, _| keys.contains(known));
        let mut left_out = LeftOut::default();
        for (process, key) in found.into_iter().zip(keys) {
            let pid = process.pid;
            let state = match self.known.remove(&key) {
                Some(State::Attaching(thread)) if thread.is_finished() => match thread.join() {
                    Ok(Ok(())) => State::Watched,
                    Ok(Err(error)) => State::Refused(error.cause().into()),
                    Err(_) => State::Refused("heaptop failed".into()),
                },
                Some(state) => state,
                None if !process.is_worker() => continue,
                None => {
                    let is_watched = |state: &&State| !matches!(state, State::Refused(_));
                    let is_full = self.known.values().filter(is_watched).count() >= MAX_WORKERS;
                    if is_full {
                        left_out.note = Some(format!(
                            "heaptop watches at most {MAX_WORKERS} processes under its target"
                        ));
                    }
                    if is_full
                        || !self.options.workers
                        || process.age().is_none_or(|age| age < self.youth())
                    {
                        left_out.pids.push(pid);
                        continue;
                    }
                    self.attach(process)
                }
            };
            if let State::Refused(why) = &state {
                left_out.pids.push(pid);
                left_out.note = Some(format!("Process {pid} is left out: {why}"));
            }
            self.known.insert(key, state);
        }
        if left_out != self.left_out {
            self.left_out = left_out.clone();
            let _ = self.events.send(Event::LeftOut(left_out));
        }
    }

    /// An attach can wait seconds for a runtime that is starting, so each has a thread.
    fn attach(&mut self, process: Process) -> State {
        self.last_member += 1;
        let (member, options, events) =
            (self.last_member, self.options.clone(), self.events.clone());
        State::Attaching(std::thread::spawn(move || {
            let (runtime, _) = recognise(&process).ok_or_else(|| process.exited())?;
            let attachment = attach_alone(runtime, &process, &options)?;
            if events
                .send(Event::Joined(member, attachment.remote))
                .is_ok()
            {
                forward(member, attachment.source, events);
            }
            Ok(())
        }))
    }
}

fn forward(member: MemberId, source: Box<dyn Source>, events: SyncSender<Event>) {
    pump(source, move |message| {
        events.send(Event::Message(member, message)).is_ok()
    });
}
