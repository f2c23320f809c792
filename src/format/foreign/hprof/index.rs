//! Goes once through a dump, and keeps its classes, its roots and the places of its objects.

use std::io;

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::{ClassDump, Classes};
use super::objects::Runs;
use super::records::{Head, MAX_HEAD_BYTES, Shape, inner, top};
use super::sizes::Gaps;
use super::stream::Stream;
use super::{MAGIC, MAX_BYTES, NO_ROOM, past_limit};
use crate::error::{Error, Result};
use crate::format::Work;
use crate::format::foreign::import::Importer;
use crate::format::input::unreadable;
use crate::model::MAX_CLASSES;

const BYTES_BETWEEN_REPORTS: u64 = 8 << 20;
const MAX_SYMBOL_BYTES: u64 = 65_535;
/// A program can have a `ThreadLocal` in each of its objects, and only so many get a name.
const MAX_THREAD_LOCALS: usize = 50_000;

#[derive(Clone, Copy)]
pub(super) enum Root {
    /// The number is the serial of a thread.
    Thread(u32),
    Local(u32),
    NativeGlobal,
    Other,
}

#[derive(Default)]
pub(super) struct Index {
    pub id_bytes: usize,
    pub time_ms: u64,
    pub classes: Classes,
    pub roots: Vec<(u64, Root)>,
    pub runs: Runs,
    pub gaps: Gaps,
    pub thread_locals: FxHashSet<u64>,
    pub objects: u64,
    /// If a part of the heap is missing, this clause says why.
    pub flaw: Option<String>,
}

struct Indexer<'a, 'b, 'c> {
    index: Index,
    name: &'a str,
    stream: Stream,
    importer: &'a mut Importer<'b, 'c>,
    report_at: u64,
    /// The key is a class.
    is_thread_local: FxHashMap<u64, bool>,
}

/// Says why the reading has ended early.
enum Halt {
    Io(io::Error),
    Refused(Error),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

fn damaged() -> Halt {
    Halt::Io(io::ErrorKind::InvalidData.into())
}

impl Index {
    pub(super) fn read(name: &str, stream: Stream, importer: &mut Importer) -> Result<Self> {
        let mut indexer = Indexer {
            index: Self::default(),
            name,
            stream,
            importer,
            report_at: 0,
            is_thread_local: FxHashMap::default(),
        };
        let what = match indexer.read_all() {
            Ok(()) => return Ok(indexer.index),
            Err(Halt::Refused(error)) => return Err(error),
            Err(Halt::Io(error)) => match error.kind() {
                io::ErrorKind::UnexpectedEof => "cut off",
                io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => "damaged",
                io::ErrorKind::StorageFull => {
                    return Err(Error::new(
                        format!("cannot copy {name} to a temporary file: {error}"),
                        NO_ROOM,
                    ));
                }
                _ => return Err(unreadable(name, &error)),
            },
        };
        let flaw = Some(format!("is {what} after {} bytes", indexer.stream.position));
        Ok(Self {
            flaw,
            ..indexer.index
        })
    }
}

impl Indexer<'_, '_, '_> {
    fn id(&mut self) -> io::Result<u64> {
        self.stream.number(self.index.id_bytes)
    }

    fn refuse(&self, limit: &str) -> Halt {
        Halt::Refused(past_limit(self.name, limit))
    }

    fn read_all(&mut self) -> Result<(), Halt> {
        self.read_header()?;
        loop {
            self.report()?;
            let tag = self.stream.number(1)? as u8;
            self.stream.skip(4)?;
            let length = self.stream.number(4)?;
            let end = self.stream.position + length;
            match tag {
                top::SYMBOL => self.read_symbol(length)?,
                top::LOAD_CLASS => self.read_name_of_class()?,
                top::WHOLE_HEAP => return self.read_heap(end),
                // A JVM that is killed can leave the length of its last segment at zero.
                top::HEAP_SEGMENT if length == 0 => {
                    self.read_heap(u64::MAX)?;
                    continue;
                }
                top::HEAP_SEGMENT => self.read_heap(end)?,
                top::HEAP_END => return Ok(()),
                0 => return Err(damaged()),
                _ => {}
            }
            self.stream
                .skip(end.checked_sub(self.stream.position).ok_or_else(damaged)?)?;
        }
    }

    fn read_header(&mut self) -> Result<(), Halt> {
        self.stream.skip(MAGIC.len() as u64)?;
        let is_hotspots = matches!(self.stream.take(2)?, b"1\0" | b"2\0");
        let id_bytes = self.stream.number(4)?;
        if !is_hotspots || ![4, 8].contains(&id_bytes) {
            let cause = format!(
                "{} is a heap dump of Android, or one that was changed as if it were text",
                self.name
            );
            return Err(Halt::Refused(Error::new(
                cause,
                "Give a dump of HotSpot, copied as a binary file.",
            )));
        }
        self.index.id_bytes = id_bytes as usize;
        self.index.time_ms = self.stream.number(8)?;
        Ok(())
    }

    #[inline]
    fn report(&mut self) -> Result<(), Halt> {
        if self.stream.position < self.report_at {
            return Ok(());
        }
        self.report_at = self.stream.position + BYTES_BETWEEN_REPORTS;
        if self.stream.position > MAX_BYTES {
            return Err(self.refuse("1 TiB"));
        }
        self.importer.report(Work::default()).map_err(Halt::Refused)
    }

    fn read_symbol(&mut self, length: u64) -> Result<(), Halt> {
        let id = self.id()?;
        let length = length
            .checked_sub(self.index.id_bytes as u64)
            .filter(|&length| length <= MAX_SYMBOL_BYTES);
        let text = self.stream.take(length.ok_or_else(damaged)? as usize)?;
        self.index
            .classes
            .add_symbol(id, text)
            .ok_or_else(|| self.refuse("1 GiB of names"))
    }

    fn read_name_of_class(&mut self) -> Result<(), Halt> {
        self.stream.skip(4)?;
        let class = self.id()?;
        self.stream.skip(4)?;
        let symbol = self.id()?;
        self.index.classes.name_symbols.insert(class, symbol);
        self.check_class_count(self.index.classes.name_symbols.len())
    }

    fn check_class_count(&self, count: usize) -> Result<(), Halt> {
        if count > MAX_CLASSES {
            Err(self.refuse("1,000,000 classes"))
        } else {
            Ok(())
        }
    }

    fn read_heap(&mut self, end: u64) -> Result<(), Halt> {
        while self.stream.position < end {
            self.report()?;
            let bytes = self.stream.peek(MAX_HEAD_BYTES)?;
            if let Some(head) = Head::read(bytes, self.index.id_bytes) {
                self.add_object(head, end)?;
            } else if matches!(bytes, [top::HEAP_SEGMENT | top::HEAP_END, ..]) && end == u64::MAX {
                break;
            } else {
                self.read_other()?;
            }
        }
        Ok(())
    }

    #[inline]
    fn add_object(&mut self, head: Head, end: u64) -> Result<(), Halt> {
        let offset = self.stream.position;
        if !head.id.is_multiple_of(8) || offset + head.record_bytes() > end {
            return Err(damaged());
        }
        self.stream.skip(head.record_bytes())?;
        let index = &mut self.index;
        index.objects += 1;
        index.gaps.add(&head);
        if let Shape::Instance { class } = head.shape {
            let extends = || index.classes.extends(class, "java/lang/ThreadLocal");
            if *self.is_thread_local.entry(class).or_insert_with(extends)
                && index.thread_locals.len() < MAX_THREAD_LOCALS
            {
                index.thread_locals.insert(head.id);
            }
        }
        if index.runs.add(&head, offset).is_none() {
            return Err(damaged());
        }
        self.check_class_count(self.is_thread_local.len())
    }

    fn read_other(&mut self) -> Result<(), Halt> {
        let tag = self.stream.number(1)? as u8;
        let id = self.id()?;
        let (root, rest) = match tag {
            inner::CLASS => {
                let class = ClassDump::read(&mut self.stream, self.index.id_bytes)?;
                self.index
                    .runs
                    .add_chunk_of(id, self.stream.position)
                    .ok_or_else(damaged)?;
                self.index.classes.dumps.insert(id, class);
                self.index.objects += 1;
                return self.check_class_count(self.index.classes.dumps.len());
            }
            inner::STICKY_CLASS => return Ok(()),
            inner::THREAD => (Root::Thread(self.stream.number(4)? as u32), 4),
            inner::JNI_LOCAL | inner::JAVA_FRAME => (Root::Local(self.stream.number(4)? as u32), 4),
            inner::NATIVE_STACK | inner::THREAD_BLOCK => {
                (Root::Local(self.stream.number(4)? as u32), 0)
            }
            inner::JNI_GLOBAL => (Root::NativeGlobal, self.index.id_bytes as u64),
            inner::MONITOR | inner::UNKNOWN_ROOT => (Root::Other, 0),
            // The head of an object is read as a whole, unless the file ends within it.
            _ => {
                self.stream
                    .skip((MAX_HEAD_BYTES - 1 - self.index.id_bytes) as u64)?;
                return Err(damaged());
            }
        };
        self.index.roots.push((id, root));
        Ok(self.stream.skip(rest)?)
    }
}
