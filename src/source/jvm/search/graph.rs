//! Keeps the references that a search has sent.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::ipc::search::Link;
use crate::source::walks::{AddressMap, PageKind};
use crate::walk::{Address, CHUNK_BYTES};

/// An edge has its target in this many of its lower bits, and its way above them.
const TARGET_BITS: u32 = 40;

#[derive(Clone, Copy)]
pub(super) struct Edge(u64);

impl Edge {
    pub(super) fn target(self) -> Address {
        self.0 % (1 << TARGET_BITS)
    }

    pub(super) fn way(self) -> usize {
        (self.0 >> TARGET_BITS) as usize
    }
}

pub(super) struct Node {
    pub class: u32,
    pub words: u32,
    edges: Range<u32>,
}

pub(super) struct Graph {
    addresses: AddressMap,
    /// One map for each chunk keeps the keys short, and no growth of a map takes much memory at once.
    chunks: Vec<FxHashMap<u16, Node>>,
    pub edges: Vec<Edge>,
    pub roots: Vec<Edge>,
    /// The key is the number of a sample.
    pub samples: FxHashMap<u32, Address>,
    pub bytes: u64,
    last_referrer: u64,
}

fn place(object: Address) -> (usize, u16) {
    (
        (object / CHUNK_BYTES) as usize,
        (object % CHUNK_BYTES / 8) as u16,
    )
}

impl Graph {
    pub(super) fn new() -> Self {
        Self {
            addresses: AddressMap::new(),
            chunks: Vec::new(),
            edges: Vec::new(),
            roots: Vec::new(),
            samples: FxHashMap::default(),
            bytes: 0,
            last_referrer: 0,
        }
    }

    /// Returns `None` if the link comes from no known object, or is past what a graph can hold.
    pub(super) fn add(&mut self, link: Link) -> Option<()> {
        let target = self.address(link.to)?;
        let (chunk, index) = place(target);
        if chunk >= self.chunks.len() {
            self.chunks.resize_with(chunk + 1, FxHashMap::default);
        }
        self.chunks[chunk].entry(index).or_insert_with(|| {
            self.bytes += u64::from(link.words) * 8;
            Node {
                class: link.class,
                words: link.words,
                edges: 0..0,
            }
        });
        if link.sample > 0 {
            self.samples.insert(link.sample, target);
        }
        let edge = Edge(u64::from(link.way) << TARGET_BITS | target);
        if link.from == 0 {
            self.roots.push(edge);
            return Some(());
        }
        let at = u32::try_from(self.edges.len()).ok()?;
        let (chunk, index) = place(self.address(link.from)?);
        let referrer = self.chunks.get_mut(chunk)?.get_mut(&index)?;
        if std::mem::replace(&mut self.last_referrer, link.from) != link.from {
            referrer.edges.start = at;
        }
        referrer.edges.end = at.checked_add(1)?;
        self.edges.push(edge);
        Some(())
    }

    fn address(&mut self, pointer: u64) -> Option<Address> {
        let address = self.addresses.address(pointer, |_| Some(PageKind::Old))?;
        (address < 1 << TARGET_BITS).then_some(address)
    }

    pub(super) fn node(&self, object: Address) -> Option<&Node> {
        let (chunk, index) = place(object);
        self.chunks.get(chunk)?.get(&index)
    }

    pub(super) fn edges_of(&self, node: &Node) -> &[Edge] {
        &self.edges[node.edges.start as usize..node.edges.end as usize]
    }
}
