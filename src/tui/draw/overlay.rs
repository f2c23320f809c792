//! The boxes that open over a view: help, the column chooser, and questions.

use ratatui::layout::{Constraint, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph, Widget};

use super::footer::hint;
use super::{Canvas, panel};
use crate::model::{Action, printable};
use crate::report::units;
use crate::tui::keys::{BINDINGS, Binding};
use crate::tui::state::{App, Geometry, Overlay, Target, View, choosable};
use crate::tui::theme::{FAINT, HEADING, PLAIN, SELECTED, STRONG};

const MEANINGS: [(&str, &str); 5] = [
    (
        "~ ≤",
        "estimated; an upper bound. No mark: exact. No column: absent",
    ),
    (
        "△ ▲",
        "growing; leaking, which major collections did not undo",
    ),
    (
        "GENS",
        "collections that live objects were born in; a leak's rises",
    ),
    (
        "Survival",
        "objects that died after 0 to 6 collections, or outlived 7",
    ),
    (
        "Filter",
        "text  a|b  !name  /regex/  live>1MiB; a space means \"and\"",
    ),
];

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App) {
    let (title, caption, lines, keep_in_view) = match &app.overlay {
        None | Some(Overlay::Filter { .. }) => return,
        Some(Overlay::Help { scroll }) => (
            "Help",
            "↑ ↓ scroll, any other key closes",
            help(area.width),
            Err(*scroll),
        ),
        Some(Overlay::Columns { selected }) => (
            "Columns",
            "space shows or hides, Esc closes",
            columns(app, *selected, &canvas.geometry),
            Ok(*selected),
        ),
        Some(Overlay::Confirm(action)) => ("Are you sure?", "", question(app, *action), Ok(0)),
        Some(Overlay::Leaving) => {
            let choices = [
                hint("s", "stop it"),
                hint("l", "leave it running"),
                hint("Esc", "stay"),
            ]
            .concat();
            (
                "Quit",
                "",
                vec![
                    Line::raw(" The program is still running."),
                    Line::default(),
                    choices.into(),
                ],
                Ok(0),
            )
        }
    };
    let width = lines.iter().map(Line::width).max().unwrap_or(0) as u16 + 3;
    // A sliver of the view beside the box would only look like a second border.
    let width = if width + 6 > area.width {
        area.width
    } else {
        width
    };
    let place = area.centered(
        Constraint::Length(width),
        Constraint::Length(lines.len() as u16 + 2),
    );
    Clear.render(place, canvas.picture);
    let inside = panel(canvas.picture, place, title, "", caption);
    canvas.geometry.max_scroll = lines.len().saturating_sub(inside.height.into());
    let scroll = keep_in_view.map_or_else(
        |scroll| scroll,
        |line| (line + 1).saturating_sub(inside.height.into()),
    );
    Paragraph::new(lines)
        .scroll((scroll.min(canvas.geometry.max_scroll) as u16, 0))
        .render(inside, canvas.picture);
}

fn help(width: u16) -> Vec<Line<'static>> {
    let entry = |key: &str, text: &str, key_width: usize, text_width: usize| {
        [
            Span::styled(format!(" {key:<key_width$}"), HEADING),
            Span::raw(format!("{text:<text_width$}")),
        ]
    };
    let per_column = if width >= 78 {
        BINDINGS.len().div_ceil(2)
    } else {
        BINDINGS.len()
    };
    let line = |index: usize| -> Line {
        let bindings = BINDINGS
            .iter()
            .skip(index)
            .step_by(per_column)
            .zip([(10, 27), (8, 0)]);
        bindings
            .flat_map(|(Binding { label, help, .. }, (key, text))| entry(label, help, key, text))
            .collect()
    };
    let meanings = MEANINGS
        .iter()
        .map(|(mark, meaning)| Line::from_iter(entry(mark, meaning, 10, 0)));
    (0..per_column)
        .map(line)
        .chain([Line::default()])
        .chain(meanings)
        .collect()
}

fn columns(app: &App, selected: usize, drawn: &Geometry) -> Vec<Line<'static>> {
    let line = |(index, column)| {
        let present = app
            .table
            .as_ref()
            .is_some_and(|table| table.columns.contains(&column));
        let tick = if app.hidden_columns.contains(&column) {
            ' '
        } else {
            'x'
        };
        let is_it = |(_, target): &(Rect, Target)| matches!(target, Target::Column(shown) if *shown == column);
        let crowded = tick == 'x' && app.view == View::Classes && !drawn.targets.iter().any(is_it);
        let spec = column.spec();
        let absent = if !present {
            "absent"
        } else if crowded {
            "no room"
        } else {
            ""
        };
        let text = format!(
            " [{tick}] {:<10} {:<43}{absent:>7}",
            spec.title, spec.meaning
        );
        Line::styled(
            text,
            if index == selected {
                SELECTED
            } else if present {
                PLAIN
            } else {
                FAINT
            },
        )
    };
    choosable().enumerate().map(line).collect()
}

/// The predicted pause is updated for as long as the question is open.
fn question(app: &App, action: Action) -> Vec<Line<'static>> {
    let what = match action {
        Action::Census => "A census counts every object in the heap.",
        Action::Collect => "This forces a major collection.",
        Action::Holders => "This follows every reference, and finds the holders of all classes.",
        Action::HoldExit | Action::ReleaseExit => "This walks the heap before the program exits.",
        Action::Cancel => "This ends what was asked for.",
        Action::Samples | Action::Walk => "This reads the heap while the program runs.",
        Action::StartSites | Action::StopSites => "This changes whether stacks are taken.",
    };
    let offer = app.offer(action);
    let what = format!(
        " {}",
        printable(
            offer
                .and_then(|offer| offer.what.as_deref())
                .unwrap_or(what)
        )
    );
    let cost = match offer.and_then(|offer| offer.pause_ns) {
        Some(pause) => format!(
            " It stops the program for about {}.",
            units::duration(pause)
        ),
        None => " It stops the program, for a time that is not known.".into(),
    };
    let mut lines = vec![Line::raw(what), Line::styled(cost, STRONG)];
    // In some runtimes a census is a collection.
    if action != Action::Collect {
        lines.push(Line::raw(
            " Until the answer comes, Esc asks the program to end it early.",
        ));
    }
    if action != Action::Holders {
        lines.push(Line::raw(" A collection that has begun cannot be ended."));
    }
    let choices = [hint("y", "go ahead"), hint("Esc", "cancel")].concat();
    lines.extend([Line::default(), choices.into()]);
    lines
}
