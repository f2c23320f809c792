//! The public way to read a recording.

use std::collections::BTreeMap;
use std::path::Path;

use super::Reader;
use crate::error::Error;
use crate::model::{Description, HeapState, Message, Record};

/// A recording, as an iterator over its records. Each has every class of its heap.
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
    heaps: BTreeMap<u32, HeapState>,
}

impl Recording {
    /// Opens the file at `path`; `-` is standard input.
    ///
    /// # Errors
    /// If it cannot be read, is no recording, or needs a later release.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { reader: Reader::open(path.as_ref())?, heaps: BTreeMap::new() })
    }

    /// The target, with every heap that the records so far belong to.
    pub fn description(&self) -> &Description {
        self.reader.description()
    }

    /// What could not be read so far, such as the end of a file that was cut off.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.reader.warning().into_iter()
    }
}

impl Iterator for Recording {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let record = self.reader.find_map(|message| match message {
            Message::Record(record) => Some(record),
            _ => None,
        })?;
        let state = self.heaps.entry(record.heap).or_default();
        state.apply(&record);
        Some(state.whole().for_reading())
    }
}
