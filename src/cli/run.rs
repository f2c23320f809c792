//! `heaptop run`

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::options::Live;
use super::{say, stream};
use crate::error::{Explain, Result};
use crate::source::Launched;

/// heaptop waits this long for a program that it has asked to stop.
const STOPPING: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    live: Live,
}

pub(super) fn run(
    Args {
        command: words,
        live,
    }: Args,
) -> Result<ExitCode> {
    live.check()?;
    let stop = stream::stop_on_signals()?;
    let (writers, output, path) = output_file().explain(
        "cannot make a file for the program's output",
        "Check TMPDIR.",
    )?;
    let started = Launched::prepared(&words, &live.watch.options(), |command| {
        // In a group of its own it gets neither Ctrl-C nor the hangup of our terminal.
        command
            .stdin(Stdio::null())
            .stdout(writers.0)
            .stderr(writers.1)
            .process_group(0);
    });
    let mut program = started.inspect_err(|_| drop(std::fs::remove_file(&path)))?;
    say(format_args!(
        "Started pid {}. Its output is in {}",
        program.pid(),
        path.display()
    ));

    let attached = program.attach(&live.watch.options(), || stop.load(Ordering::Relaxed));
    let stop_program = attached.and_then(|attachment| match attachment {
        Some(attachment) => {
            let terminal = live.screen.open()?;
            Ok(live
                .show(terminal, attachment, Some((&mut program, output)))?
                .stop_program)
        }
        None => Ok(false),
    });
    if let Some(code) = program.exit_code_by(Instant::now()) {
        if let Some(error) = stop_program.err() {
            say(format_args!("heaptop: {error}"));
        }
        return Ok(code.into());
    }
    if stop_program == Ok(true) {
        program.terminate();
        program.exit_code_by(Instant::now() + STOPPING);
    }
    if program.exit_status().is_none() {
        say(format_args!(
            "The program goes on as pid {}.",
            program.pid()
        ));
    }
    stop_program.map(|_| ExitCode::SUCCESS)
}

/// Creates a file, and returns two handles for writing, one for reading, and its path.
fn output_file() -> io::Result<((File, File), File, PathBuf)> {
    let file = tempfile::Builder::new()
        .prefix("heaptop-output-")
        .suffix(".log")
        .append(true)
        .tempfile()?;
    let reader = file.reopen()?;
    let (writer, path) = file.keep()?;
    Ok(((writer.try_clone()?, writer), reader, path))
}
