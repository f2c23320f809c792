//! A `WeakMap` holds a value only while something else holds its key.
//!
//! The first pass follows a value once it has reached the key. The second leaves out the values whose
//! keys were never reached, so it can follow the others from their map.

use rustc_hash::FxHashSet;

use crate::walk::{Address, FieldId, Reference};

#[derive(Default)]
pub(super) struct WeakMaps {
    /// These are the old keys that have not been reached, each with its old value.
    waiting: FxHashSet<(Address, Address)>,
}

impl WeakMaps {
    pub(super) fn postpone(&mut self, key: Address, value: Address) {
        self.waiting.insert((key, value));
    }

    pub(super) fn is_garbage(&self, key: Address, value: Address) -> bool {
        self.waiting.contains(&(key, value))
    }

    pub(super) fn values_of_reached_keys(
        &mut self,
        is_reached: impl Fn(Address) -> bool,
        field: FieldId,
    ) -> Vec<Reference> {
        let reference = |(_, target)| Reference {
            target,
            field,
            position: 0,
        };
        let reached = self.waiting.extract_if(|&(key, _)| is_reached(key));
        reached.map(reference).collect()
    }
}
