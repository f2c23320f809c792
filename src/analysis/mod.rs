//! From records to what a person asks: rates, averages, trends, suspects, and the class table.
//! Nothing here does I/O, and nothing knows which runtime the records came from.

mod column;
mod difference;
mod figures;
mod filter;
mod heap;
mod history;
mod holders;
mod names;
mod pauses;
mod row_summary;
mod series;
mod sites;
mod snapshot;
mod table;
#[cfg(test)]
pub(crate) mod testing;
mod timeline;
mod verdict;
mod workers;

pub(crate) use column::{Column, Unit};
pub(crate) use difference::{Change, Difference, Side};
pub(crate) use figures::{Baseline, Figures};
pub(crate) use filter::Filter;
pub(crate) use heap::HeapHistory;
pub(crate) use history::History;
pub(crate) use holders::{
    HolderChange, HolderColumn, HolderKey, HolderQuery, HolderRow, HolderTree, Part,
};
pub(crate) use names::split_package;
pub(crate) use pauses::{Collection, OwnPauses, Pauses};
pub(crate) use sites::{Flame, Line, SiteFigures, SiteMeasure, SiteQuery, between};
pub(crate) use table::{Query, Row, RowKey, Sort, Table};
pub(crate) use timeline::Moment;
pub(crate) use verdict::{
    Doubt, Finding, Findings, Limit, Measured, Missing, Reason, ResidentRise, Risen, Rules, Span,
    Suspect, TimeLeft, Verdict,
};
