//! The ways by which objects are reached, each kept once.
//!
//! A walk that goes depth first wanders, so only the root and the last steps of a way are kept:
//! the steps nearest to an object are those that say whose it is.

use rustc_hash::FxHashMap;

use crate::agent::jvm::vm::Via;

const STEPS: usize = 7;
/// Past this many paths, a new one keeps only its last steps and no root. Past twice this many, new
/// paths are dropped.
const MANY: usize = 30_000;
const FEW_STEPS: usize = 3;
pub(super) const UNKNOWN: PathId = 0;

pub(super) type PathId = u16;

/// A step leaves an object of a class through a field. The field is [`ELEMENT`] for an array.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Step {
    pub class: u32,
    pub field: i32,
}

pub(super) const ELEMENT: i32 = -1;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Path {
    /// The root comes with the class that it is in, if there is one.
    pub root: Option<(Via, u32)>,
    /// Says whether steps are left out after the root.
    pub gap: bool,
    steps: [Step; STEPS],
    length: u8,
}

impl Path {
    pub(super) fn steps(&self) -> &[Step] {
        &self.steps[..self.length.into()]
    }

    /// Returns this path with `step` added, cut to at most `most` steps.
    fn then(&self, step: Step, most: usize) -> Self {
        let kept = &self.steps()[self.steps().len().saturating_sub(most - 1)..];
        let mut steps = [Step::default(); STEPS];
        steps[..kept.len()].copy_from_slice(kept);
        steps[kept.len()] = step;
        let gap = self.gap || kept.len() < self.steps().len();
        Self {
            root: self.root,
            gap,
            steps,
            length: kept.len() as u8 + 1,
        }
    }
}

pub(super) struct Paths {
    all: Vec<Path>,
    ids: FxHashMap<Path, PathId>,
    /// Caches the results of [`after`](Self::after), which is called for nearly every reference.
    next: FxHashMap<(PathId, Step), PathId>,
}

impl Paths {
    pub(super) fn new() -> Self {
        let unknown = Path {
            gap: true,
            ..Path::default()
        };
        Self {
            all: vec![unknown],
            ids: FxHashMap::default(),
            next: FxHashMap::default(),
        }
    }

    pub(super) fn get(&self, id: PathId) -> &Path {
        &self.all[usize::from(id)]
    }

    pub(super) fn root(&mut self, via: Via, class: u32) -> PathId {
        self.id(
            Path {
                root: Some((via, class)),
                ..Path::default()
            },
            PathId::MAX.into(),
        )
        .unwrap_or(UNKNOWN)
    }

    pub(super) fn after(&mut self, path: PathId, step: Step) -> PathId {
        if let Some(&known) = self.next.get(&(path, step)) {
            return known;
        }
        let before = *self.get(path);
        // Static fields are few, and theirs are the ways that matter most.
        let room = if before.gap { MANY } else { MANY * 3 / 2 };
        let rootless = Path {
            root: None,
            gap: true,
            ..before
        }
        .then(step, FEW_STEPS);
        let id = self
            .id(before.then(step, STEPS), room)
            .or_else(|| self.id(rootless, 2 * MANY));
        if self.next.len() >= 4 * MANY {
            self.next.clear();
        }
        *self
            .next
            .entry((path, step))
            .or_insert(id.unwrap_or(UNKNOWN))
    }

    /// Returns `None` if the path is new and there are `most` paths already.
    fn id(&mut self, path: Path, most: usize) -> Option<PathId> {
        self.ids.get(&path).copied().or_else(|| {
            let id = (self.all.len() < most).then_some(self.all.len() as PathId)?;
            self.all.push(path);
            self.ids.insert(path, id);
            Some(id)
        })
    }
}
