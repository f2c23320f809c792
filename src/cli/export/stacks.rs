//! Exports what the stacks have allocated, in a whole recording or in a span of it.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use super::{Args, Format};
use crate::analysis::{SiteFigures, between};
use crate::cli::input::{read_one_watch, warn};
use crate::cli::written;
use crate::error::{Error, Result};
use crate::format::{Destination, Files};
use crate::model::{Description, Message, Profile, ProfileRow};
use crate::report::{collapsed, pprof, units};

#[derive(clap::Args)]
#[command(next_help_heading = "For pprof and collapsed")]
pub(super) struct Options {
    /// Begin this long after the start of the recording
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    from: Option<Duration>,
    /// End this long after the start of the recording
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    to: Option<Duration>,
    /// The bytes that collapsed counts [default: allocated]
    #[arg(long, value_enum)]
    measure: Option<Measure>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Measure {
    Allocated,
    Live,
    Promoted,
    DiedOld,
}

/// Holds the last profiles of one heap before the start of the span and before its end, with their times.
#[derive(Default)]
struct Ends {
    start: Option<(u64, Arc<Profile>)>,
    end: Option<(u64, Arc<Profile>)>,
}

impl Options {
    pub(super) fn check(&self, format: Format) -> Result<()> {
        if self.measure.is_some() && format != Format::Collapsed {
            return Err(Error::new(
                "--measure is only for --format collapsed",
                "Leave it out: a pprof file has all measures.",
            ));
        }
        if self.from.or(self.to).is_some() && !format.is_of_stacks() {
            return Err(Error::new(
                "--from and --to are only for --format pprof and collapsed",
                "Leave them out.",
            ));
        }
        if self.from.zip(self.to).is_some_and(|(from, to)| from >= to) {
            return Err(Error::new(
                "--to is not after --from",
                "Give both as times since the start of the recording.",
            ));
        }
        Ok(())
    }

    fn bytes(&self, row: &ProfileRow) -> u64 {
        match self.measure.unwrap_or(Measure::Allocated) {
            Measure::Allocated => row.allocated.bytes,
            Measure::Live => row.site.live.bytes,
            Measure::Promoted => row.promoted.bytes,
            Measure::DiedOld => row.died_old.bytes,
        }
    }
}

/// Unless a heap was chosen, the stacks of all heaps count together.
fn read_ends(args: &Args, files: &Files) -> Result<Vec<Ends>> {
    let Options { from, to, .. } = args.stacks;
    let mut heaps: BTreeMap<u32, Ends> = BTreeMap::new();
    let mut description = Arc::<Description>::default();
    let mut start_ns = None;
    let mut length = Duration::ZERO;
    let mut has_profile = false;
    read_one_watch(files, |message| match message {
        Message::Description(latest) => description = latest.clone(),
        Message::Record(record) => {
            length = Duration::from_nanos(
                record
                    .time_ns
                    .saturating_sub(*start_ns.get_or_insert(record.time_ns)),
            );
            has_profile |= record.profile.is_some();
            if let Some(profile) = record
                .profile
                .clone()
                .filter(|_| to.is_none_or(|to| length <= to))
            {
                let ends = heaps.entry(record.heap).or_default();
                let is_before = from.is_some_and(|from| length <= from);
                *if is_before {
                    &mut ends.start
                } else {
                    &mut ends.end
                } = Some((record.time_ns, profile));
            }
        }
        Message::End(_) => {}
    })?;
    if let Some(name) = &args.heap.name {
        let chosen = description.choose_heap(Some(name))?;
        heaps.retain(|&heap, _| heap == chosen);
    }
    heaps.retain(|_, ends| ends.end.is_some());
    if !has_profile {
        return Err(Error::new(
            "the recording has no stacks",
            "Record a JVM, a Python or a Node for a few seconds, without --no-sites.",
        ));
    }
    if heaps.is_empty() {
        return Err(Error::new(
            "no stacks were recorded in that span or heap",
            format!(
                "The recording lasts {}, and has stacks at least every 10 s.",
                units::duration(length.as_nanos() as u64)
            ),
        ));
    }
    Ok(heaps.into_values().collect())
}

pub(super) fn run(args: &Args, files: &Files, destination: &Destination) -> Result<()> {
    if args.format == Format::Pprof && destination.is_stdout() && io::stdout().is_terminal() {
        return Err(Error::new(
            "a pprof file is not text",
            "Name a file with -o, such as -o heap.pb.gz.",
        ));
    }
    let mut rows = Vec::new();
    let mut has_promotions = true;
    let mut span_ns = (u64::MAX, 0);
    for Ends { start, end } in read_ends(args, files)? {
        let Some((end_ns, end)) = end else { continue };
        rows.extend(between(start.as_ref().map(|(_, start)| &**start), &end));
        has_promotions &= end.has_promotions;
        let start_ns = start.map_or(0, |(time_ns, _)| time_ns).max(end.since_ns);
        span_ns = (span_ns.0.min(start_ns), span_ns.1.max(end_ns));
    }
    if args.stacks.measure == Some(Measure::Promoted) && !has_promotions {
        return Err(Error::new(
            "this runtime or collector does not tell of promotions",
            "Use --measure died-old.",
        ));
    }
    if let Some(filter) = &args.filter {
        rows.retain(|row| row.passes(filter, &SiteFigures::of_row(row)));
    }
    let mut out = BufWriter::new(destination.create()?);
    let count = written(match args.format {
        Format::Pprof => {
            pprof::write(&mut out, &rows, has_promotions, span_ns).map(|()| rows.len())
        }
        _ => collapsed::write(&mut out, &rows, |row| args.stacks.bytes(row)),
    })?;
    written(out.flush().and_then(|()| out.get_mut().commit()))?;
    if count == 0 {
        warn("no stack has any such bytes");
    }
    Ok(())
}
