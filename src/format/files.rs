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
    /// Something could not be read, and the rest stands without it.
    Warning(String),
    /// What follows is of another target, or of another watch of it. The error says so, for a
    /// reader that can take only one.
    Another(Error),
}

pub(super) type Sink<'a> = dyn FnMut(Event) -> Result<()> + 'a;

pub(crate) struct Files {
    paths: Vec<PathBuf>,
    /// Of all of them; `None` if one is a pipe.
    pub size: Option<u64>,
    /// How many bytes have been read.
    pub progress: Arc<AtomicU64>,
}

impl Files {
    /// Each is opened in its turn, since a shell loop can leave more than can be open at once.
    pub(crate) fn find(paths: &[PathBuf]) -> Result<Self> {
        let mut size = Some(0);
        for path in paths {
            let found = (!input::is_stdin(path)).then(|| path.metadata()).transpose();
            let found =
                found.explain(format_args!("cannot open {}", path.display()), "Check the path.")?;
            size = size
                .zip(found.filter(|it| it.is_file() || it.is_dir()))
                .map(|(sum, it)| sum + it.len());
        }
        Ok(Self { paths: paths.to_vec(), size, progress: Arc::default() })
    }

    pub(crate) fn include(&self, other: &Path) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        identity(other).is_some_and(|it| self.paths.iter().any(|path| identity(path) == Some(it)))
    }

    /// If this is one recording on a disk: its messages, left where they are, and what it lacks.
    pub(crate) fn index(&self) -> Result<Option<(Store, Vec<String>)>> {
        let ([path], Some(_)) = (&self.paths[..], self.size) else { return Ok(None) };
        let input = Input::open(path, self.progress.clone())?;
        if !recording::is_one(&input)? {
            return Ok(None);
        }
        Store::index(Reader::new(input), input::open(path)?)
    }

    /// Gives `sink` all that there is, unless it fails.
    pub(crate) fn read(&self, sink: &mut Sink) -> Result<()> {
        read(self.paths.iter().map(|path| Input::open(path, self.progress.clone())), sink)
    }
}

pub(super) fn read(inputs: impl Iterator<Item = Result<Input>>, sink: &mut Sink) -> Result<()> {
    let (mut parts, mut import, mut first) = (Parts::default(), Import::default(), None);
    for input in inputs {
        let input = input?;
        let is_recording = recording::is_one(&input)?;
        let (name, was_recording) = first.get_or_insert_with(|| (input.name.clone(), is_recording));
        if *was_recording != is_recording {
            let cause = format!("only one of {name} and {} is a recording", input.name);
            return Err(Error::new(cause, "Open them one at a time."));
        }
        match is_recording {
            true => parts.read(Reader::new(input), sink)?,
            false => import.read(input, sink)?,
        }
    }
    parts.end.map_or(Ok(()), |reason| sink(Event::Message(Message::End(reason))))
}

/// Recordings of one watch, which may overlap.
#[derive(Default)]
struct Parts {
    /// The first description, and the file that it is in.
    watch: Option<(Arc<Description>, String)>,
    /// The last `seq` of each heap.
    reached: BTreeMap<u32, u64>,
    end: Option<String>,
}

impl Parts {
    fn read(&mut self, mut reader: Reader, sink: &mut Sink) -> Result<()> {
        let mut repeated = 0;
        while let Some(message) = reader.next_message()? {
            match &message {
                Message::Description(target) => self.introduce(target, reader.name(), sink)?,
                Message::Record(record) if self.reached.get(&record.heap) >= Some(&record.seq) => {
                    repeated += 1;
                    continue;
                }
                Message::Record(record) => drop(self.reached.insert(record.heap, record.seq)),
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
        let mut warnings = overlap.into_iter().chain(reader.warnings());
        warnings.try_for_each(|warning| sink(Event::Warning(warning)))
    }

    fn introduce(&mut self, target: &Arc<Description>, name: &str, sink: &mut Sink) -> Result<()> {
        if let Some((_, earlier)) = self.watch.take_if(|(first, _)| !first.is_same_watch(target)) {
            let cause = match earlier == name {
                true => format!("{name} holds more than one watch"),
                false => format!("{earlier} and {name} are not parts of one watch"),
            };
            *self = Self::default();
            sink(Event::Another(Error::new(cause, "Open one at a time, or use `heaptop diff`.")))?;
        }
        self.watch.get_or_insert_with(|| (target.clone(), name.to_owned()));
        Ok(())
    }
}
