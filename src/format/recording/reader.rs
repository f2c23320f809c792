//! Reads a recording in order, from a file or a pipe, and steps over what is damaged.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::sync::Arc;

use super::codec::{Decoder, Head};
use super::frame::{Frame, Piece, Pieces, TOO_LARGE};
use crate::error::{Error, Result};
use crate::format::Warning;
use crate::format::input::{Input, unreadable};
use crate::model::{Description, Message, Record};

pub(in crate::format) struct Reader {
    pieces: Pieces<BufReader<Box<dyn Read + Send>>>,
    name: String,
    decoder: Decoder,
    description: Option<Description>,
    heaps: BTreeMap<u32, Link>,
    /// This is the offset of the first damage, and the number of damaged places.
    damage: Option<(u64, u64)>,
    damaged_since_a_record: bool,
    cut_at: Option<u64>,
}

/// Describes the last record of a heap that could be read.
struct Link {
    checksum: u32,
    /// This is the record's `seq`, minus the records that were dropped before they were written.
    written: u64,
    /// Counts the records that were written and cannot be read.
    lost: u64,
}

/// This frame can be decoded after the frames that were given before it.
pub(super) struct Sound {
    pub offset: u64,
    pub frame: Frame,
    pub head: Head,
}

impl Reader {
    pub(in crate::format) fn new(Input { name, bytes, .. }: Input) -> Self {
        Self {
            pieces: Pieces::new(bytes),
            name,
            decoder: Decoder::default(),
            description: None,
            heaps: BTreeMap::new(),
            damage: None,
            damaged_since_a_record: false,
            cut_at: None,
        }
    }

    pub(in crate::format) fn name(&self) -> &str {
        &self.name
    }

    /// The first message is a description.
    pub(in crate::format) fn next_message(&mut self) -> Result<Option<Message>> {
        while let Some(Sound { offset, frame, .. }) = self.next_frame()? {
            let mut message = self
                .decoder
                .decode(&frame)
                .map_err(|flaw| self.refusal(offset, &flaw))?;
            if let Some(Message::Record(record)) = &mut message
                && let Some(Link {
                    lost: lost @ 1.., ..
                }) = self.heaps.get(&record.heap)
            {
                Arc::make_mut(record).dropped = record.dropped.saturating_add(*lost);
            }
            if message.is_some() {
                return Ok(message);
            }
        }
        Ok(None)
    }

    pub(super) fn next_frame(&mut self) -> Result<Option<Sound>> {
        while let Some((offset, piece)) = self
            .pieces
            .next()
            .map_err(|error| unreadable(&self.name, &error))?
        {
            match piece {
                Piece::FileHeader => {}
                Piece::Damage => self.note_damage(offset),
                Piece::Cut => self.cut_at = Some(offset),
                Piece::TooLarge => return Err(self.refusal(offset, TOO_LARGE)),
                Piece::Frame(frame) => {
                    let (head, _) =
                        Head::of(frame.payload()).map_err(|flaw| self.refusal(offset, &flaw))?;
                    let sound = Sound {
                        offset,
                        frame,
                        head,
                    };
                    if self.admit(&sound) {
                        return Ok(Some(sound));
                    }
                }
            }
        }
        if self.description.is_none() {
            let cause = self.warnings().next().map_or_else(
                || format!("{} holds no records", self.name),
                |warning| warning.text,
            );
            return Err(Error::new(
                cause,
                "Nothing in it can be read; record again.",
            ));
        }
        Ok(None)
    }

    fn admit(
        &mut self,
        Sound {
            offset,
            frame,
            head,
        }: &Sound,
    ) -> bool {
        match (&head.record, &head.description) {
            // It stands again before each whole state, for a reader that lost the first.
            (None, Some(_)) if head.description == self.description => false,
            (None, Some(description)) => {
                if self
                    .description
                    .replace(description.clone())
                    .is_some_and(|earlier| !earlier.is_same_watch(description))
                {
                    self.heaps.clear();
                }
                true
            }
            (Some(record), _) if self.description.is_some() => {
                let missing = self.link(record, head, frame.checksum());
                if missing != Some(0) {
                    self.note_damage(*offset);
                }
                self.damaged_since_a_record &= missing.is_none();
                missing.is_some()
            }
            _ => self.description.is_some(),
        }
    }

    /// Returns how many records of the heap are missing just before this one, or `None` if it
    /// cannot be decoded without them.
    fn link(&mut self, record: &Record, head: &Head, checksum: u32) -> Option<u64> {
        let last = self.heaps.get(&record.heap);
        let written = record.seq.saturating_sub(record.dropped);
        let missing = match last {
            Some(last) if head.follows == Some(last.checksum) => 0,
            _ if head.whole.is_none() => return None,
            Some(last) if head.follows.is_some() => {
                written.saturating_sub(last.written).saturating_sub(1)
            }
            _ => 0,
        };
        let lost = last.map_or(0, |last| last.lost).saturating_add(missing);
        self.heaps.insert(
            record.heap,
            Link {
                checksum,
                written,
                lost,
            },
        );
        Some(missing)
    }

    fn note_damage(&mut self, offset: u64) {
        if !std::mem::replace(&mut self.damaged_since_a_record, true) {
            self.damage.get_or_insert((offset, 0)).1 += 1;
        }
    }

    pub(super) fn refusal(&self, offset: u64, flaw: &str) -> Error {
        Error::new(
            format!("{} cannot be read at byte {offset}: {flaw}", self.name),
            format!("`head -c {offset}` keeps what comes before that."),
        )
    }

    /// Returns what could not be read so far.
    pub(in crate::format) fn warnings(&self) -> impl Iterator<Item = Warning> + use<> {
        let name = &self.name;
        let damage = self.damage.map(|(offset, places)| {
            let more = if places > 1 { format!(" and in {} more places", places - 1) } else { String::new() };
            format!("{name} is damaged at byte {offset}{more}; records are lost up to the next whole state")
        });
        let cut = self
            .cut_at
            .map(|offset| Warning::remark(format!("{name} is cut off at byte {offset}")));
        damage.map(Warning::loss).into_iter().chain(cut)
    }
}
