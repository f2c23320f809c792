//! Keeps what each stack has allocated and what became of that, and makes profiles of it.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::sample::{Estimate, Sample};
use super::sites::Stack;
use crate::model::{Profile, ProfileRow, Site, now_ns};

/// A profile has this many stacks, and one more row for all others.
const MAX_ROWS: usize = 400;
/// Past this many stacks, the counts of the less important half go to that row for good.
const MAX_STACKS: usize = 2048;
/// Profiles are a tenth of the watch apart, but within these bounds.
const INTERVALS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));
/// Whatever is in use at a collection survives that one, and so is not old yet.
const OLD_AGE: u8 = 2;

#[derive(Clone, Copy, Default)]
struct Counts {
    allocated: Estimate,
    live: Estimate,
    promoted: Estimate,
    died_old: Estimate,
    /// This many bytes had been allocated at the last profile.
    reported_bytes: f64,
}

struct Entry {
    stack: Arc<Stack>,
    class: u32,
    counts: Counts,
}

pub(crate) struct StackStatistics {
    /// The key is the address of a stack, which its entry keeps in use, and a class.
    entries: FxHashMap<(usize, u32), Entry>,
    others: Counts,
    since_ns: u64,
    next_profile_ns: u64,
}

impl Counts {
    fn plus(self, other: Self) -> Self {
        Self {
            allocated: self.allocated.plus(other.allocated),
            live: self.live.plus(other.live),
            promoted: self.promoted.plus(other.promoted),
            died_old: self.died_old.plus(other.died_old),
            reported_bytes: self.reported_bytes + other.reported_bytes,
        }
    }

    /// A stack that has only now become busy has a small share of all that was ever allocated.
    fn measures(&self) -> [f64; 5] {
        [
            self.allocated.bytes,
            self.allocated.bytes - self.reported_bytes,
            self.live.bytes,
            self.promoted.bytes,
            self.died_old.bytes,
        ]
    }

    fn largest_share_of(&self, all: &Self) -> f64 {
        let pairs = self.measures().into_iter().zip(all.measures());
        pairs
            .map(|(own, all)| own / all.max(1.0))
            .fold(0.0, f64::max)
    }

    fn row(&self, site: Site, class: Option<String>) -> ProfileRow {
        ProfileRow {
            site: Site {
                live: self.live.tally(),
                ..site
            },
            class,
            allocated: self.allocated.tally(),
            promoted: self.promoted.tally(),
            died_old: self.died_old.tally(),
        }
    }
}

impl StackStatistics {
    /// The counts begin now.
    pub(crate) fn new() -> Self {
        let since_ns = now_ns();
        Self {
            entries: FxHashMap::default(),
            others: Counts::default(),
            since_ns,
            next_profile_ns: since_ns + INTERVALS.0.as_nanos() as u64,
        }
    }

    /// The samples that have a stack stand for those that were passed over by chance.
    fn count<H>(
        &mut self,
        sample: &Sample<H>,
        is_stack_right: bool,
        measure: fn(&mut Counts) -> &mut Estimate,
    ) {
        let Some(stack) = &sample.stack else {
            return;
        };
        let counts = if is_stack_right && !stack.frames.is_empty() {
            let entry = self
                .entries
                .entry((Arc::as_ptr(stack).addr(), sample.class));
            let new = || Entry {
                stack: stack.clone(),
                class: sample.class,
                counts: Counts::default(),
            };
            &mut entry.or_insert_with(new).counts
        } else {
            &mut self.others
        };
        measure(counts).add_drawn_again(sample, sample.stack_chance.into());
    }

    pub(crate) fn allocate<H>(&mut self, sample: &Sample<H>) {
        self.count(sample, true, |counts| &mut counts.allocated);
    }

    pub(crate) fn promote<H>(&mut self, sample: &mut Sample<H>) {
        sample.is_promoted = true;
        self.count(sample, true, |counts| &mut counts.promoted);
    }

    pub(crate) fn bury<H>(&mut self, sample: &Sample<H>) {
        if sample.is_promoted || sample.survived >= OLD_AGE {
            self.count(sample, !sample.may_be_reused, |counts| &mut counts.died_old);
        }
    }

    pub(crate) fn is_profile_due(&self) -> bool {
        now_ns() >= self.next_profile_ns
    }

    /// `live` has the samples that a collection has tested, and not found dead.
    pub(crate) fn profile<'a, H: 'a>(
        &mut self,
        live: impl Iterator<Item = &'a Sample<H>>,
        has_promotions: bool,
        class_name: impl Fn(u32) -> Option<String>,
    ) -> Profile {
        let watched = Duration::from_nanos(now_ns().saturating_sub(self.since_ns));
        self.next_profile_ns =
            now_ns() + (watched / 10).clamp(INTERVALS.0, INTERVALS.1).as_nanos() as u64;
        for sample in live {
            self.count(sample, !sample.may_be_reused, |counts| &mut counts.live);
        }
        let mut ranked = Vec::from_iter(self.entries.drain());
        let sum = |entries: &[(_, Entry)], first: Counts| {
            entries
                .iter()
                .fold(first, |sum, (_, entry)| sum.plus(entry.counts))
        };
        let all = sum(&ranked, self.others);
        ranked.sort_by_cached_key(|(_, entry)| {
            std::cmp::Reverse(entry.counts.largest_share_of(&all).to_bits())
        });
        let (listed, unlisted) = ranked.split_at(ranked.len().min(MAX_ROWS));
        let row = |(_, entry): &(_, Entry)| {
            entry
                .counts
                .row(entry.stack.as_site(), class_name(entry.class))
        };
        let mut rows = Vec::from_iter(listed.iter().map(row));
        let others = sum(unlisted, self.others);
        if others.measures().iter().any(|&bytes| bytes > 0.0) {
            rows.push(others.row(Site::default(), None));
        }

        if ranked.len() > MAX_STACKS {
            self.others = sum(&ranked.split_off(MAX_STACKS / 2), self.others);
        }
        self.entries.extend(ranked);
        let counts = self.entries.values_mut().map(|entry| &mut entry.counts);
        for counts in counts.chain([&mut self.others]) {
            counts.live = Estimate::default();
            counts.reported_bytes = counts.allocated.bytes;
        }
        Profile {
            since_ns: self.since_ns,
            has_promotions,
            rows,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(name: &str, bytes: u64) -> Sample<()> {
        let stack = Stack {
            frames: vec![name.into()],
            own_frame: Some(0),
            maker_frame: Some(0),
        };
        Sample {
            stack: Some(Arc::new(stack)),
            ..Sample::new(Some(()), 0, bytes, 1.0, bytes as f64)
        }
    }

    #[test]
    fn many_stacks_lose_no_byte_and_hide_neither_a_small_keeper_nor_a_newly_busy_one() {
        let mut statistics = StackStatistics::new();
        let keeper = sample("keeper", 8);
        statistics.allocate(&keeper);
        for _ in 0..3 {
            for number in 0..MAX_STACKS {
                statistics.allocate(&sample(&number.to_string(), 1000));
            }
            statistics.profile([&keeper].into_iter(), false, |_| None);
            assert!(statistics.entries.len() <= MAX_STACKS);
        }
        statistics.allocate(&sample("new", 16));
        let rows = statistics
            .profile([&keeper].into_iter(), false, |_| None)
            .rows;
        let bytes: u64 = rows.iter().map(|row| row.allocated.bytes).sum();
        assert_eq!(bytes, 3 * 1000 * MAX_STACKS as u64 + 24);
        assert_eq!(rows.len(), MAX_ROWS + 1);
        let mut first = Vec::from_iter(
            rows[..2]
                .iter()
                .map(|row| (&*row.site.frames[0], row.site.live.bytes)),
        );
        first.sort_unstable();
        assert_eq!(first, [("keeper", 8), ("new", 0)]);
    }
}
