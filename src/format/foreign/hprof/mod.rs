//! HotSpot's heap dumps. The file is read once for an index, and its objects stay on the disk.

mod classes;
mod index;
mod layouts;
mod objects;
mod reader;
mod records;
mod roots;
mod sizes;
mod stream;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read, Write};

use self::index::Index;
use self::reader::Heap;
use self::stream::Stream;
use super::dump::{self, Facts};
use super::import::{Importer, Time};
use crate::error::{Error, Explain, Result};
use crate::format::input::Input;
use crate::model::Accuracy;

pub(super) const NAME: &str = "JVM heap dump";
pub(super) const MAGIC: &[u8] = b"JAVA PROFILE 1.0.";
const MAX_BYTES: u64 = 1 << 40;
const NO_ROOM: &str =
    "Set TMPDIR to a folder with room for the whole dump, or give the dump as a plain file.";

pub(super) fn read(input: Input, importer: &mut Importer) -> Result<()> {
    let name = &input.name;
    let (file, bytes): (File, Box<dyn Read>) = match input.file {
        Some(file) => (file, Box::new(input.bytes)),
        None => {
            let files = tempfile::tempfile().and_then(|file| Ok((file.try_clone()?, file)));
            let (file, copy) = files.explain(
                format_args!("cannot copy {name} to a temporary file"),
                NO_ROOM,
            )?;
            (
                file,
                Box::new(Copying {
                    from: input.bytes,
                    to: copy,
                }),
            )
        }
    };
    if file.metadata().is_ok_and(|found| found.len() > MAX_BYTES) {
        return Err(past_limit(name, "1 TiB"));
    }
    let index = Index::read(name, Stream::new(bytes), importer)?;
    let facts = Facts {
        file: name,
        time: index
            .time_ms
            .checked_mul(1_000_000)
            .filter(|&time_ns| time_ns > 0)
            .map(Time::Wall),
        // A dump has no sizes, so they are inferred.
        accuracy: Accuracy::Estimated,
        flaw: index.flaw.clone(),
    };
    dump::import(Heap::new(index, file), facts, importer)
}

fn past_limit(name: &str, limit: &str) -> Error {
    Error::new(
        format!("{name} is past the limit of {limit}"),
        "Make a dump of a smaller heap, or watch the JVM with `heaptop why PID`.",
    )
}

/// A walk reads in any order, which a pipe or a compressed file does not allow.
struct Copying<R> {
    from: R,
    to: File,
}

impl<R: Read> Read for Copying<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.from.read(buffer)?;
        let written = self.to.write_all(&buffer[..read]);
        written.map_err(|error| io::Error::new(io::ErrorKind::StorageFull, error))?;
        Ok(read)
    }
}
