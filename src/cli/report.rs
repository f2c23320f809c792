//! `heaptop report`

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use super::{deliver, say};
use crate::analysis::{HeapHistory, History};
use crate::error::{Error, Result};
use crate::report::summary::Summary;
use crate::source::{Files, Source};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A recording, or its parts in order; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Write one JSON object, with every class
    #[arg(long)]
    json: bool,
    /// Report on this heap, of several
    #[arg(long, value_name = "NAME")]
    heap: Option<String>,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let history = read(&args.files)?;
    let summary = Summary::of(&history.description, heap_of(&history, args.heap.as_deref())?);
    deliver(
        io::stdout(),
        |out| if args.json { summary.write_json(out) } else { summary.write_text(out) },
    )
}

/// Reads `files` to their end, and says what was wrong with them.
pub(super) fn read(files: &[PathBuf]) -> Result<History> {
    let (mut files, mut history) = (Files::open(files)?, History::default());
    while history.end.is_none() {
        history.apply(&files.next());
    }
    files.warnings().iter().for_each(|warning| say(format_args!("heaptop: warning: {warning}")));
    Ok(history)
}

pub(super) fn heap_of<'a>(history: &'a History, name: Option<&str>) -> Result<&'a HeapHistory> {
    let heap = history.heap(history.description.choose_heap(name)?);
    heap.ok_or_else(|| {
        Error::new("the recording ends before the heap's first record", "Record for longer.")
    })
}
