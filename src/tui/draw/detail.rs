//! Everything about the selected row. It is drawn on a sheet that scrolls if the screen is low.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};

use super::classes::suspect_in;
use super::headline::suspect_look;
use super::histograms::Subject;
use super::{Canvas, chart, explain, line_of, origins, panel};
use crate::analysis::{Column, HeapHistory, Row, RowKey};
use crate::model::{Accuracy, Measure, SpaceTallies, Tally};
use crate::report::verdict;
use crate::report::{names, span_in_words, units};
use crate::tui::state::App;
use crate::tui::theme::{ACCENT, FAINT, PLAIN, STRONG};

const FACTS_WIDTH: u16 = 50;
const MAX_TEXT_LINES: usize = 40;
const MIN_PANEL_HEIGHT: u16 = 7;

type Panel<'a> = &'a dyn Fn(&mut Buffer, Rect);

pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App, heap: &HeapHistory) {
    let (Some(table), Some(row)) = (&app.table, &app.selected_row()) else {
        return;
    };
    let subject = Subject::of(app, row, table.in_full(heap, row)).unnamed();
    let facts = facts(&subject, row);
    let panels: [(&str, Measure, Panel); 6] = [
        ("Sizes", Measure::Sizes, &|sheet, area| {
            subject.draw_sizes(sheet, area)
        }),
        ("Survival", Measure::Survival, &|sheet, area| {
            subject.draw_survival(sheet, area)
        }),
        ("Dead sizes", Measure::DeadSizes, &|sheet, area| {
            subject.draw_dead_sizes(sheet, area)
        }),
        ("Ages", Measure::LiveAges, &|sheet, area| {
            subject.draw_live_ages(sheet, area)
        }),
        ("Over-allocation", Measure::OverAllocated, &|sheet, area| {
            subject.draw_over_allocation(sheet, area)
        }),
        ("Spaces", Measure::Spaces, &|sheet, area| {
            draw_spaces(sheet, area, &subject)
        }),
    ];
    let (panels, absent): (Vec<_>, Vec<_>) =
        (panels.into_iter()).partition(|&(_, measure, _)| subject.can_have(measure));
    let absent = Vec::from_iter(
        absent
            .iter()
            .map(|&(title, measure, _)| subject.absence(title, measure)),
    );
    let bands = panels.len().div_ceil(2) as u16;

    let title = line_of(area, 0);
    let window = Rect {
        y: area.y + title.height,
        height: area.height - title.height,
        ..area
    };
    let top_height = (facts.len() as u16 + 2).max(window.height / 3);
    let inner_width = area.width.saturating_sub(2).into();
    let texts = app
        .selected_class()
        .map(|class| origins::panels(app, &subject, class, inner_width))
        .unwrap_or_default();
    let height_of = |text: &origins::Text| text.lines.len().min(MAX_TEXT_LINES) as u16 + 2;
    let texts_height = texts.iter().map(height_of).sum();
    let room = window
        .height
        .saturating_sub(top_height + texts_height + absent.len() as u16);
    let panel_height = (room / bands.max(1)).max(MIN_PANEL_HEIGHT);
    let heights = [
        texts_height,
        top_height,
        bands * panel_height,
        absent.len() as u16,
    ];
    let mut sheet = Buffer::empty(Rect::new(0, 0, area.width, heights.iter().sum()));
    let [mut above, top, below, last] =
        Layout::vertical(heights.map(Constraint::Length)).areas(sheet.area);
    for text in texts {
        let place;
        [place, above] =
            Layout::vertical([Constraint::Length(height_of(&text)), Constraint::Fill(1)])
                .areas(above);
        text.draw(&mut sheet, place);
    }
    let [left, right] =
        Layout::horizontal([Constraint::Length(FACTS_WIDTH), Constraint::Fill(1)]).areas(top);
    let inside = panel(&mut sheet, left, "Numbers", "", legend(&subject));
    Paragraph::new(facts).render(inside, &mut sheet);
    draw_history(&mut sheet, right, heap, row);
    let places = Layout::vertical(vec![Constraint::Fill(1); bands.into()]).split(below);
    for (pair, &band) in panels.chunks(2).zip(&*places) {
        let halves = Layout::horizontal(vec![Constraint::Fill(1); pair.len()]).split(band);
        for ((.., draw), &place) in pair.iter().zip(&*halves) {
            draw(&mut sheet, place);
        }
    }

    Paragraph::new(absent).render(last, &mut sheet);

    let max_scroll = usize::from(sheet.area.height.saturating_sub(window.height));
    let scroll = app.detail_scroll.min(max_scroll);
    (canvas.geometry.max_scroll, canvas.geometry.lines) =
        (max_scroll, window.top()..window.bottom());
    let visible = sheet
        .content
        .into_iter()
        .skip(scroll * usize::from(area.width));
    for (at, cell) in window.positions().zip(visible) {
        canvas.picture[at] = cell;
    }
    heading(app, row, area.width).render(title, canvas.picture);
    if scroll < max_scroll {
        Line::from(Span::styled(" ↓ more ", ACCENT))
            .right_aligned()
            .render(title, canvas.picture);
    }
}

fn heading(app: &App, row: &Row, width: u16) -> Line<'static> {
    let name = names::shorten(&row.name, width.saturating_sub(10).into());
    let mut line = Line::from(Span::styled(format!(" {name}"), STRONG));
    if let Some((suspect, findings)) = suspect_in(app, row).zip(app.findings.as_ref()) {
        let (mark, style) = suspect_look(suspect);
        let evidence = verdict::evidence(findings, suspect);
        let evidence = evidence.split(',').next().unwrap_or_default();
        line.push_span(Span::styled(
            format!("  {mark} {}: {evidence}", suspect.verdict.word()),
            style,
        ));
    }
    line
}

fn legend(subject: &Subject) -> &'static str {
    match subject
        .accuracy
        .of(Measure::Live)
        .or(subject.accuracy.of(Measure::Allocated))
    {
        Some(Accuracy::Exact) => "exact",
        Some(Accuracy::Estimated) => "~ estimated, ± one standard error",
        Some(Accuracy::UpperBound) => "≤ includes garbage",
        None => "",
    }
}

fn facts(subject: &Subject, row: &Row) -> Vec<Line<'static>> {
    let class = &subject.class;
    let figures = &row.figures;
    let mark = |measure| units::mark(subject.accuracy.of(measure));
    let fact = |label: &str, value: String, more: String| {
        Line::from(vec![
            Span::styled(format!(" {label:<12}"), FAINT),
            Span::raw(format!("{value:>10}")),
            Span::styled(more, PLAIN),
        ])
    };
    let tally = |label, measure, tally: Option<Tally>| {
        let tally = tally?;
        let mark = mark(measure);
        let error = tally
            .error
            .filter(|_| tally.bytes > 0)
            .map(|error| format!(" ±{:.*} %", usize::from(error < 0.1), error * 100.0));
        let objects = format!(
            "{:>8} objects{}",
            format!("{mark}{}", units::count(tally.objects)),
            error.unwrap_or_default()
        );
        Some(fact(
            label,
            format!("{mark}{}", units::bytes(tally.bytes)),
            objects,
        ))
    };
    let bytes = |label, measure, bytes: Option<u64>, more: &str| {
        Some(fact(
            label,
            format!("{}{}", mark(measure), units::bytes(bytes?)),
            more.into(),
        ))
    };
    let generations = |count| {
        fact(
            "generations",
            format!("{}{count}", mark(Measure::Generations)),
            String::new(),
        )
    };
    let mean_size = class.live.and_then(|live| {
        live.bytes
            .saturating_add(live.objects / 2)
            .checked_div(live.objects)
    });
    let facts = [
        tally("live", Measure::Live, class.live),
        tally("before GC", Measure::Before, class.before),
        tally("allocated", Measure::Allocated, class.allocated),
        tally("freed", Measure::Freed, class.freed),
        bytes("allocating", Measure::Allocated, figures.rate, " a second"),
        figures.average.map(|_| {
            fact(
                "average",
                Column::Average.text(figures),
                " without garbage".into(),
            )
        }),
        bytes("mean size", Measure::Live, mean_size, ""),
        bytes(
            "spare",
            Measure::OverAllocated,
            figures.over_allocated,
            " held and not used",
        ),
        class.generations.map(generations),
    ];
    facts.into_iter().flatten().collect()
}

fn draw_history(sheet: &mut Buffer, area: Rect, heap: &HeapHistory, row: &Row) {
    let span = heap
        .trend_span()
        .filter(|_| !matches!(row.key, RowKey::Subtype(..)));
    let caption =
        span.map(|(start, end)| format!("last {}", span_in_words(heap, end.saturating_sub(start))));
    let inside = panel(
        sheet,
        area,
        "History",
        "live bytes",
        &caption.unwrap_or_default(),
    );
    if span.is_none() {
        return explain(sheet, inside, "None is kept yet.");
    }
    let values: Vec<_> = heap
        .live_over_time(row.positions(), chart::plot_width(inside))
        .into_iter()
        .map(Some)
        .collect();
    let top = chart::highest(&values);
    let label =
        units::mark(row.figures.accuracy.of(Measure::Live)).to_owned() + &units::bytes(top as u64);
    let plot = chart::scale(sheet, inside, &label);
    chart::area(sheet, plot, &values, top, ACCENT);
}

fn draw_spaces(sheet: &mut Buffer, area: Rect, subject: &Subject) {
    let Some(spaces) = &subject.class.spaces else {
        let inside = panel(sheet, area, "Spaces", "", "");
        return explain(sheet, inside, &subject.why_absent(Measure::Spaces));
    };
    let mark = units::mark(subject.accuracy.of(Measure::Spaces));
    let text = |tally: Option<Tally>| {
        tally
            .map(|tally| format!("{mark}{}", units::bytes(tally.bytes)))
            .unwrap_or_default()
    };
    let promoted = spaces.promoted.map(|promoted| {
        format!(
            "{} promoted in {mark}{} objects",
            text(Some(promoted)),
            units::count(promoted.objects)
        )
    });
    let inside = panel(sheet, area, "Spaces", "", &promoted.unwrap_or_default());
    let line = |label: &str, of: fn(&SpaceTallies) -> Option<Tally>| {
        let values = format!("{:>12}{:>12}", text(of(&spaces.new)), text(of(&spaces.old)));
        Line::from(vec![
            Span::styled(format!(" {label:<12}"), FAINT),
            Span::raw(values),
        ])
    };
    let lines = vec![
        Line::styled(format!("{:>25}{:>12}", "NEW", "OLD"), FAINT.patch(STRONG)),
        line("live", |space| space.live),
        line("before GC", |space| space.before),
        line("allocated", |space| space.allocated),
        line("freed", |space| space.freed),
    ];
    Paragraph::new(lines).render(inside, sheet);
}
