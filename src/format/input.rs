//! A file or standard input, opened for reading.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::recording::HEADER_BYTES;
use crate::error::{Error, Explain, Result};

pub(super) struct Input {
    pub name: String,
    /// These are the first bytes of the input. `bytes` gives them again.
    pub start: Vec<u8>,
    pub bytes: BufReader<Box<dyn Read + Send>>,
}

impl Input {
    /// Every byte that is read is added to `progress`.
    pub(super) fn open(path: &Path, progress: Arc<AtomicU64>) -> Result<Self> {
        Self::new(name_of(path), Counted(open(path)?, progress))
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

pub(super) fn open(path: &Path) -> Result<File> {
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
        "Name a file that you can read.",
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
