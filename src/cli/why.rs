//! `heaptop why`

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::input::{self, HeapChoice};
use super::options::{Keeping, Watch};
use super::stream::{Stream, parse_duration, stop_on_signals};
use super::{deliver, say};
use crate::analysis::{Findings, History, Reason, Verdict};
use crate::error::{Error, Result};
use crate::format::{Destination, Encoder, Files, Recorder};
use crate::model::{Action, Message, TICK};
use crate::report::summary::Summary;
use crate::report::{verdict, why};
use crate::source::{self, Attachment, Launched};

/// A slow leak needs this long to show, so `steady` ends the watch no sooner.
const MIN_STEADY_TIME: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
#[command(override_usage = "heaptop why [OPTIONS] <TARGET | FILE... | -- COMMAND...>")]
pub(super) struct Args {
    /// A pid or the name of one attachable process, or else recordings or other tools' files
    #[arg(
        value_name = "TARGET | FILE",
        required_unless_present = "command",
        conflicts_with = "command"
    )]
    inputs: Vec<PathBuf>,
    /// A program to start and watch
    #[arg(last = true)]
    command: Vec<OsString>,
    /// Watch for at most this long
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    duration: Duration,
    /// Write one JSON object, as `heaptop report --json` does
    #[arg(long)]
    json: bool,
    /// Keep the evidence in this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    keeping: Keeping,
    #[command(flatten)]
    heap: HeapChoice,
    #[command(flatten)]
    watch: Watch,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let destination = args.record.clone().map(|path| Destination {
        path,
        overwrite: args.keeping.force,
    });
    if let Some(destination) = &destination {
        if destination.is_stdout() {
            let cause = "--record cannot share standard output with the answer";
            return Err(Error::new(cause, "Name a file."));
        }
        Recorder::check(destination, args.keeping.max_size)?;
    }
    let history = match &args.inputs[..] {
        [] => watch_program(args, destination)?,
        [target] if is_target(target) => {
            let attachment =
                source::find(&target.to_string_lossy())?.attach(&args.watch.options())?;
            watch(attachment, args, destination)?
        }
        _ if destination.is_some() => {
            let cause = "--record is for a running target, and files were given";
            return Err(Error::new(cause, "Leave out --record."));
        }
        files => input::history(&Files::find(files)?)?.0,
    };
    let heap = args.heap.find(&history)?;
    let findings = args.heap.findings(&history, heap);
    deliver(io::stdout(), |out| {
        if args.json {
            Summary::of(&history.description, heap, findings).write_json(out)
        } else {
            why::write_text(out, &history.description, heap, &findings)
        }
    })
}

/// A word is a file if there is one of that name, or if it looks like a path.
fn is_target(word: &Path) -> bool {
    let text = word.to_string_lossy();
    let looks_like_file = text == "-" || text.ends_with(".heaptop") || text.contains('/');
    let is_file = word.metadata().is_ok_and(|found| !found.is_dir());
    text.contains("://") || !(looks_like_file || is_file)
}

fn watch_program(args: &Args, destination: Option<Destination>) -> Result<History> {
    let options = args.watch.options();
    let stop = stop_on_signals()?;
    let mut program = Launched::prepared(&args.command, &options, |command| {
        command.stdout(io::stderr());
    })?;
    let attached = program.attach(&options, || stop.load(Ordering::Relaxed));
    let history = attached.and_then(|attached| {
        let interrupted = || {
            Error::new(
                "heaptop was stopped before it had attached",
                "Run it again.",
            )
        };
        watch(attached.ok_or_else(interrupted)?, args, destination)
    });
    let has_ended = history.as_ref().is_ok_and(|history| history.end.is_some());
    if program
        .exit_code_by(Instant::now() + TICK * u32::from(has_ended))
        .is_none()
    {
        say(format_args!(
            "The program goes on as pid {}.",
            program.pid()
        ));
    }
    history
}

/// Watches until there is an answer that more time would not improve.
fn watch(attachment: Attachment, args: &Args, destination: Option<Destination>) -> Result<History> {
    let create = |destination| Recorder::create(&destination, args.keeping.max_size);
    let mut recorder = destination.map(create).transpose()?;
    let mut encoder = Encoder::default();
    let style = ProgressStyle::with_template("{bar:20} {pos}/{len} s  {wide_msg}");
    let bar = ProgressBar::new(args.duration.as_secs())
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear);
    let mut history = History::default();
    let mut judge_at = Instant::now();
    for message in Stream::open(attachment, Some(args.duration))? {
        if let Some(recorder) = &mut recorder {
            recorder.write(&mut encoder, &message)?;
        }
        history.apply(&message);
        let has_walk = match &message {
            Message::End(_) => break,
            Message::Record(record) => record.walk.is_some(),
            Message::Description(_) => false,
        };
        if let Ok(heap) = args.heap.find(&history)
            && (has_walk || judge_at <= Instant::now())
        {
            let findings = args.heap.findings(&history, heap);
            if is_final(
                &findings,
                heap.latest().offers(Action::StopSites),
                bar.elapsed(),
            ) {
                break;
            }
            bar.set_position(bar.elapsed().as_secs());
            bar.set_message(verdict::reason(&findings));
            judge_at = Instant::now() + TICK / 2;
        }
    }
    Ok(history)
}

fn is_final(findings: &Findings, takes_stacks: bool, watched: Duration) -> bool {
    let has_line = match &findings.reason {
        Reason::Holder(finding) => finding.site.is_some(),
        Reason::Suspect(suspect) => suspect.site.is_some(),
        _ => true,
    };
    match findings.verdict() {
        Verdict::Leaking => has_line || !takes_stacks,
        Verdict::Steady => watched >= MIN_STEADY_TIME,
        Verdict::Unknown | Verdict::Growing => false,
    }
}
