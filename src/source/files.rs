//! Recordings as a source.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;

use super::Source;
use crate::error::{Error, Result};
use crate::format::Reader;
use crate::model::{Message, printable};

/// Parts of one stream, read one after another.
pub(crate) struct Files {
    readers: VecDeque<Reader>,
    /// Whether the description of the first has been given.
    introduced: bool,
    /// The last `seq` of each heap, and how many records of this file did not come after it.
    reached: BTreeMap<u32, u64>,
    repeated: u64,
    end: Option<String>,
    warnings: Vec<String>,
}

impl Files {
    pub(crate) fn open(paths: &[PathBuf]) -> Result<Self> {
        let readers: VecDeque<_> =
            paths.iter().map(|path| Reader::open(path)).collect::<Result<_>>()?;
        let stream = |reader: &Reader| (reader.description().pid, reader.description().started_ns);
        if let Some(other) = readers.iter().find(|&reader| stream(reader) != stream(&readers[0])) {
            let cause =
                format!("{} and {} are not parts of one watch", readers[0].name(), other.name());
            return Err(Error::new(cause, "Open them one at a time."));
        }
        Ok(Self {
            readers,
            introduced: false,
            reached: BTreeMap::new(),
            repeated: 0,
            end: None,
            warnings: Vec::new(),
        })
    }

    pub(crate) fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

impl Source for Files {
    fn next(&mut self) -> Message {
        while let Some(reader) = self.readers.front_mut() {
            if !std::mem::replace(&mut self.introduced, true) {
                return Message::Description(reader.description().clone());
            }
            match reader.next() {
                Some(Message::End(reason)) => self.end = Some(reason),
                Some(Message::Record(record))
                    if self.reached.get(&record.heap) >= Some(&record.seq) =>
                {
                    self.repeated += 1
                }
                Some(message) => {
                    if let Message::Record(record) = &message {
                        self.reached.insert(record.heap, record.seq);
                    }
                    return message;
                }
                None => {
                    if let count @ 1.. = std::mem::take(&mut self.repeated) {
                        let name = printable(reader.name());
                        self.warnings.push(format!("{count} records of {name} are left out, as no later than those before them"));
                    }
                    self.warnings.extend(reader.warning().map(str::to_owned));
                    self.readers.pop_front();
                    self.introduced = false;
                }
            }
        }
        let reason = self.warnings.last().or(self.end.as_ref());
        Message::End(reason.map_or("the recording ends here", String::as_str).to_owned())
    }
}
