//! The pools of resident memory, each as a bar and a trend.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::Widget;

use super::headline::look;
use super::{chart, fitting, panel};
use crate::analysis::{Finding, HeapHistory, Part};
use crate::model::{Memory, PoolSize};
use crate::report::{pools, units};
use crate::tui::theme::{ACCENT, FAINT, PLAIN};

/// A slower change is not shown.
const MIN_BYTES_PER_MINUTE: f64 = 256.0 * 1024.0;

fn shown(memory: &Memory) -> impl Iterator<Item = &PoolSize> {
    memory.pools.iter().filter(|size| size.bytes > 0)
}

/// Returns the height of the panel, which is 0 where the pools are not known.
pub(super) fn height(heap: &HeapHistory) -> u16 {
    heap.walks
        .memory()
        .map_or(0, |memory| shown(memory).count() as u16 + 2)
}

pub(super) fn draw(picture: &mut Buffer, area: Rect, heap: &HeapHistory, findings: &[Finding]) {
    let Some(memory) = heap.walks.memory() else {
        return;
    };
    let about = format!(
        "~{} by pool, as of the last walk",
        units::bytes(memory.total())
    );
    let room = memory
        .room
        .map(|room| format!("room for {} more", units::bytes(room)));
    let inside = panel(picture, area, "Memory", &about, &room.unwrap_or_default());
    let bar_width = usize::from(inside.width / 7);
    let trend_width = usize::from(inside.width / 10);
    for (size, line) in shown(memory).zip(inside.rows()) {
        let key = Part::Pool(size.pool).key();
        let finding = findings.iter().find(|finding| finding.memory == size.pool);
        let style = finding.map_or(ACCENT, |finding| look(finding.verdict).1);
        let growth = match heap.walks.growth(key).map(|rate| rate * 60.0) {
            Some(rate) if rate.abs() >= MIN_BYTES_PER_MINUTE => format!(
                "{}{}/min",
                if rate < 0.0 { '-' } else { '+' },
                units::bytes(rate.abs() as u64)
            ),
            Some(_) => "·".into(),
            None => String::new(),
        };
        let limit = size
            .limit
            .map(|limit| format!("of {}", units::bytes(limit)));
        let bar = chart::bar(size.bytes as f64 / memory.total() as f64, bar_width);
        let trend = chart::sparkline(&heap.walks.bytes_over_time(key, trend_width), 0.0);
        let part = |rank, text: String, style| (rank, vec![Span::styled(text, style)]);
        let parts = vec![
            part(
                0,
                format!(" {:<9}{:>9}", size.pool.name(), units::bytes(size.bytes)),
                PLAIN,
            ),
            part(2, format!(" {:<11}", limit.unwrap_or_default()), FAINT),
            part(1, format!("{bar:<bar_width$}"), style),
            part(
                1,
                format!("{growth:>13}"),
                if finding.is_some() { style } else { PLAIN },
            ),
            part(3, format!(" {trend:<trend_width$}"), style),
            part(4, format!(" {}", pools::counts(size)), FAINT),
        ];
        fitting(parts, line.width).render(line, picture);
    }
}
