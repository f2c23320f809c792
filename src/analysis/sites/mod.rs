//! The profiles of a heap: the figures of each stack in the latest, with their rates.

mod flame;
mod lines;
mod span;

use std::hash::BuildHasher;
use std::ops::AddAssign;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

pub(crate) use self::flame::Flame;
pub(crate) use self::lines::{Line, SiteQuery};
pub(crate) use self::span::between;
use super::series::{Series, Timed};
use crate::model::{Profile, ProfileRow, Tally};

const MAX_PROFILES: usize = 16;
/// A rate of allocation is the mean over at least this time, where the profiles go back so far.
const RATE_NS: u64 = 8_000_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum SiteMeasure {
    Live,
    Growth,
    #[default]
    Rate,
    Allocated,
    Promoted,
    DiedOld,
}

/// Holds the figures of one stack, or of several together.
#[derive(Clone, Copy, Default)]
pub(crate) struct SiteFigures {
    pub live: Tally,
    /// Both are in bytes a second.
    pub growth: f64,
    pub rate: f64,
    pub allocated: Tally,
    pub promoted: Tally,
    pub died_old: Tally,
}

impl SiteFigures {
    /// One profile alone gives no rates.
    pub(crate) fn of_row(row: &ProfileRow) -> Self {
        Self {
            live: row.site.live,
            allocated: row.allocated,
            promoted: row.promoted,
            died_old: row.died_old,
            ..Self::default()
        }
    }

    pub(crate) fn of(&self, measure: SiteMeasure) -> f64 {
        match measure {
            SiteMeasure::Live => self.live.bytes as f64,
            SiteMeasure::Growth => self.growth,
            SiteMeasure::Rate => self.rate,
            SiteMeasure::Allocated => self.allocated.bytes as f64,
            SiteMeasure::Promoted => self.promoted.bytes as f64,
            SiteMeasure::DiedOld => self.died_old.bytes as f64,
        }
    }
}

impl AddAssign for SiteFigures {
    fn add_assign(&mut self, other: Self) {
        self.live += other.live;
        self.growth += other.growth;
        self.rate += other.rate;
        self.allocated += other.allocated;
        self.promoted += other.promoted;
        self.died_old += other.died_old;
    }
}

/// Keeps of one profile only what rates need: the allocated and the live bytes of each stack.
#[derive(Clone)]
struct Totals {
    time_ns: u64,
    bytes: Arc<FxHashMap<u64, [u64; 2]>>,
}

impl Timed for Totals {
    fn time_ns(&self) -> u64 {
        self.time_ns
    }
}

fn key_of(row: &ProfileRow) -> u64 {
    FxBuildHasher.hash_one((&row.site.frames, &row.class))
}

#[derive(Clone, Default)]
pub(crate) struct Profiles {
    pub latest: Option<Arc<Profile>>,
    /// The first is the empty one at which the counts began.
    totals: Series<Totals>,
}

impl Profiles {
    pub(super) fn add(&mut self, profile: &Arc<Profile>, time_ns: u64) {
        if self
            .latest
            .as_ref()
            .is_none_or(|latest| latest.since_ns != profile.since_ns)
        {
            self.totals = Series::default();
            let start = Totals {
                time_ns: profile.since_ns.min(time_ns),
                bytes: Arc::default(),
            };
            self.totals.push(start, MAX_PROFILES);
        }
        let mut bytes = FxHashMap::<_, [u64; 2]>::default();
        for row in &profile.rows {
            let [allocated, live] = bytes.entry(key_of(row)).or_default();
            *allocated = allocated.saturating_add(row.allocated.bytes);
            *live = live.saturating_add(row.site.live.bytes);
        }
        let bytes = Arc::new(bytes);
        self.totals.push(Totals { time_ns, bytes }, MAX_PROFILES);
        self.latest = Some(profile.clone());
    }

    /// Returns the times at which the counts began, and of the latest profile.
    pub(crate) fn span_ns(&self) -> Option<(u64, u64)> {
        let all = self.totals.items();
        Some((all.first()?.time_ns, all.last()?.time_ns))
    }

    pub(crate) fn measures(&self) -> Vec<SiteMeasure> {
        use SiteMeasure::*;
        let has_promotions = self
            .latest
            .as_ref()
            .is_some_and(|profile| profile.has_promotions);
        let all = [Live, Growth, Rate, Allocated, Promoted, DiedOld].into_iter();
        all.filter(|&measure| measure != Promoted || has_promotions)
            .collect()
    }

    /// Growth is over the later half of the time.
    pub(crate) fn stacks(&self) -> Vec<(&ProfileRow, SiteFigures)> {
        let (Some(profile), [earlier @ .., now]) = (&self.latest, self.totals.items()) else {
            return Vec::new();
        };
        let before = |age_ns: u64| {
            let old_enough =
                earlier.partition_point(|then| now.time_ns.saturating_sub(then.time_ns) >= age_ns);
            &earlier[old_enough.saturating_sub(1)]
        };
        let pace = |then: &Totals, key: u64, index: usize| {
            let bytes = |totals: &Totals| {
                totals
                    .bytes
                    .get(&key)
                    .map_or(0.0, |bytes| bytes[index] as f64)
            };
            (bytes(now) - bytes(then)) * 1e9
                / now.time_ns.saturating_sub(then.time_ns).max(1) as f64
        };
        let (lately, midway) = (
            before(RATE_NS),
            before(now.time_ns.saturating_sub(earlier[0].time_ns) / 2),
        );
        // Two rows have the same key if their classes have the same name.
        let mut seen = rustc_hash::FxHashSet::default();
        let figures = |row| {
            let key = key_of(row);
            let share = f64::from(u8::from(seen.insert(key)));
            let figures = SiteFigures {
                growth: share * pace(midway, key, 1),
                rate: share * pace(lately, key, 0).max(0.0),
                ..SiteFigures::of_row(row)
            };
            (row, figures)
        };
        profile.rows.iter().map(figures).collect()
    }
}
