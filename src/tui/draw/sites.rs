//! The Sites view: the lines that allocate, over the classes and the callers of the selected one.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::text::{Line as Text, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::grid::{Grid, Heading};
use super::{Canvas, chart, explain, panel};
use crate::analysis::{HeapHistory, Line, SiteMeasure};
use crate::model::{Action, ProfileRow, Tally};
use crate::report::sites::OTHERS;
use crate::report::{names, units};
use crate::tui::state::{App, Target};
use crate::tui::theme::{ACCENT, FAINT, PLAIN};

const LABEL_WIDTH: usize = 11;
/// The details name at most this many classes or frames in a row, each with at least this share.
const MAX_NAMES: usize = 3;
const MIN_SHARE: f64 = 0.02;

/// Says why a view of the stacks is empty.
pub(super) fn why_empty(app: &App, heap: &HeapHistory) -> &'static str {
    match &heap.profiles.latest {
        None if app.offer(Action::StartSites).is_some() => {
            "S takes the stacks of samples from now on."
        }
        None => "The first stacks come in a moment.",
        Some(profile) if profile.rows.is_empty() => "No allocation has been sampled yet.",
        Some(_) if app.sites.query.filter.is_empty() => {
            "No sample has shown any such bytes yet. < and > choose another measure."
        }
        Some(_) => "No line matches.",
    }
}

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App, heap: &HeapHistory) {
    let lines = app.site_lines();
    let selected = app.selected_line_index(&lines);
    let Some(line) = lines.get(selected) else {
        return explain(canvas.picture, area, why_empty(app, heap));
    };
    let query = &app.sites.query;
    let mut measures = heap.profiles.measures();
    // The names are what a person reads here, so a narrow terminal does without some columns.
    let min_width = |measure| match measure {
        SiteMeasure::Rate | SiteMeasure::Live | SiteMeasure::DiedOld => 0,
        SiteMeasure::Promoted => 90,
        SiteMeasure::Growth => 100,
        SiteMeasure::Allocated => 125,
    };
    measures.retain(|&measure| area.width >= min_width(measure) || measure == query.measure);
    let heading = |&measure: &SiteMeasure| Heading {
        rising: (measure == query.measure).then_some(query.inverted),
        target: Some(Target::SiteMeasure(measure)),
        ..Heading::new(measure.title(), 10, 1)
    };
    let bar = Heading {
        left_aligned: true,
        chart: true,
        ..Heading::new(" SHARE", (area.width / 10).clamp(6, 24), 2)
    };
    let headings = [Heading::new("LINE", 0, 0)]
        .into_iter()
        .chain(measures.iter().map(heading))
        .chain([bar]);
    let grid = Grid {
        headings: headings.collect(),
        rows: lines.len(),
        selected,
        total: false,
    };
    let all: f64 = lines
        .iter()
        .map(|line| line.figures.of(query.measure).max(0.0))
        .sum();
    let panel_height = if area.height < 14 { 0 } else { 6 };
    let [list, below] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(panel_height)]).areas(area);
    grid.draw(canvas, list, |row, column, width| {
        let Line { frame, figures, .. } = &lines[row];
        match column.checked_sub(1).map(|at| measures.get(at)) {
            None => Text::styled(
                names::fit_frame(frame.unwrap_or(OTHERS), width),
                frame.map_or(FAINT, |_| PLAIN),
            ),
            Some(Some(&measure)) => {
                let value = figures.of(measure);
                Text::styled(
                    measure.text(value),
                    if value.abs() < 1.0 { FAINT } else { PLAIN },
                )
            }
            Some(None) => {
                let share = figures.of(query.measure).max(0.0) / all.max(1.0);
                Text::styled(
                    format!(" {}", chart::bar(share, width.saturating_sub(1))),
                    ACCENT,
                )
            }
        }
    });
    draw_details(canvas.picture, below, line, query.measure);
}

fn draw_details<'a>(picture: &mut Buffer, area: Rect, line: &Line<'a>, measure: SiteMeasure) {
    let title = names::fit_frame(
        line.frame.unwrap_or(OTHERS),
        usize::from(area.width).saturating_sub(6),
    );
    let inside = panel(
        picture,
        area,
        &title,
        "",
        "~ estimated, ± one standard error",
    )
    .inner(Margin::new(1, 0));
    let room = usize::from(inside.width).saturating_sub(LABEL_WIDTH);
    let labelled = |label: &str, text: String| {
        Text::from(vec![
            Span::styled(format!("{label:<LABEL_WIDTH$}"), FAINT),
            Span::raw(text),
        ])
    };
    let figures = &line.figures;
    let amount = |(tally, measure): (Tally, SiteMeasure)| {
        let error = units::percent(tally.error.unwrap_or(0.0).into());
        (tally.bytes > 0).then(|| {
            format!(
                "{} ±{error} {}",
                measure.text(tally.bytes as f64),
                measure.words()
            )
        })
    };
    let amounts = [
        (figures.allocated, SiteMeasure::Allocated),
        (figures.live, SiteMeasure::Live),
        (figures.died_old, SiteMeasure::DiedOld),
        (figures.promoted, SiteMeasure::Promoted),
    ];
    let mut texts = vec![Text::raw(
        Vec::from_iter(amounts.into_iter().filter_map(amount)).join(", "),
    )];

    let measure = if figures.of(measure) > 0.0 {
        measure
    } else {
        SiteMeasure::Allocated
    };
    let beside_own = |row: &'a ProfileRow, step: isize| {
        let at = (row.site.own_frame? as usize).checked_add_signed(step)?;
        row.site.frames.get(at).map(|frame| &**frame)
    };
    let lists = [
        ("makes", line.by(measure, |row| row.class.as_deref())),
        ("in", line.by(measure, |row| beside_own(row, -1))),
        ("called by", line.by(measure, |row| beside_own(row, 1))),
    ];
    for (label, mut list) in lists {
        let all = figures.of(measure).max(1.0);
        list.retain(|&(_, value)| value >= MIN_SHARE * all);
        list.truncate(MAX_NAMES.min(room / 32).max(1));
        let width = (room / list.len().max(1)).saturating_sub(9);
        let part = |&(name, value): &(&str, f64)| {
            let name = names::fit_frame(&names::without_packages(name), width);
            format!("{name} {}", units::percent((value / all).min(1.0)))
        };
        if !list.is_empty() {
            texts.push(labelled(
                label,
                Vec::from_iter(list.iter().map(part)).join(", "),
            ));
        }
    }
    if line.frame.is_none() {
        texts.push(Text::styled(
            "These stacks are too rare to be listed, or could not be read.",
            FAINT,
        ));
    }
    Paragraph::new(texts).render(inside, picture);
}
