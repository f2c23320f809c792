//! The cycles of ZGC and Shenandoah. Their pauses and counters do not tell where one ends, and the
//! JVM's management beans do.

use std::time::Duration;

use super::collections::{Collection, Pause};
use super::vm::{CycleCounter, Jni};
use crate::model::{Kind, Record, Usage, now_ns};

pub(super) struct Cycles {
    /// The first lane holds the major cycles. Generational ZGC also runs minor cycles during them,
    /// in the second lane.
    lanes: Vec<Lane>,
}

struct Lane {
    kind: Kind,
    counter: CycleCounter,
    finished: u64,
    open: Option<Open>,
}

struct Open {
    first_pause: u64,
    pauses: u32,
    paused: Duration,
    used_before: u64,
    cause: Option<String>,
}

impl Cycles {
    /// It leaks unless it is released.
    pub(super) fn find(jni: Jni) -> Option<Self> {
        let (counters, others) = CycleCounter::all(jni)?
            .into_iter()
            .partition::<Vec<_>, _>(|counter| !counter.name.ends_with("Pauses"));
        for counter in others {
            counter.release(jni);
        }
        let lane = |counter: CycleCounter| Lane {
            kind: if counter.name.contains("Minor") {
                Kind::Minor
            } else {
                Kind::Major
            },
            finished: counter.finished(jni).unwrap_or(0),
            counter,
            open: None,
        };
        let mut lanes: Vec<Lane> = counters.into_iter().map(lane).collect();
        lanes.sort_by_key(|lane| lane.kind == Kind::Minor);
        (!lanes.is_empty()).then_some(Self { lanes })
    }

    pub(super) fn is_generational(&self) -> bool {
        self.lanes.len() > 1
    }

    /// Shenandoah with generations counts its minor cycles and its major ones as one.
    pub(super) fn are_mixed(&self) -> bool {
        !self.is_generational() && self.lanes[0].counter.pools > 1
    }

    /// The count starts when the JVM starts.
    pub(super) fn count(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.finished).sum()
    }

    fn lane_of(&self, pause: &Pause) -> usize {
        usize::from(self.is_generational() && pause.after.young > pause.before.young)
    }

    /// Returns the kind of the open cycle, if `pause` is sure to be the first of the next one.
    pub(super) fn superseded_by(&self, pause: &Pause) -> Option<Kind> {
        let lane = &self.lanes[self.lane_of(pause)];
        let pauses = lane.open.as_ref()?.pauses;
        // ZGC counts a collection where marking starts.
        let starts_marking = pause.before.total != pause.after.total;
        let is_first = match (self.is_generational(), lane.kind) {
            // Shenandoah has at most four pauses in a cycle.
            (false, _) => starts_marking || pauses >= 4,
            (true, Kind::Minor) => starts_marking,
            // A major cycle has five, and can begin with a young one of three more.
            (true, _) => starts_marking && pauses >= 5,
        };
        is_first.then_some(lane.kind)
    }

    pub(super) fn add(&mut self, pause: &Pause) {
        let at = self.lane_of(pause);
        let open = self.lanes[at].open.get_or_insert_with(|| Open {
            first_pause: pause.number,
            pauses: 0,
            paused: Duration::ZERO,
            used_before: pause.after.used(),
            cause: pause.cause.clone(),
        });
        open.pauses += 1;
        open.paused += pause.length;
    }

    pub(super) fn is_open(&self) -> bool {
        self.first_open_pause().is_some()
    }

    /// Returns the first pause of a cycle that is under way. The cycle tests only objects that were
    /// allocated before that pause.
    pub(super) fn first_open_pause(&self) -> Option<u64> {
        self.lanes
            .iter()
            .filter_map(|lane| Some(lane.open.as_ref()?.first_pause))
            .min()
    }

    /// Returns a cycle that has ended since the last call. Its record has only the heap's size
    /// before the cycle. While pauses are `waiting` to be added, the JVM's counters can be ahead by
    /// the cycles of those pauses. They can also count the open cycle, unless that is `superseded`.
    pub(super) fn finished(
        &mut self,
        jni: Jni,
        superseded: Option<Kind>,
        waiting: impl Fn() -> bool,
    ) -> Option<Collection> {
        let ended = |lane: &Lane| {
            // JDK 11 counts a cycle during its last pause, whose end this call waits for.
            let count = lane
                .counter
                .finished(jni)
                .filter(|&count| count > lane.finished)?;
            if waiting() {
                (superseded == Some(lane.kind) && lane.open.is_some()).then_some(lane.finished + 1)
            } else {
                Some(count)
            }
        };
        let (at, count) = self
            .lanes
            .iter()
            .enumerate()
            .find_map(|(at, lane)| Some((at, ended(lane)?)))?;
        self.lanes[at].finished = count;
        let kind = self.lanes[at].kind;
        let open = self.lanes[at].open.take();
        let record = Record {
            kind,
            collections: self.count(),
            time_ns: now_ns(),
            pause_ns: open.as_ref().map(|open| open.paused.as_nanos() as u64),
            usage: Usage {
                used_before: open.as_ref().map(|open| open.used_before),
                ..Usage::default()
            },
            cause: open.and_then(|open| open.cause),
            ..Record::default()
        };
        Some(Collection {
            record,
            tests_newborns: true,
        })
    }

    pub(super) fn release(self, jni: Jni) {
        for lane in self.lanes {
            lane.counter.release(jni);
        }
    }
}
