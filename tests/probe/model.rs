//! Every way of reporting, against a plain list of objects.

use std::collections::BTreeSet;

use heaptop::model::{Class, Kind, Tally, Usage};
use heaptop::probe::{
    Ageing, ClassId, Heap, HeapConfig, Mutator, Object, Probe, Reporting, Space, Trigger,
};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const FIXED_SIZE: u64 = 40;

#[derive(Clone, Copy)]
struct Item {
    class: usize,
    size: u64,
    space: Space,
    born: u32,
    survived: u32,
}

/// Objects and bytes.
type Pair = (u64, u64);

#[derive(Default)]
struct Truth {
    allocated: Pair,
    promoted: Pair,
    before: Pair,
    survival: [u64; 8],
    dead_sizes: [u64; 16],
}

struct World {
    heap: Heap,
    threads: Vec<Mutator>,
    ageing: Option<Ageing>,
    /// The first has a fixed size.
    classes: Vec<(ClassId, Truth)>,
    items: Vec<Item>,
    random: fastrand::Rng,
}

fn bucket(size: u64) -> usize {
    (0..15).find(|bucket| size <= 32 << bucket).unwrap_or(15)
}

fn sum<'a>(items: impl Iterator<Item = &'a Item>) -> Pair {
    items.fold((0, 0), |(objects, bytes), item| {
        (objects + 1, bytes + item.size)
    })
}

fn pair(tally: Option<Tally>) -> Pair {
    tally.map(|tally| (tally.objects, tally.bytes)).unwrap()
}

impl World {
    fn object(&self, item: Item) -> Object {
        let object = Object::new(self.classes[item.class].0, item.size).in_space(item.space);
        match self.ageing {
            Some(Ageing::BirthStamps) => object.born(item.born),
            Some(_) => object.survived(item.survived.min(7)),
            None => object,
        }
    }

    fn any_size(&mut self) -> u64 {
        let bits = self.random.u32(3..22);
        self.random.u64(..1 << bits)
    }

    fn allocate(&mut self) -> Item {
        if self.random.u8(..40) == 0 {
            let id = self.heap.class(&format!("class {}", self.classes.len()));
            self.classes.push((id, Truth::default()));
        }
        let class = self.random.usize(..self.classes.len());
        let size = if class == 0 {
            FIXED_SIZE
        } else {
            self.any_size()
        };
        let space = if self.random.u8(..8) == 0 {
            Space::Old
        } else {
            Space::New
        };
        let (id, truth) = &mut self.classes[class];
        let thread = &mut self.threads[self.random.usize(..2)];
        match (class, space) {
            (0, Space::New) => thread.alloc(*id),
            _ => thread.alloc_sized(*id, size, space),
        }
        truth.allocated = (truth.allocated.0 + 1, truth.allocated.1 + size);
        Item {
            class,
            size,
            space,
            born: self.heap.birth_stamp(),
            survived: 0,
        }
    }

    fn bury(&mut self, item: Item) {
        let truth = &mut self.classes[item.class].1;
        truth.dead_sizes[bucket(item.size)] += 1;
        if item.survived < 7 {
            truth.survival[item.survived as usize] += 1;
        }
    }

    fn free(&mut self, item: Item) {
        let object = self.object(item);
        self.threads[self.random.usize(..2)].free(object);
        self.bury(item);
    }

    fn mutate(&mut self) {
        let victim = self.random.usize(..self.items.len().max(1));
        match (self.random.u8(..12), self.items.get(victim).copied()) {
            (0, Some(item)) => {
                self.items.swap_remove(victim);
                self.free(item);
            }
            (1, Some(item)) if item.class > 0 => {
                let object = self.object(item);
                let size = self.any_size();
                self.threads[0].resize(object, size);
                self.classes[item.class].1.allocated.1 += size.saturating_sub(item.size);
                self.items[victim].size = size;
            }
            (2, _) => self.threads[1] = self.heap.mutator("successor"),
            _ => {
                let item = self.allocate();
                self.items.push(item);
            }
        }
    }

    fn collect(&mut self, kind: Kind) {
        for (class, (_, truth)) in self.classes.iter_mut().enumerate() {
            truth.before = sum(self.items.iter().filter(|item| item.class == class));
            truth.dead_sizes = [0; 16];
        }
        let collection = self.threads[0].begin(kind, Trigger::Program, "test");
        let mut markers = [collection.marker(), collection.marker()];
        for mut item in std::mem::take(&mut self.items) {
            let object = self.object(item);
            let marker = &mut markers[self.random.usize(..2)];
            let tested = kind == Kind::Major || item.space == Space::New;
            match self.random.u8(..10) {
                _ if !tested => {}
                0 => {
                    marker.dead(object);
                    self.bury(item);
                    continue;
                }
                1 if item.space == Space::New => {
                    marker.promoted(object);
                    item.space = Space::Old;
                    let promoted = &mut self.classes[item.class].1.promoted;
                    *promoted = (promoted.0 + 1, promoted.1 + item.size);
                }
                _ => marker.live(object),
            }
            if tested || self.ageing == Some(Ageing::BirthStamps) {
                item.survived += 1;
                self.classes[item.class].1.survival[7] += u64::from(item.survived == 7);
            }
            self.items.push(item);
        }
        // A concurrent collector's threads go on allocating and freeing.
        for _ in 0..self.random.u8(..4) {
            let item = self.allocate();
            if self.ageing != Some(Ageing::Counted) && self.random.bool() {
                self.free(item)
            } else {
                self.items.push(item)
            }
        }
        drop(markers);
        collection.finish(Usage::default());
    }

    fn check(&self, told: &Class) {
        let class = self
            .classes
            .iter()
            .position(|(id, _)| id.to_raw() == told.id)
            .unwrap();
        let truth = &self.classes[class].1;
        let items = || self.items.iter().filter(|item| item.class == class);
        let mut sizes = [0; 16];
        let mut ages = [0; 8];
        let live = sum(items());
        for item in items() {
            sizes[bucket(item.size)] += 1;
            ages[item.survived.min(7) as usize] += 1;
        }
        assert_eq!(
            [pair(told.before), pair(told.live), pair(told.allocated)],
            [truth.before, live, truth.allocated]
        );
        assert_eq!(
            pair(told.freed),
            (truth.allocated.0 - live.0, truth.allocated.1 - live.1)
        );
        assert_eq!(
            (told.sizes, told.dead_sizes),
            (Some(sizes), Some(truth.dead_sizes))
        );
        let spaces = told.spaces.as_ref().unwrap();
        assert_eq!(
            pair(spaces.new.live),
            sum(items().filter(|item| item.space == Space::New))
        );
        assert_eq!(
            pair(spaces.old.live),
            sum(items().filter(|item| item.space == Space::Old))
        );
        assert_eq!(pair(spaces.promoted), truth.promoted);
        assert_eq!(told.survival, self.ageing.map(|_| truth.survival));
        assert_eq!(told.live_ages, self.ageing.map(|_| ages));
        let births = items().map(|item| item.born).collect::<BTreeSet<_>>().len() as u32;
        assert_eq!(
            told.generations,
            (self.ageing == Some(Ageing::BirthStamps)).then_some(births)
        );
    }
}

fn any_reporting() -> impl Strategy<Value = Reporting> {
    prop_oneof![Just(Reporting::Survivors), Just(Reporting::Deaths)]
}

proptest! {
    #![proptest_config(Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn every_measure_is_exact_however_the_collector_reports(
        seed: u64,
        new in any_reporting(),
        old in any_reporting(),
        ageing in prop_oneof![Just(None), Just(Some(Ageing::Counted)), Just(Some(Ageing::BirthStamps))],
    ) {
        let probe = Probe::new("model", "test");
        let config = HeapConfig::new("main").spaces().sizes().reporting(Space::New, new).reporting(Space::Old, old);
        let heap = probe.heap(ageing.into_iter().fold(config, HeapConfig::ages));
        let mut world = World {
            threads: vec![heap.mutator("first"), heap.mutator("second")],
            classes: vec![(heap.fixed_class("fixed", FIXED_SIZE), Truth::default())],
            heap,
            ageing,
            items: Vec::new(),
            random: fastrand::Rng::with_seed(seed),
        };
        for _ in 0..40 {
            // Quiet spells let classes come to rest, which the probe then skips.
            let steps = if world.random.bool() { world.random.u8(..60) } else { 0 };
            for _ in 0..steps { world.mutate(); }
            let kind = if world.random.u8(..4) == 0 { Kind::Major } else { Kind::Minor };
            world.collect(kind);

            let record = world.heap.latest().unwrap();
            assert_eq!(record.misuse, []);
            assert_eq!(record.classes.len(), world.classes.iter().filter(|entry| entry.1.allocated.0 > 0).count());
            for told in &record.classes { world.check(told); }
            let live = sum(world.items.iter()); let all = record.activity.unwrap();
            assert_eq!((all.allocated.objects - all.freed.objects, all.allocated.bytes - all.freed.bytes), live);
            assert_eq!(record.usage.live, Some(live.1));
        }
    }
}
