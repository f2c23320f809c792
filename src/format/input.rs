//! A file or standard input, opened for reading.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::bufread::MultiGzDecoder;

use super::recording::HEADER_BYTES;
use crate::error::{Error, Explain, Result};

const GZIP: &[u8] = b"\x1f\x8b";

pub(super) struct Input {
    pub name: String,
    /// These are the first bytes of the input. `bytes` gives them again.
    pub start: Vec<u8>,
    pub bytes: BufReader<Box<dyn Read + Send>>,
    /// This is set if the same bytes can be read from a disk in any order.
    pub file: Option<File>,
}

impl Input {
    /// Every byte that is read is added to `progress`.
    pub(super) fn open(path: &Path, progress: Arc<AtomicU64>) -> Result<Self> {
        let file = open(path)?;
        let is_on_disk = !is_stdin(path) && file.metadata().is_ok_and(|found| found.is_file());
        let again = file.try_clone().ok().filter(|_| is_on_disk);
        Self {
            file: again,
            ..Self::new(name_of(path), Counted(file, progress))?
        }
        .unpacked()
    }

    pub(super) fn unpacked(self) -> Result<Self> {
        if self.start.starts_with(GZIP) {
            Self::new(self.name, MultiGzDecoder::new(self.bytes))
        } else {
            Ok(self)
        }
    }

    pub(super) fn new(name: String, mut bytes: impl Read + Send + 'static) -> Result<Self> {
        let mut start = Vec::new();
        let read = bytes
            .by_ref()
            .take(2 * HEADER_BYTES as u64)
            .read_to_end(&mut start);
        read.map_err(|error| unreadable(&name, &error))?;
        let whole: Box<dyn Read + Send> = Box::new(Cursor::new(start.clone()).chain(bytes));
        Ok(Self {
            name,
            start,
            file: None,
            bytes: BufReader::with_capacity(1 << 16, whole),
        })
    }

    pub(super) fn emptiness(&self) -> Error {
        Error::new(
            format!("{} is empty", self.name),
            "Make a recording with `heaptop record -o FILE PID`.",
        )
    }
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub(super) fn name_of(path: &Path) -> String {
    if is_stdin(path) {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

fn open(path: &Path) -> Result<File> {
    let file = if is_stdin(path) {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::open(path)
    };
    file.explain(
        format_args!("cannot open {}", name_of(path)),
        "Check the path.",
    )
}

pub(super) fn unreadable(name: &str, error: &io::Error) -> Error {
    Error::new(
        format!("cannot read {name}: {error}"),
        match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => {
                "Its compression is cut off or damaged. `zcat` gives what is left of it."
            }
            _ => "Name a file that you can read.",
        },
    )
}

struct Counted(File, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .inspect(|&read| _ = self.1.fetch_add(read as u64, Ordering::Relaxed))
    }
}
