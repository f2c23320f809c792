//! `heaptop replay`

use std::path::PathBuf;
use std::process::ExitCode;

use super::options::Screen;
use crate::error::Result;
use crate::source::Files;
use crate::tui::Session;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A recording, or its parts in order; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    screen: Screen,
}

pub(super) fn run(Args { files, screen }: Args) -> Result<ExitCode> {
    let source = Box::new(Files::open(&files)?);
    let terminal = screen.open()?;
    screen.show(terminal, Session { source, remote: None, recorder: None, program: None })?;
    Ok(ExitCode::SUCCESS)
}
