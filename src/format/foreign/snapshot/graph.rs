//! The nodes and the edges of a snapshot, as its file has them.

use std::ops::Range;

use serde::Deserialize;

use crate::layouts::v8::ANONYMOUS;

/// V8 keeps an object with more properties than this as a dictionary.
pub(super) const MAX_KEYS: usize = 1024;

pub(super) type Node = u32;
pub(super) type Edge = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum NodeKind {
    Array,
    String,
    Object,
    Code,
    Closure,
    Regexp,
    Number,
    Native,
    Synthetic,
    #[serde(rename = "concatenated string")]
    ConcatenatedString,
    #[serde(rename = "sliced string")]
    SlicedString,
    Symbol,
    Bigint,
    #[serde(rename = "object shape")]
    Shape,
    #[serde(other)]
    Hidden,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum EdgeKind {
    Context,
    Element,
    Property,
    Internal,
    Shortcut,
    Weak,
    #[serde(other)]
    Hidden,
}

impl EdgeKind {
    /// The others have an index in place of a name.
    pub(super) fn is_named(self) -> bool {
        !matches!(self, Self::Element | Self::Hidden)
    }
}

#[derive(Default)]
pub(super) struct Graph {
    pub node_kinds: Vec<NodeKind>,
    pub node_names: Vec<u32>,
    pub sizes: Vec<u64>,
    /// This has one more entry than there are nodes.
    pub first_edges: Vec<u32>,
    pub edge_kinds: Vec<EdgeKind>,
    pub edge_names: Vec<u32>,
    pub targets: Vec<Node>,
    /// Each string ends at this offset in the text. One that is only data is empty.
    pub string_ends: Vec<usize>,
    pub text: String,
}

impl Graph {
    pub(super) fn nodes(&self) -> Range<Node> {
        0..self.node_kinds.len() as Node
    }

    pub(super) fn kind(&self, node: Node) -> NodeKind {
        self.node_kinds[node as usize]
    }

    pub(super) fn edges(&self, node: Node) -> Range<Edge> {
        self.first_edges[node as usize] as Edge..self.first_edges[node as usize + 1] as Edge
    }

    pub(super) fn children(&self, node: Node) -> impl Iterator<Item = Node> {
        self.targets[self.edges(node)].iter().copied()
    }

    /// A string that a file has lost with its end is empty.
    pub(super) fn string(&self, index: u32) -> &str {
        let index = index as usize;
        match self.string_ends.get(index) {
            Some(&end) => {
                &self.text[index
                    .checked_sub(1)
                    .map_or(0, |before| self.string_ends[before])..end]
            }
            None => "",
        }
    }

    pub(super) fn name(&self, node: Node) -> &str {
        self.string(self.node_names[node as usize])
    }

    pub(super) fn edge_name(&self, edge: Edge) -> &str {
        if self.edge_kinds[edge].is_named() {
            self.string(self.edge_names[edge])
        } else {
            ""
        }
    }

    /// Follows the edge of V8's own that has this name.
    pub(super) fn internal(&self, node: Node, name: &str) -> Option<Node> {
        // V8 lists these before the properties of a function or the variables of a context, or else after all.
        const AT_EACH_END: usize = 24;
        let edges = self.edges(node);
        let mut ends = edges
            .clone()
            .take(AT_EACH_END)
            .chain(edges.skip(AT_EACH_END).rev().take(AT_EACH_END));
        let edge = ends.find(|&edge| {
            self.edge_kinds[edge] == EdgeKind::Internal && self.edge_name(edge) == name
        })?;
        Some(self.targets[edge])
    }

    pub(super) fn is_context(&self, node: Node) -> bool {
        self.kind(node) == NodeKind::Object && self.name(node).starts_with("system / Context")
    }

    pub(super) fn is_global(&self, object: Node) -> bool {
        self.name(object).split(' ').next() == Some("global")
    }

    pub(super) fn function_name(&self, closure: Node) -> &str {
        let name = Some(self.name(closure))
            .filter(|name| !name.is_empty() && self.kind(closure) == NodeKind::Closure);
        name.unwrap_or(ANONYMOUS)
    }

    /// Says of each string whether it can be a name. All the others are contents of the heap.
    pub(super) fn possible_names(&self) -> Vec<bool> {
        let mut is_name = vec![false; self.node_kinds.len() + self.edge_kinds.len() + 1];
        let mut mark = |index: u32| {
            is_name
                .get_mut(index as usize)
                .map(|is_name| *is_name = true)
        };
        for node in self.nodes() {
            let is_string = |node| {
                matches!(
                    self.kind(node),
                    NodeKind::String | NodeKind::ConcatenatedString | NodeKind::SlicedString
                )
            };
            if !is_string(node) {
                mark(self.node_names[node as usize]);
            }
            for edge in self.edges(node) {
                if self.edge_kinds[edge].is_named() {
                    mark(self.edge_names[edge]);
                }
                if matches!(self.kind(node), NodeKind::Code | NodeKind::Shape) {
                    mark(self.node_names[self.targets[edge] as usize]);
                }
            }
        }
        is_name
    }

    /// Drops the edges that a file which is cut off or damaged has no place for.
    pub(super) fn make_consistent(&mut self) {
        let (nodes, edges) = (self.node_kinds.len(), self.targets.len() as u32);
        self.first_edges.resize(nodes + 1, edges);
        for first in &mut self.first_edges {
            *first = edges.min(*first);
        }
        for (target, kind) in self.targets.iter_mut().zip(&mut self.edge_kinds) {
            if *target as usize >= nodes {
                (*target, *kind) = (0, EdgeKind::Weak);
            }
        }
    }
}
