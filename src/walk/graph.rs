//! The second pass, which builds the graph of the shared objects.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::marks::{Chunk, Mark, NodeId};
use super::names::{FieldId, Link, Names, Strength};
use super::paths::{PathId, Paths, ROOT_PATH, Start};
use super::reader::Object;
use super::traversal::{Arrival, Entered, Pass};

/// This node stands for all roots together.
pub(super) const ROOT_NODE: NodeId = 0;
/// The watched fields of this many objects of each path are read again.
const WATCHED_OBJECTS: u64 = 4;
const RECENT_EDGES: usize = 4096;

/// Holds a shared object, and the sums of its segment.
#[derive(Clone, Copy, Default)]
pub(super) struct Node {
    pub bytes: u64,
    pub objects: u32,
    /// This is [`ROOT_PATH`] until the object has been scanned.
    pub path: PathId,
    /// The first chain to the node began at this node. It is [`ROOT_NODE`] if that chain has a young
    /// object or a reference that is not strong.
    origin: NodeId,
    pub is_young: bool,
    is_new: bool,
    is_top_level: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Edge {
    pub from: NodeId,
    pub to: NodeId,
    /// This is the path of the object that has the reference, in the segment of `from`.
    pub path: PathId,
    pub field: FieldId,
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) struct Source {
    node: NodeId,
    path: PathId,
}

#[derive(Clone, Copy)]
pub(super) struct Tag {
    parent: PathId,
    field: FieldId,
    /// This is the object's own node if [`IS_NODE`] is set in it, and else the node above it.
    node: NodeId,
}

/// A flag of its own would make each entry of the queue a quarter larger.
const IS_NODE: NodeId = 1 << 31;

/// Holds the best name of each node that is known to have no dominator.
pub(super) type TopLevel = FxHashMap<NodeId, Link>;

pub(super) struct Graph {
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    /// The next collection voids these edges and nodes.
    passing_edges: Vec<Edge>,
    young_nodes: Vec<NodeId>,
    free_nodes: Vec<NodeId>,
    /// No more edges to these nodes are kept. Constants and classes would otherwise have an edge
    /// from most objects.
    top_level: TopLevel,
    recent_edges: Vec<Edge>,
    /// These are the bytes that the object of a node owns itself outside the heap.
    pub outside: FxHashMap<NodeId, u64>,
    paths: Paths,
}

impl Graph {
    pub(super) fn new() -> Self {
        Self {
            nodes: vec![Node::default()],
            edges: Vec::new(),
            passing_edges: Vec::new(),
            young_nodes: Vec::new(),
            free_nodes: Vec::new(),
            top_level: FxHashMap::default(),
            recent_edges: vec![Edge::default(); RECENT_EDGES],
            outside: FxHashMap::default(),
            paths: Paths::new(),
        }
    }

    pub(super) fn finish(mut self) -> (Vec<Node>, Vec<Edge>, TopLevel, Paths) {
        let from_root = self.top_level.iter().map(|(&to, link)| Edge {
            from: ROOT_NODE,
            to,
            path: ROOT_PATH,
            field: link.field,
        });
        self.passing_edges.extend(from_root);
        if self.passing_edges.len() > self.edges.len() {
            std::mem::swap(&mut self.edges, &mut self.passing_edges);
        }
        self.edges.append(&mut self.passing_edges);
        // A guessed address may have had no object.
        (self.edges).retain(|edge| self.nodes[edge.to as usize].path != ROOT_PATH);
        (self.nodes, self.edges, self.top_level, self.paths)
    }

    /// Returns the target's node if this is the first reference to it.
    fn arrive_at_node(
        &mut self,
        chunk: &mut Chunk,
        arrival: &Arrival<Source>,
        names: &Names,
    ) -> Option<NodeId> {
        let is_new = chunk.mark(arrival.index) == Mark::Unseen;
        chunk.set(arrival.index, Mark::Shared);
        match chunk.nodes.entry(arrival.index) {
            Entry::Occupied(known) => {
                self.add_edge(arrival, *known.get(), false, names);
                None
            }
            Entry::Vacant(place) => {
                let node = *place.insert(self.add_node(Node {
                    is_young: chunk.is_young,
                    is_new,
                    ..Node::default()
                }));
                self.add_edge(arrival, node, true, names);
                Some(node)
            }
        }
    }

    fn add_node(&mut self, node: Node) -> NodeId {
        let id = self.free_nodes.pop().unwrap_or_else(|| {
            self.nodes.push(node);
            self.nodes.len() as NodeId - 1
        });
        self.nodes[id as usize] = node;
        if node.is_young {
            self.young_nodes.push(id);
        }
        id
    }

    fn add_edge(&mut self, arrival: &Arrival<Source>, to: NodeId, is_first: bool, names: &Names) {
        let Source { node: from, path } = arrival.source;
        let field = arrival.field;
        let edge = Edge {
            from,
            to,
            path,
            field,
        };
        let recent = &mut self.recent_edges[(to ^ path) as usize % RECENT_EDGES];
        if from == to || std::mem::replace(recent, edge) == edge {
            return;
        }
        let origin = match from {
            _ if names.field(field).strength != Strength::Strong => ROOT_NODE,
            _ if self.nodes[to as usize].is_young => ROOT_NODE,
            ROOT_NODE => to,
            _ => self.nodes[from as usize].origin,
        };
        let target = &mut self.nodes[to as usize];
        if is_first {
            target.origin = origin;
        }
        // The first chains from two different roots have no object in common.
        let has_two_origins = ![ROOT_NODE, origin].contains(&target.origin);
        if origin != ROOT_NODE && (from == ROOT_NODE || has_two_origins) {
            target.is_top_level = true;
        }
        if !target.is_top_level {
            let edges = if arrival.is_passing {
                &mut self.passing_edges
            } else {
                &mut self.edges
            };
            edges.push(edge);
        } else if origin != ROOT_NODE {
            let link = self.paths.link(path, field, names);
            let best = self.top_level.entry(to).or_insert(link);
            if link != *best && names.rank_of(link) < names.rank_of(*best) {
                *best = link;
            }
        }
    }
}

impl Pass for Graph {
    type Tag = Tag;
    type Source = Source;

    const ROOT: Source = Source {
        node: ROOT_NODE,
        path: ROOT_PATH,
    };

    #[inline]
    fn has_reached(chunk: &Chunk, index: u16) -> bool {
        match chunk.mark(index) {
            Mark::Counted => true,
            Mark::Shared => chunk.nodes.contains_key(&index),
            Mark::Unseen | Mark::Single => false,
        }
    }

    #[inline(always)]
    fn arrive(
        &mut self,
        chunk: &mut Chunk,
        arrival: Arrival<Source>,
        names: &Names,
    ) -> Option<Tag> {
        let tag = |node| Tag {
            parent: arrival.source.path,
            field: arrival.field,
            node,
        };
        let mark = chunk.mark(arrival.index);
        // The program has added this reference since the first pass, and the older one keeps the object.
        if mark == Mark::Counted {
            return None;
        }
        if mark == Mark::Single && !arrival.needs_node {
            chunk.set(arrival.index, Mark::Counted);
            return Some(tag(arrival.source.node));
        }
        let node = self.arrive_at_node(chunk, &arrival, names)?;
        Some(tag(node | IS_NODE))
    }

    #[inline]
    fn enter(&mut self, tag: Tag, object: Object, names: &Names) -> Entered<Source> {
        let id = tag.node & !IS_NODE;
        let node = &mut self.nodes[id as usize];
        let start = match tag.node & IS_NODE {
            0 => Start::No,
            _ if node.is_young => Start::Young,
            _ => Start::Old,
        };
        let path = (self.paths).step(tag.parent, tag.field, object.class, start, names);
        let is_new = start != Start::No && node.is_new;
        if start != Start::No {
            node.path = path;
            if object.outside > 0 {
                self.outside.insert(id, object.outside);
            }
        }
        let is_on_heap = object.bytes > 0;
        node.objects = node.objects.saturating_add(is_on_heap.into());
        let bytes = object.bytes + object.outside;
        node.bytes += bytes;
        let sums = &mut self.paths.all[path as usize];
        sums.objects += u64::from(is_on_heap);
        sums.bytes += bytes;
        sums.outside += object.outside;
        sums.new_bytes += if is_new { bytes } else { 0 };
        Entered {
            source: Source { node: id, path },
            is_new,
            is_watched: sums.objects <= WATCHED_OBJECTS,
        }
    }

    fn forget_young(&mut self) {
        self.passing_edges.clear();
        self.outside
            .retain(|&node, _| !self.nodes[node as usize].is_young);
        self.free_nodes.append(&mut self.young_nodes);
        self.recent_edges.fill(Edge::default());
        self.paths.forget_young();
    }
}
