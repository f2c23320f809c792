//! `heaptop report`

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use super::{deliver, say};
use crate::analysis::History;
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
    let (mut files, mut history) = (Files::open(&args.files)?, History::default());
    while history.end.is_none() {
        history.apply(&files.next());
    }
    files.warnings().iter().for_each(|warning| say(format_args!("heaptop: warning: {warning}")));
    let heap = history.heap(history.description.choose_heap(args.heap.as_deref())?);
    let heap = heap.ok_or_else(|| {
        Error::new("the recording ends before the heap's first record", "Record for longer.")
    })?;
    let summary = Summary::of(&history.description, heap);
    deliver(
        io::stdout(),
        |out| if args.json { summary.write_json(out) } else { summary.write_text(out) },
    )
}
