//! `heaptop report`

use std::io;
use std::process::ExitCode;

use super::deliver;
use super::input::{self, HeapChoice, Input};
use crate::analysis::Rules;
use crate::error::Result;
use crate::report::summary::Summary;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// Write one JSON object, with every class
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    heap: HeapChoice,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let (history, _) = input::history(&args.input.find()?, Rules::default())?;
    let heap = args.heap.of(&history)?;
    let target = history.description.of_heap(heap.latest().heap);
    let summary = Summary::of(&target, heap, args.heap.findings(&history, heap));
    deliver(io::stdout(), |out| {
        if args.json {
            summary.write_json(out)
        } else {
            summary.write_text(out)
        }
    })
}
