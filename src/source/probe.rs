//! Programs that were built with the probe, such as the built-in runtime.

use super::{Attachment, Identity, Options, Process, Runtime, live};
use crate::error::{Explain, Result};

pub(super) struct Instrumented;

impl Runtime for Instrumented {
    fn recognise(&self, process: &Process) -> Option<Identity> {
        process.socket()?;
        Some(Identity::new(
            process.command.clone(),
            "heaptop probe".into(),
        ))
    }

    fn attach(&self, process: Process, _: &Options) -> Result<Attachment> {
        let connection = live::connect(&process).explain(
            format_args!("cannot connect to process {}", process.pid),
            "Run heaptop as its user or as root, and try again.",
        )?;
        Ok(live::attachment(process, connection))
    }
}
