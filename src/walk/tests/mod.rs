//! Checks the engine against a naive oracle, and on the structures that programs are made of.

mod heap;

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use self::heap::Heap;
use super::{ClassRole, Failure, FieldRole, Strength, Walked, walk};

const STRENGTHS: [Strength; 3] = [Strength::Strong, Strength::Local(0), Strength::Soft];

fn walked(heap: &mut Heap) -> Walked {
    walk(heap, &mut |_| Ok(())).unwrap()
}

/// Makes a heap at random. The items share `class_count` classes.
fn random_heap(seed: u64, class_count: usize) -> Heap {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut heap = Heap::default();
    let count = random.usize(1..40);
    let young_share = random.f64();
    for index in 0..count {
        let class = heap.class(&(index % class_count).to_string(), ClassRole::Own);
        heap.add(class, 8 * random.u64(1..100), random.f64() < young_share);
    }
    let mut strength = || STRENGTHS[random.usize(..12).saturating_sub(9)];
    let fields = [(); 64].map(|()| heap.field("field", FieldRole::Own, strength()));
    for index in 1..count {
        // Most heaps are trees with a few more references.
        let from = random.usize(..index);
        let to = if random.u8(..8) == 0 {
            random.usize(..count)
        } else {
            index
        };
        heap.items[from]
            .references
            .push((fields[random.usize(..64)], to));
    }
    for _ in 0..random.usize(..count) {
        let reference = (fields[random.usize(..64)], random.usize(..count));
        heap.items[random.usize(..count)].references.push(reference);
    }
    for target in [0, random.usize(..count), random.usize(..count)] {
        let root = heap.field("root", FieldRole::Root, STRENGTHS[random.usize(..2)]);
        heap.roots.push((root, target));
    }
    heap.samples = vec![random.usize(..count)];
    heap.collections = (0..random.usize(..5)).map(|_| random.u32(..60)).collect();
    heap.only_pauses = random.u8(..4) == 0;
    heap
}

/// Returns the items that the references which `holds` accepts lead to. `holds` gets the item that
/// has the reference, or `None` for a root, then the strength and the target.
fn reachable(
    heap: &Heap,
    holds: impl Fn(Option<usize>, Strength, usize) -> bool,
) -> BTreeSet<usize> {
    let mut reached = BTreeSet::new();
    let mut stack = vec![None];
    while let Some(from) = stack.pop() {
        let references = from.map_or(&heap.roots, |index: usize| &heap.items[index].references);
        for &(field, target) in references {
            if holds(from, heap.names.field(field).strength, target) && reached.insert(target) {
                stack.push(Some(target));
            }
        }
    }
    reached
}

/// Returns the bytes that would be freed without `item`, by searching the heap without it.
fn retained_by_oracle(heap: &Heap, item: usize) -> u64 {
    let by_strength = STRENGTHS.map(|most| reachable(heap, |_, strength, _| strength <= most));
    let strength_of = |item| {
        STRENGTHS[by_strength
            .iter()
            .position(|set| set.contains(&item))
            .unwrap()]
    };
    let left = reachable(heap, |from, strength, target| {
        let chain = from.map_or(Strength::Strong, strength_of).max(strength);
        target != item && chain == strength_of(target)
    });
    by_strength[2]
        .difference(&left)
        .map(|&index| heap.items[index].bytes)
        .sum()
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn retained_sizes_are_those_of_a_naive_search_while_objects_move(seed: u64) {
        let mut heap = random_heap(seed, usize::MAX);
        let walked = walked(&mut heap);
        let holders = &walked.walk.holders;
        let live = reachable(&heap, |_, _, _| true);
        prop_assert_eq!(holders.len(), live.len());
        for holder in holders {
            let item = holder.class.parse().unwrap();
            prop_assert_eq!(holder.retained.bytes, retained_by_oracle(&heap, item), "item {}", item);
        }
        let sampled = walked.holder_of_sample[0].map(|at| holders[at as usize].class.parse().unwrap());
        prop_assert_eq!(sampled, live.get(&heap.samples[0]).copied());
    }

    #[test]
    fn folding_neither_loses_an_object_nor_counts_one_twice(seed: u64) {
        let mut heap = random_heap(seed, 3);
        let walked = walked(&mut heap);
        let live = reachable(&heap, |_, _, _| true);
        for row in &walked.classes {
            let items = live.iter().filter(|&&index| (index % 3).to_string() == row.name);
            prop_assert_eq!(row.live.objects, items.count() as u64);
        }
        let bytes: u64 = live.iter().map(|&index| heap.items[index].bytes).sum();
        let top_level = walked.walk.holders.iter().filter(|holder| holder.parent.is_none());
        let in_holders: u64 = top_level.clone().map(|holder| holder.retained.bytes).sum();
        prop_assert_eq!(walked.walk.reachable.bytes, bytes);
        prop_assert!(in_holders.abs_diff(bytes) <= top_level.count() as u64);
    }

    #[test]
    fn a_walk_that_loses_track_of_old_objects_gives_no_part_of_the_heap(seed: u64) {
        let mut heap = random_heap(seed, usize::MAX);
        heap.forgets_moves = true;
        let live = reachable(&heap, |_, _, _| true).len();
        match walk(&mut heap, &mut |_| Ok(())) {
            Ok(walked) => prop_assert_eq!(walked.classes.len(), live),
            Err(failure) => prop_assert!(matches!(failure, Failure::Disturbed(_))),
        }
    }
}

/// Returns each holder as its depth, link, class, instances and retained bytes.
fn outline(walked: &Walked) -> Vec<String> {
    let holders = &walked.walk.holders;
    let depth = |at: usize| {
        std::iter::successors(holders[at].parent, |&up| holders[up as usize].parent).count()
    };
    let line = |(at, holder): (usize, &crate::model::Holder)| {
        let shared = if holder.is_shared { " shared" } else { "" };
        let name = format!("{}: {}{shared}", holder.link, holder.class);
        format!(
            "{} {name} ×{} {}",
            depth(at),
            holder.instances,
            holder.retained.bytes
        )
    };
    holders.iter().enumerate().map(line).collect()
}

#[test]
fn a_linked_map_is_one_holder_with_its_values_under_it() {
    let mut heap = Heap::default();
    let map = heap.class("Map", ClassRole::BuiltIn);
    let table = heap.class("Entry[]", ClassRole::BuiltIn);
    let entry = heap.class("Entry", ClassRole::Part);
    let order = heap.class("Order", ClassRole::Own);
    let shop = heap.class("Shop", ClassRole::Own);
    let [orders, link, value] =
        ["orders", "link", "value"].map(|name| heap.field(name, FieldRole::Own, Strength::Strong));
    let inner = heap.field("table", FieldRole::Inner, Strength::Strong);
    let root = heap.field("static SHOP", FieldRole::Root, Strength::Strong);
    let local = heap.field("local", FieldRole::Root, Strength::Local(0));
    let [shop, map, table] = [shop, map, table].map(|class| heap.add(class, 8, false));
    heap.items[shop].references.push((orders, map));
    heap.items[map].references.push((inner, table));
    let mut previous = map;
    for number in 0..20_000 {
        let entry = heap.add(entry, 32, number % 7 == 0);
        let order = heap.add(order, 100, number % 5 == 0);
        heap.items[entry].references = vec![(value, order), (link, previous)];
        heap.items[previous].references.push((link, entry));
        heap.items[table].references.push((link, entry));
        previous = entry;
    }
    heap.roots = vec![(root, shop), (local, previous), (local, table)];
    heap.collections = vec![35_000, 30_000];
    let expected = [
        "0 static SHOP: Shop ×1 2640024",
        "1 orders: Map ×1 2640016",
        "2 value: Order ×20000 2000000",
    ];
    assert_eq!(outline(&walked(&mut heap)), expected);
    assert!(heap.collections.is_empty());
}

#[test]
fn a_long_list_that_two_roots_share_is_one_holder_of_its_own() {
    let mut heap = Heap::default();
    let node = heap.class("Node", ClassRole::Own);
    let owner = heap.class("Owner", ClassRole::Own);
    let [next, head] =
        ["next", "head"].map(|name| heap.field(name, FieldRole::Own, Strength::Strong));
    let first = heap.add(node, 16, false);
    for previous in first..first + 49_999 {
        let node = heap.add(node, 16, false);
        heap.items[previous].references.push((next, node));
    }
    for (name, bytes) in [("a", 16), ("b", 8)] {
        let root = heap.field(name, FieldRole::Root, Strength::Strong);
        let owner = heap.add(owner, bytes, false);
        heap.items[owner].references.push((head, first));
        heap.roots.push((root, owner));
    }
    let walked = walked(&mut heap);
    let expected = [
        "0 head: Node shared ×50000 800000",
        "0 a: Owner ×1 16",
        "0 b: Owner ×1 8",
    ];
    assert_eq!(outline(&walked), expected);
    assert_eq!(walked.walk.holders[0].reached_by[1..], ["head"]);
}

#[test]
fn a_walk_ends_as_soon_as_it_may_not_go_on() {
    let refusal = Failure::Refused("no memory".into());
    let outcome = walk(&mut random_heap(1, 3), &mut |_| Err(refusal.clone()));
    assert_eq!(outcome.err(), Some(refusal));
}
