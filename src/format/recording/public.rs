//! The public way to read a recording.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::Reader;
use crate::error::Error;
use crate::format::input::Input;
use crate::model::{Description, HeapState, Message, Record};

/// Iterates over the records of a recording. Each has every class of its heap.
///
/// ```no_run
/// let mut recording = heaptop::Recording::open("shop.heaptop")?;
/// for record in &mut recording {
///     println!("GC #{}: {} classes", record.collections, record.classes.len());
/// }
/// recording.warnings().for_each(|warning| eprintln!("{warning}"));
/// # Ok::<(), heaptop::Error>(())
/// ```
pub struct Recording {
    reader: Reader,
    description: Description,
    heaps: BTreeMap<u32, HeapState>,
    /// Says why the rest of the file is not read.
    refusal: Option<String>,
}

impl Recording {
    /// Opens the file at `path`; `-` is standard input.
    ///
    /// # Errors
    /// Fails if the file cannot be read, is no recording, or needs a later release.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let input = Input::open(path.as_ref(), Arc::default())?;
        let other = Error::new(
            format!("{} is not a heaptop recording", input.name),
            "Make one with `heaptop record -o FILE PID`.",
        );
        if !super::is_one(&input)? {
            return Err(other);
        }
        let mut reader = Reader::new(input);
        let Some(Message::Description(description)) = reader.next_message()? else {
            return Err(other);
        };
        let description = Arc::unwrap_or_clone(description);
        Ok(Self {
            reader,
            description,
            heaps: BTreeMap::new(),
            refusal: None,
        })
    }

    /// Returns the target, with every heap that the records so far belong to.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Returns what could not be read so far, such as the end of a file that was cut off.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.reader
            .warnings()
            .map(|warning| warning.text)
            .chain(self.refusal.clone())
    }
}

impl Iterator for Recording {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        while self.refusal.is_none() {
            match self.reader.next_message().transpose()? {
                Ok(Message::Record(record)) => {
                    let state = self.heaps.entry(record.heap).or_default();
                    state.apply(&record);
                    return Some(state.whole().for_reading());
                }
                Ok(Message::Description(newer)) if newer.is_same_watch(&self.description) => {
                    self.description = self.description.updated(&newer);
                }
                Ok(Message::Description(other)) => {
                    (self.description, self.heaps) = (Arc::unwrap_or_clone(other), BTreeMap::new());
                }
                Ok(Message::End(_)) => {}
                Err(error) => self.refusal = Some(error.cause().into()),
            }
        }
        None
    }
}
