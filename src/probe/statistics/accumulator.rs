//! Keeps the statistics of one heap.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::average;
use super::class::{ClassStatistics, Closing};
use super::threads::ThreadStatistics;
use crate::model::{
    Accuracy, Action, Activity, Average, Class, ClassInit, Kind, Measure, Offer, Record, TICK,
    Tally, Usage, now_ns, size_bucket,
};
use crate::probe::counters::{Cell, Rise};
use crate::probe::journal::{Entry, Summary};
use crate::probe::misuse::{Fault, Faults};
use crate::probe::population::{ELDER, NEWBORN};
use crate::probe::report::{Event, Report};
use crate::probe::{HeapConfig, Space, ThreadId, Trigger};

/// A collection that has been open this long is pointed out.
const OVERDUE: Duration = Duration::from_secs(2);

pub(in crate::probe) struct Accumulator {
    pub threads: ThreadStatistics,
    config: HeapConfig,
    /// These three are indexed by class id.
    classes: Vec<ClassStatistics>,
    published: Vec<Option<Arc<Class>>>,
    averages: Vec<Average>,
    /// The class of each sub-type id.
    subtype_classes: Vec<u32>,
    /// The next minor collection can change these classes, and skips the rest.
    awake: BTreeSet<u32>,
    /// All that was reported since a collection last began or ended.
    pending: Report,
    open_since: Option<Instant>,
    /// Collections ended, finished or not.
    collections: u64,
    majors: u64,
    live_bytes: u64,
    last_usage: Usage,
    last_major_pause: Option<Duration>,
    last_record: Option<Instant>,
    /// Says whether threads have counted anything since the last record.
    pub has_news: bool,
}

impl Accumulator {
    pub(in crate::probe) fn new(config: HeapConfig) -> Self {
        Self {
            threads: ThreadStatistics::default(),
            config,
            classes: vec![ClassStatistics::new(0, "(unknown class)".into(), None)],
            published: vec![None],
            averages: vec![Average::default()],
            subtype_classes: vec![0],
            awake: BTreeSet::new(),
            pending: Report::default(),
            open_since: None,
            collections: 0,
            majors: 0,
            live_bytes: 0,
            last_usage: Usage::default(),
            last_major_pause: None,
            last_record: None,
            has_news: false,
        }
    }

    /// Returns the record that `entry` completes, and its report, blank again.
    pub(in crate::probe) fn enter(
        &mut self,
        entry: Entry,
        faults: &Faults,
    ) -> (Option<Record>, Option<Box<Report>>) {
        match entry {
            Entry::Class { name, size } => {
                self.classes
                    .push(ClassStatistics::new(self.classes.len() as u32, name, size));
                self.published.push(None);
                self.averages.push(Average::default());
            }
            Entry::Subtype { class, axis, name } => {
                let id = self.subtype_classes.len() as u32;
                self.classes[class.0 as usize].add_subtype(id, axis, name);
                self.subtype_classes.push(class.0);
                self.awake.insert(class.0);
            }
            Entry::Joined { thread, name } => self.threads.join(thread, name),
            Entry::Exited(thread) => self.threads.exit(thread),
            Entry::Worked { thread, mut report } => {
                report.close();
                self.absorb(thread, &report, faults);
                report.clear();
                return (None, Some(report));
            }
            Entry::Began => {
                self.catch_up(faults);
                self.open_since = Some(Instant::now());
            }
            Entry::Ended(summary) => return (self.close(summary.as_deref(), faults), None),
        }
        (None, None)
    }

    fn absorb(&mut self, thread: ThreadId, report: &Report, faults: &Faults) {
        let mut done = Activity::default();
        for &rise in &report.rises {
            done.allocated += self.absorb_rise(rise, faults);
        }
        for event in Event::ALL {
            for (space, id, row) in report.rows(event) {
                self.pending.row(event, space, id).add(row);
                match event {
                    Event::Gained => done.allocated += row.tally(),
                    Event::Died | Event::Lost => done.freed += row.tally(),
                    _ => {}
                }
            }
        }
        self.threads.credit(thread, done, report.class_init);
        self.has_news = true;
    }

    fn absorb_rise(&mut self, Rise { class, cell, by }: Rise, faults: &Faults) -> Tally {
        let (space, bucket, added) = match cell {
            Cell::Fixed => {
                let size = self.classes[class as usize].fixed_size.unwrap_or_else(|| {
                    // An unknown id has been counted already.
                    if class != 0 {
                        faults.count(Fault::NoFixedSize);
                    }
                    0
                });
                (
                    Space::New,
                    size_bucket(size),
                    Tally::new(by, by.saturating_mul(size)),
                )
            }
            Cell::Bucket(space, bucket) => (space, bucket.into(), Tally::new(by, 0)),
            Cell::Bytes(space) => (space, 0, Tally::new(0, by)),
        };
        let row = self.pending.row(Event::Allocated, space, class);
        row.bytes = row.bytes.saturating_add(added.bytes);
        row.sizes[bucket] = row.sizes[bucket].saturating_add(added.objects);
        row.ages[NEWBORN] = row.ages[NEWBORN].saturating_add(added.objects);
        added
    }

    fn wake_reported(&mut self) {
        for event in Event::ALL {
            let class_of = |id| match event {
                Event::Subtype => self.subtype_classes[id as usize],
                _ => id,
            };
            self.awake
                .extend(self.pending.rows(event).map(|(_, id, _)| class_of(id)));
        }
    }

    fn catch_up(&mut self, faults: &Faults) {
        self.wake_reported();
        for &id in &self.awake {
            self.classes[id as usize].catch_up(&self.pending, faults);
        }
        self.pending.clear();
    }

    fn close(&mut self, summary: Option<&Summary>, faults: &Faults) -> Option<Record> {
        let kind = summary.map(|summary| summary.kind);
        self.wake_reported();
        if kind == Some(Kind::Major) {
            self.awake = (0..self.classes.len() as u32).collect();
        }
        let closing = Closing {
            kind,
            elder_stamp: (self.collections as u32).wrapping_sub(ELDER as u32 - 1),
            config: &self.config,
            report: &self.pending,
            faults,
        };
        let mut unreported = Tally::default();
        let mut dead = 0u64;
        for &id in &self.awake {
            let class = &mut self.classes[id as usize];
            unreported += class.close(&closing);
            dead = dead.saturating_add(class.dead_bytes);
        }
        self.pending.clear();
        self.open_since = None;
        self.collections += 1;

        let summary = summary?;
        let triggered = Some((summary.trigger == Trigger::Allocation).into());
        let done = Activity {
            freed: unreported,
            triggered,
            ..Activity::default()
        };
        self.threads
            .credit(summary.thread, done, ClassInit::default());
        if summary.kind == Kind::Major {
            self.majors += 1;
            self.last_major_pause = Some(summary.pause);
            for (sum, of) in self.averages.iter_mut().zip(&self.classes) {
                sum.add(of.live());
            }
        }
        let classes = self.changed_classes();
        self.last_usage = Usage {
            live: Some(self.live_bytes),
            ..summary.usage.clone()
        };
        Some(Record {
            kind: summary.kind,
            time_ns: summary.time_ns,
            cause: Some(summary.cause.clone()).filter(|cause| !cause.is_empty()),
            forced: summary.trigger == Trigger::Monitor,
            pause_ns: Some(summary.pause.as_nanos() as u64),
            accuracy: self.config.accuracy,
            usage: Usage {
                dead: Some(dead),
                ..self.last_usage.clone()
            },
            classes,
            ..self.record(faults)
        })
    }

    /// Also takes the classes that no longer change off the list of active ones.
    fn changed_classes(&mut self) -> Vec<Arc<Class>> {
        let mut changed = Vec::new();
        self.awake.retain(|&id| {
            let stats = &self.classes[id as usize];
            let published = &mut self.published[id as usize];
            let Some(class) = stats.to_class(&self.config.accuracy) else {
                return false;
            };
            if published.as_deref() == Some(&class) {
                return stats.has_new_objects();
            }
            let was = published
                .as_ref()
                .and_then(|class| class.live)
                .unwrap_or_default();
            self.live_bytes = self
                .live_bytes
                .wrapping_sub(was.bytes)
                .wrapping_add(stats.live().bytes);
            changed.push(published.insert(Arc::new(class)).clone());
            true
        });
        changed
    }

    pub(in crate::probe) fn until_tick(&self) -> Duration {
        self.last_record
            .map_or(Duration::ZERO, |at| TICK.saturating_sub(at.elapsed()))
    }

    /// A tick moves the threads' counts and leaves the classes as the last collection left them.
    /// Before the first one it shows all that was allocated, which is an upper bound of the live
    /// objects.
    pub(in crate::probe) fn tick(&mut self, faults: &Faults) -> Record {
        let mut record = self.record(faults);
        record.accuracy = self.config.accuracy.between_collections();
        record.usage = Usage {
            used_before: None,
            ..self.last_usage.clone()
        };
        if self.collections == 0 {
            let with_garbage = [Measure::Live, Measure::Spaces, Measure::Sizes];
            let unseen = [Measure::OverAllocated, Measure::Subtypes];
            record.accuracy = record
                .accuracy
                .relabel(&with_garbage, Accuracy::UpperBound)
                .with(&unseen, None);
            if self.open_since.is_none() {
                self.catch_up(faults);
                record.classes = self.changed_classes();
            }
        }
        if let Some(open) = self
            .open_since
            .map(|at| at.elapsed())
            .filter(|&open| open > OVERDUE)
        {
            record.notes.push(format!(
                "A collection has been unfinished for {} s",
                open.as_secs()
            ));
        }
        record
    }

    /// Makes the parts that every record has.
    fn record(&mut self, faults: &Faults) -> Record {
        (self.last_record, self.has_news) = (Some(Instant::now()), false);
        let pause_ns = self.last_major_pause.map(|pause| pause.as_nanos() as u64);
        let collect = Offer::new(Action::Collect, pause_ns);
        let mut record = Record {
            time_ns: now_ns(),
            collections: self.collections,
            misuse: faults.list(),
            offers: Vec::from_iter(self.config.collects_on_request.then_some(collect)),
            ..Record::default()
        };
        self.threads.fill(&mut record);
        record
    }

    pub(in crate::probe) fn average_table(&self) -> String {
        average::table(&self.classes, &self.averages, self.majors)
    }
}
