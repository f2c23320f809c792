//! `heaptop replay`

use std::process::ExitCode;

use super::input::{self, Input, warn};
use super::options::Screen;
use crate::archive::Archive;
use crate::error::Result;
use crate::format::Files;
use crate::source;
use crate::tui::Session;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    screen: Screen,
}

pub(super) fn run(Args { input, screen }: Args) -> Result<ExitCode> {
    let files = input.find()?;
    let (archive, source) = match files.size {
        Some(_) => (load(&files)?, None),
        None => (Archive::for_a_pipe(), Some(source::piped(files)?)),
    };
    let terminal = screen.open()?;
    screen.show(
        terminal,
        Session {
            archive,
            source,
            remote: None,
            recorder: None,
            program: None,
        },
    )?;
    Ok(ExitCode::SUCCESS)
}

fn load(files: &Files) -> Result<Archive> {
    let (mut archive, warnings) = match files.index()? {
        Some((store, warnings)) => {
            for warning in &warnings {
                warn(&warning.text);
            }
            (Archive::of(store), warnings)
        }
        None => {
            let mut archive = Archive::unbounded();
            let warnings = input::read_one_watch(files, |message| archive.push(message))?;
            (archive, warnings)
        }
    };
    archive.push(&source::last_word(
        warnings.into_iter().next_back().map(|warning| warning.text),
        archive.present.end.clone(),
    ));
    Ok(archive)
}
