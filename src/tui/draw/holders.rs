//! The Holders view: the tree of what retains the heap, over the chain and the lines of its selected row.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use super::grid::{Grid, Heading};
use super::headline::look;
use super::{Canvas, chart, explain, panel};
use crate::analysis::{HeapHistory, HolderColumn, HolderRow, HolderTree, Verdict};
use crate::model::printable;
use crate::report::{holders, names, units};
use crate::tui::state::{App, Target};
use crate::tui::theme::{ACCENT, FAINT, GOOD, PLAIN, STRONG};

const MAX_SITES: usize = 3;
/// A change below both of these, in a minute, is shown as none.
const MIN_GROWTH_BYTES: f64 = 1024.0;
const MIN_GROWTH_SHARE: f64 = 0.001;
/// A name keeps this many cells however deep its holder is.
const MIN_NAME_WIDTH: usize = 24;

#[derive(Clone, Copy)]
enum Cell {
    Sorted(HolderColumn),
    Bar,
    Trend,
}

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App, heap: &HeapHistory) {
    let Some(tree) = app.holder_tree() else {
        let why = "The first walk of the heap is under way. The program goes on meanwhile.";
        return explain(canvas.picture, area, why);
    };
    let rows = app.holder_rows();
    let selected = app.selected_holder_index(&rows);
    let Some(row) = rows.get(selected) else {
        return explain(canvas.picture, area, "No holder matches.");
    };
    let panel_height = match area.height {
        ..14 => 0,
        14..30 => 6,
        _ => 9,
    };
    let [list, below] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(panel_height)]).areas(area);
    let (cells, headings): (Vec<_>, Vec<_>) = columns(app, area.width).into_iter().unzip();
    let grid = Grid {
        headings,
        rows: rows.len(),
        selected,
        total: false,
    };
    let view = View { app, heap, tree };
    grid.draw(canvas, list, |row, column, width| {
        view.cell(&rows[row], cells[column], width)
    });
    view.draw_details(canvas.picture, below, row.at);
}

fn columns(app: &App, width: u16) -> Vec<(Cell, Heading)> {
    let query = &app.holder_query;
    let sorted = |column, title, width, rank| {
        let rising = query.inverted != (column == HolderColumn::Name);
        let heading = Heading {
            rising: (column == query.sort).then_some(rising),
            target: Some(Target::HolderColumn(column)),
            ..Heading::new(title, width, rank)
        };
        (Cell::Sorted(column), heading)
    };
    let chart = |title, width, rank| Heading {
        left_aligned: true,
        chart: true,
        ..Heading::new(title, width, rank)
    };
    // The names are what a person reads here, so a narrow terminal does without other columns.
    let mut columns = vec![
        sorted(HolderColumn::Name, "HOLDER", 0, 0),
        sorted(HolderColumn::Retained, "RETAINED", 10, 0),
        sorted(HolderColumn::Growth, "GROWTH/min", 10, 1),
    ];
    if width >= 100 || query.sort == HolderColumn::Objects {
        columns.push(sorted(HolderColumn::Objects, "OBJECTS", 8, 2));
    }
    let bar_width = (width / 10).clamp(6, 24);
    columns.push((Cell::Bar, chart(" SHARE", bar_width, 3)));
    if width >= 110 {
        columns.push((Cell::Trend, chart("TREND", (width / 10).min(20), 4)));
    }
    columns
}

struct View<'a> {
    app: &'a App,
    heap: &'a HeapHistory,
    tree: &'a HolderTree,
}

impl View<'_> {
    /// Returns the worst verdict among the findings at and under a holder, and whether it is its own.
    fn verdict(&self, at: usize) -> Option<(Verdict, bool)> {
        self.app.holder_findings().iter().find_map(|finding| {
            let found = self.tree.find(finding.key?)?;
            let is_above = self.tree.ancestors(found).any(|above| above == at);
            is_above.then_some((finding.verdict, found == at))
        })
    }

    fn style(&self, at: usize, otherwise: Style) -> Style {
        self.verdict(at)
            .map_or(otherwise, |(verdict, _)| look(verdict).1)
    }

    fn cell(&self, row: &HolderRow, cell: Cell, width: usize) -> Line<'static> {
        let retained = self.tree.holder(row.at).retained;
        let key = self.tree.key(row.at);
        match cell {
            Cell::Sorted(HolderColumn::Name) => self.name(row, width),
            Cell::Sorted(HolderColumn::Retained) => {
                format!("~{}", units::bytes(retained.bytes)).into()
            }
            Cell::Sorted(HolderColumn::Objects) => {
                format!("~{}", units::count(retained.objects)).into()
            }
            Cell::Sorted(HolderColumn::Growth) => {
                let Some(per_minute) = self.heap.walks.growth(key).map(|rate| rate * 60.0) else {
                    return Line::default();
                };
                let least = MIN_GROWTH_BYTES.max(MIN_GROWTH_SHARE * retained.bytes as f64);
                if per_minute.abs() < least && self.verdict(row.at).is_none() {
                    return Line::styled(units::change(0), FAINT);
                }
                let style = if per_minute < 0.0 {
                    GOOD
                } else {
                    self.style(row.at, PLAIN)
                };
                Line::styled(format!("~{}", units::change(per_minute as i64)), style)
            }
            Cell::Bar => {
                let share = retained.bytes as f64 / self.tree.bytes.max(1) as f64;
                let bar = chart::bar(share, width.saturating_sub(1));
                Line::styled(format!(" {bar}"), self.style(row.at, ACCENT))
            }
            Cell::Trend => {
                let values = self.heap.walks.bytes_over_time(key, width);
                Line::styled(chart::sparkline(&values, 0.0), self.style(row.at, ACCENT))
            }
        }
    }

    /// The link matters more than the class, so the class is cut first.
    fn name(&self, row: &HolderRow, width: usize) -> Line<'static> {
        let holder = self.tree.holder(row.at);
        let indent = (2 * row.depth).min(width.saturating_sub(MIN_NAME_WIDTH));
        let fold = row.open.map_or("  ", |open| if open { "▾ " } else { "▸ " });
        let mark = match self.verdict(row.at) {
            Some((verdict, true)) => format!(" {}", look(verdict).0),
            _ => String::new(),
        };
        let mut class = format!(": {}", printable(holders::simple(&holder.class)));
        if holder.instances > 1 {
            class += &format!(" ×{}", units::count(holder.instances));
        }
        for (applies, word) in [(holder.is_soft, " soft"), (holder.is_shared, " shared")] {
            class += if applies { word } else { "" };
        }
        let room = width.saturating_sub(indent + fold.width() + mark.width());
        let link = names::end_of(&printable(&holders::link(holder)), room);
        let class = names::start_of(&class, room.saturating_sub(link.width()));
        Line::from(vec![
            Span::styled(" ".repeat(indent) + fold, ACCENT),
            Span::styled(link, self.style(row.at, PLAIN)),
            Span::styled(class, FAINT),
            Span::styled(mark, self.style(row.at, PLAIN)),
        ])
    }

    fn draw_details(&self, picture: &mut Buffer, area: Rect, at: usize) {
        let holder = self.tree.holder(at);
        let retained = holder.retained;
        let about = format!(
            "retains ~{} ±{} in ~{} objects",
            units::bytes(retained.bytes),
            units::percent(retained.error.unwrap_or(0.0).into()),
            units::count(retained.objects)
        );
        let title = names::shorten(
            &holder.class,
            usize::from(area.width).saturating_sub(about.width() + 8),
        );
        let inside = panel(picture, area, &title, &about, "");
        let inside = inside.inner(ratatui::layout::Margin::new(1, 0));
        let labelled = |label: &str, text: String, style: Style| {
            Line::from(vec![
                Span::styled(format!("{label:<13}"), FAINT),
                Span::styled(text, style),
            ])
        };
        let room = usize::from(inside.width).saturating_sub(13);
        let chain = self.tree.chain(at);
        let mut lines = vec![labelled(
            "held by",
            holders::chain_text(&chain, room),
            PLAIN,
        )];
        let sites = self.tree.sites(self.tree.descendants(at));
        for (rank, site) in sites.iter().take(MAX_SITES).enumerate() {
            let size = format!("  ~{}", units::bytes(site.live.bytes));
            let frame = site.telling_frame().unwrap_or_default();
            let frame = names::fit_frame(frame, room.saturating_sub(size.width()));
            let mut line = labelled(if rank == 0 { "allocated at" } else { "" }, frame, STRONG);
            line.push_span(Span::styled(size, FAINT));
            lines.push(line);
        }
        if sites.is_empty() && !self.tree.walk.is_of_a_dump {
            let why = "no sample: only objects born since the attach have a line";
            lines.push(labelled("allocated at", why.into(), FAINT));
        }
        let remarks = holders::remarks(&chain).into_iter();
        lines.extend(remarks.map(|remark| Line::styled(remark, FAINT)));
        Paragraph::new(lines)
            .wrap(Wrap { trim: false })
            .render(inside, picture);
    }
}
