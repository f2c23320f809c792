//! Colours and glyphs. Text keeps the terminal's own colours. The few others are of middle
//! brightness, so that each has a contrast of about 4 to 1 on black and on white alike.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

pub(super) const PLAIN: Style = Style::new();
pub(super) const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub(super) const FAINT: Style = Style::new().fg(Color::Indexed(244));
pub(super) const ACCENT: Style = Style::new().fg(Color::Indexed(31));
pub(super) const HEADING: Style = ACCENT.add_modifier(Modifier::BOLD);
pub(super) const COOL: Style = Style::new().fg(Color::Indexed(99));
pub(super) const GOOD: Style = Style::new().fg(Color::Indexed(29));
pub(super) const NOTE: Style = Style::new().fg(Color::Indexed(166));
pub(super) const BAD: Style = Style::new().fg(Color::Indexed(197));
pub(super) const SELECTED: Style = Style::new()
    .fg(Color::Reset)
    .add_modifier(Modifier::REVERSED);

/// Returns a label on a block of its colour.
pub(super) fn badge(style: Style) -> Style {
    style.add_modifier(Modifier::REVERSED | Modifier::BOLD)
}

/// Says what the terminal can show. It is applied to the finished frame, so no panel can forget it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Theme {
    pub colour: bool,
    pub ascii: bool,
}

impl Theme {
    pub(super) fn apply(self, picture: &mut Buffer) {
        for cell in &mut picture.content {
            if !self.colour {
                (cell.fg, cell.bg) = (Color::Reset, Color::Reset);
            }
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(cell.symbol().chars().next().map_or('?', ascii_for));
            }
        }
    }
}

fn ascii_for(glyph: char) -> char {
    match glyph {
        '▁' => '_',
        '▂' | '·' | '░' => '.',
        '▃' => ':',
        '▄' | '─' | '−' => '-',
        '▅' => '=',
        '▆' | '╭' | '╮' | '╰' | '╯' | '±' => '+',
        '▇' | '●' => '*',
        '█' | '▉' | '▊' | '▋' | '▌' => '#',
        '│' | '▍' | '▎' | '▏' => '|',
        '▲' | '△' | '↑' => '^',
        '▼' | '▾' | '↓' => 'v',
        '▶' | '▸' | '→' => '>',
        '≤' | '←' => '<',
        '…' => '~',
        'Δ' => 'D',
        'µ' => 'u',
        '×' => 'x',
        _ => '?',
    }
}
