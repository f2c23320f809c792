//! What is known of one isolate group, which has one heap, and the records that are made of that.

use std::time::{Duration, Instant};

use super::protocol::Collection;
use super::stopwatch::Stopwatch;
use crate::format::foreign::dart::{Heaps, Profile};
use crate::model::{
    Accuracies, Accuracy, Action, HeapInfo, Kind, Measure, Offer, Record, TICK, Tables, now_ns,
};
use crate::support::PauseModel;

const COUNTED: [Measure; 2] = [Measure::Live, Measure::Spaces];
/// The fixed cost is for writing out the classes. The cost of a byte is for a heap of small objects.
const COUNTING: PauseModel = PauseModel::new(Duration::from_millis(50), 0.4);
const COLLECTING_AND_COUNTING: PauseModel = PauseModel::new(Duration::from_millis(50), 3.0);
/// The VM reports the pause that starts concurrent marking as a collection of this type.
const START_OF_MARKING: &str = "StartCMark";
/// Marking mostly starts right after a scavenge, so a profile waits this long for news of it.
const NEWS_OF_MARKING: Duration = Duration::from_millis(20);
/// The echo that ends a profile's pause is sent right behind the profile.
const ECHO_TIMEOUT: Duration = Duration::from_millis(100);
/// What the VM calls a collection that a client of its service asked for.
const ASKED: &str = "debugging";

/// A profile that has been asked for, and has no record yet.
pub(super) struct PendingProfile {
    pub is_exact: bool,
    follows_major: bool,
    pub asked: Instant,
    pub stopwatch: Stopwatch,
    /// The collections that it forced have records of their own, with this much of its pause.
    collecting: Duration,
    /// This is the VM's answer, and when it came.
    pub answer: Option<(Profile, Instant)>,
}

pub(super) struct Group {
    pub id: u32,
    /// The service's id for it, and for the isolate that it is asked through.
    pub key: String,
    pub isolate: String,
    tables: Tables,
    /// Of the last profile.
    accuracy: Option<Accuracy>,
    heaps: Option<Heaps>,
    /// The VM counts this many more collections than we do: those from before the watch, and the
    /// starts of marking.
    unseen: u64,
    /// While concurrent marking is under way, this is the pause that started it.
    marking: Option<Duration>,
    counting: PauseModel,
    collecting_and_counting: PauseModel,
    pub pending: Option<PendingProfile>,
    seq: u64,
    /// Whether the latest collection was a major one that no profile has followed.
    pub owes_profile: bool,
    /// This is the first collection since the last profile, or the start of the watch.
    changed: Option<Instant>,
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
            marking: None,
            counting: COUNTING,
            collecting_and_counting: COLLECTING_AND_COUNTING,
            pending: None,
            seq: 0,
            owes_profile: false,
            changed: Some(Instant::now()),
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
        let model = if collects { self.collecting_and_counting } else { self.counting };
        Some(model.predict(self.heaps?.usage().used?))
    }

    /// Returns from when an unasked profile has something new to show, and does no harm. A profile
    /// would finish concurrent marking within its pause, so none is taken during that.
    pub(super) fn profile_is_useful_at(&self) -> Option<Instant> {
        if self.marking.is_some() {
            return None;
        }
        let changed = self.changed?;
        Some(if self.owes_profile { changed } else { changed + NEWS_OF_MARKING })
    }

    /// Returns `None` if another isolate has told of it, or if it only starts a collection.
    pub(super) fn collected(&mut self, event: Collection) -> Option<Record> {
        let (now, was) = (Heaps { new: event.new, old: event.old }, self.heaps);
        match was {
            Some(was) if was.collections() >= now.collections() => return None,
            Some(_) => {}
            None => self.unseen = now.collections().saturating_sub(1),
        }
        self.heaps = Some(now);
        let seconds = |heaps: Heaps| heaps.new.time + heaps.old.time;
        let mut pause =
            was.and_then(|was| Duration::try_from_secs_f64(seconds(now) - seconds(was)).ok());
        if event.gc_type.as_deref() == Some(START_OF_MARKING) {
            self.unseen += 1;
            self.marking = Some(pause.unwrap_or_default());
            return None;
        }

        let is_minor = matches!(event.gc_type.as_deref(), Some("Scavenge" | "Evacuate"));
        let forced = event.reason.as_deref() == Some(ASKED);
        if let Some(pending) = &mut self.pending {
            pending.collecting += pause.filter(|_| forced).unwrap_or_default();
        }
        if !is_minor && let Some(first_pause) = self.marking.take() {
            pause = pause.map(|last_pause| first_pause.saturating_add(last_pause));
        }
        self.changed.get_or_insert_with(Instant::now);
        self.owes_profile = !is_minor && !forced;
        Some(Record {
            pause_ns: pause.map(|pause| pause.as_nanos() as u64),
            cause: event.reason,
            forced,
            ..self.record(if is_minor { Kind::Minor } else { Kind::Major })
        })
    }

    pub(super) fn begin_profile(&mut self) -> &PendingProfile {
        self.changed = None;
        self.asked = Some(Instant::now());
        self.pending.insert(PendingProfile {
            is_exact: std::mem::take(&mut self.wants_exact),
            follows_major: std::mem::take(&mut self.owes_profile),
            asked: Instant::now(),
            stopwatch: Stopwatch::new(),
            collecting: Duration::ZERO,
            answer: None,
        })
    }

    /// Returns when a profile that has been answered stops waiting for its echoes.
    pub(super) fn echo_deadline(&self) -> Option<Instant> {
        let (_, answered) = self.pending.as_ref()?.answer.as_ref()?;
        Some(*answered + ECHO_TIMEOUT)
    }

    /// Returns the record of the pending profile, once its pause is known as well as it will be.
    pub(super) fn counted(&mut self) -> Option<Record> {
        let is_late = Instant::now() >= self.echo_deadline()?;
        let pending = self.pending.take_if(|it| is_late || it.stopwatch.elapsed().is_some())?;
        let (profile, answered) = pending.answer?;
        let (table, classes) = profile.into_table();
        let measured = pending.stopwatch.elapsed();
        let whole_pause = measured.unwrap_or(answered - pending.asked);
        let pause = whole_pause.saturating_sub(pending.collecting);
        // A round trip is only an upper bound, and too loose a one to learn from.
        if let (Some(_), Some(used)) = (measured, table.usage.used) {
            self.counting.learn(used, pause);
            if pending.is_exact {
                self.collecting_and_counting.learn(used, whole_pause);
            }
        }
        self.accuracy = Some(if pending.is_exact { Accuracy::Exact } else { Accuracy::UpperBound });
        if pending.is_exact {
            // An exact table stands until the heap changes.
            self.changed = None;
        }
        Some(Record {
            classes: self.tables.changes(classes, false).unwrap_or_default(),
            usage: table.usage,
            follows_major: pending.follows_major || pending.is_exact,
            pause_ns: Some(pause.as_nanos() as u64),
            ..self.record(Kind::Census)
        })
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each collection of the old space takes 1 ms, and no scavenge takes any time.
    fn event(gc_type: &str, scavenges: u64, old_collections: u64) -> Collection {
        let space = |collections: u64, time: f64| json!({"collections": collections, "used": 1000, "capacity": 2000, "time": time});
        let event = json!({
            "isolate": {"id": "isolate", "name": "main", "isolateGroupId": "group"},
            "gcType": gc_type,
            "new": space(scavenges, 0.0),
            "old": space(old_collections, old_collections as f64 / 1000.0),
        });
        serde_json::from_value(event).unwrap()
    }

    #[test]
    fn no_profile_is_useful_from_the_start_of_marking_to_its_end() {
        let mut group = Group::new(0, "group".into(), "isolate".into());
        group.collected(event("Scavenge", 1, 0));
        assert!(group.profile_is_useful_at().is_some());
        assert!(group.collected(event("StartCMark", 1, 1)).is_none());
        group.collected(event("Scavenge", 2, 1));
        assert_eq!(group.profile_is_useful_at(), None);
        let major = group.collected(event("MarkSweep", 2, 2)).unwrap();
        assert_eq!((major.kind, major.collections), (Kind::Major, 3));
        assert_eq!(major.pause_ns, Some(2_000_000));
        assert!(group.profile_is_useful_at().is_some());
    }
}
