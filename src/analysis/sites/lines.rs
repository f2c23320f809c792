//! The rows of the Sites view: the stacks of the latest profile, added up by the program's own line.

use std::collections::BTreeMap;

use super::{Profiles, SiteFigures, SiteMeasure};
use crate::analysis::{Figures, Filter};
use crate::model::ProfileRow;

#[derive(Clone, Default)]
pub(crate) struct SiteQuery {
    pub measure: SiteMeasure,
    pub inverted: bool,
    pub filter: Filter,
}

#[derive(Default)]
pub(crate) struct Line<'a> {
    /// It is `None` for all that has no line.
    pub frame: Option<&'a str>,
    pub figures: SiteFigures,
    /// The largest by the measure of the query comes first.
    pub stacks: Vec<(&'a ProfileRow, SiteFigures)>,
}

impl<'a> Line<'a> {
    /// Adds up a measure by some name of each stack. The largest comes first.
    pub(crate) fn by(
        &self,
        measure: SiteMeasure,
        name: impl Fn(&'a ProfileRow) -> Option<&'a str>,
    ) -> Vec<(&'a str, f64)> {
        let mut sums = BTreeMap::new();
        for &(row, figures) in &self.stacks {
            if let Some(name) = name(row) {
                *sums.entry(name).or_insert(0.0) += figures.of(measure);
            }
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by(|a, b| b.1.total_cmp(&a.1));
        sums
    }
}

impl ProfileRow {
    /// Returns whether the filter takes its own line and its class, with these figures.
    pub(crate) fn passes(&self, filter: &Filter, figures: &SiteFigures) -> bool {
        let name =
            [self.site.telling_frame(), self.class.as_deref()].map(Option::unwrap_or_default);
        let figures = Figures {
            live: Some(figures.live),
            rate: Some(figures.rate as u64),
            allocated: Some(figures.allocated.bytes),
            promoted: Some(figures.promoted.bytes),
            ..Figures::default()
        };
        filter.is_empty() || filter.matches(&name.join(": "), &figures)
    }
}

impl Profiles {
    /// A comparison in the filter is about a whole line, and a name can pick some of its classes.
    pub(crate) fn lines(&self, query: &SiteQuery) -> Vec<Line<'_>> {
        let mut by_frame: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (row, figures) in self.stacks() {
            by_frame
                .entry(row.site.telling_frame())
                .or_default()
                .push((row, figures));
        }
        let sum = |stacks: &[(_, SiteFigures)]| {
            let mut sum = SiteFigures::default();
            for &(_, figures) in stacks {
                sum += figures;
            }
            sum
        };
        let largest_first =
            |a: &SiteFigures, b: &SiteFigures| b.of(query.measure).total_cmp(&a.of(query.measure));
        let mut lines = Vec::new();
        for (frame, mut stacks) in by_frame {
            let whole = sum(&stacks);
            stacks.retain(|(row, _)| row.passes(&query.filter, &whole));
            stacks.sort_by(|a, b| largest_first(&a.1, &b.1));
            if !stacks.is_empty() {
                let figures = sum(&stacks);
                lines.push(Line {
                    frame,
                    figures,
                    stacks,
                });
            }
        }
        lines.sort_by(|a, b| largest_first(&a.figures, &b.figures));
        if query.inverted {
            lines.reverse();
        }
        lines
    }
}
