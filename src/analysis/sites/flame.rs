//! Joins stacks into the tree of a flame graph.

use super::{Line, SiteMeasure};

pub(crate) struct Block<'a> {
    /// It is a frame or a class. It is `None` for the whole graph, and for what has no line.
    pub name: Option<&'a str>,
    pub value: f64,
    /// Says whether it is the program's own line in some stack.
    pub is_own: bool,
    pub parent: Option<usize>,
    /// The largest comes first.
    pub children: Vec<usize>,
}

/// A block is known by its index. The first is the whole graph.
pub(crate) struct Flame<'a>(pub Vec<Block<'a>>);

impl<'a> Flame<'a> {
    /// The first level has the program's own lines, with their callers under them. With `from_callers`
    /// it has the outermost frames, and each stack ends in its class.
    pub(crate) fn of(lines: &[Line<'a>], measure: SiteMeasure, from_callers: bool) -> Self {
        let mut flame = Self(Vec::new());
        flame.add_block(None, None);
        for &(row, figures) in lines.iter().flat_map(|line| &line.stacks) {
            let own = row.site.own_frame.unwrap_or(0) as usize;
            let frames = row
                .site
                .frames
                .iter()
                .enumerate()
                .map(|(at, frame)| (Some(&**frame), at == own));
            let path = match () {
                () if row.site.frames.is_empty() => vec![(None, false)],
                () if from_callers => frames
                    .rev()
                    .chain(row.class.as_deref().map(|class| (Some(class), false)))
                    .collect(),
                () => frames.skip(own).collect(),
            };
            if figures.of(measure) > 0.0 {
                flame.add(&path, figures.of(measure));
            }
        }
        for at in 0..flame.0.len() {
            let mut children = std::mem::take(&mut flame.0[at].children);
            children.sort_by(|&a, &b| flame.0[b].value.total_cmp(&flame.0[a].value));
            flame.0[at].children = children;
        }
        flame
    }

    fn add_block(&mut self, parent: Option<usize>, name: Option<&'a str>) -> usize {
        let at = self.0.len();
        self.0.push(Block {
            name,
            value: 0.0,
            is_own: false,
            parent,
            children: Vec::new(),
        });
        if let Some(parent) = parent {
            self.0[parent].children.push(at);
        }
        at
    }

    fn add(&mut self, path: &[(Option<&'a str>, bool)], value: f64) {
        let mut at = 0;
        self.0[0].value += value;
        for &(name, is_own) in path {
            at = self
                .child(at, name)
                .unwrap_or_else(|| self.add_block(Some(at), name));
            self.0[at].value += value;
            self.0[at].is_own |= is_own;
        }
    }

    fn child(&self, at: usize, name: Option<&str>) -> Option<usize> {
        self.0[at]
            .children
            .iter()
            .copied()
            .find(|&child| self.0[child].name == name)
    }

    /// Returns the block and those above it, the whole graph last.
    pub(crate) fn ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(at), |&at| self.0[at].parent)
    }

    /// A path names a block in every graph that has it.
    pub(crate) fn path_to(&self, at: usize) -> Vec<Option<String>> {
        let names = self
            .ancestors(at)
            .filter(|&at| at > 0)
            .map(|at| self.0[at].name.map(Into::into));
        let mut path = Vec::from_iter(names);
        path.reverse();
        path
    }

    /// Follows a path for as far as the graph has it.
    pub(crate) fn find(&self, path: &[Option<String>]) -> usize {
        let mut at = 0;
        for name in path {
            match self.child(at, name.as_deref()) {
                Some(child) => at = child,
                None => break,
            }
        }
        at
    }

    /// Returns the blocks under `top` that are as deep as `at`, from left to right.
    pub(crate) fn level_of(&self, at: usize, top: usize) -> Vec<usize> {
        let mut level = vec![top];
        for _ in self.ancestors(at).take_while(|&above| above != top) {
            level = level
                .iter()
                .flat_map(|&at| self.0[at].children.clone())
                .collect();
        }
        level
    }
}
