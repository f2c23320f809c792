//! What each call of the probe costs, beside the same loop without it: `cargo bench --bench probe`.

use std::hint::black_box;
use std::time::Instant;

use heaptop::model::{Kind, Usage};
use heaptop::probe::{Ageing, ClassId, Heap, HeapConfig, Object, Probe, Space, Trigger};

const CLASSES: usize = 200;
/// A loop's objects fit the first-level cache, as one that a collector has in hand does.
const OBJECTS: usize = 1024;
const CALLS: usize = 500_000;
/// Many short rounds, so that some escape the noise of a shared machine.
const ROUNDS: usize = 400;

#[derive(Clone, Copy)]
struct Item {
    class: ClassId,
    size: u32,
    born: u32,
}

fn heap(probe: &Probe) -> Heap {
    probe.heap(
        HeapConfig::new("bench")
            .spaces()
            .sizes()
            .ages(Ageing::BirthStamps),
    )
}

/// Nanoseconds for each item, in the fastest round.
fn time(items: &[Item], mut each: impl FnMut(Item)) -> f64 {
    let passes = CALLS / items.len();
    let mut round = || {
        let began = Instant::now();
        for _ in 0..passes {
            for &item in black_box(items).iter() {
                each(black_box(item));
            }
        }
        began.elapsed().as_nanos() as f64 / (passes * items.len()) as f64
    };
    (0..ROUNDS).map(|_| round()).fold(f64::MAX, f64::min)
}

fn calls(probe: &Probe) {
    let heap = heap(probe);
    let mut random = fastrand::Rng::with_seed(1);
    let classes: Vec<_> = (0..CLASSES)
        .map(|at| heap.fixed_class(&format!("class {at}"), 32))
        .collect();
    let mut thread = heap.mutator("main");
    for _ in 0..2000 {
        thread
            .begin(Kind::Minor, Trigger::Program, "")
            .finish(Usage::default());
    }
    let mut items = |classes: &[ClassId], births: std::ops::Range<u32>| -> Vec<Item> {
        let item = |_| Item {
            class: classes[random.usize(..classes.len())],
            size: 16 << random.u32(..6),
            born: random.u32(births.clone()),
        };
        (0..OBJECTS).map(item).collect()
    };
    let young = items(&classes, 1997..2001);
    let one_class = items(&classes[..1], 1997..2001);
    let old: Vec<Item> = (0..100).flat_map(|_| items(&classes, 0..500)).collect();
    let ancient = items(&classes, 0..2);

    let bare = time(&young, |_| {});
    println!("{:<44}{bare:6.2} ns", "the loop alone");
    let show = |name: &str, nanos: f64| println!("{name:<44}{nanos:6.2} ns  {:+.2}", nanos - bare);
    show(
        "alloc, 200 classes",
        time(&young, |item| thread.alloc(item.class)),
    );
    show(
        "alloc, one class",
        time(&one_class, |item| thread.alloc(item.class)),
    );
    show(
        "alloc_sized, 200 classes",
        time(&young, |item| {
            thread.alloc_sized(item.class, item.size.into(), Space::New)
        }),
    );
    show(
        "alloc_sized, one class",
        time(&one_class, |item| {
            thread.alloc_sized(item.class, item.size.into(), Space::New)
        }),
    );

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let slowest = std::thread::scope(|scope| {
        let work = || {
            let mut thread = heap.mutator("worker");
            time(&young, |item| thread.alloc(item.class))
        };
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .filter_map(|worker| worker.join().ok())
            .fold(0.0, f64::max)
    });
    show(
        &format!("alloc, on each of {cores} threads at once"),
        slowest,
    );

    let object = |item: Item| Object::new(item.class, item.size.into()).born(item.born);
    show("free", time(&young, |item| thread.free(object(item))));
    let collection = thread.begin(Kind::Major, Trigger::Program, "");
    for (name, items) in [
        ("live, young", &young),
        ("live, old, born at start-up", &ancient),
        ("live, old, born in 500 collections", &old),
    ] {
        let mut marker = collection.marker();
        show(name, time(items, |item| marker.live(object(item))));
    }
    collection.finish(Usage::default());
}

/// How long `begin`, handing in a marker and `finish` hold a collector, with every class active.
fn closing(probe: &Probe, threads: usize, sized: bool) {
    let heap = heap(probe);
    let classes: Vec<_> = (0..10_000)
        .map(|at| heap.fixed_class(&format!("class {at}"), 32))
        .collect();
    let mut threads: Vec<_> = (0..threads).map(|_| heap.mutator("worker")).collect();
    let mut held = Vec::new();
    let mut books = Vec::new();
    for _ in 0..200 {
        let born = heap.birth_stamp();
        for (thread, &class) in
            (0..threads.len()).flat_map(|at| classes.iter().map(move |class| (at, class)))
        {
            if sized {
                threads[thread].alloc_sized(class, 32, Space::New)
            } else {
                threads[thread].alloc(class)
            }
        }
        let began = Instant::now();
        let collection = threads[0].begin(Kind::Minor, Trigger::Allocation, "");
        let mut marker = collection.marker();
        let beginning = began.elapsed();
        for &class in classes.iter() {
            marker.live(Object::new(class, 32).born(born));
        }
        let ending = Instant::now();
        drop(marker);
        collection.finish(Usage::default());
        held.push(beginning + ending.elapsed());
        black_box(heap.latest());
        books.push(ending.elapsed());
    }
    held.sort_unstable();
    books.sort_unstable();
    let name = format!(
        "10,000 {} classes on {} thread(s)",
        if sized { "sized" } else { "fixed" },
        threads.len()
    );
    println!(
        "{name:<44}held {:.2?}, p95 {:.2?}; record ready after {:.1?}",
        held[100], held[190], books[100]
    );
}

fn main() {
    let probe = Probe::new("bench", "bench");
    calls(&probe);
    for (threads, sized) in [(1, false), (1, true), (4, false), (4, true)] {
        closing(&probe, threads, sized);
    }
}
