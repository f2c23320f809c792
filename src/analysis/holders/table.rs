//! The rows of the Holders view: the tree, filtered, sorted and opened as far as the user has asked.

use std::collections::BTreeSet;

use super::{HolderKey, HolderTree, Walks};
use crate::analysis::{Figures, Filter};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum HolderColumn {
    Name,
    #[default]
    Retained,
    Growth,
    Objects,
}

impl HolderColumn {
    pub(crate) const ALL: [Self; 4] = [Self::Name, Self::Retained, Self::Growth, Self::Objects];
}

#[derive(Clone, Default)]
pub(crate) struct HolderQuery {
    pub sort: HolderColumn,
    /// Unless the order is inverted, numbers fall and names rise.
    pub inverted: bool,
    pub opened: BTreeSet<HolderKey>,
}

#[derive(Clone, Copy)]
pub(crate) struct HolderRow {
    /// This is the holder's index in the latest walk.
    pub at: usize,
    pub depth: usize,
    /// If the holder has others under it, this says whether they are shown.
    pub open: Option<bool>,
}

impl Walks {
    /// With a filter, the rows are the holders that pass it, and those on the way to them.
    pub(crate) fn rows(&self, query: &HolderQuery, filter: &Filter) -> Vec<HolderRow> {
        let Some(tree) = &self.latest else {
            return Vec::new();
        };
        let passes = Vec::from_iter((0..tree.len()).map(|at| passes(tree, at, filter)));
        let mut leads_on = vec![false; tree.len()];
        for at in (0..tree.len()).rev().filter(|_| !filter.is_empty()) {
            if let Some(parent) = tree.parent(at) {
                leads_on[parent] |= passes[at] || leads_on[at];
            }
        }
        let shown_under = |parent: Option<usize>, depth: usize| {
            let is_opened = parent.is_some_and(|at| query.opened.contains(&tree.key(at)));
            let shows_all = is_opened && parent.is_some_and(|at| !leads_on[at]);
            let mut children = tree.children(parent).to_vec();
            children.retain(|&at| shows_all || passes[at] || leads_on[at]);
            self.sort(tree, &mut children, query);
            children.into_iter().rev().map(move |at| (at, depth))
        };
        let mut rows = Vec::new();
        let mut stack = Vec::from_iter(shown_under(None, 0));
        while let Some((at, depth)) = stack.pop() {
            let is_open = leads_on[at] || query.opened.contains(&tree.key(at));
            let open = (!tree.children(Some(at)).is_empty()).then_some(is_open);
            rows.push(HolderRow { at, depth, open });
            if is_open {
                stack.extend(shown_under(Some(at), depth + 1));
            }
        }
        rows
    }

    fn sort(&self, tree: &HolderTree, holders: &mut [usize], query: &HolderQuery) {
        let number = |at: usize| match query.sort {
            HolderColumn::Name => 0.0,
            HolderColumn::Retained => tree.holder(at).retained.bytes as f64,
            HolderColumn::Growth => self.growth(tree.key(at)).unwrap_or(0.0),
            HolderColumn::Objects => tree.holder(at).retained.objects as f64,
        };
        let name = |at: usize| (&tree.holder(at).link, &tree.holder(at).class);
        holders.sort_by(|&a, &b| number(b).total_cmp(&number(a)).then(name(a).cmp(&name(b))));
        if query.inverted {
            holders.reverse();
        }
    }
}

/// A comparison such as `live>1MiB` is about the retained size.
fn passes(tree: &HolderTree, at: usize, filter: &Filter) -> bool {
    let holder = tree.holder(at);
    let figures = Figures {
        live: Some(holder.retained),
        ..Figures::default()
    };
    filter.is_empty() || filter.matches(&format!("{}: {}", holder.link, holder.class), &figures)
}
