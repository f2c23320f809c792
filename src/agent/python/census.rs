//! Counts the blocks of the heap, and picks some to follow that add up to the same.

use std::time::{Duration, Instant};

use super::counter::Counter;
use super::rows::{BUFFERS, DICT_TABLES, Known, Rows};
use super::sampler::{Handle, Sampler};
use super::vm::{Buffer, Found, Gil, Object, StaticData};
use crate::model::{SIZE_BUCKETS, Tally, size_bucket};
use crate::probe::sampled::Sample;
use crate::schedule::{Limit, PauseModel};

/// It predicts the pause from the number of blocks.
pub(super) const PAUSE: PauseModel = PauseModel::new(Duration::from_millis(2), 65.0);
/// A census picks about this many blocks, each with a chance in proportion to its size.
const SAMPLES: u64 = 12_000;
const USUAL_BLOCK: u64 = 80;
const PAGE_BYTES: u64 = 4096;
/// Rare kinds of blocks get more samples: each stands for at most this share of the similar blocks
/// that came before it.
const SHARE_OF_THE_LIKE: u64 = 6;

/// Holds what a census needs to know before it begins.
pub(super) struct CensusPlan {
    pub limit: Limit,
    /// The GIL was taken at this time.
    pub began: Instant,
    /// This is the number of blocks in use, if the allocator reports it.
    pub blocks: Option<u64>,
    pub statics: StaticData,
}

/// Guesses the number of blocks from resident memory, where the allocator does not tell.
pub(super) fn guess_blocks() -> u64 {
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let pages = sizes
        .split(' ')
        .nth(1)
        .and_then(|pages| pages.parse::<u64>().ok());
    pages.unwrap_or(0) * PAGE_BYTES / USUAL_BLOCK
}

pub(super) struct Census {
    pub counts: Vec<(u32, Tally)>,
    pub samples: Vec<Sample<Handle>>,
    /// This many blocks are in use by the allocator's count, and were not found.
    pub missed: u64,
    pub pause: Duration,
}

#[derive(Clone, Copy, Default)]
struct Pick {
    address: usize,
    bytes: u64,
    spare: u32,
    container: Option<(Buffer, u8)>,
}

/// A stratum holds the blocks of one row and about one size.
#[derive(Clone, Copy, Default)]
struct Stratum {
    all: u64,
    /// These are the latest blocks of the stratum, and the one that will be their sample.
    objects: u64,
    bytes: u64,
    pick: Pick,
    full_at: u64,
}

pub(super) struct Count<'a> {
    gil: Gil<'a>,
    rows: &'a mut Rows,
    counter: Option<&'a mut Counter>,
    began: Instant,
    limit: Limit,
    interval: u64,
    /// Caches the type of the object that is being counted.
    last: Known,
    strata: Vec<Option<Box<[Stratum; SIZE_BUCKETS]>>>,
    picks: Vec<(u32, Pick, Tally)>,
    /// Counts the blocks that belong to another object, such as a list's buffer.
    parts: u64,
    random: fastrand::Rng,
}

impl<'a> Count<'a> {
    pub(super) fn new(
        gil: Gil<'a>,
        rows: &'a mut Rows,
        counter: Option<&'a mut Counter>,
        plan: &CensusPlan,
    ) -> Self {
        let blocks = plan.blocks.unwrap_or_else(guess_blocks);
        Self {
            gil,
            rows,
            counter,
            began: plan.began,
            limit: plan.limit.clone(),
            interval: (blocks * USUAL_BLOCK / SAMPLES).max(4096),
            last: Known::NOTHING,
            strata: Vec::new(),
            picks: Vec::new(),
            parts: 0,
            random: fastrand::Rng::new(),
        }
    }

    #[inline]
    fn add(&mut self, row: u32, pick: Pick) {
        if let Some(counter) = &mut self.counter {
            counter.found(pick.address, row, pick.bytes);
        }
        if u64::from(pick.spare) >= self.interval {
            return self.picks.push((row, pick, Tally::new(1, pick.bytes)));
        }
        if row as usize >= self.strata.len() {
            self.strata.resize(row as usize + 1, None);
        }
        let stratum =
            &mut self.strata[row as usize].get_or_insert_default()[size_bucket(pick.bytes)];
        if stratum.objects == 0 {
            stratum.full_at = (stratum.all / SHARE_OF_THE_LIKE).min(self.interval / pick.bytes);
        }
        (stratum.all, stratum.objects, stratum.bytes) = (
            stratum.all + 1,
            stratum.objects + 1,
            stratum.bytes + pick.bytes,
        );
        if self.random.u64(..stratum.objects) == 0 {
            stratum.pick = pick;
        }
        if stratum.objects >= stratum.full_at {
            self.picks.push((
                row,
                stratum.pick,
                Tally::new(stratum.objects, stratum.bytes),
            ));
            (stratum.objects, stratum.bytes) = (0, 0);
        }
    }

    /// `blocks` is the allocator's count of blocks in use.
    pub(super) fn finish(mut self, sampler: &mut Sampler, blocks: u64) -> Census {
        let mut counts = vec![Tally::default(); self.strata.len()];
        for (row, strata) in (0..).zip(&self.strata) {
            let rests = strata
                .iter()
                .flat_map(|sizes| sizes.iter())
                .filter(|stratum| stratum.objects > 0);
            self.picks.extend(rests.map(|stratum| {
                (
                    row,
                    stratum.pick,
                    Tally::new(stratum.objects, stratum.bytes),
                )
            }));
        }
        let samples = self.picks.iter().map(|&(row, pick, tally)| {
            counts.resize(counts.len().max(row as usize + 1), Tally::default());
            counts[row as usize] += tally;
            let handle = sampler.follow(pick.address, pick.container);
            let mut sample = Sample::new(
                Some(handle),
                row,
                pick.bytes,
                tally.objects as f64,
                tally.bytes as f64,
            );
            sample.spare = pick.spare;
            sample
        });
        let samples = samples.collect();
        let found = counts.iter().map(|count| count.objects).sum::<u64>() + self.parts;
        Census {
            counts: (0..)
                .zip(counts)
                .filter(|(_, count)| count.objects > 0)
                .collect(),
            samples,
            missed: blocks.saturating_sub(found),
            pause: self.began.elapsed(),
        }
    }
}

impl Found for Count<'_> {
    #[inline]
    fn shape(&mut self, object: Object) -> (Option<Buffer>, bool) {
        self.last = self.rows.of(self.gil, object.class());
        (self.last.buffer, self.last.has_values_apart)
    }

    #[inline]
    fn object(&mut self, address: usize, bytes: u64, spare: usize) {
        let spare = spare.try_into().unwrap_or(u32::MAX);
        let container = self.last.container();
        self.parts += u64::from(self.last.has_values_apart);
        self.add(
            self.last.row,
            Pick {
                address,
                bytes,
                spare,
                container,
            },
        );
    }

    #[inline]
    fn buffer(&mut self, is_dict_table: bool, address: usize, bytes: u64) {
        let row = if is_dict_table { DICT_TABLES } else { BUFFERS };
        self.add(
            row,
            Pick {
                address,
                bytes,
                ..Pick::default()
            },
        );
    }

    fn is_in_time(&mut self) -> bool {
        match self.limit {
            // The last fifth of the time is for following the picked blocks.
            Limit::MaxPause(max_pause) => self.began.elapsed() < max_pause * 4 / 5,
            Limit::Consent(_) => !self.limit.is_cancelled(),
        }
    }
}
