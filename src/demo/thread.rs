//! A thread of the program: its safepoints, its allocator and its write barrier.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLockWriteGuard};

use super::class::{Class, Layout};
use super::memory::{Flag, HEADER_WORDS, Header, NULL, Ref, WORD};
use super::vm::{Nursery, ROOTS, Vm};
use crate::model::Kind;
use crate::probe::{Mutator, Space, Trigger};
use crate::support::lock;

/// Larger arrays go straight to the old space.
const LARGE_WORDS: u32 = 4096 / WORD;
/// The most that one step may take from the nursery.
const STEP_WORDS: u32 = 16 * 1024 / WORD;
const BUFFER_WORDS: u32 = 16 * STEP_WORDS;

pub(super) struct Thread<'vm> {
    vm: &'vm Vm,
    pub stats: Mutator,
    buffer: Range<u32>,
    /// The nursery's count of collections when the buffer was taken, which is the birth stamp.
    /// Tenuring goes by it, so it must not come from a probe that may be switched off.
    buffer_of: u32,
}

/// A thread works through this between two safepoints, when no object moves.
pub(super) struct Step<'a, 'vm>(&'a mut Thread<'vm>);

impl<'vm> Thread<'vm> {
    pub(super) fn new(vm: &'vm Vm, name: &str) -> Self {
        Self {
            vm,
            stats: vm.stats.mutator(name),
            buffer: 0..0,
            buffer_of: 0,
        }
    }

    /// Passes a safepoint, and then runs `work`. A [`Ref`] is valid for that step only. What must
    /// last longer is kept in a root.
    pub(super) fn step<T>(&mut self, work: impl FnOnce(&mut Step) -> T) -> T {
        let vm = self.vm;
        if vm.stats.take_collection_request() {
            self.collect(Kind::Major, Trigger::Monitor, "asked for by heaptop");
        }
        loop {
            let nursery = vm.nursery.read().unwrap_or_else(PoisonError::into_inner);
            if self.make_room(&nursery) {
                return work(&mut Step(self));
            }
            let seen = nursery.collections;
            drop(nursery);
            let mut nursery = self.stop_the_world();
            // Another thread may have got there first.
            if nursery.collections == seen {
                let kind = vm.next_kind(&nursery);
                vm.collect(
                    &mut nursery,
                    &mut self.stats,
                    kind,
                    Trigger::Allocation,
                    "nursery full",
                );
            }
        }
    }

    pub(super) fn collect(&mut self, kind: Kind, trigger: Trigger, cause: &str) {
        self.vm.collect(
            &mut self.stop_the_world(),
            &mut self.stats,
            kind,
            trigger,
            cause,
        );
    }

    fn stop_the_world(&self) -> RwLockWriteGuard<'vm, Nursery> {
        self.vm
            .nursery
            .write()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn make_room(&mut self, nursery: &Nursery) -> bool {
        if self.buffer_of == nursery.collections && self.buffer.len() >= STEP_WORDS as usize {
            return true;
        }
        let words = BUFFER_WORDS.min(self.vm.config.semispace_bytes / WORD / 8);
        let advance = |top| Some(top + words).filter(|&end| end <= nursery.halves[0].end);
        let Ok(start) = nursery.top.fetch_update(Relaxed, Relaxed, advance) else {
            return false;
        };
        (self.buffer, self.buffer_of) = (start..start + words, nursery.collections);
        true
    }
}

impl Step<'_, '_> {
    /// Allocates an object of a class with fields, and sets the first fields to `refs`.
    pub(super) fn object(&mut self, class: Class, refs: &[Ref]) -> Ref {
        let Layout::Fields { refs: slots, data } = class.shape().layout else {
            unreachable!("{class:?} is an array")
        };
        let id = self.0.vm.class_id(class, &mut self.0.stats);
        let object = self.in_nursery(Header::new(class, id, HEADER_WORDS + slots + data));
        self.0.stats.alloc(id);
        for (field, &value) in (0..).zip(refs) {
            self.set(object, field, value);
        }
        object
    }

    /// Allocates an array of `length` words. Returns null if the array is large and the old space
    /// has no room for it.
    pub(super) fn array(&mut self, class: Class, length: u32) -> Ref {
        let vm = self.0.vm;
        let words = HEADER_WORDS + length;
        let id = vm.class_id(class, &mut self.0.stats);
        let header = Header::new(class, id, words);
        let array = if words <= LARGE_WORDS {
            self.in_nursery(header)
        } else {
            let Some(array) = lock(&vm.old).allocate(&vm.memory, words) else {
                return NULL;
            };
            vm.memory.create(array, header, self.0.buffer_of);
            array
        };
        self.0
            .stats
            .alloc_sized(id, (words * WORD).into(), vm.space_of(array));
        array
    }

    fn in_nursery(&mut self, header: Header) -> Ref {
        let vm = self.0.vm;
        let object = self.0.buffer.start;
        self.0.buffer.start += header.words();
        assert!(
            self.0.buffer.start <= self.0.buffer.end,
            "a step took more than its share"
        );
        vm.memory.create(object, header, self.0.buffer_of);
        object
    }

    /// Cuts an array down to `length` words, in place.
    pub(super) fn trim(&mut self, array: Ref, length: u32) {
        let vm = self.0.vm;
        let words = HEADER_WORDS + length;
        let before = vm.memory.header(array).words();
        self.0
            .stats
            .resize(vm.describe(array), (words * WORD).into());
        vm.memory.set_words(array, words);
        if vm.space_of(array) == Space::Old {
            vm.memory.make_gap(array + words..array + before);
            lock(&vm.old).used_words -= before - words;
        }
    }

    /// Says how many words of an array are in use.
    pub(super) fn set_length(&mut self, array: Ref, length: u32) {
        self.0.vm.memory.set_used(array, length * WORD);
    }

    pub(super) fn get(&self, object: Ref, field: u32) -> Ref {
        self.0.vm.memory.load(object + HEADER_WORDS + field) as Ref
    }

    pub(super) fn set(&mut self, object: Ref, field: u32, value: Ref) {
        let vm = self.0.vm;
        vm.memory.store(object + HEADER_WORDS + field, value.into());
        let old_to_new = vm.space_of(object) == Space::Old && vm.space_of(value) == Space::New;
        if old_to_new && value != NULL && vm.memory.raise(object, Flag::Remembered) {
            lock(&vm.remembered).push(object);
        }
    }

    pub(super) fn set_data(&mut self, object: Ref, field: u32, value: u64) {
        self.0
            .vm
            .memory
            .store(self.0.vm.memory.data_at(object, field), value);
    }

    pub(super) fn root(&self, root: u32) -> Ref {
        self.0.vm.memory.load(ROOTS.start + root) as Ref
    }

    pub(super) fn set_root(&mut self, root: u32, value: Ref) {
        self.0.vm.memory.store(ROOTS.start + root, value.into());
    }
}
