//! What is waiting to be sent to one monitor. It is bounded, and adding to it never waits.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::model::{HeapState, Message, Record};

const MAX_RECORDS: usize = 256;
/// Bounds the memory that a stopped monitor holds in the target to a few megabytes.
const MAX_ROWS: usize = 8192;

#[derive(Default)]
pub(super) struct Outbox {
    /// Each with how many records had been dropped before it.
    queue: VecDeque<(Message, u64)>,
    rows: usize,
    /// Heaps whose records are being left out, each with the last `seq` that was not.
    behind: BTreeMap<u32, u64>,
    dropped: u64,
}

impl Outbox {
    pub(super) fn push(&mut self, message: Message) {
        if let Message::Record(record) = &message {
            let full = self.queue.len() >= MAX_RECORDS || self.rows >= MAX_ROWS;
            if self.behind.contains_key(&record.heap) {
                // The newest record will be sent to catch up, in place of the one before it.
                self.dropped += 1;
                return;
            }
            if full {
                self.behind.insert(record.heap, record.seq - 1);
                return;
            }
            self.rows += rows(record);
        }
        self.queue.push_back((message, self.dropped));
    }

    /// Queues the state that a new monitor starts from, however large.
    pub(super) fn push_whole(&mut self, record: Record) {
        self.rows += rows(&record);
        self.queue.push_back((Message::Record(Arc::new(record)), self.dropped));
    }

    /// The next message. Once the queue is empty, that is a record that makes up for those left out.
    pub(super) fn pop(&mut self, heaps: &BTreeMap<u32, HeapState>) -> Option<Message> {
        let (record, dropped) = match self.queue.pop_front() {
            Some((Message::Record(record), dropped)) => {
                self.rows -= rows(&record);
                (record, dropped)
            }
            Some((other, _)) => return Some(other),
            None => {
                let (heap, seq) = self.behind.pop_first()?;
                (Arc::new(heaps.get(&heap)?.changes_since(seq)), self.dropped)
            }
        };
        Some(Message::Record(match dropped {
            0 => record,
            dropped => Arc::new(Record { dropped, ..Arc::unwrap_or_clone(record) }),
        }))
    }
}

fn rows(record: &Record) -> usize {
    record.classes.len() + record.threads.len()
}
