//! The options that several commands share.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

use super::say;
use crate::analysis::{Column, Filter, Sort};
use crate::archive::Archive;
use crate::error::{Error, Result};
use crate::format::{Destination, Recorder};
use crate::source::{self, Attachment, Launched};
use crate::tui::{self, Ending, Session, Settings, Terminal, Theme};

#[derive(clap::Parser)]
#[command(next_help_heading = "Watching")]
pub(super) struct Watch {
    /// Count the objects older than the attach at once, however long that stops the program
    #[arg(long)]
    census: bool,
    /// Take the stacks of sampled allocations, to show the lines that objects come from (the default)
    #[arg(long, overrides_with = "no_sites")]
    sites: bool,
    /// Take no stacks
    #[arg(long, overrides_with = "sites")]
    no_sites: bool,
    /// Take the first frame that matches this regular expression as the program's own line
    #[arg(long, value_name = "PATTERN")]
    own: Option<regex::Regex>,
    /// Keep whole stacks for flame graphs, and not only four callers of the program's own line
    #[arg(long)]
    whole_stacks: bool,
    /// Do not walk the heap, which finds its holders
    #[arg(long)]
    no_walk: bool,
    /// Leave out the processes under the target, such as its workers
    #[arg(long)]
    no_workers: bool,
    /// Count every object in place of sampling, which slows the program (CPython)
    #[arg(long)]
    exact: bool,
    /// The longest that heaptop may stop the program unasked
    #[arg(long, value_name = "TIME", default_value = "200ms", value_parser = humantime::parse_duration)]
    max_pause: Duration,
}

impl Default for Watch {
    fn default() -> Self {
        clap::Parser::parse_from(["heaptop"])
    }
}

impl Watch {
    pub(super) fn options(&self) -> source::Options {
        source::Options {
            max_pause: self.max_pause,
            census: self.census,
            sites: self.sites || !self.no_sites,
            walk: !self.no_walk,
            exact: self.exact,
            own: self.own.clone(),
            whole_stacks: self.whole_stacks,
            workers: !self.no_workers,
            purpose: source::Purpose::Inquiry,
        }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Screen")]
pub(super) struct Screen {
    /// Show only these classes: text, a|b, !name, /regex/ or a comparison such as live>1MiB
    #[arg(long)]
    filter: Option<Filter>,
    /// Sort by this column, such as live, change or rate; a minus before it inverts the order
    #[arg(long, value_name = "COLUMN", value_parser = parse_sort, allow_hyphen_values = true)]
    sort: Option<Sort>,
    /// Show this heap, of several
    #[arg(long, value_name = "NAME")]
    heap: Option<String>,
    /// Draw with ASCII characters only
    #[arg(long)]
    ascii: bool,
    /// Leave the mouse to the terminal
    #[arg(long)]
    no_mouse: bool,
}

fn parse_sort(text: &str) -> Result<Sort, String> {
    Ok(Sort {
        column: Column::named(text.trim_start_matches('-'))?,
        inverted: text.starts_with('-'),
    })
}

impl Screen {
    pub(super) fn open(&self) -> Result<Terminal> {
        let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Terminal::open(
            Theme {
                colour,
                ascii: self.ascii,
            },
            !self.no_mouse,
        )
    }

    /// Runs the screen, and then says what it left to be said.
    pub(super) fn show(self, terminal: Terminal, session: Session) -> Result<Ending> {
        let filter = self.filter.unwrap_or_default();
        let sort = self.sort.unwrap_or_default();
        let ending = tui::watch(
            terminal,
            session,
            Settings {
                filter,
                sort,
                heap: self.heap,
            },
        )?;
        ending.notes.iter().for_each(say);
        Ok(ending)
    }
}

#[derive(clap::Args)]
pub(super) struct Keeping {
    /// Overwrite the recording if it exists
    #[arg(long)]
    pub force: bool,
    /// Keep the recording under this size by dropping its oldest part
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub max_size: Option<u64>,
}

pub(super) fn parse_size(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>() {
        Ok(ByteSize(bytes @ 4000..)) => Ok(bytes),
        _ => Err("give a size of at least 4kB, such as 100MiB".into()),
    }
}

/// For the commands that show a running target.
#[derive(clap::Args)]
pub(super) struct Live {
    /// Record to this file while watching
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    #[command(flatten)]
    keeping: Keeping,
    #[command(flatten)]
    pub watch: Watch,
    #[command(flatten)]
    pub screen: Screen,
}

impl Live {
    fn destination(&self) -> Option<Destination> {
        self.record.clone().map(|path| Destination {
            path,
            overwrite: self.keeping.force,
        })
    }

    /// Reports every problem that can be found before a target is touched.
    pub(super) fn check(&self) -> Result<()> {
        Terminal::check()?;
        match self.destination() {
            Some(destination) if destination.is_stdout() => Err(Error::new(
                "--record cannot share standard output with the screen",
                "Name a file, or use `heaptop record -o -`.",
            )),
            Some(destination) => Recorder::check(&destination, self.keeping.max_size),
            None if self.keeping.max_size.is_some() => Err(Error::new(
                "--max-size has no recording to bound",
                "Add --record FILE.",
            )),
            None => Ok(()),
        }
    }

    pub(super) fn show(
        self,
        terminal: Terminal,
        Attachment { source, remote }: Attachment,
        program: Option<(&mut Launched, File)>,
    ) -> Result<Ending> {
        let recorder = self
            .destination()
            .map(|destination| Recorder::create(&destination, self.keeping.max_size))
            .transpose()?;
        let archive = Archive::live();
        let source = Some(source);
        let remote = Some(remote);
        self.screen.show(
            terminal,
            Session {
                archive,
                source,
                remote,
                recorder,
                program,
            },
        )
    }
}
