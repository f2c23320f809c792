//! What a program that heaptop started has written.

use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::{Canvas, explain};
use crate::model::printable;
use crate::tui::state::App;

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App) {
    canvas.geometry.lines = area.top()..area.bottom();
    let Some((lines, scroll)) = app.output.as_ref().filter(|(lines, _)| !lines.is_empty()) else {
        return explain(canvas.picture, area, "The program has written nothing yet.");
    };
    let first = lines.len().saturating_sub(usize::from(area.height) + scroll);
    for (text, place) in lines.range(first..).zip(area.rows()) {
        Line::raw(format!(" {}", printable(&text.replace('\t', "    "))))
            .render(place, canvas.picture);
    }
}
