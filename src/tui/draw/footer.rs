//! The last line: the filter being typed, a notice, or the keys that apply.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::fitting;
use crate::model::printable;
use crate::tui::keys::{BINDINGS, Command};
use crate::tui::state::{App, Motion, Overlay, View};
use crate::tui::theme::{FAINT, HEADING, NOTE};

const FILTER_EXAMPLES: &str = "text  a|b  !name  /regex/  live>1MiB";

/// Returns where the cursor belongs, if it is to be seen.
pub(super) fn draw(picture: &mut Buffer, area: Rect, app: &App) -> Option<Position> {
    if let Some(Overlay::Filter { text, hint, .. }) = &app.overlay {
        let mut line = Line::from(vec![
            Span::styled(" /", HEADING),
            Span::raw(printable(text)),
        ]);
        let cursor = Position::new(area.x.saturating_add(line.width() as u16), area.y);
        line.push_span(match hint {
            Some(hint) => Span::styled(format!("   {}", printable(hint)), NOTE),
            None => Span::styled(format!("   {FILTER_EXAMPLES}"), FAINT),
        });
        line.render(area, picture);
        return area.contains(cursor).then_some(cursor);
    }
    match &app.notice {
        Some((notice, _)) => Line::styled(format!(" {notice}"), NOTE).render(area, picture),
        None => keys(app, area.width).render(area, picture),
    }
    None
}

fn keys(app: &App, width: u16) -> Line<'static> {
    let listed = BINDINGS
        .iter()
        .filter(|binding| !binding.brief.is_empty() && app.offers(binding.command()));
    let finished_replay = !app.playback.is_live() && app.playback.present().end.is_some();
    let parts = listed.zip(1..).map(|(binding, place)| {
        let (rank, brief) = match (binding.command(), app.playback.motion()) {
            (Command::Help | Command::Quit, _) => (0, binding.brief),
            (Command::Detail, _) if app.view == View::Holders => (1, "open"),
            (Command::Detail, _) if app.view == View::Flame => (1, "zoom"),
            (Command::Detail, _) if app.view == View::Sites => (place, "class"),
            (Command::Detail, _) if app.view == View::Detail => (place, "lines"),
            (Command::SortBy(_), _) if app.view == View::Flame => (1, "measure"),
            (Command::Flame, _) if app.view == View::Flame => (1, "table"),
            (Command::Flame | Command::Invert, _) => (1, binding.brief),
            (Command::Holders, _) if app.searches_again() => (place, "search again"),
            (Command::Holders, _) if app.view == View::Holders => (place, "walk now"),
            (Command::Holders, _) if app.has_walks() => (1, binding.brief),
            (Command::Back, _) if app.can_cancel() => (0, "cancel"),
            (Command::Pause, Motion::Paused) if app.playback.is_live() => (place, "resume"),
            (Command::Pause, Motion::Paused) => (place, "play"),
            (Command::Pause, Motion::Following) if finished_replay => (place, "play"),
            (Command::Record, _) if app.recording.is_some() => (place, "stop"),
            _ => (place, binding.brief),
        };
        (rank, hint(binding.label, brief))
    });
    fitting(parts.collect(), width)
}

/// Formats a key and what it does.
pub(super) fn hint(key: &str, does: &str) -> Vec<Span<'static>> {
    vec![
        Span::styled(format!(" {key}"), HEADING),
        Span::raw(format!(" {does} ")),
    ]
}
