//! Draws the state. One file a panel or view.

mod chart;
mod classes;
mod collections;
mod detail;
mod flame;
mod footer;
mod grid;
mod header;
mod headline;
mod histograms;
mod holders;
mod origins;
mod output;
mod overlay;
mod picker;
mod pools;
mod sites;
mod tabs;
mod threads;
mod timeline;

pub(super) use picker::draw_picker;
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Paragraph, Widget, Wrap};

use super::state::{App, Geometry, View};
use super::theme::{FAINT, HEADING};

/// A view draws on this, and notes here where it put things.
struct Canvas<'a> {
    picture: &'a mut Buffer,
    geometry: Geometry,
}

pub(super) fn draw(frame: &mut Frame, app: &App) -> Geometry {
    let area = frame.area();
    let geometry = Geometry {
        first_row: app.geometry.first_row,
        ..Geometry::default()
    };
    let mut canvas = Canvas {
        picture: frame.buffer_mut(),
        geometry,
    };
    let [top, footer] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(area);
    let body = header::draw(&mut canvas, top, app);
    match (app.view, app.heap()) {
        (View::Output, _) => output::draw(&mut canvas, body, app),
        (_, None) => explain(canvas.picture, body, &no_records(app)),
        (View::Classes, Some(heap)) => classes::draw(&mut canvas, body, app, heap),
        (View::Detail, Some(heap)) => detail::draw(&mut canvas, body, app, heap),
        (View::Holders, Some(heap)) => holders::draw(&mut canvas, body, app, heap),
        (View::Sites, Some(heap)) => sites::draw(&mut canvas, body, app, heap),
        (View::Flame, Some(heap)) => flame::draw(&mut canvas, body, app, heap),
        (View::Timeline, Some(heap)) => timeline::draw(canvas.picture, body, app, heap),
        (View::Threads, Some(_)) => threads::draw(&mut canvas, body, app),
        (View::Collections, Some(heap)) => collections::draw(&mut canvas, body, app, heap),
    }
    let cursor = footer::draw(canvas.picture, footer, app);
    overlay::draw(&mut canvas, top, app);
    let geometry = canvas.geometry;
    if let Some(cursor) = cursor {
        frame.set_cursor_position(cursor);
    }
    geometry
}

fn no_records(app: &App) -> String {
    let present = app.playback.present();
    match app.heap_id() {
        Err(error) if !present.description.heaps.is_empty() => {
            format!("{}; H goes to one that there is.", error.cause())
        }
        _ if present.end.is_some() => "No record came.".into(),
        _ => "Waiting for the first record…".into(),
    }
}

/// Draws a frame with a title, and a caption on its lower edge. Returns what is inside it.
fn panel(picture: &mut Buffer, area: Rect, title: &str, about: &str, caption: &str) -> Rect {
    let padded = |text: &str| {
        if text.is_empty() {
            String::new()
        } else {
            format!(" {text} ")
        }
    };
    let about = if about.is_empty() {
        String::new()
    } else {
        format!("· {about} ")
    };
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(FAINT)
        .title(Line::from(vec![
            Span::styled(padded(title), HEADING),
            Span::styled(about, ratatui::style::Color::Reset),
        ]))
        .title_bottom(Line::styled(padded(caption), FAINT).centered());
    let inside = block.inner(area);
    block.render(area, picture);
    inside
}

/// Says, in the middle of `area`, why it is empty.
fn explain(picture: &mut Buffer, area: Rect, why: &str) {
    let lines = (why.len() as u16).div_ceil(area.width.max(1));
    let above = area.height.saturating_sub(lines) / 2;
    let area = Rect {
        y: area.y + above,
        height: area.height - above,
        ..area
    };
    Paragraph::new(why)
        .style(FAINT)
        .centered()
        .wrap(Wrap { trim: true })
        .render(area, picture);
}

/// Returns line `index` of `area`, which is empty if there is no such line.
fn line_of(area: Rect, index: usize) -> Rect {
    area.rows().nth(index).unwrap_or_default()
}

/// Returns the parts that fit in `width`, in order. Those with the highest rank are dropped first.
fn fitting<'a>(mut parts: Vec<(u8, Vec<Span<'a>>)>, width: u16) -> Line<'a> {
    let total = |parts: &[(u8, Vec<Span>)]| {
        parts
            .iter()
            .flat_map(|part| &part.1)
            .map(Span::width)
            .sum::<usize>()
    };
    while parts.len() > 1 && total(&parts) > width.into() {
        let least = (0..parts.len()).max_by_key(|&at| parts[at].0).unwrap_or(0);
        parts.remove(least);
    }
    parts.into_iter().flat_map(|part| part.1).collect()
}
