//! What the session knows of one heap, and the records that it makes of that.

use std::sync::Arc;
use std::time::Instant;

use super::port::{Port, Task};
use super::scan::{Order, Scan};
use super::stats;
use super::vm::take_start_pause;
use crate::ipc::Publisher;
use crate::model::{
    Accuracies, Accuracy, Action, Class, HeapInfo, Kind, Measure, Offer, OwnPause, Record, TICK,
    Tables, now_ns,
};

const SCANNED: [Measure; 3] = [Measure::Live, Measure::Sizes, Measure::Subtypes];
/// How many scans may miss the planted objects, as one that races a collection can.
const TRIALS: u8 = 3;
const UNPROVEN: &str = "a scan did not find the objects that were planted for it";
const MOVED: &str = "Collections moved objects during the last scan, so it may have missed some";

enum Proof {
    Wanted { trials: u8 },
    Given,
    Failed(&'static str),
}

pub(super) struct Books {
    pub port: Arc<Port>,
    pub id: u32,
    proof: Proof,
    tables: Tables,
    /// Of the last scan.
    accuracy: Option<Accuracy>,
    /// The heap for V8's object stats, once they have been asked for.
    types: Option<(u32, Tables)>,
    /// The last collection that was forced.
    forced: Record,
    collections: u64,
    /// Whether the latest collection was a major one that no scan has followed.
    owes_scan: bool,
    /// What was in use at the last scan, and when that began.
    scanned: Option<(Option<u64>, Instant)>,
    was_interrupted: bool,
    pub next_tick: Instant,
}

impl Books {
    pub(super) fn open(port: Arc<Port>, publisher: &Publisher) -> Self {
        let accuracy = scanned(port.anchor.is_ok().then_some(Accuracy::UpperBound));
        let why = |measure| match measure {
            _ if SCANNED.contains(&measure) => port.anchor.as_ref().err().copied(),
            Measure::Before | Measure::DeadSizes | Measure::OverAllocated => {
                Some("only V8's object stats have it")
            }
            _ => Some("V8 does not tell of each allocation and death"),
        };
        let info = HeapInfo { live_by_census: true, ..HeapInfo::new(&port.name, accuracy, why) };
        Self {
            id: publisher.add_heap(info),
            proof: port.anchor.map_or_else(Proof::Failed, |_| Proof::Wanted { trials: TRIALS }),
            port,
            tables: Tables::default(),
            accuracy: None,
            types: None,
            forced: Record::default(),
            collections: 0,
            owes_scan: false,
            scanned: None,
            was_interrupted: false,
            next_tick: Instant::now() + TICK,
        }
    }

    pub(super) fn close(&self, publisher: &Publisher) {
        self.types.iter().map(|it| it.0).chain([self.id]).for_each(|id| publisher.end_heap(id));
    }

    pub(super) fn has(&self, heap: u32) -> bool {
        self.id == heap || self.types.as_ref().is_some_and(|it| it.0 == heap)
    }

    pub(super) fn collected(&mut self, record: Record, publisher: &Publisher) {
        self.collections = record.collections;
        self.owes_scan = record.kind == Kind::Major;
        if record.forced {
            self.forced = record.clone();
        }
        self.publish(record, publisher);
    }

    pub(super) fn tick(&mut self, publisher: &Publisher) {
        self.port.ask(Task::Measure);
        let mut record = self.moment(Kind::Tick);
        if self.id == 0 {
            record.own_pause =
                take_start_pause().map(|pause| OwnPause::new("starting the agent", pause));
        }
        self.publish(record, publisher);
    }

    /// The scan that this heap wants next, and since when it has had none.
    pub(super) fn order(&self) -> Option<(Option<Instant>, Order)> {
        let is_proof = matches!(self.proof, Proof::Wanted { .. });
        let has_changed = |(used, at): (Option<u64>, Instant)| {
            used != self.port.usage().used && at.elapsed() >= TICK
        };
        let is_wanted = is_proof || self.owes_scan || self.scanned.is_none_or(has_changed);
        (is_wanted && !matches!(self.proof, Proof::Failed(_))).then_some(())?;
        let order = Order {
            follows_major: self.owes_scan && !is_proof,
            // Where major collections come faster than scans, one must be seen through.
            gives_way: !self.was_interrupted,
        };
        Some((self.scanned.filter(|_| !is_proof).map(|it| it.1), order))
    }

    pub(super) fn begin_scan(&mut self) {
        (self.owes_scan, self.scanned) = (false, Some((self.port.usage().used, Instant::now())));
    }

    /// `None` is a scan that gave way to a major collection.
    pub(super) fn end_scan(&mut self, scan: Option<Scan>, publisher: &Publisher) {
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
            self.accuracy =
                Some(if scan.is_whole { Accuracy::UpperBound } else { Accuracy::Estimated });
            let record = Record {
                follows_major: scan.follows_major && scan.is_whole,
                classes: changes(&mut self.tables, scan.classes),
                ..self.moment(Kind::Census)
            };
            self.publish(record, publisher);
        }
    }

    pub(super) fn enter_stats(&mut self, classes: Vec<Class>, publisher: &Publisher) {
        let add = || (publisher.add_heap(stats::heap_info(&self.port.name)), Tables::default());
        let offers = self.offers();
        let (heap, tables) = self.types.get_or_insert_with(add);
        let (heap, classes, accuracy) = (*heap, changes(tables, classes), stats::accuracy());
        publisher.publish(Record { heap, classes, accuracy, offers, ..self.forced.clone() });
    }

    fn moment(&self, kind: Kind) -> Record {
        let (collections, usage) = (self.collections, self.port.usage());
        Record { kind, time_ns: now_ns(), collections, usage, ..Record::default() }
    }

    fn publish(&mut self, record: Record, publisher: &Publisher) {
        self.next_tick = Instant::now() + TICK;
        let mut notes =
            Vec::from_iter((self.accuracy == Some(Accuracy::Estimated)).then(|| MOVED.into()));
        if let Proof::Failed(why) = self.proof {
            notes.push(format!("No rows by constructor: {why}. A census gives V8's object stats"));
        }
        if self.types.is_some() {
            notes.push(format!(
                "V8's object stats are in the heap {}",
                stats::heap_name(&self.port.name)
            ));
        }
        let (heap, accuracy, offers) = (self.id, scanned(self.accuracy), self.offers());
        publisher.publish(Record { heap, accuracy, notes, offers, ..record });
    }

    fn offers(&self) -> Vec<Offer> {
        let [collect, stats] =
            self.port.predicted_pauses().map(|pause| Some(pause.as_nanos() as u64));
        let what = "This forces a major collection, which counts by V8's instance types.";
        vec![
            Offer::new(Action::Census, stats).described(what),
            Offer::new(Action::Collect, collect),
        ]
    }
}

fn scanned(accuracy: Option<Accuracy>) -> Accuracies {
    Accuracies::default().with(&SCANNED, accuracy)
}

fn changes(tables: &mut Tables, classes: Vec<Class>) -> Vec<Arc<Class>> {
    tables.changes(classes.into_iter().map(|it| (String::new(), it)), false).unwrap_or_default()
}
