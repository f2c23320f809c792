//! The major collection's first half: marks the whole heap on two threads, then sweeps the old space.

use super::memory::{Flag, NULL, Ref};
use super::old_space::OldSpace;
use super::vm::{ROOTS, Vm};
use crate::probe::{Collection, Marker, Space};
use crate::support::lock;

const MARKERS: usize = 2;

pub(super) fn mark_and_sweep(vm: &Vm, old: &mut OldSpace, collection: &Collection) {
    std::thread::scope(|scope| {
        for share in 0..MARKERS {
            let roots = ROOTS
                .skip(share)
                .step_by(MARKERS)
                .map(|root| vm.memory.load(root) as Ref);
            scope.spawn(move || mark(vm, roots.collect(), collection.marker()));
        }
    });
    // A dead old object must not keep young ones alive through the evacuation that follows.
    lock(&vm.remembered).retain(|&object| vm.memory.header(object).has(Flag::Marked));
    let mut sweeper = collection.marker();
    old.sweep(&vm.memory, |object| sweeper.dead(vm.describe(object)));
}

fn mark(vm: &Vm, mut stack: Vec<Ref>, mut marker: Marker) {
    while let Some(object) = stack.pop() {
        if object == NULL || !vm.memory.raise(object, Flag::Marked) {
            continue;
        }
        // Young survivors are reported when they are copied.
        if vm.space_of(object) == Space::Old {
            marker.live(vm.describe(object));
            vm.inspect(object, &mut marker);
        }
        stack.extend(
            vm.memory
                .slots(object)
                .map(|slot| vm.memory.load(slot) as Ref),
        );
    }
}
