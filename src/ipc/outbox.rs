//! What is waiting to be sent to one monitor. It is bounded, and adding to it never waits.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::model::{Description, HeapState, Message, Record};

const MAX_RECORDS: usize = 256;
/// Bounds the memory that a stopped monitor holds in the target to a few megabytes.
const MAX_ROWS: usize = 8192;

#[derive(Default)]
pub(super) struct Outbox {
    /// Only the newest description matters, and it goes before any record.
    pub description: Option<Arc<Description>>,
    /// Each record comes with the number of records that had been dropped before it.
    queue: VecDeque<(Arc<Record>, u64)>,
    rows: usize,
    /// Records of these heaps are being left out. Each heap comes with the last `seq` that was
    /// queued.
    behind: BTreeMap<u32, u64>,
    dropped: u64,
}

impl Outbox {
    pub(super) fn push(&mut self, record: &Arc<Record>) {
        if self.behind.contains_key(&record.heap) {
            // The newest record will be sent to catch up, in place of the one before it.
            self.dropped += 1;
        } else if self.queue.len() >= MAX_RECORDS || self.rows >= MAX_ROWS {
            self.behind.insert(record.heap, record.seq - 1);
        } else {
            self.enqueue(record.clone());
        }
    }

    /// Queues `record` whether or not there is room, as the state that a new monitor starts from.
    pub(super) fn enqueue(&mut self, record: Arc<Record>) {
        self.rows += rows(&record);
        self.queue.push_back((record, self.dropped));
    }

    /// Forgets `heap`, whose state will no longer be there to catch up from.
    pub(super) fn forget(&mut self, heap: u32) {
        self.dropped += u64::from(self.behind.remove(&heap).is_some());
    }

    /// Returns the next message. Once the queue is empty, that is a record that makes up for those
    /// left out.
    pub(super) fn pop(&mut self, heaps: &BTreeMap<u32, HeapState>) -> Option<Message> {
        if let Some(description) = self.description.take() {
            return Some(Message::Description(description));
        }
        if self.queue.is_empty() {
            let (heap, seq) = self.behind.pop_first()?;
            self.enqueue(Arc::new(heaps.get(&heap)?.changes_since(seq)));
        }
        let (record, dropped) = self.queue.pop_front()?;
        self.rows -= rows(&record);
        Some(Message::Record(match dropped {
            0 => record,
            dropped => Arc::new(Record {
                dropped,
                ..Arc::unwrap_or_clone(record)
            }),
        }))
    }
}

fn rows(record: &Record) -> usize {
    let stacks = record
        .profile
        .as_ref()
        .map_or(0, |profile| profile.rows.len());
    let births = (record.sample_events.as_ref()).map_or(0, |events| events.births.len());
    record.classes.len() + record.threads.len() + stacks + births
}
