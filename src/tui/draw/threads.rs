//! What each thread has allocated, freed and initialised.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::grid::{Grid, Heading};
use super::{Canvas, explain};
use crate::model::{FreedBy, Measure};
use crate::report::{names, units};
use crate::tui::state::{App, COUNTS, Target};
use crate::tui::theme::{ACCENT, FAINT, PLAIN};

/// This is the width of a count, its rank, and how it is written.
type Look = (u16, u8, fn(u64) -> String);

const FORMATS: [Look; COUNTS.len()] = [
    (9, 1, units::bytes),
    (7, 5, units::count),
    (9, 2, units::bytes),
    (7, 7, units::count),
    (5, 3, units::count),
    (7, 4, units::count),
    (9, 6, units::duration),
];

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App) {
    let rows = app.thread_rows();
    let info = app.heap_info();
    let Some(all) = rows.first() else {
        return explain(
            canvas.picture,
            area,
            "Absent: this source does not report threads.",
        );
    };
    let [list, legend] = Layout::vertical([Constraint::Fill(1), Constraint::Length(2)]).areas(area);
    // Column 0 is the name.
    let columns: Vec<usize> = (0..=COUNTS.len())
        .filter(|&at| at == 0 || all.counts[at - 1].is_some())
        .collect();
    let heading = |&at: &usize| Heading {
        rising: (at == app.threads.sort_column()).then_some(app.threads.inverted != (at == 0)),
        target: Some(Target::ThreadColumn(at)),
        ..match at.checked_sub(1) {
            Some(count) => Heading::new(COUNTS[count], FORMATS[count].0, FORMATS[count].1),
            None => Heading::new("THREAD", 0, 0),
        }
    };
    let mark = units::mark(
        app.heap()
            .and_then(|heap| heap.latest().accuracy.of(Measure::Threads)),
    );
    let grid = Grid {
        headings: columns.iter().map(heading).collect(),
        rows: rows.len(),
        selected: app.place().0,
        total: true,
    };
    grid.draw(canvas, list, |row, column, width| {
        let (row, exited) = (&rows[row], if rows[row].exited { " (exited)" } else { "" });
        let Some(count) = columns[column].checked_sub(1) else {
            let name = names::shorten(&row.name, width.saturating_sub(exited.len()));
            return Line::from(vec![Span::raw(name), Span::styled(exited, FAINT)]);
        };
        // Only the tallies are sampled.
        let mark = if count < 4 { mark } else { "" };
        row.counts[count].map_or_else(Line::default, |(value, zeroed)| {
            if zeroed {
                Line::styled(format!("{mark}+{}", FORMATS[count].2(value)), ACCENT)
            } else {
                Line::styled(
                    format!("{mark}{}", FORMATS[count].2(value)),
                    if value == 0 { FAINT } else { PLAIN },
                )
            }
        })
    });

    let freed = match info.and_then(|info| info.freed_by) {
        Some(FreedBy::Allocator) => " FREED: what died of the thread's allocations.",
        _ => " FREED: by the thread, or by collections that it ran.",
    };
    let more = " GCs: set off by its allocations. CLASSES: set up. +: since z zeroed it.";
    Paragraph::new(vec![Line::raw(freed), Line::raw(more)])
        .style(FAINT)
        .render(legend, canvas.picture);
}
