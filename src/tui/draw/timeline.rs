//! The heap, the pools, allocation, pauses and the largest classes, over time.

use std::cell::OnceCell;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::classes::suspect_in;
use super::headline::suspect_look;
use super::{chart, explain, panel, pools};
use crate::analysis::{Column, HeapHistory, Moment, Query, Sort, Table};
use crate::model::{Measure, Usage};
use crate::report::{names, span_in_words, units};
use crate::tui::state::App;
use crate::tui::theme::{ACCENT, COOL, GOOD, NOTE};

/// Below this height the pools take the place of the largest classes.
const MIN_HEIGHT_WITH_CLASSES: u16 = 16;

pub(super) fn draw(picture: &mut Buffer, area: Rect, app: &App, heap: &HeapHistory) {
    let pools = pools::height(heap).min(area.height / 2 + 1);
    let has_classes = pools == 0 || area.height - pools.min(area.height) >= MIN_HEIGHT_WITH_CLASSES;
    let heights = [
        Constraint::Fill(7),
        Constraint::Length(pools),
        Constraint::Fill(5),
        if has_classes {
            Constraint::Fill(6)
        } else {
            Constraint::Length(0)
        },
    ];
    let [top, pools, middle, bottom] = Layout::vertical(heights).areas(area);
    pools::draw(picture, pools, heap, app.holder_findings());
    let [left, right] = Layout::horizontal([Constraint::Fill(1); 2]).areas(middle);
    let axis = TimeAxis::of(heap.timeline.moments());
    draw_heap(picture, top, heap, &axis);
    draw_allocation(picture, left, heap, &axis);
    draw_pauses(picture, right, &axis);
    draw_largest(picture, bottom, app, heap);
}

struct TimeAxis<'a> {
    moments: &'a [Moment],
    start: u64,
    span: u64,
}

impl<'a> TimeAxis<'a> {
    fn of(moments: &'a [Moment]) -> Self {
        let time = |moment: Option<&Moment>| moment.map_or(0, |moment| moment.time_ns);
        let start = time(moments.first());
        Self {
            moments,
            start,
            span: time(moments.last()).saturating_sub(start),
        }
    }

    /// Returns the highest value in each of `width` columns.
    fn columns(&self, width: usize, points: impl Iterator<Item = (u64, f64)>) -> Vec<Option<f64>> {
        let mut columns = vec![None; width];
        for (time, value) in points {
            let share = time.saturating_sub(self.start) as f64 / self.span.max(1) as f64;
            if let Some(column) =
                columns.get_mut(((share * width as f64) as usize).min(width.saturating_sub(1)))
            {
                *column = Some(value.max(column.unwrap_or(0.0)));
            }
        }
        columns
    }

    fn of_moments(&self, width: usize, value: impl Fn(&Moment) -> Option<u64>) -> Vec<Option<f64>> {
        self.columns(
            width,
            self.moments
                .iter()
                .filter_map(|moment| Some((moment.time_ns, value(moment)? as f64))),
        )
    }
}

/// Lets each value stand for the empty columns that come after it in `columns`.
fn fill<'a>(columns: impl Iterator<Item = &'a mut Option<f64>>) {
    columns.fold(None, |last, column| {
        *column = column.or(last);
        *column
    });
}

fn draw_heap(picture: &mut Buffer, area: Rect, heap: &HeapHistory, axis: &TimeAxis) {
    let legend = "░ before and █ after each collection, ";
    let span = span_in_words(heap, axis.span);
    let about = format!(
        "{}last {span}",
        if heap.is_snapshots() { "" } else { legend }
    );
    let inside = panel(
        picture,
        area,
        "Heap",
        &about,
        &usage(&heap.latest().usage, area.width),
    );
    let width = chart::plot_width(inside);
    let mut before = axis.of_moments(width, |moment| moment.peak);
    let mut after = axis.of_moments(width, |moment| moment.after);
    fill(before.iter_mut().rev());
    fill(after.iter_mut());
    let top = chart::highest(&before);
    if top == 0.0 {
        return explain(picture, inside, "The size of the heap is not known.");
    }
    let plot = chart::scale(picture, inside, &units::bytes(top as u64));
    chart::shade(picture, plot, &before, top);
    chart::area(picture, plot, &after, top, ACCENT);
    if !heap.is_snapshots() {
        picture.set_style(
            Rect::new(area.x + 22, area.y, 1, 1).intersection(area),
            ACCENT,
        );
    }
}

fn usage(usage: &Usage, width: u16) -> String {
    let sizes = [
        ("live", usage.live),
        ("dead", usage.dead),
        ("free", usage.free),
    ];
    let mut parts: Vec<String> = sizes
        .iter()
        .filter_map(|(name, size)| Some(format!("{name} {}", units::bytes((*size)?))))
        .collect();
    parts.extend(usage.pages.map(|pages| format!("{pages} pages")));
    for (name, space) in [("old", usage.old), ("new", usage.new)] {
        parts.extend(space.map(|space| {
            format!(
                "{name} {} of {}",
                units::bytes(space.used),
                units::bytes(space.capacity)
            )
        }));
    }
    while parts.len() > 1 && parts.join(" · ").width() + 4 > width.into() {
        parts.pop();
    }
    parts.join(" · ")
}

fn draw_allocation(picture: &mut Buffer, area: Rect, heap: &HeapHistory, axis: &TimeAxis) {
    let inside = panel(picture, area, "Allocation", "a second", "");
    let Some(accuracy) = heap.latest().accuracy.of(Measure::Allocated) else {
        return explain(picture, inside, "Absent: this source does not report it.");
    };
    let mut rates = axis.columns(
        chart::plot_width(inside),
        heap.timeline.allocation_rates().into_iter(),
    );
    fill(rates.iter_mut().rev());
    let top = chart::highest(&rates);
    let plot = chart::scale(
        picture,
        inside,
        &format!(
            "{}{}",
            units::mark(Some(accuracy)),
            units::bytes(top as u64)
        ),
    );
    chart::area(picture, plot, &rates, top, GOOD);
}

fn draw_pauses(picture: &mut Buffer, area: Rect, axis: &TimeAxis) {
    let inside = panel(picture, area, "Pauses", "minor and major", "");
    let width = chart::plot_width(inside);
    let all = axis.of_moments(width, |moment| moment.pause_ns);
    let major = axis.of_moments(width, |moment| moment.pause_ns.filter(|_| moment.major));
    let top = chart::highest(&all);
    if top == 0.0 {
        return explain(picture, inside, "No pause has been seen.");
    }
    let plot = chart::scale(picture, inside, &units::duration(top as u64));
    for ((strip, pause), major) in plot.columns().zip(all).zip(major) {
        chart::column(
            picture,
            strip,
            pause.unwrap_or(0.0) / top,
            if major.is_some() { NOTE } else { COOL },
        );
    }
    // The title doubles as the key to the colours.
    for (offset, length, style) in [(11, 5, COOL), (21, 5, NOTE)] {
        picture.set_style(
            Rect::new(area.x + offset, area.y, length, 1).intersection(area),
            style,
        );
    }
}

fn draw_largest(picture: &mut Buffer, area: Rect, app: &App, heap: &HeapHistory) {
    let inside = panel(
        picture,
        area,
        "Largest classes",
        "live bytes, each on its own scale",
        "",
    );
    // The table that is already built is reused if it has this order.
    let query = || Query {
        sort: Sort::default(),
        ..app.query.clone()
    };
    let at_hand = app
        .table
        .as_ref()
        .filter(|table| table.sort == Sort::default());
    let by_size = OnceCell::new();
    let table = at_hand.unwrap_or_else(|| by_size.get_or_init(|| Table::of(heap, &query())));
    let largest = table
        .rows(heap)
        .skip(1)
        .filter(|row| row.depth == 0)
        .take(inside.height.into());
    let rows = Vec::from_iter(largest.filter(|row| row.figures.live.is_some()));
    if rows.is_empty() {
        return explain(picture, inside, "Not known until a collection.");
    }
    let name_width = usize::from(inside.width / 4).max(16);
    for (row, line) in rows.iter().zip(inside.rows()) {
        let name = names::shorten(&row.name, name_width);
        let label = format!(
            " {name}{}{:>10}  ",
            " ".repeat(name_width.saturating_sub(name.width())),
            Column::Live.text(&row.figures)
        );
        let values = heap.live_over_time(
            row.positions(),
            usize::from(line.width).saturating_sub(label.width()),
        );
        let style = suspect_in(app, row).map_or(ACCENT, |suspect| suspect_look(suspect).1);
        let shape = chart::sparkline(&values, heap.noise_of(row.positions(), row.figures.live));
        Line::from(vec![Span::raw(label), Span::styled(shape, style)]).render(line, picture);
    }
}
