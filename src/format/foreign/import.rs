//! Makes one stream of tables that each stand alone: it gives classes their ids, and records their
//! numbers and times.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::format::files::{Event, Sink, Warning, Work};
use crate::model::{Class, Clock, Description, HeapInfo, Kind, Message, Record, Tables, limits};

/// Tables that have no time are placed this far apart.
const STEP_NS: u64 = 60_000_000_000;
/// A flaw that comes once tends to come in every table.
const MAX_WARNINGS: usize = 5;

/// Holds the state that the files so far have built up.
#[derive(Default)]
pub(in crate::format) struct Import {
    description: Description,
    heaps: Vec<Heap>,
    /// These records come from the file that is being read.
    records: u64,
    warnings: Vec<Warning>,
    has_several_files: bool,
}

#[derive(Default)]
struct Heap {
    /// The file has this name for the heap.
    key: String,
    tables: Tables,
    /// This lacks its classes.
    latest: Record,
}

/// Holds one table, as its file has it.
pub(super) struct Table {
    /// Messages name the table by this place in its file.
    pub place: String,
    pub heap: String,
    /// This record has no classes, `seq` or time.
    pub record: Record,
    pub time: Option<Time>,
    /// The classes have no ids yet. The text tells apart classes that have one name.
    pub classes: Box<dyn Iterator<Item = (String, Class)>>,
}

#[derive(Clone, Copy)]
pub(super) enum Time {
    Wall(u64),
    Elapsed(u64),
}

pub(super) struct Importer<'a, 'b> {
    import: &'a mut Import,
    sink: &'a mut Sink<'b>,
}

impl Import {
    pub(in crate::format) fn of_files(count: usize) -> Self {
        Self {
            has_several_files: count > 1,
            ..Self::default()
        }
    }

    pub(super) fn begin<'a, 'b>(
        &'a mut self,
        format: &str,
        file: &str,
        sink: &'a mut Sink<'b>,
    ) -> Result<Importer<'a, 'b>> {
        match &*self.description.runtime {
            "" => {
                let program = file.rsplit('/').next().unwrap_or(file);
                self.description = Description {
                    started_ns: 0,
                    ..Description::new(program, format)
                }
                .with_naming();
            }
            earlier if earlier != format => {
                let cause = format!(
                    "{file} is of another kind ({format}) than the files before it ({earlier})"
                );
                return Err(Error::new(cause, "Open them one at a time."));
            }
            _ => {}
        }
        (self.records, self.warnings) = (0, Vec::new());
        Ok(Importer { import: self, sink })
    }
}

impl Importer<'_, '_> {
    /// Lets a reader enter what the file says of its target. Changes count until the first table.
    pub(super) fn description(&mut self) -> Option<&mut Description> {
        self.import
            .heaps
            .is_empty()
            .then_some(&mut self.import.description)
    }

    /// Returns the latest record of any heap.
    pub(super) fn latest(&self) -> Option<&Record> {
        self.import
            .heaps
            .iter()
            .map(|heap| &heap.latest)
            .max_by_key(|record| record.time_ns)
    }

    pub(super) fn has_several_files(&self) -> bool {
        self.import.has_several_files
    }

    pub(super) fn report(&mut self, work: Work) -> Result<()> {
        (self.sink)(Event::Working(work))
    }

    pub(super) fn heap_count(&self) -> usize {
        self.import.heaps.len()
    }

    /// Warns about a table that cannot be read, in whole or in part.
    pub(super) fn warn(&mut self, text: String) -> Result<()> {
        self.tell(Warning::loss(text))
    }

    pub(super) fn remark(&mut self, text: String) -> Result<()> {
        self.tell(Warning::remark(text))
    }

    /// Notes the process that a table says it belongs to.
    pub(super) fn see_pid(&mut self, pid: u32, place: String) -> Result<()> {
        match self
            .import
            .description
            .pid
            .replace(pid)
            .filter(|&earlier| earlier != pid)
        {
            Some(earlier) => self.remark(format!(
                "{place}: process {pid} is read as if it went on from {earlier}"
            )),
            None => Ok(()),
        }
    }

    fn tell(&mut self, warning: Warning) -> Result<()> {
        self.import.warnings.push(warning.clone());
        // With no table yet, it may be what the whole file is refused for.
        match self.import.warnings.len() {
            _ if self.import.heaps.is_empty() => Ok(()),
            ..=MAX_WARNINGS => (self.sink)(Event::Warning(warning)),
            _ => Ok(()),
        }
    }

    /// Gives why, if the file had no table.
    pub(super) fn finish(self, file: &str) -> Result<Option<Error>> {
        let Import {
            records,
            warnings,
            heaps,
            description,
            ..
        } = self.import;
        if let Some(untold @ [_, ..]) = warnings.get(MAX_WARNINGS..).filter(|_| !heaps.is_empty()) {
            let text = format!("{file} has {} more flaws", untold.len());
            let is_loss = untold.iter().any(|warning| warning.is_loss);
            (self.sink)(Event::Warning(Warning { text, is_loss }))?;
        }
        Ok(match warnings.iter().find(|warning| warning.is_loss) {
            Some(first) if heaps.is_empty() => Some(Error::new(
                &first.text,
                "Nothing whole is in the file; make it again.",
            )),
            None if *records == 0 => {
                let cause = format!("{file} holds no {}", description.runtime);
                Some(Error::new(
                    cause,
                    "`heaptop report --help` says how to make such a file.",
                ))
            }
            _ => None,
        })
    }

    pub(super) fn add(&mut self, table: Table) -> Result<()> {
        let refusal = |cause| {
            Error::new(
                format!("{}: {cause}", table.place),
                "Check that the file is as its tool wrote it.",
            )
        };
        let at = self.heap_for(&table).map_err(refusal)?;
        if at == self.import.description.heaps.len() {
            self.describe(at, &table.record)?;
        }
        let (time_ns, clock) = self.time_of(at, &table)?;
        let tables = &mut self.import.heaps[at].tables;
        let classes = tables
            .changes(table.classes, table.record.partial)
            .map_err(refusal)?;
        if let Some(class) = classes.iter().find(|class| class.name.contains('\u{fffd}'))
            && self.import.records == 0
        {
            self.remark(format!(
                "{}: the name {} is not valid UTF-8; save the file in that encoding",
                table.place, class.name
            ))?;
        }
        let heap = &mut self.import.heaps[at];
        let seq = heap.latest.seq + 1;
        heap.latest = Record {
            heap: at as u32,
            seq,
            time_ns,
            clock,
            ..table.record
        };
        if let Some(walk) = &mut heap.latest.walk {
            Arc::make_mut(walk).time_ns = time_ns;
        }
        let record = Arc::new(Record {
            classes,
            ..heap.latest.clone()
        });
        self.import.records += 1;
        (self.sink)(Event::Message(Message::Record(record)))
    }

    fn heap_for(&mut self, table: &Table) -> Result<usize, &'static str> {
        let heaps = &mut self.import.heaps;
        // An address can come again for a new isolate, whose collections count from the start.
        let goes_on = |at: &usize| {
            table.record.kind == Kind::Census
                || heaps[*at].latest.collections < table.record.collections
        };
        if let Some(at) = heaps
            .iter()
            .rposition(|heap| heap.key == table.heap)
            .filter(goes_on)
        {
            return Ok(at);
        }
        limits::check_heap_count(heaps.len() + 1)?;
        heaps.push(Heap {
            key: table.heap.clone(),
            ..Heap::default()
        });
        Ok(heaps.len() - 1)
    }

    fn describe(&mut self, at: usize, record: &Record) -> Result<()> {
        let Import {
            description,
            heaps,
            warnings,
            ..
        } = &mut *self.import;
        let name = match heaps
            .iter()
            .filter(|heap| heap.key == heaps[at].key)
            .count()
        {
            1 => heaps[at].key.clone(),
            nth => format!("{}#{nth}", heaps[at].key),
        };
        let why = format!("not in the {}", description.runtime);
        let why = |measure| (!record.accuracy.has(measure)).then_some(&*why);
        let info = HeapInfo {
            id: at as u32,
            live_by_census: record.kind == Kind::Census,
            ..HeapInfo::new(&name, record.accuracy, why)
        };
        description.heaps.push(info);
        (self.sink)(Event::Message(Message::Description(Arc::new(
            description.clone(),
        ))))?;
        let held_back = warnings.iter().take(if at == 0 { MAX_WARNINGS } else { 0 });
        held_back
            .cloned()
            .try_for_each(|warning| (self.sink)(Event::Warning(warning)))
    }

    /// Once a table has had no time, later ones have only their order.
    fn time_of(&mut self, at: usize, table: &Table) -> Result<(u64, Option<Clock>)> {
        let last = &self.import.heaps[at].latest;
        let first = last.seq == 0;
        let last_ns = last.time_ns;
        let last_clock = last.clock;
        let given = match table.time {
            Some(Time::Wall(time_ns)) => Some((time_ns, None)),
            Some(Time::Elapsed(time_ns)) => Some((time_ns, Some(Clock::Elapsed))),
            None => None,
        };
        let flaw = match given {
            Some(given) if first || (given.1 == last_clock && given.0 >= last_ns) => {
                return Ok(given);
            }
            // Within a file it is the clock that went back, as it does in autumn.
            Some((_, clock)) if clock == last_clock && self.import.records == 0 => {
                let cause = format!(
                    "{}: its time is before that of the table before it",
                    table.place
                );
                return Err(Error::new(
                    cause,
                    "Give the files in the order that they were made.",
                ));
            }
            Some((_, clock)) if clock == last_clock => {
                Some("its time is before that of the table before it")
            }
            Some(_) if last.seq == 1 => Some("the table before it has no time"),
            None if !first && last_clock != Some(Clock::Order) => {
                Some("no time stands before this table")
            }
            _ => None,
        };
        if let Some(flaw) = flaw {
            self.remark(format!("{}: {flaw}, so no rate is given", table.place))?;
        }
        Ok((last_ns.saturating_add(STEP_NS), Some(Clock::Order)))
    }
}
