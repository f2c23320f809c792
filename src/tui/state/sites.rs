//! The Sites view and its flame graph: their selections, and the ways between them and the classes.

use super::navigation::around;
use super::{App, View};
use crate::analysis::{Filter, Flame, Line, SiteMeasure, SiteQuery};
use crate::model::Action;

/// A block of the flame graph is known by the names that lead to it.
type Path = Vec<Option<String>>;

#[derive(Default)]
pub(in crate::tui) struct Sites {
    pub query: SiteQuery,
    /// The default is the first row. The inner option is the frame of a line.
    selected: Option<Option<String>>,
    pub from_callers: bool,
    block: Path,
    /// This block has the whole width.
    zoom: Path,
}

impl App {
    /// Returns whether the target has lines, or will have them in a moment.
    pub(in crate::tui) fn has_sites(&self) -> bool {
        let present = self
            .heap_id()
            .ok()
            .and_then(|id| self.playback.present().heap(id));
        present.is_some_and(|heap| heap.profiles.latest.is_some())
            || self.offer(Action::StopSites).is_some()
    }

    pub(in crate::tui) fn site_lines(&self) -> Vec<Line<'_>> {
        self.heap()
            .map(|heap| heap.profiles.lines(&self.sites.query))
            .unwrap_or_default()
    }

    pub(in crate::tui) fn selected_line_index(&self, lines: &[Line]) -> usize {
        let selected = self.sites.selected.as_ref().map(Option::as_deref);
        lines
            .iter()
            .position(|line| Some(line.frame) == selected)
            .unwrap_or(0)
    }

    pub(super) fn select_line(&mut self, index: usize) {
        self.sites.selected = self
            .site_lines()
            .get(index)
            .map(|line| line.frame.map(Into::into));
    }

    pub(super) fn choose_neighbouring_measure(&mut self, direction: isize) {
        let all = self
            .heap()
            .map(|heap| heap.profiles.measures())
            .unwrap_or_default();
        let at = all
            .iter()
            .position(|&measure| measure == self.sites.query.measure);
        if let Some(&measure) = all.get(around(at.unwrap_or(0), direction, all.len())) {
            (self.sites.query.measure, self.sites.query.inverted) = (measure, false);
        }
    }

    /// Leads from the selected line to the class that it has most of.
    pub(super) fn go_to_class_of_line(&mut self) {
        let lines = self.site_lines();
        let line = lines.get(self.selected_line_index(&lines));
        let classes =
            line.map(|line| line.by(self.sites.query.measure, |row| row.class.as_deref()));
        let name = classes.and_then(|classes| Some(classes.first()?.0.to_owned()));
        self.go_to_class_named(name);
    }

    /// Leads from the selected class to the line that has allocated most of it.
    pub(super) fn go_to_line_of_class(&mut self) {
        let name = self.selected_class().map(|class| class.name.clone());
        self.sites.query.filter = Filter::default();
        let bytes = |line: &Line| {
            let mut classes = line
                .by(SiteMeasure::Allocated, |row| row.class.as_deref())
                .into_iter();
            classes
                .find(|&(class, _)| Some(class) == name.as_deref())
                .map(|(_, bytes)| bytes as u64)
        };
        let of_profile = self
            .site_lines()
            .iter()
            .filter(|line| bytes(line).is_some())
            .max_by_key(|line| bytes(line))
            .and_then(|line| line.frame);
        let of_class = || {
            self.selected_class()?
                .sites
                .as_ref()?
                .first()?
                .telling_frame()
        };
        if let Some(frame) = of_profile.or_else(of_class) {
            self.sites.selected = Some(Some(frame.into()));
        }
        self.show(View::Sites);
    }

    /// Returns the graph, with the block that has the whole width and the selected one.
    pub(in crate::tui) fn flame(&self) -> (Flame<'_>, usize, usize) {
        let flame = Flame::of(
            &self.site_lines(),
            self.sites.query.measure,
            self.sites.from_callers,
        );
        let [top, selected] = [&self.sites.zoom, &self.sites.block].map(|path| flame.find(path));
        let top = if flame.ancestors(selected).any(|above| above == top) {
            top
        } else {
            selected
        };
        (flame, top, selected)
    }

    /// The graph opens on the line that is selected in the table.
    pub(super) fn toggle_flame(&mut self) {
        if self.view == View::Flame {
            return self.show(View::Sites);
        }
        let lines = self.site_lines();
        let frame = lines
            .get(self.selected_line_index(&lines))
            .map(|line| line.frame);
        self.select_block_of(frame.flatten().map(Into::into));
        self.show(View::Flame);
    }

    pub(super) fn turn_flame(&mut self) {
        let (flame, _, selected) = self.flame();
        let own = flame.ancestors(selected).find(|&at| flame.0[at].is_own);
        let frame = flame.0[own.unwrap_or(selected)].name.map(Into::into);
        self.sites.from_callers ^= true;
        self.select_block_of(frame);
    }

    fn select_block_of(&mut self, frame: Option<String>) {
        let (flame, ..) = self.flame();
        let blocks = (0..flame.0.len())
            .filter(|&at| flame.0[at].is_own && flame.0[at].name == frame.as_deref());
        let largest = blocks.max_by(|&a, &b| flame.0[a].value.total_cmp(&flame.0[b].value));
        (self.sites.block, self.sites.zoom) = (flame.path_to(largest.unwrap_or(0)), Path::new());
    }

    /// A positive direction goes down to the largest block, and a negative one up.
    pub(super) fn move_in_flame(&mut self, steps: usize, direction: isize) {
        let (flame, top, mut at) = self.flame();
        for _ in 0..steps {
            let block = &flame.0[at];
            at = if direction > 0 {
                block.children.first().copied()
            } else {
                block.parent
            }
            .unwrap_or(at);
        }
        let top = flame
            .ancestors(at)
            .find(|&above| above == top)
            .unwrap_or(at);
        (self.sites.block, self.sites.zoom) = (flame.path_to(at), flame.path_to(top));
    }

    pub(super) fn move_along_flame(&mut self, direction: isize) {
        let (flame, top, at) = self.flame();
        let level = flame.level_of(at, top);
        let place = level.iter().position(|&other| other == at).unwrap_or(0);
        let next = level.get(place.saturating_add_signed(direction)).copied();
        self.select_block(next.unwrap_or(at));
    }

    pub(super) fn select_block(&mut self, at: usize) {
        let (flame, ..) = self.flame();
        if at < flame.0.len() {
            self.sites.block = flame.path_to(at);
        }
    }

    pub(super) fn zoom_in(&mut self) {
        self.sites.zoom = self.sites.block.clone();
    }

    /// Returns false if the whole graph was shown already.
    pub(super) fn zoom_out(&mut self) -> bool {
        !std::mem::take(&mut self.sites.zoom).is_empty()
    }
}
