//! The panels that say where a class's objects come from, and what holds them.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use unicode_width::UnicodeWidthStr;

use super::histograms::Subject;
use super::panel;
use crate::model::{Action, Chain, Class, Holders, Measure, Naming, Site, printable};
use crate::report::{holders, names, units};
use crate::tui::state::App;
use crate::tui::theme::{ACCENT, FAINT, PLAIN, STRONG};

/// The numbers on the left take this many columns.
const INDENT: usize = 18;
const MAX_HOLDERS: usize = 6;

/// Holds a panel's title, its subject, its caption and its lines.
pub(super) struct Text {
    pub title: &'static str,
    pub about: &'static str,
    pub caption: String,
    pub lines: Vec<Line<'static>>,
}

impl Text {
    pub(super) fn draw(self, picture: &mut Buffer, area: Rect) {
        let inside = panel(picture, area, self.title, self.about, &self.caption);
        Paragraph::new(self.lines).render(inside, picture);
    }
}

/// Returns the panels that the source can fill, for a row of one class.
pub(super) fn panels(app: &App, subject: &Subject, class: &Class, width: usize) -> Vec<Text> {
    let hint = |text: &str| vec![Line::styled(format!(" {text}"), FAINT)];
    let sites = match &class.sites {
        Some(sites) if subject.accuracy.has(Measure::Sites) => site_lines(subject, sites, width),
        _ if app.offer(Action::StartSites).is_some() => {
            hint("S takes the stacks of samples from now on.")
        }
        _ if app.offer(Action::StopSites).is_some() => {
            hint("No sample with a stack has outlived a collection yet.")
        }
        _ if subject.accuracy.has(Measure::Sites) => hint("No live sample has a stack."),
        _ => Vec::new(),
    };
    let naming = app.target().naming;
    let (caption, holders) = match class.holders.as_deref() {
        Some(holders) => (caption(holders), holder_lines(holders, &naming, width)),
        None if app.holder_tree().is_some() => {
            ("w goes there".into(), walked_lines(app, class, width))
        }
        None if app.offer(Action::Holders).is_some() => (
            String::new(),
            hint("w finds what holds these, after stating its pause."),
        ),
        None => Default::default(),
    };
    let panels = [
        Text {
            title: "Holders",
            about: "from a root",
            caption,
            lines: holders,
        },
        Text {
            title: "Sites",
            about: "where the live objects were allocated",
            caption: String::new(),
            lines: sites,
        },
    ];
    panels
        .into_iter()
        .filter(|panel| !panel.lines.is_empty())
        .collect()
}

fn numbers(amount: String, share: f64) -> Span<'static> {
    Span::raw(format!(
        "{amount:>10}{:>6}  ",
        units::percent(share.min(1.0))
    ))
}

/// The largest site has its callers too.
fn site_lines(subject: &Subject, sites: &[Site], width: usize) -> Vec<Line<'static>> {
    let mark = units::mark(subject.accuracy.of(Measure::Sites));
    let all = subject.class.live.map_or(0, |live| live.bytes);
    let room = width.saturating_sub(INDENT + 3);
    let fitted = |frame: &str| names::fit_frame(frame, room);
    let mut lines = Vec::new();
    for (rank, site) in sites.iter().enumerate() {
        let own = site.own_frame.unwrap_or(0) as usize;
        let amount = format!("{mark}{}", units::bytes(site.live.bytes));
        let share = numbers(amount, site.live.bytes as f64 / all.max(1) as f64);
        lines.push(Line::from(vec![
            share,
            Span::styled(fitted(site.telling_frame().unwrap_or("")), STRONG),
        ]));
        let inner = site
            .frames
            .get(..own)
            .and_then(<[_]>::last)
            .map(|frame| ("in", frame));
        let callers = site
            .frames
            .iter()
            .skip(own + 1)
            .take(if rank == 0 { 3 } else { 1 })
            .map(|frame| ("by", frame));
        let others = inner.into_iter().chain(callers);
        lines.extend(others.map(|(word, frame)| {
            Line::styled(format!("{:INDENT$}{word} {}", "", fitted(frame)), FAINT)
        }));
    }
    lines
}

/// Lists the holders of the latest walk that have the most of this class.
fn walked_lines(app: &App, class: &Class, width: usize) -> Vec<Line<'static>> {
    let Some(tree) = app.holder_tree() else {
        return Vec::new();
    };
    let all = class.live.map_or(0, |live| live.bytes).max(1);
    let line = |(at, bytes): (usize, u64)| {
        let chain = holders::chain_text(&tree.chain(at), width.saturating_sub(INDENT));
        let amount = format!("~{}", units::bytes(bytes));
        Line::from(vec![
            numbers(amount, bytes as f64 / all as f64),
            Span::raw(chain),
        ])
    };
    tree.holders_of(&class.name)
        .into_iter()
        .take(MAX_HOLDERS)
        .map(line)
        .collect()
}

fn caption(holders: &Holders) -> String {
    let objects = units::count(holders.objects);
    let pause = units::duration(holders.pause_ns);
    let cut = if holders.partial { "stopped at " } else { "" };
    format!(
        "{cut}{objects} objects after GC #{}, in a pause of {pause}",
        holders.collections
    )
}

fn holder_lines(holders: &Holders, naming: &Naming, width: usize) -> Vec<Line<'static>> {
    if holders.chains.is_empty() {
        let why = if holders.partial {
            "None was reached in time."
        } else {
            "Nothing holds them: they are garbage, weakly held, or await their finalizer."
        };
        return vec![Line::styled(format!(" {why}"), FAINT)];
    }
    let matters = |chain: &&Chain| chain.objects.saturating_mul(100) >= holders.objects;
    let chains = holders
        .chains
        .iter()
        .take(holders.chains.iter().take_while(matters).count().max(1));
    chains
        .flat_map(|chain| chain_lines(chain, holders.objects, naming, width))
        .collect()
}

fn chain_lines(chain: &Chain, all: u64, naming: &Naming, width: usize) -> Vec<Line<'static>> {
    let mut lines = vec![Line::from(numbers(
        units::count(chain.objects),
        chain.objects as f64 / all.max(1) as f64,
    ))];
    for (at, link) in chain.links.iter().enumerate() {
        let style = if (naming.is_built_in)(link.rsplit(' ').next().unwrap_or(link)) {
            PLAIN
        } else {
            STRONG
        };
        let arrow = if at > 0 { "→ " } else { "" };
        let link = printable(&names::without_packages(link)).into_owned();
        if at > 0
            && lines
                .last()
                .is_some_and(|line| line.width() + arrow.width() + link.width() > width)
        {
            lines.push(Line::raw(" ".repeat(INDENT)));
        }
        if let Some(line) = lines.last_mut() {
            line.extend([
                Span::styled(arrow, ACCENT),
                Span::styled(format!("{link} "), style),
            ])
        }
    }
    lines
}
