//! Finds where each node belongs: under which node, and at which path within that node's segment.

use super::dominators::{Dominators, Groups, dominators};
use std::collections::BTreeMap;

use super::graph::{Edge, Node, ROOT_NODE, TopLevel};
use super::marks::NodeId;
use super::names::{FieldId, FieldRole, Link, Names, Strength};
use super::paths::{PathId, Paths};

const NOWHERE: PathId = PathId::MAX;
const NO_FIELD: FieldId = FieldId::MAX;

pub(super) struct Placements {
    pub dominators: Dominators,
    /// The index is the node.
    pub places: Vec<Place>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Every chain to the node leads through this path of its dominator's segment.
    pub anchor: PathId,
    /// This reference to the node names it best.
    pub field: FieldId,
    /// This is the container of its [`Link`], or [`NO_FIELD`]. An option would take more memory.
    container: FieldId,
    /// If the dominator's segment has that reference, this is the path that has it.
    source: PathId,
    /// Says whether different fields lead to the node.
    pub has_several_fields: bool,
}

impl Place {
    pub(super) fn link(&self) -> Link {
        Link {
            field: self.field,
            container: Some(self.container).filter(|&field| field != NO_FIELD),
        }
    }

    pub(super) fn source(&self) -> Option<PathId> {
        Some(self.source).filter(|&path| path != NOWHERE)
    }
}

pub(super) fn place(
    nodes: &[Node],
    mut edges: Vec<Edge>,
    top_level: &TopLevel,
    paths: &Paths,
    names: &Names,
) -> Placements {
    let node_count = nodes.len();
    keep_strongest(nodes, &mut edges, names);
    let dominators = dominators(node_count, &edges);
    lift_to_siblings(&dominators, &mut edges);
    let unknown = Place {
        anchor: NOWHERE,
        field: NO_FIELD,
        container: NO_FIELD,
        source: NOWHERE,
        has_several_fields: false,
    };
    let mut places = vec![unknown; node_count];
    let rank = |source, link| (source == NOWHERE, names.rank_of(link));
    for edge in &edges {
        let place = &mut places[edge.to as usize];
        let is_direct = edge.from == dominators.immediate[edge.to as usize];
        if is_direct {
            place.anchor = meet(paths, place.anchor, edge.path);
        }
        // The edge from the root to a top-level node can stand for references from anywhere.
        let is_stand_in = edge.from == ROOT_NODE && names.field(edge.field).role > FieldRole::Root;
        let source = if is_direct && !is_stand_in {
            edge.path
        } else {
            NOWHERE
        };
        let best_of_many = is_stand_in.then(|| top_level.get(&edge.to).copied());
        let link = (best_of_many.flatten()).unwrap_or(paths.link(edge.path, edge.field, names));
        place.has_several_fields |= ![NO_FIELD, edge.field].contains(&place.field);
        if place.field == NO_FIELD || rank(source, link) < rank(place.source, place.link()) {
            place.field = edge.field;
            place.container = link.container.unwrap_or(NO_FIELD);
            place.source = source;
        }
    }
    edges.retain(|edge| edge.from != dominators.immediate[edge.to as usize]);
    spread_anchors(&mut places, &edges, paths);
    Placements { dominators, places }
}

fn meet(paths: &Paths, anchor: PathId, other: PathId) -> PathId {
    if anchor == NOWHERE {
        other
    } else {
        paths.common_ancestor(anchor, other)
    }
}

/// Drops the edges from unreachable nodes, and those to a node that a stronger chain reaches.
fn keep_strongest(nodes: &[Node], edges: &mut Vec<Edge>, names: &Names) {
    let outgoing = Groups::new(nodes.len(), edges.iter().map(|edge| edge.from));
    let is_young = |node: NodeId| nodes[node as usize].is_young;
    let strength_of = |edge: &Edge| {
        let strength = names.field(edge.field).strength;
        if names.are_young_local && is_young(edge.from) && !is_young(edge.to) {
            return strength.max(Strength::Local(0));
        }
        strength
    };
    let mut strengths = vec![None; nodes.len()];
    let mut postponed = BTreeMap::from([(Strength::Strong, vec![ROOT_NODE])]);
    while let Some((level, mut stack)) = postponed.pop_first() {
        while let Some(node) = stack.pop() {
            if strengths[node as usize].is_some() {
                continue;
            }
            strengths[node as usize] = Some(level);
            for edge in outgoing.of(node).iter().map(|&at| &edges[at as usize]) {
                if strength_of(edge) > level {
                    postponed
                        .entry(strength_of(edge))
                        .or_default()
                        .push(edge.to);
                } else if strengths[edge.to as usize].is_none() {
                    stack.push(edge.to);
                }
            }
        }
    }
    edges.retain(|edge| {
        let from = strengths[edge.from as usize];
        from.is_some_and(|from| Some(from.max(strength_of(edge))) == strengths[edge.to as usize])
    });
}

/// An edge comes either from its target's immediate dominator, or from under a child of that
/// dominator. This makes the second kind start at that child, and drops it if that is the target.
fn lift_to_siblings(dominators: &Dominators, edges: &mut Vec<Edge>) {
    let Dominators { order, immediate } = dominators;
    let node_count = immediate.len();
    let outgoing = Groups::new(node_count, edges.iter().map(|edge| edge.from));
    let children = order[1..].iter().map(|&node| immediate[node as usize]);
    let children = Groups::new(node_count, children);
    // While a node is visited, this has the child of each of its dominators that leads to it.
    let mut child_on_the_way: Vec<NodeId> = vec![ROOT_NODE; node_count];
    let mut stack = vec![ROOT_NODE];
    while let Some(node) = stack.pop() {
        if node != ROOT_NODE {
            child_on_the_way[immediate[node as usize] as usize] = node;
        }
        for &at in outgoing.of(node) {
            let edge = &mut edges[at as usize];
            let dominator = immediate[edge.to as usize];
            if dominator != node {
                edge.from = child_on_the_way[dominator as usize];
            }
        }
        stack.extend(children.of(node).iter().map(|&at| order[at as usize + 1]));
    }
    edges.retain(|edge| edge.from != edge.to);
}

/// A node that a sibling leads to is also reached by way of that sibling's anchor.
fn spread_anchors(places: &mut [Place], between_siblings: &[Edge], paths: &Paths) {
    let sources = between_siblings.iter().map(|edge| edge.from);
    let outgoing = Groups::new(places.len(), sources);
    for start in 0..places.len() as NodeId {
        if places[start as usize].anchor == NOWHERE || outgoing.of(start).is_empty() {
            continue;
        }
        let mut changed = vec![start];
        while let Some(node) = changed.pop() {
            let anchor = places[node as usize].anchor;
            for &at in outgoing.of(node) {
                let sibling = between_siblings[at as usize].to;
                let place = &mut places[sibling as usize];
                let common = meet(paths, place.anchor, anchor);
                if std::mem::replace(&mut place.anchor, common) != common {
                    changed.push(sibling);
                }
            }
        }
    }
}
