//! The target's side of the stream. Only threads of ours ever wait for a monitor.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use ipc_channel::ipc::IpcBytesSender;

use super::encoding::Encoder;
use super::handshake::Greeting;
use super::listener::Listener;
use super::origins::Origins;
use super::outbox::Outbox;
use super::ticket::{Answers, Requester, Ticket};
use super::{handshake, memory, wire};
use crate::model::{Description, HeapInfo, HeapState, Message, Record, Request};
use crate::support::{debug, lock, spawn};

const MAX_MONITORS: usize = 16;
/// This many heaps that have ended can still be looked at, besides the main one.
const ENDED_HEAPS: usize = 16;
/// A target that is ending gives its monitors this long to read what is left.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(100);

/// A target gets these events from its monitors, on a thread of heaptop's.
pub(crate) enum MonitorEvent {
    /// A monitor came or went. [`Publisher::monitors`] has the new count.
    CountChanged,
    Request(Ticket),
}

pub(crate) struct Publisher {
    shared: Arc<Shared>,
    listener: Mutex<Option<Listener>>,
}

struct Shared {
    stream: Mutex<Stream>,
    changed: Condvar,
    on_event: Box<dyn Fn(MonitorEvent) + Send + Sync>,
}

#[derive(Default)]
struct Stream {
    description: Arc<Description>,
    heaps: BTreeMap<u32, HeapState>,
    origins: BTreeMap<u32, Origins>,
    next_heap: u32,
    ended_heaps: VecDeque<u32>,
    monitors: BTreeMap<u64, Outbox>,
    next_monitor: u64,
    is_leaving: bool,
    lends_memory: bool,
    /// This leads to the monitor that waits for the next search.
    #[cfg(any(feature = "agent", all(test, feature = "monitor")))]
    search: Option<super::search::Batches>,
    end: Option<String>,
}

impl Publisher {
    pub(crate) fn new(
        description: Description,
        on_event: impl Fn(MonitorEvent) + Send + Sync + 'static,
    ) -> Self {
        let stream = Mutex::new(Stream {
            description: Arc::new(description),
            ..Stream::default()
        });
        let shared = Shared {
            stream,
            changed: Condvar::new(),
            on_event: Box::new(on_event),
        };
        Self {
            shared: Arc::new(shared),
            listener: Mutex::new(None),
        }
    }

    /// Lets monitors find this process. One publisher in a process can listen.
    pub(crate) fn listen(&self) -> io::Result<()> {
        let shared = self.shared.clone();
        let listener = Listener::open(move |connection| {
            if let Err(error) = serve(&shared, connection) {
                debug!("a handshake failed: {error}");
            }
        })?;
        *lock(&self.listener) = Some(listener);
        Ok(())
    }

    /// Lets monitors read this process's memory, for a walk of its heap.
    #[cfg(any(feature = "agent", test))]
    pub(crate) fn lend_memory(&self) {
        lock(&self.shared.stream).lends_memory = true;
    }

    /// Returns the way to the monitor that waits for a search, which then waits no more.
    #[cfg(any(feature = "agent", all(test, feature = "monitor")))]
    pub(crate) fn take_search(&self) -> Option<super::search::Batches> {
        lock(&self.shared.stream).search.take()
    }

    /// Adds a heap, giving it an id and, if its name is taken, a number after the name.
    pub(crate) fn add_heap(&self, mut heap: HeapInfo) -> u32 {
        let mut stream = lock(&self.shared.stream);
        let id = stream.next_heap;
        stream.next_heap += 1;
        let description = Arc::make_mut(&mut stream.description);
        heap.id = id;
        if description
            .heaps
            .iter()
            .any(|other| other.name == heap.name)
        {
            heap.name = format!("{}#{id}", heap.name);
        }
        description.heaps.push(heap);
        let description = stream.description.clone();
        self.shared.broadcast(&mut stream, |outbox| {
            outbox.description = Some(description.clone())
        });
        id
    }

    /// Notes that `heap` has had its last record, and forgets one that ended long before.
    pub(crate) fn end_heap(&self, heap: u32) {
        let mut stream = lock(&self.shared.stream);
        stream
            .ended_heaps
            .extend(Some(heap).filter(|&heap| heap > 0));
        if stream.ended_heaps.len() > ENDED_HEAPS
            && let Some(oldest) = stream.ended_heaps.pop_front()
        {
            stream.heaps.remove(&oldest);
            stream.origins.remove(&oldest);
            for outbox in stream.monitors.values_mut() {
                outbox.forget(oldest);
            }
            Arc::make_mut(&mut stream.description)
                .heaps
                .retain(|heap| heap.id != oldest);
        }
    }

    /// Numbers `record` and queues it for every monitor. Its classes are those that changed.
    pub(crate) fn publish(&self, mut record: Record) {
        let stream = &mut *lock(&self.shared.stream);
        let state = stream.heaps.entry(record.heap).or_default();
        if let Some(origins) = stream.origins.get_mut(&record.heap) {
            origins.add_to(&mut record.classes, state);
        }
        record.seq = state.latest().seq + 1;
        let record = Arc::new(record);
        state.apply(&record);
        self.shared.broadcast(stream, |outbox| outbox.push(&record));
    }

    /// Gives each of these classes its sites, from the next record on.
    #[cfg(any(feature = "agent", test))]
    pub(crate) fn set_sites(&self, heap: u32, classes: Vec<(u32, Vec<crate::model::Site>)>) {
        let mut stream = lock(&self.shared.stream);
        let origins = stream.origins.entry(heap).or_default();
        for (class, sites) in classes {
            origins.set_sites(class, sites);
        }
    }

    /// Gives a class its holders, from the next record on.
    #[cfg(any(feature = "agent", test))]
    pub(crate) fn set_holders(&self, heap: u32, class: u32, holders: crate::model::Holders) {
        lock(&self.shared.stream)
            .origins
            .entry(heap)
            .or_default()
            .set_holders(class, holders);
    }

    /// Returns the latest record of `heap`, with every class.
    pub(crate) fn latest(&self, heap: u32) -> Option<Record> {
        Some(lock(&self.shared.stream).heaps.get(&heap)?.changes_since(0))
    }

    pub(crate) fn monitors(&self) -> usize {
        lock(&self.shared.stream).monitors.len()
    }

    /// Returns whether the publisher has no monitor. It then accepts no more, since one could join
    /// only to be told goodbye.
    #[cfg(any(feature = "agent", test))]
    pub(crate) fn leave_if_unwatched(&self) -> bool {
        let mut stream = lock(&self.shared.stream);
        stream.is_leaving |= stream.monitors.is_empty();
        stream.is_leaving
    }

    /// Stops listening and tells the monitors why. One that is not reading is not waited for.
    pub(crate) fn close(&self, reason: &str) {
        lock(&self.listener).take();
        let mut stream = lock(&self.shared.stream);
        if stream.end.is_none() {
            debug!("the stream ends: {reason}");
            stream.end = Some(reason.to_owned());
            self.shared.changed.notify_all();
            let still_sending = |stream: &mut Stream| !stream.monitors.is_empty();
            drop(
                self.shared
                    .changed
                    .wait_timeout_while(stream, FLUSH_TIMEOUT, still_sending),
            );
        }
    }
}

impl Shared {
    fn broadcast(&self, stream: &mut Stream, post: impl FnMut(&mut Outbox)) {
        if stream.end.is_none() && !stream.monitors.is_empty() {
            stream.monitors.values_mut().for_each(post);
            self.changed.notify_all();
        }
    }

    /// Returns `None` if the stream has ended during the handshake. The monitor then tries again.
    fn join(&self) -> Option<u64> {
        let mut stream = lock(&self.stream);
        if stream.end.is_some() || stream.is_leaving {
            return None;
        }
        let mut outbox = Outbox::default();
        outbox.description = Some(stream.description.clone());
        for state in stream.heaps.values() {
            outbox.enqueue(Arc::new(state.changes_since(0)));
        }
        stream.next_monitor += 1;
        let monitor = stream.next_monitor;
        stream.monitors.insert(monitor, outbox);
        drop(stream);
        debug!("monitor {monitor} has joined");
        (self.on_event)(MonitorEvent::CountChanged);
        Some(monitor)
    }

    fn leave(&self, monitor: u64) {
        let left = lock(&self.stream).monitors.remove(&monitor);
        if left.is_some() {
            debug!("monitor {monitor} has left");
            self.changed.notify_all();
            (self.on_event)(MonitorEvent::CountChanged);
        }
    }

    fn take_request(&self, requester: &mut Requester, request: Request) {
        let has_heap = lock(&self.stream).description.heap(request.heap).is_some();
        match requester.receive(request) {
            Some(ticket) if has_heap => (self.on_event)(MonitorEvent::Request(ticket)),
            Some(ticket) => ticket.refuse("the target has no such heap"),
            None => {}
        }
    }

    /// Waits for the next message for `monitor`; `None` once it has left.
    fn next(&self, monitor: u64) -> Option<Message> {
        let mut guard = lock(&self.stream);
        loop {
            let stream = &mut *guard;
            let message = stream.monitors.get_mut(&monitor)?.pop(&stream.heaps);
            if let Some(message) = message.or_else(|| stream.end.clone().map(Message::End)) {
                return Some(message);
            }
            guard = self
                .changed
                .wait(guard)
                .unwrap_or_else(PoisonError::into_inner);
        }
    }
}

/// Reads one monitor's requests until it goes, while another thread sends to it.
fn serve(shared: &Arc<Shared>, connection: UnixStream) -> io::Result<()> {
    let greeting = Greeting::read(&connection)?;
    if greeting.wants_memory {
        let lends_memory = lock(&shared.stream).lends_memory;
        return if lends_memory {
            memory::lend(&connection)
        } else {
            Ok(())
        };
    }
    #[cfg(any(feature = "agent", all(test, feature = "monitor")))]
    if greeting.wants_search {
        let keep = |batches| lock(&shared.stream).search = Some(batches);
        return super::search::forward(&connection, keep);
    }
    let has_room = lock(&shared.stream).monitors.len() < MAX_MONITORS;
    let (messages, requests) = handshake::answer(&connection, &greeting, has_room)?;
    drop(connection);
    let Some(monitor) = shared.join() else {
        return Ok(());
    };
    let mut requester = Requester::default();
    let sender = Sender {
        shared: shared.clone(),
        monitor,
        channel: messages,
        encoder: Encoder::for_monitor(&greeting),
        answers: requester.answers.clone(),
    };
    if spawn("heaptop-send", move || sender.run()).is_ok() {
        while let Ok(Some(bytes)) = wire::receive(&requests) {
            match minicbor::decode(&bytes) {
                Ok(request) => shared.take_request(&mut requester, request),
                Err(_) => requester.refuse_unknown(),
            }
        }
    }
    drop(requester);
    shared.leave(monitor);
    Ok(())
}

/// Sends the stream to one monitor, on a thread of its own.
struct Sender {
    shared: Arc<Shared>,
    monitor: u64,
    channel: IpcBytesSender,
    encoder: Encoder,
    answers: Answers,
}

impl Sender {
    fn run(mut self) {
        while let Some(mut message) = self.shared.next(self.monitor) {
            if let Message::Record(record) = &mut message
                && let Some(answers) = self.answers.take()
            {
                Arc::make_mut(record).answers = Some(answers);
            }
            let sent = wire::send(&self.channel, &self.encoder.encode(&mut message));
            if sent.is_err() || matches!(message, Message::End(_)) {
                break;
            }
        }
        self.shared.leave(self.monitor);
    }
}
