//! The target's side of the stream. Only threads of ours ever wait for a monitor.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use ipc_channel::ipc::IpcBytesSender;

use super::consent::Consent;
use super::listener::Listener;
use super::outbox::Outbox;
use super::{handshake, wire};
use crate::model::{Action, Description, HeapInfo, HeapState, Message, Record, Request};
use crate::support::{lock, spawn};

const MAX_MONITORS: usize = 16;
/// How many heaps that have ended can still be looked at, besides the main one.
const ENDED_HEAPS: usize = 16;
/// How long an ending target lets its monitors read what is left.
const FAREWELL: Duration = Duration::from_millis(100);

/// What a target hears from its monitors, on a thread of ours.
pub(crate) enum Link {
    /// One came or went; [`Publisher::monitors`] has the count.
    Changed,
    Request(Request, Consent),
}

pub(crate) struct Publisher {
    shared: Arc<Shared>,
    listener: Mutex<Option<Listener>>,
}

struct Shared {
    stream: Mutex<Stream>,
    changed: Condvar,
    on_link: Box<dyn Fn(Link) + Send + Sync>,
}

#[derive(Default)]
struct Stream {
    description: Arc<Description>,
    heaps: BTreeMap<u32, HeapState>,
    next_heap: u32,
    ended_heaps: VecDeque<u32>,
    monitors: BTreeMap<u64, Outbox>,
    next_monitor: u64,
    is_leaving: bool,
    end: Option<String>,
}

impl Publisher {
    pub(crate) fn new(
        description: Description,
        on_link: impl Fn(Link) + Send + Sync + 'static,
    ) -> Self {
        let stream = Mutex::new(Stream { description: Arc::new(description), ..Stream::default() });
        let shared = Shared { stream, changed: Condvar::new(), on_link: Box::new(on_link) };
        Self { shared: Arc::new(shared), listener: Mutex::new(None) }
    }

    /// Lets monitors find this process. One publisher in a process can listen.
    pub(crate) fn listen(&self) -> io::Result<()> {
        let shared = self.shared.clone();
        let listener = Listener::open(move |door| drop(serve(&shared, door)))?;
        *lock(&self.listener) = Some(listener);
        Ok(())
    }

    /// Adds a heap, giving it an id and, if its name is taken, a number after the name.
    pub(crate) fn add_heap(&self, mut heap: HeapInfo) -> u32 {
        let mut stream = lock(&self.shared.stream);
        let id = stream.next_heap;
        stream.next_heap += 1;
        let description = Arc::make_mut(&mut stream.description);
        heap.id = id;
        if description.heaps.iter().any(|other| other.name == heap.name) {
            heap.name = format!("{}#{id}", heap.name);
        }
        description.heaps.push(heap);
        let description = stream.description.clone();
        self.shared.broadcast(&mut stream, |outbox| outbox.description = Some(description.clone()));
        id
    }

    /// Notes that `heap` has had its last record, and forgets one that ended long before.
    pub(crate) fn end_heap(&self, heap: u32) {
        let mut stream = lock(&self.shared.stream);
        stream.ended_heaps.extend(Some(heap).filter(|&heap| heap > 0));
        if stream.ended_heaps.len() > ENDED_HEAPS
            && let Some(oldest) = stream.ended_heaps.pop_front()
        {
            stream.heaps.remove(&oldest);
            stream.monitors.values_mut().for_each(|outbox| outbox.forget(oldest));
            Arc::make_mut(&mut stream.description).heaps.retain(|heap| heap.id != oldest);
        }
    }

    /// Numbers `record` and queues it for every monitor. Its classes are those that changed.
    pub(crate) fn publish(&self, mut record: Record) {
        let mut stream = lock(&self.shared.stream);
        let state = stream.heaps.entry(record.heap).or_default();
        record.seq = state.latest().seq + 1;
        let record = Arc::new(record);
        state.apply(&record);
        self.shared.broadcast(&mut stream, |outbox| outbox.push(&record));
    }

    /// The latest record of `heap`, with every class.
    pub(crate) fn latest(&self, heap: u32) -> Option<Record> {
        Some(lock(&self.shared.stream).heaps.get(&heap)?.changes_since(0))
    }

    pub(crate) fn monitors(&self) -> usize {
        lock(&self.shared.stream).monitors.len()
    }

    /// Whether it has no monitor. It then takes no more, or one could join only to be told goodbye.
    #[cfg(feature = "agent")]
    pub(crate) fn leave_if_unwatched(&self) -> bool {
        let mut stream = lock(&self.shared.stream);
        stream.is_leaving |= stream.monitors.is_empty();
        stream.is_leaving
    }

    #[cfg(feature = "agent")]
    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.shared.stream).end.is_some()
    }

    /// Stops listening and tells the monitors why. One that is not reading is not waited for.
    pub(crate) fn close(&self, reason: &str) {
        lock(&self.listener).take();
        let mut stream = lock(&self.shared.stream);
        if stream.end.is_none() {
            stream.end = Some(reason.to_owned());
            self.shared.changed.notify_all();
            let still_sending = |stream: &mut Stream| !stream.monitors.is_empty();
            drop(self.shared.changed.wait_timeout_while(stream, FAREWELL, still_sending));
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

    /// `None` if the stream has ended during the handshake. The monitor then tries again.
    fn join(&self) -> Option<u64> {
        let mut stream = lock(&self.stream);
        (stream.end.is_none() && !stream.is_leaving).then_some(())?;
        let mut outbox = Outbox::default();
        outbox.description = Some(stream.description.clone());
        for state in stream.heaps.values() {
            outbox.enqueue(Arc::new(state.changes_since(0)));
        }
        stream.next_monitor += 1;
        let monitor = stream.next_monitor;
        stream.monitors.insert(monitor, outbox);
        drop(stream);
        (self.on_link)(Link::Changed);
        Some(monitor)
    }

    fn leave(&self, monitor: u64) {
        let left = lock(&self.stream).monitors.remove(&monitor);
        if left.is_some() {
            self.changed.notify_all();
            (self.on_link)(Link::Changed);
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
            guard = self.changed.wait(guard).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

/// Reads one monitor's requests until it goes, while another thread sends to it.
fn serve(shared: &Arc<Shared>, door: UnixStream) -> io::Result<()> {
    let room = lock(&shared.stream).monitors.len() < MAX_MONITORS;
    let (messages, requests) = handshake::answer(&door, room)?;
    drop(door);
    let Some(monitor) = shared.join() else { return Ok(()) };
    let sender = shared.clone();
    if spawn("heaptop-send", move || send_all(&sender, monitor, &messages)).is_ok() {
        let mut consent = Consent::default();
        while let Ok(Some(bytes)) = wire::receive(&requests) {
            // A request that cannot be read is from a later release, and was never offered.
            let Ok(request) = minicbor::decode::<Request>(&bytes) else { continue };
            if request.action == Action::Cancel {
                std::mem::take(&mut consent).withdraw();
            } else {
                (shared.on_link)(Link::Request(request, consent.clone()));
            }
        }
        consent.withdraw();
    }
    shared.leave(monitor);
    Ok(())
}

fn send_all(shared: &Shared, monitor: u64, channel: &IpcBytesSender) {
    while let Some(message) = shared.next(monitor) {
        if wire::send(channel, &message.to_bytes()).is_err() || matches!(message, Message::End(_)) {
            break;
        }
    }
    shared.leave(monitor);
}
