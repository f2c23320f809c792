//! Appends each message to a recording as it arrives.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::codec::Encoder;
use super::frame::Frame;
use super::{HEADER_BYTES, file_header};
use crate::error::{Error, Explain, Result};
use crate::format::{Destination, Output};
use crate::model::{Description, Message};

/// A bounded recording starts afresh this often on its way to the bound.
const STARTS: u64 = 8;

pub(crate) struct Recorder {
    file: Output,
    path: PathBuf,
    description: Option<Arc<Description>>,
    /// Says whether the last frame is the description.
    described: bool,
    bytes: u64,
    bound: Option<Bound>,
}

struct Bound {
    max_bytes: u64,
    /// This path has no symbolic link in it, since the file is replaced.
    real_path: PathBuf,
    /// The offsets from which the file can be read without what is before them.
    starts: Vec<u64>,
}

impl Recorder {
    /// Fails as [`create`](Self::create) would, before a target is touched or a file is lost.
    pub(crate) fn check(destination: &Destination, max_bytes: Option<u64>) -> Result<()> {
        if max_bytes.is_some() && (destination.is_stdout() || destination.is_device()) {
            return Err(Error::new(
                "--max-size cannot take back what went into a pipe",
                "Name a file.",
            ));
        }
        destination.check()
    }

    /// With `max_bytes`, the oldest records give way to new ones.
    pub(crate) fn create(destination: &Destination, max_bytes: Option<u64>) -> Result<Self> {
        let file = destination.create()?;
        let path = destination.path.clone();
        let bound = max_bytes.map(|max_bytes| Bound {
            max_bytes,
            real_path: path.canonicalize().unwrap_or_else(|_| path.clone()),
            starts: vec![HEADER_BYTES as u64],
        });
        let mut recorder = Self {
            file,
            path,
            description: None,
            described: false,
            bytes: 0,
            bound,
        };
        recorder.append(&file_header())?;
        Ok(recorder)
    }

    /// Nothing is held back, so a recorder that is killed loses nothing that it had received.
    /// `encoder` must be the one that has encoded all earlier messages of the file.
    pub(crate) fn write(&mut self, encoder: &mut Encoder, message: &Message) -> Result<()> {
        self.write_frame(encoder, message).map(drop)
    }

    /// Returns the frame of the message too.
    pub(super) fn write_frame(
        &mut self,
        encoder: &mut Encoder,
        message: &Message,
    ) -> Result<Frame> {
        let frame = self.write_within_bound(encoder, message)?;
        if let Message::Record(_) = message {
            self.commit()?;
        }
        Ok(frame)
    }

    /// Appends the frame of a record that was encoded before this recording began.
    pub(super) fn copy_record(&mut self, frame: &[u8]) -> Result<()> {
        self.described = false;
        self.append(frame)?;
        self.commit()
    }

    /// An old file of the same name gives way only once the first record is safely written.
    fn commit(&mut self) -> Result<()> {
        self.file.commit().map_err(|error| self.stopped(&error))
    }

    fn write_within_bound(&mut self, encoder: &mut Encoder, message: &Message) -> Result<Frame> {
        let Some(Bound {
            max_bytes, starts, ..
        }) = &self.bound
        else {
            let (bytes, frame) = self.encode(encoder, message)?;
            return self.append(&bytes).map(|()| frame);
        };
        let max_bytes = *max_bytes;
        let since = self.bytes - starts.last().unwrap_or(&0);
        let is_record = matches!(message, Message::Record(_));
        if is_record && since > max_bytes / STARTS {
            self.start_afresh(encoder);
        }
        let (mut bytes, mut frame) = self.encode(encoder, message)?;
        if !self.make_room(bytes.len(), max_bytes)? {
            if let Message::End(_) = message {
                return Ok(frame);
            }
            self.start_afresh(encoder);
            (bytes, frame) = self.encode(encoder, message)?;
            if !self.make_room(bytes.len(), max_bytes)? {
                let path = self.path.display();
                let needed = bytes.len();
                return Err(Error::new(
                    format!("the recording to {path} stopped: one record takes {needed} bytes"),
                    "Give a --max-size of at least twenty times that.",
                ));
            }
        }
        self.append(&bytes).map(|()| frame)
    }

    /// Returns the bytes to append, and the message's own frame. The description is repeated before
    /// each whole state, so that a reader can start there.
    fn encode(&mut self, encoder: &mut Encoder, message: &Message) -> Result<(Vec<u8>, Frame)> {
        let repeated = match message {
            Message::Description(description) => {
                self.description = Some(description.clone());
                None
            }
            Message::Record(record) if !self.described && encoder.would_be_whole(record) => {
                self.description.clone().map(Message::Description)
            }
            _ => None,
        };
        self.described = matches!(message, Message::Description(_));
        let mut encode = |message| {
            let stopped = format_args!("the recording to {} stopped", self.path.display());
            encoder.encode(message).explain(stopped, REPLAYABLE)
        };
        let repeated = repeated.as_ref().map(&mut encode).transpose()?;
        let frame = encode(message)?;
        let before = repeated.as_ref().map_or(&[][..], Frame::bytes);
        Ok(([before, frame.bytes()].concat(), frame))
    }

    fn start_afresh(&mut self, encoder: &mut Encoder) {
        encoder.start_afresh();
        self.described = false;
        if let Some(bound) = &mut self.bound {
            bound.starts.push(self.bytes);
        }
    }

    /// Drops about the older half if `more` bytes would pass the bound. Returns whether they now fit.
    fn make_room(&mut self, more: usize, max_bytes: u64) -> Result<bool> {
        let size_from = |start: u64| (HEADER_BYTES + more) as u64 + self.bytes - start;
        let Some(bound) = self
            .bound
            .as_mut()
            .filter(|_| self.bytes + more as u64 > max_bytes)
        else {
            return Ok(true);
        };
        let half = bound
            .starts
            .iter()
            .find(|&&start| size_from(start) <= max_bytes * 5 / 8);
        let Some(&start) = half
            .or(bound.starts.last())
            .filter(|&&start| size_from(start) <= max_bytes)
        else {
            return Ok(false);
        };
        let dropped = start - HEADER_BYTES as u64;
        bound.starts.retain(|&later| later >= start);
        for later in &mut bound.starts {
            *later -= dropped;
        }
        let kept = self
            .file
            .commit()
            .and_then(|()| keep_from(&bound.real_path, start));
        self.file = kept.map_err(|error| self.stopped(&error))?.into();
        self.bytes -= dropped;
        Ok(true)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file
            .write_all(bytes)
            .map_err(|error| self.stopped(&error))?;
        self.bytes += bytes.len() as u64;
        Ok(())
    }

    fn stopped(&self, error: &io::Error) -> Error {
        Error::writing(
            error,
            format_args!("the recording to {} stopped", self.path.display()),
            REPLAYABLE,
        )
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// The size of the file.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }
}

const REPLAYABLE: &str = "What was written until then can be replayed.";

/// Replaces the file with its end. A crash at any moment leaves a recording that opens.
fn keep_from(path: &Path, start: u64) -> io::Result<File> {
    let mut old = File::open(path)?;
    old.seek(SeekFrom::Start(start))?;
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut new = tempfile::Builder::new()
        .prefix(".heaptop-")
        .tempfile_in(folder)?;
    new.write_all(&file_header())?;
    io::copy(&mut old, new.as_file_mut())?;
    Ok(new.persist(path)?)
}
