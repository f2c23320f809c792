//! Names a map for the constructor of its objects.

use rustc_hash::{FxHashMap, FxHashSet};

use super::peek::Peek;
use crate::layouts::v8::map::{
    CONSTRUCTOR_OR_PARENT, FLAGS, IS_OF_A_PROTOTYPE, MAX_ANCESTORS, PROTOTYPE,
};
use crate::layouts::v8::{ANONYMOUS, Layout, Words};

/// This word of a function holds its prototype or its first map. Shorter functions have neither.
pub(super) const PROTOTYPE_SLOT: usize = 7;

pub(super) struct Namer {
    layout: &'static Layout,
    peek: Peek,
    /// For each prototype, this has the `SharedFunctionInfo` of the functions that use it.
    by_prototype: FxHashMap<u64, Vec<u64>>,
    /// Caches the constructor at the root of each map's transition tree.
    roots: FxHashMap<u64, u64>,
    names: FxHashMap<u64, String>,
}

impl Namer {
    pub(super) fn new(
        layout: &'static Layout,
        peek: Peek,
        constructors: &FxHashSet<(u64, u64)>,
    ) -> Self {
        let (by_prototype, roots, names) = Default::default();
        let mut namer = Self {
            layout,
            peek,
            by_prototype,
            roots,
            names,
        };
        for &(slot, shared) in constructors {
            if let Some(prototype) = namer.prototype_in(slot) {
                namer
                    .by_prototype
                    .entry(prototype)
                    .or_default()
                    .push(shared);
            }
        }
        namer
    }

    fn prototype_in(&mut self, slot: u64) -> Option<u64> {
        if self.peek.type_of(slot)? == self.layout.map {
            self.peek.word(slot, PROTOTYPE)
        } else {
            Some(slot)
        }
    }

    pub(super) fn of_map(&mut self, map: u64) -> &str {
        match self.constructor(map) {
            Some(shared) => self.of_shared(shared),
            None => "Object",
        }
    }

    /// A map knows only the base class that allocated its objects. Their prototype tells the rest.
    fn constructor(&mut self, map: u64) -> Option<u64> {
        if self.peek.word(map, FLAGS)? & IS_OF_A_PROTOTYPE != 0 {
            return None;
        }
        let prototype = self.peek.word(map, PROTOTYPE)?;
        let base = self.root_of(map)?;
        let is_function = self
            .peek
            .type_of(base)
            .is_some_and(|kind| self.layout.is_function(kind));
        let shared = self
            .peek
            .word(base, self.layout.function_shared)
            .filter(|_| is_function);
        let slot = self
            .peek
            .word(base, PROTOTYPE_SLOT as u64)
            .filter(|_| is_function);
        if slot.and_then(|slot| self.prototype_in(slot)) == Some(prototype) {
            shared
        } else {
            self.owner_of(prototype).filter(|_| is_function).or(shared)
        }
    }

    /// Functions can share a prototype, as `Buffer` and `FastBuffer` do. Their addresses change from
    /// scan to scan, so the one is taken whose name comes first.
    fn owner_of(&mut self, prototype: u64) -> Option<u64> {
        let owners = self.by_prototype.get(&prototype)?.clone();
        let first = owners.into_iter().min_by_key(|&shared| {
            let name = self.of_shared(shared);
            (name == ANONYMOUS, name.to_owned())
        })?;
        self.by_prototype.insert(prototype, vec![first]);
        Some(first)
    }

    fn root_of(&mut self, map: u64) -> Option<u64> {
        let mut at = map;
        for _ in 0..MAX_ANCESTORS {
            at = match self.roots.get(&at) {
                Some(&root) => root,
                None => self.peek.word(at, CONSTRUCTOR_OR_PARENT)?,
            };
            if self.peek.type_of(at)? != self.layout.map {
                self.roots.insert(map, at);
                return Some(at);
            }
        }
        None
    }

    /// Reads the name of a function from its `SharedFunctionInfo`.
    pub(super) fn of_shared(&mut self, shared: u64) -> &str {
        if !self.names.contains_key(&shared) {
            let name = self
                .peek
                .function_name(self.layout, shared)
                .unwrap_or_else(|| ANONYMOUS.into());
            self.names.insert(shared, name);
        }
        &self.names[&shared]
    }
}
