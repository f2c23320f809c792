//! What a stream says about its target before the first record.

use minicbor::{Decode, Encode};

use super::{Accuracies, Measure, Naming, SIZE_LIMITS};

/// The target of a stream. It is sent again whenever a heap is added.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
#[non_exhaustive]
pub struct Description {
    /// The program, such as `shop.Server`.
    #[n(0)]
    pub program: String,
    /// What runs it, such as `HotSpot 21 G1`.
    #[n(1)]
    pub runtime: String,
    /// Its process id, as the monitor saw it.
    #[n(2)]
    pub pid: Option<u32>,
    /// Its heaps. The first is the main one.
    #[n(3)]
    pub heaps: Vec<HeapInfo>,
    /// The inclusive upper edges of the size buckets. The last bucket has none.
    #[n(4)]
    pub size_limits: Vec<u64>,
    /// When counting began, in nanoseconds since the Unix epoch. Class ids hold for one such span.
    #[n(5)]
    pub started_ns: u64,
    /// The source adds this when it has read the description.
    #[cbor(skip)]
    pub(crate) naming: Naming,
}

impl Description {
    pub(crate) fn new(program: &str, runtime: &str) -> Self {
        Self {
            program: super::clip_name(program).to_owned(),
            runtime: super::clip_name(runtime).to_owned(),
            pid: None,
            heaps: Vec::new(),
            size_limits: SIZE_LIMITS.to_vec(),
            started_ns: super::now_ns(),
            naming: Naming::default(),
        }
    }

    /// Returns `newer`, with the heaps that the target has ended since. A reader still has their
    /// records.
    #[cfg(feature = "monitor")]
    pub(crate) fn updated(&self, newer: &Self) -> Self {
        let kept = |heap: &&HeapInfo| newer.heap(heap.id).is_none();
        let mut heaps: Vec<_> = self
            .heaps
            .iter()
            .filter(kept)
            .chain(&newer.heaps)
            .cloned()
            .collect();
        heaps.sort_by_key(|heap| heap.id);
        Self {
            heaps,
            ..newer.clone()
        }
    }

    /// Returns whether class ids and record numbers mean the same under both.
    #[cfg(feature = "monitor")]
    pub(crate) fn is_same_watch(&self, other: &Self) -> bool {
        (self.pid, self.started_ns) == (other.pid, other.started_ns)
    }

    /// Returns the heap that records with this [`Record::heap`](super::Record::heap) belong to.
    pub fn heap(&self, id: u32) -> Option<&HeapInfo> {
        self.heaps.iter().find(|heap| heap.id == id)
    }
}

/// One heap of the target: the only one, an isolate's, or a worker's.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
#[non_exhaustive]
pub struct HeapInfo {
    /// What its records carry in [`Record::heap`](super::Record::heap).
    #[n(0)]
    pub id: u32,
    /// The name is unique within the target. That of a heap of a process under it begins with the pid.
    #[n(1)]
    pub name: String,
    /// The measures of an ordinary collection. Each record says what it holds itself.
    #[n(2)]
    pub accuracy: Accuracies,
    /// Says why some of the other measures are absent.
    #[n(3)]
    pub(crate) absent: Vec<Absence>,
    /// What ages count, where there are ages.
    #[n(4)]
    pub age_unit: Option<AgeUnit>,
    /// The most that [`Class::generations`](super::Class::generations) can be.
    #[n(5)]
    pub generations_cap: Option<u32>,
    /// What a thread's freed tally means, where there are threads.
    #[n(6)]
    pub freed_by: Option<FreedBy>,
    /// This is set where only a census measures the live objects. Other records repeat what the
    /// last census found.
    #[n(7)]
    #[cbor(default)]
    pub live_by_census: bool,
    /// This is set for a heap of a process under the target.
    #[n(8)]
    pub(crate) worker: Option<Box<Worker>>,
    /// Says whether its process has ended while the stream goes on.
    #[n(9)]
    #[cbor(default)]
    pub(crate) has_ended: bool,
}

/// Holds what a [`Description`] would say of a process under the target.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub(crate) struct Worker {
    #[n(0)]
    pub pid: Option<u32>,
    #[n(1)]
    pub program: String,
    #[n(2)]
    pub runtime: String,
    #[n(3)]
    pub size_limits: Vec<u64>,
}

impl HeapInfo {
    /// `why` says why a measure is absent, from the heap or from some of its classes.
    pub(crate) fn new<'a>(
        name: &str,
        accuracy: Accuracies,
        why: impl Fn(Measure) -> Option<&'a str>,
    ) -> Self {
        let absent = Measure::ALL
            .into_iter()
            .filter_map(|measure| Some(Absence::new(measure, why(measure)?)));
        Self {
            name: name.into(),
            accuracy,
            absent: absent.collect(),
            ..Self::default()
        }
    }

    /// Returns why the source lacks `measure`, if it says.
    pub fn why_absent(&self, measure: Measure) -> Option<&str> {
        let absence = self
            .absent
            .iter()
            .find(|absence| absence.measure == Some(measure));
        absence.map(|absence| absence.why.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct Absence {
    /// `None` is a measure that only a later release knows.
    #[n(0)]
    measure: Option<Measure>,
    #[n(1)]
    why: String,
}

impl Absence {
    pub(crate) fn new(measure: Measure, why: &str) -> Self {
        Self {
            measure: Some(measure),
            why: why.to_owned(),
        }
    }
}

/// What makes an object one older.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[non_exhaustive]
pub enum AgeUnit {
    /// Every collection ages an object, whether or not it looks at the object.
    #[n(0)]
    Collections,
    /// Every collection that tests an object ages it. Minor ones don't age the old space.
    #[n(1)]
    Tests,
    /// Every record ages an object, ticks included.
    #[n(2)]
    Ticks,
}

/// Which thread a freed object counts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[non_exhaustive]
pub enum FreedBy {
    /// It counts for the thread that freed it, or that ran the collection which did.
    #[n(0)]
    Freer,
    /// It counts for the thread that allocated it.
    #[n(1)]
    Allocator,
}
