//! Reads the heap of a running HotSpot JVM from outside, with no safepoint and no copy.
//! `docs/internals/walk.md` explains the method.

mod classes;
mod encoding;
mod epoch;
mod klass;
mod metadata;
mod objects;
mod owners;
mod pools;
mod roots;
mod spaces;
mod structs;
mod window;
mod zgc;

use std::fs::File;
use std::ops::Range;

use self::classes::{Classes, MirrorOffsets};
use self::encoding::Encoding;
use self::epoch::{Epoch, Signs};
use self::klass::{KlassOffsets, Size};
use self::metadata::Metadata;
use self::objects::Objects;
use self::pools::PoolVariables;
use self::roots::{RootOffsets, Roots};
use self::spaces::Collector;
use self::structs::{Found, Structs};
use crate::model::{Action, Pool, PoolSize, Samples};
use crate::source::Process;
use crate::source::image::Images;
use crate::source::memory::RemoteMemory;
use crate::source::walks::{Pages, TableRule, WalkPlan, Walkable};
use crate::walk::{
    self, Address, Changes, Failure, Fate, Names, Object, Permit, Reader, Reference, Slot, Stop,
    Walked,
};

/// The lowest bits of a JNI handle say what kind it is.
const HANDLE_TAG: u64 = 3;

/// Holds what stays the same about a JVM for as long as it runs.
pub(super) struct JvmHeap {
    process: Process,
    pool_variables: PoolVariables,
    memory: RemoteMemory,
    encoding: Encoding,
    collector: Collector,
    signs: Signs,
    limit_bytes: u64,
    klass_offsets: KlassOffsets,
    mirror_offsets: MirrorOffsets,
    root_offsets: RootOffsets,
}

impl JvmHeap {
    /// `file` is the process's `mem` file. The error says why the heap cannot be walked.
    pub(super) fn open(process: &Process, file: File) -> Found<Self> {
        let copy = file.try_clone().map_err(|error| error.to_string())?;
        let images = Images::with_memory(process, copy);
        let memory = RemoteMemory::new(process.pid, file);
        let library = (images
            .matching(|mapping| mapping.file_name() == "libjvm.so")
            .next())
        .ok_or("heaptop reads the heap only of a JVM for x86-64")?;
        let metadata = Metadata::new(&memory);
        let structs = Structs::read(&library, &metadata)?;
        let heap = metadata.word(structs.place(&["Universe::_collectedHeap"])?, 0);
        if heap == 0 {
            return Err("the JVM has not made its heap yet".into());
        }
        let collector = Collector::find(&structs, &metadata, heap)?;
        let address_space = collector.zgc().map(|zgc| zgc.address_space);
        let jvm = Self {
            process: process.again().map_err(|error| error.cause().to_owned())?,
            pool_variables: PoolVariables::find(&structs),
            encoding: Encoding::read(&structs, &metadata, heap, address_space)?,
            signs: Signs::find(&structs, &metadata, heap, &collector)?,
            collector,
            limit_bytes: metadata.word(structs.flag("MaxHeapSize")?, 0),
            klass_offsets: KlassOffsets::find(&structs, &metadata)?,
            mirror_offsets: MirrorOffsets::find(&structs, &metadata)?,
            root_offsets: RootOffsets::find(&structs)?,
            memory,
        };
        jvm.check_layout()?;
        Ok(jvm)
    }

    pub(super) fn into_plan(self) -> WalkPlan {
        let limit_bytes = Some(self.limit_bytes);
        let mut heap: Option<Box<dyn Walkable>> = Some(Box::new(self));
        WalkPlan {
            open: Box::new(move |_| heap.take()),
            table: TableRule::Counts,
            needless: &[Action::Census, Action::Holders],
            limit_bytes,
        }
    }

    /// Checks the offsets against what every JVM has: a `String` with one reference, which its
    /// table of fields and its map for the collector must both have in the same place.
    fn check_layout(&self) -> Found<()> {
        let metadata = Metadata::new(&self.memory);
        let classes = Classes::new(&self.klass_offsets, self.mirror_offsets, &metadata);
        let mut all = classes.klass(self.klass_offsets.object_class).descendants();
        let string = all.find(|klass| klass.internal_name() == "java/lang/String");
        let is_as_known = string.is_some_and(|string| {
            let Size::Instance(bytes @ 16..=64) = string.size() else {
                return false;
            };
            let mapped = string.reference_offsets(self.encoding.reference_bytes() as u32, bytes);
            let fields = string.fields();
            let value = fields.iter().find(|field| field.name == "value");
            value.is_some_and(|value| value.is_reference() && mapped == [value.offset])
        });
        if !is_as_known {
            return Err("this JVM lays out its classes in a way that heaptop does not know".into());
        }
        Ok(())
    }
}

impl Walkable for JvmHeap {
    fn walk(&mut self, samples: &Samples, permit: Permit) -> Result<Walked, Failure> {
        let metadata = Metadata::new(&self.memory);
        let epoch = Epoch::new(&self.memory, self.encoding, &self.signs, &self.collector);
        let classes = Classes::new(&self.klass_offsets, self.mirror_offsets, &metadata);
        let object_class = self.klass_offsets.object_class;
        let mut reader = HeapReader {
            objects: Objects::new(epoch, classes),
            roots: Roots::new(&self.memory, &self.root_offsets, object_class),
            samples,
        };
        let Some(mut pages) = Pages::open(&self.process) else {
            return walk::walk(&mut reader, permit);
        };
        reader.objects.owned.stacks = self.root_offsets.stacks(&self.memory, &mut pages);
        let mappings = self.process.mappings().into_iter();
        let files = mappings.filter(|mapping| mapping.path.starts_with('/'));
        reader.objects.owned.files = files.map(|file| file.addresses).collect();
        let mut walked = walk::walk(&mut reader, permit)?;
        // ZGC has its heap in shared memory.
        let shared = || Some(self.process.status()?.rssshmem? * 1024);
        let resident = self
            .addresses()
            .map(|heap| pages.resident(heap))
            .or_else(shared);
        let heap = PoolSize::new(Pool::Heap, resident.unwrap_or(0)).limited(Some(self.limit_bytes));
        walked.walk.memory = Some(self.pool_variables.measure(
            heap,
            &walked,
            &reader.objects,
            &metadata,
            &mut pages,
        ));
        Ok(walked)
    }

    fn addresses(&self) -> Option<Range<u64>> {
        let start = self.encoding.heap_start;
        let is_dense = self.collector.zgc().is_none();
        is_dense.then_some(start..start.saturating_add(self.encoding.heap_bytes))
    }
}

/// Holds the state of one walk. Classes are read anew for each, since they can be unloaded.
struct HeapReader<'a> {
    objects: Objects<'a>,
    roots: Roots<'a>,
    /// The agent follows its samples by JNI handles.
    samples: &'a Samples,
}

impl Reader for HeapReader<'_> {
    #[inline]
    fn names(&self) -> &Names {
        &self.objects.classes.names
    }

    fn refresh(&mut self) -> Result<Changes, Failure> {
        self.objects.forget_places();
        self.objects.epoch.refresh()
    }

    fn used_bytes(&self) -> u64 {
        self.objects.epoch.used_bytes
    }

    fn is_young(&self, range: Range<Address>) -> bool {
        self.objects.epoch.is_young(range)
    }

    fn roots(&mut self) -> Result<Vec<Reference>, Stop> {
        self.roots.read(&mut self.objects)
    }

    fn samples(&mut self) -> Result<Vec<Option<Address>>, Stop> {
        let slots = (self.samples.objects.iter()).map(|sample| sample.handle & !HANDLE_TAG);
        let mut samples = self.objects.epoch.objects_in(slots)?;
        self.objects.replace_buffers_by_chunks(&mut samples)?;
        Ok(samples)
    }

    #[inline]
    fn prefetch(
        &mut self,
        objects: impl Iterator<Item = Address>,
        is_first: bool,
    ) -> Result<(), Stop> {
        let Objects { window, epoch, .. } = &mut self.objects;
        window.prefetch(epoch, objects, is_first)
    }

    #[inline(always)]
    fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        self.objects.scan(object, part, references)
    }

    fn reread(&mut self, slots: &[Slot]) -> Result<Vec<Option<Address>>, Stop> {
        self.objects.reread(slots)
    }

    fn fates(&mut self, objects: &[Address]) -> Result<Vec<Fate>, Stop> {
        self.objects.epoch.fates(objects)
    }
}
