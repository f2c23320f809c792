//! Reads the heap of a running CPython from outside, with no pause and no copy.
//! `docs/internals/walk.md` explains the method.

mod containers;
mod frames;
mod memory;
mod naming;
mod objects;
mod sweep;
mod types;
mod unheld;

use std::fs::File;
use std::ops::Range;

use self::memory::Memory;
use self::objects::Objects;
use crate::agent::python::entry::landmark;
use crate::layouts::cpython::LAYOUTS;
use crate::model::{self, Pool, PoolSize, Samples, Walk};
use crate::source::Process;
use crate::source::memory::RemoteMemory;
use crate::source::walks::{TableRule, WalkPlan, Walkable};
use crate::walk::{
    self, Address, Changes, Failure, Names, Object, Permit, Reader, Reference, Slot, Stop, Walked,
};

/// No object is at this address. It stands for a list of the objects that nothing visible holds.
const UNHELD: Address = 8;
const UNHELD_IN_A_PART: usize = 4096;

struct PythonHeap {
    process: Process,
    memory: RemoteMemory,
}

pub(super) fn plan(process: &Process, file: File) -> Result<WalkPlan, String> {
    let mut heap: Option<Box<dyn Walkable>> = Some(Box::new(PythonHeap {
        memory: RemoteMemory::new(process.pid, file),
        process: process.again().map_err(|error| error.cause().to_owned())?,
    }));
    Ok(WalkPlan {
        open: Box::new(move |_| heap.take()),
        table: TableRule::WhileTargetLacksOne,
        needless: &[],
        limit_bytes: None,
    })
}

impl Walkable for PythonHeap {
    fn walk(&mut self, samples: &Samples, permit: Permit) -> Result<Walked, Failure> {
        let minor = samples.landmarks(landmark::VERSION).next();
        let layout = (LAYOUTS.iter()).find(|layout| Some(layout.minor.into()) == minor);
        let Some((layout, modules)) = layout.zip(samples.landmarks(landmark::MODULES).next())
        else {
            return Err(Failure::Disturbed("the agent has not got the GIL"));
        };
        let memory = Memory::new(&self.process, &self.memory, layout);
        let objects = Objects::new(memory, modules, samples)
            .ok_or_else(|| Failure::Refused("sys.modules is no dict, or lacks sys".into()))?;
        let mut reader = HeapReader {
            objects,
            samples,
            used_bytes: self.process.resident_bytes().unwrap_or(0),
            unheld: Vec::new(),
            has_swept: false,
            unreached_bytes: [0; 2],
        };
        let mut walked = walk::walk(&mut reader, permit)?;
        walked.walk.memory = Some(pools(&walked.walk, reader.unreached_bytes));
        Ok(walked)
    }
}

/// CPython keeps no totals, so its pools are the objects that the walk has met, garbage included.
fn pools(walk: &Walk, [unreached, unreached_outside]: unheld::Bytes) -> model::Memory {
    // The unheld objects are among the unreached ones, and have been walked too.
    let unheld = walk.holders.iter().find(|holder| holder.is_unheld);
    let unheld_outside: u64 = unheld
        .iter()
        .flat_map(|holder| &holder.outside)
        .map(|owned| owned.1)
        .sum();
    let unheld = unheld
        .map_or(0, |holder| holder.retained.bytes)
        .saturating_sub(unheld_outside);
    model::Memory::of(vec![
        PoolSize::new(
            Pool::Heap,
            walk.reachable.bytes + unreached.saturating_sub(unheld),
        ),
        PoolSize::new(
            Pool::External,
            walk.owned_in(Pool::External) + unreached_outside.saturating_sub(unheld_outside),
        ),
    ])
}

/// Holds the state of one walk. CPython never moves an object, so all of them count as old.
struct HeapReader<'a> {
    objects: Objects<'a>,
    samples: &'a Samples,
    used_bytes: u64,
    /// The end of each pass finds these, in ascending order.
    unheld: Vec<Address>,
    has_swept: bool,
    unreached_bytes: unheld::Bytes,
}

fn reference(target: Address, field: u32) -> Reference {
    Reference {
        target,
        field,
        position: 0,
    }
}

impl Reader for HeapReader<'_> {
    #[inline]
    fn names(&self) -> &Names {
        &self.objects.naming.names
    }

    fn refresh(&mut self) -> Result<Changes, Failure> {
        self.objects.memory.refresh();
        Ok(Changes::default())
    }

    fn used_bytes(&self) -> u64 {
        self.used_bytes
    }

    fn is_young(&self, _: Range<Address>) -> bool {
        false
    }

    fn roots(&mut self) -> Result<Vec<Reference>, Stop> {
        let mut roots = Vec::new();
        self.objects.add_modules(&mut roots);
        for thread in self.samples.landmarks(landmark::THREAD) {
            self.objects.add_thread(thread, &mut roots);
        }
        Ok(roots)
    }

    fn samples(&mut self) -> Result<Vec<Option<Address>>, Stop> {
        if !self.objects.is_naming {
            return Ok(Vec::new());
        }
        let blocks = self.samples.objects.iter().map(|sample| sample.handle);
        Ok(blocks.map(|block| self.objects.owner_of(block)).collect())
    }

    fn late_roots(
        &mut self,
        is_reached: impl Fn(Address) -> bool,
        permit: Permit,
    ) -> Result<Vec<Reference>, Stop> {
        if std::mem::replace(&mut self.has_swept, true) {
            return Ok(Vec::new());
        }
        let blocks = self.samples.objects.iter().map(|sample| sample.handle);
        let unreached = sweep::unreached(&mut self.objects, blocks, is_reached, permit)?;
        // The sweep scans garbage too, which needs no names.
        let is_second_pass = std::mem::take(&mut self.objects.is_naming);
        let (mut roots, bytes) = unheld::roots(&mut self.objects, &unreached, permit)?;
        self.unreached_bytes = bytes;
        self.objects.is_naming = is_second_pass;
        // What the program made during a pass looks unheld at its end, and only then.
        roots.retain(|root| !is_second_pass || self.unheld.binary_search(root).is_ok());
        roots.sort_unstable();
        self.unheld = roots;
        Ok(vec![reference(UNHELD, self.objects.naming.fields.unheld)])
    }

    fn begin_second_pass(&mut self) {
        self.objects.is_naming = true;
        self.has_swept = false;
    }

    #[inline]
    fn prefetch(
        &mut self,
        objects: impl Iterator<Item = Address>,
        is_first: bool,
    ) -> Result<(), Stop> {
        self.objects.prefetch(objects, is_first);
        Ok(())
    }

    #[inline(always)]
    fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        if object != UNHELD {
            return Ok(Some(self.objects.scan(object, part, references)));
        }
        let naming = &self.objects.naming;
        let mut parts = self.unheld.chunks(UNHELD_IN_A_PART).skip(part as usize);
        let targets = parts.next().unwrap_or_default().iter();
        references.extend(targets.map(|&target| reference(target, naming.fields.unheld_object)));
        Ok(Some(Object {
            outside: 0,
            class: naming.nothing,
            bytes: 0,
            has_more: parts.next().is_some(),
        }))
    }

    fn reread(&mut self, slots: &[Slot]) -> Result<Vec<Option<Address>>, Stop> {
        let memory = &mut self.objects.memory;
        memory.cache.forget();
        let target = |slot: &Slot| {
            let pointer = memory.cache.word(slot.position);
            memory.address(pointer)
        };
        Ok(slots.iter().map(target).collect())
    }
}
