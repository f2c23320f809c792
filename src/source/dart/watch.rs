//! Follows the collections of a VM, and asks for a class table as often as it can afford.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::group::{Group, heap_info};
use super::protocol::{Event, Isolate, Notice, Vm};
use super::schedules::Schedules;
use super::{Address, program_of};
use crate::error::{Error, Explain, Result};
use crate::format::foreign::dart::Profile;
use crate::model::{Action, Description, Kind, Message, ProcessMemory, Record, Request, TICK};
use crate::source::requests::Requests;
use crate::source::rpc::{Incoming, Rpc};
use crate::source::{Attachment, Options, Process, Source};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// This many messages are read in a row at most, so that a busy VM cannot hold up all else.
const MAX_BATCH: usize = 64;

/// Says which call an answer is awaited for. The number is a heap's id.
enum Call {
    Vm,
    Size(u32),
    Profile(u32),
}

struct Watch {
    rpc: Rpc,
    process: Option<Process>,
    target: Description,
    groups: Vec<Group>,
    calls: BTreeMap<u64, Call>,
    ready: VecDeque<Message>,
    requests: Requests,
    schedules: Schedules,
    memory: Option<ProcessMemory>,
    next_look: Instant,
}

fn call(rpc: &mut Rpc, method: &str, params: Value) -> io::Result<u64> {
    rpc.send(json!({"jsonrpc": "2.0"}), method, params)
}

pub(super) fn attach(
    address: &Address,
    process: Option<&Process>,
    options: &Options,
) -> Result<Attachment> {
    options.refuse_exact("Dart")?;
    let mut rpc = match process {
        Some(process) => process.in_its_network(|| address.connect()).explain(
            format_args!("cannot enter the network of process {}", process.pid),
            "Run heaptop as root, or in its container.",
        )??,
        None => address.connect()?,
    };
    let mut begin = || -> io::Result<Vm> {
        let id = call(&mut rpc, "getVM", json!({}))?;
        let vm = rpc.answer(id, Instant::now() + ANSWER_TIMEOUT)?;
        for stream in ["GC", "_Echo"] {
            call(&mut rpc, "streamListen", json!({"streamId": stream}))?;
        }
        Ok(vm)
    };
    let vm = begin().explain(
        format_args!("the VM service at {address} did not answer"),
        "Try again.",
    )?;
    if process.is_some_and(|process| process.inner_pid != vm.pid) || vm.isolates.is_empty() {
        let cause = format!("the VM service at {address} is not running that program");
        return Err(Error::new(
            cause,
            "It may be starting or shutting down. Try again in a moment.",
        ));
    }

    let program = process.map_or_else(|| format!("Dart at {address}"), program_of);
    let runtime = format!("Dart {}", vm.version.split(' ').next().unwrap_or_default());
    let (requests, remote) = Requests::open()?;
    let mut watch = Watch {
        rpc,
        target: Description {
            pid: Some(process.map_or(vm.pid, |process| process.pid)),
            ..Description::new(&program, &runtime).with_naming()
        },
        groups: Vec::new(),
        calls: BTreeMap::new(),
        ready: VecDeque::new(),
        requests,
        schedules: Schedules::new(),
        memory: Some(ProcessMemory {
            resident: 0,
            limit: process.and_then(Process::memory_limit),
        }),
        next_look: Instant::now() + TICK,
        process: process.map(Process::again).transpose()?,
    };
    watch.see(vm).explain(
        format_args!("the VM service at {address} hung up"),
        "Try again.",
    )?;
    if options.census {
        // The first requests ask for a census of the main heap alone.
        for group in watch.groups.iter().skip(1) {
            remote.request(&Request::new(group.id, Action::Census))?;
        }
    }
    Attachment {
        source: Box::new(watch),
        remote,
    }
    .with_first_requests(options)
}

impl Source for Watch {
    fn next(&mut self) -> Message {
        loop {
            if let Some(message) = self.ready.pop_front() {
                return message;
            }
            if let Err(error) = self.step() {
                let end = Message::End(match &self.process {
                    Some(process) if process.exits_within(EXIT_GRACE) => "the process has exited".into(),
                    _ if error.kind() == io::ErrorKind::InvalidData => {
                        format!("the VM service sent what cannot be read: {error}")
                    }
                    _ => "the connection to the VM service was dropped, as it is when the program exits".into(),
                });
                // The records that came before the error are given first.
                self.ready.push_back(end);
            }
        }
    }
}

impl Watch {
    fn step(&mut self) -> io::Result<()> {
        let mut deadline = self.next_look;
        for group in &self.groups {
            let useful_at = group
                .profile_is_useful_at()
                .filter(|&at| at > Instant::now());
            let times = [Some(group.next_tick), group.echo_deadline(), useful_at];
            deadline = times.into_iter().flatten().fold(deadline, Instant::min);
        }
        // What has come already is read first, since it may say that marking has started.
        for _ in 0..MAX_BATCH {
            let Some(incoming) = self
                .rpc
                .receive(deadline, Some(self.requests.readiness()))?
            else {
                break;
            };
            self.take(incoming)?;
            deadline = Instant::now();
        }
        for ticket in self.requests.take() {
            if self
                .groups
                .iter()
                .any(|group| group.id == ticket.request.heap)
            {
                self.schedules.submit(ticket);
            } else {
                ticket.refuse("the heap has ended");
            }
        }
        let now = Instant::now();
        for at in 0..self.groups.len() {
            if let Some(record) = self.groups[at].counted(&mut self.schedules) {
                self.push(at, record);
            }
            if self.groups[at].next_tick <= now {
                let record = self.groups[at].record(Kind::Tick);
                self.push(at, record);
            }
        }
        if self.next_look <= now {
            self.next_look = now + TICK;
            if !self.calls.values().any(|call| matches!(call, Call::Vm)) {
                self.ask(Call::Vm, "getVM", json!({}))?;
            }
        }
        self.ask_for_profile()
    }

    fn ask(&mut self, what: Call, method: &str, params: Value) -> io::Result<()> {
        self.calls
            .insert(call(&mut self.rpc, method, params)?, what);
        Ok(())
    }

    /// An isolate can end before it answers, so an answer that is not the expected one is passed over.
    fn take(&mut self, incoming: Incoming) -> io::Result<()> {
        let position = |groups: &[Group], heap| groups.iter().position(|group| group.id == heap);
        match incoming.id.map(|id| self.calls.remove(&id)) {
            None => {
                if let Ok(Notice { event }) = incoming.content() {
                    self.hear(event)?;
                }
            }
            Some(Some(Call::Vm)) => self.see(incoming.content()?)?,
            Some(Some(Call::Size(heap))) => {
                let heaps = incoming
                    .content()
                    .ok()
                    .and_then(|isolate: Profile| isolate.heaps);
                if let Some((at, heaps)) = position(&self.groups, heap).zip(heaps) {
                    self.groups[at].begin_at(heaps);
                }
            }
            Some(Some(Call::Profile(heap))) => {
                let Some(at) = position(&self.groups, heap) else {
                    return Ok(());
                };
                let group = &mut self.groups[at];
                let Some(mut pending) = group.pending.take() else {
                    return Ok(());
                };
                let answered = Instant::now();
                if let Some(profile) = incoming.content().ok().filter(Profile::has_table) {
                    pending.answer = Some((profile, answered));
                    group.pending = Some(pending);
                } else {
                    self.schedules.fail(pending.job);
                }
            }
            Some(None) => {}
        }
        Ok(())
    }

    fn hear(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Collection(collection) => {
                if let Some(at) = self.group_of(&collection.isolate)?
                    && let Some(record) = self.groups[at].collected(collection)
                {
                    self.push(at, record);
                }
            }
            Event::Echo(echo) => {
                for pending in self
                    .groups
                    .iter_mut()
                    .filter_map(|group| group.pending.as_mut())
                {
                    pending.stopwatch.hear(&echo);
                }
            }
        }
        Ok(())
    }

    fn see(&mut self, vm: Vm) -> io::Result<()> {
        let limit = self.memory.and_then(|memory| memory.limit);
        self.memory = vm
            .resident_bytes
            .map(|resident| ProcessMemory { resident, limit });
        let has_ended = |group: &mut Group| {
            vm.isolates
                .iter()
                .all(|isolate| isolate.isolate_group_id != group.key)
        };
        for group in self.groups.extract_if(.., has_ended) {
            self.schedules.end_heap(group.id);
        }
        for isolate in &vm.isolates {
            if let Some(at) = self.group_of(isolate)?
                && vm
                    .isolates
                    .iter()
                    .all(|other| other.id != self.groups[at].isolate)
            {
                self.groups[at].isolate.clone_from(&isolate.id);
            }
        }
        Ok(())
    }

    /// Adds a heap for a group that is new.
    fn group_of(&mut self, isolate: &Isolate) -> io::Result<Option<usize>> {
        let known = self
            .groups
            .iter()
            .position(|group| group.key == isolate.isolate_group_id);
        if known.is_some() || isolate.is_system_isolate {
            return Ok(known);
        }
        let id = self.target.heaps.last().map_or(0, |heap| heap.id + 1);
        // Readers keep the heaps that have ended.
        self.target
            .heaps
            .retain(|heap| heap.id == 0 || self.groups.iter().any(|group| group.id == heap.id));
        let name = if id == 0 {
            isolate.name.clone()
        } else {
            format!("{}#{id}", isolate.name)
        };
        self.target.heaps.push(heap_info(id, &name));
        self.ready
            .push_back(Message::Description(Arc::new(self.target.clone())));
        self.groups.push(Group::new(
            id,
            isolate.isolate_group_id.clone(),
            isolate.id.clone(),
        ));
        self.ask(
            Call::Size(id),
            "getIsolate",
            json!({"isolateId": isolate.id}),
        )?;
        Ok(Some(self.groups.len() - 1))
    }

    /// A group has at most one profile under way.
    fn ask_for_profile(&mut self) -> io::Result<()> {
        let now = Instant::now();
        let idle = self.groups.iter().filter(|group| group.pending.is_none());
        let candidates = Vec::from_iter(idle.filter_map(|group| group.profile_work(now)));
        let Some(job) = self.schedules.next(now, &candidates) else {
            return Ok(());
        };
        let Some(group) = self.groups.iter_mut().find(|group| group.id == job.heap) else {
            return Ok(());
        };
        let heap = group.id;
        let isolate = group.isolate.clone();
        let pending = group.begin_profile(job);
        let mut params = json!({"isolateId": isolate});
        if pending.job.is_asked() {
            params["gc"] = true.into();
        }
        let [start, stop] = pending
            .stopwatch
            .texts
            .each_ref()
            .map(|text| json!({"isolateId": isolate, "text": text}));
        call(&mut self.rpc, "_triggerEchoEvent", start)?;
        // The private call has the spaces too.
        self.ask(Call::Profile(heap), "_getAllocationProfile", params)?;
        call(&mut self.rpc, "_triggerEchoEvent", stop).map(drop)
    }

    fn push(&mut self, at: usize, mut record: Record) {
        let now = Instant::now();
        if let Some(work) = self.groups[at].profile_work(now) {
            let has_table = record.accuracy != Default::default();
            record.partial = !has_table && !self.schedules.profiles.fits(&work);
            record
                .notes
                .extend(self.schedules.profiles.note(now, &work));
            record.offers = self.schedules.offers(&work);
        }
        let process = self.memory;
        let answers = self.requests.answers.take();
        self.ready.push_back(Message::Record(Arc::new(Record {
            process,
            answers,
            ..record
        })));
    }
}
