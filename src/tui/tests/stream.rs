//! Streams for the screen's tests. The probe does the counting; only the clock is made up.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::model::{
    Accuracies, Accuracy, Action, AgeUnit, Chain, Class, ClassInit, Description, HeapInfo, Holders,
    Kind, Measure, Message, Offer, ProcessMemory, Record, Site, SpaceUsage, Tally, Usage,
};
use crate::probe::{Ageing, HeapConfig, Object, Probe, Space, Trigger};

const MIB: u64 = 1 << 20;

/// Name, size, how many are born in each round, and how many collections they survive.
const CLASSES: [(&str, u64, u32, u32); 7] = [
    ("shop.Receipt", 256, 400, u32::MAX),
    ("byte[]", 900, 3000, 0),
    ("byte[]", 40, 500, 5),
    ("shop.Order", 96, 200, 4),
    ("java.util.concurrent.ConcurrentHashMap$Node", 32, 700, 1),
    ("shop.Api$$Lambda$7/0x0000000800c01", 24, 30, 2),
    ("shop.Api$$Lambda$8/0x0000000800c02", 24, 20, 1),
];

fn description(accuracy: Accuracies) -> Description {
    let heap = HeapInfo {
        name: "main".into(),
        accuracy,
        age_unit: Some(AgeUnit::Collections),
        ..HeapInfo::default()
    };
    Description {
        pid: Some(4182),
        heaps: vec![heap],
        ..Description::new("shop.Server", "TestVM 1").with_naming()
    }
}

fn stream(description: Description, records: impl IntoIterator<Item = Record>) -> Vec<Message> {
    let records = records
        .into_iter()
        .map(|record| Message::Record(Arc::new(record)));
    [Message::Description(Arc::new(description))]
        .into_iter()
        .chain(records)
        .collect()
}

/// Sixty collections, two a second.
static RECORDS: LazyLock<Vec<Record>> = LazyLock::new(|| {
    let probe = Probe::new("", "");
    let config = HeapConfig::new("main")
        .spaces()
        .sizes()
        .ages(Ageing::BirthStamps);
    let heap = probe.heap(config.over_allocation().subtypes().collects_on_request());
    let mut ids = CLASSES.map(|(name, ..)| heap.class(name));
    ids[2] = ids[1];
    let statuses = ["open", "paid"].map(|name| heap.subtype(ids[3], "status", name));
    let mut threads = ["worker-1", "worker-2"].map(|name| heap.mutator(name));
    threads[0].class_initialized(Duration::from_micros(850));

    let round = |round: u32| {
        for (at, (_, size, count, _)) in CLASSES.into_iter().enumerate() {
            for _ in 0..count {
                threads[at % 2].alloc_sized(ids[at], size, Space::New);
            }
        }
        let major = round % 6 == 5;
        let kind = if major { Kind::Major } else { Kind::Minor };
        let mut collection = threads[0].begin(kind, Trigger::Allocation, "nursery full");
        let mut marker = collection.marker();
        let mut used = 0;
        for (at, (_, size, count, lifetime)) in CLASSES.into_iter().enumerate() {
            for (age, index) in (0..lifetime.min(round + 1))
                .flat_map(|age| (0..count).map(move |index| (age, index)))
            {
                let object = Object::new(ids[at], size).born(round - age);
                used += size;
                match age {
                    ..7 => marker.live(object),
                    7 => marker.promoted(object),
                    _ => marker.live(object.in_space(Space::Old)),
                }
                if at == 3 {
                    marker.subtype(object, statuses[usize::from(index % 4 > 0)]);
                    marker.spare(object, u64::from(index % 3) * 24);
                }
            }
        }
        drop(marker);
        collection.set_pause(Duration::from_micros(if major {
            9000
        } else {
            1500 + u64::from(round % 4) * 400
        }));
        let new = Some(SpaceUsage::new(MIB, 8 * MIB));
        let limit = Some(64 * MIB);
        collection.finish(Usage {
            used: Some(used),
            free: Some(3 * MIB),
            pages: Some(40),
            new,
            limit,
            ..Usage::default()
        });
        let time_ns = 1_767_605_412_000_000_000 + u64::from(round) * 500_000_000;
        let process = Some(ProcessMemory {
            resident: 30 * MIB,
            limit: None,
        });
        Record {
            time_ns,
            process,
            ..heap.latest().unwrap()
        }
    };
    (0..60).map(round).collect()
});

/// Every measure, exact.
pub(super) fn exact() -> &'static [Message] {
    static STREAM: LazyLock<Vec<Message>> =
        LazyLock::new(|| stream(description(RECORDS[0].accuracy), RECORDS.clone()));
    &STREAM
}

fn change_classes(record: &mut Record, change: impl Fn(&mut Class)) {
    for class in &mut record.classes {
        change(Arc::make_mut(class));
    }
}

/// As a sampler with no census tells it: two ticks with allocation only, then collections.
pub(super) fn sampled() -> Vec<Message> {
    use Measure::{Allocated, OverAllocated, Spaces, Subtypes, Threads};
    let estimated = Accuracies::default().with(&Measure::ALL, Some(Accuracy::Estimated));
    let estimated = estimated.with(&[Spaces, OverAllocated, Subtypes, Threads], None);
    let records = RECORDS[..12].iter().cloned().map(|mut record| {
        (record.accuracy, record.partial, record.activity) = (estimated, true, None);
        if record.seq <= 2 {
            record.accuracy = Accuracies::default().with(&[Allocated], Some(Accuracy::Estimated));
            record.kind = Kind::Tick;
        }
        record.usage.used = record.usage.used.map(|used| used + 20 * MIB);
        record.offers = vec![Offer::new(Action::Census, Some(1_200_000_000))];
        change_classes(&mut record, |class| {
            class.keep(&estimated);
            let tallies = [
                &mut class.live,
                &mut class.before,
                &mut class.allocated,
                &mut class.freed,
            ];
            for tally in tallies.into_iter().flatten() {
                tally.error = Some(0.04);
            }
        });
        record
    });
    stream(description(estimated), records)
}

/// With sites, and with holders for the first class. One frame and one link are hostile.
pub(super) fn with_origins() -> Vec<Message> {
    let accuracy = RECORDS[0]
        .accuracy
        .with(&[Measure::Sites], Some(Accuracy::Estimated));
    let site = |frames: &[&str], live| Site {
        frames: frames.iter().map(|&frame| frame.into()).collect(),
        own_frame: Some(1),
        live,
    };
    let chain = |links: &[&str], objects| Chain {
        links: links.iter().map(|&link| link.into()).collect(),
        objects,
    };
    let records = RECORDS.iter().cloned().map(|mut record| {
        change_classes(&mut record, |class| {
            let part = |share| {
                class
                    .live
                    .map(|live| Tally::new(live.objects / share, live.bytes / share))
                    .unwrap_or_default()
            };
            let checkout = [
                "java.util.Arrays.copyOf(Arrays.java:3512)",
                "shop.Shop.checkout(Shop.java:20)",
                "shop.Api.post(Api.java:7)",
            ];
            class.sites = Some(vec![
                site(&checkout, part(2)),
                site(&["a", "b\x1b[2J"], part(10)),
            ]);
            let long = [
                "thread",
                "…",
                "a.Pool.workers",
                "java.util.HashMap.table",
                "java.util.HashMap$Node[]",
                "a.Session.\x07",
                "shop.Receipt",
            ];
            let chains = vec![
                chain(
                    &[
                        "static shop.Audit.log",
                        "java.util.ArrayDeque.elements",
                        "java.lang.Object[]",
                        "shop.Receipt",
                    ],
                    22_000,
                ),
                chain(&long, 2000),
            ];
            let holders = Holders {
                collections: 58,
                pause_ns: 90_000_000,
                objects: 24_000,
                partial: false,
                chains,
            };
            class.holders = (class.name == "shop.Receipt").then(|| holders.into());
        });
        let offers = [Action::StopSites, Action::Holders]
            .map(|action| Offer::new(action, Some(100_000_000)));
        Record {
            accuracy,
            offers: offers.into(),
            ..record
        }
    });
    stream(description(accuracy), records)
}

pub(super) fn hostile() -> Vec<Message> {
    let evil = "evil\x1b[2J\n";
    let records = RECORDS.iter().cloned().map(|mut record| {
        change_classes(&mut record, |class| match class.id {
            1 => class.name = format!("\x1b]0;{evil}"),
            4 => class.name = "店.注文".into(),
            5 => class.name = evil.into(),
            _ => {}
        });
        record.threads[0].name = "thread\x07".into();
        Record {
            cause: Some(evil.into()),
            notes: vec![evil.replace("evil", "note")],
            ..record
        }
    });
    let target = Description {
        program: "\x1bc".into(),
        runtime: "\u{9b}2J".into(),
        ..description(RECORDS[0].accuracy)
    };
    stream(target, records)
}

/// Numbers that no real target sends, and a clock that jumps about.
pub(super) fn extreme() -> Vec<Message> {
    let mut random = fastrand::Rng::with_seed(1);
    let records = RECORDS.iter().cloned().map(|mut record| {
        let [a, b, time_ns] = [(); 3].map(|()| [0, 1, u64::MAX, random.u64(..)][random.usize(..4)]);
        let error = Some([f32::NAN, f32::INFINITY, -1.0][random.usize(..3)]);
        change_classes(&mut record, |class| {
            let tally = Some(Tally {
                objects: a,
                bytes: b,
                error,
            });
            (class.live, class.allocated, class.sizes, class.survival) =
                (tally, tally, Some([a; 16]), Some([b; 8]));
            class.generations = Some(a as u32);
        });
        record.usage = Usage {
            used: Some(a),
            dead: Some(b),
            limit: Some(b),
            capacity: Some(b),
            ..Usage::default()
        };
        record.class_init = Some(ClassInit {
            count: a,
            time_ns: b,
        });
        let process = Some(ProcessMemory {
            resident: b,
            limit: Some(a),
        });
        Record {
            time_ns,
            pause_ns: Some(b),
            collections: a,
            process,
            partial: true,
            activity: record.activity.filter(|_| a > 1),
            ..record
        }
    });
    stream(
        Description {
            size_limits: vec![u64::MAX],
            ..description(RECORDS[0].accuracy)
        },
        records,
    )
}
