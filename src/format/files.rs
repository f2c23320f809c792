//! Reads the files named on a command line, of whatever format, as streams of messages.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::foreign::Import;
use super::input::{self, Input};
use super::recording::{self, Reader, Store};
use crate::error::{Error, Explain, Result};
use crate::model::{Description, Message};

pub(crate) enum Event {
    Message(Message),
    Warning(Warning),
    /// What follows belongs to another target, or to another watch of it. A reader that can take
    /// only one shows the error.
    Another(Error),
    /// A dump takes long, and gives its record only at the end. An error of the sink stops the work.
    Working(Work),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Work {
    /// This share of the walk is done. It is `None` while the file is being read.
    pub walked: Option<f64>,
    /// The work is about to take this much more memory.
    pub more_bytes: u64,
}

/// Something could not be read, and the rest stands without it.
#[derive(Clone)]
pub(crate) struct Warning {
    pub text: String,
    /// Says whether records were written that cannot be read, and might have told otherwise.
    pub is_loss: bool,
}

impl Warning {
    pub(super) fn remark(text: String) -> Self {
        Self {
            text,
            is_loss: false,
        }
    }

    pub(super) fn loss(text: String) -> Self {
        Self {
            text,
            is_loss: true,
        }
    }
}

pub(super) type Sink<'a> = dyn FnMut(Event) -> Result<()> + 'a;

pub(crate) struct Files {
    paths: Vec<PathBuf>,
    /// This is the size of all files together, or `None` if one is a pipe.
    pub size: Option<u64>,
    /// How many bytes have been read.
    pub progress: Arc<AtomicU64>,
}

impl Files {
    /// Each file is opened in its turn, since a shell loop can leave more files than can be open at
    /// once.
    pub(crate) fn find(paths: &[PathBuf]) -> Result<Self> {
        let mut size = Some(0);
        for path in paths {
            let found = (!input::is_stdin(path))
                .then(|| path.metadata())
                .transpose();
            let found = found.explain(
                format_args!("cannot open {}", path.display()),
                "Check the path.",
            )?;
            size = size
                .zip(found.filter(|metadata| metadata.is_file() || metadata.is_dir()))
                .map(|(sum, metadata)| sum + metadata.len());
        }
        Ok(Self {
            paths: paths.to_vec(),
            size,
            progress: Arc::default(),
        })
    }

    pub(crate) fn include(&self, other: &Path) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        identity(other)
            .is_some_and(|wanted| self.paths.iter().any(|path| identity(path) == Some(wanted)))
    }

    /// If the input is one recording on a disk, this indexes its messages in place and returns the
    /// warnings.
    pub(crate) fn index(&self) -> Result<Option<(Store, Vec<Warning>)>> {
        let ([path], Some(_)) = (&self.paths[..], self.size) else {
            return Ok(None);
        };
        let mut input = Input::open(path, self.progress.clone())?;
        match input.file.take() {
            Some(file) if recording::is_one(&input)? => Store::index(Reader::new(input), file),
            _ => Ok(None),
        }
    }

    /// Gives `sink` all that there is, unless it fails.
    pub(crate) fn read(&self, sink: &mut Sink) -> Result<()> {
        read(
            self.paths
                .iter()
                .map(|path| Input::open(path, self.progress.clone())),
            sink,
        )
    }
}

pub(super) fn read(
    inputs: impl ExactSizeIterator<Item = Result<Input>>,
    sink: &mut Sink,
) -> Result<()> {
    let mut parts = Parts::default();
    let mut import = Import::of_files(inputs.len());
    let mut first = None;
    // A round of a shell loop can fail, as the last does when the target has been killed.
    let mut useless = Vec::new();
    for input in inputs {
        let input = input?;
        let is_recording = recording::is_one(&input)?;
        let name = input.name.clone();
        match first
            .as_ref()
            .filter(|(_, was_recording)| *was_recording != is_recording)
        {
            _ if input.start.is_empty() => {
                useless.push(input.emptiness());
                continue;
            }
            Some((earlier, _)) => {
                let cause = format!("only one of {earlier} and {name} is a recording");
                return Err(Error::new(cause, "Open them one at a time."));
            }
            None if is_recording => parts.read(Reader::new(input), sink)?,
            None => {
                if let Some(nothing) = import.read(input, sink)? {
                    useless.push(nothing);
                    continue;
                }
            }
        }
        first.get_or_insert((name, is_recording));
    }
    for nothing in useless {
        if first.is_none() {
            return Err(nothing);
        }
        sink(Event::Warning(Warning::loss(nothing.cause().into())))?;
    }
    parts
        .end
        .map_or(Ok(()), |reason| sink(Event::Message(Message::End(reason))))
}

/// Joins recordings of one watch, which may overlap.
#[derive(Default)]
struct Parts {
    /// The first description, and the file that it is in.
    watch: Option<(Arc<Description>, String)>,
    /// The first and the last `seq` of each heap.
    reached: BTreeMap<u32, (u64, u64)>,
    end: Option<String>,
}

impl Parts {
    fn read(&mut self, mut reader: Reader, sink: &mut Sink) -> Result<()> {
        let mut repeated = 0;
        while let Some(message) = reader.next_message()? {
            match &message {
                Message::Description(target) => self.introduce(target, reader.name(), sink)?,
                Message::Record(record) => match self.reached.get(&record.heap).copied() {
                    Some((first, _)) if record.seq < first => {
                        let cause = format!(
                            "{} begins earlier than what stands before it",
                            reader.name()
                        );
                        return Err(Error::new(
                            cause,
                            "Give the parts in the order that they were made.",
                        ));
                    }
                    Some((_, last)) if record.seq <= last => {
                        repeated += 1;
                        continue;
                    }
                    span => drop(self.reached.insert(
                        record.heap,
                        (span.map_or(record.seq, |seqs| seqs.0), record.seq),
                    )),
                },
                Message::End(reason) => {
                    self.end = Some(reason.clone());
                    continue;
                }
            }
            sink(Event::Message(message))?;
        }
        let overlap = (repeated > 0).then(|| {
            let name = reader.name();
            format!("{repeated} records of {name} are left out, as no later than those before them")
        });
        let mut warnings = overlap
            .map(Warning::remark)
            .into_iter()
            .chain(reader.warnings());
        warnings.try_for_each(|warning| sink(Event::Warning(warning)))
    }

    fn introduce(&mut self, target: &Arc<Description>, name: &str, sink: &mut Sink) -> Result<()> {
        if let Some((_, earlier)) = self
            .watch
            .take_if(|(first, _)| !first.is_same_watch(target))
        {
            let cause = if earlier == name {
                format!("{name} holds more than one watch")
            } else {
                format!("{earlier} and {name} are not parts of one watch")
            };
            *self = Self::default();
            sink(Event::Another(Error::new(
                cause,
                "Open one at a time, or use `heaptop diff`.",
            )))?;
        }
        self.watch
            .get_or_insert_with(|| (target.clone(), name.to_owned()));
        Ok(())
    }
}
