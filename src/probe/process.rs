//! The probe of one process, and the thread that updates its statistics.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use super::heap::HeapCore;
use super::switch::Switch;
use super::{Heap, HeapConfig};
use crate::ipc::{MonitorEvent, Publisher};
use crate::model::{Action, Description};
use crate::support::{lock, spawn};

/// The root of a runtime's instrumentation. Make one when the process starts, and keep it to the
/// end: dropping it sends the last records and says goodbye to the monitors.
pub struct Probe(Switch<Arc<Core>>);

pub(super) struct Core {
    pub publisher: Publisher,
    heaps: Mutex<Vec<Weak<HeapCore>>>,
    /// If this thread could not be started, the collectors' threads update the statistics
    /// themselves.
    statistics_thread: OnceLock<Thread>,
    stopped: AtomicBool,
}

impl Probe {
    /// Starts counting. The screen shows `program` and `runtime` as they are.
    pub fn new(program: &str, runtime: &str) -> Self {
        Self(Switch::new(|| {
            let core = Arc::new_cyclic(|core: &Weak<Core>| {
                let core = core.clone();
                let on_event = move |event| {
                    if let Some(core) = core.upgrade() {
                        core.handle(event);
                    }
                };
                Core {
                    publisher: Publisher::new(Description::new(program, runtime), on_event),
                    heaps: Mutex::default(),
                    statistics_thread: OnceLock::new(),
                    stopped: AtomicBool::new(false),
                }
            });
            let shared = core.clone();
            if let Ok(handle) = spawn("heaptop-stats", move || shared.update_statistics()) {
                core.statistics_thread
                    .get_or_init(|| handle.thread().clone());
            }
            core
        }))
    }

    /// Lets monitors of the same user, and root, find this process and attach.
    ///
    /// # Errors
    /// Fails if `/tmp` cannot hold the socket, or if another probe in the process listens already.
    /// Counting goes on all the same.
    pub fn listen(&self) -> io::Result<()> {
        self.0.on().map_or(Ok(()), |core| core.publisher.listen())
    }

    /// Adds a heap. The first is the one that monitors show by default.
    pub fn heap(&self, config: HeapConfig) -> Heap {
        Heap(self.0.map(|core| {
            let heap = Arc::new(HeapCore::new(core.clone(), config));
            let mut heaps = lock(&core.heaps);
            heaps.retain(|heap| heap.strong_count() > 0);
            heaps.push(Arc::downgrade(&heap));
            core.wake();
            heap
        }))
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        let Some(core) = self.0.on() else { return };
        for heap in &core.heaps() {
            heap.flush();
        }
        core.publisher.close("the program has ended");
        core.stopped.store(true, Ordering::Release);
        core.wake();
    }
}

impl Core {
    pub(super) fn wake(&self) {
        if let Some(thread) = self.statistics_thread.get() {
            thread.unpark();
        }
    }

    fn heaps(&self) -> Vec<Arc<HeapCore>> {
        lock(&self.heaps).iter().filter_map(Weak::upgrade).collect()
    }

    fn handle(&self, event: MonitorEvent) {
        let MonitorEvent::Request(ticket) = event else {
            return self.wake();
        };
        let heap = self
            .heaps()
            .into_iter()
            .find(|heap| heap.id == ticket.request.heap);
        match heap {
            Some(heap) if ticket.request.action == Action::Collect => {
                // One collection serves this request and any earlier one that is still waiting.
                if let Some(earlier) = lock(&heap.collection_request).replace(ticket) {
                    earlier.grant();
                }
                heap.collection_requested.store(true, Ordering::Release);
            }
            _ => ticket.refuse_as_unsupported(),
        }
    }

    /// With no monitor, the thread sleeps until a collection ends.
    fn update_statistics(&self) {
        while !self.stopped.load(Ordering::Acquire) {
            let watched = self.publisher.monitors() > 0;
            let next_tick: Option<Duration> = self
                .heaps()
                .iter()
                .filter_map(|heap| heap.update_statistics(watched))
                .min();
            next_tick.map_or_else(thread::park, thread::park_timeout);
        }
    }
}
