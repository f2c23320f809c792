//! The line of tabs, with notes on the view that is open.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::headline::{look, suspect_look};
use super::{Canvas, fitting};
use crate::analysis::Table;
use crate::model::printable;
use crate::report::units;
use crate::tui::state::{App, Target, View};
use crate::tui::theme::{ACCENT, FAINT, badge};

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App) {
    Line::styled("─".repeat(area.width.into()), FAINT).render(area, canvas.picture);
    let mut x = area.x + 1;
    for tab in app.tabs() {
        let label = Span::styled(
            format!(" {tab:?} "),
            if tab == app.tab() {
                badge(ACCENT)
            } else {
                ratatui::style::Color::Reset.into()
            },
        );
        let place = Rect {
            x,
            width: label.width() as u16,
            ..area
        }
        .intersection(area);
        x += label.width() as u16;
        label.render(place, canvas.picture);
        canvas.geometry.targets.push((place, Target::Tab(tab)));
    }
    let notes = match app.tab() {
        View::Classes => table_notes(app),
        View::Holders => walk_notes(app),
        View::Sites => site_notes(app),
        _ => Vec::new(),
    };
    if !notes.is_empty() {
        let rest = Rect {
            x,
            width: area.right().saturating_sub(x + 1),
            ..area
        }
        .intersection(area);
        fitting(notes, rest.width)
            .right_aligned()
            .render(rest, canvas.picture);
    }
}

fn note(rank: u8, style: Style, text: String) -> (u8, Vec<Span<'static>>) {
    (rank, vec![Span::styled(format!(" {text} "), style)])
}

fn walk_notes(app: &App) -> Vec<(u8, Vec<Span<'static>>)> {
    let (Some(heap), Some(tree)) = (app.heap(), app.holder_tree()) else {
        return Vec::new();
    };
    let mut notes = Vec::from_iter(filter_note(app));
    if let findings @ [first, _, ..] = app.holder_findings() {
        notes.push(note(
            2,
            look(first.verdict).1,
            format!("s: {} findings", findings.len()),
        ));
    }
    let reachable = units::bytes(tree.walk.reachable.bytes);
    notes.push(note(3, FAINT, format!("~{reachable} reachable")));
    let age = heap.latest().time_ns.saturating_sub(tree.walk.time_ns) / 1_000_000_000;
    let count = heap.walks.count;
    let which = if tree.walk.is_of_a_dump {
        format!("dump {count}")
    } else {
        format!("walk {count} · {age} s ago")
    };
    notes.push(note(1, FAINT, which));
    notes
}

fn site_notes(app: &App) -> Vec<(u8, Vec<Span<'static>>)> {
    let mut notes = Vec::from_iter(filter_note(app));
    if let Some((start_ns, end_ns)) = app.heap().and_then(|heap| heap.profiles.span_ns()) {
        let span = units::duration(end_ns.saturating_sub(start_ns));
        notes.push(note(1, FAINT, format!("over {span}")));
    }
    notes
}

fn filter_note(app: &App) -> Option<(u8, Vec<Span<'static>>)> {
    let filter = Some(app.filter()).filter(|filter| !filter.is_empty())?;
    Some(note(0, ACCENT, format!("/{}", printable(filter.text()))))
}

fn table_notes(app: &App) -> Vec<(u8, Vec<Span<'static>>)> {
    let (Some(heap), Some(total)) = (app.heap(), app.table.as_ref().map(Table::total)) else {
        return Vec::new();
    };
    let filter = &app.query.filter;
    let all = heap.state.classes().len();
    let mut notes = Vec::new();
    notes.extend(
        app.query
            .baseline
            .as_ref()
            .map(|baseline| note(1, ACCENT, format!("base #{}", baseline.collection))),
    );
    if let Some(suspects @ [_, _, ..]) =
        app.findings.as_ref().map(|findings| &findings.suspects[..])
    {
        notes.push(note(
            1,
            suspect_look(&suspects[0]).1,
            format!("s: {} suspects", suspects.len()),
        ));
    }
    if filter.is_empty() {
        notes.push(note(2, FAINT, format!("{all} classes")));
    } else {
        notes.push(note(0, ACCENT, format!("/{}", printable(filter.text()))));
        notes.push(note(
            2,
            FAINT,
            format!("{} of {all}", total.positions().len()),
        ));
    }
    notes
}
