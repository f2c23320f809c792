//! Sums objects by the first chain of fields and classes that led to them.
//!
//! A node of the graph and the objects that only it leads to make a segment. The paths within a
//! segment are final. Where the segment belongs is known only once the dominators are.

use rustc_hash::FxHashMap;

use super::names::{ClassId, ClassRole, FieldId, FieldRole, Link, Names};

pub(super) type PathId = u32;
/// Packs a path, a field, a class and a [`Start`].
type Step = (u64, u64);

pub(super) const ROOT_PATH: PathId = 0;
/// Beyond these limits a path forgets how it was reached, which bounds the memory.
pub(super) const MAX_DEPTH: u8 = 64;
const MAX_PATHS: usize = 400_000;
/// A recursive structure is recognised if it repeats within this many steps.
const MAX_PERIOD: usize = 6;
/// This many ancestors are enough to see the longest period three times.
pub(super) const ANCESTORS_FOR_FOLDING: usize = 3 * MAX_PERIOD;
const RECENT_STEPS: usize = 64;

/// Says whether an object is a node, and so starts a segment.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Start {
    No,
    Old,
    Young,
}

#[derive(Clone, Copy)]
pub(super) struct Path {
    pub parent: PathId,
    pub field: FieldId,
    pub class: ClassId,
    /// This is the path of the node that starts its segment.
    pub segment: PathId,
    pub objects: u64,
    pub bytes: u64,
    /// This many of the bytes lie outside the heap.
    pub outside: u64,
    /// These bytes are in objects that the first pass did not reach.
    pub new_bytes: u64,
    /// This is the nearest field on the path that a person would find in the program's source.
    telling_field: Option<FieldId>,
    start: Start,
    depth: u8,
}

pub(super) struct Paths {
    /// A path comes after its parent.
    pub all: Vec<Path>,
    steps: FxHashMap<Step, PathId>,
    /// Most objects take a step that one just before them took, which spares the lookup.
    recent_steps: [(Step, PathId); RECENT_STEPS],
}

impl Paths {
    pub(super) fn new() -> Self {
        let root = Path {
            parent: ROOT_PATH,
            field: 0,
            class: 0,
            segment: ROOT_PATH,
            objects: 0,
            bytes: 0,
            outside: 0,
            new_bytes: 0,
            telling_field: None,
            start: Start::Old,
            depth: 0,
        };
        Self {
            all: vec![root],
            steps: FxHashMap::default(),
            recent_steps: [((u64::MAX, u64::MAX), ROOT_PATH); RECENT_STEPS],
        }
    }

    pub(super) fn get(&self, path: PathId) -> &Path {
        &self.all[path as usize]
    }

    /// Returns how `field` of an object at `path` names its target.
    #[inline]
    pub(super) fn link(&self, path: PathId, field: FieldId, names: &Names) -> Link {
        let says_little = names.field(field).role > FieldRole::Own;
        Link {
            field,
            container: self.get(path).telling_field.filter(|_| says_little),
        }
    }

    /// Returns the path of an object that `field` leads to from an object at `parent`.
    #[inline]
    pub(super) fn step(
        &mut self,
        parent: PathId,
        field: FieldId,
        class: ClassId,
        start: Start,
        names: &Names,
    ) -> PathId {
        let key = key(parent, field, class, start);
        let slot = field as usize % RECENT_STEPS;
        if self.recent_steps[slot].0 != key {
            let path = match self.steps.get(&key) {
                Some(&path) => path,
                None => self.first_step(parent, field, class, start, names),
            };
            self.recent_steps[slot] = (key, path);
        }
        self.recent_steps[slot].1
    }

    #[cold]
    fn first_step(
        &mut self,
        parent: PathId,
        field: FieldId,
        class: ClassId,
        start: Start,
        names: &Names,
    ) -> PathId {
        let above = *self.get(parent);
        let nearest = match start {
            Start::No => above.segment,
            Start::Old | Start::Young => ROOT_PATH,
        };
        let is_at_limit = above.depth >= MAX_DEPTH || self.all.len() >= MAX_PATHS;
        let path = if let Some(ancestor) = self.fold(parent, class, start, names) {
            ancestor
        } else if is_at_limit && parent != nearest {
            self.step(nearest, field, class, start, names)
        } else {
            let id = self.all.len() as PathId;
            self.all.push(Path {
                parent,
                field,
                class,
                segment: if start == Start::No { nearest } else { id },
                objects: 0,
                bytes: 0,
                outside: 0,
                new_bytes: 0,
                telling_field: match names.field(field).role {
                    FieldRole::BuiltIn | FieldRole::Inner => above.telling_field,
                    _ => Some(field),
                },
                start,
                depth: above.depth.saturating_add(1),
            });
            id
        };
        self.steps.insert(key(parent, field, class, start), path);
        path
    }

    /// A node can join only an earlier node, and any other object only a path of its own segment.
    fn fold(&self, parent: PathId, class: ClassId, start: Start, names: &Names) -> Option<PathId> {
        let ancestors = Vec::from_iter(self.ancestors(parent).take(ANCESTORS_FOR_FOLDING));
        let classes = Vec::from_iter(ancestors.iter().map(|&path| self.get(path).class));
        let period = period_of(class, &classes, names)?;
        let mut repeats = ancestors.iter().skip(period - 1).step_by(period).copied();
        repeats.find(|&path| {
            let earlier = self.get(path);
            earlier.class == class
                && match start {
                    Start::No => earlier.segment == self.get(parent).segment,
                    Start::Old | Start::Young => earlier.start == start,
                }
        })
    }

    /// Returns `path` and the paths above it, without the root.
    pub(super) fn ancestors(&self, path: PathId) -> impl Iterator<Item = PathId> {
        std::iter::successors(Some(path), |&path| Some(self.get(path).parent))
            .take_while(|&path| path != ROOT_PATH)
    }

    pub(super) fn common_ancestor(&self, mut a: PathId, mut b: PathId) -> PathId {
        while a != b {
            if a > b {
                a = self.get(a).parent;
            } else {
                b = self.get(b).parent;
            }
        }
        a
    }

    pub(super) fn forget_young(&mut self) {
        for at in 0..self.all.len() {
            if self.get(self.all[at].segment).start == Start::Young {
                let path = &mut self.all[at];
                path.objects = 0;
                path.bytes = 0;
                path.outside = 0;
                path.new_bytes = 0;
            }
        }
    }
}

fn key(parent: PathId, field: FieldId, class: ClassId, start: Start) -> Step {
    (
        u64::from(parent) << 32 | u64::from(field),
        u64::from(class) << 2 | start as u64,
    )
}

/// If an object of `class` continues a recursive structure, this returns how many steps above it
/// the structure last had that class. `ancestors` are the classes above it, the nearest first.
///
/// Built-in classes must repeat three times, since a map of maps is no recursion.
pub(super) fn period_of(class: ClassId, ancestors: &[ClassId], names: &Names) -> Option<usize> {
    let is_own = |class: &ClassId| names.class(*class).role == ClassRole::Own;
    if let Some(nearest) = ancestors.iter().take(MAX_PERIOD).position(is_own)
        && ancestors[nearest] == class
    {
        return Some(nearest + 1);
    }
    let classes = [&[class], ancestors].concat();
    (1..=MAX_PERIOD).find(|&period| {
        let Some(latest) = classes.get(..period) else {
            return false;
        };
        let repeats = if latest.iter().any(is_own) { 2 } else { 3 };
        let equal = classes.chunks(period).take_while(|&steps| steps == latest);
        equal.count() >= repeats
    })
}
