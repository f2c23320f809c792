//! What is known of one isolate group, which has one heap, and the records that are made of that.

use std::time::{Duration, Instant};

use super::protocol::Collection;
use crate::format::foreign::dart::{HeapSpace, Heaps, Profile};
use crate::model::{
    Accuracies, Accuracy, Action, HeapInfo, Kind, Measure, Offer, Record, TICK, Tables, now_ns,
};

const COUNTED: [Measure; 2] = [Measure::Live, Measure::Spaces];
/// Writing out the classes, and then for a heap of small objects.
const FIXED_COST: Duration = Duration::from_millis(50);
const COUNT_NANOS_PER_BYTE: f64 = 0.4;
const COLLECT_NANOS_PER_BYTE: f64 = 3.0;
/// What the VM calls a collection that a client of its service asked for.
const ASKED: &str = "debugging";

pub(super) struct Group {
    pub id: u32,
    /// The service's id for it, and for the isolate that it is asked through.
    pub key: String,
    pub isolate: String,
    tables: Tables,
    /// Of the last profile.
    accuracy: Option<Accuracy>,
    heaps: Option<Heaps>,
    /// Collections from before the watch.
    unseen: u64,
    seq: u64,
    /// Whether the latest collection was a major one that no profile has followed.
    pub owes_profile: bool,
    pub has_changed: bool,
    pub wants_exact: bool,
    /// When the last profile was asked for.
    pub asked: Option<Instant>,
    pub next_tick: Instant,
}

pub(super) fn heap_info(id: u32, name: &str) -> HeapInfo {
    let why =
        |it| (!COUNTED.contains(&it)).then_some("the Dart VM tells only what each class has now");
    let accuracy = Accuracies::default().with(&COUNTED, Some(Accuracy::UpperBound));
    HeapInfo { id, live_by_census: true, ..HeapInfo::new(name, accuracy, why) }
}

impl Group {
    pub(super) fn new(id: u32, key: String, isolate: String) -> Self {
        Self {
            id,
            key,
            isolate,
            tables: Tables::default(),
            accuracy: None,
            heaps: None,
            unseen: 0,
            seq: 0,
            owes_profile: false,
            has_changed: true,
            wants_exact: false,
            asked: None,
            next_tick: Instant::now() + TICK,
        }
    }

    /// What the first collection's pause is measured from.
    pub(super) fn begin_at(&mut self, heaps: Heaps) {
        if self.heaps.is_none() {
            (self.unseen, self.heaps) = (heaps.collections(), Some(heaps));
        }
    }

    /// `None` until its size is known.
    pub(super) fn pause(&self, collects: bool) -> Option<Duration> {
        let per_byte = if collects { COLLECT_NANOS_PER_BYTE } else { COUNT_NANOS_PER_BYTE };
        Some(
            FIXED_COST + Duration::from_nanos((self.heaps?.usage().used? as f64 * per_byte) as u64),
        )
    }

    /// `None` if another isolate has told of it.
    pub(super) fn collected(&mut self, event: Collection) -> Option<Record> {
        let (now, was) = (Heaps { new: event.new, old: event.old }, self.heaps);
        was.is_none_or(|was| was.collections() < now.collections()).then_some(())?;
        if was.is_none() {
            self.unseen = now.collections().saturating_sub(1);
        }
        let is_minor = matches!(event.gc_type.as_deref(), Some("Scavenge" | "Evacuate"));
        let seconds = |it: Heaps| [it.new, it.old].map(|it: HeapSpace| it.time).iter().sum::<f64>();
        let forced = event.reason.as_deref() == Some(ASKED);
        (self.heaps, self.has_changed, self.owes_profile) = (Some(now), true, !is_minor && !forced);
        Some(Record {
            pause_ns: was.map(|was| ((seconds(now) - seconds(was)) * 1e9) as u64),
            cause: event.reason,
            forced,
            ..self.record(if is_minor { Kind::Minor } else { Kind::Major })
        })
    }

    pub(super) fn counted(
        &mut self,
        profile: Profile,
        is_exact: bool,
        follows_major: bool,
    ) -> Record {
        let (table, classes) = profile.into_table();
        self.accuracy = Some(if is_exact { Accuracy::Exact } else { Accuracy::UpperBound });
        // An exact table stands until the heap changes.
        self.has_changed &= !is_exact;
        let classes = self.tables.changes(classes, false).unwrap_or_default();
        let follows_major = follows_major || is_exact;
        Record { classes, usage: table.usage, follows_major, ..self.record(Kind::Census) }
    }

    pub(super) fn record(&mut self, kind: Kind) -> Record {
        (self.seq, self.next_tick) = (self.seq + 1, Instant::now() + TICK);
        let pause_ns = self.pause(true).map(|it| it.as_nanos() as u64);
        let what = "This forces a major collection, and then counts every object.";
        Record {
            heap: self.id,
            seq: self.seq,
            time_ns: now_ns(),
            kind,
            collections: self.heaps.map_or(0, |it| it.collections().saturating_sub(self.unseen)),
            accuracy: Accuracies::default().with(&COUNTED, self.accuracy),
            usage: self.heaps.map(|it| it.usage()).unwrap_or_default(),
            offers: [Action::Census, Action::Collect]
                .map(|it| Offer::new(it, pause_ns).described(what))
                .into(),
            ..Record::default()
        }
    }
}
