//! The history of one heap.

use std::sync::Arc;

use super::Pauses;
use super::holders::Walks;
use super::names::Names;
use super::row_summary::RowSummary;
use super::series::Series;
use super::sites::Profiles;
use super::snapshot::{Point, Points, Snapshot};
use super::timeline::Timeline;
use super::verdict::{Finding, Remembered, Rules, findings_after_walk};
use super::workers::Workers;
use crate::model::{
    Accuracy, AgeUnit, Average, Class, Clock, HeapInfo, HeapState, Kind, Measure, Naming, Record,
    Tally,
};

/// Allocation rates are exponential averages with this time constant.
const RATE_SECONDS: f64 = 4.0;
/// Bounds the work for the trend of very many classes together.
const MAX_POINTS_A_STEP: usize = 20_000;
/// The trend keeps this many snapshots of all measurements, and this many of major collections.
const TREND_SNAPSHOTS: usize = 96;
const MAJOR_SNAPSHOTS: usize = 40;
/// A heap with more classes than this keeps fewer snapshots, to bound their memory.
const CLASSES_AT_FULL_DETAIL: usize = 16_000;

#[derive(Clone, Default)]
pub(crate) struct HeapHistory {
    pub state: HeapState,
    pub naming: Naming,
    pub(super) rules: Rules,
    /// These two run parallel to the state's classes.
    pub(super) tracks: Vec<Track>,
    points: Vec<Point>,
    /// Holds the positions of the classes in the order of their names. Sorting them at a key press
    /// would be too slow.
    by_name: Vec<u32>,
    /// Holds snapshots of the classes after each collection, and after the major ones alone.
    pub(super) trend: Series<Snapshot>,
    pub(super) major_snapshots: Series<Snapshot>,
    pub timeline: Timeline,
    pub pauses: Pauses,
    pub first_time_ns: u64,
    /// Counts the records that measured the live objects anew.
    pub(super) measurements: u64,
    /// The averages cover this many major collections and walks.
    pub majors: u64,
    skimmed_majors: bool,
    by_census: bool,
    /// Says whether most objects are freed as they die, as with reference counts. Every record then
    /// measures the live objects, and the only garbage among them is that in cycles.
    pub(super) frees_at_once: bool,
    pub(super) remembered: Remembered,
    pub walks: Walks,
    pub profiles: Profiles,
    /// These are the findings as of the latest walk, the worst first.
    pub(super) growing_holders: Vec<Finding>,
    workers: Workers,
    pub censuses: u64,
    pub(super) generations_cap: Option<u32>,
    rate_clock: RateClock,
}

#[derive(Clone)]
pub(super) struct Track {
    pub names: Names,
    pub summary: RowSummary,
    pub average: Average,
    /// This is the change in live bytes, and the measurement that saw it.
    pub change: (i64, u64),
    /// These are the recently allocated bytes, as of that time on the rate clock.
    recent: (f64, f64),
}

/// Says what a record means for the trends.
#[derive(Clone, Copy)]
struct Role {
    /// It measures the live objects anew.
    measures: bool,
    /// The record's numbers cannot be compared with the earlier ones, so the trends start again.
    restarts: bool,
}

/// Counts the seconds during which the source reported allocations by class.
#[derive(Clone, Copy, Default)]
struct RateClock {
    time_ns: u64,
    seconds: f64,
    /// These seconds decay as the recent bytes do, so that the ratio of the two is a rate.
    recent_seconds: f64,
}

/// Single precision is ample, and twice as fast.
fn fade(seconds: f64) -> f64 {
    ((-seconds / RATE_SECONDS) as f32).exp().into()
}

impl HeapHistory {
    pub(super) fn new(naming: Naming, rules: Rules) -> Self {
        Self {
            naming,
            rules,
            ..Self::default()
        }
    }

    fn count(&mut self, record: &Record, info: &HeapInfo) -> Role {
        let first = self.timeline.moments().is_empty();
        if first {
            (self.first_time_ns, self.rate_clock.time_ns) = (record.time_ns, record.time_ns);
        }
        let elapsed_ns = if first {
            0
        } else {
            record.time_ns.saturating_sub(self.latest().time_ns)
        };
        self.workers.apply(record, elapsed_ns);
        self.by_census = info.live_by_census && !record.live_by_walk;
        self.frees_at_once = info.age_unit == Some(AgeUnit::Ticks);
        self.generations_cap = info.generations_cap;

        let collected = self.pauses.count() > 0;
        let measures = record.accuracy.has(Measure::Live)
            && match record.kind {
                _ if record.live_by_walk => record.walk.is_some(),
                kind if self.by_census => kind == Kind::Census,
                _ if self.frees_at_once => true,
                Kind::Census => !collected,
                Kind::Tick => !collected && !record.classes.is_empty(),
                Kind::Minor | Kind::Major => true,
            };
        // What the first census adds, or the first collection takes away, is no trend.
        let covers_other_objects = record.partial != self.latest().partial
            || record.live_by_walk != self.latest().live_by_walk;
        let had_all_garbage = !collected
            && !record.live_by_walk
            && !self.by_census
            && !self.frees_at_once
            && record.kind != Kind::Tick;
        let restarts = first || covers_other_objects || had_all_garbage;
        if restarts {
            self.remembered = if had_all_garbage {
                Remembered::default()
            } else {
                self.remembered.reviewed(self)
            };
            (self.trend, self.major_snapshots) = Default::default();
        }
        self.measurements += u64::from(measures || restarts || record.kind == Kind::Census);
        self.censuses += u64::from(record.kind == Kind::Census);
        Role { measures, restarts }
    }

    pub(super) fn skim(&mut self, record: &Arc<Record>, info: &HeapInfo) {
        let role = self.count(record, info);
        self.skimmed_majors |= role.measures && record.leaves_out_garbage();
        self.state.apply(record);
        self.timeline.skim(record);
        self.pauses.apply(record);
    }

    pub(super) fn apply(&mut self, record: &Arc<Record>, info: &HeapInfo) {
        let counts_allocation = !self.timeline.moments().is_empty() && record.kind != Kind::Census;
        let Role { measures, restarts } = self.count(record, info);
        self.advance_rate_clock(record, counts_allocation);
        let corrects_trend = self.frees_at_once && record.kind == Kind::Census;
        let before_census = corrects_trend.then(|| self.points.clone());

        self.state.apply(record);
        self.tracks
            .reserve(self.state.classes().len() - self.tracks.len());
        let has_change = measures && !restarts && !corrects_trend;
        let follow = |class: &Arc<Class>| self.follow(class, has_change, counts_allocation);
        let allocated = record
            .classes
            .iter()
            .map(follow)
            .fold(0, u64::saturating_add);
        if let Some(before) = before_census {
            for snapshot in self
                .trend
                .items_mut()
                .iter_mut()
                .chain(self.major_snapshots.items_mut())
            {
                snapshot.correct(&before, &self.points);
            }
        }

        if self.by_name.len() < self.tracks.len() {
            self.by_name
                .extend(self.by_name.len() as u32..self.tracks.len() as u32);
            // This sort only merges the run that is in order.
            let names = |position: u32| &self.tracks[position as usize].names;
            self.by_name.sort_by(|&a, &b| names(a).compare(names(b)));
        }
        self.timeline.apply(record, allocated);
        self.pauses.apply(record);
        if measures {
            self.take_snapshot(record);
            if !record.live_by_walk && self.remembered.is_due(self) {
                self.remembered = self.remembered.reviewed(self);
            }
        }
        if let Some(profile) = &record.profile {
            self.profiles.add(profile, record.time_ns);
        }
        if let Some(walk) = &record.walk {
            let majors = self.pauses.of(Some(Kind::Major)).count;
            self.walks.are_timed = record.clock != Some(Clock::Order);
            self.walks.add(walk, record.collections, majors);
            self.growing_holders = findings_after_walk(self);
        }
    }

    fn advance_rate_clock(&mut self, record: &Record, counts_allocation: bool) {
        // An exact source tells of classes at collections only, though its threads go on.
        if record.kind == Kind::Tick && record.classes.is_empty() && record.activity.is_some() {
            let allocated = |record: &Record| record.activity.map(|all| all.allocated);
            if allocated(record) != allocated(self.state.latest()) {
                return;
            }
        }
        let clock = &mut self.rate_clock;
        let seconds = record.time_ns.saturating_sub(clock.time_ns) as f64 / 1e9;
        clock.time_ns = record.time_ns;
        if counts_allocation {
            clock.seconds += seconds;
            clock.recent_seconds = clock.recent_seconds * fade(seconds) + seconds;
        }
    }

    /// Returns the bytes that it has allocated since its last record.
    fn follow(&mut self, class: &Class, has_change: bool, counts_allocation: bool) -> u64 {
        let Some(position) = self.state.position(class.id) else {
            return 0;
        };
        if position == self.tracks.len() {
            let names = Names::of(&class.name, &self.naming);
            let (summary, average) = Default::default();
            self.tracks.push(Track {
                names,
                summary,
                average,
                change: (0, 0),
                recent: (0.0, 0.0),
            });
            self.points.push(Point::default());
        }
        let track = &mut self.tracks[position];
        let live = class.live.unwrap_or_default();
        let was = std::mem::replace(&mut track.summary, RowSummary::of(class));
        let [ever, earlier] =
            [track.summary, was].map(|summary| summary.allocated.get().unwrap_or(0));
        let allocated = if counts_allocation {
            ever.saturating_sub(earlier)
        } else {
            0
        };
        if has_change {
            let was = was.live.unwrap_or_default();
            track.change = (live.bytes.wrapping_sub(was.bytes) as i64, self.measurements);
        }
        let now = self.rate_clock.seconds;
        track.recent = (
            track.recent.0 * fade(now - track.recent.1) + allocated as f64,
            now,
        );
        self.points[position] = Point {
            bytes: live.bytes as f32,
            error: class.noise_bytes() as f32,
            generations: class.generations.unwrap_or(0),
        };
        allocated
    }

    fn take_snapshot(&mut self, record: &Record) {
        let left = self.left_in_use();
        let limit = record.usage.limit.filter(|&limit| limit > 0);
        let is_upper_bound = record.accuracy.of(Measure::Live) == Some(Accuracy::UpperBound);
        let live_bytes = self.live_bytes();
        let used = record.usage.used.filter(|_| is_upper_bound);
        let snapshot = Snapshot {
            time_ns: record
                .walk
                .as_ref()
                .map_or(record.time_ns, |walk| walk.time_ns),
            measurement: self.measurements,
            collections: record.collections,
            fullness: left
                .zip(limit)
                .map(|(left, limit)| left as f64 / limit as f64),
            lasting_bytes: (record.usage.old.map(|old| old.used).or(record.usage.used))
                .or(record.process.map(|process| process.resident)),
            live_bytes,
            known_garbage: used.map_or(0.0, |used| (live_bytes - used as f64).max(0.0)),
            points: Points::new(
                &self.points,
                self.trend.items().last().map(|last| &last.points),
            ),
        };
        if record.leaves_out_garbage() {
            self.majors += 1;
            for track in &mut self.tracks {
                track.average.add(track.summary.live.unwrap_or_default());
            }
            if record.follows_major || !is_upper_bound {
                self.major_snapshots
                    .push(snapshot.clone(), self.snapshots_within(MAJOR_SNAPSHOTS));
            }
        }
        self.trend
            .push(snapshot, self.snapshots_within(TREND_SNAPSHOTS));
    }

    /// Returns the bytes that the latest walk found reachable, or else that the latest collection left.
    pub(super) fn left_in_use(&self) -> Option<u64> {
        let walk = self.latest().walk.as_ref();
        let walk = walk.or(self.walks.latest.as_ref().map(|tree| &tree.walk));
        walk.map(|walk| walk.reachable.bytes)
            .or_else(|| self.timeline.moments().last()?.after)
    }

    /// Returns how many snapshots to keep. A heap with very many classes gets down to a third of `most`.
    fn snapshots_within(&self, most: usize) -> usize {
        (most * CLASSES_AT_FULL_DETAIL / self.tracks.len().max(1)).clamp(most / 3, most)
    }

    /// Returns the place of each class in the order of names.
    pub(super) fn ranks_by_name(&self) -> Vec<u32> {
        let mut ranks = vec![0; self.by_name.len()];
        for (&at, rank) in self.by_name.iter().zip(0..) {
            ranks[at as usize] = rank;
        }
        ranks
    }

    pub(crate) fn latest(&self) -> &Record {
        self.state.latest()
    }

    /// Returns the pids of the target's workers, if it is a supervisor.
    pub(crate) fn workers(&self) -> &[u32] {
        self.workers.pids()
    }

    /// Returns whether the live objects are known only from separate tables, such as class
    /// histograms.
    pub(crate) fn is_snapshots(&self) -> bool {
        self.by_census
    }

    pub(crate) fn is_of_dumps(&self) -> bool {
        self.walks
            .latest
            .as_ref()
            .is_some_and(|tree| tree.walk.is_of_a_dump)
    }

    /// Returns the recent rate in bytes a second, or `None` until two records have been seen.
    pub(super) fn allocation_rate(&self, position: usize) -> Option<f64> {
        let (bytes, at) = self.tracks[position].recent;
        let clock = self.rate_clock;
        (clock.seconds > 0.0).then(|| bytes * fade(clock.seconds - at) / clock.recent_seconds)
    }

    /// Returns the mean live tally over the major collections seen.
    pub(crate) fn average(&self, position: usize) -> Option<Tally> {
        (self.majors > 0).then(|| self.tracks[position].average.over(self.majors))
    }

    /// Returns false if the averages cover only a sample of the major collections.
    pub(crate) fn has_every_major(&self) -> bool {
        !self.skimmed_majors
    }

    /// Returns the times of the first and the last measurement that trends are drawn from.
    pub(crate) fn trend_span(&self) -> Option<(u64, u64)> {
        Some((
            self.trend.items().first()?.time_ns,
            self.trend.items().last()?.time_ns,
        ))
    }

    /// Returns the noise of these classes together, in bytes. Their sum is `live`.
    pub(crate) fn noise_of(&self, positions: &[usize], live: Option<Tally>) -> f64 {
        match *positions {
            [only] => self.points[only].error.into(),
            _ => live.unwrap_or_default().error_bytes(),
        }
    }

    /// Returns the live bytes of these classes together, in `count` even steps through the trend's
    /// span.
    pub(crate) fn live_over_time(&self, positions: &[usize], count: usize) -> Vec<f64> {
        let (Some((start, end)), all) = (self.trend_span(), self.trend.items()) else {
            return Vec::new();
        };
        let span = u128::from(end.saturating_sub(start));
        let time_at = |step: usize| start + (span * step as u128 / count as u128) as u64;
        let sum = |at: &Snapshot| {
            if positions.len() == self.points.len() {
                at.live_bytes
            } else {
                positions
                    .iter()
                    .map(|&position| f64::from(at.point(position).bytes))
                    .sum()
            }
        };
        let cost = if positions.len() == self.points.len() {
            1
        } else {
            positions.len()
        };
        let total = |step: usize| {
            let time = time_at(step + 1);
            let [first, after] = [time_at(step), time]
                .map(|edge| all.partition_point(|snapshot| snapshot.time_ns <= edge));
            // A mean, since one value from each step would turn a saw-tooth into noise.
            if let Some(within @ [_, _, ..]) = all.get(first..after) {
                let some = within
                    .iter()
                    .step_by(1 + within.len() * cost / MAX_POINTS_A_STEP);
                return some.clone().map(sum).sum::<f64>() / some.count() as f64;
            }
            let from = &all[after.saturating_sub(1)];
            let to = &all[after.min(all.len() - 1)];
            let share = time.saturating_sub(from.time_ns) as f64
                / to.time_ns.saturating_sub(from.time_ns).max(1) as f64;
            sum(from) + (sum(to) - sum(from)) * share.min(1.0)
        };
        // The correction by a census can take an early value below zero.
        (0..count).map(|step| total(step).max(0.0)).collect()
    }

    /// Returns the share of the runtime's own total that the classes account for.
    pub(crate) fn explained(&self) -> Option<f64> {
        let used = self
            .timeline
            .used_when_measured()
            .filter(|&used| used > 0)?;

        self.latest()
            .accuracy
            .has(Measure::Live)
            .then(|| self.live_bytes() / used as f64)
    }

    fn live_bytes(&self) -> f64 {
        self.points.iter().map(|point| f64::from(point.bytes)).sum()
    }
}
