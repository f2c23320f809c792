//! Where output goes.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use tempfile::TempPath;

use crate::error::{Error, Explain, Result};

/// Names a file to be written. `-` is standard output.
#[derive(Clone, Debug)]
pub(crate) struct Destination {
    pub path: PathBuf,
    pub overwrite: bool,
}

impl Destination {
    pub(crate) fn is_stdout(&self) -> bool {
        self.path == Path::new("-")
    }

    /// Fails as [`create`](Self::create) would, before a target is touched or a file is lost.
    pub(crate) fn check(&self) -> Result<()> {
        let name = self.path.display();
        let folder = self
            .path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        if self.is_stdout() || self.is_device() {
            Ok(())
        } else if self.path.is_dir() {
            Err(Error::new(
                format!("{name} is a folder"),
                "Name a file in it.",
            ))
        } else if self.path.symlink_metadata().is_ok() && !self.overwrite {
            Err(Error::new(
                format!("{name} exists"),
                "Choose another name, or add --force.",
            ))
        } else {
            let access = rustix::fs::Access::WRITE_OK;
            let writable = rustix::fs::access(folder.unwrap_or(Path::new(".")), access);
            self.explained(writable.map_err(io::Error::from))
        }
    }

    /// A pipe or a device holds nothing that writing would lose.
    pub(super) fn is_device(&self) -> bool {
        self.path
            .metadata()
            .is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    /// Only its owner can read the file, since class names tell about a program. A file that is
    /// there already stays as it is until [`Output::commit`].
    pub(crate) fn create(&self) -> Result<Output> {
        self.check()?;
        // With a handler, a limit on file size fails the write instead of ending the process.
        static HANDLER: Once = Once::new();
        HANDLER.call_once(|| {
            _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default())
        });
        self.explained(self.open())
    }

    fn open(&self) -> io::Result<Output> {
        let mut options = OpenOptions::new();
        options.write(true).mode(0o600);
        let file = if self.is_stdout() {
            io::stdout().as_fd().try_clone_to_owned()?.into()
        } else if self.is_device() {
            options.open(&self.path)?
        } else if let Some(old) = self.path.canonicalize().ok().filter(|_| self.overwrite) {
            return Output::in_place_of(old);
        } else {
            options
                .create(true)
                .truncate(true)
                .create_new(!self.overwrite)
                .open(&self.path)?
        };
        Ok(Output::from(file))
    }

    fn explained<T>(&self, result: io::Result<T>) -> Result<T> {
        let doing = format_args!("cannot create {}", self.path.display());
        result.explain(
            doing,
            "Choose a folder that exists and that you can write to.",
        )
    }
}

/// If an output is dropped before its commit, the file that it was to replace stays.
pub(crate) struct Output {
    file: File,
    replacement: Option<Replacement>,
}

struct Replacement {
    temporary: TempPath,
    /// This path has no link in it, so that a link to the old file leads to the new one.
    old: PathBuf,
}

impl Output {
    fn in_place_of(old: PathBuf) -> io::Result<Self> {
        let folder = old.parent().unwrap_or(Path::new("/"));
        let new = tempfile::Builder::new()
            .prefix("heaptop-")
            .suffix(".partial")
            .tempfile_in(folder)?;
        let (file, temporary) = new.into_parts();
        Ok(Self {
            file,
            replacement: Some(Replacement { temporary, old }),
        })
    }

    /// Puts what has been written in the place of the old file. More can be written afterwards.
    pub(crate) fn commit(&mut self) -> io::Result<()> {
        if let Some(Replacement { temporary, old }) = self.replacement.take() {
            // Some file systems tell of a full disk only now.
            self.file.sync_data()?;
            temporary.persist(old)?;
        }
        Ok(())
    }
}

impl From<File> for Output {
    fn from(file: File) -> Self {
        Self {
            file,
            replacement: None,
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
