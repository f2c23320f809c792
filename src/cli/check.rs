//! `heaptop check`

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::answer::{self, Evidence};
use super::input::{self, HeapChoice};
use super::options::Watch;
use super::stream::parse_duration;
use super::{deliver, say};
use crate::analysis::{Findings, History, Reason, Rules, Verdict};
use crate::error::{Error, Result};
use crate::format::{Files, Warning};
use crate::report::gate::{self, LiveLimit, Outcome};
use crate::report::{verdict, why};
use crate::source::{self, Launched, Options};

/// A test runner keeps a few kilobytes for each test.
const TOLERANCE_OF_A_COMMAND: ByteSize = ByteSize::mib(8);
const COMMAND_FAILED: u8 = 3;
/// A runtime can take this long from its last record to its exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rule").required(true).multiple(true))]
#[command(override_usage = "heaptop check <RULE...> [OPTIONS] <FILE... | TARGET | -- COMMAND...>")]
pub(super) struct Args {
    /// A recording or its parts, or other tools' files, or else a pid or the name of one attachable process
    #[arg(
        value_name = "FILE | TARGET",
        required_unless_present = "command",
        conflicts_with = "command"
    )]
    inputs: Vec<PathBuf>,
    /// A program to start, and to watch until it exits
    #[arg(last = true)]
    command: Vec<OsString>,
    /// Fail if anything is leaking at the end, and pass only on evidence that nothing is
    #[arg(long, group = "rule")]
    no_leaks: bool,
    /// Fail if the classes that pass this filter together have more live bytes at the end
    #[arg(long, group = "rule", value_name = "PATTERN=SIZE")]
    max_live: Vec<LiveLimit>,
    /// Fail if a collection paused for longer
    #[arg(long, group = "rule", value_name = "TIME", value_parser = humantime::parse_duration)]
    max_pause: Option<Duration>,
    /// Take growth of at most this size for no leak [default: 8MiB for a command, and else 0]
    #[arg(long, value_name = "SIZE", requires = "no_leaks")]
    tolerance: Option<ByteSize>,
    /// Watch a running target for at most this long
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration, conflicts_with = "command")]
    duration: Duration,
    #[command(flatten)]
    evidence: Evidence,
    #[command(flatten)]
    heap: HeapChoice,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let is_command = !args.command.is_empty();
    let tolerance = args
        .tolerance
        .or(is_command.then_some(TOLERANCE_OF_A_COMMAND));
    let rules = Rules {
        tolerance: tolerance.map_or(0.0, |size| size.0 as f64),
        is_short_run: is_command,
    };
    let target = answer::target_among(&args.inputs);
    args.evidence.check(is_command || target.is_some())?;
    if is_command {
        return run_command(args, rules);
    }
    let Some(target) = target else {
        let (history, warnings) = input::history(&Files::find(&args.inputs)?, rules)?;
        return judge(args, &history, &warnings);
    };
    let attachment = source::find(&target)?.attach(&Watch::default().options())?;
    judge(
        args,
        &answer::watch(
            attachment,
            Some(args.duration),
            rules,
            &args.heap,
            &args.evidence,
        )?,
        &[],
    )
}

/// The command's own failure outranks the rules, which it may have kept from being tested.
fn run_command(args: &Args, rules: Rules) -> Result<ExitCode> {
    let options = Options {
        purpose: source::Purpose::Gate,
        ..Watch::default().options()
    };
    let mut program = Launched::prepared(&args.command, &options, |_| {})?;
    let attached = answer::attach_to(&mut program, &options);
    let history = attached
        .and_then(|attachment| answer::watch(attachment, None, rules, &args.heap, &args.evidence));
    let was_interrupted = history.as_ref().is_ok_and(|history| history.end.is_none());
    let Some(status) =
        program.exit_code_by(Instant::now() + EXIT_TIMEOUT * u32::from(!was_interrupted))
    else {
        say(format_args!(
            "The program goes on as pid {}.",
            program.pid()
        ));
        let why = history?.end.unwrap_or_else(|| "heaptop was stopped".into());
        return Err(Error::new(
            format!("the watch ended before the command did: {why}"),
            "Run it again.",
        ));
    };
    let judged = history.and_then(|history| judge(args, &history, &[]));
    if status == 0 {
        return judged;
    }
    if let Err(error) = judged {
        say(format_args!("heaptop: {error}"));
    }
    deliver(io::stdout(), |out| {
        writeln!(
            out,
            "FAILED: the command itself exited with status {status}"
        )
    })?;
    Ok(COMMAND_FAILED.into())
}

fn judge(args: &Args, history: &History, warnings: &[Warning]) -> Result<ExitCode> {
    let has_limit = !args.max_live.is_empty() || args.max_pause.is_some();
    // The limits are for one heap, which is worth a warning. The verdict is on all heaps.
    let heap = if has_limit {
        args.heap.of(history)?
    } else {
        args.heap.find(history)?
    };
    let mut outcomes = Vec::from_iter(
        args.no_leaks
            .then(|| no_leaks(&args.heap.findings(history, heap))),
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
            let described = |leak| why::finding_lines(findings, leak).join("\n");
            let sentences = Vec::from_iter(leaks.map(described));
            Ok(Outcome {
                passed: false,
                reason: sentences.join("\n"),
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
