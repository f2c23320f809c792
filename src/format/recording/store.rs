//! Messages by their position, in memory or left in a file. Only what is asked for is decoded.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::codec::{Decoder, Head};
use super::frame::Frame;
use super::reader::Sound;
use super::{HEADER_BYTES, Reader};
use crate::error::Result;
use crate::format::Warning;
use crate::model::{Description, Kind, Message, Record};

/// An entry takes this many bytes besides its frame.
const OVERHEAD: usize = 96;

/// Holds what is known of a record without decoding it.
#[derive(Clone, Copy)]
pub(crate) struct Mark {
    pub heap: u32,
    pub kind: Kind,
    pub time_ns: u64,
    /// Says whether it can be decoded without those before it.
    pub whole: bool,
    pub has_walk: bool,
    pub has_profile: bool,
}

impl Mark {
    fn of(record: &Record, whole: bool) -> Self {
        Self {
            heap: record.heap,
            kind: record.kind,
            time_ns: record.time_ns,
            whole,
            has_walk: record.walk.is_some(),
            has_profile: record.profile.is_some(),
        }
    }
}

struct Entry {
    place: Place,
    mark: Option<Mark>,
}

enum Place {
    Memory(Frame),
    File { offset: u64, length: u32 },
}

impl Entry {
    fn bytes(&self) -> usize {
        OVERHEAD
            + match &self.place {
                Place::Memory(frame) => frame.bytes().len(),
                Place::File { length, .. } => *length as usize,
            }
    }
}

#[derive(Default)]
pub(crate) struct Store {
    entries: BTreeMap<usize, Entry>,
    end: usize,
    bytes: usize,
    file: Option<Window>,
    decoder: Decoder,
    /// The position of each heap's record that was decoded last.
    decoded: BTreeMap<u32, usize>,
}

impl Store {
    /// Reads the heads of the frames of `file`, and returns the warnings too. Returns `None` if the
    /// file was joined from several.
    pub(in crate::format) fn index(
        mut reader: Reader,
        file: File,
    ) -> Result<Option<(Self, Vec<Warning>)>> {
        let mut store = Self {
            file: Some(Window {
                file,
                start: 0,
                bytes: Vec::new(),
            }),
            ..Self::default()
        };
        let mut watch = None::<Description>;
        let mut reached = BTreeMap::new();
        while let Some(Sound {
            offset,
            frame,
            head,
        }) = reader.next_frame()?
        {
            let in_order = match (&head.record, head.description) {
                (Some(record), _) => reached.insert(record.heap, record.seq) < Some(record.seq),
                (_, Some(target)) => watch
                    .get_or_insert_with(|| target.clone())
                    .is_same_watch(&target),
                _ => true,
            };
            if !in_order {
                return Ok(None);
            }
            if head.record.is_some() && store.decoded.is_empty() {
                // A file past the limits is refused now, and not shown with nothing in it.
                store
                    .decoder
                    .decode(&frame)
                    .map_err(|flaw| reader.refusal(offset, &flaw))?;
                store
                    .decoded
                    .extend(head.record.as_ref().map(|record| (record.heap, store.end)));
            }
            let mark = head
                .record
                .map(|record| Mark::of(&record, head.whole.is_some()));
            store.add(Entry {
                place: Place::File {
                    offset,
                    length: frame.bytes().len() as u32,
                },
                mark,
            });
        }
        Ok(Some((store, reader.warnings().collect())))
    }

    /// A message that is too large for a frame takes up a position, and is not kept.
    pub(super) fn push(&mut self, frame: Option<Frame>) {
        let Some(frame) = frame else {
            return self.end += 1;
        };
        let mark = Head::of(frame.payload())
            .ok()
            .and_then(|(head, _)| Some(Mark::of(&head.record?, head.whole.is_some())));
        self.add(Entry {
            place: Place::Memory(frame),
            mark,
        });
    }

    /// Returns the positions of the messages that are kept.
    pub(super) fn positions(&self) -> Vec<usize> {
        self.entries.keys().copied().collect()
    }

    fn add(&mut self, entry: Entry) {
        self.bytes += entry.bytes();
        self.entries.insert(self.end, entry);
        self.end += 1;
    }

    /// Returns the position that the next message gets.
    pub(crate) fn end(&self) -> usize {
        self.end
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn bytes_in(&self, range: Range<usize>) -> usize {
        self.entries
            .range(range)
            .map(|(_, entry)| entry.bytes())
            .sum()
    }

    /// Returns the records in `range`, with their positions.
    pub(crate) fn marks(
        &self,
        range: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (usize, Mark)> {
        self.entries
            .range(range)
            .filter_map(|(&position, entry)| Some((position, entry.mark?)))
    }

    pub(crate) fn mark(&self, position: usize) -> Option<Mark> {
        self.entries.get(&position)?.mark
    }

    /// Keeps of what is before `position` only what later records build on.
    pub(crate) fn forget_before(&mut self, position: usize) {
        let wholes = self.marks(0..position).filter(|(_, mark)| mark.whole);
        let chains: BTreeMap<u32, usize> = wholes.map(|(at, mark)| (mark.heap, at)).collect();
        self.entries.retain(|&at, entry| {
            let needed = at >= position
                || entry
                    .mark
                    .is_some_and(|mark| chains.get(&mark.heap) <= Some(&at));
            self.bytes -= if needed { 0 } else { entry.bytes() };
            needed
        });
    }

    /// Returns a record without its classes and threads, which needs no decoding of the body.
    pub(crate) fn summary(&mut self, position: usize) -> Option<Record> {
        Head::of(self.frame_bytes(position)?.get(HEADER_BYTES..)?)
            .ok()?
            .0
            .record
    }

    /// A record has the classes that it changed, or with `every_class` all of them.
    pub(crate) fn message(&mut self, position: usize, every_class: bool) -> Option<Message> {
        let Some(Mark { heap, .. }) = self.mark(position) else {
            let frame = self.frame(position)?;
            return self.decoder.decode(&frame).ok()?;
        };
        let decoded = self.decoded.remove(&heap);
        let mut missing = Vec::new();
        for (at, mark) in self
            .marks(0..position + 1)
            .rev()
            .filter(|(_, mark)| mark.heap == heap)
        {
            if Some(at) == decoded && at != position {
                break;
            }
            missing.push(at);
            if mark.whole {
                break;
            }
        }
        let mut message = None;
        for &at in missing.iter().rev() {
            let frame = self.frame(at)?;
            message = self.decoder.decode(&frame).ok()?;
        }
        self.decoded.insert(heap, position);
        if every_class {
            self.decoder.whole(heap).map(Arc::new).map(Message::Record)
        } else {
            message
        }
    }

    /// Returns `None` if the frame was dropped, or if the file has changed since it was indexed.
    fn frame(&mut self, position: usize) -> Option<Frame> {
        Frame::checked(self.frame_bytes(position)?)
    }

    pub(super) fn frame_bytes(&mut self, position: usize) -> Option<&[u8]> {
        match self.entries.get(&position)?.place {
            Place::Memory(ref frame) => Some(frame.bytes()),
            Place::File { offset, length } => self.file.as_mut()?.read(offset, length as usize),
        }
    }
}

/// Caches the part of a file that was read last, since frames are small and mostly read in order.
struct Window {
    file: File,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    fn read(&mut self, offset: u64, length: usize) -> Option<&[u8]> {
        if offset < self.start || offset + length as u64 > self.start + self.bytes.len() as u64 {
            self.bytes.resize(length.max(1 << 16), 0);
            let read = self.file.read_at(&mut self.bytes, offset).unwrap_or(0);
            self.bytes.truncate(read);
            self.start = offset;
        }
        self.bytes[(offset - self.start) as usize..].get(..length)
    }
}
