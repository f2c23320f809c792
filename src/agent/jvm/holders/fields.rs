//! The names of fields, by the numbers that a walk of the heap gives them.

use std::collections::BTreeSet;

use crate::agent::jvm::vm::{Frame, Jvmti, Local};

/// JVMTI numbers the fields of all a class's interfaces first, and then those of the classes from
/// `Object` down to it. Returns the first count, and the names that follow. `tags` tells classes
/// apart.
pub(super) fn numbered(tags: Jvmti, frame: &Frame, class: Local) -> Option<(usize, Vec<String>)> {
    let lineage = Vec::from_iter(std::iter::successors(Some(class), |&class| {
        frame.superclass(class)
    }));
    let mut unvisited = lineage.clone();
    let mut seen = BTreeSet::new();
    let mut first = 0;
    while let Some(next) = unvisited.pop() {
        for interface in tags.interfaces(frame, next)? {
            if seen.insert(tags.tag(interface)?) {
                first += tags.field_names(interface)?.len();
                unvisited.push(interface);
            }
        }
    }
    let names = lineage
        .into_iter()
        .rev()
        .map(|class| tags.field_names(class));
    Some((first, names.collect::<Option<Vec<_>>>()?.concat()))
}
