use std::sync::Arc;

use super::*;
use crate::analysis::testing::Script;
use crate::format::{Destination, Event, Files};
use crate::model::{Class, Record, Tally};

/// Each record changes three of fifty classes. Class `id` has the bytes of the last `seq` that did.
fn filled(mut archive: Archive, records: u64) -> Archive {
    let script = Script::exact();
    archive.push(&Message::Description(script.history.description));
    for seq in 1..=records {
        let class = |id: u64| {
            let live = Some(Tally::new(1, seq));
            Arc::new(Class {
                id: id as u32,
                name: id.to_string(),
                live,
                ..Class::default()
            })
        };
        archive.push(&Message::Record(Arc::new(Record {
            seq,
            time_ns: seq * 1000,
            kind: if seq % 7 == 0 {
                Kind::Major
            } else {
                Kind::Minor
            },
            pause_ns: Some(seq),
            classes: [0, 17, 31].map(|offset| class((seq + offset) % 50)).into(),
            ..script.template.clone()
        })));
        assert!(lock(&archive.journal).store.bytes() <= archive.max_bytes);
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
        let last = (1..=seq).rfind(|at| {
            [0, 17, 31]
                .iter()
                .any(|step| (at + step) % 50 == u64::from(class.id))
        });
        assert_eq!(class.live.map(|live| live.bytes), last);
    }
}

#[test]
fn it_stays_within_its_bound_and_rebuilds_every_moment_that_it_keeps() {
    let archive = filled(Archive::new(100_000), 2000);
    let stops = archive.stops(0);
    assert!((200..1000).contains(&stops.len()));
    for &stop in stops.iter().rev().chain(&stops) {
        check(&archive.seek(stop), stop as u64 - 1);
    }
}

#[test]
fn a_recording_that_starts_late_has_all_that_is_kept_and_all_that_follows() {
    let mut archive = filled(Archive::new(100_000), 2000);
    let kept = archive.stops(0).len() as u64;
    let folder = tempfile::tempdir().unwrap();
    let destination = Destination {
        path: folder.path().join("late"),
        overwrite: false,
    };
    archive
        .start_recording(Recorder::create(&destination, None).unwrap())
        .unwrap();
    let latest = archive.present.heap(0).unwrap().latest().clone();
    archive.push(&Message::Record(Arc::new(Record {
        seq: 2001,
        ..latest
    })));

    let mut history = History::default();
    let mut apply = |event| match event {
        Event::Message(message) => {
            history.apply(&message);
            Ok(())
        }
        _ => panic!("the recording has a flaw"),
    };
    Files::find(&[destination.path])
        .unwrap()
        .read(&mut apply)
        .unwrap();
    let read = history.heap(0).unwrap();
    let present = archive.present.heap(0).unwrap();
    assert_eq!((read.latest().seq, read.state.classes().len()), (2001, 50));
    for class in present.state.classes() {
        assert_eq!(read.state.class(class.id), Some(class));
    }
    assert!((kept + 1..2000).contains(&read.pauses.count()));
}

#[test]
fn a_skimmed_history_has_the_same_table_and_pauses_and_says_that_its_average_is_not_exact() {
    let whole = filled(Archive::unbounded(), 30_000);
    assert!(whole.present.heap(0).unwrap().has_every_major());
    let archive = Archive::of(std::mem::take(&mut lock(&whole.journal).store));
    check(&archive.present, 30_000);
    assert!(!archive.present.heap(0).unwrap().has_every_major());
    for stop in archive.stops(0).into_iter().skip(100).step_by(997) {
        check(&archive.seek(stop), stop as u64 - 1);
    }
}
