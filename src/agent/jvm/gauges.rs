//! The JVM's counters that the agent watches. Reading them is allowed during a pause.

use std::ops::Range;

use super::failure::Failure;
use super::perf_data::Collector;
use super::vm::{Internals, OldSpace, Spaces};
use crate::model::{ClassInit, SpaceUsage};

type Place = Range<usize>;

pub(super) struct Gauges {
    internals: Internals,
    pub collector: Collector,
    spaces: Option<Spaces>,
    pub old_space: Option<OldSpace>,
    /// These counters are the classes loaded from files, those loaded from the shared archive, and
    /// the time for both.
    class_loads: [Option<Place>; 3],
    /// These counters are the young collections, the full ones, and under G1 the pauses of
    /// concurrent cycles.
    invocations: [Option<Place>; 3],
    young_time: Option<Place>,
    causes: [Option<Place>; 2],
    /// For the young and the old generation, these counters are the used bytes of each space and
    /// the capacity.
    generations: [(Vec<Place>, Option<Place>); 2],
}

/// Holds the values of the counters at one moment.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    pub young: u64,
    pub full: u64,
    pub concurrent: u64,
    pub total: Option<u32>,
    pub young_ns: u64,
    pub new: SpaceUsage,
    pub old: SpaceUsage,
    /// This part of `new` was allocated since the last young collection. Only G1 keeps it current.
    pub eden_used: u64,
}

impl Reading {
    pub(super) fn used(&self) -> u64 {
        self.new.used + self.old.used
    }
}

impl Gauges {
    pub(super) fn find() -> Result<Self, Failure> {
        let internals = Internals::find().ok_or(Failure::NoCounters)?;
        let data = internals.perf_data().ok_or(Failure::NoCounters)?;

        let generations = [0, 1].map(|generation| {
            let name = format!("sun.gc.generation.{generation}");
            let used = (0..3).filter_map(|space| data.place(&format!("{name}.space.{space}.used")));
            (used.collect(), data.place(&format!("{name}.capacity")))
        });
        let collector = data.collector().ok_or(Failure::UnsupportedCollector)?;
        let spaces = match collector {
            Collector::Serial => Spaces::of_serial(),
            Collector::Parallel => Spaces::of_parallel(),
            _ => None,
        };
        let old_space = match collector {
            Collector::G1 => OldSpace::of_g1(),
            _ => spaces.as_ref().map(OldSpace::of_spaces),
        };
        Ok(Self {
            internals,
            collector,
            spaces,
            old_space,
            class_loads: [
                "java.cls.loadedClasses",
                "java.cls.sharedLoadedClasses",
                "sun.cls.time",
            ]
            .map(|name| data.place(name)),
            invocations: [0, 1, 2]
                .map(|at| data.place(&format!("sun.gc.collector.{at}.invocations"))),
            young_time: data.place("sun.gc.collector.0.time"),
            causes: ["sun.gc.cause", "sun.gc.lastCause"].map(|name| data.place(name)),
            generations,
        })
    }

    pub(super) fn class_loads(&self) -> Option<ClassInit> {
        let [own, shared, time_ns] = self
            .class_loads
            .each_ref()
            .map(|class_load| Some(self.internals.number(class_load.as_ref()?)));
        Some(ClassInit {
            count: own? + shared.unwrap_or(0),
            time_ns: time_ns?,
        })
    }

    pub(super) fn read(&self) -> Reading {
        let number = |place: &Option<Place>| place.as_ref().map_or(0, |p| self.internals.number(p));
        let [young, full, concurrent] = self.invocations.each_ref().map(number);
        let [mut new, mut old] = self.generations.each_ref().map(|(spaces, capacity)| {
            let used = spaces
                .iter()
                .map(|place| self.internals.number(place))
                .sum();
            SpaceUsage::new(used, number(capacity))
        });
        if let Some(spaces) = &self.spaces {
            [new.used, old.used] = spaces.used();
        }
        let eden_used = number(&self.generations[0].0.first().cloned());
        let total = self.internals.total_collections();
        let young_ns = number(&self.young_time);
        Reading {
            young,
            full,
            concurrent,
            total,
            young_ns,
            new,
            old,
            eden_used,
        }
    }

    /// Returns whether the used bytes of a reading are right only at the end of a collection.
    pub(super) fn sizes_lag(&self) -> bool {
        self.spaces.is_none() && matches!(self.collector, Collector::Serial | Collector::Parallel)
    }

    /// Returns the cause of the collection that is ending. Some collectors have already moved it to
    /// the counter for the last cause.
    pub(super) fn cause(&self) -> Option<String> {
        let causes = self
            .causes
            .iter()
            .flatten()
            .map(|place| self.internals.text(place));
        causes.into_iter().find(|cause| cause != "No GC")
    }

    /// From this size on, G1 gives an object regions of its own.
    pub(super) fn humongous_bytes(&self) -> Option<u64> {
        let region = self.internals.region_bytes.unwrap_or(1 << 20);
        (self.collector == Collector::G1).then_some(region / 2)
    }
}
