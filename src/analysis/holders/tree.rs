//! The holders of one walk, as a tree.

use std::cmp::Reverse;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::{Holder, Site, Walk};

/// No walk of heaptop's comes near these limits. They keep a damaged one cheap.
const MAX_HOLDERS: usize = 10_000;
const MAX_DEPTH: u8 = 128;

/// Identifies a holder by its chain from a root, and stays the same from walk to walk.
pub(crate) type HolderKey = u64;

struct Place {
    key: HolderKey,
    parent: Option<usize>,
    depth: u8,
    children: Vec<usize>,
}

/// A holder is known by its index in the walk.
pub(crate) struct HolderTree {
    pub walk: Arc<Walk>,
    /// This is all that the walk has reached, with what that owns outside the heap.
    pub bytes: u64,
    places: Vec<Place>,
    top_level: Vec<usize>,
    by_key: FxHashMap<HolderKey, usize>,
    /// This has the index of the only holder with each last step, or `None` if several have it.
    by_step: FxHashMap<u64, Option<usize>>,
}

fn step_of(holder: &Holder) -> u64 {
    FxBuildHasher.hash_one((&holder.link, &holder.declared_in, &holder.class))
}

impl HolderTree {
    /// The chain above a holder changes when something else refers to it for a moment. So a holder
    /// keeps the key that it had in the `earlier` walk, if both walks have its last step only once.
    pub(super) fn of(walk: Arc<Walk>, earlier: Option<&Self>) -> Self {
        let holders = &walk.holders[..walk.holders.len().min(MAX_HOLDERS)];
        let mut by_step = FxHashMap::default();
        for (at, holder) in holders.iter().enumerate() {
            (by_step
                .entry(step_of(holder))
                .and_modify(|only| *only = None))
            .or_insert(Some(at));
        }
        let earlier_key = |step: u64| {
            let earlier = earlier.filter(|_| by_step[&step].is_some())?;
            Some(earlier.key((*earlier.by_step.get(&step)?)?))
        };
        let mut places: Vec<Place> = Vec::new();
        let mut top_level = Vec::new();
        let mut by_key = FxHashMap::default();
        for (at, holder) in holders.iter().enumerate() {
            let parent = holder.parent.map(|parent| parent as usize);
            let parent = parent.filter(|&parent| parent < at && places[parent].depth < MAX_DEPTH);
            let above = parent.map(|parent| places[parent].key);
            let step = step_of(holder);
            let mut key = earlier_key(step).unwrap_or(FxBuildHasher.hash_one((above, step)));
            while by_key.contains_key(&key) {
                key = key.wrapping_add(1);
            }
            by_key.insert(key, at);
            match parent {
                Some(parent) => places[parent].children.push(at),
                None => top_level.push(at),
            }
            places.push(Place {
                key,
                parent,
                depth: parent.map_or(0, |parent| places[parent].depth + 1),
                children: Vec::new(),
            });
        }
        Self {
            bytes: walk.retained_bytes(),
            walk,
            places,
            top_level,
            by_key,
            by_step,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    pub(crate) fn holder(&self, at: usize) -> &Holder {
        &self.walk.holders[at]
    }

    pub(crate) fn key(&self, at: usize) -> HolderKey {
        self.places[at].key
    }

    pub(crate) fn find(&self, key: HolderKey) -> Option<usize> {
        self.by_key.get(&key).copied()
    }

    pub(crate) fn parent(&self, at: usize) -> Option<usize> {
        self.places[at].parent
    }

    /// `None` stands for the roots.
    pub(crate) fn children(&self, at: Option<usize>) -> &[usize] {
        at.map_or(&self.top_level, |at| &self.places[at].children)
    }

    /// Returns the holder and those above it, the top-level one last.
    pub(crate) fn ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |&at| self.parent(at))
    }

    /// Returns the holders from the top level down to this one.
    pub(crate) fn chain(&self, at: usize) -> Vec<Holder> {
        let mut chain = Vec::from_iter(self.ancestors(at).map(|at| self.holder(at).clone()));
        chain.reverse();
        chain
    }

    /// Returns the holder and all under it.
    pub(crate) fn descendants(&self, at: usize) -> impl Iterator<Item = usize> {
        let mut stack = vec![at];
        std::iter::from_fn(move || {
            let next = stack.pop()?;
            stack.extend(self.children(Some(next)));
            Some(next)
        })
    }

    /// Returns the lines that allocated what these holders have themselves, the largest first.
    pub(crate) fn sites(&self, holders: impl Iterator<Item = usize>) -> Vec<Site> {
        let mut lines: Vec<Site> = Vec::new();
        for site in holders.flat_map(|at| &self.holder(at).sites) {
            let is_same = |line: &&mut Site| line.telling_frame() == site.telling_frame();
            match lines.iter_mut().find(is_same) {
                Some(line) => line.live += site.live,
                None => lines.push(site.clone()),
            }
        }
        lines.sort_by_key(|site| Reverse(site.live.bytes));
        lines
    }

    /// Returns the holders that have objects of a class, each with their bytes, the largest first.
    pub(crate) fn holders_of(&self, class: &str) -> Vec<(usize, u64)> {
        // The name of a subtype is that of its class, a space, and its own.
        let is_of_class = |name: &str| {
            let rest = name.strip_prefix(class);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        };
        let bytes_in = |at: usize| {
            let (_, bytes) =
                (self.holder(at).made_of.iter()).find(|(name, _)| is_of_class(name))?;
            Some((at, *bytes))
        };
        let mut holders = Vec::from_iter((0..self.len()).filter_map(bytes_in));
        holders.sort_by_key(|&(_, bytes)| Reverse(bytes));
        holders
    }
}
