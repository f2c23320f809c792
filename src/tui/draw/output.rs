//! What a program that heaptop started has written.

use std::sync::LazyLock;

use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Widget;
use regex::Regex;
use unicode_width::UnicodeWidthChar;

use super::{Canvas, explain};
use crate::model::printable;
use crate::tui::state::App;

/// Logs are full of colour codes, so those are removed. Any other escape sequence is shown as text.
static COLOURS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*m").expect("the pattern is valid"));

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App) {
    canvas.geometry.lines = area.top()..area.bottom();
    let Some((lines, scroll)) = app.output.as_ref().filter(|(lines, _)| !lines.is_empty()) else {
        return explain(canvas.picture, area, "The program has written nothing yet.");
    };
    let height = usize::from(area.height);
    let width = usize::from(area.width).saturating_sub(1);
    let first = lines.len().saturating_sub(height + scroll);
    let rows: Vec<String> = lines
        .range(first..)
        .take(height)
        .flat_map(|line| wrap(line, width))
        .collect();
    // Where wrapping leaves too many, it is the end that matters while following it.
    let hidden = if *scroll == 0 {
        rows.len().saturating_sub(height)
    } else {
        0
    };
    for (text, place) in rows[hidden..].iter().zip(area.rows()) {
        Line::raw(format!(" {text}")).render(place, canvas.picture);
    }
}

fn wrap(line: &str, width: usize) -> Vec<String> {
    let mut rows = Vec::new();
    let mut row = String::new();
    let mut used = 0;
    for character in printable(&COLOURS.replace_all(line, "").replace('\t', "    ")).chars() {
        let cells = character.width().unwrap_or(0);
        if used + cells > width {
            rows.push(std::mem::take(&mut row));
            used = 0;
        }
        row.push(character);
        used += cells;
    }
    rows.push(row);
    rows
}
