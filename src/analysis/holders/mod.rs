//! The walks of a heap: the tree of holders of the latest, and how each holder has changed.

mod difference;
mod retainers;
mod table;
mod tree;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use self::difference::HolderChange;
pub(crate) use self::table::{HolderColumn, HolderQuery, HolderRow};
pub(crate) use self::tree::{HolderKey, HolderTree};
use super::series::{Series, Timed};
use crate::model::{MappingKind, Memory, Pool, PoolSize, Walk};

const MAX_WALKS: usize = 64;

/// Holds the size of one holder in one walk.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub bytes: f64,
    pub error: f32,
    pub instances: f32,
    /// This many of the bytes lie outside the heap.
    pub outside: f32,
}

/// Keeps of one walk only what trends need.
#[derive(Clone)]
pub(super) struct WalkSizes {
    pub time_ns: u64,
    /// The heap had had this many collections, and this many major ones.
    pub collections: u64,
    pub majors: u64,
    /// This is the resident memory that is not the heap's.
    pub resident_outside: Option<u64>,
    /// This is the size of all that is reachable.
    pub total: Size,
    largest_left_out: u64,
    holders: Arc<FxHashMap<HolderKey, Size>>,
}

/// The sizes of these have a trend as those of holders do.
#[derive(Clone, Copy)]
pub(crate) enum Part {
    Pool(Pool),
    /// This is what no reachable object owns of a pool.
    Unowned(Pool),
    Mappings(MappingKind),
}

impl Part {
    /// The key of a holder is a hash, and so is as good as never this small.
    pub(crate) fn key(self) -> HolderKey {
        match self {
            Self::Pool(pool) => pool as u64,
            Self::Unowned(pool) => 100 + pool as u64,
            Self::Mappings(kind) => 200 + kind as u64,
        }
    }
}

fn parts_of_memory(walk: &Walk) -> impl Iterator<Item = (HolderKey, Size)> {
    let mut parts = Vec::new();
    if let Some(memory) = &walk.memory {
        for &PoolSize { pool, bytes, .. } in &memory.pools {
            parts.push((Part::Pool(pool), bytes as f64));
            parts.push((
                Part::Unowned(pool),
                bytes.saturating_sub(walk.owned_in(pool)) as f64,
            ));
        }
        parts.extend(
            memory
                .mappings
                .iter()
                .map(|&(kind, bytes)| (Part::Mappings(kind), bytes as f64)),
        );
    }
    parts.into_iter().map(|(part, bytes)| {
        (
            part.key(),
            Size {
                bytes,
                ..Size::default()
            },
        )
    })
}

impl WalkSizes {
    /// A holder that the walk does not list is taken to be as large as it can have been.
    pub(super) fn of(&self, key: HolderKey) -> Size {
        self.holders.get(&key).copied().unwrap_or(Size {
            bytes: self.largest_left_out as f64,
            ..Size::default()
        })
    }
}

impl Timed for WalkSizes {
    fn time_ns(&self) -> u64 {
        self.time_ns
    }
}

#[derive(Clone, Default)]
pub(crate) struct Walks {
    pub count: u64,
    pub latest: Option<Arc<HolderTree>>,
    /// This is false for dumps that have only an order.
    pub(super) are_timed: bool,
    sizes: Series<WalkSizes>,
}

impl Walks {
    pub(super) fn add(&mut self, walk: &Arc<Walk>, collections: u64, majors: u64) {
        let tree = HolderTree::of(walk.clone(), self.latest.as_deref());
        let size = |at: usize| {
            let holder = tree.holder(at);
            Size {
                bytes: holder.retained.bytes as f64,
                error: holder.retained.error_bytes() as f32,
                instances: holder.instances as f32,
                outside: holder.outside.iter().map(|&(_, bytes)| bytes as f32).sum(),
            }
        };
        let holders = (0..tree.len()).map(|at| (tree.key(at), size(at)));
        let sizes = WalkSizes {
            time_ns: walk.time_ns,
            collections,
            majors,
            resident_outside: (walk.memory.as_ref())
                .map(|memory| memory.total() - memory.bytes(Pool::Heap)),
            total: Size {
                bytes: walk.retained_bytes() as f64,
                error: walk.reachable.error_bytes() as f32,
                instances: 1.0,
                outside: 0.0,
            },
            largest_left_out: walk.largest_left_out,
            holders: Arc::new(holders.chain(parts_of_memory(walk)).collect()),
        };
        self.sizes.push(sizes, MAX_WALKS);
        self.latest = Some(Arc::new(tree));
        self.count += 1;
    }

    pub(crate) fn memory(&self) -> Option<&Memory> {
        self.latest.as_ref()?.walk.memory.as_ref()
    }

    pub(super) fn sizes(&self) -> &[WalkSizes] {
        self.sizes.items()
    }

    /// Returns a holder's retained bytes in at most `count` walks, which are spread over all.
    pub(crate) fn bytes_over_time(&self, key: HolderKey, count: usize) -> Vec<f64> {
        let all = self.sizes();
        let steps = count.min(all.len());
        let walk = |step: usize| &all[step * (all.len() - 1) / (steps - 1).max(1)];
        (0..steps).map(|step| walk(step).of(key).bytes).collect()
    }

    /// Returns a holder's growth in bytes a second, over the later half of the walks.
    pub(crate) fn growth(&self, key: HolderKey) -> Option<f64> {
        let all = if self.are_timed { self.sizes() } else { &[] };
        let [first, .., last] = &all[all.len().saturating_sub(3).min(all.len() / 2)..] else {
            return None;
        };
        let seconds = last
            .time_ns
            .checked_sub(first.time_ns)
            .filter(|&nanos| nanos > 0)? as f64
            / 1e9;
        Some((last.of(key).bytes - first.of(key).bytes) / seconds)
    }
}
