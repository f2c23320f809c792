//! The messages so far, compressed, so that any past moment can be rebuilt.

use std::collections::{BTreeMap, VecDeque};

use crate::analysis::History;
use crate::format::frame::{Packer, Unpacker};
use crate::model::{Kind, Message};

const CHECKPOINTS: usize = 12;
/// What an entry costs besides its frame.
const OVERHEAD: usize = 64;

/// A position is the number of messages that have been applied.
pub(super) struct Archive {
    pub present: History,
    entries: VecDeque<Entry>,
    /// The position of the first entry.
    start: usize,
    bytes: usize,
    /// Past this, the oldest messages are forgotten.
    max_bytes: usize,
    /// There is always one at `start`.
    checkpoints: BTreeMap<usize, History>,
    spacing: usize,
    /// Left behind by the last seek, closer together the nearer they are to where it ended.
    /// They make stepping back cheap.
    trail: BTreeMap<usize, History>,
    packer: Packer,
    unpacker: Unpacker,
}

struct Entry {
    frame: Box<[u8]>,
    /// Of a record: its heap, kind and time.
    record: Option<(u32, Kind, u64)>,
}

impl Archive {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            present: History::default(),
            entries: VecDeque::new(),
            start: 0,
            bytes: 0,
            max_bytes,
            checkpoints: BTreeMap::from([(0, History::default())]),
            spacing: 16,
            trail: BTreeMap::new(),
            packer: Packer::new(),
            unpacker: Unpacker::default(),
        }
    }

    pub(super) fn end(&self) -> usize {
        self.start + self.entries.len()
    }

    pub(super) fn push(&mut self, message: &Message) {
        self.present.apply(message);
        let record = match message {
            Message::Record(record) => Some((record.heap, record.kind, record.time_ns)),
            _ => None,
        };
        let frame = self.packer.pack(message).into_boxed_slice();
        self.bytes += frame.len() + OVERHEAD;
        self.entries.push_back(Entry { frame, record });

        if self.checkpoints.keys().next_back().is_some_and(|last| self.end() - last >= self.spacing)
        {
            self.checkpoints.insert(self.end(), self.present.clone());
        }
        if self.checkpoints.len() > CHECKPOINTS {
            let mut keep = [true, false].into_iter().cycle();
            self.checkpoints.retain(|_, _| keep.next() == Some(true));
            self.spacing *= 2;
        }
        if self.bytes > self.max_bytes
            && let Some(&second) = self.checkpoints.keys().nth(1)
        {
            let forgotten = self.entries.drain(..second - self.start);
            self.bytes -= forgotten.map(|entry| entry.frame.len() + OVERHEAD).sum::<usize>();
            self.start = second;
            self.checkpoints.pop_first();
            self.trail.clear();
        }
    }

    /// The positions just after each collection and census of `heap`, or each tick if it has none.
    pub(super) fn stops(&self, heap: u32) -> Vec<usize> {
        let stops = |ticks: bool| -> Vec<usize> {
            let wanted = |entry: &Entry| {
                entry.record.is_some_and(|it| it.0 == heap && (it.1 == Kind::Tick) == ticks)
            };
            (self.start + 1..)
                .zip(&self.entries)
                .filter(|(_, it)| wanted(it))
                .map(|(at, _)| at)
                .collect()
        };
        Some(stops(false)).filter(|stops| !stops.is_empty()).unwrap_or_else(|| stops(true))
    }

    /// The time of the message at `position`, if it is a record.
    pub(super) fn time_at(&self, position: usize) -> Option<u64> {
        Some(self.entries.get(position.checked_sub(self.start)?)?.record?.2)
    }

    /// Applies the message at `position`, if it is still kept.
    pub(super) fn apply(&mut self, position: usize, history: &mut History) {
        let entry = position.checked_sub(self.start).and_then(|at| self.entries.get(at));
        if let Some(Ok(Some(message))) = entry.map(|entry| self.unpacker.unpack(&entry.frame)) {
            history.apply(&message);
        }
    }

    /// The history as it was at `target`, which is a position that is kept.
    pub(super) fn seek(&mut self, target: usize) -> History {
        let kept = |all: &'_ BTreeMap<usize, History>| {
            all.range(..=target).next_back().map(|(&at, it)| (at, it.clone()))
        };
        let nearest = [kept(&self.checkpoints), kept(&self.trail)]
            .into_iter()
            .flatten()
            .max_by_key(|it| it.0);
        let (from, mut history) = nearest.unwrap_or_default();
        self.trail.retain(|&at, _| at <= target);
        for position in from..target {
            let distance = target - position;
            if position > from && distance.is_power_of_two() && distance.ilog2().is_multiple_of(2) {
                self.trail.insert(position, history.clone());
            }
            self.apply(position, &mut history);
        }
        while self.trail.len() > CHECKPOINTS {
            self.trail.pop_first();
        }
        history
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::analysis::testing::Script;
    use crate::model::Record;

    #[test]
    fn it_stays_within_its_bound_and_rebuilds_every_moment_that_it_keeps() {
        let mut archive = Archive::new(40_000);
        archive.push(&Message::Description(Script::exact().history.description));
        for seq in 1..=2000 {
            let record = Record { seq, time_ns: seq, kind: Kind::Minor, ..Record::default() };
            archive.push(&Message::Record(Arc::new(record)));
            assert!(archive.bytes <= 40_000 && archive.checkpoints.len() <= CHECKPOINTS);
        }
        let stops = archive.stops(0);
        assert!((200..2000).contains(&stops.len()));
        for &stop in stops.iter().rev().chain(&stops) {
            let history = archive.seek(stop);
            let heap = history.heap(0).unwrap();
            assert_eq!([heap.latest().seq, heap.pauses.count()], [stop as u64 - 1; 2]);
        }
    }
}
