//! Empties the nursery by copying out what is reachable. It never looks at a dead object.

use std::ops::Range;

use super::memory::{Flag, Ref};
use super::old_space::OldSpace;
use super::vm::{Nursery, ROOTS, Vm};
use crate::probe::{Marker, Space};
use crate::support::lock;

struct Evacuation<'a> {
    vm: &'a Vm,
    old: &'a mut OldSpace,
    marker: Marker,
    from: Range<u32>,
    top: u32,
    collections: u32,
    /// The references in these objects are yet to be updated.
    unscanned: Vec<Ref>,
}

pub(super) fn evacuate(vm: &Vm, nursery: &mut Nursery, old: &mut OldSpace, marker: Marker) {
    nursery.halves.swap(0, 1);
    let [to, from] = nursery.halves.clone();
    let mut remembered = lock(&vm.remembered);
    let unscanned = std::mem::take(&mut *remembered);
    for &object in &unscanned {
        vm.memory.lower(object, Flag::Remembered);
    }
    let collections = nursery.collections;
    let mut run = Evacuation {
        vm,
        old,
        marker,
        from,
        top: to.start,
        collections,
        unscanned,
    };

    run.update(ROOTS);
    while let Some(object) = run.unscanned.pop() {
        let holds_young = run.update(vm.memory.slots(object));
        if holds_young && vm.space_of(object) == Space::Old {
            vm.memory.raise(object, Flag::Remembered);
            remembered.push(object);
        }
    }
    *nursery.top.get_mut() = run.top;
}

impl Evacuation<'_> {
    /// Moves what `slots` point at. Returns whether any of that is still in the nursery.
    fn update(&mut self, slots: Range<u32>) -> bool {
        let mut holds_young = false;
        for slot in slots {
            let object = self.vm.memory.load(slot) as Ref;
            if self.from.contains(&object) {
                let moved = self.relocate(object);
                self.vm.memory.store(slot, moved.into());
                holds_young |= self.vm.space_of(moved) == Space::New;
            }
        }
        holds_young
    }

    fn relocate(&mut self, object: Ref) -> Ref {
        let vm = self.vm;
        let header = self.vm.memory.header(object);
        if header.has(Flag::Forwarded) {
            return vm.memory.load(object + 1) as Ref;
        }
        let survived = self.collections.wrapping_sub(vm.memory.birth_stamp(object));
        // With the old space full it stays young: the other half has room for everything.
        let ripe = survived >= vm.config.tenure_age;
        let moved = match ripe
            .then(|| self.old.allocate(&vm.memory, header.words()))
            .flatten()
        {
            Some(place) => {
                self.marker.promoted(vm.describe(object));
                place
            }
            None => {
                self.marker.live(vm.describe(object));
                self.top += header.words();
                self.top - header.words()
            }
        };
        vm.memory.relocate(object, moved);
        vm.inspect(moved, &mut self.marker);
        self.unscanned.push(moved);
        moved
    }
}
