//! The pools of resident memory, in words and in JSON.

use serde::ser::{SerializeMap, Serializer};

use super::json::{Json, entries};
use super::units;
use crate::analysis::{Finding, HeapHistory, Part};
use crate::model::{MappingKind, Memory, Pool, PoolSize, printable};

/// Returns the name that a sentence has for a pool.
pub(super) fn noun(pool: Pool) -> &'static str {
    match pool {
        Pool::Heap => "heap",
        Pool::Direct => "direct memory",
        Pool::Metaspace => "metaspace",
        Pool::Threads => "stack memory",
        Pool::External => "external memory",
        Pool::Mapped | Pool::Files => "mapped memory",
        Pool::Code => "code cache",
        Pool::Native => "native memory",
    }
}

/// Returns the kind of mapping as a JSON value and in words.
pub(super) fn mappings(kind: MappingKind) -> (&'static str, &'static str) {
    match kind {
        MappingKind::Malloc => ("malloc", "the heaps of malloc"),
        MappingKind::Anonymous => ("anonymous", "anonymous mappings"),
        MappingKind::Stacks => ("stacks", "the stacks of threads"),
        MappingKind::Shared => ("shared", "shared memory"),
    }
}

/// Says which tool can go on from a finding that no object owns.
pub(super) fn next_step(finding: &Finding) -> Option<&'static str> {
    Some(match finding.mappings? {
        MappingKind::Malloc => {
            "No object owns it. `memleak -p PID` of bcc, or heaptrack, shows who calls malloc."
        }
        MappingKind::Anonymous => {
            "No object owns it. `memleak -p PID` of bcc shows who calls mmap, or malloc for large blocks."
        }
        MappingKind::Stacks => "No object owns it. `ps -T -p PID` lists the threads.",
        MappingKind::Shared => "No object owns it. `pmap -x PID` names the shared mappings.",
    })
}

/// Returns a text such as `8.2 k classes, 12 loaders`.
pub(crate) fn counts(size: &PoolSize) -> String {
    let count =
        |(what, count): &(String, u64)| format!("{} {}", units::count(*count), printable(what));
    Vec::from_iter(size.counts.iter().map(count)).join(", ")
}

/// Returns one line that has each pool which is in use.
pub(super) fn line(memory: &Memory) -> String {
    let pools = memory.pools.iter().filter(|size| size.bytes > 0);
    let pools = Vec::from_iter(
        pools.map(|size| format!("{} {}", size.pool.name(), units::bytes(size.bytes))),
    );
    format!(
        "Memory: ~{} = {}",
        units::bytes(memory.total()),
        pools.join(" + ")
    )
}

/// A pool comes with its growth in bytes a second, where that is known.
type WithGrowth<'a> = Json<(&'a PoolSize, Option<f64>)>;

pub(super) fn with_growth(heap: &HeapHistory) -> Option<Vec<WithGrowth<'_>>> {
    let growth = |size: &PoolSize| heap.walks.growth(Part::Pool(size.pool).key());
    Some(
        heap.walks
            .memory()?
            .pools
            .iter()
            .map(|size| Json((size, growth(size))))
            .collect(),
    )
}

impl serde::Serialize for WithGrowth<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (size, growth) = self.0;
        let mut map = serializer.serialize_map(None)?;
        entries!(map,
            "name": size.pool.name(),
            "bytes": size.bytes,
            "accuracy": "estimated",
            "bytes_per_second"? growth.map(|rate| rate.round() as i64),
            "limit_bytes"? size.limit,
        );
        for (what, count) in &size.counts {
            map.serialize_entry(what, count)?;
        }
        map.end()
    }
}
