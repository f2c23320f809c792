//! Where output goes.

use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Explain, Result};

/// A file to be written; `-` is standard output.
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
        let folder = self.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        if self.is_stdout() || self.is_device() {
            Ok(())
        } else if self.path.is_dir() {
            Err(Error::new(format!("{name} is a folder"), "Name a file in it."))
        } else if self.path.symlink_metadata().is_ok() && !self.overwrite {
            Err(Error::new(format!("{name} exists"), "Choose another name, or add --force."))
        } else {
            let access = rustix::fs::Access::WRITE_OK;
            let writable = rustix::fs::access(folder.unwrap_or(Path::new(".")), access);
            self.explained(writable.map_err(io::Error::from))
        }
    }

    /// A pipe or a device holds nothing that writing would lose.
    pub(super) fn is_device(&self) -> bool {
        self.path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    /// Only its owner can read the file, since class names tell about a program.
    pub(crate) fn create(&self) -> Result<File> {
        self.check()?;
        // With a handler, a limit on file size fails the write instead of ending the process.
        let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
        let mut options = OpenOptions::new();
        options.write(true).mode(0o600);
        self.explained(if self.is_stdout() {
            io::stdout().as_fd().try_clone_to_owned().map(File::from)
        } else if self.is_device() {
            options.open(&self.path)
        } else {
            let opened =
                options.create(true).truncate(true).create_new(!self.overwrite).open(&self.path);
            opened
                .and_then(|file| file.set_permissions(Permissions::from_mode(0o600)).map(|()| file))
        })
    }

    fn explained<T>(&self, result: io::Result<T>) -> Result<T> {
        let doing = format_args!("cannot create {}", self.path.display());
        result.explain(doing, "Choose a folder that exists and that you can write to.")
    }
}
