//! The size and age panels of a row of the class table.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::chart::{self, Bar};
use super::{explain, panel};
use crate::analysis::{Row, RowKey};
use crate::model::{AGE_BUCKETS, Accuracies, AgeUnit, Ages, Class, Measure, Sizes, printable};
use crate::report::{names, units};
use crate::tui::state::App;
use crate::tui::theme::{ACCENT, COOL, FAINT, GOOD, NOTE};

/// Holds what the selected row stands for, as one class.
pub(super) struct Subject<'a> {
    app: &'a App,
    row: &'a Row,
    pub class: Class,
    pub accuracy: Accuracies,
    /// Says whether the panels' titles have its name.
    named: bool,
}

impl<'a> Subject<'a> {
    /// `class` is the sum of its classes, with the measures that are to be drawn.
    pub(super) fn of(app: &'a App, row: &'a Row, mut class: Class) -> Self {
        let accuracy = class.accuracy.unwrap_or_default();
        if let RowKey::Subtype(_, index) = row.key {
            let subtype = class.subtypes.iter().flatten().nth(index);
            class = Class {
                live: subtype.map(|subtype| subtype.live),
                sizes: subtype.and_then(|subtype| subtype.sizes),
                ..Class::default()
            };
        }
        Self {
            app,
            row,
            class,
            accuracy,
            named: true,
        }
    }

    pub(super) fn unnamed(self) -> Self {
        Self {
            named: false,
            ..self
        }
    }

    pub(super) fn draw_sizes(&self, picture: &mut Buffer, area: Rect) {
        let bars = self.size_bars(self.class.sizes, ACCENT);
        self.draw(
            picture,
            area,
            ("Sizes", Measure::Sizes),
            "live objects, by size",
            bars,
        );
    }

    pub(super) fn draw_dead_sizes(&self, picture: &mut Buffer, area: Rect) {
        let bars = self.size_bars(self.class.dead_sizes, COOL);
        self.draw(
            picture,
            area,
            ("Dead sizes", Measure::DeadSizes),
            "died in the last collection",
            bars,
        );
    }

    pub(super) fn draw_over_allocation(&self, picture: &mut Buffer, area: Rect) {
        let bars = self.size_bars(
            self.class
                .over_allocated
                .as_ref()
                .and_then(|spare| spare.sizes),
            NOTE,
        );
        self.draw(
            picture,
            area,
            ("Over-allocation", Measure::OverAllocated),
            "objects, by unused bytes",
            bars,
        );
    }

    pub(super) fn draw_survival(&self, picture: &mut Buffer, area: Rect) {
        let in_bytes = self
            .class
            .survival_bytes
            .filter(|_| self.app.survival_by_bytes);
        let bars = age_bars(in_bytes.or(self.class.survival), COOL);
        let unit = match in_bytes {
            Some(_) => "bytes, ",
            None if self.app.survival_by_bytes => "objects (bytes are absent), ",
            None => "",
        };
        let what = format!("{unit}by {} survived", self.age_unit());
        self.draw(picture, area, ("Survival", Measure::Survival), &what, bars);
    }

    pub(super) fn draw_live_ages(&self, picture: &mut Buffer, area: Rect) {
        let bars = age_bars(self.class.live_ages, GOOD);
        let what = format!("live, by age in {}", self.age_unit());
        self.draw(picture, area, ("Live ages", Measure::LiveAges), &what, bars);
    }

    fn age_unit(&self) -> &'static str {
        match self.app.heap_info().and_then(|info| info.age_unit) {
            Some(AgeUnit::Ticks) => "ticks",
            Some(AgeUnit::Tests) => "GC visits",
            _ => "collections",
        }
    }

    fn draw(
        &self,
        picture: &mut Buffer,
        area: Rect,
        (title, measure): (&str, Measure),
        what: &str,
        bars: Option<Vec<Bar>>,
    ) {
        let room = usize::from(area.width).saturating_sub(title.len() + 8);
        let name = if self.named {
            names::shorten(&self.row.name, room)
        } else {
            String::new()
        };
        let Some(bars) = bars else {
            let inside = panel(picture, area, title, &name, "");
            return explain(picture, inside, &self.why_absent(measure));
        };
        let count = bars
            .iter()
            .fold(0u64, |sum, bar| sum.saturating_add(bar.count));
        let caption = format!(
            "{}{} {what}",
            units::mark(self.accuracy.of(measure)),
            units::count(count)
        );
        let inside = panel(picture, area, title, &name, &caption);
        chart::bars(picture, inside, &bars);
    }

    /// Returns false if the runtime can never fill a panel of this measure.
    pub(super) fn can_have(&self, measure: Measure) -> bool {
        let info = self.app.heap_info();
        self.accuracy.has(measure)
            || info
                .is_none_or(|info| info.accuracy.has(measure) || info.why_absent(measure).is_none())
    }

    /// Returns the line that stands in for such a panel.
    pub(super) fn absence(&self, title: &str, measure: Measure) -> Line<'static> {
        Line::styled(format!(" {title} · {}", self.why_absent(measure)), FAINT)
    }

    pub(super) fn why_absent(&self, measure: Measure) -> String {
        let info = self.app.heap_info();
        match (
            &self.row.key,
            info.and_then(|info| info.why_absent(measure)),
        ) {
            (_, Some(why)) => format!("Absent: {}.", printable(why)),
            _ if !info.is_some_and(|info| info.accuracy.has(measure)) => {
                "Absent: this source does not report it.".into()
            }
            (RowKey::Subtype(..), _) => "Not kept for a sub-type.".into(),
            _ if self.row.positions().is_empty() => "Nothing to show.".into(),
            _ if self.accuracy.has(measure) => "Unknown for objects older than the attach.".into(),
            _ => "Not known until a collection.".into(),
        }
    }

    /// The bars go up to the largest bucket in use, so that the usual ones have room for their
    /// labels.
    fn size_bars(&self, sizes: Option<Sizes>, style: Style) -> Option<Vec<Bar>> {
        let sizes = sizes?;
        let limits = &self.app.target().size_limits;
        let used = sizes
            .iter()
            .rposition(|&count| count > 0)
            .map_or(0, |last| last + 1);
        let label = |bucket: usize| match (limits.get(bucket), limits.last()) {
            (Some(&limit), _) => size_label(limit),
            (None, Some(&last)) => format!(">{}", size_label(last)),
            (None, None) => String::new(),
        };
        Some(
            (0..used.max(8))
                .map(|at| Bar {
                    label: label(at),
                    count: sizes[at],
                    style,
                })
                .collect(),
        )
    }
}

fn size_label(bytes: u64) -> String {
    match bytes {
        ..1000 => bytes.to_string(),
        1000..1_000_000 => format!("{}K", bytes.div_ceil(1024)),
        _ => format!("{}M", bytes.div_ceil(1 << 20)),
    }
}

fn age_bars(ages: Option<Ages>, style: Style) -> Option<Vec<Bar>> {
    let bar = |(age, count): (usize, u64)| match age + 1 {
        AGE_BUCKETS => Bar {
            label: format!("{age}+"),
            count,
            style: NOTE,
        },
        _ => Bar {
            label: age.to_string(),
            count,
            style,
        },
    };
    Some(ages?.into_iter().enumerate().map(bar).collect())
}
