//! `heaptop attach`

use std::process::ExitCode;

use super::options::Live;
use crate::error::Result;
use crate::source;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A pid, the name of one attachable process, or the URI of a Dart VM service
    pub target: String,
    #[command(flatten)]
    pub live: Live,
}

pub(super) fn run(Args { target, live }: Args) -> Result<ExitCode> {
    let found = source::find(&target)?;
    live.check()?;
    let attachment = found.attach(&live.watch.options())?;
    let terminal = live.screen.open()?;
    live.show(terminal, attachment, None)
        .map(|_| ExitCode::SUCCESS)
}
