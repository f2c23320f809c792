//! Turns harvests into records.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::census::Census;
use super::collections::{Collected, OLDEST};
use super::measures::{accuracy, accuracy_of};
use super::rows::{Coverage, Row};
use super::sampler::Handle;
use super::tracker::Harvest;
use crate::model::{Accuracy, Class, Kind, Measure, Record, Site};
use crate::probe::sampled::{Reach, SampledStatistics, ThreadStatistics, Watcher};

const HOOKS_WERE_OFF: &str = "The hooks were taken off, as by tracemalloc.stop(): \
    what lived then counts as freed, and is counted anew";

struct Line {
    row: Row,
    /// These are the latest numbers. They come from exact counts where there are any, and otherwise
    /// from samples.
    class: Class,
    /// This estimates the live bytes of the class that a census did not find.
    missed_bytes: f64,
}

pub(super) struct RecordBuilder {
    /// With `--exact`, the samples give only the sites and the spare capacity.
    pub statistics: SampledStatistics<Handle>,
    /// The statistics no longer need these samples, though their blocks are alive.
    pub released: Vec<Handle>,
    counted_threads: Option<ThreadStatistics>,
    lines: Vec<Line>,
    has_census: bool,
    hooks_were_off: bool,
}

struct FreedBlocks<'a> {
    dead: &'a FxHashSet<u64>,
    released: &'a mut Vec<Handle>,
}

impl Watcher<Handle> for FreedBlocks<'_> {
    fn is_dead(&mut self, handle: &Handle) -> bool {
        self.dead.contains(&handle.id)
    }

    fn release(&mut self, handle: Handle) {
        if !self.is_dead(&handle) {
            self.released.push(handle);
        }
    }
}

impl RecordBuilder {
    pub(super) fn new(exact: bool) -> Self {
        Self {
            statistics: SampledStatistics::new(fastrand::Rng::new()),
            released: Vec::new(),
            counted_threads: exact.then(ThreadStatistics::default),
            lines: Vec::new(),
            has_census: false,
            hooks_were_off: false,
        }
    }

    pub(super) fn live_objects(&self) -> u64 {
        self.lines
            .iter()
            .filter_map(|line| line.class.live)
            .map(|live| live.objects)
            .sum()
    }

    /// Returns the record, and the sites of the classes that have changed.
    pub(super) fn enter(
        &mut self,
        harvest: Harvest,
        sites: bool,
    ) -> (Record, Vec<(u32, Vec<Site>)>) {
        let Harvest {
            time_ns,
            collections,
            collected,
            census,
            dead,
            counts,
            ..
        } = harvest;
        for row in harvest.rows {
            self.statistics.add_class(row.name.clone(), row.has_spare);
            self.lines.push(Line {
                row,
                class: Class::default(),
                missed_bytes: 0.0,
            });
        }
        let threads = self
            .counted_threads
            .as_mut()
            .unwrap_or(&mut self.statistics.threads);
        for news in harvest.threads {
            threads.hear(news);
        }
        for (&id, done) in counts.iter().flat_map(|counts| &counts.threads) {
            threads.count(id, done);
        }
        for sample in harvest.samples {
            self.statistics.add(sample);
        }
        let mut freed = FreedBlocks {
            dead: &dead,
            released: &mut self.released,
        };
        self.statistics.collect(
            Reach {
                newborn: true,
                up_to_age: u8::MAX,
            },
            &mut freed,
        );
        self.statistics.stay_small(&mut freed);
        self.has_census &= !harvest.hooks_were_off;
        self.hooks_were_off |= harvest.hooks_were_off;

        let mut record = collected.map(of_collections).unwrap_or_default();
        record.accuracy = accuracy(counts.is_some());
        if let Some(census) = census {
            (record.kind, record.pause_ns) = (Kind::Census, Some(census.pause.as_nanos() as u64));
            record.accuracy = record
                .accuracy
                .relabel(&[Measure::Live, Measure::Sizes], Accuracy::Exact);
            self.enter_census(census);
        }
        if !sites {
            record.accuracy = record.accuracy.with(&[Measure::Sites], None);
        }
        let sampled = self.statistics.take_changes(0);
        let threads = self
            .counted_threads
            .as_ref()
            .unwrap_or(&self.statistics.threads);
        let record = Record {
            time_ns,
            collections,
            partial: !self.has_census,
            activity: Some(threads.all()),
            threads: threads.each(),
            notes: Vec::from_iter(self.hooks_were_off.then(|| HOOKS_WERE_OFF.into())),
            classes: self.changed_classes(sampled.classes, counts.map(|counts| counts.classes)),
            ..record
        };
        (record, sampled.sites)
    }

    /// The blocks that the census missed are shared among the types that they can belong to.
    fn enter_census(&mut self, census: Census) {
        let may_miss =
            |&&(row, _): &&(u32, _)| self.lines[row as usize].row.coverage != Coverage::Whole;
        let found: u64 = census
            .counts
            .iter()
            .filter(may_miss)
            .map(|(_, count)| count.objects)
            .sum();
        let share = census.missed as f64 / found.max(1) as f64;
        for &(row, count) in &census.counts {
            self.lines[row as usize].missed_bytes = share * count.bytes as f64;
        }
        self.statistics.census(&census.counts, census.samples);
        self.has_census = true;
    }

    fn changed_classes(
        &mut self,
        sampled: Vec<Arc<Class>>,
        counted: Option<Vec<Class>>,
    ) -> Vec<Arc<Class>> {
        let mut changed = BTreeSet::new();
        for sampled in sampled.into_iter().map(Arc::unwrap_or_clone) {
            changed.insert(sampled.id);
            let class = &mut self.lines[sampled.id as usize].class;
            match counted {
                Some(_) => class.over_allocated = sampled.over_allocated,
                None => *class = sampled,
            }
        }
        for counted in counted.into_iter().flatten() {
            changed.insert(counted.id);
            let class = &mut self.lines[counted.id as usize].class;
            *class = Class {
                over_allocated: class.over_allocated.take(),
                ..counted
            };
        }
        changed
            .into_iter()
            .map(|id| Arc::new(self.lines[id as usize].to_class(id)))
            .collect()
    }
}

impl Line {
    fn to_class(&self, id: u32) -> Class {
        let own = accuracy_of(self.row.coverage);
        let mut class = Class {
            id,
            name: self.row.name.clone(),
            accuracy: own,
            ..self.class.clone()
        };
        class.keep(&own.unwrap_or(accuracy(false)));
        let tallies = [
            (&mut class.live, self.missed_bytes),
            (&mut class.allocated, self.missed_bytes),
            (&mut class.freed, 0.0),
        ];
        for (tally, missed) in tallies.into_iter().filter(|_| own.is_some()) {
            let Some(tally) = tally else { continue };
            let missed = (missed / tally.bytes.max(1) as f64).min(1.0) as f32;
            // Rounded, since the low bits of an error would fill a recording.
            tally.error = Some((missed.hypot(tally.error.unwrap_or(0.0)) * 1024.0).ceil() / 1024.0);
        }
        class
    }
}

fn of_collections(
    Collected {
        count,
        generation,
        longest,
        forced,
    }: Collected,
) -> Record {
    let joined = if count > 1 {
        format!(", longest of {count}")
    } else {
        String::new()
    };
    Record {
        kind: if generation >= OLDEST {
            Kind::Major
        } else {
            Kind::Minor
        },
        cause: Some(format!("generation {generation}{joined}")),
        pause_ns: longest.map(|pause| pause.as_nanos() as u64),
        forced,
        ..Record::default()
    }
}
