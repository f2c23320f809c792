//! `heaptop` with no target.

use std::process::ExitCode;

use super::demo;
use super::options::Live;
use crate::demo::Workload;
use crate::error::Result;
use crate::source;
use crate::tui::{self, Pick};

pub(super) fn run(live: Live) -> Result<ExitCode> {
    live.check()?;
    let mut terminal = live.screen.open()?;
    let options = live.watch.options();
    let opened = tui::pick(&mut terminal, |pick| match pick {
        Pick::Process(pid) => Ok((source::find_process(pid)?.attach(&options)?, None)),
        Pick::Demo => demo::start(Workload::Leak, &options)
            .map(|(attachment, child)| (attachment, Some(child))),
    })?;
    if let Some((attachment, _demo)) = opened {
        live.show(terminal, attachment, None)?;
    }
    Ok(ExitCode::SUCCESS)
}
