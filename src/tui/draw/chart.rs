//! Charts made of block characters. A value above zero is always visible.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use crate::report::units;
use crate::tui::theme::{FAINT, PLAIN};

const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// Draws a shape on one line. A variation under a quarter of the values, or within `error`, is
/// drawn small.
pub(super) fn sparkline(values: &[f64], error: f64) -> String {
    let (low, high) = values
        .iter()
        .fold((f64::MAX, 0.0f64), |(low, high), &value| {
            (low.min(value), high.max(value))
        });
    let range = (high - low).max(high / 4.0).max(error * 6.0);
    // The top block is left out, so that rows don't run together.
    let level = |value: f64| {
        if high > 0.0 {
            4.0 + (value - (low + high) / 2.0) / range * 6.0
        } else {
            1.0
        }
    };
    values
        .iter()
        .map(|&value| EIGHTHS[level(value).round().clamp(1.0, 7.0) as usize])
        .collect()
}

/// Draws `share` of `width` cells from the left.
pub(super) fn bar(share: f64, width: usize) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (share.clamp(0.0, 1.0) * width as f64 * 8.0).ceil() as usize;
    "█".repeat(eighths / 8) + PARTS[eighths % 8]
}

/// Draws a column as wide as `area` and `share` of its height. Returns the lines that it takes.
pub(super) fn column(picture: &mut Buffer, area: Rect, share: f64, style: Style) -> u16 {
    let eighths = if share > 0.0 {
        (share.min(1.0) * f64::from(area.height) * 8.0)
            .round()
            .max(1.0) as u16
    } else {
        0
    };
    for (line, up) in area.rows().rev().zip(0..eighths.div_ceil(8)) {
        let block = EIGHTHS[usize::from((eighths - up * 8).min(8))];
        for at in line.positions() {
            picture[at].set_char(block).set_style(style);
        }
    }
    eighths.div_ceil(8).min(area.height)
}

/// Draws one value in each column, on a scale from zero to `top`.
pub(super) fn area(
    picture: &mut Buffer,
    area: Rect,
    values: &[Option<f64>],
    top: f64,
    style: Style,
) {
    for (strip, value) in area.columns().zip(values) {
        column(picture, strip, value.unwrap_or(0.0) / top, style);
    }
}

/// Draws the same in a light shade, as the backdrop of another chart.
pub(super) fn shade(picture: &mut Buffer, area: Rect, values: &[Option<f64>], top: f64) {
    for (strip, value) in area.columns().zip(values) {
        let lines = (value.unwrap_or(0.0) / top * f64::from(area.height)).ceil() as usize;
        for at in strip.rows().rev().take(lines) {
            picture[at.as_position()].set_char('░').set_style(FAINT);
        }
    }
}

pub(super) fn highest(values: &[Option<f64>]) -> f64 {
    values
        .iter()
        .flatten()
        .fold(0.0, |high, &value| value.max(high))
}

/// Writes the top of the scale and zero at the left. Returns the rest of `area`.
pub(super) fn scale(picture: &mut Buffer, area: Rect, top: &str) -> Rect {
    let width = SCALE_WIDTH.min(area.width);
    let labels = Rect {
        width: width.saturating_sub(1),
        ..area
    };
    for (line, text) in [
        (labels.rows().next_back(), "0"),
        (labels.rows().next(), top),
    ] {
        Line::styled(format!("{text:>0$}", labels.width.into()), FAINT)
            .render(line.unwrap_or_default(), picture);
    }
    Rect {
        x: area.x + width,
        width: area.width - width,
        ..area
    }
}

const SCALE_WIDTH: u16 = 10;

/// Returns how many values fit beside the scale.
pub(super) fn plot_width(area: Rect) -> usize {
    area.width.saturating_sub(SCALE_WIDTH).into()
}

pub(super) struct Bar {
    pub label: String,
    pub count: u64,
    pub style: Style,
}

/// Draws a histogram, with labels below and shares above wherever they fit.
pub(super) fn bars(picture: &mut Buffer, area: Rect, bars: &[Bar]) {
    let slot = area.width / bars.len().max(1) as u16;
    if slot == 0 || area.height < 2 {
        return;
    }
    let (most, total) = bars.iter().fold((1, 0.0), |(most, total), bar| {
        (bar.count.max(most), total + bar.count as f64)
    });
    let headroom = u16::from(area.height >= 4);
    let base = area.bottom() - 1;
    let width = (slot - 1).clamp(1, 8);
    let left = area.x + (area.width - slot * bars.len() as u16).div_ceil(2);
    let mut labels = Captions::new(area);
    let mut shares = Captions::new(area);
    // Where not every caption fits, the tallest bars get theirs.
    let mut by_height: Vec<(&Bar, u16)> = bars.iter().zip(0..).collect();
    by_height.sort_by_key(|(bar, _)| std::cmp::Reverse(bar.count));
    for (bar, index) in by_height {
        let x = left + index * slot + (slot - width) / 2;
        let strip = Rect::new(x, area.y + headroom, width, area.height - 1 - headroom);
        let lines = column(picture, strip, bar.count as f64 / most as f64, bar.style);
        labels.write(picture, strip, base, &bar.label, FAINT);
        if bar.count == 0 {
            picture[(x + (width - 1) / 2, base - 1)]
                .set_char('·')
                .set_style(FAINT);
        } else if headroom > 0 && (slot >= 4 || bar.count == most) {
            let share = units::percent(bar.count as f64 / total).replace(' ', "");
            shares.write(picture, strip, base - 1 - lines, &share, PLAIN);
        }
    }
}

/// Places short texts, and leaves out any that would touch an earlier one.
struct Captions {
    area: Rect,
    taken: Vec<Rect>,
}

impl Captions {
    fn new(area: Rect) -> Self {
        Self {
            area,
            taken: Vec::new(),
        }
    }

    fn write(&mut self, picture: &mut Buffer, over: Rect, y: u16, text: &str, style: Style) {
        let width = text.chars().count() as u16;
        let centred = (over.x * 2 + over.width + 1).saturating_sub(width) / 2;
        let x = centred
            .min(self.area.right().saturating_sub(width))
            .max(self.area.x);
        let with_gap = Rect::new(x, y, width + 1, 1);
        if width <= self.area.width && !self.taken.iter().any(|taken| taken.intersects(with_gap)) {
            picture.set_string(x, y, text, style);
            self.taken.push(with_gap);
        }
    }
}
