//! The Holders view: its selection, its order, and the ways into it from a class or a finding.

use super::navigation::around;
use super::{App, Effect, View};
use crate::analysis::{Filter, Finding, HolderColumn, HolderKey, HolderRow, HolderTree, RowKey};
use crate::model::{Action, Request};

impl App {
    pub(in crate::tui) fn holder_tree(&self) -> Option<&HolderTree> {
        self.heap()?.walks.latest.as_deref()
    }

    /// Returns whether the target has holders, or will have them after its first walk.
    pub(in crate::tui) fn has_walks(&self) -> bool {
        let present = self
            .heap_id()
            .ok()
            .and_then(|id| self.playback.present().heap(id));
        present.is_some_and(|heap| heap.walks.count > 0 || heap.latest().offers(Action::Walk))
    }

    /// Returns whether `w` now asks for another search, since there are no walks to ask for.
    pub(in crate::tui) fn searches_again(&self) -> bool {
        self.view == View::Holders
            && self.offer(Action::Walk).is_none()
            && self.offer(Action::Holders).is_some()
    }

    pub(in crate::tui) fn holder_rows(&self) -> Vec<HolderRow> {
        let rows = self
            .heap()
            .map(|heap| heap.walks.rows(&self.holder_query, &self.holder_filter));
        rows.unwrap_or_default()
    }

    /// A holder that is not shown passes the selection to the nearest one above it.
    pub(in crate::tui) fn selected_holder_index(&self, rows: &[HolderRow]) -> usize {
        let index = self.holder_tree().and_then(|tree| {
            let mut upward = tree.ancestors(tree.find(self.selected_holder?)?);
            upward.find_map(|at| rows.iter().position(|row| row.at == at))
        });
        index.unwrap_or(0)
    }

    pub(super) fn select_holder_row(&mut self, index: usize) {
        let row = self.holder_rows().get(index).copied();
        self.selected_holder = self
            .holder_tree()
            .zip(row)
            .map(|(tree, row)| tree.key(row.at));
    }

    pub(in crate::tui) fn holder_findings(&self) -> &[Finding] {
        self.findings
            .as_ref()
            .map_or(&[], |findings| &findings.holders)
    }

    /// Opens or closes the selected holder, or with `None` does whichever applies. Opening an open
    /// holder goes into it, and closing a closed one goes to the holder above.
    pub(super) fn open_holder(&mut self, open: Option<bool>) {
        let rows = self.holder_rows();
        let index = self.selected_holder_index(&rows);
        let (Some(tree), Some(row)) = (self.holder_tree(), rows.get(index)) else {
            return;
        };
        let key = tree.key(row.at);
        let parent = tree.parent(row.at).map(|parent| tree.key(parent));
        self.selected_holder = Some(key);
        match (open, row.open) {
            (None | Some(true), Some(false)) => _ = self.holder_query.opened.insert(key),
            (Some(true), Some(true)) => self.select_holder_row(index + 1),
            (None | Some(false), Some(true)) if self.holder_query.opened.remove(&key) => {}
            (Some(false), _) => self.selected_holder = parent.or(Some(key)),
            _ => {}
        }
    }

    /// Shows the Holders view with this holder selected and open.
    fn go_to_holder(&mut self, key: Option<HolderKey>) {
        self.show(View::Holders);
        let Some((tree, at)) = self
            .holder_tree()
            .and_then(|tree| Some((tree, tree.find(key?)?)))
        else {
            return;
        };
        let chain = Vec::from_iter(tree.ancestors(at).map(|at| tree.key(at)));
        self.holder_query.opened.extend(chain);
        self.holder_filter = Filter::default();
        self.selected_holder = key;
    }

    /// Leads from a class to its holders, and with no class selected to the worst finding. In the
    /// Holders view it asks for a walk now.
    pub(super) fn who_holds(&mut self, heap: u32) -> Option<Effect> {
        if self.view == View::Holders {
            if self.offer(Action::Walk).is_none() {
                self.tell("Only a running target can be asked.");
                return None;
            }
            self.tell("The heap is being walked. The program goes on meanwhile.");
            return Some(Effect::Request(Request::new(heap, Action::Walk)));
        }
        if self.selected_class().is_none() || self.tab() != View::Classes {
            self.go_to_heap_of_first_finding();
        }
        let class = self
            .selected_class()
            .filter(|_| self.tab() == View::Classes);
        let findings = self.holder_findings().iter();
        let mut about_class = findings
            .filter(|finding| class.is_none_or(|class| finding.classes.contains(&class.name)));
        let largest = self.holder_tree().and_then(|tree| {
            let at = match class {
                Some(class) => tree.holders_of(&class.name).first()?.0,
                None => *tree.retainers().first()?,
            };
            Some(tree.key(at))
        });
        let key = about_class.find_map(|finding| finding.key).or(largest);
        if key.is_none() && class.is_some() && self.holder_tree().is_some() {
            self.tell("This class has too few bytes in any one holder to be listed.");
            return None;
        }
        self.go_to_holder(key);
        None
    }

    /// Leads from the selected holder to the row of its class.
    pub(super) fn go_to_class_of_holder(&mut self) {
        let rows = self.holder_rows();
        let row = rows.get(self.selected_holder_index(&rows));
        let name = self
            .holder_tree()
            .zip(row)
            .map(|(tree, row)| tree.holder(row.at).class.clone());
        self.go_to_class_named(name);
    }

    pub(super) fn go_to_class_named(&mut self, name: Option<String>) {
        let classes = self.heap().map_or(&[][..], |heap| heap.state.classes());
        let id = classes
            .iter()
            .find(|class| Some(&class.name) == name.as_ref())
            .map(|class| class.id);
        let Some(id) = id else {
            return self.tell("The class of these objects is not known.");
        };
        self.selected = RowKey::Class(id);
        self.set_filter_of(View::Classes, Filter::default());
        self.show(View::Detail);
    }

    /// Enter opens and closes a holder, and on one with nothing under it shows its class.
    pub(super) fn enter_holder(&mut self) {
        let rows = self.holder_rows();
        match rows
            .get(self.selected_holder_index(&rows))
            .and_then(|row| row.open)
        {
            Some(_) => self.open_holder(None),
            None => self.go_to_class_of_holder(),
        }
    }

    pub(super) fn select_next_finding(&mut self) {
        let keys = Vec::from_iter(
            self.holder_findings()
                .iter()
                .filter_map(|finding| finding.key),
        );
        let current = keys
            .iter()
            .position(|&key| Some(key) == self.selected_holder);
        match keys.get(current.map_or(0, |at| around(at, 1, keys.len()))) {
            Some(&key) => self.go_to_holder(Some(key)),
            None => self.tell("No holder is growing."),
        }
    }

    pub(super) fn sort_holders_by_neighbour(&mut self, direction: isize) {
        let all = HolderColumn::ALL;
        let at = all
            .iter()
            .position(|&column| column == self.holder_query.sort);
        self.holder_query.sort = all[around(at.unwrap_or(0), direction, all.len())];
        self.holder_query.inverted = false;
    }
}
