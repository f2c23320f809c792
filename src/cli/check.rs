//! `heaptop check`

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use super::deliver;
use super::input::{self, HeapChoice, Input};
use crate::analysis::{Findings, Reason, Verdict};
use crate::error::{Error, Result};
use crate::report::gate::{self, LiveLimit, Outcome};
use crate::report::{holders, verdict};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rule").required(true).multiple(true))]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// Fail if a class is leaking at the end, and pass only on evidence that nothing is
    #[arg(long, group = "rule")]
    no_leaks: bool,
    /// Fail if the classes that pass this filter together have more live bytes at the end
    #[arg(long, group = "rule", value_name = "PATTERN=SIZE")]
    max_live: Vec<LiveLimit>,
    /// Fail if a collection paused for longer
    #[arg(long, group = "rule", value_name = "TIME", value_parser = humantime::parse_duration)]
    max_pause: Option<Duration>,
    #[command(flatten)]
    heap: HeapChoice,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let (history, warnings) = input::history(&args.input.find()?)?;
    let has_limit = !args.max_live.is_empty() || args.max_pause.is_some();
    // The limits are for one heap, which is worth a warning. The verdict is on all heaps.
    let heap = if has_limit {
        args.heap.of(&history)?
    } else {
        args.heap.find(&history)?
    };
    let mut outcomes = Vec::from_iter(
        args.no_leaks
            .then(|| no_leaks(&args.heap.findings(&history, heap))),
    );
    outcomes.extend(args.max_live.iter().map(|limit| limit.judge(heap)));
    outcomes.extend(args.max_pause.map(|limit| gate::max_pause(heap, limit)));
    if let Some(loss) = warnings.iter().find(|warning| warning.is_loss) {
        let doubt = Error::new(
            format!("no rule can be passed with records missing: {}", loss.text),
            "Check a whole file.",
        );
        let passes = outcomes
            .iter_mut()
            .filter(|outcome| outcome.as_ref().is_ok_and(|judged| judged.passed));
        for outcome in passes {
            *outcome = Err(doubt.clone());
        }
    }

    deliver(io::stdout(), |out| {
        outcomes
            .iter()
            .flatten()
            .try_for_each(|Outcome { passed, reason }| {
                writeln!(out, "{} {reason}", if *passed { "ok:" } else { "FAILED:" })
            })
    })?;
    // A rule that could not be judged outranks one that failed: the gate itself needs mending.
    let outcomes: Vec<Outcome> = outcomes.into_iter().collect::<Result<_>>()?;
    Ok(u8::from(outcomes.iter().any(|outcome| !outcome.passed)).into())
}

fn no_leaks(findings: &Findings) -> Result<Outcome> {
    let reason = verdict::reason(findings);
    match (findings.verdict(), &findings.reason) {
        (Verdict::Steady, _) => Ok(Outcome {
            passed: true,
            reason: format!("no class is leaking: {reason}"),
        }),
        (Verdict::Leaking, Reason::Holder(_)) => {
            let leaks = findings
                .holders
                .iter()
                .filter(|finding| finding.verdict == Verdict::Leaking);
            let sentences = Vec::from_iter(leaks.map(|leak| holders::sentence(findings, leak)));
            Ok(Outcome {
                passed: false,
                reason: sentences.join("; "),
            })
        }
        (Verdict::Leaking, Reason::Suspect(_)) => {
            let leaks = findings
                .suspects
                .iter()
                .filter(|suspect| suspect.verdict == Verdict::Leaking);
            let sentences = Vec::from_iter(leaks.map(|leak| verdict::sentence(findings, leak)));
            Ok(Outcome {
                passed: false,
                reason: sentences.join("; "),
            })
        }
        (Verdict::Leaking, _) => Ok(Outcome {
            passed: false,
            reason,
        }),
        (Verdict::Growing | Verdict::Unknown, _) => Err(Error::new(
            format!("cannot tell whether it leaks: {reason}"),
            verdict::remedy(findings),
        )),
    }
}
