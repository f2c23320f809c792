//! The top of the screen: the target, the heap, the verdict, what to bear in mind, and the tabs.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{Canvas, chart, collections, fitting, headline, line_of, tabs};
use crate::analysis::{HeapHistory, Reason};
use crate::model::{Action, Measure, printable};
use crate::report::verdict::{self};
use crate::report::{moment_number, names, units};
use crate::tui::state::{App, Motion};
use crate::tui::theme::{ACCENT, BAD, COOL, FAINT, GOOD, HEADING, NOTE, PLAIN, STRONG, badge};

const MAX_CAVEATS: usize = 2;

/// Returns the part of `area` that is left.
pub(super) fn draw(canvas: &mut Canvas, area: Rect, app: &App) -> Rect {
    let width = area.width;
    let mut lines = vec![title(app, width)];
    if let Some(heap) = app.heap() {
        lines.extend([vitals(heap, width), headline::line(app, heap, width)]);
    }
    lines.extend(caveats(app, width).into_iter().take(MAX_CAVEATS));
    // On a very low terminal the view matters more.
    lines.truncate((usize::from(area.height) / 3).max(1));
    for (line, place) in lines.iter().zip(area.rows()) {
        line.render(place, canvas.picture);
    }
    tabs::draw(canvas, line_of(area, lines.len()), app);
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
