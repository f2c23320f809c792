//! What is known of one isolate group, which has one heap, and the records that are made of that.

use std::time::{Duration, Instant};

use super::protocol::Collection;
use super::schedules::Schedules;
use super::stopwatch::Stopwatch;
use crate::format::foreign::dart::{Heaps, Profile};
use crate::model::{Accuracies, Accuracy, HeapInfo, Kind, Measure, Record, TICK, Tables, now_ns};
use crate::schedule::{Job, Timing, Work};

const COUNTED: [Measure; 2] = [Measure::Live, Measure::Spaces];
/// The VM reports the pause that starts concurrent marking as a collection of this type.
const START_OF_MARKING: &str = "StartCMark";
/// Marking mostly starts right after a scavenge, so a profile waits this long for news of it.
const NEWS_OF_MARKING: Duration = Duration::from_millis(20);
/// The echo that ends a profile's pause is sent right behind the profile.
const ECHO_TIMEOUT: Duration = Duration::from_millis(100);
/// The VM gives this cause for a collection that a client of its service asked for.
const ASKED: &str = "debugging";

/// This profile has been requested, and has no record yet.
pub(super) struct PendingProfile {
    /// A profile that a user asked for forces a collection first, and so is exact.
    pub job: Job,
    follows_major: bool,
    pub stopwatch: Stopwatch,
    /// The collections that the profile forced have records of their own, with this much of its
    /// pause.
    collecting: Duration,
    /// This is the VM's answer, and when it came.
    pub answer: Option<(Profile, Instant)>,
}

pub(super) struct Group {
    pub id: u32,
    /// These are the service's ids for the group, and for the isolate that requests go through.
    pub key: String,
    pub isolate: String,
    tables: Tables,
    /// This is the accuracy of the last profile.
    accuracy: Option<Accuracy>,
    heaps: Option<Heaps>,
    /// The VM counts this many more collections than we do: those from before the watch, and the
    /// starts of marking.
    unseen: u64,
    /// While concurrent marking is under way, this is the pause that started it.
    marking: Option<Duration>,
    pub pending: Option<PendingProfile>,
    seq: u64,
    /// Says whether the latest collection was a major one that no profile has followed.
    owes_profile: bool,
    /// This is the first collection since the last profile, or the start of the watch.
    changed: Option<Instant>,
    pub next_tick: Instant,
}

pub(super) fn heap_info(id: u32, name: &str) -> HeapInfo {
    let why = |measure| {
        (!COUNTED.contains(&measure)).then_some("the Dart VM tells only what each class has now")
    };
    let accuracy = Accuracies::default().with(&COUNTED, Some(Accuracy::UpperBound));
    HeapInfo {
        id,
        live_by_census: true,
        ..HeapInfo::new(name, accuracy, why)
    }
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
            pending: None,
            seq: 0,
            owes_profile: false,
            changed: Some(Instant::now()),
            next_tick: Instant::now() + TICK,
        }
    }

    /// Sets the totals that the first collection's pause is measured from.
    pub(super) fn begin_at(&mut self, heaps: Heaps) {
        if self.heaps.is_none() {
            (self.unseen, self.heaps) = (heaps.collections(), Some(heaps));
        }
    }

    /// Describes a profile of its heap. It is `None` until the heap's size is known.
    pub(super) fn profile_work(&self, now: Instant) -> Option<Work> {
        let timing = match self.profile_is_useful_at() {
            Some(useful_at) if useful_at <= now && self.owes_profile => Timing::Urgent,
            Some(useful_at) if useful_at <= now => Timing::Good,
            _ => Timing::Unwanted,
        };
        Some(Work {
            timing,
            ..Work::new(self.id, self.heaps?.usage().used?)
        })
    }

    /// Returns from when an unasked profile has something new to show, and does no harm. A profile
    /// would finish concurrent marking within its pause, so none is taken during that.
    pub(super) fn profile_is_useful_at(&self) -> Option<Instant> {
        if self.marking.is_some() {
            return None;
        }
        let changed = self.changed?;
        Some(if self.owes_profile {
            changed
        } else {
            changed + NEWS_OF_MARKING
        })
    }

    /// Returns `None` if another isolate has told of it, or if it only starts a collection.
    pub(super) fn collected(&mut self, event: Collection) -> Option<Record> {
        let now = Heaps {
            new: event.new,
            old: event.old,
        };
        let was = self.heaps;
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

    pub(super) fn begin_profile(&mut self, job: Job) -> &PendingProfile {
        self.changed = None;
        self.pending.insert(PendingProfile {
            job,
            follows_major: std::mem::take(&mut self.owes_profile),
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
    pub(super) fn counted(&mut self, schedules: &mut Schedules) -> Option<Record> {
        let is_late = Instant::now() >= self.echo_deadline()?;
        let pending = self
            .pending
            .take_if(|pending| is_late || pending.stopwatch.elapsed().is_some())?;
        let (profile, answered) = pending.answer?;
        let (table, classes) = profile.into_table();
        let measured = pending.stopwatch.elapsed();
        let round_trip = answered - pending.job.began;
        let pause = measured
            .unwrap_or(round_trip)
            .saturating_sub(pending.collecting);
        let is_exact = pending.job.is_asked();
        // A round trip is only an upper bound, and too loose a one to learn from.
        schedules.finish(
            pending.job,
            table.usage.used,
            round_trip,
            measured.map(|whole| (whole, pause)),
        );
        self.accuracy = Some(if is_exact {
            Accuracy::Exact
        } else {
            Accuracy::UpperBound
        });
        if is_exact {
            // An exact table stands until the heap changes.
            self.changed = None;
        }
        Some(Record {
            classes: self.tables.changes(classes, false).unwrap_or_default(),
            usage: table.usage,
            follows_major: pending.follows_major || is_exact,
            pause_ns: Some(pause.as_nanos() as u64),
            ..self.record(Kind::Census)
        })
    }

    pub(super) fn record(&mut self, kind: Kind) -> Record {
        (self.seq, self.next_tick) = (self.seq + 1, Instant::now() + TICK);
        Record {
            heap: self.id,
            seq: self.seq,
            time_ns: now_ns(),
            kind,
            collections: self
                .heaps
                .map_or(0, |heaps| heaps.collections().saturating_sub(self.unseen)),
            accuracy: Accuracies::default().with(&COUNTED, self.accuracy),
            usage: self.heaps.map(|heaps| heaps.usage()).unwrap_or_default(),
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
