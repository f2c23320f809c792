//! Names a map for the constructor of its objects.

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{FIRST_NON_STRING, Layout, ONE_BYTE, PROTOTYPE_SLOT, THIN};
use super::maps::instance_type;
use super::peek::{Peek, small_integer};

/// These are indices of words in a map.
const FLAGS: u64 = 2;
const PROTOTYPE: u64 = 3;
const CONSTRUCTOR_OR_PARENT: u64 = 4;
const IS_OF_A_PROTOTYPE: u64 = 1 << 20;
/// V8 gives an object with more properties than this a map with no parent.
const MAX_ANCESTORS: usize = 1024;
/// A scope with this many variables has their names in a table.
const INLINED_NAMES: u64 = 75;
const MAX_LETTERS: u64 = 200;
const ANONYMOUS: &str = "(anonymous)";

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

    fn type_of(&mut self, object: u64) -> Option<u64> {
        let map = self.peek.word(object, 0)?;
        self.peek.word(map, 1).map(instance_type)
    }

    fn prototype_in(&mut self, slot: u64) -> Option<u64> {
        if self.type_of(slot)? == self.layout.map {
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
            if self.type_of(at)? != self.layout.map {
                self.roots.insert(map, at);
                return Some(at);
            }
        }
        None
    }

    /// Reads the name of a function from its `SharedFunctionInfo`.
    pub(super) fn of_shared(&mut self, shared: u64) -> &str {
        if !self.names.contains_key(&shared) {
            let name = self.read_name(shared).unwrap_or_else(|| ANONYMOUS.into());
            self.names.insert(shared, name);
        }
        &self.names[&shared]
    }

    /// Once a function is compiled, its name and the one that V8 inferred follow its scope's variables.
    fn read_name(&mut self, shared: u64) -> Option<String> {
        let held = self.peek.word(shared, self.layout.shared_name)?;
        if self.type_of(held)? != self.layout.scope_info {
            return self.text(held);
        }
        let variables = small_integer(self.peek.word(held, 3)?);
        let names = if variables < INLINED_NAMES {
            variables
        } else {
            1
        };
        let after = self.layout.scope_variables + names + variables;
        [after, after + 2].into_iter().find_map(|at| {
            let name = self.peek.word(held, at)?;
            self.text(name)
        })
    }

    /// Returns `None` unless the object is a flat string that is not empty.
    fn text(&mut self, mut string: u64) -> Option<String> {
        if self.type_of(string)? & !0x78 == THIN {
            string = self.peek.word(string, 2)?;
        }
        let kind = self
            .type_of(string)
            .filter(|kind| *kind < FIRST_NON_STRING && kind & 7 == 0)?;
        let letters = small_integer(self.peek.word(string, 1)?).min(MAX_LETTERS);
        let bits = if kind & ONE_BYTE == 0 { 16 } else { 8 };
        let unit = |at| {
            let word = self.peek.word(string, 2 + at * bits / 64)?;
            Some(((word >> (at * bits % 64)) & ((1 << bits) - 1)) as u16)
        };
        let units = (0..letters).map(unit).collect::<Option<Vec<u16>>>()?;
        (letters > 0).then(|| String::from_utf16_lossy(&units))
    }
}
