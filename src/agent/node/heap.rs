//! What the session knows of one heap, and the records that it makes of that.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::entry::{VERSIONS, landmark};
use super::port::{Port, Task};
use super::scan::{Scan, ScanPlan};
use super::sites::{self, Interval};
use super::stats;
use super::vm::{Profile, take_start_pause};
use crate::agent::limits::MAX_WAITING_REQUESTS;
use crate::ipc::{Publisher, Ticket};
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

const PROFILER_IS_TAKEN: &str = "No sites: the program runs V8's sampling heap profiler itself";
/// Only the event loop can list the samples. A walk goes without them if it does not turn so soon.
const SAMPLES_TIMEOUT: Duration = Duration::from_millis(500);

/// A shorter task is like any other on the event loop.
const NOTABLE_PAUSE: Duration = Duration::from_millis(1);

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
    /// The main heap tells of the memory of all these heaps, its own included.
    pub of_process: Vec<Arc<Port>>,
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
    version: u32,
    /// This is set while sites are on.
    interval: Option<Interval>,
    /// This many bytes were in use after the last collection.
    left_in_use: Option<u64>,
    /// These requests wait for the event loop, until the next tick.
    wanted_samples: Vec<Ticket>,
    /// A monitor asks for samples before and after each of its walks.
    pub requests_for_samples: u64,
}

impl<'a> Heap<'a> {
    pub(super) fn open(port: Arc<Port>, publisher: &'a Publisher, version: u32) -> Self {
        let accuracy = scanned(port.anchor.is_ok().then_some(Accuracy::UpperBound));
        let why = |measure| match measure {
            _ if SCANNED.contains(&measure) => port.anchor.as_ref().err().copied(),
            Measure::Before | Measure::DeadSizes | Measure::OverAllocated => {
                Some("only V8's object stats have it")
            }
            Measure::Sites => Some("they come with walks"),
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
            of_process: Vec::new(),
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
            version,
            interval: None,
            left_in_use: None,
            wanted_samples: Vec::new(),
            requests_for_samples: 0,
        }
    }

    pub(super) fn is_walked(&self) -> bool {
        self.requests_for_samples > 1
    }

    /// Only a walk can tie a sample to its object, so the profiler runs only for a monitor that walks.
    pub(super) fn take_sites(&mut self, is_wanted: bool) {
        let is_on = is_wanted && self.requests_for_samples > 0 && VERSIONS.contains(&self.version);
        if is_on != self.interval.is_some() {
            self.interval = is_on.then(|| Interval::new(Instant::now()));
        }
        let bytes = self.interval.as_ref().map_or(0, |interval| interval.bytes);
        self.port.sample_every(bytes);
    }

    pub(super) fn ask_for_samples(&mut self, ticket: Ticket) {
        if self.wanted_samples.len() < MAX_WAITING_REQUESTS {
            self.wanted_samples.push(ticket);
        }
        if self.interval.is_none() {
            return self.tick();
        }
        self.port.ask(Task::ListSamples);
        self.next_tick = Instant::now() + SAMPLES_TIMEOUT;
    }

    pub(super) fn sampled(&mut self, profile: Option<&Profile>, pause: Duration) {
        self.answer(profile);
        self.publish(Record {
            own_pause: (pause >= NOTABLE_PAUSE)
                .then(|| OwnPause::new("listing the samples", pause)),
            ..self.moment(Kind::Tick)
        });
    }

    fn answer(&mut self, profile: Option<&Profile>) {
        if self.wanted_samples.is_empty() {
            return;
        }
        let mut samples = profile.map(sites::samples_of).unwrap_or_default();
        samples.landmarks.extend(self.landmarks());
        if let Some(interval) = &mut self.interval {
            interval.note_samples(samples.objects.len());
        }
        for ticket in self.wanted_samples.drain(..) {
            ticket.grant_with(samples.clone());
        }
    }

    fn landmarks(&self) -> Vec<(String, u64)> {
        let landmarks = (self.port.landmarks()).chain([(landmark::VERSION, self.version.into())]);
        let landmarks = landmarks.chain(self.of_process.iter().flat_map(|port| port.memory()));
        landmarks
            .map(|(name, value)| (name.into(), value))
            .collect()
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
        let left = std::mem::replace(&mut self.left_in_use, record.usage.used);
        if let Some((interval, (left, before))) = self
            .interval
            .as_mut()
            .zip(left.zip(record.usage.used_before))
        {
            interval.count(Instant::now(), before.saturating_sub(left));
        }
        self.owes_scan = record.kind == Kind::Major;
        if record.forced {
            self.last_forced = record.clone();
        }
        self.publish(record);
    }

    pub(super) fn tick(&mut self) {
        self.answer(None);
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

    /// Walks count better than scans, so beside them scans run only if `is_asked_for`.
    pub(super) fn scan_work(&self, is_asked_for: bool) -> Work {
        let has_changed = |(used, began): (Option<u64>, Instant)| {
            used != self.port.usage().used && began.elapsed() >= TICK
        };
        let timing = match self.proof {
            _ if self.is_walked() && !is_asked_for => Timing::Unwanted,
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
        if self.wanted_samples.is_empty() {
            self.next_tick = Instant::now() + TICK;
        }
        let mut notes = Vec::new();
        if self.port.is_profiler_taken.load(Ordering::Relaxed) {
            notes.push(PROFILER_IS_TAKEN.into());
        }
        if self.accuracy == Some(Accuracy::Estimated) && !self.is_walked() {
            notes.push(MOVED.into());
        }
        if let Proof::Failed(why) = self.proof
            && !self.is_walked()
        {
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
            sample_events: (self.port.take_batch())
                .map(|batch| Arc::new(batch.into_events(self.landmarks()))),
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
