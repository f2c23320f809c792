//! Keeps the messages so far, so that the screen can go back to any past moment.
//!
//! The messages are kept compressed. Now and then the history is copied as a checkpoint, and a past
//! moment is rebuilt from the checkpoint before it. A position is a number of messages.

mod skim;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use self::skim::{LAST_COLLECTIONS, advance};
use crate::analysis::History;
use crate::error::Result;
use crate::format::{Journal, Recorder, Store};
use crate::model::{Kind, Message};
use crate::support::lock;

const LIVE_BYTES: usize = 12 << 20;
const PIPE_BYTES: usize = 48 << 20;
/// A recording up to this size is not skimmed when it is opened, nor such a stretch in a jump.
const OPEN_BYTES: usize = 4 << 20;
const JUMP_BYTES: usize = 128 << 10;

pub(crate) struct Archive {
    pub present: History,
    /// The thread that reads the source shares this, and can be a few messages ahead.
    journal: Arc<Mutex<Journal>>,
    /// This is the position of the present.
    end: usize,
    /// Past this, the oldest messages are forgotten.
    max_bytes: usize,
    /// The first is the earliest moment that is kept. They lack their classes, which the store has.
    checkpoints: BTreeMap<usize, History>,
    /// These are the bytes from one checkpoint to the next, and those since the last.
    spacing: usize,
    since_checkpoint: usize,
    /// Says whether a checkpoint has been added, and the oldest ones have yet to be dropped.
    must_trim: bool,
}

/// Compresses and records messages for an archive, on any thread.
pub(crate) struct Intake(Arc<Mutex<Journal>>);

/// A message that has been through the [`Intake`].
pub(crate) struct Stored {
    pub message: Message,
    /// While there is a recording, this is its size or the error that has stopped it.
    pub recording: Option<Result<u64>>,
    bytes: usize,
}

impl Intake {
    pub(crate) fn store(&self, message: Message) -> Stored {
        let mut journal = lock(&self.0);
        let before = journal.store.bytes();
        let recording = match journal.add(&message) {
            Ok(()) => journal
                .recorder
                .as_ref()
                .map(|recorder| Ok(recorder.bytes())),
            Err(error) => Some(Err(error)),
        };
        Stored {
            message,
            recording,
            bytes: journal.store.bytes() - before,
        }
    }
}

impl Archive {
    fn new(max_bytes: usize) -> Self {
        Self {
            present: History::default(),
            journal: Arc::default(),
            end: 0,
            max_bytes,
            checkpoints: BTreeMap::from([(0, History::default())]),
            spacing: (JUMP_BYTES / 2).min(max_bytes / 8),
            since_checkpoint: 0,
            must_trim: false,
        }
    }

    pub(crate) fn live() -> Self {
        Self::new(LIVE_BYTES)
    }

    pub(crate) fn for_a_pipe() -> Self {
        Self::new(PIPE_BYTES)
    }

    pub(crate) fn unbounded() -> Self {
        Self::new(usize::MAX)
    }

    /// Makes an archive of messages that are all there already.
    pub(crate) fn of(mut store: Store) -> Self {
        let end = store.end();
        let bytes = store.bytes();
        let mut archive = Self {
            end,
            ..Self::unbounded()
        };
        let mut from = 0;
        while from < end {
            let stretches = most_checkpoints(&archive.present).min(bytes.div_ceil(archive.spacing));
            let about = end.min(from + end.div_ceil(stretches));
            // Just past a whole state, the last records of a stretch take the least decoding.
            let whole = store.marks(about..end).find(|(_, mark)| mark.whole);
            let to = whole.map_or(about, |(at, _)| end.min(at + LAST_COLLECTIONS));
            advance(
                &mut store,
                &mut archive.present,
                from..to,
                bytes > OPEN_BYTES,
            );
            archive
                .checkpoints
                .insert(to, archive.present.without_classes());
            from = to;
        }
        Self {
            journal: Arc::new(Mutex::new(Journal::of(store))),
            ..archive
        }
    }

    pub(crate) fn end(&self) -> usize {
        self.end
    }

    fn start(&self) -> usize {
        self.checkpoints.keys().next().copied().unwrap_or(0)
    }

    pub(crate) fn intake(&self) -> Intake {
        Intake(self.journal.clone())
    }

    pub(crate) fn push(&mut self, message: &Message) {
        self.push_stored(&self.intake().store(message.clone()));
    }

    /// Messages must come here in the order in which they went through the intake.
    pub(crate) fn push_stored(&mut self, stored: &Stored) {
        self.present.apply(&stored.message);
        self.end += 1;
        self.since_checkpoint += stored.bytes;
        if self.since_checkpoint >= self.spacing && !self.must_trim {
            self.add_checkpoint();
        }
        if self.must_trim {
            self.trim();
        }
    }

    fn add_checkpoint(&mut self) {
        self.since_checkpoint = 0;
        self.checkpoints
            .insert(self.end, self.present.without_classes());
        let most = most_checkpoints(&self.present);
        if self.checkpoints.len() > most {
            self.spacing = self
                .spacing
                .saturating_mul(2)
                .min(self.max_bytes / most.min(8));
        }
        self.must_trim = true;
    }

    /// The intake holds the journal for as long as it compresses a record. A key must not wait for
    /// that, so this is tried again at the next message.
    fn trim(&mut self) {
        let Ok(mut journal) = self.journal.try_lock() else {
            return;
        };
        self.must_trim = false;
        while journal.store.bytes().saturating_add(self.spacing) > self.max_bytes
            && self.checkpoints.len() > 1
        {
            self.checkpoints.pop_first();
            journal.store.forget_before(self.start());
        }
        if self.checkpoints.len() > most_checkpoints(&self.present) {
            let mut keep = [true, false].into_iter().cycle();
            self.checkpoints.retain(|_, _| keep.next() == Some(true));
        }
    }

    /// The recording starts with all that is kept. Returns its size so far.
    pub(crate) fn start_recording(&self, recorder: Recorder) -> Result<u64> {
        let earliest = self
            .checkpoints
            .first_key_value()
            .filter(|&(&position, _)| position > 0);
        let description =
            earliest.map(|(_, history)| Message::Description(history.description.clone()));
        lock(&self.journal).start_recording(recorder, description)
    }

    pub(crate) fn stop_recording(&self) -> Option<Recorder> {
        lock(&self.journal).recorder.take()
    }

    /// Returns the position just after each collection and census of `heap`, or after each tick if
    /// it has none of those.
    pub(crate) fn stops(&self, heap: u32) -> Vec<usize> {
        let store = &lock(&self.journal).store;
        let stops = |ticks: bool| -> Vec<usize> {
            let marks = store.marks(self.start()..self.end);
            let wanted =
                marks.filter(|(_, mark)| mark.heap == heap && (mark.kind == Kind::Tick) == ticks);
            wanted.map(|(at, _)| at + 1).collect()
        };
        Some(stops(false))
            .filter(|stops| !stops.is_empty())
            .unwrap_or_else(|| stops(true))
    }

    /// Returns the time of the message at `position`, if it is a record.
    pub(crate) fn time_at(&self, position: usize) -> Option<u64> {
        lock(&self.journal)
            .store
            .mark(position)
            .map(|mark| mark.time_ns)
    }

    /// Applies the message at `position`, if it is still kept.
    pub(crate) fn apply(&self, position: usize, history: &mut History) {
        advance(
            &mut lock(&self.journal).store,
            history,
            position..position + 1,
            false,
        );
    }

    /// Returns the history as it was at `target`, which must be a position that is kept.
    pub(crate) fn seek(&self, target: usize) -> History {
        let store = &mut lock(&self.journal).store;
        let nearest = self.checkpoints.range(..=target).next_back();
        let (from, mut history) = nearest
            .map(|(&at, history)| (at, history.clone()))
            .unwrap_or_default();
        restore_classes(store, &mut history, from);
        let skims = store.bytes_in(from..target) > JUMP_BYTES;
        advance(store, &mut history, from..target, skims);
        history
    }
}

/// Gives the checkpoint at `position` its classes, from the last record of each heap before it.
fn restore_classes(store: &mut Store, checkpoint: &mut History, position: usize) {
    let mut heaps = BTreeSet::from_iter(checkpoint.heap_ids());
    let count = heaps.len();
    let lasts = store
        .marks(0..position)
        .rev()
        .filter(|(_, mark)| heaps.remove(&mark.heap));
    for last in Vec::from_iter(lasts.take(count).map(|(at, _)| at)) {
        if let Some(Message::Record(whole)) = store.message(last, true) {
            checkpoint.restore_classes(&whole);
        }
    }
}

/// A checkpoint takes about 250 bytes for each class, so a heap with very many gets few.
fn most_checkpoints(history: &History) -> usize {
    (48_000 / history.class_count().max(1)).clamp(2, 48)
}
