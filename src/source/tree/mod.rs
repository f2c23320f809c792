//! Joins the streams of a target and of the processes under it into one, in which each has heaps of its own.

mod discovery;

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use self::discovery::{Discovery, LeftOut};
use super::{Attachment, BACKLOG, Options, Process, Remote, Source};
use crate::error::{Error, Result};
use crate::model::{Description, HeapInfo, Message, Record, Request, Worker};
use crate::support::lock;

/// The heaps of the first process keep their ids, and those of the others get ids from here on.
const FIRST_OTHER_HEAP: u32 = 1 << 24;
/// This many heaps of processes that have ended stay in the description.
const ENDED_HEAPS: usize = 16;
/// Once the root has ended, the others get this long for their last records.
const LAST_RECORDS_TIMEOUT: Duration = Duration::from_secs(1);

/// The members are numbered in the order in which they were found.
type MemberId = u64;
const FIRST: MemberId = 0;

enum Event {
    Joined(MemberId, Arc<dyn Remote>),
    Message(MemberId, Message),
    LeftOut(LeftOut),
    RootEnded,
}

#[derive(Default)]
struct Routes {
    remotes: BTreeMap<MemberId, Arc<dyn Remote>>,
    /// This maps the id of a heap in the joint stream to its member, and to its id there.
    heaps: BTreeMap<u32, (MemberId, u32)>,
}

impl Routes {
    fn joint_id(&self, member: MemberId, heap: u32) -> Option<u32> {
        let mut heaps = self.heaps.iter();
        let found = heaps
            .find(|&(_, &route)| route == (member, heap))
            .map(|(&id, _)| id);
        found.or((member == FIRST).then_some(heap))
    }
}

impl Remote for Mutex<Routes> {
    fn request(&self, request: &Request) -> Result<()> {
        let routes = lock(self);
        let (member, heap) = routes
            .heaps
            .get(&request.heap)
            .copied()
            .unwrap_or((FIRST, request.heap));
        let remote = routes.remotes.get(&member).cloned();
        drop(routes);
        let remote =
            remote.ok_or_else(|| Error::new("the process has ended", "Choose another heap."))?;
        remote.request(&Request {
            heap,
            ..request.clone()
        })
    }
}

struct Tree {
    events: Receiver<Event>,
    routes: Arc<Mutex<Routes>>,
    /// This is the first member's description, with the heaps of all.
    description: Description,
    next_heap: u32,
    ended_heaps: VecDeque<u32>,
    left_out: LeftOut,
    /// Says whether the first member is the root, and not only a process under it.
    is_first_the_root: bool,
    /// This says why the first member's stream has ended.
    end: Option<String>,
    ends_at: Option<Instant>,
}

/// `first` is attached to the process `first_pid`, which is `root` or lies under it. The stream lasts
/// as long as `root` does.
pub(super) fn watch(
    first: Attachment,
    first_pid: u32,
    root: Process,
    options: &Options,
) -> Attachment {
    let (sender, events) = sync_channel(BACKLOG);
    let routes = Arc::new(Mutex::new(Routes {
        remotes: [(FIRST, first.remote)].into(),
        ..Routes::default()
    }));
    let tree = Tree {
        events,
        routes: routes.clone(),
        description: Description::default(),
        next_heap: FIRST_OTHER_HEAP,
        ended_heaps: VecDeque::new(),
        left_out: LeftOut::default(),
        is_first_the_root: first_pid == root.pid,
        end: None,
        ends_at: None,
    };
    Discovery::start(
        first.source,
        first_pid,
        root,
        options.clone(),
        sender,
        Arc::downgrade(&routes),
    );
    Attachment {
        source: Box::new(tree),
        remote: routes,
    }
}

impl Source for Tree {
    fn next(&mut self) -> Message {
        loop {
            let event = match self.ends_at {
                Some(_) if lock(&self.routes).remotes.is_empty() => Err(RecvTimeoutError::Timeout),
                Some(deadline) if self.end.is_some() => self
                    .events
                    .recv_timeout(deadline.saturating_duration_since(Instant::now())),
                _ => self.events.recv().map_err(RecvTimeoutError::from),
            };
            let message = match event {
                Ok(event) => self.handle(event),
                Err(_) => Some(Message::End(
                    self.end
                        .take()
                        .unwrap_or_else(|| "the stream has ended".into()),
                )),
            };
            if let Some(message) = message {
                return message;
            }
        }
    }
}

impl Tree {
    fn handle(&mut self, event: Event) -> Option<Message> {
        match event {
            Event::Joined(member, remote) => {
                drop(lock(&self.routes).remotes.insert(member, remote))
            }
            Event::LeftOut(left_out) => self.left_out = left_out,
            Event::RootEnded => self.end_soon(),
            Event::Message(member, Message::Description(description)) => {
                return Some(self.describe(member, &description));
            }
            Event::Message(member, Message::Record(record)) => {
                return self.renumbered(member, record).map(Message::Record);
            }
            Event::Message(member, Message::End(reason)) => return self.end_member(member, reason),
        }
        None
    }

    fn end_soon(&mut self) {
        self.ends_at = Some(Instant::now() + LAST_RECORDS_TIMEOUT);
    }

    fn describe(&mut self, member: MemberId, own: &Description) -> Message {
        let mut routes = lock(&self.routes);
        let mut heaps = std::mem::take(&mut self.description.heaps);
        heaps.retain(|heap| routes.heaps.get(&heap.id).map_or(FIRST, |route| route.0) != member);
        routes
            .heaps
            .retain(|_, &mut (other, heap)| other != member || own.heap(heap).is_some());
        if member == FIRST {
            self.description = own.clone();
            heaps.extend(own.heaps.iter().cloned());
        } else {
            for heap in &own.heaps {
                let id = routes.joint_id(member, heap.id).unwrap_or_else(|| {
                    self.next_heap += 1;
                    self.next_heap - 1
                });
                routes.heaps.insert(id, (member, heap.id));
                heaps.push(HeapInfo {
                    id,
                    ..of_worker(heap, own)
                });
            }
        }
        heaps.sort_by_key(|heap| heap.id);
        self.description.heaps = heaps;
        Message::Description(Arc::new(self.description.clone()))
    }

    fn renumbered(&self, member: MemberId, mut record: Arc<Record>) -> Option<Arc<Record>> {
        let routes = lock(&self.routes);
        if member != FIRST {
            let record = Arc::make_mut(&mut record);
            record.heap = routes.joint_id(member, record.heap)?;
            for request in record
                .answers
                .iter_mut()
                .flatten()
                .flat_map(|answer| &mut answer.request)
            {
                request.heap = routes
                    .joint_id(member, request.heap)
                    .unwrap_or(request.heap);
            }
        }
        let is_oldest = routes.remotes.keys().next() == Some(&member);
        if is_oldest && !self.left_out.pids.is_empty() {
            let record = Arc::make_mut(&mut record);
            record.workers = Some(self.left_out.pids.clone());
            record.notes.extend(self.left_out.note.clone());
        }
        Some(record)
    }

    fn end_member(&mut self, member: MemberId, reason: String) -> Option<Message> {
        if member == FIRST {
            self.end = Some(reason);
            if self.is_first_the_root {
                self.end_soon();
            }
        }
        let mut routes = lock(&self.routes);
        routes.remotes.remove(&member);
        if member == FIRST && self.ends_at.is_some() {
            return None;
        }
        for heap in &mut self.description.heaps {
            if routes.heaps.get(&heap.id).map_or(FIRST, |route| route.0) == member {
                heap.has_ended = true;
                self.ended_heaps
                    .extend((member != FIRST).then_some(heap.id));
            }
        }
        let excess = self.ended_heaps.len().saturating_sub(ENDED_HEAPS);
        for id in self.ended_heaps.drain(..excess) {
            routes.heaps.remove(&id);
            self.description.heaps.retain(|heap| heap.id != id);
        }
        Some(Message::Description(Arc::new(self.description.clone())))
    }
}

fn of_worker(heap: &HeapInfo, process: &Description) -> HeapInfo {
    let pid = process.pid.unwrap_or(0);
    let worker = Worker {
        pid: process.pid,
        program: process.program.clone(),
        runtime: process.runtime.clone(),
        size_limits: process.size_limits.clone(),
    };
    HeapInfo {
        name: if heap.id == 0 {
            pid.to_string()
        } else {
            format!("{pid}/{}", heap.name)
        },
        worker: Some(Box::new(worker)),
        ..heap.clone()
    }
}
