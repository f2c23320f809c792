//! `heaptop ps`

use std::io;
use std::process::ExitCode;

use super::{deliver, say};
use crate::error::Result;
use crate::report::processes;
use crate::source;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Write a JSON array
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let candidates = source::candidates();
    if args.json {
        return deliver(io::stdout(), |out| processes::write_json(out, &candidates));
    }
    if candidates.is_empty() {
        say("No attachable process. Those of other users show under sudo; or try `heaptop demo`.");
        return Ok(ExitCode::SUCCESS);
    }
    deliver(io::stdout(), |out| processes::write_text(out, &candidates))
}
