//! Each collection, over the pauses of all of them.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Widget};

use super::chart::{self, Bar};
use super::grid::{Grid, Heading};
use super::{Canvas, explain, panel};
use crate::analysis::{Collection, HeapHistory, Pauses};
use crate::model::{Kind, printable};
use crate::report::kind_name;
use crate::report::units;
use crate::tui::state::App;
use crate::tui::theme::{COOL, FAINT, NOTE, PLAIN, STRONG};

type Cell = fn(&Collection) -> Option<String>;

/// Each column has a title, a width, a rank and its content.
const COLUMNS: [(&str, u16, u8, Cell); 8] = [
    ("GC #", 7, 0, |collection| {
        Some(collection.number.to_string())
    }),
    ("TIME UTC", 12, 3, |collection| {
        units::timestamp(collection.time_ns?)
            .get(11..23)
            .map(str::to_owned)
    }),
    ("KIND ", 7, 0, |collection| {
        Some(format!("{} ", kind_of(collection)))
    }),
    ("CAUSE", 0, 0, |collection| {
        match (
            collection.is_own,
            collection.cause.as_deref().map(printable),
        ) {
            (true, Some(cause)) => Some(format!("heaptop: {cause}")),
            (true, None) => Some("heaptop".into()),
            (false, cause) => cause.map(Into::into),
        }
    }),
    ("PAUSE", 7, 0, |collection| {
        collection.pause_ns.map(units::duration)
    }),
    ("BEFORE", 9, 4, |collection| {
        collection.before.map(units::bytes)
    }),
    ("AFTER", 9, 2, |collection| {
        collection.after.map(units::bytes)
    }),
    ("FREED", 9, 1, |collection| {
        collection
            .before?
            .checked_sub(collection.after?)
            .map(units::bytes)
    }),
];

/// A pause of heaptop's that was neither a collection nor a census is listed as a tick.
pub(super) fn kind_of(collection: &Collection) -> &'static str {
    match collection.kind {
        Kind::Tick if collection.is_own => "pause",
        kind => kind_name(kind),
    }
}

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App, heap: &HeapHistory) {
    let all = &heap.pauses.latest;
    if all.is_empty() {
        return explain(canvas.picture, area, "No collection has been seen yet.");
    }
    let panel_height = if area.height < 12 {
        0
    } else {
        (area.height / 4).clamp(7, 11)
    };
    let [list, panels] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(panel_height)]).areas(area);
    let headings = COLUMNS
        .iter()
        .map(|&(title, width, rank, _)| Heading::new(title, width, rank))
        .collect();
    Grid {
        headings,
        rows: all.len(),
        selected: app.place().0,
        total: false,
    }
    .draw(canvas, list, |row, column, _| {
        let style = if all[row].kind == Kind::Minor && !all[row].is_own {
            PLAIN
        } else {
            NOTE
        };
        Line::styled(COLUMNS[column].3(&all[row]).unwrap_or_default(), style)
    });

    let [left, right] =
        Layout::horizontal([Constraint::Fill(1), Constraint::Length(46)]).areas(panels);
    let inside = panel(canvas.picture, left, "Pauses", "", "up to this many ms");
    let bar = |(edge, count): (u64, u64)| Bar {
        label: (edge as f64 / 1e6).to_string(),
        count,
        style: COOL,
    };
    chart::bars(
        canvas.picture,
        inside,
        &heap
            .pauses
            .of(None)
            .buckets()
            .into_iter()
            .map(bar)
            .collect::<Vec<_>>(),
    );
    draw_percentiles(canvas.picture, right, heap);
}

fn draw_percentiles(picture: &mut Buffer, area: Rect, heap: &HeapHistory) {
    let (pauses, span): (&Pauses, _) = (
        &heap.pauses,
        heap.latest().time_ns.saturating_sub(heap.first_time_ns),
    );
    let share = (span > pauses.total_ns && pauses.total_ns > 0).then(|| {
        format!(
            "paused {:.1} % of the time",
            pauses.total_ns as f64 * 100.0 / span as f64
        )
    });
    let inside = panel(picture, area, "Percentiles", "", &share.unwrap_or_default());
    let title = format!(
        "{:>11}{:>8}{:>8}{:>8}{:>8}",
        "COUNT", "P50", "P90", "P99", "MAX"
    );
    let mut lines = vec![Line::styled(title, FAINT.patch(STRONG))];
    for (kind, style) in [
        (Some(Kind::Minor), PLAIN),
        (Some(Kind::Major), NOTE),
        (None, STRONG),
    ] {
        let times = pauses.of(kind);
        let cell = |percent| {
            format!(
                "{:>8}",
                times
                    .percentile(percent)
                    .map(units::duration)
                    .unwrap_or_default()
            )
        };
        let name = kind.map_or("all", kind_name);
        let cells = [50.0, 90.0, 99.0, 100.0].map(cell).concat();
        lines.push(Line::styled(
            format!(" {name:<5}{:>5}{cells}", units::count(times.count)),
            style,
        ));
    }
    Paragraph::new(lines).render(inside, picture);
}
