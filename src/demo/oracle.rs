//! Runs random programs on the built-in runtime, and after every collection compares what the probe
//! says with a walk of the heap that shares none of its arithmetic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::class::{Class, Layout, SHAPES};
use super::memory::{Flag, HEADER_WORDS, NULL, Ref};
use super::thread::{Step, Thread};
use super::vm::{ROOTS, Vm, VmConfig};
use crate::model::{self, Kind, Record, Tally};
use crate::probe::{Probe, Reporting, Space, Trigger};
use crate::support::lock;

/// Describes one object, as the test saw it made or finds it in the heap.
#[derive(Clone, Debug)]
struct Seen {
    class: Class,
    size: u64,
    space: Space,
    born: u32,
    spare: u64,
    kinds: Vec<u64>,
}

fn see(vm: &Vm, object: Ref) -> Seen {
    let memory = &vm.memory;
    let header = vm.memory.header(object);
    let axes = (0..).zip(header.class().shape().axes);
    Seen {
        class: header.class(),
        size: header.bytes(),
        space: vm.space_of(object),
        born: memory.birth_stamp(object),
        spare: memory.spare(object),
        kinds: axes
            .map(|(axis, _)| memory.load(memory.data_at(object, axis)))
            .collect(),
    }
}

fn objects_in_heap(vm: &Vm) -> BTreeSet<Ref> {
    let nursery = vm.nursery.read().unwrap();
    let ranges = [
        nursery.halves[0].start..nursery.top.load(Relaxed),
        lock(&vm.old).filled(),
    ];
    let all = ranges.into_iter().flat_map(|range| vm.memory.walk(range));
    all.filter(|(_, header)| !header.has(Flag::Gap))
        .map(|(object, _)| object)
        .collect()
}

fn reachable(vm: &Vm) -> BTreeSet<Ref> {
    let mut found = BTreeSet::new();
    let mut slots = Vec::from_iter(ROOTS);
    while let Some(slot) = slots.pop() {
        let object = vm.memory.load(slot) as Ref;
        if object != NULL && found.insert(object) {
            slots.extend(vm.memory.slots(object));
        }
    }
    found
}

/// Holds the program's own account of what it has done since the last collection.
#[derive(Default)]
struct Deeds {
    made: Vec<Seen>,
    /// For each array that was cut down, this has its old state and its new size.
    trimmed: Vec<(Seen, u64)>,
}

fn act(vm: &Vm, step: &mut Step, random: &mut fastrand::Rng, roots: (u32, u32), deeds: &mut Deeds) {
    let root = random.u32(roots.0..roots.1);
    let holder = step.root(root);
    let shape = &SHAPES[random.usize(..SHAPES.len())];
    let object = match shape.layout {
        Layout::Fields { .. } => step.object(shape.class, &[]),
        _ => step.array(
            shape.class,
            if random.u8(..20) == 0 {
                600
            } else {
                random.u32(..70)
            },
        ),
    };
    if object == NULL {
        return;
    }
    let axes = (0..).zip(shape.axes);
    for (axis, (_, values)) in axes {
        step.set_data(object, axis, random.u64(..values.len() as u64))
    }
    let seen = see(vm, object);
    deeds.made.push(seen.clone());
    if !matches!(shape.layout, Layout::Fields { .. }) {
        let length = random.u32(..=vm.memory.header(object).words() - HEADER_WORDS);
        if random.bool() {
            step.set_length(object, length);
        } else {
            step.trim(object, length);
            deeds.trimmed.push((seen, vm.memory.header(object).bytes()));
        }
    }
    let slots = |of: Ref| {
        if of == NULL {
            0
        } else {
            vm.memory.slots(of).len() as u32
        }
    };
    match random.u8(..10) {
        0 => step.set_root(root, object),
        1..=3 if slots(holder) > 0 => step.set(holder, random.u32(..slots(holder)), object),
        4..=5 if slots(object) > 0 => {
            step.set(object, random.u32(..slots(object)), holder);
            step.set_root(root, object);
        }
        _ => {}
    }
}

#[derive(Default)]
struct Truth {
    allocated: [Tally; 2],
    promoted: Tally,
    survival: [u64; 8],
}

fn tally<'a>(objects: impl IntoIterator<Item = &'a Seen>) -> Tally {
    objects
        .into_iter()
        .fold(Tally::default(), |sum, seen| sum + Tally::new(1, seen.size))
}

fn histogram(sizes: impl IntoIterator<Item = u64>) -> [u64; 16] {
    let mut buckets = [0; 16];
    for size in sizes {
        buckets[(0..15).find(|b| size <= 32 << b).unwrap_or(15)] += 1;
    }
    buckets
}

/// `before` is the heap as the collection found it, and `after` as it left it.
fn check_class(class: &model::Class, truth: &mut Truth, before: &[Seen], after: &[Seen], n: u32) {
    let within = |objects: &[Seen], space| tally(objects.iter().filter(|seen| seen.space == space));
    let count_born =
        |objects: &[Seen], stamp| objects.iter().filter(|o| o.born == stamp).count() as u64;
    for age in 0..7.min(n) {
        let stamp = n - 1 - age;
        truth.survival[age as usize] += count_born(before, stamp) - count_born(after, stamp);
    }
    truth.survival[7] += n.checked_sub(7).map_or(0, |stamp| count_born(after, stamp));
    let mut ages = [0; 8];
    for seen in after {
        ages[(n - seen.born).min(7) as usize] += 1;
    }
    let sizes = histogram(after.iter().map(|seen| seen.size));
    let sizes_before = histogram(before.iter().map(|seen| seen.size));
    let allocated = truth.allocated[0] + truth.allocated[1];

    assert_eq!(class.before, Some(tally(before)));
    assert_eq!(class.live, Some(tally(after)));
    assert_eq!(class.allocated, Some(allocated));
    assert_eq!(class.freed, Some(allocated.since(tally(after))));
    assert_eq!(class.sizes, Some(sizes));
    assert_eq!(
        class.dead_sizes,
        Some(std::array::from_fn(|b| sizes_before[b] - sizes[b]))
    );
    assert_eq!(class.survival, Some(truth.survival));
    assert_eq!(class.live_ages, Some(ages));
    let generations = after
        .iter()
        .map(|seen| seen.born)
        .collect::<BTreeSet<_>>()
        .len();
    assert_eq!(class.generations, Some(generations as u32));
    assert_eq!(
        truth.survival.iter().chain(&ages[..7]).sum::<u64>(),
        allocated.objects
    );

    let spaces = class.spaces.as_ref().unwrap();
    assert_eq!(spaces.promoted, Some(truth.promoted));
    let entered = [
        truth.allocated[0].since(truth.promoted),
        truth.allocated[1] + truth.promoted,
    ];
    for (space, told) in [(Space::New, &spaces.new), (Space::Old, &spaces.old)] {
        assert_eq!(told.before, Some(within(before, space)));
        assert_eq!(told.live, Some(within(after, space)));
        assert_eq!(told.allocated, Some(truth.allocated[space as usize]));
        assert_eq!(
            told.freed,
            Some(entered[space as usize].since(within(after, space)))
        );
    }
}

/// Spare capacity and sub-types are known of the objects that a marker has looked at.
fn check_sightings(class: &model::Class, of: Class, seen: &[Seen]) {
    let over = class.over_allocated.as_ref().unwrap();
    let spare = || {
        seen.iter()
            .map(|seen| seen.spare)
            .filter(|&spare| spare > 0)
    };
    assert_eq!(
        (over.bytes, over.sizes),
        (spare().sum(), Some(histogram(spare())))
    );
    let mut subtypes = class.subtypes.iter().flatten();
    for (axis, (axis_name, values)) in of.shape().axes.iter().enumerate() {
        for (value, name) in (0..).zip(*values) {
            let told = subtypes.next().unwrap();
            assert_eq!(
                (told.axis.as_str(), told.name.as_str()),
                (*axis_name, *name)
            );
            assert_eq!(
                told.live,
                tally(seen.iter().filter(|seen| seen.kinds[axis] == value))
            );
        }
    }
}

fn check_totals(record: &Record, before: &[Seen], after: &[Seen]) {
    assert_eq!(record.misuse, []);
    assert_eq!(record.usage.live, Some(tally(after).bytes));
    assert_eq!(record.usage.used, record.usage.live);
    assert_eq!(
        record.usage.dead,
        Some(tally(before).bytes - tally(after).bytes)
    );
    let activity = record.activity.unwrap();
    assert_eq!(activity.allocated.since(activity.freed), tally(after));
}

fn run(seed: u64, old_reports: Reporting, tenure_age: u32, old_bytes: u32) {
    let probe = Probe::new("oracle", "test");
    let config = VmConfig {
        semispace_bytes: 1 << 20,
        old_bytes,
        tenure_age,
        minors_per_major: 0,
        old_reports,
    };
    let vm = Vm::new(&probe, config).unwrap();
    let mut random = fastrand::Rng::with_seed(seed);
    let mut main = Thread::new(&vm, "main");
    let mut truths: BTreeMap<Class, Truth> = BTreeMap::new();
    let (mut heap, mut sighted_old): (Vec<Seen>, Vec<Seen>) = Default::default();

    for number in 1..=30 {
        // Threads come and go, and never fill the nursery.
        let deeds: Vec<Deeds> = std::thread::scope(|scope| {
            let workers = [(0, 16), (16, 32)].map(|roots| {
                let vm = &vm;
                let mut random = random.fork();
                scope.spawn(move || {
                    let mut thread = Thread::new(vm, "worker");
                    let mut deeds = Deeds::default();
                    for _ in 0..random.u32(..120) {
                        thread.step(|step| act(vm, step, &mut random, roots, &mut deeds));
                    }
                    deeds
                })
            });
            workers.map(|worker| worker.join().unwrap()).into()
        });
        for Deeds { made, trimmed } in deeds {
            for seen in &made {
                truths.entry(seen.class).or_default().allocated[seen.space as usize] +=
                    tally([seen]);
            }
            let first_new = heap.len();
            heap.extend(made);
            for (was, size) in trimmed {
                let same = |seen: &&mut Seen| {
                    (seen.class, seen.size, seen.space) == (was.class, was.size, was.space)
                };
                heap[first_new..].iter_mut().find(same).unwrap().size = size;
            }
        }

        let kind = if random.u8(..4) == 0 {
            Kind::Major
        } else {
            Kind::Minor
        };
        let stays_old: BTreeSet<Ref> = match kind {
            Kind::Major => reachable(&vm),
            _ => vm
                .memory
                .walk(lock(&vm.old).filled())
                .filter(|(_, h)| !h.has(Flag::Gap))
                .map(|(at, _)| at)
                .collect(),
        };
        main.collect(kind, Trigger::Program, "test");
        let objects = objects_in_heap(&vm);
        if kind == Kind::Major {
            assert_eq!(objects, reachable(&vm), "the collector is precise");
            sighted_old.clear();
        }
        for &object in objects
            .iter()
            .filter(|&&object| vm.space_of(object) == Space::Old)
        {
            let seen = see(&vm, object);
            let promoted = !stays_old.contains(&object);
            if promoted {
                truths.entry(seen.class).or_default().promoted += tally([&seen]);
            }
            if promoted || kind == Kind::Major {
                sighted_old.push(seen);
            }
        }

        let after: Vec<Seen> = objects.iter().map(|&object| see(&vm, object)).collect();
        let young = after.iter().filter(|seen| seen.space == Space::New);
        let sighted: Vec<Seen> = young.chain(&sighted_old).cloned().collect();
        let record = vm.stats.latest().unwrap();
        assert_eq!((record.kind, record.classes.len()), (kind, truths.len()));
        for (&class, truth) in &mut truths {
            let of =
                |all: &[Seen]| Vec::from_iter(all.iter().filter(|o| o.class == class).cloned());
            let told = record
                .classes
                .iter()
                .find(|told| told.name == class.shape().name)
                .unwrap();
            check_class(told, truth, &of(&heap), &of(&after), number);
            check_sightings(told, class, &of(&sighted));
        }
        check_totals(&record, &heap, &after);
        heap = after;
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn the_probe_agrees_with_a_walk_of_the_heap(
        seed: u64,
        old_reports in prop_oneof![Just(Reporting::Deaths), Just(Reporting::Survivors)],
        tenure_age in 0..10u32,
        // The small one overflows, so that promotions and large arrays fail.
        old_bytes in prop_oneof![Just(32u32 << 10), Just(4 << 20)],
    ) {
        run(seed, old_reports, tenure_age, old_bytes);
    }
}
