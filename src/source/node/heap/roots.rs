//! Finds the roots of a heap: V8's own table, the global handles, and the words on the stack.

use rustc_hash::FxHashMap;

use super::constants::Constants;
use super::memory::Memory;
use super::objects::Objects;
use crate::agent::node::entry::landmark;
use crate::layouts::v8::{Words, is_pointer, small_integer};
use crate::model::Samples;
use crate::source::Process;
use crate::terms::javascript;
use crate::walk::{Address, Field, FieldId, FieldRole, Reference, Strength};

/// The table of roots is among this many words at the start of an isolate.
const ISOLATE_WORDS: u64 = 1400;
/// A weak list has its capacity and its length first. A weak pointer has this bit set.
const FIRST_OF_A_WEAK_LIST: u64 = 3;
const WEAK_BIT: u64 = 2;
const MAX_STACK_BYTES: u64 = 8 << 20;
/// These bound the loops over what may be garbage.
const MAX_SCRIPTS: u64 = 1 << 20;
const MAX_BLOCKS: usize = 1 << 16;

/// Offsets and sizes are in bytes.
mod handle {
    pub const SIZE: u64 = 32;
    pub const INDEX: u64 = 10;
    pub const STATE: u64 = 11;
    pub const PARAMETER: u64 = 16;
    /// These are the values of the two lowest bits of the state.
    pub const STRONG: u8 = 1;
    pub const WEAK: u8 = 2;
    /// A block has 256 handles, and then its link to the next older block, and later its space.
    pub const BLOCK_BYTES: u64 = 256 * SIZE;
    pub const BLOCK_SPACE: u64 = BLOCK_BYTES + 16;
    pub const NEWEST_BLOCK_OF_SPACE: u64 = 8;
    /// The parameter of a sample's weak handle is the sample, which points back to the handle.
    pub const HANDLE_OF_SAMPLE: u64 = 16;
    pub const ID_OF_SAMPLE: u64 = 32;
}

/// Returns all scripts, from the one weak list in the table of roots that has any.
pub(super) fn find_scripts(memory: &mut Memory, constants: &Constants) -> Option<Vec<u64>> {
    (0..ISOLATE_WORDS).find_map(|index| {
        let list = memory.cache.word(memory.isolate.wrapping_add(8 * index));
        if !is_pointer(list) || memory.type_of(list) != Some(constants.weak_list) {
            return None;
        }
        let length = small_integer(memory.word(list, 2)?).min(MAX_SCRIPTS);
        let items = (0..length).filter_map(|at| memory.word(list, FIRST_OF_A_WEAK_LIST + at));
        let items = items
            .map(|item| item & !WEAK_BIT)
            .filter(|&item| is_pointer(item));
        let scripts = Vec::from_iter(items);
        if memory.type_of(*scripts.first()?)? != constants.script {
            return None;
        }
        memory.learn_pages_from(list)?;
        Some(scripts)
    })
}

pub(super) struct Roots {
    space: u64,
    /// The word at the first address says where the stack ends, and the second is where it begins.
    stack: (u64, u64),
    /// For each sample that was found, these are its handle and the handle's parameter.
    samples: Vec<Option<(u64, u64)>>,
    engine: FieldId,
    handle: FieldId,
    local: FieldId,
    suspended: FieldId,
}

impl Roots {
    pub(super) fn new(process: &Process, objects: &mut Objects, samples: &Samples) -> Option<Self> {
        let cache = &mut objects.memory.cache;
        let any = samples.landmarks(landmark::HANDLE).next()?;
        let block =
            any.wrapping_sub(handle::SIZE * u64::from(cache.byte(any.wrapping_add(handle::INDEX))));
        let stack_slot = samples.landmarks(landmark::STACK).next()?;
        let stack_end = cache.word(stack_slot);
        let mut mappings = process.mappings().into_iter();
        let stack = mappings.find(|mapping| mapping.addresses.contains(&stack_end))?;
        let names = &mut objects.shapes.names;
        let mut roots = Self {
            space: cache.word(block.wrapping_add(handle::BLOCK_SPACE)),
            stack: (stack_slot, stack.addresses.end),
            samples: Vec::new(),
            engine: names.add_field(Field::new(javascript::ENGINE_ROOTS, FieldRole::Root)),
            handle: names.add_field(Field::new(javascript::NATIVE_HANDLE, FieldRole::Root)),
            local: names.add_field(javascript::local_on_the_stack()),
            suspended: names.add_field(Field {
                strength: Strength::Local(0),
                ..Field::new("suspended function", FieldRole::Root)
            }),
        };
        roots.find_samples(&mut objects.memory, samples);
        Some(roots)
    }

    /// Returns the handles that have this state.
    fn handles(&self, memory: &mut Memory, state: u8) -> Vec<u64> {
        let cache = &mut memory.cache;
        let mut found = Vec::new();
        let mut block = cache.word(self.space.wrapping_add(handle::NEWEST_BLOCK_OF_SPACE));
        for _ in 0..MAX_BLOCKS {
            if block == 0 || block >> 47 != 0 {
                break;
            }
            cache.want(block, handle::BLOCK_BYTES + 8);
            cache.load();
            let places = (block..block + handle::BLOCK_BYTES).step_by(handle::SIZE as usize);
            found.extend(places.filter(|place| cache.byte(place + handle::STATE) & 3 == state));
            block = cache.word(block + handle::BLOCK_BYTES);
        }
        found
    }

    /// Handles and samples are not on V8's heap, so a collection does not disturb this.
    fn find_samples(&mut self, memory: &mut Memory, samples: &Samples) {
        let mut by_id = FxHashMap::default();
        if !samples.objects.is_empty() {
            for place in self.handles(memory, handle::WEAK) {
                let cache = &mut memory.cache;
                let sample = cache.word(place + handle::PARAMETER);
                if cache.word(sample.wrapping_add(handle::HANDLE_OF_SAMPLE)) == place {
                    by_id.insert(
                        cache.word(sample.wrapping_add(handle::ID_OF_SAMPLE)),
                        (place, sample),
                    );
                }
            }
        }
        let place_of = |id| by_id.get(id).copied();
        self.samples = samples
            .objects
            .iter()
            .map(|sample| place_of(&sample.handle))
            .collect();
    }

    pub(super) fn sampled_objects(&self, memory: &mut Memory) -> Vec<Option<Address>> {
        for (place, _) in self.samples.iter().flatten() {
            memory.cache.want(*place, handle::SIZE);
        }
        memory.cache.load();
        let object = |sample: &Option<(u64, u64)>| {
            let (place, parameter) = (*sample)?;
            let is_same = memory.cache.word(place + handle::PARAMETER) == parameter;
            let word = memory.cache.word(place);
            is_same.then(|| memory.address(word))?
        };
        self.samples.iter().map(object).collect()
    }

    /// The chain to a function that keeps being resumed is new each time, and a round can miss it. So
    /// one that any round has found is a root until the walk ends.
    pub(super) fn read(
        &self,
        Objects {
            memory, suspended, ..
        }: &mut Objects,
    ) -> Vec<Reference> {
        let root = |&target: &Address| Reference {
            target,
            field: self.suspended,
            position: 0,
        };
        let mut roots = Vec::from_iter(suspended.iter().map(root));
        for index in 0..ISOLATE_WORDS {
            memory.follow(
                memory.isolate.wrapping_add(8 * index),
                self.engine,
                &mut roots,
            );
        }
        for place in self.handles(memory, handle::STRONG) {
            memory.follow(place, self.handle, &mut roots);
        }
        let end = memory.cache.word(self.stack.0);
        for slot in (end..self.stack.1.min(end.saturating_add(MAX_STACK_BYTES))).step_by(8) {
            memory.follow(slot, self.local, &mut roots);
        }
        roots
    }
}
