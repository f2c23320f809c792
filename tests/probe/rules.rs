//! Thread counters, the average, caps, and what happens when the rules are broken.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use heaptop::model::{Accuracy, Kind, Measure, Usage};
use heaptop::probe::{
    Ageing, ClassId, Counter, Heap, HeapConfig, Mutator, Object, Probe, Reporting, Scope, Space,
    Trigger,
};

fn collect(thread: &mut Mutator, kind: Kind, live: impl IntoIterator<Item = Object>) {
    let collection = thread.begin(kind, Trigger::Allocation, "test");
    let mut marker = collection.marker();
    for object in live {
        marker.live(object);
    }
    drop(marker);
    collection.finish(Usage::default());
}

fn misuse(heap: &Heap) -> Vec<String> {
    heap.latest()
        .unwrap()
        .misuse
        .iter()
        .map(|misuse| format!("{} x{}", misuse.what, misuse.count))
        .collect()
}

#[test]
fn each_counter_is_cleared_on_its_own_and_outlives_its_thread() {
    use Counter::*;
    let all = [
        AllocatedObjects,
        AllocatedBytes,
        FreedObjects,
        FreedBytes,
        CollectionsTriggered,
        ClassesInitialized,
        ClassInitNanos,
    ];
    let probe = Probe::new("", "");
    let heap = probe.heap(HeapConfig::new("main"));
    let class = heap.fixed_class("A", 10);
    let mut first = heap.mutator("first");
    let mut second = heap.mutator("second");
    let scopes = [
        Scope::Global,
        Scope::Thread(first.id()),
        Scope::Thread(second.id()),
    ];
    for _ in 0..3 {
        first.alloc(class);
    }
    first.class_initialized(Duration::from_nanos(500));
    second.alloc(class);
    collect(&mut first, Kind::Minor, [Object::new(class, 10)]);
    second.alloc(class);
    drop(second);

    let read = || scopes.map(|scope| all.map(|counter| heap.read(scope, counter)));
    let mut expected = [
        [5, 50, 3, 30, 1, 1, 500],
        [3, 30, 3, 30, 1, 1, 500],
        [2, 20, 0, 0, 0, 0, 0],
    ];
    for (scope, counter) in
        (0..scopes.len()).flat_map(|scope| (0..all.len()).map(move |call| (scope, call)))
    {
        assert_eq!(read(), expected);
        heap.clear(scopes[scope], all[counter]);
        expected[scope][counter] = 0;
    }
    first.alloc(class);
    assert_eq!(read().map(|counts| counts[1]), [10, 10, 0]);
    collect(&mut first, Kind::Minor, []);
    assert_eq!(
        heap.latest().unwrap().activity.unwrap().allocated.objects,
        6,
        "the stream is cumulative"
    );
}

#[test]
fn no_count_is_lost_while_threads_come_go_and_are_read() {
    let probe = Probe::new("", "");
    let heap = probe.heap(
        HeapConfig::new("main")
            .sizes()
            .reporting(Space::New, Reporting::Deaths),
    );
    let fixed = heap.fixed_class("A", 8);
    let sized = heap.class("B");
    let done = AtomicBool::new(false);
    let work = || {
        for _ in 0..100 {
            let mut thread = heap.mutator("brief");
            for _ in 0..2000 {
                thread.alloc(fixed);
                thread.alloc_sized(sized, 100, Space::New);
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut collector = heap.mutator("collector");
            while !done.load(Ordering::Relaxed) {
                collect(&mut collector, Kind::Minor, []);
                heap.read(Scope::Global, Counter::AllocatedBytes);
            }
        });
        for worker in [(); 3].map(|()| scope.spawn(work)) {
            worker.join().unwrap();
        }
        done.store(true, Ordering::Relaxed);
    });
    collect(&mut heap.mutator("last"), Kind::Major, []);
    let record = heap.latest().unwrap();
    let mut live: Vec<_> = record
        .classes
        .iter()
        .map(|class| (class.live.unwrap().objects, class.live.unwrap().bytes))
        .collect();
    live.sort_unstable();
    assert_eq!(live, [(600_000, 4_800_000), (600_000, 60_000_000)]);
    assert!(record.threads.len() <= 33, "exited threads are let go");
}

#[test]
fn the_average_counts_major_collections_only_and_absence_as_zero() {
    let probe = Probe::new("", "");
    let heap = probe.heap(HeapConfig::new("main"));
    let early = heap.fixed_class("Early", 100);
    let mut thread = heap.mutator("main");
    for _ in 0..6 {
        thread.alloc(early);
    }
    collect(&mut thread, Kind::Minor, [Object::new(early, 100); 6]);
    collect(&mut thread, Kind::Major, [Object::new(early, 100); 4]);
    let late = heap.fixed_class("Late\x1b[2J", 1000);
    for _ in 0..2 {
        thread.alloc(late);
    }
    collect(&mut thread, Kind::Major, [Object::new(late, 1000); 2]);

    let mut table = Vec::new();
    heap.write_average(&mut table).unwrap();
    let table = String::from_utf8(table).unwrap();
    let rows: Vec<Vec<&str>> = table
        .lines()
        .skip(2)
        .map(|line| line.split_whitespace().collect())
        .collect();
    assert_eq!(
        rows,
        [["1000", "1", r"Late\u{1b}[2J"], ["200", "2", "Early"]]
    );
}

#[test]
fn generations_stop_at_their_cap_and_come_back_down() {
    for reporting in [Reporting::Survivors, Reporting::Deaths] {
        let probe = Probe::new("", "");
        let config = HeapConfig::new("main")
            .spaces()
            .ages(Ageing::BirthStamps)
            .reporting(Space::Old, reporting);
        let heap = probe.heap(config);
        let class = heap.class("A");
        let mut thread = heap.mutator("main");
        let mut objects = Vec::new();
        let generations = || heap.latest().unwrap().classes[0].generations.unwrap();
        for count in 1..=1200 {
            thread.alloc_sized(class, 8, Space::Old);
            objects.push(
                Object::new(class, 8)
                    .in_space(Space::Old)
                    .born(heap.birth_stamp()),
            );
            collect(&mut thread, Kind::Minor, []);
            assert_eq!(generations(), count.min(1000));
        }
        let collection = thread.begin(Kind::Major, Trigger::Program, "");
        let mut marker = collection.marker();
        for &object in &objects[..900] {
            marker.dead(object);
        }
        for &object in &objects[900..] {
            marker.live(object);
        }
        drop(marker);
        collection.finish(Usage::default());
        assert_eq!((generations(), misuse(&heap)), (300, vec![]));
    }
}

#[test]
fn a_measure_that_was_not_chosen_is_absent() {
    let probe = Probe::new("", "");
    let heap = probe.heap(HeapConfig::new("main"));
    let mut thread = heap.mutator("main");
    thread.alloc(heap.fixed_class("A", 8));
    collect(&mut thread, Kind::Major, []);
    let record = heap.latest().unwrap();
    let class = &record.classes[0];
    assert_eq!(
        [Measure::Live, Measure::Survival].map(|measure| record.accuracy.of(measure)),
        [Some(Accuracy::Exact), None]
    );
    assert!(class.spaces.is_none() && class.sizes.is_none() && class.over_allocated.is_none());
    assert!(class.survival.is_none() && class.generations.is_none() && record.class_init.is_none());
}

#[test]
fn misuse_is_counted_and_the_books_still_balance() {
    let probe = Probe::new("", "");
    let heap = probe.heap(
        HeapConfig::new("main")
            .ages(Ageing::BirthStamps)
            .max_classes(2),
    );
    let class = heap.fixed_class("A", 8);
    let no_size = heap.class(&"x".repeat(1 << 20));
    let mut thread = heap.mutator("");
    assert_eq!(heap.class("one too many"), ClassId::default());
    thread.alloc_sized(ClassId::from_raw(u32::MAX), 16, Space::New);
    thread.alloc(no_size);
    thread.alloc(class);
    for _ in 0..3 {
        thread.free(Object::new(class, 8));
    }

    drop(thread.begin(Kind::Major, Trigger::Program, "dropped"));
    let overtaken = thread.begin(Kind::Major, Trigger::Program, "overtaken");
    let late_marker = overtaken.marker();
    collect(&mut thread, Kind::Tick, [Object::new(class, 8).born(1000)]);
    drop(late_marker);
    overtaken.finish(Usage::default());
    collect(&mut thread, Kind::Major, []);

    let expected = [
        "unknown class id x1",
        "too many classes x1",
        "allocation without a size x1",
        "name too long or not UTF-8 x1",
        "more freed than allocated x1",
        "more live than allocated x1",
        "birth stamp from the future x1",
        "collection never finished x2",
        "marker outlived its collection x1",
        "argument out of range x1",
    ];
    assert_eq!(misuse(&heap), expected);
    let record = heap.latest().unwrap();
    assert_eq!(
        Vec::from_iter(record.classes.iter().map(|class| class.name.len())),
        ["(unknown class)".len(), 1, 1024]
    );
    assert!(
        record
            .classes
            .iter()
            .all(|class| class.allocated == class.freed && class.live.unwrap().objects == 0)
    );
}

#[test]
fn no_sequence_of_calls_panics() {
    for seed in 0..50 {
        let probe = Probe::new("", "");
        let mut random = fastrand::Rng::with_seed(seed);
        let ageing = if seed % 2 == 0 {
            Ageing::BirthStamps
        } else {
            Ageing::Counted
        };
        let config = HeapConfig::new("main")
            .spaces()
            .sizes()
            .ages(ageing)
            .over_allocation()
            .subtypes();
        let heap = probe.heap(config.reporting(Space::Old, Reporting::Deaths));
        let mut thread = heap.mutator("");
        let mut collections = Vec::new();
        let mut markers = Vec::new();
        let mut subtype = Default::default();
        for _ in 0..2000 {
            let class = ClassId::from_raw(random.u32(..6));
            let size = random.u64(..) >> random.u32(..64);
            let space = if random.bool() {
                Space::New
            } else {
                Space::Old
            };
            let object = Object::new(class, size)
                .in_space(space)
                .born(random.u32(..) >> random.u32(..32));
            match (random.u8(..15), markers.last_mut()) {
                (0, _) => drop(heap.fixed_class("", size)),
                (1, _) => subtype = heap.subtype(class, "", ""),
                (2, _) => thread.alloc(class),
                (3, _) => thread.alloc_sized(class, size, space),
                (4, _) => thread.free(object),
                (5, _) => thread.resize(object, random.u64(..)),
                (6, _) => collections.push(thread.begin(
                    [Kind::Minor, Kind::Major][random.usize(..2)],
                    Trigger::Program,
                    "",
                )),
                (7, _) => markers.extend(collections.last().map(|collection| collection.marker())),
                (8, _) => drop(markers.pop()),
                (9, _) => collections
                    .pop()
                    .into_iter()
                    .for_each(|collection| collection.finish(Usage::default())),
                (10, Some(marker)) => marker.live(object),
                (11, Some(marker)) => marker.promoted(object),
                (12, Some(marker)) => marker.dead(object),
                (13, Some(marker)) => marker.spare(object, size),
                (_, Some(marker)) => marker.subtype(object, subtype),
                _ => {}
            }
        }
        // A panic on the probe's own thread would lose collections.
        let before = heap.birth_stamp();
        collect(&mut thread, Kind::Major, []);
        assert_eq!(heap.latest().unwrap().collections, u64::from(before) + 1);
    }
}

#[test]
fn one_thread_can_free_what_another_allocates_while_the_books_are_closed() {
    let probe = Probe::new("", "");
    let heap = probe.heap(HeapConfig::new("main").reporting(Space::New, Reporting::Deaths));
    // Each harvest of a thread takes a while, during which the others run.
    let class = Vec::from_iter((0..20_000).map(|_| heap.fixed_class("A", 8)))[19_999];
    let mut producer = heap.mutator("");
    let mut consumer = heap.mutator("");
    let mut collector = heap.mutator("");
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                producer.alloc(class);
                consumer.free(Object::new(class, 8));
            }
        });
        for _ in 0..500 {
            collect(&mut collector, Kind::Minor, []);
        }
        done.store(true, Ordering::Relaxed);
    });
    collect(&mut collector, Kind::Minor, []);
    assert_eq!(
        (misuse(&heap), heap.latest().unwrap().usage.live),
        (vec![], Some(0))
    );
}
