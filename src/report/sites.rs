//! The words and the JSON of the lines that allocate.

use super::json::{Json, entries, object};
use super::{names, units};
use crate::analysis::{HeapHistory, Line, SiteMeasure, SiteQuery};
use crate::model::{Profile, ProfileRow};

/// This names what has no line: rare stacks, and those that could not be read.
pub(crate) const OTHERS: &str = "(other stacks)";
const FRAME_WIDTH: usize = 60;

impl SiteMeasure {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Live => "LIVE",
            Self::Growth => "GROWTH/min",
            Self::Rate => "ALLOC/s",
            Self::Allocated => "ALLOCATED",
            Self::Promoted => "PROMOTED",
            Self::DiedOld => "DIED OLD",
        }
    }

    /// Returns the words that follow an amount.
    pub(crate) fn words(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Growth => "more live a minute",
            Self::Rate => "allocated a second",
            Self::Allocated => "allocated",
            Self::Promoted => "promoted",
            Self::DiedOld => "died old",
        }
    }

    pub(crate) fn text(self, value: f64) -> String {
        match self {
            // No sample has shown any, which is not the same as none.
            _ if value.abs() < 1.0 => units::change(0),
            Self::Growth => format!("~{}", units::change((value * 60.0) as i64)),
            _ => format!("~{}", units::bytes(value as u64)),
        }
    }
}

fn by_allocated(heap: &HeapHistory) -> Vec<Line<'_>> {
    heap.profiles.lines(&SiteQuery {
        measure: SiteMeasure::Allocated,
        ..SiteQuery::default()
    })
}

/// Returns a table of the lines that have allocated most. It is empty without a profile.
pub(super) fn table(heap: &HeapHistory, count: usize) -> Vec<String> {
    let measures = [SiteMeasure::Allocated, SiteMeasure::DiedOld];
    let row = |cells: [String; 2], name: &str| format!("{:>11}{:>11}  {name}", cells[0], cells[1]);
    let text = |line: &Line| {
        let name = names::fit_frame(line.frame.unwrap_or(OTHERS), FRAME_WIDTH);
        row(
            measures.map(|measure| measure.text(line.figures.of(measure))),
            &name,
        )
    };
    let mut rows = Vec::from_iter(by_allocated(heap).iter().take(count).map(text));
    if !rows.is_empty() {
        rows.insert(
            0,
            row(measures.map(|measure| measure.title().into()), "LINE"),
        );
    }
    rows
}

pub(super) fn for_json(heap: &HeapHistory) -> Option<Vec<Json<(Line<'_>, bool)>>> {
    let has_promotions = heap.profiles.latest.as_ref()?.has_promotions;
    let lines = by_allocated(heap).into_iter();
    Some(lines.map(|line| Json((line, has_promotions))).collect())
}

impl serde::Serialize for Json<(Line<'_>, bool)> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Json((&self.0.0, self.0.1)).serialize(serializer)
    }
}

// Each line and each stack comes with whether promotions are known.
object!((&Line<'_>, bool), |(line, has_promotions)| {
    "frame"? line.frame,
    "classes": Vec::from_iter(line.by(SiteMeasure::Allocated, |row| row.class.as_deref()).into_iter().map(|(class, _)| class)),
    "allocated": Json(line.figures.allocated),
    "allocated_bytes_per_second": line.figures.rate.round() as u64,
    "live": Json(line.figures.live),
    "live_bytes_per_second": line.figures.growth.round() as i64,
    "promoted"? has_promotions.then_some(Json(line.figures.promoted)),
    "died_old": Json(line.figures.died_old),
});

object!((&ProfileRow, bool), |(row, has_promotions)| {
    "frames": Vec::from_iter(row.site.frames.iter().map(|frame| &**frame)),
    "own_frame"? row.site.own_frame,
    "class"? row.class,
    "allocated": Json(row.allocated),
    "live": Json(row.site.live),
    "promoted"? has_promotions.then_some(Json(row.promoted)),
    "died_old": Json(row.died_old),
});

object!(&Profile, |profile| {
    "since": units::timestamp(profile.since_ns),
    "stacks": Vec::from_iter(profile.rows.iter().map(|row| Json((row, profile.has_promotions)))),
});
