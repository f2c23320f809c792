//! The state that all threads share, and a collection from its beginning to its end.

use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, OnceLock, RwLock};
use std::time::Instant;

use super::class::{Class, Layout, SHAPES};
use super::evacuate::evacuate;
use super::mark::mark_and_sweep;
use super::memory::{Flag, HEADER_WORDS, Memory, Ref, WORD};
use super::old_space::{OldSpace, pages_of};
use crate::model::{Kind, SpaceUsage, Usage};
use crate::probe::{
    Ageing, ClassId, Heap, HeapConfig, Marker, Mutator, Object, Probe, Reporting, Space, SubtypeId,
    Trigger,
};
use crate::support::lock;

/// The first words of memory, after the null one, are the roots. Nothing else outlives a safepoint.
pub(super) const ROOTS: Range<u32> = 1..33;

#[derive(Clone, Copy)]
pub(super) struct VmConfig {
    pub semispace_bytes: u32,
    pub old_bytes: u32,
    /// An object is promoted by the collection that finds it has survived this many.
    pub tenure_age: u32,
    pub minors_per_major: u32,
    pub old_reports: Reporting,
}

pub(super) struct Vm {
    pub config: VmConfig,
    pub memory: Memory,
    pub stats: Heap,
    /// Threads hold it for reading between safepoints, and a collection for writing.
    pub nursery: RwLock<Nursery>,
    pub old: Mutex<OldSpace>,
    pub remembered: Mutex<Vec<Ref>>,
    old_start: u32,
    classes: Vec<OnceLock<Registered>>,
}

pub(super) struct Nursery {
    /// These are the half in use, and the half that survivors are copied to.
    pub halves: [Range<u32>; 2],
    pub top: AtomicU32,
    /// Threads' buffers from before this collection are void.
    pub collections: u32,
    minors_since_major: u32,
}

struct Registered {
    id: ClassId,
    /// The first index is the axis, and the second is the value.
    subtypes: Vec<Vec<SubtypeId>>,
}

impl Vm {
    pub(super) fn new(probe: &Probe, config: VmConfig) -> io::Result<Self> {
        let half = config.semispace_bytes / WORD;
        let old_start = ROOTS.end + 2 * half;
        let old_end = old_start + config.old_bytes / WORD;
        let measures = HeapConfig::new("main")
            .spaces()
            .reporting(Space::Old, config.old_reports)
            .sizes()
            .ages(Ageing::BirthStamps)
            .over_allocation()
            .subtypes()
            .collects_on_request();
        Ok(Self {
            config,
            memory: Memory::new(old_end).ok_or(io::ErrorKind::OutOfMemory)?,
            stats: probe.heap(measures),
            nursery: RwLock::new(Nursery {
                halves: [ROOTS.end..ROOTS.end + half, ROOTS.end + half..old_start],
                top: AtomicU32::new(ROOTS.end),
                collections: 0,
                minors_since_major: 0,
            }),
            old: Mutex::new(OldSpace::new(old_start..old_end)),
            remembered: Mutex::default(),
            old_start,
            classes: SHAPES.iter().map(|_| OnceLock::new()).collect(),
        })
    }

    #[inline]
    pub(super) fn class_id(&self, class: Class, by: &mut Mutator) -> ClassId {
        self.classes[class as usize]
            .get()
            .map_or_else(|| self.initialise(class, by), |known| known.id)
    }

    /// Classes are initialised by the first thread that needs them.
    #[cold]
    fn initialise(&self, class: Class, by: &mut Mutator) -> ClassId {
        let initialise = || {
            let began = Instant::now();
            let shape = class.shape();
            let id = match shape.layout {
                Layout::Fields { refs, data } => self
                    .stats
                    .fixed_class(shape.name, ((HEADER_WORDS + refs + data) * WORD).into()),
                Layout::RefArray | Layout::DataArray => self.stats.class(shape.name),
            };
            let subtypes = shape.axes.iter().map(|(axis, values)| {
                values
                    .iter()
                    .map(|value| self.stats.subtype(id, axis, value))
                    .collect()
            });
            let registered = Registered {
                id,
                subtypes: subtypes.collect(),
            };
            by.class_initialized(began.elapsed());
            registered
        };
        self.classes[class as usize].get_or_init(initialise).id
    }

    pub(super) fn space_of(&self, object: Ref) -> Space {
        if object >= self.old_start {
            Space::Old
        } else {
            Space::New
        }
    }

    /// Describes `object` for the probe.
    #[inline]
    pub(super) fn describe(&self, object: Ref) -> Object {
        let header = self.memory.header(object);
        Object::new(header.class_id(), header.bytes())
            .in_space(self.space_of(object))
            .born(self.memory.birth_stamp(object))
    }

    /// Reports what only a look inside a survivor shows: spare capacity and sub-types.
    #[inline]
    pub(super) fn inspect(&self, object: Ref, marker: &mut Marker) {
        marker.spare(self.describe(object), self.memory.spare(object));
        if self.memory.header(object).has(Flag::Divided) {
            self.count_subtypes(object, marker);
        }
    }

    fn count_subtypes(&self, object: Ref, marker: &mut Marker) {
        let class = self.classes[self.memory.header(object).class() as usize].get();
        for (axis, values) in (0..).zip(class.map_or(&[][..], |class| &class.subtypes)) {
            let value = self.memory.load(self.memory.data_at(object, axis));
            marker.subtype(self.describe(object), values[value as usize]);
        }
    }

    /// Returns the kind of collection that a full nursery calls for.
    pub(super) fn next_kind(&self, nursery: &Nursery) -> Kind {
        let old_is_tight = lock(&self.old).used_words > self.config.old_bytes / WORD / 8 * 7;
        let due = nursery.minors_since_major >= self.config.minors_per_major;
        if due || old_is_tight {
            Kind::Major
        } else {
            Kind::Minor
        }
    }

    /// Collects. Holding the nursery for writing means that the world is stopped.
    pub(super) fn collect(
        &self,
        nursery: &mut Nursery,
        by: &mut Mutator,
        kind: Kind,
        trigger: Trigger,
        cause: &str,
    ) {
        let collection = by.begin(kind, trigger, cause);
        let old = &mut lock(&self.old);
        let used_before = self.usage(nursery, old).used;
        nursery.minors_since_major += 1;
        if kind == Kind::Major {
            mark_and_sweep(self, old, &collection);
            nursery.minors_since_major = 0;
        }
        evacuate(self, nursery, old, collection.marker());
        nursery.collections += 1;
        let mut usage = self.usage(nursery, old);
        usage.used_before = used_before;
        collection.finish(usage);
    }

    fn usage(&self, nursery: &Nursery, old: &OldSpace) -> Usage {
        let bytes = |words: u32| u64::from(words) * u64::from(WORD);
        let half = &nursery.halves[0];
        let new = SpaceUsage::new(
            bytes(nursery.top.load(Relaxed) - half.start),
            self.config.semispace_bytes.into(),
        );
        let tenured = SpaceUsage::new(bytes(old.used_words), bytes(old.capacity_words()));
        let used = new.used + tenured.used;
        let capacity = new.capacity + tenured.capacity;
        Usage {
            used: Some(used),
            capacity: Some(capacity),
            limit: Some(new.capacity + u64::from(self.config.old_bytes)),
            free: Some(capacity - used),
            pages: Some((pages_of(half.end - half.start) + old.pages()).into()),
            new: Some(new),
            old: Some(tenured),
            ..Usage::default()
        }
    }
}
