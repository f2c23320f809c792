//! Carries events from the program's threads and the monitors' threads to the agent's thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::time::Duration;

use crate::ipc::MonitorEvent;

/// Once this many events are waiting, those that can be spared are dropped.
const MAX_WAITING: usize = 1024;
/// An exiting program waits this long for its last record to be sent.
const EXIT_TIMEOUT: Duration = Duration::from_millis(300);
/// A monitor that has asked for it gets this long to walk the heap before the program exits.
const LAST_WALK_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) enum Input<E> {
    Runtime(E),
    Monitor(MonitorEvent),
    /// The program is about to exit and its heap is still whole. It waits for this to be dropped.
    Ending(Hold),
    /// The program is exiting, and waits for this to be dropped.
    Exiting(Hold),
}

/// The sending end. No call on it waits for the agent's thread.
pub(crate) struct Queue<E> {
    sender: Sender<Input<E>>,
    waiting: Arc<AtomicUsize>,
    holds_exit: Arc<AtomicBool>,
}

pub(super) struct Inbox<E> {
    receiver: Receiver<Input<E>>,
    waiting: Arc<AtomicUsize>,
}

pub(super) fn new<E>() -> (Queue<E>, Inbox<E>) {
    let (sender, receiver) = channel();
    let waiting = Arc::<AtomicUsize>::default();
    (
        Queue {
            sender,
            waiting: waiting.clone(),
            holds_exit: Arc::default(),
        },
        Inbox { receiver, waiting },
    )
}

impl<E> Clone for Queue<E> {
    fn clone(&self) -> Self {
        Self {
            sender: self.sender.clone(),
            waiting: self.waiting.clone(),
            holds_exit: self.holds_exit.clone(),
        }
    }
}

impl<E> Queue<E> {
    /// Sends an event that must not be lost. Returns false if the session has ended.
    pub(crate) fn send(&self, event: E) -> bool {
        self.push(Input::Runtime(event))
    }

    /// Sends an event that a later one can make up for, unless the agent's thread is far behind.
    pub(crate) fn send_if_room(&self, event: E) {
        if self.has_room() {
            self.push(Input::Runtime(event));
        }
    }

    pub(super) fn hold_exit(&self) {
        self.holds_exit.store(true, Ordering::Relaxed);
    }

    /// Returns at once unless a monitor has asked to walk the heap before the program exits.
    pub(crate) fn wait_for_last_walk(&self) {
        if self.holds_exit.swap(false, Ordering::Relaxed) {
            let (hold, latch) = Latch::new(LAST_WALK_TIMEOUT);
            self.push(Input::Ending(hold));
            latch.wait();
        }
    }

    /// Tells the session that the program is exiting. The program then waits on the result.
    pub(crate) fn announce_exit(&self) -> Latch {
        let (hold, latch) = Latch::new(EXIT_TIMEOUT);
        self.push(Input::Exiting(hold));
        latch
    }

    /// A request for which there is no room is refused as its ticket is dropped.
    pub(super) fn send_from_monitor(&self, event: MonitorEvent) {
        if self.has_room() || matches!(event, MonitorEvent::CountChanged) {
            self.push(Input::Monitor(event));
        }
    }

    fn has_room(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) < MAX_WAITING
    }

    fn push(&self, input: Input<E>) -> bool {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        self.sender.send(input).is_ok()
    }
}

impl<E> Inbox<E> {
    pub(super) fn receive(&self, timeout: Duration) -> Option<Input<E>> {
        let input = self.receiver.recv_timeout(timeout).ok()?;
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        Some(input)
    }
}

/// Lets one of the program's threads wait for the agent, and never for longer than a time limit.
pub(crate) struct Latch {
    released: Receiver<()>,
    timeout: Duration,
}

/// Dropping this opens its [`Latch`].
pub(crate) struct Hold {
    _sender: SyncSender<()>,
}

impl Latch {
    pub(crate) fn new(timeout: Duration) -> (Hold, Self) {
        let (sender, released) = sync_channel(0);
        (Hold { _sender: sender }, Self { released, timeout })
    }

    pub(crate) fn wait(self) {
        let _ = self.released.recv_timeout(self.timeout);
    }
}
