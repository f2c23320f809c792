//! The top of the screen: the target, the heap, the verdict, what to bear in mind, and the tabs.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::{Canvas, chart, collections, fitting, line_of};
use crate::analysis::{
    Finding, Findings, HeapHistory, Missing, Reason, Suspect, Table, Verdict, split_package,
};
use crate::model::{Action, Measure, printable};
use crate::report::verdict::{self, TOGETHER};
use crate::report::{holders, moment_number, names, units};
use crate::tui::state::{App, Motion, Target, View};
use crate::tui::theme::{ACCENT, BAD, COOL, FAINT, GOOD, HEADING, NOTE, PLAIN, STRONG, badge};

const MAX_CAVEATS: usize = 2;

/// Returns the part of `area` that is left.
pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App) -> Rect {
    let width = area.width;
    let mut lines = vec![title(app, width)];
    if let Some(heap) = app.heap() {
        lines.extend([vitals(heap, width), verdict(app, heap, width)]);
    }
    lines.extend(caveats(app, width).into_iter().take(MAX_CAVEATS));
    // On a very low terminal the view matters more.
    lines.truncate((usize::from(area.height) / 3).max(1));
    for (line, place) in lines.iter().zip(area.rows()) {
        line.render(place, canvas.picture);
    }
    draw_tabs(canvas, line_of(area, lines.len()), app);
    let height = area.height.min(lines.len() as u16 + 1);
    Rect {
        y: area.y + height,
        height: area.height - height,
        ..area
    }
}

fn title(app: &App, width: u16) -> Line<'static> {
    let target = app.target();
    let mut status = Vec::new();
    let dropped = app.heap().map_or(0, |heap| heap.latest().dropped);
    if dropped > 0 {
        status.push(Span::styled(format!("{dropped} dropped  "), NOTE));
    }
    if let Some(recording) = &app.recording {
        status.push(Span::styled(
            format!("● REC {}  ", units::bytes(recording.bytes)),
            BAD,
        ));
    }
    let (state, style) = state(app);
    status.push(Span::styled(format!(" {state} "), badge(style)));

    let room = width.saturating_sub(status.iter().map(Span::width).sum::<usize>() as u16 + 1);
    let detail = |text: String| {
        vec![
            Span::styled(" · ", FAINT),
            Span::raw(printable(&text).into_owned()),
        ]
    };
    let program = names::shorten(&target.program, usize::from(room / 2).max(12));
    let mut parts = vec![
        (2, vec![Span::styled(" heaptop ", HEADING)]),
        (0, vec![Span::styled(format!(" {program}"), STRONG)]),
    ];
    parts.extend(target.pid.map(|pid| (1, detail(format!("pid {pid}")))));
    parts.extend(
        Some(&target.runtime)
            .filter(|runtime| !runtime.is_empty())
            .map(|runtime| (3, detail(runtime.clone()))),
    );
    parts.extend(
        app.heap_info()
            .filter(|_| target.heaps.len() > 1)
            .map(|info| {
                let place = 1 + target
                    .heaps
                    .iter()
                    .take_while(|heap| heap.id != info.id)
                    .count();
                let name = if info.worker.is_some() && !info.name.contains('/') {
                    format!("{place} of {}", target.heaps.len())
                } else {
                    info.name.clone()
                };
                (0, detail(format!("heap {name}")))
            }),
    );
    let mut line = fitting(parts, room);
    line.push_span(" ".repeat(usize::from(room + 1).saturating_sub(line.width())));
    line.extend(status);
    line
}

fn state(app: &App) -> (String, Style) {
    let playback = &app.playback;
    let ended = app.playback.present().end.is_some();
    let number = |heap: Option<&HeapHistory>| heap.map_or(0, |heap| moment_number(heap).1);
    let latest = number(
        app.heap_id()
            .ok()
            .and_then(|id| playback.present().heap(id)),
    );
    let place = format!("{}/{latest}", number(app.heap()));
    match (playback.motion(), playback.is_live(), app.silence()) {
        (Motion::Playing, ..) => (format!("REPLAY ▶ {}× {place}", playback.speed()), COOL),
        (Motion::Paused, ..) => (format!("PAUSED {place}"), NOTE),
        (_, false, _) => (if ended { "REPLAY" } else { "FOLLOWING" }.into(), COOL),
        _ if ended => ("ENDED".into(), BAD),
        (.., Some(silence)) => (format!("SILENT {} s", silence.as_secs()), NOTE),
        _ => ("LIVE".into(), GOOD),
    }
}

fn vitals(heap: &HeapHistory, width: u16) -> Line<'static> {
    let record = heap.latest();
    let moments = heap.timeline.moments();
    let figure = |label: &str, value: String| {
        vec![
            Span::styled(format!(" {label}"), FAINT),
            Span::raw(value + " "),
        ]
    };
    let of = |limit: Option<u64>| {
        Vec::from_iter(
            limit.map(|limit| Span::styled(format!("/ {} ", units::bytes(limit)), FAINT)),
        )
    };
    let mut parts = Vec::new();
    if let Some(used) = record.usage.used.or(record.usage.live) {
        parts.extend([
            (0, figure("heap ", units::bytes(used))),
            (2, of(record.usage.limit)),
        ]);
        let after: Vec<f64> = moments
            .iter()
            .filter_map(|moment| Some(moment.after? as f64))
            .collect();
        let spread: Vec<f64> = (1..=8)
            .filter_map(|at| after.get((after.len() * at / 8).saturating_sub(1)).copied())
            .collect();
        parts.push((
            7,
            vec![Span::styled(chart::sparkline(&spread, 0.0) + " ", ACCENT)],
        ));
    }
    if let Some(process) = record.process {
        parts.extend([
            (3, figure("rss ", units::bytes(process.resident))),
            (8, of(process.limit)),
        ]);
    }
    let (what, number) = moment_number(heap);
    parts.push((0, vec![Span::styled(format!(" {what} #{number} "), STRONG)]));
    if let Some(last) = heap
        .pauses
        .latest
        .front()
        .filter(|last| last.pause_ns.is_some() || !heap.is_snapshots())
    {
        let pause = last
            .pause_ns
            .map(|pause| format!(" {}", units::duration(pause)));
        let owner = if last.is_own { "heaptop's " } else { "" };
        let kind = collections::kind_of(last);
        let text = format!("{owner}{kind}{} ", pause.unwrap_or_default());
        parts.push((
            1,
            vec![Span::styled(text, if last.is_own { NOTE } else { PLAIN })],
        ));
    }
    // This keeps heaptop's pauses in sight when later collections have taken the place above.
    let own = heap.pauses.own;
    let is_shown_above = heap.pauses.latest.front().is_some_and(|last| last.is_own);
    if own.count > u64::from(is_shown_above) {
        parts.push((3, figure("by heaptop ", units::duration(own.longest_ns))));
        if own.count > 1 {
            parts.push((
                4,
                vec![Span::styled(format!("max of {} ", own.count), FAINT)],
            ));
        }
    }
    let pauses = heap.pauses.of(None);
    for (rank, label, percent) in [(9, "p50 ", 50.0), (4, "p99 ", 99.0)] {
        parts.extend(
            pauses
                .percentile(percent)
                .map(|nanos| (rank, figure(label, units::duration(nanos)))),
        );
    }
    if let Some((rate, accuracy)) = heap
        .timeline
        .allocation_rate()
        .zip(record.accuracy.of(Measure::Allocated))
    {
        // It is the threads' total where there is one.
        let accuracy = record.accuracy.of(Measure::Threads).unwrap_or(accuracy);
        parts.push((
            5,
            figure(
                "alloc ",
                format!(
                    "{}{}/s",
                    units::mark(Some(accuracy)),
                    units::bytes(rate as u64)
                ),
            ),
        ));
    }
    fitting(parts, width)
}

/// Returns the mark and the style of a suspect, wherever it is shown.
pub(super) fn suspect_look(suspect: &Suspect) -> (&'static str, Style) {
    look(suspect.verdict)
}

pub(super) fn look(verdict: Verdict) -> (&'static str, Style) {
    match verdict {
        Verdict::Leaking => ("▲", BAD),
        Verdict::Growing => ("△", NOTE),
        Verdict::Unknown => ("", FAINT),
        Verdict::Steady => ("", GOOD),
    }
}

fn verdict(app: &App, heap: &HeapHistory, width: u16) -> Line<'static> {
    let Some(findings) = &app.findings else {
        return Line::default();
    };
    if let Reason::Holder(finding) = &findings.reason {
        return finding_line(findings, finding, width);
    }
    if let Reason::Suspect(suspect) = &findings.reason {
        let (mark, style) = suspect_look(suspect);
        let word = suspect.verdict.word();
        let beside = |evidence: &str| usize::from(width).saturating_sub(evidence.width() + 16);
        let whole = verdict::evidence(findings, suspect);
        let brief = whole
            .replace(TOGETHER, "")
            .replace("collections", "GCs")
            .replace("heap full", "full");
        let cut_at = |word| brief.split(word).next().unwrap_or_default();
        // The line of code matters more than the rest of the evidence.
        let from = suspect
            .site
            .as_deref()
            .map(|frame| format!(", from {}", printable(&names::without_packages(frame))));
        let with_site = |text: &str| text.to_owned() + from.as_deref().unwrap_or("");
        let wordings = [&*whole, &brief, cut_at(","), cut_at(" over")].map(with_site);
        let wordings = wordings
            .iter()
            .map(String::as_str)
            .chain(from.as_deref().map(|clause| &clause[2..]));
        let simple = split_package(&suspect.name).1.width().min(16);
        let needed = [suspect.name.width(), 16, 16, simple, simple]
            .map(|width| width.min(suspect.name.width()));
        let fits = |&(evidence, needed): &(&str, usize)| beside(evidence) >= needed;
        let (evidence, _) = wordings
            .zip(needed)
            .find(fits)
            .unwrap_or((cut_at(" over"), 0));
        let name = names::shorten(&suspect.name, beside(evidence).max(8));
        let claim = Span::styled(format!(" {mark} {name} is {word}: "), style.patch(STRONG));
        return Line::from(vec![claim, Span::styled(evidence.to_owned(), style)]);
    }
    if heap.pauses.count() == 0 && awaits_majors(findings) && app.playback.shown().end.is_none() {
        return Line::styled(
            " Waiting for a first collection; the table has what is known so far.",
            FAINT,
        );
    }
    if let Reason::OutsideHeap(rise) = findings.reason {
        return Line::styled(format!(" ▲ {}", verdict::outside_heap(rise)), BAD);
    }
    let (mark, style) = look(findings.verdict());
    Line::styled(
        format!(
            " {}",
            format!("{mark} {}", verdict::headline(findings)).trim_start()
        ),
        style,
    )
}

/// The holder, its rate and its line matter most, so the rest is dropped first.
fn finding_line(findings: &Findings, finding: &Finding, width: u16) -> Line<'static> {
    let (mark, style) = look(finding.verdict);
    let claim = format!(
        " {mark} {} {} {}: ",
        holders::subject(finding),
        holders::verb(finding),
        finding.verdict.word()
    );
    let rate = holders::rate(finding);
    let room = usize::from(width).saturating_sub(claim.width() + rate.width() + ", from ".len());
    let from = holders::line(finding).map(|frame| {
        let frame = names::without_packages(&frame);
        let place = frame
            .rsplit_once('(')
            .map_or(&*frame, |(_, place)| place.trim_end_matches(')'));
        format!(
            ", from {}",
            if frame.width() <= room { &frame } else { place }
        )
    });
    let part = |rank, text: String| (rank, vec![Span::styled(text, style)]);
    let parts = vec![
        (0, vec![Span::styled(claim, style.patch(STRONG))]),
        part(1, rate),
        part(4, holders::of_classes(finding)),
        part(3, holders::place(finding)),
        part(3, holders::outlook(findings, finding)),
        part(2, from.unwrap_or_default()),
    ];
    fitting(parts, width)
}

fn awaits_majors(findings: &Findings) -> bool {
    matches!(findings.reason, Reason::Missing(Missing::Majors { .. }))
}

/// Returns the caveats, the most pressing first.
fn caveats(app: &App, width: u16) -> Vec<Line<'static>> {
    let mut caveats = Vec::new();
    let mut add =
        |style, text: String| caveats.push(Line::styled(format!(" {}", printable(&text)), style));
    if let Some(reason) = &app.playback.shown().end {
        match (app.playback.is_live(), app.program_status) {
            (_, Some(status)) => add(
                BAD,
                format!("Ended: {reason}, with status {status}. Its last words are under Output."),
            ),
            (true, _) => add(BAD, format!("Ended: {reason}. This is its last record.")),
            (false, _) => add(
                FAINT,
                format!("Ended: {reason}. Space plays it from the start."),
            ),
        }
    }
    let Some(heap) = app.heap() else {
        return caveats;
    };
    if app.heap_info().is_some_and(|info| info.has_ended) && app.playback.shown().end.is_none() {
        add(
            NOTE,
            "This process has ended, and this is its last record.".into(),
        );
    }
    if !heap.workers().is_empty() {
        add(NOTE, verdict::workers(heap.workers()));
    }
    if let Some(findings) = &app.findings
        && let Some(rise) = findings.outside_heap
        && !matches!(findings.reason, Reason::OutsideHeap(_))
    {
        add(BAD, format!("▲ {}", verdict::outside_heap(rise)));
    }
    let record = heap.latest();
    if !record.misuse.is_empty() {
        let each: Vec<String> = record
            .misuse
            .iter()
            .map(|misuse| format!("{} ×{}", misuse.what, misuse.count))
            .collect();
        add(NOTE, format!("Probe misuse: {}", each.join(", ")));
    }
    if let Some(what) = record.left_out().filter(|_| record.lacks_classes()) {
        add(NOTE, format!("The table is partial: {what}."));
    } else if record.partial && record.offers(Action::Walk) {
        add(
            PLAIN,
            "Older objects join the table after the first heap walk.".into(),
        );
    } else if record.partial {
        let why = if width >= 100 {
            ", as it follows objects born since the attach"
        } else {
            ""
        };
        let coverage = match heap.explained().map(|share| units::percent(share.min(1.0))) {
            Some(share) => format!("The table explains ~{share} of the heap{why}."),
            None if heap.is_snapshots() => {
                "Counting the live objects would pause for longer than --max-pause.".into()
            }
            None => "Only objects born since the attach are counted.".into(),
        };
        let pause = app.offer(Action::Census).and_then(|offer| offer.pause_ns);
        let census = pause.map(|pause| format!(" C: census, ~{} pause", units::duration(pause)));
        add(PLAIN, coverage + &census.unwrap_or_default());
    }
    for note in &record.notes {
        add(NOTE, note.clone());
    }
    caveats
}

fn draw_tabs(canvas: &mut Canvas, area: Rect, app: &App) {
    Line::styled("─".repeat(area.width.into()), FAINT).render(area, canvas.picture);
    let mut x = area.x + 1;
    for tab in app.tabs() {
        let label = Span::styled(
            format!(" {tab:?} "),
            if tab == app.tab() {
                badge(ACCENT)
            } else {
                ratatui::style::Color::Reset.into()
            },
        );
        let place = Rect {
            x,
            width: label.width() as u16,
            ..area
        }
        .intersection(area);
        x += label.width() as u16;
        label.render(place, canvas.picture);
        canvas.geometry.targets.push((place, Target::Tab(tab)));
    }
    let notes = match app.tab() {
        View::Classes => table_notes(app),
        View::Holders => walk_notes(app),
        _ => Vec::new(),
    };
    if !notes.is_empty() {
        let rest = Rect {
            x,
            width: area.right().saturating_sub(x + 1),
            ..area
        }
        .intersection(area);
        fitting(notes, rest.width)
            .right_aligned()
            .render(rest, canvas.picture);
    }
}

fn note(rank: u8, style: Style, text: String) -> (u8, Vec<Span<'static>>) {
    (rank, vec![Span::styled(format!(" {text} "), style)])
}

fn walk_notes(app: &App) -> Vec<(u8, Vec<Span<'static>>)> {
    let (Some(heap), Some(tree)) = (app.heap(), app.holder_tree()) else {
        return Vec::new();
    };
    let mut notes = Vec::new();
    if !app.filter().is_empty() {
        notes.push(note(
            0,
            ACCENT,
            format!("/{}", printable(app.filter().text())),
        ));
    }
    if let findings @ [first, _, ..] = app.holder_findings() {
        notes.push(note(
            2,
            look(first.verdict).1,
            format!("s: {} findings", findings.len()),
        ));
    }
    let reachable = units::bytes(tree.walk.reachable.bytes);
    notes.push(note(3, FAINT, format!("~{reachable} reachable")));
    let age = heap.latest().time_ns.saturating_sub(tree.walk.time_ns) / 1_000_000_000;
    notes.push(note(
        1,
        FAINT,
        format!("walk {} · {age} s ago", heap.walks.count),
    ));
    notes
}

fn table_notes(app: &App) -> Vec<(u8, Vec<Span<'static>>)> {
    let (Some(heap), Some(total)) = (app.heap(), app.table.as_ref().map(Table::total)) else {
        return Vec::new();
    };
    let filter = &app.query.filter;
    let all = heap.state.classes().len();
    let mut notes = Vec::new();
    notes.extend(
        app.query
            .baseline
            .as_ref()
            .map(|baseline| note(1, ACCENT, format!("base #{}", baseline.collection))),
    );
    if let Some(suspects @ [_, _, ..]) =
        app.findings.as_ref().map(|findings| &findings.suspects[..])
    {
        notes.push(note(
            1,
            suspect_look(&suspects[0]).1,
            format!("s: {} suspects", suspects.len()),
        ));
    }
    if filter.is_empty() {
        notes.push(note(2, FAINT, format!("{all} classes")));
    } else {
        notes.push(note(0, ACCENT, format!("/{}", printable(filter.text()))));
        notes.push(note(
            2,
            FAINT,
            format!("{} of {all}", total.positions().len()),
        ));
    }
    notes
}
