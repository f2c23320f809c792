//! The reader against a small dump that the test writes. `tests/e2e` has those of real JVMs.

use std::io::Write;

use super::records::{REFERENCE, inner, top};
use crate::format::foreign::tests::{Outcome, read_all};
use crate::model::{Record, Tally};

const NAMES: [&str; 6] = [
    "shop/Shop",
    "shop/Order",
    "[Lshop/Order;",
    "ORDERS",
    "note",
    "total",
];
const SHOP: u64 = 0x10_0000;
const ORDER: u64 = SHOP + 0x100;
const ORDER_ARRAY: u64 = SHOP + 0x200;
const LIST: u64 = 0x20_0000;
const ORDERS: u64 = 50;
const LONG: u8 = 11;
const BYTE: u8 = 8;

struct Writer {
    bytes: Vec<u8>,
    id_bytes: usize,
}

impl Writer {
    fn number(&mut self, number: u64, bytes: usize) -> &mut Self {
        self.bytes.extend(&number.to_be_bytes()[8 - bytes..]);
        self
    }

    fn id(&mut self, id: u64) -> &mut Self {
        self.number(id, self.id_bytes)
    }

    fn start(&mut self, tag: u8, id: u64) -> &mut Self {
        self.number(tag.into(), 1).id(id).number(0, 4)
    }

    fn record(&mut self, tag: u8, write: impl FnOnce(&mut Self)) {
        let mut body = Self {
            bytes: Vec::new(),
            ..*self
        };
        write(&mut body);
        self.number(tag.into(), 1)
            .number(0, 4)
            .number(body.bytes.len() as u64, 4)
            .bytes
            .extend(body.bytes);
    }

    /// Each field has its symbol and its type.
    fn class(&mut self, id: u64, statics: &[(u64, u64)], fields: &[(u64, u8)]) {
        let unused_ids = vec![0; 6 * self.id_bytes];
        self.start(inner::CLASS, id).bytes.extend(unused_ids);
        self.number(0, 6).number(statics.len() as u64, 2);
        for &(symbol, value) in statics {
            self.id(symbol).number(REFERENCE.into(), 1).id(value);
        }
        self.number(fields.len() as u64, 2);
        for &(symbol, kind) in fields {
            self.id(symbol).number(kind.into(), 1);
        }
    }
}

/// A static field holds an array of orders, each with a note of 6 bytes. One more order is garbage.
/// The orders come in this order, and each takes 24 bytes as does its note.
fn dump(id_bytes: usize, order: impl Iterator<Item = u64>) -> Vec<u8> {
    let mut writer = Writer {
        bytes: b"JAVA PROFILE 1.0.2\0".into(),
        id_bytes,
    };
    writer
        .number(id_bytes as u64, 4)
        .number(1_767_605_412_000, 8);
    for (name, symbol) in NAMES.iter().zip(1..) {
        writer.record(top::SYMBOL, |body| {
            body.id(symbol).bytes.extend(name.as_bytes())
        });
    }
    for (class, symbol) in [SHOP, ORDER, ORDER_ARRAY].into_iter().zip(1..) {
        writer.record(top::LOAD_CLASS, |body| {
            _ = body.number(0, 4).id(class).number(0, 4).id(symbol)
        });
    }
    let address = |number: u64| LIST + 0x1000 + 48 * number;
    writer.record(top::HEAP_SEGMENT, |heap| {
        heap.class(SHOP, &[(4, LIST)], &[]);
        heap.class(ORDER, &[], &[(5, REFERENCE), (6, LONG)]);
        heap.class(ORDER_ARRAY, &[], &[]);
        heap.start(inner::OBJECT_ARRAY, LIST)
            .number(ORDERS, 4)
            .id(ORDER_ARRAY);
        for number in 0..ORDERS {
            heap.id(address(number));
        }
        for id in order.map(address) {
            heap.start(inner::INSTANCE, id)
                .id(ORDER)
                .number(id_bytes as u64 + 8, 4)
                .id(id + 24)
                .number(7, 8);
            heap.start(inner::PRIMITIVE_ARRAY, id + 24)
                .number(6, 4)
                .number(BYTE.into(), 1)
                .bytes
                .extend(b"secret");
        }
    });
    writer.record(top::HEAP_END, |_| {});
    writer.bytes
}

fn orders(record: &Record) -> Option<Tally> {
    record
        .classes
        .iter()
        .find(|class| class.name == "shop.Order")?
        .live
}

#[test]
fn neither_the_order_of_objects_nor_the_size_of_ids_nor_gzip_changes_anything() {
    let plain = dump(8, 0..=ORDERS);
    let outcome = read_all(&[&plain]).unwrap();
    let record = &outcome.records[0];
    assert_eq!(orders(record), Some(Tally::new(ORDERS, 24 * ORDERS)));
    let holders = &record.walk.as_ref().unwrap().holders;
    let list = holders
        .iter()
        .find(|holder| holder.link == "static Shop.ORDERS")
        .unwrap();
    assert_eq!(list.retained.bytes, 16 + (4 + 24 + 24) * ORDERS);
    assert!(outcome.warnings.is_empty() && !format!("{record:?}").contains("secret"));

    let mut members = Vec::new();
    for part in plain.chunks(1000) {
        let mut member = flate2::write::GzEncoder::new(&mut members, flate2::Compression::fast());
        member.write_all(part).unwrap();
    }
    let scattered = (0..=ORDERS).map(|number| number * 7 % (ORDERS + 1));
    for variant in [dump(4, 0..=ORDERS), dump(8, scattered), members] {
        assert_eq!(read_all(&[&variant]).unwrap(), outcome);
    }
}

#[test]
fn a_dump_cut_anywhere_has_a_warning_and_all_objects_before_the_cut() {
    let whole = dump(8, 0..ORDERS);
    let mut counts = Vec::new();
    for length in (20..whole.len()).step_by(7) {
        match read_all(&[&whole[..length]]) {
            Ok(Outcome { records, warnings }) => {
                assert!(
                    records[0].partial && warnings[0].contains("is cut off"),
                    "{warnings:?}"
                );
                counts.push(orders(&records[0]).unwrap_or_default().objects);
            }
            Err(error) => assert!(
                counts.is_empty() && error.cause().contains("is cut off"),
                "{error}"
            ),
        }
    }
    assert!(
        counts.is_sorted() && counts.last() == Some(&ORDERS),
        "{counts:?}"
    );
    let series = read_all(&[&whole[..3000], &whole, &whole[..3000]]).unwrap();
    assert!(
        series.records.len() == 1 && series.warnings.len() == 2,
        "{series:?}"
    );
}

#[test]
fn no_mangled_dump_makes_the_reader_panic() {
    let soak: usize = std::env::var("HEAPTOP_SOAK").map_or(1, |times| times.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(21);
    let samples = [dump(8, 0..6), dump(4, 0..6)];
    let (rounds, mut whole) = (2000 * soak * soak, 0);
    for round in 0..rounds {
        let mut bytes = samples[round % 2].clone();
        for _ in 0..random.usize(1..5) {
            let [at, from] = [(); 2].map(|()| random.usize(19..bytes.len() - 8));
            match random.u8(..3) {
                0 => bytes[at] = random.u8(..),
                1 => bytes[at..at + random.usize(..8)].fill(0xff),
                _ => bytes.copy_within(from..from + 8, at),
            }
        }
        whole += usize::from(read_all(&[&bytes]).is_ok_and(|outcome| outcome.warnings.is_empty()));
    }
    assert!((rounds / 20..rounds * 19 / 20).contains(&whole), "{whole}");
}
