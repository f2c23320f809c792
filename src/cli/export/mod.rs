//! `heaptop export`

mod stacks;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use super::input::{self, HeapChoice, Input, warn};
use super::written;
use crate::analysis::{Filter, History};
use crate::error::{Error, Result};
use crate::format::foreign::{dart, v8};
use crate::format::{Destination, Event, Output};
use crate::model::{Message, Record};
use crate::report::{csv, jsonl};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One whole record on each line, as JSON
    Jsonl,
    /// One row for each class of each record
    Csv,
    /// The lines of V8's --trace-gc-object-stats, for its heap-stats viewer
    V8,
    /// The last record, as an AllocationProfile of the Dart VM service
    Dart,
    /// What each stack has allocated and what is live, for go tool pprof
    Pprof,
    /// One line for each stack, for flame graph tools such as inferno
    Collapsed,
}

impl Format {
    fn is_of_stacks(self) -> bool {
        matches!(self, Self::Pprof | Self::Collapsed)
    }
}

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    input: Input,
    /// The format to write
    #[arg(long, value_enum)]
    format: Format,
    /// The file to write; - is standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Overwrite the file if it exists
    #[arg(long)]
    force: bool,
    /// Export only these classes, or lines: text, a|b, !name, /regex/ or a comparison such as live>1MiB
    #[arg(long)]
    filter: Option<Filter>,
    #[command(flatten)]
    heap: HeapChoice,
    #[command(flatten)]
    stacks: stacks::Options,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    args.stacks.check(args.format)?;
    let files = args.input.find()?;
    if files.include(&args.output) {
        return Err(Error::new(
            "the output would overwrite a file that is being read",
            "Choose another name.",
        ));
    }
    let destination = Destination {
        path: args.output.clone(),
        overwrite: args.force,
    };
    destination.check()?;
    if args.format.is_of_stacks() {
        return stacks::run(args, &files, &destination).map(|()| ExitCode::SUCCESS);
    }
    let with_bar = !(destination.is_stdout() && io::stdout().is_terminal());
    let history = History::default();
    let v8 = v8::Writer::default();
    let follows = files.size.is_none();
    let mut export = Export {
        args,
        destination,
        follows,
        out: None,
        history,
        v8,
        records: 0,
        classes: 0,
    };
    input::read(&files, with_bar, |event| export.take(event))?;
    export.finish().map(|()| ExitCode::SUCCESS)
}

struct Export<'a> {
    args: &'a Args,
    destination: Destination,
    /// Says whether the input may be live, so that a reader is waiting for each record.
    follows: bool,
    /// The output is created with the first record, so that unreadable input leaves no file behind.
    out: Option<BufWriter<Output>>,
    history: History,
    v8: v8::Writer,
    /// How many have been written.
    records: u64,
    classes: usize,
}

impl Export<'_> {
    fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Message(message) => {
                self.history.apply(&message);
                let name = self.args.heap.name.as_deref();
                if let Message::Record(record) = message
                    && self.args.format != Format::Dart
                    && (name.is_none()
                        || self.history.description.choose_heap(name) == Ok(record.heap))
                {
                    return self.write(record.heap);
                }
            }
            Event::Another(_) if matches!(self.args.format, Format::Jsonl | Format::Csv) => {
                self.history = History::default();
            }
            Event::Another(error) => return Err(error),
            Event::Warning(_) | Event::Working(_) => {}
        }
        Ok(())
    }

    /// Writes the latest record of `heap`.
    fn write(&mut self, heap: u32) -> Result<()> {
        let Some(heap) = self.history.heap(heap) else {
            return Ok(());
        };
        let mut record: Record = heap.passing(self.args.filter.as_ref());
        // These are read back, and must not pass for the whole heap.
        if matches!(self.args.format, Format::V8 | Format::Dart) {
            record.partial |= record.classes.len() < heap.state.classes().len();
        }
        let target = &*self.history.description.of_heap(record.heap);
        let first = self.out.is_none();
        let out = match &mut self.out {
            Some(out) => out,
            none => none.insert(BufWriter::with_capacity(
                1 << 16,
                self.destination.create()?,
            )),
        };
        if first && self.args.format == Format::Csv {
            written(csv::write_header(&mut *out))?;
        }
        self.records += u64::from(written(match self.args.format {
            Format::Jsonl => jsonl::write(&mut *out, target, &record).map(|()| true),
            Format::Csv => csv::write(&mut *out, target, &record).map(|()| true),
            Format::V8 => self.v8.write(&mut *out, target, &record),
            Format::Dart => dart::write(&mut *out, &record),
            Format::Pprof | Format::Collapsed => Ok(false),
        })?);
        self.classes += record.classes.len();
        if self.follows {
            written(out.flush())
        } else {
            Ok(())
        }
    }

    fn finish(mut self) -> Result<()> {
        if self.args.format == Format::Dart || self.records == 0 {
            let heap = self.args.heap.of(&self.history)?.latest().heap;
            if self.args.format == Format::Dart {
                self.write(heap)?;
            }
        }
        let Some(out) = self.out.as_mut().filter(|_| self.records > 0) else {
            return Err(Error::new(
                "no record has the live objects that this format is made of",
                "Record until the program has collected, or use --format jsonl.",
            ));
        };
        written(out.flush().and_then(|()| out.get_mut().commit()))?;
        if let Some(filter) = self.args.filter.as_ref().filter(|_| self.classes == 0) {
            warn(filter.matches_nothing().cause());
        }
        Ok(())
    }
}
