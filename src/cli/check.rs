//! `heaptop check`

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use super::deliver;
use super::input::{self, HeapChoice, Input};
use crate::analysis::gate::{self, LiveLimit, Outcome};
use crate::error::{Error, Result};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rule").required(true).multiple(true))]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// Fail if a class is leaking at the end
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
    let heap = args.heap.of(&history)?;
    let mut outcomes = Vec::from_iter(args.no_leaks.then(|| gate::no_leaks(heap)));
    outcomes.extend(args.max_live.iter().map(|limit| limit.judge(heap)));
    outcomes.extend(args.max_pause.map(|limit| gate::max_pause(heap, limit)));
    if let Some(loss) = warnings.iter().find(|warning| warning.is_loss) {
        let doubt = Error::new(
            format!("no rule can be passed with records missing: {}", loss.text),
            "Check a whole file.",
        );
        let passes =
            outcomes.iter_mut().filter(|outcome| outcome.as_ref().is_ok_and(|it| it.passed));
        passes.for_each(|outcome| *outcome = Err(doubt.clone()));
    }

    deliver(io::stdout(), |out| {
        outcomes.iter().flatten().try_for_each(|Outcome { passed, reason }| {
            writeln!(out, "{} {reason}", if *passed { "ok:" } else { "FAILED:" })
        })
    })?;
    // A rule that could not be judged outranks one that failed: the gate itself needs mending.
    let outcomes: Vec<Outcome> = outcomes.into_iter().collect::<Result<_>>()?;
    Ok(u8::from(outcomes.iter().any(|outcome| !outcome.passed)).into())
}
