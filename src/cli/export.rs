//! `heaptop export`

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::{deliver, say};
use crate::error::{Error, Result};
use crate::format::{Destination, Recording};
use crate::report::jsonl;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One whole record on each line, as JSON
    Jsonl,
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// Recordings, in order; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The format to write
    #[arg(long, value_enum)]
    format: Format,
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Overwrite the file if it exists
    #[arg(long)]
    force: bool,
    /// Export only this heap, of several
    #[arg(long, value_name = "NAME")]
    heap: Option<String>,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let mut recordings: Vec<Recording> =
        args.files.iter().map(Recording::open).collect::<Result<_>>()?;
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    if identity(&args.output)
        .is_some_and(|output| args.files.iter().any(|it| identity(it) == Some(output)))
    {
        return Err(Error::new(
            "the output would overwrite a recording that is being read",
            "Choose another name.",
        ));
    }
    let out = Destination { path: args.output.clone(), overwrite: args.force }.create()?;
    let status = deliver(out, |out| {
        for recording in &mut recordings {
            while let Some(record) = recording.next() {
                let target = recording.description();
                if args.heap.is_none()
                    || target.choose_heap(args.heap.as_deref()) == Ok(record.heap)
                {
                    match args.format {
                        Format::Jsonl => jsonl::write(&mut *out, target, &record)?,
                    }
                }
            }
        }
        Ok(())
    })?;
    for recording in &recordings {
        recording.warnings().for_each(|warning| say(format_args!("heaptop: warning: {warning}")));
        args.heap
            .as_deref()
            .map(|name| recording.description().choose_heap(Some(name)))
            .transpose()?;
    }
    Ok(status)
}
