//! The outbox alone. `tests/` has the stream between real processes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::outbox::Outbox;
use crate::model::{Class, HeapState, Message, Record, Tally};

#[test]
fn a_reader_that_falls_behind_loses_records_and_no_total() {
    let (mut outbox, mut heaps) = (Outbox::default(), BTreeMap::from([(0, HeapState::default())]));
    let (mut reader, mut received) = (HeapState::default(), 0);
    let mut random = fastrand::Rng::with_seed(1);
    let mut read = |outbox: &mut Outbox, heaps: &_, most| {
        for message in std::iter::from_fn(|| outbox.pop(heaps)).take(most) {
            let Message::Record(record) = message else { panic!("only records were sent") };
            reader.apply(&record);
            received += 1;
            assert_eq!(record.seq, received + record.dropped);
        }
    };
    for seq in 1..=5000 {
        let id = random.u32(..700);
        let class = Class { id, allocated: Some(Tally::new(seq, seq)), ..Class::default() };
        let record = Arc::new(Record { seq, classes: vec![Arc::new(class)], ..Record::default() });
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
