//! What the session knows of one heap, and the records that it makes of that.

use std::sync::Arc;
use std::time::Instant;

use super::port::{Port, Task};
use super::scan::{Scan, ScanPlan};
use super::stats;
use super::vm::take_start_pause;
use crate::ipc::Publisher;
use crate::model::{
    Accuracies, Accuracy, Class, HeapInfo, Kind, Measure, Offer, OwnPause, Record, TICK, Tables,
    now_ns,
};
use crate::schedule::{Job, Timing, Work};

const SCANNED: [Measure; 3] = [Measure::Live, Measure::Sizes, Measure::Subtypes];
/// A scan that races a collection can miss the planted objects, so it gets this many tries.
const TRIALS: u8 = 3;
const UNPROVEN: &str = "a scan did not find the objects that were planted for it";
const MOVED: &str = "Collections moved objects during the last scan, so it may have missed some";

/// Scans are believed only once one has found the objects that `agent.js` plants.
enum Proof {
    Wanted { trials: u8 },
    Given,
    Failed(&'static str),
}

pub(super) struct Heap<'a> {
    pub port: Arc<Port>,
    pub id: u32,
    publisher: &'a Publisher,
    /// The session keeps these up to date, and each record repeats them.
    pub offers: Vec<Offer>,
    /// This is the forced collection that waits for the heap's event loop.
    pub collection: Option<Job>,
    proof: Proof,
    tables: Tables,
    /// This is the accuracy of the last scan.
    accuracy: Option<Accuracy>,
    /// V8's object stats get a heap of their own, once they have been asked for.
    types: Option<(u32, Tables)>,
    last_forced: Record,
    collections: u64,
    /// Says whether the latest collection was a major one that no scan has followed.
    owes_scan: bool,
    /// This is what was in use at the last scan, and when that scan began.
    scanned: Option<(Option<u64>, Instant)>,
    was_interrupted: bool,
    pub next_tick: Instant,
}

impl<'a> Heap<'a> {
    pub(super) fn open(port: Arc<Port>, publisher: &'a Publisher) -> Self {
        let accuracy = scanned(port.anchor.is_ok().then_some(Accuracy::UpperBound));
        let why = |measure| match measure {
            _ if SCANNED.contains(&measure) => port.anchor.as_ref().err().copied(),
            Measure::Before | Measure::DeadSizes | Measure::OverAllocated => {
                Some("only V8's object stats have it")
            }
            _ => Some("V8 does not tell of each allocation and death"),
        };
        let info = HeapInfo {
            live_by_census: true,
            ..HeapInfo::new(&port.name, accuracy, why)
        };
        Self {
            id: publisher.add_heap(info),
            proof: port
                .anchor
                .map_or_else(Proof::Failed, |_| Proof::Wanted { trials: TRIALS }),
            port,
            publisher,
            offers: Vec::new(),
            collection: None,
            tables: Tables::default(),
            accuracy: None,
            types: None,
            last_forced: Record::default(),
            collections: 0,
            owes_scan: false,
            scanned: None,
            was_interrupted: false,
            next_tick: Instant::now() + TICK,
        }
    }

    /// Returns the ids that monitors know it by: its own, and that of its object stats.
    pub(super) fn ids(&self) -> impl Iterator<Item = u32> + use<> {
        self.types
            .as_ref()
            .map(|&(id, _)| id)
            .into_iter()
            .chain([self.id])
    }

    pub(super) fn used_bytes(&self) -> u64 {
        self.port.usage().used.unwrap_or(0)
    }

    /// Describes a forced collection, for a request that names any of its ids.
    pub(super) fn collection_work(&self) -> impl Iterator<Item = Work> + use<> {
        let used = self.used_bytes();
        self.ids().map(move |id| Work::new(id, used))
    }

    pub(super) fn collected(&mut self, record: Record) {
        self.collections = record.collections;
        self.owes_scan = record.kind == Kind::Major;
        if record.forced {
            self.last_forced = record.clone();
        }
        self.publish(record);
    }

    pub(super) fn tick(&mut self) {
        self.port.ask(Task::Measure);
        let mut record = self.moment(Kind::Tick);
        if self.id == 0 {
            record.own_pause =
                take_start_pause().map(|pause| OwnPause::new("starting the agent", pause));
        }
        self.publish(record);
    }

    pub(super) fn needs_proof(&self) -> bool {
        matches!(self.proof, Proof::Wanted { .. })
    }

    pub(super) fn scan_work(&self) -> Work {
        let has_changed = |(used, began): (Option<u64>, Instant)| {
            used != self.port.usage().used && began.elapsed() >= TICK
        };
        let timing = match self.proof {
            Proof::Failed(_) => Timing::Unwanted,
            Proof::Wanted { .. } => Timing::Good,
            Proof::Given if self.owes_scan => Timing::Urgent,
            Proof::Given if self.scanned.is_none_or(has_changed) => Timing::Good,
            Proof::Given => Timing::Unwanted,
        };
        Work {
            timing,
            ..Work::new(self.id, 0)
        }
    }

    pub(super) fn begin_scan(&mut self) -> ScanPlan {
        self.scanned = Some((self.port.usage().used, Instant::now()));
        ScanPlan {
            follows_major: std::mem::take(&mut self.owes_scan) && !self.needs_proof(),
            // Where major collections come faster than scans, one scan must run to its end.
            gives_way: !self.was_interrupted,
        }
    }

    /// `None` is a scan that gave way to a major collection.
    pub(super) fn end_scan(&mut self, scan: Option<Scan>) {
        self.was_interrupted = scan.is_none();
        let Some(scan) = scan else { return };
        if let Proof::Wanted { trials } = self.proof {
            self.proof = match trials - 1 {
                _ if scan.is_proven => Proof::Given,
                0 => Proof::Failed(UNPROVEN),
                trials => Proof::Wanted { trials },
            };
        }
        if let Proof::Given = self.proof {
            self.accuracy = Some(if scan.is_whole {
                Accuracy::UpperBound
            } else {
                Accuracy::Estimated
            });
            let record = Record {
                follows_major: scan.follows_major && scan.is_whole,
                classes: changes(&mut self.tables, scan.classes),
                ..self.moment(Kind::Census)
            };
            self.publish(record);
        }
    }

    pub(super) fn enter_stats(&mut self, classes: Vec<Class>) {
        let (heap, tables) = self.types.get_or_insert_with(|| {
            (
                self.publisher.add_heap(stats::heap_info(&self.port.name)),
                Tables::default(),
            )
        });
        self.publisher.publish(Record {
            heap: *heap,
            classes: changes(tables, classes),
            accuracy: stats::accuracy(),
            offers: self.offers.clone(),
            ..self.last_forced.clone()
        });
    }

    fn moment(&self, kind: Kind) -> Record {
        let collections = self.collections;
        let usage = self.port.usage();
        Record {
            kind,
            time_ns: now_ns(),
            collections,
            usage,
            ..Record::default()
        }
    }

    fn publish(&mut self, record: Record) {
        self.next_tick = Instant::now() + TICK;
        let mut notes = Vec::new();
        if self.accuracy == Some(Accuracy::Estimated) {
            notes.push(MOVED.into());
        }
        if let Proof::Failed(why) = self.proof {
            notes.push(format!(
                "No rows by constructor: {why}. A census gives V8's object stats"
            ));
        }
        if self.types.is_some() {
            let name = stats::heap_name(&self.port.name);
            notes.push(format!("V8's object stats are in the heap {name}"));
        }
        self.publisher.publish(Record {
            heap: self.id,
            accuracy: scanned(self.accuracy),
            notes,
            offers: self.offers.clone(),
            ..record
        });
    }
}

fn scanned(accuracy: Option<Accuracy>) -> Accuracies {
    Accuracies::default().with(&SCANNED, accuracy)
}

fn changes(tables: &mut Tables, classes: Vec<Class>) -> Vec<Arc<Class>> {
    let keyed = classes.into_iter().map(|class| (String::new(), class));
    tables.changes(keyed, false).unwrap_or_default()
}
