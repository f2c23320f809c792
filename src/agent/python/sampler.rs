//! Picks allocations by chance, and follows their blocks until they are freed.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::rows::{Attempt, Identity, Rows};
use super::stacks::Stacks;
use super::vm::{Block, Buffer, Gil, Interpreter, Object, marks};
use crate::probe::sampled::{Rate, Sample, Stack, process_cpu_time};

/// A sample costs a fraction of what it does in a JVM, so there are this many times as many.
const RATE_FACTOR: f64 = 4.0;

/// The statistics identify a tracked block by its handle.
#[derive(Clone, Copy)]
pub(super) struct Handle {
    pub id: u64,
    pub address: usize,
    /// For a container, this is its kind and its offset in the block.
    container: Option<(Buffer, u8)>,
}

struct Followed {
    id: u64,
    /// A census can pick a block that is tracked already, so a block can have several handles.
    handles: u32,
    newborn: Option<Box<Newborn>>,
}

/// The type of this block has not been read yet, because the interpreter writes it after the
/// allocator returns.
struct Newborn {
    size: usize,
    for_objects: bool,
    chance: f64,
    thread: u32,
    stack: Option<(Arc<Stack>, f32)>,
    was_blank: bool,
}

pub(super) struct Sampler {
    /// Every block in here is allocated: the hooks take it out before it is freed.
    followed: FxHashMap<usize, Followed>,
    newborn: Vec<usize>,
    next_id: u64,
    rate: Rate,
    /// The running countdown was drawn with this mean.
    interval: f64,
    random: fastrand::Rng,
    pub stacks: Option<Stacks>,
    pub samples: Vec<Sample<Handle>>,
    pub dead: FxHashSet<u64>,
}

impl Sampler {
    pub(super) fn new() -> Self {
        Self {
            followed: FxHashMap::default(),
            newborn: Vec::new(),
            next_id: 0,
            rate: Rate::new(Instant::now(), process_cpu_time()).times(RATE_FACTOR),
            interval: 1.0,
            random: fastrand::Rng::new(),
            stacks: None,
            samples: Vec::new(),
            dead: FxHashSet::default(),
        }
    }

    /// Returns the bytes until the next sample. The exponential distribution has no memory, so this
    /// can be drawn anew at any time.
    pub(super) fn draw(&mut self) -> isize {
        self.rate.adapt(Instant::now(), process_cpu_time);
        self.interval = self.rate.interval().into();
        (-(1.0 - self.random.f64()).ln() * self.interval) as isize
    }

    pub(super) fn take(&mut self, gil: Gil, interpreter: &Interpreter, block: Block, thread: u32) {
        let size = block.size();
        let chance = -(-(size.max(1) as f64) / self.interval).exp_m1();
        self.rate.count(size as f64 / chance);
        // Its size stands in for its type, which is not known yet.
        let stack = self.stacks.as_mut().and_then(|stacks| {
            let chance = self.rate.stack_chance(size.min(1024) as u32);
            if self.random.f32() >= chance {
                return None;
            }
            Some((stacks.of_this_thread(gil, interpreter)?, chance))
        });
        self.lose(block.address());
        let for_objects = block.is_for_objects();
        let newborn = Newborn {
            size,
            for_objects,
            chance,
            thread,
            stack,
            was_blank: false,
        };
        self.enter(block.address()).newborn = Some(Box::new(newborn));
        self.newborn.push(block.address());
    }

    fn enter(&mut self, address: usize) -> &mut Followed {
        let followed = self.followed.entry(address).or_insert_with(|| {
            marks::mark(address);
            self.next_id += 1;
            Followed {
                id: self.next_id,
                handles: 0,
                newborn: None,
            }
        });
        followed.handles += 1;
        followed
    }

    /// Tracks a block that a census has found.
    pub(super) fn follow(&mut self, address: usize, container: Option<(Buffer, u8)>) -> Handle {
        Handle {
            id: self.enter(address).id,
            address,
            container,
        }
    }

    pub(super) fn freeing(&mut self, gil: Gil, rows: &mut Rows, address: usize) {
        self.settle(gil, rows, address, true);
        self.lose(address);
    }

    fn lose(&mut self, address: usize) {
        if let Some(followed) = self.followed.remove(&address) {
            marks::unmark(address);
            self.dead.insert(followed.id);
        }
    }

    /// After the hooks were off, any of the blocks may be gone.
    pub(super) fn lose_all(&mut self) {
        self.newborn.clear();
        self.dead
            .extend(self.followed.drain().map(|(_, followed)| followed.id));
    }

    pub(super) fn release(&mut self, handle: Handle) {
        if let Some(followed) = self
            .followed
            .get_mut(&handle.address)
            .filter(|followed| followed.id == handle.id)
        {
            followed.handles -= 1;
            if followed.handles == 0 {
                self.followed.remove(&handle.address);
                marks::unmark(handle.address);
            }
        }
    }

    pub(super) fn settle_all(&mut self, gil: Gil, rows: &mut Rows) {
        let mut newborn = std::mem::take(&mut self.newborn);
        newborn.sort_unstable();
        newborn.dedup();
        newborn.retain(|&address| self.settle(gil, rows, address, false) == Some(false));
        self.newborn = newborn;
    }

    /// Makes a sample of a newborn. Returns whether it could.
    fn settle(&mut self, gil: Gil, rows: &mut Rows, address: usize, dying: bool) -> Option<bool> {
        let followed = self.followed.get_mut(&address)?;
        let mut newborn = followed.newborn.take()?;
        let id = followed.id;
        // SAFETY: it is followed, and so allocated, and these are what the hook saw.
        let block = unsafe { Block::new(address, newborn.size, newborn.for_objects) };
        let chance = if newborn.was_blank {
            Attempt::Second
        } else {
            Attempt::First
        };
        match rows.identify(gil, block, if dying { Attempt::Last } else { chance }) {
            Identity::NotYet => {
                newborn.was_blank = true;
                followed.newborn = Some(newborn);
                return Some(false);
            }
            Identity::Part => self.release(Handle {
                id,
                address,
                container: None,
            }),
            Identity::Counted {
                row,
                bytes,
                container,
            } => {
                let handle = Handle {
                    id,
                    address,
                    container,
                };
                let objects = 1.0 / newborn.chance;
                let mut sample =
                    Sample::new(Some(handle), row, bytes, objects, objects * bytes as f64);
                sample.thread = newborn.thread;
                sample.may_be_reused = rows.may_be_reused(row, newborn.size);
                if let Some((stack, chance)) = newborn.stack {
                    (sample.stack, sample.stack_chance) = (Some(stack), chance);
                }
                sample.spare = (!dying)
                    .then(|| self.spare_bytes(gil, &handle))
                    .flatten()
                    .unwrap_or(0);
                self.samples.push(sample);
            }
        }
        Some(true)
    }

    /// The hooks must have seen every call since the block was first tracked.
    pub(super) fn spare_bytes(&self, gil: Gil, handle: &Handle) -> Option<u32> {
        let (kind, offset) = handle.container?;
        self.followed
            .get(&handle.address)
            .filter(|followed| followed.id == handle.id)?;
        // SAFETY: it is still followed, and so allocated, and a free list serves only its own type.
        Some(unsafe { Object::spare_bytes(gil, handle.address + usize::from(offset), kind) })
    }
}
