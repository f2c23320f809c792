//! The first view: the class table, over the histograms of its selected row.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::grid::{Grid, Heading};
use super::headline::suspect_look;
use super::histograms::Subject;
use super::{Canvas, chart, explain, origins};
use crate::analysis::{Column, HeapHistory, Row, RowKey, Suspect, Unit, split_package};
use crate::model::Measure;
use crate::report::names;
use crate::tui::state::{App, Target};
use crate::tui::theme::{ACCENT, FAINT, GOOD, PLAIN};

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App, heap: &HeapHistory) {
    let (Some(table), Some(selected)) = (&app.table, app.selected_row()) else {
        return;
    };
    let panel_height = if area.height < 12 {
        0
    } else {
        (area.height / 4).clamp(7, 11)
    };
    let [list, panels] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(panel_height)]).areas(area);

    let columns = app.columns();
    let heading = |&column: &Column| {
        let spec = column.spec();
        let (title, width) = match (column, spec.unit) {
            (Column::Change, _) if app.query.baseline.is_some() => ("Δ BASE", 11),
            (Column::Trend, _) => (" TREND", if area.width >= 150 { 17 } else { 9 }),
            (Column::Generations, _) => (spec.title, 5),
            (_, Unit::Name) => (spec.title, 0),
            (_, Unit::Count) => (spec.title, 7),
            (_, Unit::Bytes) => (spec.title, 9),
            (_, Unit::Change) => (spec.title, 11),
        };
        let rising = table.sort.inverted != (column == Column::Class);
        Heading {
            left_aligned: matches!(column, Column::Class | Column::Trend),
            chart: column == Column::Trend,
            rising: (column == table.sort.column).then_some(rising),
            target: Some(Target::Column(column)),
            ..Heading::new(title, width, spec.rank)
        }
    };
    let headings = columns.iter().map(heading).collect();
    let grid = Grid {
        headings,
        rows: table.len(),
        selected: app.selected_index(),
        total: true,
    };
    grid.draw(canvas, list, |row, column, width| {
        table
            .row(heap, row)
            .map(|row| cell(app, heap, &row, columns[column], width))
            .unwrap_or_default()
    });
    if table.len() == 1 && list.height > 3 {
        let why = if app.query.filter.is_empty() {
            "No class has been seen yet."
        } else {
            "No class matches."
        };
        explain(
            canvas.picture,
            Rect {
                y: list.y + 2,
                height: list.height - 2,
                ..list
            },
            why,
        );
    }

    let halves = Layout::horizontal([Constraint::Fill(1); 2]);
    let subject = Subject::of(app, &selected, table.histograms(heap, &selected));
    if subject.can_have(Measure::Survival) {
        let [left, right] = halves.areas(panels);
        subject.draw_sizes(canvas.picture, left);
        subject.draw_survival(canvas.picture, right);
        return;
    }
    let [panels, last] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(panels);
    subject
        .absence("Survival", Measure::Survival)
        .render(last, canvas.picture);
    let [left, right] = halves.areas(panels);
    let width = right.width.saturating_sub(2).into();
    let texts = (app.selected_class()).map(|class| origins::panels(app, &subject, class, width));
    match texts.into_iter().flatten().next() {
        Some(text) => {
            subject.draw_sizes(canvas.picture, left);
            text.draw(canvas.picture, right);
        }
        None => subject.draw_sizes(canvas.picture, panels),
    }
}

/// Returns the worst suspect among the classes of `row`.
pub(super) fn suspect_in<'a>(app: &'a App, row: &Row) -> Option<&'a Suspect> {
    let of_classes = matches!(row.key, RowKey::Class(_) | RowKey::Group(_));
    app.findings
        .as_ref()
        .filter(|_| of_classes)?
        .about(row.positions())
}

fn cell(app: &App, heap: &HeapHistory, row: &Row, column: Column, width: usize) -> Line<'static> {
    let look = || suspect_in(app, row).map(suspect_look);
    match (column, column.value(&row.figures)) {
        (Column::Class, _) => name(row, width, look()),
        (_, None) => Line::default(),
        (Column::Trend, _) => {
            let values = heap.live_over_time(row.positions(), width.saturating_sub(1));
            let line = chart::sparkline(&values, heap.noise_of(row.positions(), row.figures.live));
            Line::styled(format!(" {line}"), look().map_or(ACCENT, |look| look.1))
        }
        (_, Some(value)) => {
            let style = match value {
                0 => FAINT,
                ..0 => GOOD,
                _ => PLAIN,
            };
            Line::styled(column.text(&row.figures), style)
        }
    }
}

/// The package is faint, so that the eye finds the class.
fn name(row: &Row, width: usize, look: Option<(&str, ratatui::style::Style)>) -> Line<'static> {
    let indent = "  ".repeat(row.depth.into());
    let fold = row.open.map_or("", |open| if open { " ▾" } else { " ▸" });
    let mark = look.map(|(mark, _)| format!(" {mark}")).unwrap_or_default();
    let room = width.saturating_sub(indent.len() + fold.chars().count() + mark.chars().count());
    let name = names::shorten(&row.name, room);
    let is_package = matches!(row.key, RowKey::Group(_)) && !row.name.contains('$');
    let (package, simple) = if is_package {
        ("", &*name)
    } else {
        split_package(&name)
    };
    Line::from(vec![
        Span::styled(indent + package, FAINT),
        Span::styled(simple.to_owned() + &mark, look.map_or(PLAIN, |look| look.1)),
        Span::styled(fold, ACCENT),
    ])
}
