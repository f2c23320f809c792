//! Moving about in the views.

use std::collections::BTreeSet;

use super::{App, COUNTS, ThreadRow, View};
use crate::analysis::{Column, Filter, Sort, Table};
use crate::tui::keys::Stride;

const MAX_FLAME_DEPTH: usize = 1000;

impl App {
    pub(in crate::tui) fn thread_rows(&self) -> Vec<ThreadRow> {
        self.heap()
            .map(|heap| self.threads.rows(heap.latest()))
            .unwrap_or_default()
    }

    /// Returns the selected row of the view's list, and how many rows there are.
    pub(in crate::tui) fn place(&self) -> (usize, usize) {
        match self.view {
            View::Classes => (
                self.selected_index(),
                self.table.as_ref().map_or(0, Table::len),
            ),
            View::Detail => (
                self.detail_scroll.min(self.geometry.max_scroll),
                self.geometry.max_scroll + 1,
            ),
            View::Holders => {
                let rows = self.holder_rows();
                (self.selected_holder_index(&rows), rows.len())
            }
            View::Sites => {
                let lines = self.site_lines();
                (self.selected_line_index(&lines), lines.len())
            }
            View::Flame | View::Timeline => (0, 0),
            View::Threads => {
                let rows = self.thread_rows();
                (
                    rows.iter()
                        .position(|row| row.id == self.threads.selected)
                        .unwrap_or(0),
                    rows.len(),
                )
            }
            View::Collections => self.heap().map_or((0, 0), |heap| {
                let all = &heap.pauses.latest;
                (
                    all.iter()
                        .position(|listed| Some(listed.seq) == self.collection)
                        .unwrap_or(0),
                    all.len(),
                )
            }),
            // The position in this view is the first line that is shown.
            View::Output => self.output.as_ref().map_or((0, 0), |(lines, scroll)| {
                let last = lines.len().saturating_sub(self.geometry.lines.len());
                (last.saturating_sub(*scroll), last + 1)
            }),
        }
    }

    pub(super) fn move_by(&mut self, stride: Stride, direction: isize) {
        if self.view == View::Flame {
            let page = self.geometry.lines.len();
            return self.move_in_flame(
                stride.apply(0, direction.abs(), page, MAX_FLAME_DEPTH),
                direction,
            );
        }
        let (at, length) = self.place();
        self.go_to(stride.apply(at, direction, self.geometry.lines.len(), length));
    }

    pub(super) fn go_to(&mut self, index: usize) {
        let (_, length) = self.place();
        if index >= length {
            return;
        }
        match self.view {
            View::Classes => self.selected = self.row(index).map(|row| row.key).unwrap_or_default(),
            View::Detail => self.detail_scroll = index,
            View::Holders => self.select_holder_row(index),
            View::Sites => self.select_line(index),
            View::Flame | View::Timeline => {}
            View::Threads => self.threads.selected = self.thread_rows()[index].id,
            View::Collections => {
                // The top row follows the latest.
                self.collection = self
                    .heap()
                    .filter(|_| index > 0)
                    .map(|heap| heap.pauses.latest[index].seq);
            }
            View::Output => self
                .output
                .iter_mut()
                .for_each(|(_, scroll)| *scroll = length - 1 - index),
        }
    }

    pub(super) fn show(&mut self, view: View) {
        (self.view, self.detail_scroll, self.geometry.first_row) = (view, 0, 0);
    }

    /// Returns the filter of the view. The holders and the lines have their own, since they have other names.
    pub(in crate::tui) fn filter(&self) -> &Filter {
        match self.view {
            View::Holders => &self.holder_filter,
            View::Sites | View::Flame => &self.sites.query.filter,
            _ => &self.query.filter,
        }
    }

    pub(super) fn set_filter(&mut self, filter: Filter) {
        self.set_filter_of(self.view, filter);
    }

    pub(super) fn set_filter_of(&mut self, view: View, filter: Filter) {
        if view == View::Holders {
            self.holder_filter = filter;
        } else if matches!(view, View::Sites | View::Flame) {
            self.sites.query.filter = filter;
        } else if filter.text() != self.query.filter.text() {
            self.query.filter = filter;
            self.query_changed();
        }
    }

    pub(super) fn sort_by(&mut self, column: Column, inverted: bool) {
        self.query.sort = Sort { column, inverted };
        self.query_changed();
    }

    pub(super) fn sort_by_neighbour(&mut self, direction: isize) {
        if self.view == View::Holders {
            self.sort_holders_by_neighbour(direction);
        } else if self.tab() == View::Sites {
            self.choose_neighbouring_measure(direction);
        } else if self.view == View::Threads {
            self.threads.column = Some(around(
                self.threads.sort_column(),
                direction,
                COUNTS.len() + 1,
            ));
            self.threads.inverted = false;
        } else if let Some(table) = &self.table {
            let columns = self.columns();
            let at = columns
                .iter()
                .position(|&column| column == table.sort.column)
                .unwrap_or(0);
            self.sort_by(columns[around(at, direction, columns.len())], false);
        }
    }

    /// Opens or closes the selected row. Closing what is not open closes the row that it is in.
    pub(super) fn set_open(&mut self, open: bool) {
        let at = self.selected_index();
        let Some(row) = self.row(at) else { return };
        let mut above = (0..at)
            .rev()
            .take_while(|_| row.depth > 0)
            .filter_map(|at| self.row(at));
        let parent = above.find(|above| above.depth < row.depth);
        let key = match (open, row.open, parent) {
            (true, Some(_), _) | (false, Some(true), _) => row.key,
            (false, _, Some(parent)) => parent.key,
            _ => return,
        };
        if open {
            self.query.opened.insert(key.clone())
        } else {
            self.query.opened.remove(&key)
        };
        self.selected = key;
        self.query_changed();
    }

    pub(super) fn select_next_suspect(&mut self) {
        let suspects = self.findings.iter().flat_map(|findings| &findings.suspects);
        let shown = self.table.as_ref().zip(self.heap());
        let keys = shown
            .map(|(table, heap)| table.keys_of(heap, suspects.map(|suspect| suspect.position)));
        let mut keys = keys.unwrap_or_default();
        let mut seen = BTreeSet::new();
        keys.retain(|key| seen.insert(key.clone()));
        let next = keys
            .iter()
            .position(|key| *key == self.selected)
            .map_or(0, |at| around(at, 1, keys.len()));
        match keys.into_iter().nth(next) {
            Some(key) => {
                (self.selected, self.view) = (
                    key,
                    if self.view == View::Detail {
                        self.view
                    } else {
                        View::Classes
                    },
                )
            }
            None => self.tell("No class in the table is a suspect."),
        }
    }
}

/// Returns the next of `length` places, and wraps around at the end.
pub(super) fn around(at: usize, direction: isize, length: usize) -> usize {
    (at as isize + direction).rem_euclid(length.max(1) as isize) as usize
}
