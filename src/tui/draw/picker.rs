//! The process picker.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Margin};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};

use super::Canvas;
use super::footer::hint;
use super::grid::{Grid, Heading};
use crate::report::{names, units};
use crate::tui::picker::Picker;
use crate::tui::theme::{BAD, FAINT, HEADING};

const NOTHING_FOUND: &str = "Nothing to attach to: no process of a supported runtime. \
    Those of other users show under sudo. Enter starts the demo.";

/// Returns how many rows a page has.
pub(in crate::tui) fn draw_picker(frame: &mut Frame, picker: &Picker) -> usize {
    let heights = [
        Constraint::Length(2),
        Constraint::Fill(1),
        Constraint::Length(4),
        Constraint::Length(1),
    ];
    let [title, list, notice, footer] = Layout::vertical(heights).areas(frame.area());
    let mut canvas = Canvas {
        picture: frame.buffer_mut(),
        geometry: Default::default(),
    };
    Line::from(vec![
        Span::styled(" heaptop ", HEADING),
        Span::raw(" Choose a process to watch"),
    ])
    .render(title, canvas.picture);

    let headings = vec![
        Heading::new("PID", 7, 0),
        Heading::new("NAME", 0, 0),
        Heading {
            left_aligned: true,
            ..Heading::new("RUNTIME", 21, 1)
        },
        Heading::new("RESIDENT", 9, 2),
        Heading::new("UID", 6, 3),
    ];
    let grid = Grid {
        headings,
        rows: picker.candidates.len() + 1,
        selected: picker.index(),
        total: false,
    };
    grid.draw(&mut canvas, list, |row, column, width| {
        match (picker.candidates.get(row), column) {
            (Some(candidate), 0) => candidate.pid.to_string().into(),
            (Some(candidate), 1) => {
                let role = candidate.role_in_brackets();
                (names::shorten(&candidate.name, width.saturating_sub(role.len())) + &role).into()
            }
            (Some(candidate), 2) => candidate.runtime.clone().into(),
            (Some(candidate), 3) => units::bytes(candidate.resident_bytes).into(),
            (Some(candidate), _) => candidate.uid.to_string().into(),
            (None, 1) => "demo: a shop that leaks".into(),
            (None, 2) => Line::styled("built-in runtime", FAINT),
            (None, _) => Line::default(),
        }
    });

    let text = match &picker.problem {
        _ if picker.attaching => Paragraph::new("Attaching…"),
        Some(problem) => Paragraph::new(problem.to_string()).style(BAD),
        None if picker.candidates.is_empty() => Paragraph::new(NOTHING_FOUND),
        None => Paragraph::default(),
    };
    text.wrap(Wrap { trim: true })
        .render(notice.inner(Margin::new(1, 0)), canvas.picture);
    Line::from(
        [
            hint("↑ ↓", "choose"),
            hint("Enter", "attach"),
            hint("q", "quit"),
        ]
        .concat(),
    )
    .render(footer, canvas.picture);
    canvas.geometry.lines.len()
}
