//! The line of the header that gives the verdict.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::fitting;
use crate::analysis::{
    Finding, Findings, HeapHistory, Missing, Reason, Suspect, Verdict, split_package,
};
use crate::model::printable;
use crate::report::verdict::{self, TOGETHER};
use crate::report::{holders, names};
use crate::tui::state::App;
use crate::tui::theme::{BAD, FAINT, GOOD, NOTE, STRONG};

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

pub(super) fn line(app: &App, heap: &HeapHistory, width: u16) -> Line<'static> {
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
