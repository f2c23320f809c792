//! The flame graph of the Sites view. It hangs from the top, and the width of a block is its share.

use std::ops::Range;

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, explain, line_of, sites};
use crate::analysis::{Flame, HeapHistory};
use crate::model::printable;
use crate::report::sites::OTHERS;
use crate::report::{names, units};
use crate::tui::state::{App, Target};
use crate::tui::theme::{ACCENT, FAINT, NOTE, SELECTED, STRONG};

/// A narrower block has no room for a name that says anything.
const MIN_NAMED_WIDTH: usize = 4;

struct Graph<'a> {
    flame: &'a Flame<'a>,
    selected: usize,
    area: Rect,
    /// This many levels are above the area.
    scroll: usize,
}

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App, heap: &HeapHistory) {
    let (flame, top, selected) = app.flame();
    if flame.0.len() == 1 {
        return explain(canvas.picture, area, sites::why_empty(app, heap));
    }
    let [above, area] = Layout::vertical([Constraint::Length(3), Constraint::Fill(1)]).areas(area);
    let measure = app.sites.query.measure;
    let value = flame.0[selected].value;
    let share = units::percent(value / flame.0[0].value);
    let name = names::fit_frame(
        name_of(&flame, selected),
        usize::from(area.width).saturating_sub(2),
    );
    let order = if app.sites.from_callers {
        "callers on top"
    } else {
        "lines on top, callers below"
    };
    let lines = [
        Line::styled(format!(" {name}"), STRONG),
        Line::from(vec![
            Span::raw(format!(
                " {} {}, {share} of all",
                measure.text(value),
                measure.words()
            )),
            Span::styled(format!(" · {order}"), FAINT),
        ]),
    ];
    for (index, line) in lines.iter().enumerate() {
        line.render(line_of(above, index), canvas.picture);
    }

    let depth_of = |at| flame.ancestors(at).count() - 1;
    let graph = Graph {
        flame: &flame,
        selected,
        area: area.inner(ratatui::layout::Margin::new(1, 0)),
        scroll: (depth_of(selected) + 3)
            .saturating_sub(area.height.into())
            .min(depth_of(selected)),
    };
    canvas.geometry.lines = area.top()..area.bottom();
    let whole = 0.0..f64::from(graph.area.width);
    for at in flame.ancestors(top).skip(1) {
        graph.draw_block(canvas, at, depth_of(at), &whole);
    }
    graph.draw_from(canvas, top, depth_of(top), whole);
}

fn name_of<'a>(flame: &Flame<'a>, at: usize) -> &'a str {
    flame.0[at]
        .name
        .unwrap_or(if at == 0 { "all" } else { OTHERS })
}

/// Shortens a frame by its packages, then by its class and its file, and last by its line.
fn label(frame: &str, width: usize) -> String {
    let plain = printable(&names::without_packages(frame)).into_owned();
    let Some((function, place)) = plain
        .split_once('(')
        .filter(|(function, _)| !function.is_empty())
    else {
        return names::start_of(&plain, width);
    };
    let line = place
        .rfind(':')
        .map_or("", |at| place[at..].trim_end_matches(')'));
    let method = function.rsplit('.').next().unwrap_or(function);
    let forms = [
        plain.clone(),
        format!("{function}{line}"),
        format!("{method}{line}"),
    ];
    forms
        .into_iter()
        .find(|form| form.width() <= width)
        .unwrap_or_else(|| names::start_of(method, width))
}

impl Graph<'_> {
    /// `cells` are counted from the left edge, in fractions too, so that small blocks add up.
    fn draw_from(&self, canvas: &mut Canvas, at: usize, depth: usize, cells: Range<f64>) {
        if depth >= self.scroll + usize::from(self.area.height) {
            return;
        }
        self.draw_block(canvas, at, depth, &cells);
        let block = &self.flame.0[at];
        let mut left = cells.start;
        // The selected block is drawn last, since it is at least one cell wide however small it is.
        let mut on_the_way = None;
        for &child in &block.children {
            let right = left + (cells.end - cells.start) * self.flame.0[child].value / block.value;
            if self
                .flame
                .ancestors(self.selected)
                .any(|above| above == child)
            {
                on_the_way = Some((child, left..right));
            } else if right.round() > left.round() {
                self.draw_from(canvas, child, depth + 1, left..right);
            }
            left = right;
        }
        if let Some((child, cells)) = on_the_way {
            self.draw_from(canvas, child, depth + 1, cells);
        }
    }

    fn draw_block(&self, canvas: &mut Canvas, at: usize, depth: usize, cells: &Range<f64>) {
        let Some(row) = depth.checked_sub(self.scroll) else {
            return;
        };
        let line = line_of(self.area, row);
        let left = (cells.start.round() as u16).min(line.width.saturating_sub(1));
        let width = (cells.end.round() as u16).saturating_sub(left).max(1);
        // The last cell stays empty, which parts the blocks on a terminal without colours too.
        let place = Rect {
            x: line.x + left,
            width: (width - 1).max(1),
            ..line
        };
        let place = place.intersection(line);
        let block = &self.flame.0[at];
        let colour: Style = match block.name {
            _ if block.is_own => NOTE,
            Some(_) => ACCENT,
            None => FAINT,
        };
        let (mark, style) = match at == self.selected {
            true => ("▶", SELECTED.patch(STRONG)),
            false => ("", colour.add_modifier(Modifier::REVERSED)),
        };
        let room = usize::from(place.width).saturating_sub(mark.width());
        let name = if room < MIN_NAMED_WIDTH {
            String::new()
        } else {
            label(name_of(self.flame, at), room)
        };
        Line::styled(format!("{mark}{name}"), style).render(place, canvas.picture);
        canvas.geometry.targets.push((place, Target::Block(at)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_block_keeps_the_method_and_its_line() {
        let labels = [40, 16, 10, 5].map(|width| label("shop.Cart.total(Cart.java:12)", width));
        assert_eq!(
            labels,
            [
                "Cart.total(Cart.java:12)",
                "Cart.total:12",
                "total:12",
                "total"
            ]
        );
    }
}
