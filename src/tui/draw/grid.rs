//! A table with a header and a selected row. It costs what is visible, whatever its length.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{Canvas, line_of};
use crate::tui::state::Target;
use crate::tui::theme::{FAINT, HEADING, SELECTED, STRONG};

/// The flexible column keeps this width while other columns can still be dropped.
const MIN_FLEXIBLE: u16 = 22;
const MAX_FLEXIBLE: u16 = 72;

pub(super) struct Heading {
    pub title: String,
    /// The width is zero for the one column that takes what is left.
    pub width: u16,
    pub left_aligned: bool,
    /// The selection bar ends before a chart, which it would turn upside down.
    pub chart: bool,
    /// On a narrow terminal, the column with the highest rank is dropped first. Rank 0 is never
    /// dropped.
    pub rank: u8,
    /// If the rows are sorted by this column, this says whether they rise.
    pub rising: Option<bool>,
    pub target: Option<Target>,
}

impl Heading {
    pub(super) fn new(title: &str, width: u16, rank: u8) -> Self {
        Self {
            title: title.into(),
            width,
            left_aligned: width == 0,
            chart: false,
            rank,
            rising: None,
            target: None,
        }
    }
}

pub(super) struct Grid {
    pub headings: Vec<Heading>,
    pub rows: usize,
    pub selected: usize,
    /// Says whether the first row is a total.
    pub total: bool,
}

impl Grid {
    /// `cell` is given a row, the index of a heading, and the width that there is.
    pub(super) fn draw<'a>(
        &self,
        canvas: &mut Canvas,
        area: Rect,
        mut cell: impl FnMut(usize, usize, usize) -> Line<'a>,
    ) {
        let header = line_of(area, 0);
        let columns = self.columns(area);
        let body = Rect {
            y: area.y + header.height,
            height: area.height - header.height,
            ..area
        };
        let page = usize::from(body.height);
        let highest = self.selected.min(self.rows.saturating_sub(page));
        let first = canvas
            .geometry
            .first_row
            .max((self.selected + 1).saturating_sub(page))
            .min(highest);
        (canvas.geometry.first_row, canvas.geometry.lines) = (first, body.top()..body.bottom());

        let put = |canvas: &mut Canvas,
                   text: Line,
                   line: Rect,
                   &(index, x, width): &(usize, u16, u16)| {
            let text = if self.headings[index].left_aligned {
                text
            } else {
                text.right_aligned()
            };
            let place = Rect { x, width, ..line }.intersection(line);
            text.render(place, canvas.picture);
            place
        };
        for column in &columns {
            let heading = &self.headings[column.0];
            let title = match heading.rising {
                Some(rising) => Span::styled(
                    format!("{} {}", heading.title, if rising { '▲' } else { '▼' }),
                    HEADING,
                ),
                None => Span::styled(&*heading.title, FAINT.patch(STRONG)),
            };
            let place = put(canvas, title.into(), header, column);
            canvas
                .geometry
                .targets
                .extend(heading.target.map(|target| (place, target)));
        }
        let chart = columns.iter().find(|column| self.headings[column.0].chart);
        let bar_width = chart.map_or(area.width, |column| (column.1 - area.x).min(area.width));
        for (row, line) in (first..self.rows).zip(body.rows()) {
            for column in &columns {
                put(canvas, cell(row, column.0, column.2.into()), line, column);
            }
            let emphasis = if self.total && row == 0 {
                STRONG
            } else {
                Style::new()
            };
            canvas.picture.set_style(
                Rect {
                    width: bar_width,
                    ..line
                },
                if row == self.selected {
                    emphasis.patch(SELECTED)
                } else {
                    emphasis
                },
            );
        }
    }

    /// Returns the index, left edge and width of each column that fits.
    fn columns(&self, area: Rect) -> Vec<(usize, u16, u16)> {
        let width_of = |heading: &Heading| match heading.rising.filter(|_| heading.width > 0) {
            Some(_) => heading.width.max(heading.title.chars().count() as u16 + 2),
            None => heading.width,
        };
        let mut shown: Vec<usize> = (0..self.headings.len()).collect();
        let spare = loop {
            let taken: u16 = shown
                .iter()
                .map(|&at| width_of(&self.headings[at]) + 1)
                .sum();
            let spare = area.width.saturating_sub(taken + 1);
            let can_go = |&at: &usize| {
                self.headings[shown[at]].rank > 0 && self.headings[shown[at]].rising.is_none()
            };
            match (0..shown.len())
                .filter(can_go)
                .max_by_key(|&at| self.headings[shown[at]].rank)
            {
                Some(least) if spare < MIN_FLEXIBLE => drop(shown.remove(least)),
                _ => break spare,
            }
        };
        let mut x = area.x + 1;
        let place = |at: usize| {
            let width = Some(width_of(&self.headings[at]))
                .filter(|&width| width > 0)
                .unwrap_or(spare.min(MAX_FLEXIBLE));
            x += width + 1;
            (at, x - width - 1, width)
        };
        shown.into_iter().map(place).collect()
    }
}
