//! Finds the immediate dominators of a graph with the Semi-NCA algorithm of Georgiadis and Tarjan.
//! Nothing here recurses, since a linked list makes a graph as deep as it is large.

use super::graph::{Edge, ROOT_NODE};
use super::marks::NodeId;

const NONE: u32 = u32::MAX;

/// Lists the items that have each key, where keys and items are small numbers.
pub(super) struct Groups {
    starts: Vec<u32>,
    items: Vec<u32>,
}

impl Groups {
    /// `keys` has the key of each item, in the order of the items.
    pub(super) fn new(key_count: usize, keys: impl Iterator<Item = u32> + Clone) -> Self {
        let mut starts = vec![0; key_count + 2];
        for key in keys.clone() {
            starts[key as usize + 2] += 1;
        }
        for key in 2..starts.len() {
            starts[key] += starts[key - 1];
        }
        let mut items = vec![0; starts[key_count + 1] as usize];
        for (item, key) in (0..).zip(keys) {
            let next = &mut starts[key as usize + 1];
            items[*next as usize] = item;
            *next += 1;
        }
        Self { starts, items }
    }

    pub(super) fn of(&self, key: u32) -> &[u32] {
        let key = key as usize;
        &self.items[self.starts[key] as usize..self.starts[key + 1] as usize]
    }
}

pub(super) struct Dominators {
    /// These are the reachable nodes, from the root on. Each comes after its dominators.
    pub order: Vec<NodeId>,
    /// The index is the node. The value means nothing for the root or an unreachable node.
    pub immediate: Vec<NodeId>,
}

pub(super) fn dominators(node_count: usize, edges: &[Edge]) -> Dominators {
    let (order, numbers, parents) = depth_first(node_count, edges);
    // From here on, a node is known by its number in that search.
    let incoming = Groups::new(node_count, edges.iter().map(|edge| edge.to));
    let mut forest = Forest {
        ancestors: parents.clone(),
        semi: (0..order.len() as u32).collect(),
        trail: Vec::new(),
    };
    let mut semi = forest.semi.clone();
    for number in (1..order.len()).rev() {
        for &edge in incoming.of(order[number]) {
            let from = numbers[edges[edge as usize].from as usize];
            if from != NONE {
                semi[number] = semi[number].min(forest.lowest_semi(from, number as u32));
            }
        }
        forest.semi[number] = semi[number];
    }
    drop((incoming, forest));

    let mut dominators = parents;
    let mut immediate = numbers;
    for number in 1..order.len() {
        let mut dominator = dominators[number];
        while dominator > semi[number] {
            dominator = dominators[dominator as usize];
        }
        dominators[number] = dominator;
        immediate[order[number] as usize] = order[dominator as usize];
    }
    Dominators { order, immediate }
}

/// Returns the nodes in preorder, the number of each node in it, and the parent of each number.
fn depth_first(node_count: usize, edges: &[Edge]) -> (Vec<NodeId>, Vec<u32>, Vec<u32>) {
    let outgoing = Groups::new(node_count, edges.iter().map(|edge| edge.from));
    let mut order = vec![ROOT_NODE];
    let mut numbers = vec![NONE; node_count];
    let mut parents = vec![0];
    let mut edges_done = vec![0u32];
    numbers[ROOT_NODE as usize] = 0;
    let mut at = 0;
    loop {
        let next = outgoing.of(order[at]).get(edges_done[at] as usize);
        edges_done[at] += 1;
        match next.map(|&edge| edges[edge as usize].to) {
            Some(node) if numbers[node as usize] == NONE => {
                numbers[node as usize] = order.len() as u32;
                parents.push(at as u32);
                edges_done.push(0);
                at = order.len();
                order.push(node);
            }
            Some(_) => {}
            None if at == 0 => return (order, numbers, parents),
            None => at = parents[at] as usize,
        }
    }
}

/// Holds the nodes that have been dealt with, each linked to an ancestor in the search tree.
struct Forest {
    ancestors: Vec<u32>,
    /// This is the lowest semidominator from each node up to its linked ancestor.
    semi: Vec<u32>,
    trail: Vec<u32>,
}

impl Forest {
    /// Returns the lowest semidominator among `node` and its ancestors that come after `current`.
    /// A node that does not come after `current` stands for itself.
    fn lowest_semi(&mut self, node: u32, current: u32) -> u32 {
        if node <= current {
            return node;
        }
        let mut top = node as usize;
        while self.ancestors[top] > current {
            self.trail.push(top as u32);
            top = self.ancestors[top] as usize;
        }
        while let Some(below) = self.trail.pop() {
            let below = below as usize;
            self.semi[below] = self.semi[below].min(self.semi[top]);
            self.ancestors[below] = self.ancestors[top];
            top = below;
        }
        self.semi[node as usize]
    }
}
