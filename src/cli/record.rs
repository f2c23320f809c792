//! `heaptop record`

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::options::{Keeping, Watch};
use super::say;
use super::stream::{Stream, parse_duration, stop_on_signals};
use crate::error::{Error, Result};
use crate::format::{Destination, Encoder, Recorder};
use crate::model::{Message, printable};
use crate::report::units;
use crate::source::{self, Attachment, Launched};

#[derive(clap::Args)]
#[command(override_usage = "heaptop record [OPTIONS] -o <FILE> <TARGET | -- COMMAND...>")]
pub(super) struct Args {
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    keeping: Keeping,
    /// Stop after this long; otherwise at a signal, or when the target exits
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// A pid, the name of one attachable process, or the URI of a Dart VM service
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    target: Option<String>,
    /// A program to start and record
    #[arg(last = true)]
    command: Vec<OsString>,
    /// Record only this heap, of several
    #[arg(long, value_name = "NAME")]
    heap: Option<String>,
    #[command(flatten)]
    watch: Watch,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let destination = Destination {
        path: args.output.clone(),
        overwrite: args.keeping.force,
    };
    if destination.is_stdout() && io::stdout().is_terminal() {
        return Err(Error::new(
            "a recording is not for a terminal",
            "Pipe it, or name a file with -o.",
        ));
    }
    Recorder::check(&destination, args.keeping.max_size)?;
    let options = args.watch.options();
    if let Some(target) = &args.target {
        let attachment = source::find(target)?.attach(&options)?;
        return record(attachment, &destination, args).map(|_| ExitCode::SUCCESS);
    }

    let stop = stop_on_signals()?;
    let mut program = Launched::prepared(&args.command, &options, |command| {
        if destination.is_stdout() {
            command.stdout(io::stderr());
        }
    })?;
    let attached = program.attach(&options, || stop.load(Ordering::Relaxed));
    let ended = match attached.and_then(|attached| {
        attached
            .map(|attachment| record(attachment, &destination, args))
            .transpose()
    }) {
        Ok(ended) => ended == Some(true),
        Err(error) if program.exit_status().is_some() => {
            say(format_args!("heaptop: {error}"));
            true
        }
        Err(error) => {
            say(format_args!(
                "The program goes on as pid {}.",
                program.pid()
            ));
            return Err(error);
        }
    };
    // After its runtime has gone, a wrapper script may have work left.
    loop {
        if let Some(code) = program.exit_code_by(Instant::now() + Duration::from_millis(200)) {
            return Ok(code.into());
        }
        if !ended || stop.load(Ordering::Relaxed) {
            say(format_args!(
                "The program goes on as pid {}.",
                program.pid()
            ));
            return Ok(ExitCode::SUCCESS);
        }
    }
}

/// Returns whether it was the target that ended the recording.
fn record(attachment: Attachment, destination: &Destination, args: &Args) -> Result<bool> {
    let stream = Stream::open(attachment, args.duration)?;
    let mut recorder = Recorder::create(destination, args.keeping.max_size)?;
    let mut collections = 0;
    let mut dropped = 0;
    let mut end = None;
    let mut only_heap = None;
    let mut encoder = Encoder::default();
    let mut noted = BTreeSet::new();
    for mut message in stream {
        match &mut message {
            Message::Description(target) if args.heap.is_some() => {
                only_heap = Some(target.choose_heap(args.heap.as_deref()));
                Arc::make_mut(target)
                    .heaps
                    .retain(|heap| Some(&heap.name) == args.heap.as_ref());
            }
            Message::Description(_) => {}
            Message::Record(record)
                if only_heap
                    .as_ref()
                    .is_some_and(|chosen| chosen != &Ok(record.heap)) =>
            {
                continue;
            }
            Message::Record(record) => {
                collections += u64::from(record.kind.is_collection());
                dropped = record.dropped;
                // A note's numbers change from record to record.
                let is_new = |note: &&String| noted.insert(note.replace(char::is_numeric, ""));
                for note in record.notes.iter().filter(is_new) {
                    say(printable(note));
                }
            }
            Message::End(reason) => end = Some(printable(reason).into_owned()),
        }
        match recorder.write(&mut encoder, &message) {
            Err(error) if error.is_unread() => return Ok(false),
            written => written?,
        }
        if end.is_some() {
            break;
        }
    }
    only_heap.transpose()?;

    let size = units::bytes(recorder.bytes());
    let path = recorder.path().display();
    let dropped = if dropped > 0 {
        format!(", {dropped} records dropped")
    } else {
        String::new()
    };
    let why = end
        .as_ref()
        .map(|reason| format!("; {reason}"))
        .unwrap_or_default();
    say(format_args!(
        "Recorded {collections} collections ({size}{dropped}) to {path}{why}"
    ));
    Ok(end.is_some())
}
