//! Follows references from the roots, and counts the wanted objects by the way that led to each.
//!
//! An object's way is in its tag only from when it is found until it is gone through. A
//! tag takes memory in the JVM, so the elements of a wide array and the nodes of a long list get
//! none. They are a *run*: HotSpot goes through objects in the reverse of the order that it found
//! them, so an object with no tag belongs to the latest run of its class that is not finished.

use super::paths::{ELEMENT, PathId, Paths, Step, UNKNOWN};
use crate::agent::jvm::vm::{Edge, Onward, Via};

/// An array with this many elements counts as wide, and a list with this many nodes counts as long.
const WIDE: u32 = 128;
const LONG: u8 = 32;
/// Every so many elements of a run are tagged, which ends the runs that were found after them.
const MILESTONES: u32 = 64;
/// Objects that are found again after their turn keep a tag. This many take about 40 MB.
const MAX_TAGS: u64 = 1_000_000;

/// Holds what the walk needs to know of a class. The index of the class in the list is its tag.
#[derive(Clone, Copy, Default)]
pub(super) struct Class {
    pub wanted: bool,
    /// Objects of a leaf class cannot lead to an object of the wanted class.
    pub is_leaf: bool,
    pub is_class: bool,
    /// This is the referent field of a weak or phantom reference, which keeps nothing alive.
    pub weak_field: Option<i32>,
}

/// Records how an object was reached.
#[derive(Clone, Copy, Default)]
struct Mark {
    path: PathId,
    /// Counts the objects of its own class that the path to the object passes through.
    hops: u8,
    /// This is the turn of the object that it was found in.
    turn: u32,
    /// True for the first elements of an array, whose turns come after those of its runs.
    early: bool,
}

impl Mark {
    /// The tag is negative, because classes have the positive tags.
    fn tag(self) -> i64 {
        !(i64::from(self.turn) << 25
            | i64::from(self.early) << 24
            | i64::from(self.hops) << 16
            | i64::from(self.path))
    }

    fn of(tag: i64) -> Option<Self> {
        (tag < 0).then_some(Self {
            path: !tag as PathId,
            hops: (!tag >> 16) as u8,
            turn: (!tag >> 25) as u32,
            early: !tag >> 24 & 1 == 1,
        })
    }
}

pub(super) struct Walk<'a> {
    classes: &'a [Class],
    pub paths: Paths,
    /// Counts the wanted objects for each path.
    pub found: Vec<u64>,
    must_stop: &'a dyn Fn() -> bool,
    pub gave_up: bool,
    /// This is the object whose references are being visited, and how many elements it has
    /// reported.
    current: Mark,
    elements: u32,
    turn: u32,
    /// The runs are in the order of their turns, each with its class.
    runs: Vec<(u32, Mark)>,
    tags: u64,
    edges: u32,
}

impl<'a> Walk<'a> {
    pub(super) fn new(classes: &'a [Class], must_stop: &'a dyn Fn() -> bool) -> Self {
        Self {
            classes,
            paths: Paths::new(),
            found: vec![0; usize::from(PathId::MAX) + 1],
            must_stop,
            gave_up: false,
            current: Mark::default(),
            elements: 0,
            turn: 0,
            runs: Vec::new(),
            tags: 0,
            edges: 0,
        }
    }

    /// A class that was loaded after the tags were given counts as the first class.
    fn class(&self, tag: i64) -> (u32, Class) {
        let at = usize::try_from(tag)
            .ok()
            .filter(|&at| at < self.classes.len())
            .unwrap_or(0);
        (at as u32, self.classes[at])
    }

    pub(super) fn follow(&mut self, edge: &mut Edge) -> Onward {
        self.edges = self.edges.wrapping_add(1);
        if self.edges.is_multiple_of(4096) && (self.tags > MAX_TAGS || (self.must_stop)()) {
            self.gave_up = true;
            return Onward::Stop;
        }
        let (from, referrer) = self.class(edge.from_class);
        let (to, referee) = self.class(edge.to_class);
        match edge.via {
            Via::OwnClass => self.begin(edge, from, referrer),
            Via::Field(field) if referrer.weak_field == Some(field) => return Onward::Skip,
            // The agent holds a reference to every class, so that reference is no root of the
            // program.
            Via::NativeLocal if referee.is_class => return Onward::Skip,
            // A class starts paths of its own.
            _ if referee.is_class => {}
            _ if referee.is_leaf && !referee.wanted => return Onward::Skip,
            _ => self.mark(edge, from, to),
        }
        Onward::Follow
    }

    fn begin(&mut self, edge: &mut Edge, class: u32, Class { wanted, .. }: Class) {
        let tagged = Mark::of(edge.from_tag);
        if tagged.is_some() {
            (edge.from_tag, self.tags) = (0, self.tags - 1);
        }
        let in_run = || {
            self.runs
                .iter()
                .rev()
                .take(256)
                .find(|run| run.0 == class)
                .map(|run| run.1)
        };
        let mark = tagged.or_else(in_run);
        if let Some(mark) = mark {
            let pending = |(_, run): &(u32, Mark)| {
                run.turn < mark.turn || (run.turn == mark.turn && !mark.early)
            };
            self.runs.truncate(self.runs.partition_point(pending));
        }
        (self.current, self.elements) = (
            mark.unwrap_or(Mark {
                path: UNKNOWN,
                ..Mark::default()
            }),
            0,
        );
        self.turn = self.turn.saturating_add(1);
        self.found[usize::from(self.current.path)] += u64::from(wanted);
    }

    fn mark(&mut self, edge: &mut Edge, from: u32, to: u32) {
        let mut mark = Mark {
            turn: self.turn,
            ..Mark::default()
        };
        let current = self.current;
        let mut in_run = false;
        match edge.via {
            // The nodes of a list or a tree are all held as its first one is.
            Via::Field(_) if from == to => {
                (mark.path, mark.hops) = (current.path, current.hops.saturating_add(1));
                in_run = mark.hops > LONG;
            }
            Via::Field(field) => {
                mark.path = self.paths.after(current.path, Step { class: from, field })
            }
            Via::Element(_) => {
                mark.path = self.paths.after(
                    current.path,
                    Step {
                        class: from,
                        field: ELEMENT,
                    },
                );
                self.elements += 1;
                mark.early = self.elements <= WIDE;
                if !mark.early {
                    (mark.hops, in_run) = (LONG, !self.elements.is_multiple_of(MILESTONES));
                }
            }
            Via::Static(_) | Via::Loader | Via::PartOfClass => {
                mark.path = self.paths.root(edge.via, self.class(edge.from_tag).0)
            }
            root => mark.path = self.paths.root(root, 0),
        }

        if let Some(earlier) = Mark::of(edge.to_tag) {
            // The way that was found first is the shorter, but a static field says more than any
            // way, and a thread's stack less.
            let lasting = !matches!(
                self.paths.get(earlier.path).root,
                Some((Via::Local(_) | Via::NativeLocal, _))
            );
            let path = if lasting && !matches!(edge.via, Via::Static(_)) {
                earlier.path
            } else {
                mark.path
            };
            edge.to_tag = Mark {
                path,
                hops: mark.hops.max(earlier.hops),
                ..mark
            }
            .tag();
        } else if !in_run {
            (edge.to_tag, self.tags) = (mark.tag(), self.tags + 1);
        } else if self
            .runs
            .iter()
            .rev()
            .take(256)
            .find(|run| run.0 == to)
            .is_none_or(|run| run.1.path != mark.path)
        {
            self.runs.push((to, mark));
        }
    }
}
