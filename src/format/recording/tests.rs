use std::io::Cursor;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::codec::Head;
use super::frame::{Frame, Piece, Pieces};
use super::*;
use crate::format::Destination;
use crate::model::{
    Class, Description, HeapInfo, HeapState, Holders, Kind, Message, OverAllocation, Record, Site,
    SpaceTallies, Spaces, Subtype, Tally, Thread,
};

fn description() -> Message {
    let heaps = (0..3)
        .map(|id| HeapInfo {
            id,
            name: id.to_string(),
            ..HeapInfo::default()
        })
        .collect();
    Message::Description(Arc::new(Description {
        heaps,
        started_ns: 1,
        ..Description::new("program", "runtime")
    }))
}

/// The file, and its size after each message.
fn write(messages: &[Message], max_bytes: Option<u64>) -> (Vec<u8>, Vec<usize>) {
    let folder = tempfile::tempdir().unwrap();
    let destination = Destination {
        path: folder.path().join("r"),
        overwrite: false,
    };
    let mut recorder = Recorder::create(&destination, max_bytes).unwrap();
    let mut encoder = super::Encoder::default();
    let size = |message| {
        recorder.write(&mut encoder, message).unwrap();
        assert_eq!(destination.path.metadata().unwrap().len(), recorder.bytes());
        recorder.bytes() as usize
    };
    let sizes = messages.iter().map(size).collect();
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    (std::fs::read(&destination.path).unwrap(), sizes)
}

fn read(bytes: &[u8]) -> Result<(Vec<Message>, Vec<String>)> {
    let input = Input::new("r".into(), Cursor::new(bytes.to_vec()))?;
    if !is_one(&input)? {
        return Err(Error::new("no recording", ""));
    }
    let mut reader = Reader::new(input);
    let messages =
        std::iter::from_fn(|| reader.next_message().transpose()).collect::<Result<_>>()?;
    Ok((
        messages,
        reader.warnings().map(|warning| warning.text).collect(),
    ))
}

/// Each record changes two of twenty classes in one of `heaps`.
fn stream(records: u64, heaps: u64) -> Vec<Message> {
    let record = |at: u64| {
        let class = |id: u64| {
            let live = Some(Tally::new(at * id, at * at));
            Arc::new(Class {
                id: id as u32,
                name: format!("class{id}"),
                live,
                ..Class::default()
            })
        };
        let classes = vec![class(at % 7), class(7 + at % 13)];
        let heap = (at % heaps) as u32;
        let seq = at / heaps + 1;
        Message::Record(Arc::new(Record {
            heap,
            seq,
            kind: Kind::Minor,
            classes,
            ..Record::default()
        }))
    };
    [description()]
        .into_iter()
        .chain((0..records).map(record))
        .collect()
}

/// Each record's heap and `seq`, and every class as it then stood.
fn states(messages: &[Message]) -> Vec<(u32, u64, Vec<Arc<Class>>)> {
    let mut heaps: [HeapState; 3] = Default::default();
    let state = |message: &Message| {
        let Message::Record(record) = message else {
            return None;
        };
        heaps[record.heap as usize].apply(record);
        let mut classes = heaps[record.heap as usize].classes().to_vec();
        classes.sort_by_key(|class| class.id);
        Some((record.heap, record.seq, classes))
    };
    messages.iter().filter_map(state).collect()
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_records_and_a_warning() {
    let messages = stream(5, 1);
    let (bytes, ends) = write(&messages, None);
    for length in 0..=bytes.len() {
        match ends.iter().filter(|&&end| end <= length).count() {
            0 => assert!(read(&bytes[..length]).is_err()),
            whole => {
                let (found, warnings) = read(&bytes[..length]).unwrap();
                assert_eq!(
                    (&found[..], warnings.len()),
                    (&messages[..whole], usize::from(!ends.contains(&length)))
                );
            }
        }
    }
}

#[test]
fn no_flipped_bit_goes_unnoticed() {
    let (bytes, _) = write(&stream(3, 1), None);
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(
            !read(&damaged).is_ok_and(|(_, warnings)| warnings.is_empty()),
            "bit {bit}"
        );
    }
}

#[test]
fn damage_costs_only_the_records_up_to_the_next_whole_state() {
    let messages = stream(300, 2);
    let (bytes, ends) = write(&messages, None);
    let truth = states(&messages);
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..150 {
        let mut damaged = bytes.clone();
        let at = random.usize(HEADER_BYTES..ends[150]);
        match round % 5 {
            0 => damaged[at] ^= 0x10,
            1 => damaged[at..at + 200].fill(0),
            2 => drop(damaged.drain(at..at + 30)),
            3 => drop(damaged.splice(at..at, [0xF7; 40])),
            // A frame that has gone without a trace.
            _ => drop(damaged.drain(ends[round]..ends[round + 1])),
        }
        let (found, warnings) = read(&damaged).unwrap();
        let kept = states(&found);
        let lost = 300 - states(&found).len();
        assert!(
            kept.iter().all(|state| truth.contains(state)),
            "round {round}"
        );
        assert!(
            lost <= 2 * 36 && kept.last() == truth.last(),
            "round {round} lost {lost}"
        );
        assert!(
            lost == 0 || warnings[0].contains("damaged at byte"),
            "round {round}"
        );
        // What was lost between two records that were read is counted.
        let Some(Message::Record(last)) = found.last() else {
            panic!()
        };
        let of_heap: Vec<u64> = kept
            .iter()
            .filter(|entry| entry.0 == last.heap)
            .map(|entry| entry.1)
            .collect();
        assert_eq!(
            last.dropped,
            last.seq + 1 - of_heap[0] - of_heap.len() as u64
        );
    }
}

#[test]
fn a_damaged_start_and_a_cut_before_another_file_cost_no_more() {
    let messages = stream(5, 1);
    let (mut bytes, ends) = write(&messages, None);
    let joined = read(&[&bytes[..ends[0] + 20], &bytes].concat()).unwrap();
    bytes[3] = 0;
    for (found, warnings) in [joined, read(&bytes).unwrap()] {
        assert_eq!((&found, warnings.len()), (&messages, 1));
    }
}

#[test]
fn a_bounded_file_always_holds_the_newest_records() {
    let messages = stream(600, 2);
    let truth = states(&messages);
    for bound in [1500, 4000, 20_000] {
        let (bytes, sizes) = write(&messages, Some(bound as u64));
        assert!(sizes.iter().all(|&size| size <= bound));
        assert!(bound < 20_000 || sizes[300..].iter().all(|&size| size > bound * 2 / 5));
        let (found, warnings) = read(&bytes).unwrap();
        let kept = states(&found);
        assert!(warnings.is_empty() && !kept.is_empty() && truth.ends_with(&kept));
    }
    let folder = tempfile::tempdir().unwrap();
    let destination = Destination {
        path: folder.path().join("r"),
        overwrite: false,
    };
    let mut recorder = Recorder::create(&destination, Some(300)).unwrap();
    let mut encoder = super::Encoder::default();
    let refusal = messages
        .iter()
        .try_for_each(|message| recorder.write(&mut encoder, message))
        .unwrap_err();
    assert!(refusal.cause().contains("one record takes"));
    assert!(read(&std::fs::read(destination.path).unwrap()).is_ok());
}

#[test]
fn a_later_version_and_a_text_transfer_are_named() {
    let (mut bytes, _) = write(&stream(1, 1), None);
    let as_text: Vec<u8> = bytes
        .iter()
        .copied()
        .filter(|&byte| byte != b'\r')
        .collect();
    assert!(
        read(&as_text)
            .unwrap_err()
            .cause()
            .contains("as if it were text")
    );
    bytes[MAGIC.len()] = 9;
    assert!(
        read(&bytes)
            .unwrap_err()
            .cause()
            .contains("format version 9")
    );
}

/// A file with one whole state, whose compressed body is given.
fn with_body(packed: &[u8]) -> Vec<u8> {
    let head = Head {
        record: Some(Record::default()),
        whole: Some(0),
        ..Head::default()
    };
    let payload = [&minicbor::to_vec(head).unwrap(), packed].concat();
    [
        &write(&[description()], None).0,
        Frame::new(&payload).bytes(),
    ]
    .concat()
}

/// With its labels, and what it says is its number of classes.
fn body(labels: &[Class], classes: u64) -> Vec<u8> {
    let mut body = minicbor::Encoder::new(Vec::new());
    body.map(7)
        .unwrap()
        .u8(4)
        .unwrap()
        .encode(labels)
        .unwrap()
        .u8(5)
        .unwrap()
        .u64(classes)
        .unwrap();
    for tag in [0, 1, 2, 3, 6] {
        _ = body.u8(tag).unwrap().array(0).unwrap();
    }
    zstd::bulk::compress(body.writer(), 1).unwrap()
}

#[test]
fn what_is_past_a_limit_is_refused_by_name() {
    let cause = |bytes: &[u8]| read(bytes).unwrap_err().cause().to_owned();
    assert_eq!(read(&with_body(&body(&[], 2))).unwrap().0.len(), 2);
    assert!(cause(&with_body(&body(&[], 1 << 40))).contains("limit of 1,000,000 classes"));
    let long = Class {
        name: "x".repeat(70_000),
        ..Class::default()
    };
    assert!(cause(&with_body(&body(&[long], 1))).contains("limit of 65,535 bytes"));
    // A zstd header that claims a terabyte.
    let bomb = [
        &[0x28, 0xB5, 0x2F, 0xFD, 0xE0][..],
        &(1u64 << 40).to_le_bytes(),
    ]
    .concat();
    assert!(cause(&with_body(&bomb)).contains("limit of 64 MiB"));
    let mut header = [&[0xF7, 0x48][..], &u32::MAX.to_le_bytes(), &[0; 4]].concat();
    header.extend((crc32fast::hash(&header) as u16).to_le_bytes());
    assert!(cause(&[file_header(), header].concat()).contains("limit of 64 MiB"));
}

#[test]
fn what_a_later_release_adds_is_skipped() {
    let messages = stream(2, 1);
    let (bytes, ends) = write(&messages, None);
    let unknown =
        Frame::new(&minicbor::to_vec(std::collections::BTreeMap::from([(99, "new")])).unwrap());
    let later = [&bytes[..ends[1]], unknown.bytes(), &bytes[ends[1]..]].concat();
    assert_eq!(read(&later).unwrap(), (messages, Vec::new()));
}

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![Just(0), 0..100u64, any::<u64>(), Just(u64::MAX)]
}

fn tally() -> impl Strategy<Value = Option<Tally>> {
    let error = prop::option::of(prop::num::f32::POSITIVE | prop::num::f32::ZERO);
    prop::option::of(
        (number(), number(), error).prop_map(|(objects, bytes, error)| Tally {
            objects,
            bytes,
            error,
        }),
    )
}

prop_compose! {
    fn class()(
        id in prop_oneof![0..6u32, any::<u32>()],
        name in "[a=é\\x1b]{0,3}",
        tallies in prop::collection::vec(tally(), 14),
        sizes in prop::array::uniform3(prop::option::of(prop::array::uniform16(number()))),
        ages in prop::array::uniform2(prop::option::of(prop::array::uniform8(number()))),
        (spaces, spare, generations) in any::<(bool, Option<u64>, Option<u32>)>(),
    ) -> Class {
        let space = |at: usize| SpaceTallies {
            before: tallies[at],
            live: tallies[at + 1],
            allocated: tallies[at + 2],
            freed: tallies[at + 3],
        };
        let SpaceTallies { before, live, allocated, freed } = space(0);
        Class {
            id,
            name,
            before,
            live,
            allocated,
            freed,
            spaces: spaces.then(|| Box::new(Spaces { new: space(4), old: space(8), promoted: tallies[12] })),
            sizes: sizes[0],
            dead_sizes: sizes[1],
            over_allocated: spare.map(|bytes| Box::new(OverAllocation { bytes, sizes: sizes[2] })),
            subtypes: tallies[13].map(|live| vec![Subtype { live, ..Subtype::default() }]),
            survival: ages[0],
            survival_bytes: ages[1],
            live_ages: ages[1],
            generations,
            sites: tallies[12].map(|live| vec![Site { frames: vec!["f".into()], own_frame: generations, live }]),
            holders: spare.map(|objects| Box::new(Holders { objects, ..Holders::default() })),
            live_noise: tallies[11].and_then(|tally| tally.error),
            accuracy: generations.map(|_| Default::default()),
        }
    }
}

prop_compose! {
    fn record()(
        heap in 0..3u32,
        kind in prop::sample::select(&[Kind::Minor, Kind::Major, Kind::Tick, Kind::Census][..]),
        (seq, time_ns, pause_ns) in (number(), number(), prop::option::of(number())),
        notes in prop::collection::vec(".{0,9}", 0..2),
        classes in prop::collection::vec(class().prop_map(Arc::new), 0..4),
    ) -> Message {
        let threads = notes.iter().map(|name| Thread { name: name.clone(), ..Thread::default() }).collect();
        Message::Record(Arc::new(Record { heap, kind, seq, time_ns, pause_ns, notes, threads, classes, ..Record::default() }))
    }
}

fn seeded(cases: u32) -> ProptestConfig {
    let soak: u32 = std::env::var("HEAPTOP_SOAK").map_or(1, |times| times.parse().unwrap());
    ProptestConfig {
        cases: cases * soak * soak,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn any_stream_comes_back_as_it_went_in(records in prop::collection::vec(record(), 0..150)) {
        let messages = [vec![description()], records, vec![Message::End("done".into())]].concat();
        prop_assert_eq!(read(&write(&messages, None).0).unwrap(), (messages, Vec::new()));
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    /// A checksum stops chance damage before decoding, so these edits come with a new checksum.
    #[test]
    fn no_frame_makes_the_reader_panic(
        record in record(),
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..5),
        in_body: bool,
    ) {
        let (bytes, ends) = write(&[description(), record], None);
        let Some((_, Piece::Frame(frame))) = Pieces::new(&bytes[ends[0]..]).next().unwrap() else { panic!() };
        let (head, packed) = frame.payload().split_at(frame.payload().len() - Head::of(frame.payload()).unwrap().1.len());
        let mut parts = [head.to_vec(), zstd::decode_all(packed).unwrap()];
        let part = &mut parts[usize::from(in_body)];
        for (at, byte) in edits { *at.get_mut(part) = byte; }
        let payload = [parts[0].clone(), zstd::bulk::compress(&parts[1], 1).unwrap()].concat();
        match read(&[&bytes[..ends[0]], Frame::new(&payload).bytes()].concat()) {
            Ok((messages, _)) => prop_assert_eq!(&messages[0], &description()),
            Err(error) => prop_assert!(error.cause().contains("cannot be read at byte")),
        }
    }
}
