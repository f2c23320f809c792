//! The parts of the stream, each alone. `tests/` has the stream between real processes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Publisher;
use super::encoding::{Decoder, Encoder};
use super::handshake::Greeting;
use super::outbox::Outbox;
use crate::model::{Class, Description, HeapState, Holders, Message, Record, Site, Tally};

#[test]
fn a_reader_that_falls_behind_loses_records_and_no_total() {
    let mut outbox = Outbox::default();
    let mut heaps = BTreeMap::from([(0, HeapState::default())]);
    let mut reader = HeapState::default();
    let mut received = 0;
    let mut random = fastrand::Rng::with_seed(1);
    let mut read = |outbox: &mut Outbox, heaps: &_, most| {
        for message in std::iter::from_fn(|| outbox.pop(heaps)).take(most) {
            let Message::Record(record) = message else {
                panic!("only records were sent")
            };
            reader.apply(&record);
            received += 1;
            assert_eq!(record.seq, received + record.dropped);
        }
    };
    for seq in 1..=5000 {
        let id = random.u32(..700);
        let class = Class {
            id,
            allocated: Some(Tally::new(seq, seq)),
            ..Class::default()
        };
        let record = Arc::new(Record {
            seq,
            classes: vec![Arc::new(class)],
            ..Record::default()
        });
        heaps.get_mut(&0).unwrap().apply(&record);
        outbox.push(&record);
        read(&mut outbox, &heaps, if seq % 1000 < 600 { 0 } else { 2 });
    }
    read(&mut outbox, &heaps, usize::MAX);

    assert!(reader.latest().dropped > 1000);
    assert_eq!(reader.latest().seq, 5000);
    let by_id =
        |state: &HeapState| BTreeMap::from_iter(state.classes().iter().map(|c| (c.id, c.clone())));
    assert_eq!(by_id(&reader), by_id(&heaps[&0]));
}

fn site(frames: &[&str], bytes: u64) -> Site {
    let frames = frames.iter().map(|&frame| frame.into()).collect();
    Site {
        frames,
        own_frame: Some(0),
        live: Tally {
            objects: 1,
            bytes,
            error: Some(0.25),
        },
    }
}

fn record_with(sites: Vec<Site>) -> Message {
    let plain = Class {
        id: 3,
        survival: Some([1, 2, 3, 4, 5, 6, 7, 8]),
        ..Class::default()
    };
    let traced = Class {
        id: 7,
        name: "shop.Order".into(),
        sites: Some(sites),
        ..Class::default()
    };
    let classes = [plain, traced].map(Arc::new).into();
    Message::Record(Arc::new(Record {
        seq: 3,
        classes,
        ..Record::default()
    }))
}

fn encoder(takes_stack_ids: bool) -> Encoder {
    Encoder::for_monitor(&Greeting {
        takes_stack_ids,
        ..Greeting::default()
    })
}

#[test]
fn a_frame_is_sent_once_to_a_monitor_that_takes_ids_and_each_time_to_a_released_one() {
    for (takes_stack_ids, expected) in [(true, 1), (false, 6)] {
        let mut encoder = encoder(takes_stack_ids);
        let mut decoder = Decoder::default();
        let mut copies = 0;
        for bytes in 1..=3 {
            let message = record_with(vec![site(&["shared", "a"], bytes), site(&["shared"], 1)]);
            let sent = encoder.encode(&mut message.clone());
            copies += sent.windows(6).filter(|text| text == b"shared").count();
            assert_eq!(decoder.decode(&sent), Ok(Some(message)));
        }
        assert_eq!(copies, expected);
    }
}

#[test]
fn sites_stay_right_when_the_numbers_start_anew() {
    let mut encoder = encoder(true);
    let mut decoder = Decoder::default();
    for round in 0..20_000 {
        let message = record_with(vec![site(&[&round.to_string(), "main"], round)]);
        assert_eq!(
            decoder.decode(&encoder.encode(&mut message.clone())),
            Ok(Some(message))
        );
    }
}

#[test]
fn a_stack_that_was_not_sent_is_an_error_and_an_unknown_message_is_skipped() {
    let mut encoder = encoder(true);
    let message = record_with(vec![site(&["main"], 1)]);
    encoder.encode(&mut message.clone());
    assert!(
        Decoder::default()
            .decode(&encoder.encode(&mut message.clone()))
            .is_err()
    );
    let unknown = minicbor::to_vec(BTreeMap::from([(99, "new")])).unwrap();
    assert_eq!(Decoder::default().decode(&unknown), Ok(None));
}

#[test]
fn new_counts_keep_the_origins_and_new_origins_keep_the_counts() {
    let publisher = Publisher::new(Description::default(), |_| {});
    let publish = |live: Option<u64>| {
        let class = |bytes| Class {
            live: Some(Tally::new(1, bytes)),
            ..Class::default()
        };
        let classes = Vec::from_iter(live.map(class).map(Arc::new));
        publisher.publish(Record {
            classes,
            ..Record::default()
        });
        let class = &publisher.latest(0).unwrap().classes[0];
        (
            class.live.unwrap().bytes,
            class.sites.is_some(),
            class.holders.is_some(),
        )
    };
    assert_eq!(publish(Some(8)), (8, false, false));
    publisher.set_holders(0, 0, Holders::default());
    assert_eq!(publish(None), (8, false, true));
    publisher.set_sites(0, vec![(0, vec![site(&["main"], 8)])]);
    assert_eq!(publish(Some(16)), (16, true, true));
    assert_eq!(publish(Some(24)), (24, true, true));
    publisher.set_sites(0, vec![(0, Vec::new())]);
    assert_eq!(publish(None), (24, false, true));
}
