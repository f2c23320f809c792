//! The resident memory of a process, split into pools.

use minicbor::{Decode, Encode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(index_only)]
pub(crate) enum Pool {
    #[n(0)]
    Heap,
    /// This has the data of a JVM's direct buffers.
    #[n(1)]
    Direct,
    #[n(2)]
    Metaspace,
    /// This has the stacks of a JVM's threads.
    #[n(3)]
    Threads,
    /// This has the data of Node's buffers and of Python's arrays.
    #[n(4)]
    External,
    /// This has the pages of a JVM's mapped buffers.
    #[n(5)]
    Mapped,
    #[n(6)]
    Code,
    /// This has the pages of executables and of other mapped files, which the kernel can take back.
    #[n(7)]
    Files,
    /// This is what no other pool has.
    #[n(8)]
    Native,
}

#[cfg(feature = "monitor")]
impl Pool {
    /// An object can own memory in these pools.
    pub(crate) const OWNED: [Self; 4] =
        [Self::Direct, Self::Metaspace, Self::Threads, Self::External];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::Direct => "direct",
            Self::Metaspace => "metaspace",
            Self::Threads => "threads",
            Self::External => "external",
            Self::Mapped => "mapped",
            Self::Code => "code",
            Self::Files => "files",
            Self::Native => "native",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(crate) struct PoolSize {
    #[n(0)]
    pub pool: Pool,
    #[n(1)]
    pub bytes: u64,
    #[n(2)]
    pub limit: Option<u64>,
    /// Each count comes with what it counts, in the plural.
    #[n(3)]
    pub counts: Vec<(String, u64)>,
}

#[cfg(feature = "monitor")]
impl PoolSize {
    pub(crate) fn new(pool: Pool, bytes: u64) -> Self {
        Self {
            pool,
            bytes,
            limit: None,
            counts: Vec::new(),
        }
    }

    pub(crate) fn limited(self, limit: Option<u64>) -> Self {
        Self { limit, ..self }
    }

    pub(crate) fn counting(mut self, what: &str, count: u64) -> Self {
        self.counts.push((what.into(), count));
        self
    }
}

/// Says what kind of mapping native memory lies in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub(crate) enum MappingKind {
    /// These are the main heap of `malloc`, and the arenas of other threads.
    #[n(0)]
    Malloc,
    /// `malloc` makes such mappings too, for large blocks.
    #[n(1)]
    Anonymous,
    #[n(2)]
    Stacks,
    #[n(3)]
    Shared,
}

/// Holds the memory of a process at the end of a walk.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
#[cbor(map)]
pub(crate) struct Memory {
    #[n(0)]
    pub pools: Vec<PoolSize>,
    /// Only the changes of these sizes mean anything, since the heap is taken out of one of them.
    #[n(1)]
    pub mappings: Vec<(MappingKind, i64)>,
    /// The process could take this much more, before its cgroup or the machine has none left.
    #[n(2)]
    pub room: Option<u64>,
}

#[cfg(feature = "monitor")]
impl Memory {
    pub(crate) fn of(pools: Vec<PoolSize>) -> Self {
        Self {
            pools,
            ..Self::default()
        }
    }

    pub(crate) fn pool(&self, pool: Pool) -> Option<&PoolSize> {
        self.pools.iter().find(|size| size.pool == pool)
    }

    pub(crate) fn bytes(&self, pool: Pool) -> u64 {
        self.pool(pool).map_or(0, |size| size.bytes)
    }

    pub(crate) fn total(&self) -> u64 {
        self.pools
            .iter()
            .map(|size| size.bytes)
            .fold(0, u64::saturating_add)
    }
}
