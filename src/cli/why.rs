//! `heaptop why`

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use super::answer::{self, Evidence};
use super::input::{self, HeapChoice};
use super::options::Watch;
use super::stream::parse_duration;
use super::{deliver, say};
use crate::analysis::{History, Rules};
use crate::error::Result;
use crate::format::Files;
use crate::model::TICK;
use crate::report::summary::Summary;
use crate::report::why;
use crate::source::{self, Attachment, Launched};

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
    #[command(flatten)]
    evidence: Evidence,
    #[command(flatten)]
    heap: HeapChoice,
    #[command(flatten)]
    watch: Watch,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let target = answer::target_among(&args.inputs);
    args.evidence
        .check(target.is_some() || args.inputs.is_empty())?;
    let history = match target {
        Some(target) => watch(source::find(&target)?.attach(&args.watch.options())?, args)?,
        None if args.inputs.is_empty() => watch_program(args)?,
        None => input::history(&Files::find(&args.inputs)?, Rules::default())?.0,
    };
    let (heap, findings) = args.heap.leading(&history)?;
    let target = history.description.of_heap(heap.latest().heap);
    deliver(io::stdout(), |out| {
        if args.json {
            Summary::of(&target, heap, findings).write_json(out)
        } else {
            why::write_text(out, &target, heap, &findings)
        }
    })
}

fn watch(attachment: Attachment, args: &Args) -> Result<History> {
    answer::watch(
        attachment,
        Some(args.duration),
        Rules::default(),
        &args.heap,
        &args.evidence,
    )
}

fn watch_program(args: &Args) -> Result<History> {
    let options = args.watch.options();
    let mut program = Launched::prepared(&args.command, &options, |command| {
        command.stdout(io::stderr());
    })?;
    let history =
        answer::attach_to(&mut program, &options).and_then(|attachment| watch(attachment, args));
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
