//! Finds the holders that grow. One finding is one cause, with all that it keeps.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::rise::Level;
use super::trend::{MIN_WALKS, Trend};
use super::{Rules, Verdict, limit, pools, seconds};
use crate::analysis::HeapHistory;
use crate::analysis::holders::{HolderKey, HolderTree, Size, WalkSizes};
use crate::model::{HeapInfo, Holder, MappingKind, Naming, Pool, Site};

/// Deeper holders are named in place of one if they account for this share of its growth.
const MIN_SHARE_OF_GROWTH: f64 = 0.7;
/// A class or a part of a holder is named if it has this share of the growth.
const MIN_SHARE_OF_FINDING: f64 = 0.1;
/// The error of a line is 1 with one sample, and close to that if one sample outweighs the rest.
const MAX_ERROR_OF_A_LINE: f32 = 0.9;
const MAX_CLASSES: usize = 3;
const MAX_FINDINGS: usize = 16;
/// A leak has stopped when it rises at less than this share of its rate.
const MIN_PACE: f64 = 0.25;

/// Says why an even rise may be no leak.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Doubt {
    /// Only soft references hold it, and the collector clears those when memory runs out.
    Soft,
    /// It is of objects that go at the next major collection if what they stand for is dead.
    AwaitsCollector,
    /// Only a word on a stack holds it, and nothing shows that the program still uses that word.
    StaleWord,
}

#[derive(Clone, Debug)]
pub(crate) struct Finding {
    /// This is `Growing` or `Leaking`.
    pub verdict: Verdict,
    pub bytes_per_second: f64,
    pub span_ns: u64,
    pub walks: usize,
    /// This is false for dumps that have only an order. The rate and the span then mean something only together.
    pub is_timed: bool,
    /// This is `None` if the heap grows, and no one holder accounts for that.
    pub key: Option<HolderKey>,
    /// These are the holders from the top level down to the one that grows.
    pub chain: Vec<Holder>,
    /// Says whether that holder has ever more objects of its own, and not only more under them.
    pub multiplies: bool,
    /// These classes make up the growth, the largest first.
    pub classes: Vec<String>,
    pub site: Option<Site>,
    pub doubt: Option<Doubt>,
    /// This tells the program's own fields in the chain from those of its runtime.
    pub naming: Naming,
    /// Most of the growth is in this pool, and this share of it is outside the heap.
    pub memory: Pool,
    pub share_outside: f64,
    /// Native memory grows in mappings of this kind.
    pub mappings: Option<MappingKind>,
    /// In a target with several heaps, the finding is about these. The rate is their sum.
    pub heaps: Vec<HeapInfo>,
}

impl Finding {
    /// Makes a finding about the whole heap, from the walks of `window`.
    pub(super) fn of_trend(trend: Trend, window: &[WalkSizes], naming: Naming) -> Self {
        Self {
            verdict: trend.verdict,
            bytes_per_second: trend.per_second,
            span_ns: window[window.len() - 1]
                .time_ns
                .saturating_sub(window[0].time_ns),
            walks: window.len(),
            is_timed: true,
            key: None,
            chain: Vec::new(),
            multiplies: false,
            classes: Vec::new(),
            site: None,
            doubt: None,
            naming,
            memory: Pool::Heap,
            share_outside: 0.0,
            mappings: None,
            heaps: Vec::new(),
        }
    }

    /// Returns whether it is about memory that no object owns.
    pub(crate) fn is_of_a_pool(&self) -> bool {
        self.key.is_none() && self.memory != Pool::Heap
    }

    /// The worst comes first. A holder says more than a pool does, which may grow because of it.
    pub(super) fn order(&self, other: &Self) -> Ordering {
        (other.verdict.cmp(&self.verdict))
            .then(self.is_of_a_pool().cmp(&other.is_of_a_pool()))
            .then(other.bytes_per_second.total_cmp(&self.bytes_per_second))
    }
}

/// Returns the findings after a new walk, the worst first. A leak stays one until it stops.
pub(in crate::analysis) fn findings_after_walk(heap: &HeapHistory) -> Vec<Finding> {
    let walks = &heap.walks;
    let is_full = limit::nearly_full(heap).is_some();
    let Some(tree) = walks
        .latest
        .as_deref()
        .filter(|_| walks.sizes().len() >= MIN_WALKS)
    else {
        return Vec::new();
    };
    let judge = Judge {
        tree,
        sizes: walks.sizes(),
        naming: heap.naming,
        rules: heap.rules,
    };
    let mut found = judge.under(None);
    if found.is_empty() {
        found.extend(judge.trend(None).map(|trend| judge.finding(None, trend)));
    }
    for leak in heap
        .growing_holders
        .iter()
        .filter(|leak| leak.verdict == Verdict::Leaking && !leak.is_of_a_pool())
    {
        let at = leak.key.and_then(|key| tree.find(key));
        let is_related = |other: &Finding| judge.are_related(leak, other);
        let is_leak = |other: &&mut Finding| other.verdict == Verdict::Leaking && is_related(other);
        if let Some(same) = found.iter_mut().find(is_leak) {
            same.site = same.site.take().or_else(|| leak.site.clone());
        } else if !heap.rules.is_short_run
            && at.is_some() == leak.key.is_some()
            && !judge.has_stopped(at, leak, is_full)
        {
            found.retain(|other| !is_related(other));
            found.push(Finding {
                chain: at.map_or_else(Vec::new, |at| tree.chain(at)),
                ..leak.clone()
            });
        }
    }
    // A line is known for as long as any of the walks had it.
    for finding in found
        .iter_mut()
        .filter(|finding| finding.site.is_none() && finding.key.is_some())
    {
        let earlier = heap
            .growing_holders
            .iter()
            .find(|earlier| earlier.key == finding.key);
        finding.site = earlier.and_then(|earlier| earlier.site.clone());
    }
    for finding in &mut found {
        finding.is_timed = walks.are_timed;
    }
    if let Some(memory) = walks.memory() {
        found.extend(pools::findings(
            memory,
            walks.sizes(),
            &found,
            heap.rules,
            heap.naming,
        ));
    }
    found.sort_by(Finding::order);
    found.truncate(MAX_FINDINGS);
    found
}

pub(super) fn levels(sizes: &[WalkSizes], key: Option<HolderKey>) -> Vec<Level> {
    let level = |walk: &WalkSizes| {
        let size = key.map_or(walk.total, |key| walk.of(key));
        Level {
            seconds: seconds(walk.time_ns),
            bytes: size.bytes,
            error: size.error.into(),
        }
    };
    sizes.iter().map(level).collect()
}

/// A holder is known by its index in the tree, and `None` stands for the whole heap.
struct Judge<'a> {
    tree: &'a HolderTree,
    sizes: &'a [WalkSizes],
    naming: Naming,
    rules: Rules,
}

impl Judge<'_> {
    fn levels(&self, at: Option<usize>) -> Vec<Level> {
        levels(self.sizes, at.map(|at| self.tree.key(at)))
    }

    /// Returns a holder's size in the walk `first`, and now.
    fn ends(&self, at: Option<usize>, first: usize) -> [Size; 2] {
        let size = |walk: &WalkSizes| at.map_or(walk.total, |at| walk.of(self.tree.key(at)));
        [first, self.sizes.len() - 1].map(|walk| size(&self.sizes[walk]))
    }

    fn rise(&self, at: Option<usize>, first: usize) -> f64 {
        let [then, now] = self.ends(at, first);
        now.bytes - then.bytes
    }

    fn trend(&self, at: Option<usize>) -> Option<Trend> {
        let of_bytes = self.rules.trend(&self.levels(at), self.tree.bytes as f64);
        let of_count = at.and_then(|at| self.trend_of_threads(at));
        let trend = [of_count, of_bytes]
            .into_iter()
            .flatten()
            .max_by_key(|trend| (trend.verdict, trend.is_even))?;
        // A step up is no growth if the same objects have left another holder.
        let has_only_moved = !trend.is_even && self.rise(None, trend.first) < trend.bytes / 2.0;
        // A stack that gets deeper has its limit, and so only more threads are a leak.
        let is_of_stacks = at.is_some_and(|at| {
            self.memory(at, &trend).0 == Pool::Threads && !self.gains_objects(at, &trend)
        });
        (!has_only_moved && !is_of_stacks).then_some(trend)
    }

    /// A thread that runs compiled code touches less of its stack than the first ones did. So the
    /// number of threads can rise evenly while their bytes do not.
    fn trend_of_threads(&self, at: usize) -> Option<Trend> {
        let holder = self.tree.holder(at);
        holder
            .outside
            .first()
            .filter(|&&(pool, _)| pool == Pool::Threads)?;
        let mean_bytes = holder.retained.bytes as f64 / holder.instances.max(1) as f64;
        let mut levels = self.levels(Some(at));
        for (level, walk) in levels.iter_mut().zip(self.sizes) {
            level.bytes = mean_bytes * f64::from(walk.of(self.tree.key(at)).instances);
        }
        let trend = self.rules.trend(&levels, self.tree.bytes as f64)?;
        let bytes = self.rise(Some(at), trend.first);
        let seconds = levels.last()?.seconds - levels[trend.first].seconds;
        (trend.is_even && bytes > 0.0).then_some(Trend {
            bytes,
            per_second: bytes / seconds,
            ..trend
        })
    }

    /// Returns the pool that has most of a holder's growth, and the share of that outside the heap.
    fn memory(&self, at: usize, trend: &Trend) -> (Pool, f64) {
        let [then, now] = self.ends(Some(at), trend.first);
        let share = (f64::from(now.outside - then.outside) / (now.bytes - then.bytes).max(1.0))
            .clamp(0.0, 1.0);
        let outside = self.tree.holder(at).outside.first().filter(|_| share > 0.5);
        (outside.map_or(Pool::Heap, |&(pool, _)| pool), share)
    }

    fn gains_objects(&self, at: usize, trend: &Trend) -> bool {
        let [then, now] = self.ends(Some(at), trend.first);
        now.instances - then.instances >= 2.0
    }

    fn multiplies(&self, at: usize, trend: &Trend) -> bool {
        let [then, now] = self.ends(Some(at), trend.first);
        let more = f64::from(now.instances - then.instances);
        more >= 2.0 && more * now.bytes / f64::from(now.instances) >= trend.bytes / 2.0
    }

    /// Returns the findings under a holder. The objects that a collection gains are no cause, so
    /// the search ends at them.
    fn under(&self, parent: Option<usize>) -> Vec<Finding> {
        let mut found = Vec::new();
        for &at in self.tree.children(parent) {
            let Some(trend) = self.trend(Some(at)) else {
                found.extend(self.under(Some(at)));
                continue;
            };
            let mut deeper = Vec::new();
            if !self.multiplies(at, &trend) {
                deeper = self.under(Some(at));
            }
            let is_element = |finding: &Finding| {
                let holder = finding.key.and_then(|key| self.tree.find(key));
                finding.multiplies && holder.and_then(|child| self.tree.parent(child)) == Some(at)
            };
            let causes = deeper.iter().filter(|finding| !is_element(finding));
            let explained: f64 = causes.map(|finding| finding.bytes_per_second).sum();
            let worst = deeper.iter().map(|finding| finding.verdict).max();
            let own = self.finding(Some(at), trend);
            let is_explained =
                explained >= MIN_SHARE_OF_GROWTH * trend.per_second && worst >= Some(own.verdict);
            if is_explained || worst > Some(own.verdict) {
                found.extend(deeper);
            } else {
                found.push(own);
            }
        }
        found
    }

    fn finding(&self, at: Option<usize>, trend: Trend) -> Finding {
        let window = &self.sizes[trend.first..];
        let last = &window[window.len() - 1];
        let parts = at.map_or_else(Vec::new, |at| self.growing_parts(at, trend.first));
        let majors = last.majors.saturating_sub(window[0].majors);
        let (memory, share_outside) = at.map_or((Pool::Heap, 0.0), |at| self.memory(at, &trend));
        let site = self.site(at, &parts, memory);
        // A stale word has the address of a dead object, and a collection ends that for a young one.
        let is_proven = site.is_some() && last.collections > window[0].collections;
        let doubt = (self.doubt(&parts))
            .filter(|&doubt| doubt == Doubt::Soft || majors < 2)
            .or((self.may_be_stale(at, window) && !is_proven).then_some(Doubt::StaleWord));
        Finding {
            verdict: doubt.map_or(trend.verdict, |_| Verdict::Growing),
            key: at.map(|at| self.tree.key(at)),
            chain: at.map_or_else(Vec::new, |at| self.tree.chain(at)),
            multiplies: at.is_some_and(|at| self.multiplies(at, &trend)),
            classes: self.classes(&parts),
            site,
            doubt,
            memory,
            share_outside,
            ..Finding::of_trend(trend, window, self.naming)
        }
    }

    /// Returns the holders at and under `at` that have grown themselves, each with its rise.
    fn growing_parts(&self, at: usize, first: usize) -> Vec<(usize, f64)> {
        let own_rise = |at: usize| {
            let children = self.tree.children(Some(at)).iter();
            let under: f64 = children.map(|&child| self.rise(Some(child), first)).sum();
            (at, self.rise(Some(at), first) - under)
        };
        let parts = self.tree.descendants(at).map(own_rise);
        parts.filter(|&(_, rise)| rise > 0.0).collect()
    }

    /// The line that makes the holder's elements says more than the lines that fill them.
    fn site(&self, at: Option<usize>, parts: &[(usize, f64)], memory: Pool) -> Option<Site> {
        let all = parts.iter().map(|&(part, _)| part);
        // What owns the memory is small and has few samples, but any one of them has the line.
        let owners = all
            .clone()
            .filter(|&part| memory != Pool::Heap && !self.tree.holder(part).outside.is_empty());
        if let Some(line) = self.tree.sites(owners).into_iter().next() {
            return Some(line);
        }
        let near = all
            .clone()
            .filter(|&part| Some(part) == at || self.tree.parent(part) == at);
        let lines = [self.tree.sites(near), self.tree.sites(all)].concat();
        // One sample can be the array of a container, which is large however it came to grow.
        let has_several_samples = |site: &&Site| site.live.error < Some(MAX_ERROR_OF_A_LINE);
        let line = lines.iter().find(has_several_samples).or(lines.first());
        line.cloned()
    }

    fn classes(&self, parts: &[(usize, f64)]) -> Vec<String> {
        let mut rises: BTreeMap<&str, f64> = BTreeMap::new();
        for &(at, rise) in parts {
            let made_of = &self.tree.holder(at).made_of;
            let all: f64 = made_of.iter().map(|&(_, bytes)| bytes as f64).sum();
            for (class, bytes) in made_of {
                *rises.entry(class).or_default() += rise * *bytes as f64 / all.max(1.0);
            }
        }
        let mut rises = Vec::from_iter(rises);
        rises.sort_by(|a, b| b.1.total_cmp(&a.1));
        // Arrays of bytes say little by themselves, so a second class is named even if it is small.
        let least = MIN_SHARE_OF_FINDING * rises.iter().map(|&(_, rise)| rise).sum::<f64>();
        let is_of_holder = |class| {
            parts
                .iter()
                .any(|&(at, _)| self.tree.holder(at).class == class)
        };
        let mut named = Vec::new();
        for (class, rise) in rises {
            if rise >= least || named.len() < 2 && is_of_holder(class) {
                named.push(class.to_owned());
            }
        }
        named.truncate(MAX_CLASSES);
        named
    }

    /// A doubt counts if it is about nearly all of the growth.
    fn doubt(&self, parts: &[(usize, f64)]) -> Option<Doubt> {
        let is_mostly = |applies: fn(&Holder) -> bool| {
            let is_under = |at| {
                self.tree
                    .ancestors(at)
                    .any(|at| applies(self.tree.holder(at)))
            };
            let all: f64 = parts.iter().map(|&(_, rise)| rise).sum();
            let doubted = parts.iter().filter(|&&(at, _)| is_under(at));
            doubted.map(|&(_, rise)| rise).sum::<f64>() > MIN_SHARE_OF_GROWTH * all
        };
        if is_mostly(|holder| holder.is_soft) {
            Some(Doubt::Soft)
        } else {
            is_mostly(|holder| holder.awaits_collector).then_some(Doubt::AwaitsCollector)
        }
    }

    /// A dead object gains no new objects, but it can come to retain what the living let go of.
    /// The error of a size is what was new during its walk.
    fn may_be_stale(&self, at: Option<usize>, window: &[WalkSizes]) -> bool {
        at.is_some_and(|at| {
            let mut chain = self.tree.ancestors(at);
            let has_new = |walk: &WalkSizes| walk.of(self.tree.key(at)).error > 0.0;
            chain.any(|at| self.tree.holder(at).is_guess) && !window.iter().any(has_new)
        })
    }

    /// Returns whether one of the two holders is the other, or lies under it.
    fn are_related(&self, a: &Finding, b: &Finding) -> bool {
        let is_under = |lower: HolderKey, upper: HolderKey| {
            let mut above = self
                .tree
                .find(lower)
                .into_iter()
                .flat_map(|at| self.tree.ancestors(at));
            above.any(|at| self.tree.key(at) == upper)
        };
        a.key
            .zip(b.key)
            .is_none_or(|(a, b)| is_under(a, b) || is_under(b, a))
    }

    /// A leak stops rising when it has filled the heap, and is then no better for that.
    fn has_stopped(&self, at: Option<usize>, leak: &Finding, is_full: bool) -> bool {
        let levels = self.levels(at);
        let end = levels[levels.len() - 1];
        let quiet_seconds = seconds(leak.span_ns) / 4.0;
        let mut starts = levels.iter().rev().skip(MIN_WALKS - 1);
        let start = starts.find(|start| end.seconds - start.seconds >= quiet_seconds);
        !is_full
            && start.is_some_and(|start| {
                let expected = leak.bytes_per_second * (end.seconds - start.seconds);
                end.bytes - start.bytes < MIN_PACE * expected
            })
    }
}
