//! Walks a heap from its roots while the program runs, and finds what retains its memory.
//!
//! The engine knows no runtime: a [`Reader`] gives it roots, objects and names. It goes through the
//! heap twice. The first pass marks the objects that more than one reference leads to. The second
//! makes only those the nodes of a graph, and adds each other object to the node above it. The
//! dominators of that small graph then give the retained sizes of the whole heap.

mod census;
mod dominators;
mod graph;
mod marks;
mod names;
mod paths;
mod placement;
mod queue;
mod reader;
mod sharing;
mod still;
#[cfg(test)]
mod tests;
mod traversal;
mod tree;

pub(crate) use census::{Census, Row};
pub(crate) use marks::CHUNK_BYTES;
pub(crate) use names::{
    Class, ClassId, ClassRole, Field, FieldId, FieldRole, Names, Strength, SubtypeOf,
};
pub(crate) use reader::{Address, Changes, Failure, Fate, Object, Reader, Reference, Slot, Stop};
pub(crate) use still::StillHeap;

use self::graph::Graph;
use self::marks::{Marks, NodeId};
use self::sharing::Sharing;
use self::traversal::Traversal;
use crate::model::Walk;

/// Finding the dominators takes this many bytes for each node and each edge of the graph.
const BYTES_FOR_A_NODE: u64 = 56;
const BYTES_FOR_AN_EDGE: u64 = 4;

/// The engine asks this often whether it may go on, and take the given number of bytes more.
pub(crate) type Permit<'a> = &'a mut dyn FnMut(u64) -> Result<(), Failure>;

pub(crate) struct Walked {
    pub walk: Walk,
    pub classes: Vec<Row>,
    /// For each of the reader's samples that is reachable, these are the indices of its holder and
    /// of its class.
    pub holder_of_sample: Vec<Option<u32>>,
    pub class_of_sample: Vec<Option<u32>>,
    /// The sample owns this many bytes outside the heap.
    pub outside_of_sample: Vec<u64>,
}

pub(crate) fn walk(reader: &mut impl Reader, permit: Permit) -> Result<Walked, Failure> {
    let mut marks = Marks::default();
    let first = Traversal::new(reader, &mut marks, &mut Sharing, permit).run()?;
    reader.begin_second_pass();
    let mut graph = Graph::new();
    let second = Traversal::new(reader, &mut marks, &mut graph, permit).run()?;
    let sampled = second.samples.iter().map(|&object| marks.node_at(object?));
    let sampled = Vec::from_iter(sampled);
    drop(marks);
    let outside_of = |node: &Option<NodeId>| graph.outside.get(node.as_ref()?).copied();
    let outside_of_sample = sampled
        .iter()
        .map(|node| outside_of(node).unwrap_or(0))
        .collect();

    let (nodes, edges, top_level, paths) = graph.finish();
    permit(nodes.len() as u64 * BYTES_FOR_A_NODE + edges.len() as u64 * BYTES_FOR_AN_EDGE)?;
    let names = reader.names();
    let placements = placement::place(&nodes, edges, &top_level, &paths, names);
    let (mut walk, holder_of_sample) = tree::build(&nodes, &placements, &paths, names, &sampled);
    let classes = second.census.rows(&first.census, names);
    walk.reachable = census::total(&classes);
    let row_of = |node: &Option<NodeId>| {
        let name = names
            .class(paths.get(nodes[(*node)? as usize].path).class)
            .row();
        let row = classes.binary_search_by_key(&name, |row| &row.name);
        Some(row.ok()? as u32)
    };
    let class_of_sample = sampled.iter().map(row_of).collect();
    Ok(Walked {
        outside_of_sample,
        walk,
        classes,
        holder_of_sample,
        class_of_sample,
    })
}
