//! Appends each message to a recording as it arrives.

use std::fs::{File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::frame::Packer;
use super::{MAGIC, VERSION};
use crate::error::{Error, Explain, Result};
use crate::model::Message;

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
    fn is_device(&self) -> bool {
        self.path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
    }

    /// Only its owner can read the file, since class names tell about a program.
    pub(crate) fn create(&self) -> Result<File> {
        self.check()?;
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

pub(crate) struct Recorder {
    file: File,
    path: PathBuf,
    packer: Packer,
    bytes: u64,
    unread: bool,
}

impl Recorder {
    pub(crate) fn create(destination: &Destination) -> Result<Self> {
        let (file, path) = (destination.create()?, destination.path.clone());
        let mut recorder = Self { file, path, packer: Packer::new(), bytes: 0, unread: false };
        recorder.append(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(recorder)
    }

    /// Nothing is held back, so a recorder that is killed loses nothing that it had received.
    pub(crate) fn write(&mut self, message: &Message) -> Result<()> {
        let frame = self.packer.pack(message);
        self.append(&frame)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let written = self.file.write_all(bytes);
        self.unread =
            written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        written.explain(
            format_args!("the recording to {} stopped", self.path.display()),
            "What was written until then can be replayed.",
        )?;
        self.bytes += bytes.len() as u64;
        Ok(())
    }

    /// Whether the last write failed because a pipe's reader has gone.
    pub(crate) fn is_unread(&self) -> bool {
        self.unread
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }
}
