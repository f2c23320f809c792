//! What other tools write, read as records; and records written as those tools would.

pub(crate) mod dart;
mod dates;
mod dump;
mod histogram;
mod hprof;
mod import;
mod labels;
mod snapshot;
#[cfg(test)]
mod tests;
mod text;
mod unread;
pub(crate) mod v8;

use std::io::{BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use regex::bytes::Regex;

pub(super) use import::Import;
use import::Importer;
use text::Text;

use super::files::{Event, Sink};
use super::input::{Input, unreadable};
use crate::error::{Error, Result};
use crate::model::{Class, Message};

/// The format must show within this many bytes of a file's start. A log can begin with much else.
const PREAMBLE_BYTES: usize = 64 << 20;
/// Reads overlap by this many bytes, which is more than any mark has.
const OVERLAP: usize = 256;

struct Format {
    /// This name stands for the runtime on the screen and in reports.
    name: &'static str,
    /// This pattern tells the format from the others.
    mark: &'static str,
    read: fn(&mut Text, &mut Importer) -> Result<()>,
}

const V8: &str = "V8 object stats";
static FORMATS: [Format; 5] = [
    Format {
        name: "JVM class histogram",
        mark: histogram::HEADER,
        read: histogram::read,
    },
    Format {
        name: V8,
        mark: r#""type":\s*"(?:gc_descriptor|instance_type_data)""#,
        read: v8::log::read,
    },
    Format {
        name: V8,
        mark: r#""V8\.GC_Objects_Stats"|"traceEvents""#,
        read: v8::trace::read,
    },
    Format {
        name: snapshot::NAME,
        mark: r#"\{\s*"snapshot"\s*:\s*\{\s*"(?:meta|title|uid)""#,
        read: snapshot::read,
    },
    Format {
        name: "Dart allocation profile",
        mark: r#""AllocationProfile"|"ClassHeapStats""#,
        read: dart::read,
    },
];

impl Import {
    /// Goes on from the files that were read before. If this file has no table, the result says
    /// why.
    pub(in crate::format) fn read(
        &mut self,
        input: Input,
        sink: &mut Sink,
    ) -> Result<Option<Error>> {
        if input.start.starts_with(hprof::MAGIC) {
            let name = input.name.clone();
            let mut importer = self.begin(hprof::NAME, &name, sink)?;
            hprof::read(input, &mut importer)?;
            return importer.finish(&name);
        }
        if let Some(refusal) = unread::by_first_bytes(&input.name, &input.start) {
            return Ok(Some(refusal));
        }
        let (format, mut text) = match recognise(input)? {
            Ok(found) => found,
            Err(nothing) => return Ok(Some(nothing)),
        };
        let mut importer = self.begin(format.name, &text.name, sink)?;
        (format.read)(&mut text, &mut importer)?;
        importer.finish(&text.name)
    }
}

/// Reads class histograms that come one by one from a running JVM.
#[derive(Default)]
pub(crate) struct Histograms(Import);

impl Histograms {
    /// Returns the classes that differ from the histogram before.
    pub(crate) fn changes(&mut self, histogram: Vec<u8>) -> Result<Vec<Arc<Class>>> {
        let mut changes = Vec::new();
        let nothing = self.0.read(
            Input::new("the JVM's reply".into(), Cursor::new(histogram))?,
            &mut |event| {
                match event {
                    Event::Message(Message::Record(record)) => changes.clone_from(&record.classes),
                    Event::Warning(warning) if warning.is_loss => {
                        return Err(Error::new(warning.text, ""));
                    }
                    _ => {}
                }
                Ok(())
            },
        )?;
        nothing.map_or(Ok(changes), Err)
    }
}

fn recognise(Input { name, bytes, .. }: Input) -> Result<Result<(&'static Format, Text)>> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    let mut rest = BufReader::new(
        decoder
            .encoding(Some(encoding_rs::UTF_8))
            .bom_override(true)
            .build(bytes),
    );
    let marks = FORMATS.iter().map(|format| format!("({})", format.mark));
    let marks = Regex::new(&Vec::from_iter(marks).join("|")).expect("the patterns are valid");
    let mut start = Vec::new();
    let mut is_whole = false;
    let mut format = None;
    while format.is_none() && !is_whole && start.len() <= PREAMBLE_BYTES {
        let from = start.len().saturating_sub(OVERLAP);
        let more = rest.fill_buf().map_err(|error| unreadable(&name, &error))?;
        let count = more.len();
        start.extend_from_slice(more);
        rest.consume(count);
        is_whole = count == 0;
        let groups = marks.captures(&start[from..]);
        format = groups
            .and_then(|groups| groups.iter().skip(1).position(|group| group.is_some()))
            .map(|at| &FORMATS[at]);
    }
    // Other output can look like a row of a histogram, so rows with no header count only if there is nothing else.
    if let Some(format) = format.or_else(|| histogram::has_rows(&start).then_some(&FORMATS[0])) {
        return Ok(Ok((
            format,
            Text::new(name, Cursor::new(start).chain(rest)),
        )));
    }
    let within = if is_whole { "" } else { " in its first 64 MiB" };
    Ok(Err(unread::by_text(&name, &start).unwrap_or_else(|| {
        Error::new(
            format!("{name} is not a heaptop recording or a heap dump, and has no class histogram, V8 object stats or Dart allocation profile{within}"),
            "`heaptop report --help` lists what heaptop reads, and `heaptop record -o FILE PID` makes a recording.",
        )
    })))
}
