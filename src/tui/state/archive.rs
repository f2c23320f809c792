//! The messages so far, so that any past moment can be rebuilt.
//!
//! A history is a fold over every record, which is too slow for a long recording. So a long stretch
//! is skimmed: every record counts for the pauses and the timeline, and only a few have their classes
//! read. Counts are cumulative, so the table comes out the same, and only its trends are thinner.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::analysis::History;
use crate::format::{Packed, Packer, Store};
use crate::model::{Kind, Message};

const LIVE_BYTES: usize = 12 << 20;
const PIPE_BYTES: usize = 48 << 20;
/// A recording up to this size is not skimmed when it is opened, nor such a stretch in a jump.
const OPEN_BYTES: usize = 4 << 20;
const JUMP_BYTES: usize = 128 << 10;
/// In a skimmed stretch: how many whole states are read, and how many of each heap's last collections.
const LANDMARKS: usize = 4;
const LAST_COLLECTIONS: usize = 4;

/// A position is the number of messages that have been applied.
pub(crate) struct Archive {
    pub present: History,
    store: Store,
    packer: Packer,
    /// Past this, the oldest messages are forgotten.
    max_bytes: usize,
    /// The first is the earliest moment that is kept.
    checkpoints: BTreeMap<usize, History>,
    /// The bytes from one checkpoint to the next, and since the last.
    spacing: usize,
    since: usize,
}

impl Archive {
    fn new(max_bytes: usize) -> Self {
        Self {
            present: History::default(),
            store: Store::default(),
            packer: Packer::default(),
            max_bytes,
            checkpoints: BTreeMap::from([(0, History::default())]),
            spacing: (JUMP_BYTES / 2).min(max_bytes / 8),
            since: 0,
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

    /// Of messages that are all there already.
    pub(crate) fn of(store: Store) -> Self {
        let (end, bytes) = (store.end(), store.bytes());
        let mut archive = Self { store, ..Self::unbounded() };
        let (mut history, mut from) = (History::default(), 0);
        while from < end {
            let stretches = most_checkpoints(&history).min(bytes.div_ceil(archive.spacing));
            let about = end.min(from + end.div_ceil(stretches));
            // Just past a whole state, the last records of a stretch take the least decoding.
            let whole = archive.store.marks(about..end).find(|(_, mark)| mark.whole);
            let to = whole.map_or(about, |(at, _)| end.min(at + LAST_COLLECTIONS));
            archive.advance(&mut history, from..to, bytes > OPEN_BYTES);
            archive.checkpoints.insert(to, history.clone());
            from = to;
        }
        Self { present: history, ..archive }
    }

    pub(super) fn end(&self) -> usize {
        self.store.end()
    }

    fn start(&self) -> usize {
        self.checkpoints.keys().next().copied().unwrap_or(0)
    }

    pub(crate) fn push(&mut self, message: &Message) {
        let packed = self.packer.pack(message.clone());
        self.push_packed(packed);
    }

    /// For packing on another thread, after which only [`Self::push_packed`] can be used.
    pub(in crate::tui) fn take_packer(&mut self) -> Packer {
        std::mem::take(&mut self.packer)
    }

    pub(super) fn push_packed(&mut self, packed: Packed) {
        self.present.apply(&packed.message);
        self.store.push(packed);
        self.since += self.store.bytes_in(self.end() - 1..self.end());
        if self.since < self.spacing {
            return;
        }
        self.since = 0;
        self.checkpoints.insert(self.end(), self.present.clone());
        if self.checkpoints.len() > most_checkpoints(&self.present) {
            let mut keep = [true, false].into_iter().cycle();
            self.checkpoints.retain(|_, _| keep.next() == Some(true));
            self.spacing = (self.spacing * 2).min(self.max_bytes / 8);
        }
        while self.store.bytes() + self.spacing > self.max_bytes && self.checkpoints.len() > 1 {
            self.checkpoints.pop_first();
            self.store.forget_before(self.start());
        }
    }

    /// All that is kept, as a stream: the earliest moment whole, and each message since.
    pub(super) fn messages(&mut self) -> impl Iterator<Item = Message> {
        let start = self.start();
        let earliest = self.checkpoints.get(&start).filter(|_| start > 0);
        let earliest = Vec::from_iter(earliest.into_iter().flat_map(History::whole_state));
        let since = (start..self.end()).filter_map(|position| self.store.message(position, false));
        earliest.into_iter().chain(since)
    }

    /// The positions just after each collection and census of `heap`, or each tick if it has none.
    pub(super) fn stops(&self, heap: u32) -> Vec<usize> {
        let stops = |ticks: bool| -> Vec<usize> {
            let marks = self.store.marks(self.start()..self.end());
            let wanted =
                marks.filter(|(_, it)| it.heap == heap && (it.kind == Kind::Tick) == ticks);
            wanted.map(|(at, _)| at + 1).collect()
        };
        Some(stops(false)).filter(|stops| !stops.is_empty()).unwrap_or_else(|| stops(true))
    }

    /// The time of the message at `position`, if it is a record.
    pub(super) fn time_at(&self, position: usize) -> Option<u64> {
        self.store.mark(position).map(|mark| mark.time_ns)
    }

    /// Applies the message at `position`, if it is still kept.
    pub(super) fn apply(&mut self, position: usize, history: &mut History) {
        self.advance(history, position..position + 1, false);
    }

    /// The history as it was at `target`, which is a position that is kept.
    pub(super) fn seek(&mut self, target: usize) -> History {
        let nearest = self.checkpoints.range(..=target).next_back();
        let (from, mut history) = nearest.map(|(&at, it)| (at, it.clone())).unwrap_or_default();
        let skim = self.store.bytes_in(from..target) > JUMP_BYTES;
        self.advance(&mut history, from..target, skim);
        history
    }

    fn advance(&mut self, history: &mut History, stretch: Range<usize>, skim: bool) {
        let (read, mut behind) =
            (skim.then(|| self.worth_reading(stretch.clone())), BTreeSet::new());
        for position in stretch {
            let heap = self.store.mark(position).map(|mark| mark.heap);
            if let Some(heap) =
                heap.filter(|_| read.as_ref().is_some_and(|it| !it.contains(&position)))
            {
                self.store.summary(position).into_iter().for_each(|record| history.skim(record));
                behind.insert(heap);
            } else if let Some(message) =
                self.store.message(position, heap.is_some_and(|it| behind.remove(&it)))
            {
                history.apply(&message);
            }
        }
    }

    /// Whole states spread evenly, major collections first, and each heap's last few records.
    fn worth_reading(&self, stretch: Range<usize>) -> BTreeSet<usize> {
        let wholes: Vec<_> =
            self.store.marks(stretch.clone()).filter(|(_, mark)| mark.whole).collect();
        let best = wholes.chunks(wholes.len().div_ceil(LANDMARKS).max(1)).filter_map(|group| {
            group
                .iter()
                .min_by_key(|(at, mark)| (*at > 1, mark.kind != Kind::Major))
                .map(|&(at, _)| at)
        });
        let (mut read, mut collections) = (BTreeSet::from_iter(best), BTreeMap::new());
        for (position, mark) in self.store.marks(stretch).rev() {
            let is_last = !collections.contains_key(&mark.heap);
            let seen: &mut usize = collections.entry(mark.heap).or_default();
            *seen += usize::from(mark.kind != Kind::Tick);
            if is_last || (mark.kind != Kind::Tick && *seen <= LAST_COLLECTIONS) {
                read.insert(position);
            }
        }
        read
    }
}

/// A checkpoint takes memory for each class.
fn most_checkpoints(history: &History) -> usize {
    (12_000 / history.class_count().max(1)).clamp(10, 48)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::analysis::testing::Script;
    use crate::model::{Class, Record, Tally};

    /// Each record changes three of fifty classes. Class `id` has the bytes of the last `seq` that did.
    fn filled(mut archive: Archive, records: u64) -> Archive {
        let script = Script::exact();
        archive.push(&Message::Description(script.history.description));
        for seq in 1..=records {
            let class = |id: u64| {
                let live = Some(Tally::new(1, seq));
                Arc::new(Class { id: id as u32, name: id.to_string(), live, ..Class::default() })
            };
            archive.push(&Message::Record(Arc::new(Record {
                seq,
                time_ns: seq * 1000,
                kind: if seq % 7 == 0 { Kind::Major } else { Kind::Minor },
                pause_ns: Some(seq),
                classes: [0, 17, 31].map(|offset| class((seq + offset) % 50)).into(),
                ..script.template.clone()
            })));
            assert!(archive.store.bytes() <= archive.max_bytes);
        }
        archive
    }

    fn check(history: &History, seq: u64) {
        let heap = history.heap(0).unwrap();
        assert_eq!(
            [heap.latest().seq, heap.pauses.count(), heap.pauses.total_ns],
            [seq, seq, seq * (seq + 1) / 2]
        );
        assert_eq!(heap.state.classes().len(), 50);
        for class in heap.state.classes() {
            let last = (1..=seq)
                .rfind(|at| [0, 17, 31].iter().any(|it| (at + it) % 50 == u64::from(class.id)));
            assert_eq!(class.live.map(|live| live.bytes), last);
        }
    }

    #[test]
    fn it_stays_within_its_bound_and_rebuilds_every_moment_that_it_keeps() {
        let mut archive = filled(Archive::new(100_000), 2000);
        let stops = archive.stops(0);
        assert!((200..1000).contains(&stops.len()));
        for &stop in stops.iter().rev().chain(&stops) {
            check(&archive.seek(stop), stop as u64 - 1);
        }
    }

    #[test]
    fn its_messages_bring_a_new_reader_to_the_present_though_the_oldest_are_forgotten() {
        let mut archive = filled(Archive::new(100_000), 2000);
        let mut history = History::default();
        archive.messages().for_each(|message| history.apply(&message));
        let (read, present) = (history.heap(0).unwrap(), archive.present.heap(0).unwrap());
        assert_eq!(read.state.whole(), present.state.whole());
        assert_eq!(read.pauses.count() as usize, archive.stops(0).len() + 1);
    }

    #[test]
    fn a_skimmed_history_has_the_same_table_and_pauses_and_says_that_its_average_is_not_exact() {
        let whole = filled(Archive::unbounded(), 30_000);
        assert!(whole.present.heap(0).unwrap().has_every_major());
        let mut archive = Archive::of(whole.store);
        check(&archive.present, 30_000);
        assert!(!archive.present.heap(0).unwrap().has_every_major());
        for stop in archive.stops(0).into_iter().skip(100).step_by(997) {
            check(&archive.seek(stop), stop as u64 - 1);
        }
    }
}
