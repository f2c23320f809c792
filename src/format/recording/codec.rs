//! Messages to frames and back.
//!
//! The records of a heap form chains. A chain starts with a whole state, and each frame after that
//! holds the differences from the one before it.

use std::collections::BTreeMap;
use std::sync::Arc;

use minicbor::{Decode, Encode};
use rustc_hash::FxHashSet;
use zstd::zstd_safe::{self, CCtx, DCtx};

use super::columns::{Coder, ColumnReader, ColumnWriter};
use super::frame::{Frame, TOO_LARGE};
use super::predict::{differ_only_in_numbers, numbers, without_numbers};
use crate::model::{
    Class, Description, HeapState, Holder, Kind, Message, Misuse, Offer, ProfileRow, Record,
    Thread, limits, shared_classes,
};

const LEVEL: i32 = 3;
/// A chain ends once its differences have taken this many times the bytes of its whole state.
const BYTES_PER_WHOLE: usize = 8;
/// A chain has at least this many records. It can end sooner only at a major collection, which
/// trends rest on.
const SHORTEST_CHAIN: usize = 32;
const LONGEST_CHAIN: usize = 1000;

/// Says why a frame with a sound checksum cannot be read or written.
pub(super) type Flaw = String;

/// The head of a frame is not compressed, so a reader can read it and skip the rest.
#[derive(Default, Encode, Decode)]
#[cbor(map)]
pub(super) struct Head {
    #[n(0)]
    pub description: Option<Description>,
    /// The record lacks what is in the [`Body`].
    #[n(1)]
    pub record: Option<Record>,
    #[n(2)]
    pub end: Option<String>,
    /// The checksum of the heap's frame before this one.
    #[n(3)]
    pub follows: Option<u32>,
    /// In a whole state, this many classes at the start are those that changed.
    #[n(4)]
    pub whole: Option<u32>,
}

impl Head {
    /// Returns the head and the compressed body of a frame.
    pub(super) fn of(payload: &[u8]) -> Result<(Self, &[u8]), Flaw> {
        let (mut head, body): (Self, _) = decode_start(payload)?;
        head.description = head.description.map(Description::with_naming);
        limits::check_heap_count(
            head.description
                .as_ref()
                .map_or(0, |target| target.heaps.len()),
        )?;
        Ok((head, body))
    }

    fn frame(&self, body: &[u8]) -> Result<Frame, Flaw> {
        let payload = [&encode(self), body].concat();
        within_limit(payload.len() as u64).map(|_| Frame::new(&payload))
    }
}

/// The columns of numbers follow the body.
#[derive(Encode, Decode)]
#[cbor(map)]
struct Body<Labels> {
    #[n(0)]
    threads: Vec<Thread>,
    #[n(1)]
    notes: Vec<String>,
    #[n(2)]
    misuse: Vec<Misuse>,
    #[n(3)]
    offers: Vec<Offer>,
    /// Holds everything but the numbers, for the classes where any of that has changed.
    #[n(4)]
    labels: Labels,
    #[n(5)]
    classes: u64,
    #[n(6)]
    column_lengths: Vec<u32>,
    /// These belong to the walk in the head.
    #[n(7)]
    holders: Option<Vec<Holder>>,
    /// These belong to the profile in the head.
    #[n(8)]
    stacks: Option<Vec<ProfileRow>>,
}

/// Writes the labels of these classes, one by one. A whole state has very many, and each is large.
struct LabelsOf<'a>(Vec<&'a Class>);

impl<C> Encode<C> for LabelsOf<'_> {
    fn encode<W: minicbor::encode::Write>(
        &self,
        encoder: &mut minicbor::Encoder<W>,
        _: &mut C,
    ) -> Result<(), minicbor::encode::Error<W::Error>> {
        encoder.array(self.0.len() as u64)?;
        self.0
            .iter()
            .try_for_each(|class| encoder.encode(without_numbers(class)).map(drop))
    }
}

#[derive(Decode)]
#[cbor(transparent)]
struct ReadLabels(#[cbor(n(0), with = "shared_classes")] Vec<Arc<Class>>);

fn encode(value: impl Encode<()>) -> Vec<u8> {
    minicbor::to_vec(value).expect("writing to memory cannot fail")
}

fn decode_start<'a, T: Decode<'a, ()>>(bytes: &'a [u8]) -> Result<(T, &'a [u8]), Flaw> {
    let mut decoder = minicbor::Decoder::new(bytes);
    let value = decoder.decode().map_err(|error| error.to_string())?;
    Ok((value, &bytes[decoder.position()..]))
}

fn within_limit(bytes: u64) -> Result<usize, Flaw> {
    if bytes > Message::MAX_BYTES as u64 {
        return Err(TOO_LARGE.into());
    }
    Ok(bytes as usize)
}

/// Holds the state that the next frame of a heap builds on.
#[derive(Default)]
struct Chain {
    state: HeapState,
    /// The last [`Body`] serves as a dictionary for the next, since most of its names come again.
    body: Vec<u8>,
    checksum: Option<u32>,
}

#[derive(Default)]
struct Length {
    whole_bytes: usize,
    bytes: usize,
    records: usize,
}

impl Length {
    fn is_enough_before(&self, kind: Kind) -> bool {
        let paid_for = self.bytes >= BYTES_PER_WHOLE * self.whole_bytes;
        (paid_for && (self.records >= SHORTEST_CHAIN || kind == Kind::Major))
            || self.records >= LONGEST_CHAIN
    }
}

#[derive(Default)]
pub(crate) struct Encoder {
    chains: BTreeMap<u32, (Chain, Option<Length>)>,
    zstd: CCtx<'static>,
}

impl Encoder {
    /// Makes the next record of each heap a whole state.
    pub(super) fn start_afresh(&mut self) {
        for (_, length) in self.chains.values_mut() {
            *length = None;
        }
    }

    pub(super) fn would_be_whole(&self, record: &Record) -> bool {
        let length = self
            .chains
            .get(&record.heap)
            .and_then(|(_, length)| length.as_ref());
        length.is_none_or(|length| length.is_enough_before(record.kind))
    }

    pub(super) fn encode(&mut self, message: &Message) -> Result<Frame, Flaw> {
        match message {
            Message::Description(target) => Head {
                description: Some(Description::clone(target)),
                ..Head::default()
            }
            .frame(&[]),
            Message::End(reason) => Head {
                end: Some(reason.clone()),
                ..Head::default()
            }
            .frame(&[]),
            Message::Record(record) => self.encode_record(record),
        }
    }

    fn encode_record(&mut self, record: &Arc<Record>) -> Result<Frame, Flaw> {
        let whole = self.would_be_whole(record);
        let (chain, length) = self.chains.entry(record.heap).or_default();
        let mut summary = Record {
            answers: None,
            sample_events: None,
            ..Record::clone(record)
        };
        let mut classes = std::mem::take(&mut summary.classes);
        let changed = classes.len() as u32;
        let fresh = Chain::default();
        if whole {
            let listed: FxHashSet<u32> = classes.iter().map(|class| class.id).collect();
            classes.extend(
                chain
                    .state
                    .classes()
                    .iter()
                    .filter(|class| !listed.contains(&class.id))
                    .cloned(),
            );
        }
        let base = if whole { &fresh } else { &*chain };

        let mut columns = ColumnWriter::new();
        let mut labels = Vec::new();
        let mut scratch = Class::default();
        let mut id = 0u32;
        let nothing = Class::default();
        for class in &classes {
            columns.next_class();
            id = columns.number(class.id.into(), u64::from(id) + 1) as u32;
            let was = base.state.class(id).map_or(&nothing, |was| was);
            let has_label = !differ_only_in_numbers(class, was);
            columns.number(has_label.into(), 0);
            if has_label {
                labels.push(&**class);
            }
            numbers(
                &mut columns,
                record.kind.is_collection(),
                was,
                class,
                &mut scratch,
            );
        }
        let body = encode(Body {
            threads: std::mem::take(&mut summary.threads),
            notes: std::mem::take(&mut summary.notes),
            misuse: std::mem::take(&mut summary.misuse),
            offers: std::mem::take(&mut summary.offers),
            labels: LabelsOf(labels),
            holders: (summary.walk.as_mut())
                .map(|walk| std::mem::take(&mut Arc::make_mut(walk).holders)),
            stacks: (summary.profile.as_mut())
                .map(|profile| std::mem::take(&mut Arc::make_mut(profile).rows)),
            classes: classes.len() as u64,
            column_lengths: columns
                .columns()
                .map(|column| column.len() as u32)
                .collect(),
        });
        let plain = Vec::from_iter([&body[..]].into_iter().chain(columns.columns())).concat();
        let head = Head {
            record: Some(summary),
            follows: chain.checksum,
            whole: whole.then_some(changed),
            ..Head::default()
        };
        let frame = within_limit(plain.len() as u64).and_then(|size| {
            let mut packed = Vec::with_capacity(zstd_safe::compress_bound(size));
            let done = self
                .zstd
                .compress_using_dict(&mut packed, &plain, &base.body, LEVEL);
            done.map_err(zstd_safe::get_error_name)?;
            head.frame(&packed)
        });

        // The state moves on even without a frame, so that a later whole state is right.
        chain.state.apply(record);
        let frame = frame.inspect_err(|_| *length = None)?;
        (chain.body, chain.checksum) = (body, Some(frame.checksum()));
        match length.as_mut().filter(|_| !whole) {
            Some(length) => {
                length.bytes += frame.bytes().len();
                length.records += 1;
            }
            None => {
                *length = Some(Length {
                    whole_bytes: frame.bytes().len(),
                    ..Length::default()
                })
            }
        }
        Ok(frame)
    }
}

#[derive(Default)]
pub(super) struct Decoder {
    chains: BTreeMap<u32, Chain>,
    zstd: DCtx<'static>,
}

impl Decoder {
    /// `None` is a kind of message that only a later release knows. A whole state that does not
    /// follow the frame that was decoded before it has every class.
    pub(super) fn decode(&mut self, frame: &Frame) -> Result<Option<Message>, Flaw> {
        let (
            Head {
                description,
                record,
                end,
                follows,
                whole,
            },
            packed,
        ) = Head::of(frame.payload())?;
        let Some(mut summary) = record else {
            return Ok(description
                .map(Arc::new)
                .map(Message::Description)
                .or(end.map(Message::End)));
        };
        let chain = self.chains.entry(summary.heap).or_default();
        let unbroken = follows.is_some() && chain.checksum.take() == follows;
        if whole.is_some() {
            *chain = Chain::default();
        } else if !unbroken {
            return Err("a record lacks the one before it".into());
        }

        let size = zstd_safe::get_frame_content_size(packed).ok().flatten();
        let mut plain = Vec::with_capacity(within_limit(
            size.ok_or("a frame does not state its size")?,
        )?);
        let done = self
            .zstd
            .decompress_using_dict(&mut plain, packed, &chain.body);
        done.map_err(zstd_safe::get_error_name)?;
        let (body, rest): (Body<ReadLabels>, _) = decode_start(&plain)?;
        limits::check_class_count(body.classes as usize)?;
        let mut columns =
            ColumnReader::new(&body.column_lengths, rest).ok_or("a column is missing")?;

        let mut classes = Vec::new();
        let mut labels = body.labels.0.into_iter();
        let mut id = 0u32;
        let nothing = Class::default();
        for _ in 0..body.classes {
            columns.next_class();
            id = columns.number(0, u64::from(id) + 1) as u32;
            let was = chain.state.class(id);
            let mut class = match columns.number(0, 0) {
                0 => Arc::new(without_numbers(was.map_or(&nothing, |was| was))),
                _ => labels.next().ok_or("a class has no name")?,
            };
            let was = was.map_or(&nothing, |was| was);
            let now = Arc::make_mut(&mut class);
            now.id = id;
            numbers(
                &mut columns,
                summary.kind.is_collection(),
                was,
                &nothing,
                now,
            );
            classes.push(class);
        }
        let Body {
            threads,
            notes,
            misuse,
            offers,
            holders,
            stacks,
            ..
        } = body;
        if let Some(walk) = &mut summary.walk {
            Arc::make_mut(walk).holders = holders.unwrap_or_default();
        }
        if let Some(profile) = &mut summary.profile {
            Arc::make_mut(profile).rows = stacks.unwrap_or_default();
        }
        let mut record = Arc::new(Record {
            threads,
            notes,
            misuse,
            offers,
            classes,
            ..summary
        });
        chain.state.apply(&record);
        chain.body = plain[..plain.len() - rest.len()].to_vec();
        chain.checksum = Some(frame.checksum());
        if let Some(changed) = whole.filter(|_| unbroken) {
            Arc::make_mut(&mut record)
                .classes
                .truncate(changed as usize);
        }
        Ok(Some(Message::Record(record)))
    }

    /// Returns the last record of `heap` that was decoded, with every class.
    pub(super) fn whole(&self, heap: u32) -> Option<Record> {
        self.chains.get(&heap).map(|chain| chain.state.whole())
    }
}
