//! Measures the pools of a JVM at the end of a walk.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::metadata::Metadata;
use super::objects::Objects;
use super::structs::Structs;
use crate::agent::jvm::perf_data::PerfData;
use crate::model::{Memory, Pool, PoolSize};
use crate::source::walks::Pages;
use crate::walk::Walked;

const MAX_COUNTER_BYTES: u64 = 2 << 20;
/// HotSpot writes "no limit" as a huge number.
const NO_LIMIT: u64 = 1 << 60;
const MAX_CODE_BYTES: u64 = 2 << 30;
/// The pages of buffers are looked at up to this many bytes.
const MAX_BUFFER_BYTES: u64 = 256 << 30;

/// Holds the addresses of the variables that describe the pools. Not each JVM has all.
pub(super) struct PoolVariables {
    counters: Option<[u64; 2]>,
    code: Option<[u64; 2]>,
    metaspace_limit: Option<u64>,
}

impl PoolVariables {
    pub(super) fn find(structs: &Structs) -> Self {
        let bounds = |low, high| Some([structs.place(&[low]).ok()?, structs.place(&[high]).ok()?]);
        Self {
            counters: bounds("PerfMemory::_start", "PerfMemory::_top"),
            code: bounds("CodeCache::_low_bound", "CodeCache::_high_bound"),
            metaspace_limit: structs.flag("MaxMetaspaceSize").ok(),
        }
    }

    /// Returns the address of the performance counters, and a copy of them.
    pub(super) fn counters(&self, metadata: &Metadata) -> Option<(u64, PerfData)> {
        let Range { start, end } = range(self.counters?, metadata, MAX_COUNTER_BYTES);
        Some((
            start,
            PerfData::parse(metadata.bytes(start, 0, (end - start) as usize))?,
        ))
    }

    pub(super) fn measure(
        &self,
        heap: PoolSize,
        walked: &Walked,
        objects: &Objects,
        metadata: &Metadata,
        pages: &mut Pages,
    ) -> Memory {
        metadata.forget();
        let owned = &objects.owned;
        let mut pools = vec![heap];

        let uncounted = resident(&owned.uncounted, pages);
        let direct = owned.reserved.unwrap_or(0).saturating_add(uncounted);
        let buffers = owned
            .buffers
            .unwrap_or(0)
            .saturating_add(owned.uncounted.len() as u64);
        let direct = PoolSize::new(Pool::Direct, direct.max(walked.walk.owned_in(Pool::Direct)));
        pools.push(
            direct
                .limited(owned.direct_limit)
                .counting("buffers", buffers),
        );

        let mapped = PoolSize::new(Pool::Mapped, resident(&owned.mapped, pages));
        pools.push(mapped.counting("buffers", owned.mapped.len() as u64));

        // HotSpot updates this counter only at collections.
        let committed = self
            .counters(metadata)
            .and_then(|(_, counters)| counters.number("sun.gc.metaspace.capacity"));
        let metaspace = committed
            .unwrap_or(0)
            .max(walked.walk.owned_in(Pool::Metaspace));
        let limit = self
            .metaspace_limit
            .map(|flag| metadata.word(flag, 0))
            .filter(|&limit| limit < NO_LIMIT);
        let count = |is_meant: &dyn Fn(&str) -> bool| {
            walked
                .classes
                .iter()
                .filter(|row| is_meant(&row.name))
                .map(|row| row.live.objects)
                .sum()
        };
        pools.push(
            PoolSize::new(Pool::Metaspace, metaspace)
                .limited(limit)
                .counting("classes", count(&|name| name == "java.lang.Class"))
                .counting(
                    "loaders",
                    count(&|name| objects.classes.of_loaders.contains(name)),
                ),
        );

        if let Some(code) = self
            .code
            .map(|bounds| range(bounds, metadata, MAX_CODE_BYTES))
        {
            pools.push(
                PoolSize::new(Pool::Code, pages.resident(code.clone()))
                    .limited(Some(code.end - code.start)),
            );
        }
        let threads = PoolSize::new(Pool::Threads, owned.stacks.values().sum());
        pools.push(threads.counting("threads", owned.stacks.len() as u64));
        Memory::of(pools)
    }
}

fn resident(buffers: &FxHashMap<u64, u64>, pages: &mut Pages) -> u64 {
    let mut left = MAX_BUFFER_BYTES;
    let of_buffer = |(&start, &bytes): (&u64, &u64)| {
        left = left.checked_sub(bytes)?;
        Some(
            pages
                .resident(start..start.saturating_add(bytes))
                .min(bytes),
        )
    };
    buffers.iter().map_while(of_buffer).sum()
}

fn range(bounds: [u64; 2], metadata: &Metadata, most: u64) -> Range<u64> {
    let [start, end] = bounds.map(|variable| metadata.word(variable, 0));
    start..end.clamp(start, start.saturating_add(most))
}
