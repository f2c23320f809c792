//! `heaptop diff`

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use super::deliver;
use super::input::{self, HeapChoice, warn};
use crate::analysis::{Difference, Filter, Rules};
use crate::error::{Error, Result};
use crate::format::Files;
use crate::model::Measure;
use crate::report::difference;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The earlier file
    a: PathBuf,
    /// The later one; each is taken at its end
    b: PathBuf,
    /// Compare only these classes: text, a|b, !name, /regex/ or a comparison such as live>1MiB
    #[arg(long)]
    filter: Option<Filter>,
    /// List every class that changed
    #[arg(long)]
    all: bool,
    /// Write one JSON object, with every class
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    heap: HeapChoice,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let read = |path: &PathBuf| {
        input::history(&Files::find(std::slice::from_ref(path))?, Rules::default())
    };
    let (a, _) = read(&args.a)?;
    let (b, _) = read(&args.b)?;
    let heaps = [args.heap.of(&a)?, args.heap.of(&b)?];
    for (heap, path) in heaps.iter().zip([args.a.display(), args.b.display()]) {
        if !heap.latest().accuracy.has(Measure::Live) {
            return Err(Error::new(
                format!("{path} has no live bytes"),
                "Record until the program has collected.",
            ));
        }
        if let Some(what) = heap.latest().left_out() {
            warn(&format!("in {path}, {what}"));
        }
    }
    let filter = args.filter.unwrap_or_default();
    let difference = Difference::of(heaps, &filter);
    if difference.classes.is_empty() && !filter.is_empty() {
        return Err(filter.matches_nothing());
    }
    deliver(io::stdout(), |out| {
        if args.json {
            difference::write_json(out, &difference)
        } else {
            difference::write_text(out, &difference, args.all)
        }
    })
}
