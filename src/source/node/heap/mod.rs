//! Reads the heap of a running Node from outside, with no pause and no copy.
//! `docs/internals/walk.md` explains the method.

mod code;
mod constants;
mod contexts;
mod lines;
mod memory;
mod objects;
mod positions;
mod roots;
mod shapes;
mod sources;
mod stacks;
mod weak_maps;

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use self::code::Code;
use self::constants::Constants;
use self::lines::{Lines, ScriptLines};
use self::memory::Memory;
use self::objects::Objects;
use self::positions::BytecodeSizes;
use self::roots::Roots;
use self::sources::Sources;
pub(super) use self::stacks::Stacks;
use super::frames::Frames;
use crate::agent::node::entry::{STATS_SUFFIX, VERSIONS, WITNESS, landmark};
use crate::model::{self, Pool, PoolSize, Samples, Site, Walk};
use crate::source::Process;
use crate::source::image::Images;
use crate::source::memory::RemoteMemory;
use crate::source::walks::{TableRule, WalkPlan, Walkable};
use crate::walk::{
    self, Address, Changes, Failure, Names, Object, Permit, Reader, Reference, Slot, Stop, Walked,
};

const MAX_IMAGE_BYTES: u64 = 512 << 20;

/// Holds what stays from one walk of a thread's heap to the next.
struct NodeHeap {
    process: Process,
    memory: RemoteMemory,
    constants: Arc<Option<Constants>>,
    sources: Sources,
    frames: Frames,
    lines: Lines,
    script_lines: ScriptLines,
    bytecode_sizes: Arc<OnceLock<Option<BytecodeSizes>>>,
}

/// Opens the heaps of one process.
pub(super) struct Opener {
    process: Process,
    file: File,
    constants: Arc<Option<Constants>>,
    bytecode_sizes: Arc<OnceLock<Option<BytecodeSizes>>>,
}

impl Opener {
    /// `file` is the process's `mem` file.
    pub(super) fn new(process: &Process, file: File) -> Result<Self, String> {
        let copy = file.try_clone().map_err(|error| error.to_string())?;
        Ok(Self {
            constants: Arc::new(Constants::read(&Images::with_memory(process, copy))),
            process: process.again().map_err(|error| error.cause().to_owned())?,
            file,
            bytecode_sizes: Arc::default(),
        })
    }

    fn open(&self) -> Option<NodeHeap> {
        Some(NodeHeap {
            memory: RemoteMemory::new(self.process.pid, self.file.try_clone().ok()?),
            process: self.process.again().ok()?,
            constants: self.constants.clone(),
            sources: Sources::default(),
            frames: Frames::default(),
            lines: Lines::default(),
            script_lines: ScriptLines::default(),
            bytecode_sizes: self.bytecode_sizes.clone(),
        })
    }

    pub(super) fn stacks(&self, keeps_whole_stacks: bool) -> Option<Stacks> {
        Some(Stacks::new(self.open()?, keeps_whole_stacks))
    }

    pub(super) fn plan(self: Arc<Self>) -> WalkPlan {
        let open = move || -> Option<Box<dyn Walkable>> { Some(Box::new(self.open()?)) };
        WalkPlan {
            open: Box::new(move |heap| (!heap.name.ends_with(STATS_SUFFIX)).then(&open)?),
            table: TableRule::CountsAndSites,
            needless: &[],
            limit_bytes: None,
        }
    }
}

fn bytecode_sizes<'a>(
    known: &'a OnceLock<Option<BytecodeSizes>>,
    process: &Process,
    constants: &Constants,
) -> Option<&'a BytecodeSizes> {
    let find = || {
        let file = process.open_file(constants.file.as_ref()).ok()?;
        BytecodeSizes::find_in(file.take(MAX_IMAGE_BYTES))
    };
    known.get_or_init(find).as_ref()
}

impl Walkable for NodeHeap {
    fn walk(&mut self, samples: &Samples, permit: Permit) -> Result<Walked, Failure> {
        let Some(version) = samples.landmarks(landmark::VERSION).next() else {
            return Err(Failure::Disturbed("the agent has not answered"));
        };
        if !VERSIONS.contains(&(version as u32)) {
            let supported = VERSIONS.map(|version| version.to_string()).join(", ");
            return Err(Failure::Refused(format!(
                "Node {version} is not supported; heaptop walks Node {supported}"
            )));
        }
        let unknown =
            || Failure::Refused("this build of V8 lays objects out in another way".into());
        let constants = (*self.constants).as_ref().ok_or_else(unknown)?;
        let mut memory = Memory::new(&self.memory, samples, version).ok_or_else(unknown)?;
        let scripts =
            memory.between_collections(|memory| roots::find_scripts(memory, constants))?;
        let scripts = scripts.ok_or_else(unknown)?;
        if self.lines.update(samples) {
            let sizes = bytecode_sizes(&self.bytecode_sizes, &self.process, constants);
            // Code is old, so only a major collection disturbs this.
            memory.cache.drop_guard();
            let mut code = Code::new(&mut memory, constants, sizes, version, &scripts);
            let majors = samples.landmarks(landmark::MAJORS_SO_FAR).next();
            self.lines.learn(
                &mut self.script_lines,
                &mut code,
                constants,
                samples,
                |code| code.memory.has_had_majors(majors),
            );
        }
        self.sources.learn(&mut memory, &scripts, permit)?;
        let mut objects = Objects::new(memory, constants, &self.sources.vocabulary);
        let roots = Roots::new(&self.process, &mut objects, samples).ok_or_else(unknown)?;
        let resident = self.process.resident_bytes();
        let mut reader = HeapReader {
            objects,
            roots,
            used_bytes: resident.unwrap_or(0),
        };
        let mut walked = walk::walk(&mut reader, permit)?;
        walked.walk.memory = pools(samples, &walked.walk);
        let witnesses = walked.classes.iter_mut().find(|row| row.name == WITNESS.0);
        match witnesses.filter(|row| row.live.objects >= WITNESS.1) {
            // The indices of the other rows must stay, and an empty row is not shown.
            Some(row) => row.live = Default::default(),
            None => {
                return Err(Failure::Disturbed(
                    "it missed the objects that were planted for it",
                ));
            }
        }
        Ok(walked)
    }

    fn exact_stack(&self, sample: u64) -> Option<Arc<Site>> {
        self.lines.of(sample)
    }

    fn restate(&mut self, stack: &mut Site) {
        for frame in &mut stack.frames {
            *frame = self.frames.text(&self.process, frame);
        }
    }
}

fn pools(samples: &Samples, walk: &Walk) -> Option<model::Memory> {
    let sum = |name| samples.landmarks(name).reduce(u64::saturating_add);
    let external = sum(landmark::EXTERNAL)?.max(walk.owned_in(Pool::External));
    Some(model::Memory::of(vec![
        PoolSize::new(Pool::Heap, sum(landmark::RESIDENT)?),
        PoolSize::new(Pool::External, external),
    ]))
}

/// Holds the state of one walk.
struct HeapReader<'a> {
    objects: Objects<'a>,
    roots: Roots,
    used_bytes: u64,
}

impl Reader for HeapReader<'_> {
    /// A busy program scavenges every few milliseconds, and a round is cheap.
    const MAX_ROUNDS: u32 = 400;
    const QUICK_ROUNDS: u32 = 4;
    const HAS_EXCLUSIVE_EDGES: bool = true;

    #[inline]
    fn names(&self) -> &Names {
        &self.objects.shapes.names
    }

    fn refresh(&mut self) -> Result<Changes, Failure> {
        let has_collected = self.objects.memory.refresh()?;
        if has_collected {
            self.objects.forget_young();
        }
        Ok(Changes {
            has_collected,
            emptied: Vec::new(),
        })
    }

    fn used_bytes(&self) -> u64 {
        self.used_bytes
    }

    fn is_young(&self, range: Range<Address>) -> bool {
        self.objects.memory.map.is_young(range.start)
    }

    fn roots(&mut self) -> Result<Vec<Reference>, Stop> {
        let roots = self.roots.read(&mut self.objects);
        self.objects.memory.checked(roots)
    }

    fn samples(&mut self) -> Result<Vec<Option<Address>>, Stop> {
        if !self.objects.is_naming {
            return Ok(Vec::new());
        }
        let samples = self.roots.sampled_objects(&mut self.objects.memory);
        self.objects.memory.checked(samples)
    }

    fn late_roots(
        &mut self,
        is_reached: impl Fn(Address) -> bool,
        _: Permit,
    ) -> Result<Vec<Reference>, Stop> {
        if self.objects.is_naming {
            return Ok(Vec::new());
        }
        let field = self.objects.shapes.fields.value;
        Ok(self
            .objects
            .weak_maps
            .values_of_reached_keys(is_reached, field))
    }

    fn begin_second_pass(&mut self) {
        self.objects.is_naming = true;
    }

    #[inline]
    fn prefetch(
        &mut self,
        objects: impl Iterator<Item = Address>,
        is_first: bool,
    ) -> Result<(), Stop> {
        self.objects.memory.prefetch(objects, is_first)
    }

    #[inline(always)]
    fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        let object = self.objects.scan(object, part, references);
        self.objects.memory.checked(object)
    }

    fn reread(&mut self, slots: &[Slot]) -> Result<Vec<Option<Address>>, Stop> {
        let memory = &mut self.objects.memory;
        let targets = memory.targets_of(&Vec::from_iter(slots.iter().map(|slot| slot.position)));
        memory.checked(targets)
    }
}
