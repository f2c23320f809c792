//! Tells the objects that nothing visible holds from garbage that the collector will free.
//!
//! It reasons as the collector does. An object whose count is more than the references from other
//! unreached objects is held from somewhere else. So is a cycle through an object that the
//! collector does not look into.

use super::objects::Objects;
use crate::layouts::cpython::flag;
use crate::walk::{Address, CHUNK_BYTES, Failure, Object, Permit, Reference};

/// The graph takes about this much for each object.
const BYTES_FOR_AN_OBJECT: u64 = 32;

/// An object is known by its index among the unreached ones.
#[derive(Default)]
struct Graph {
    /// This is each object's count, less the references within the graph.
    outside_references: Vec<i64>,
    /// The targets of an object end at its entry in `ends`.
    targets: Vec<u32>,
    ends: Vec<u32>,
    /// These objects have references that the collector cannot see.
    opaque: Vec<u32>,
    bytes: Bytes,
}

/// Holds bytes on the heap, and outside it.
pub(super) type Bytes = [u64; 2];

/// Returns those of the `unreached` objects from which all the unheld ones can be reached, and the
/// size of all `unreached`.
pub(super) fn roots(
    objects: &mut Objects,
    unreached: &[Address],
    permit: Permit,
) -> Result<(Vec<Address>, Bytes), Failure> {
    permit(unreached.len() as u64 * BYTES_FOR_AN_OBJECT)?;
    let mut graph = Graph {
        outside_references: vec![0; unreached.len()],
        ..Graph::default()
    };
    let mut references = Vec::new();
    for batch in unreached.chunk_by(|a, b| a / CHUNK_BYTES == b / CHUNK_BYTES) {
        permit(0)?;
        objects.prefetch(batch.iter().copied(), true);
        for &object in batch {
            graph.add(objects, object, unreached, &mut references);
        }
    }
    let bytes = graph.bytes;
    let roots = graph.roots().into_iter();
    Ok((
        roots.map(|index| unreached[index as usize]).collect(),
        bytes,
    ))
}

impl Graph {
    fn add(
        &mut self,
        objects: &mut Objects,
        object: Address,
        unreached: &[Address],
        references: &mut Vec<Reference>,
    ) {
        let index = self.ends.len();
        let pointer = objects.memory.map.pointer(object);
        if let Some(class) = objects.type_of(pointer) {
            self.outside_references[index] += i64::from(objects.memory.field(pointer, 0) as u32);
            let first_target = self.targets.len();
            for part in 0.. {
                references.clear();
                let Object {
                    bytes,
                    outside,
                    has_more,
                    ..
                } = objects.scan(object, part, references);
                if part == 0 {
                    self.bytes = [self.bytes[0] + bytes, self.bytes[1] + outside];
                }
                for reference in &*references {
                    if let Ok(target) = unreached.binary_search(&reference.target) {
                        let is_twice =
                            class.holds_keys_twice && reference.field == objects.naming.fields.key;
                        self.outside_references[target] -= 1 + i64::from(is_twice);
                        self.targets.push(target as u32);
                    }
                }
                if !has_more {
                    break;
                }
            }
            if !class.has(flag::HAS_GC) && self.targets.len() > first_target {
                self.opaque.push(index as u32);
            }
        }
        self.ends.push(self.targets.len() as u32);
    }

    fn targets_of(&self, index: u32) -> &[u32] {
        let start = index
            .checked_sub(1)
            .map_or(0, |before| self.ends[before as usize]);
        &self.targets[start as usize..self.ends[index as usize] as usize]
    }

    fn reach(&self, mut waiting: Vec<u32>, is_reached: &mut [bool]) {
        while let Some(index) = waiting.pop() {
            if !std::mem::replace(&mut is_reached[index as usize], true) {
                waiting.extend(self.targets_of(index));
            }
        }
    }

    fn roots(mut self) -> Vec<u32> {
        let count = self.ends.len();
        let is_held_outside = |&index: &u32| self.outside_references[index as usize] > 0;
        let mut roots = Vec::from_iter((0..count as u32).filter(is_held_outside));
        let mut is_alive = vec![false; count];
        self.reach(roots.clone(), &mut is_alive);
        let mut opaque = std::mem::take(&mut self.opaque);
        opaque.retain(|&index| !is_alive[index as usize]);
        // Each round stands for one collection, which frees the opaque objects that only garbage holds.
        loop {
            let mut survives = is_alive.clone();
            let pinned = opaque.iter().flat_map(|&index| self.targets_of(index));
            self.reach(pinned.copied().collect(), &mut survives);
            if opaque
                .extract_if(.., |index| !survives[*index as usize])
                .count()
                == 0
            {
                break;
            }
        }
        roots.extend(opaque);
        roots
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each object is given by its targets.
    fn roots_of(targets: &[&[u32]], lost: &[usize], opaque: &[u32]) -> Vec<u32> {
        let mut graph = Graph::default();
        for (index, targets) in targets.iter().enumerate() {
            graph.outside_references.push(lost.contains(&index).into());
            graph.targets.extend(*targets);
            graph.ends.push(graph.targets.len() as u32);
        }
        graph.opaque = opaque.into();
        graph.roots()
    }

    #[test]
    fn a_cycle_is_garbage_unless_a_count_is_lost_or_the_collector_cannot_see_it() {
        let cycle_with_a_tail: [&[u32]; 5] = [&[1], &[0, 2], &[3], &[4], &[]];
        assert_eq!(roots_of(&cycle_with_a_tail, &[], &[]), [0; 0]);
        assert_eq!(roots_of(&cycle_with_a_tail, &[3], &[]), [3]);
        assert_eq!(roots_of(&cycle_with_a_tail, &[], &[1]), [1]);
        assert_eq!(roots_of(&cycle_with_a_tail, &[], &[2, 3]), [0; 0]);
    }
}
