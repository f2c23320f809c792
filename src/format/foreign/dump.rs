//! Walks the heap in a dump of any runtime, and makes a record of it.

use std::cell::Cell;
use std::sync::Arc;

use super::import::{Importer, Table, Time};
use crate::error::{Error, Result};
use crate::format::Work;
use crate::model::{Accuracies, Accuracy, Class, Kind, Measure, Record, Tally, Usage};
use crate::walk::{
    self, Address, Census, Failure, Names, Object, Reference, Row, StillHeap, Stop, Walked,
};

/// Progress is reported after this many objects.
const OBJECTS_BETWEEN_REPORTS: u64 = 1 << 18;
/// A note says so if more than this share of the objects is unreachable.
const NOTABLE_GARBAGE: f64 = 0.05;

pub(super) trait Dump: StillHeap {
    /// Counts the objects in the file, reachable or not.
    fn object_count(&self) -> u64;

    fn for_each_object(&mut self, each: impl FnMut(Object)) -> Result<(), Stop>;
}

/// Holds what a file says besides its heap.
pub(super) struct Facts<'a> {
    pub file: &'a str,
    pub time: Option<Time>,
    pub accuracy: Accuracy,
    /// If a part of the heap is missing, this clause says why.
    pub flaw: Option<String>,
}

pub(super) fn import(mut dump: impl Dump, facts: Facts, importer: &mut Importer) -> Result<()> {
    let file = facts.file;
    if let Some(flaw) = &facts.flaw {
        // Among whole dumps, a part of one would look like a fall and a rise.
        if importer.has_several_files() || dump.object_count() == 0 {
            return importer.warn(format!("{file} {flaw}, and is left out"));
        }
        importer.warn(format!(
            "{file} {flaw}, so its classes and holders have too few objects"
        ))?;
    }
    let failed = |failure| {
        Error::new(
            format!("{file} cannot be walked: {failure}"),
            "Make the dump again.",
        )
    };
    let (walk, rows) = match (walk(&mut dump, importer)?, facts.flaw.is_some()) {
        (Ok(walked), false) => (Some(walked.walk), walked.classes),
        (Err(failure), false) => return Err(failed(failure)),
        // The chain to an object can be in the missing part, so all objects count.
        (walked, true) => (
            walked.ok().map(|walked| walked.walk),
            count_all(&mut dump).map_err(failed)?,
        ),
    };
    let reachable = walk.as_ref().map_or(0, |walk| walk.reachable.objects);
    let unreached = 1.0 - reachable as f64 / dump.object_count() as f64;
    let note = match facts.flaw {
        Some(_) => "have no known holder, and count although they may be garbage.",
        None => "are left out: garbage, or held only weakly or by the VM.",
    };
    let note = format!("{:.0} % of the objects {note}", 100.0 * unreached);
    let partial = facts.flaw.is_some();
    let accuracy = if partial {
        Accuracy::Estimated
    } else {
        facts.accuracy
    };
    let has_subtypes = rows.iter().any(|row| !row.subtypes.is_empty());
    let record = Record {
        kind: Kind::Census,
        accuracy: Accuracies::default()
            .with(&[Measure::Live, Measure::Sizes], Some(accuracy))
            .with(&[Measure::Subtypes], has_subtypes.then_some(accuracy)),
        usage: Usage {
            live: walk
                .as_ref()
                .filter(|_| !partial)
                .map(|walk| walk.reachable.bytes),
            ..Usage::default()
        },
        partial,
        notes: Vec::from_iter((unreached > NOTABLE_GARBAGE).then_some(note)),
        live_by_walk: walk.is_some(),
        walk: walk.map(Arc::new),
        ..Record::default()
    };
    importer.add(Table {
        place: file.into(),
        heap: "main".into(),
        record,
        time: facts.time,
        classes: Box::new(rows.into_iter().map(|row| (String::new(), class_of(row)))),
    })
}

/// Nothing changes during the walk of a dump, so no tally has the error that stands for that.
fn class_of(mut row: Row) -> Class {
    for subtype in &mut row.subtypes {
        subtype.live.error = None;
    }
    Class {
        name: row.name,
        live: Some(Tally {
            error: None,
            ..row.live
        }),
        sizes: Some(row.sizes),
        subtypes: Some(row.subtypes).filter(|subtypes| !subtypes.is_empty()),
        ..Class::default()
    }
}

fn count_all(dump: &mut impl Dump) -> Result<Vec<Row>, Failure> {
    let mut census = Census::default();
    if let Err(Stop::Failed(failure)) = dump.for_each_object(|object| census.add_still(object)) {
        return Err(*failure);
    }
    Ok(census.rows_of_still(dump.names()))
}

/// The outer error is that of the sink.
fn walk(dump: &mut impl Dump, importer: &mut Importer) -> Result<Result<Walked, Failure>> {
    // The engine goes through the heap twice.
    let all_scans = 2 * dump.object_count();
    let scans = Cell::new(0);
    let mut report_at = 0;
    let mut stopped = Ok(());
    let mut permit = |more_bytes| {
        if more_bytes > 0 || scans.get() >= report_at {
            report_at = scans.get() + OBJECTS_BETWEEN_REPORTS;
            let walked = Some((scans.get() as f64 / all_scans as f64).min(1.0));
            stopped = importer.report(Work { walked, more_bytes });
        }
        stopped
            .clone()
            .map_err(|error| Failure::Refused(error.cause().into()))
    };
    let mut walked = walk::walk(
        &mut Counting {
            dump,
            scans: &scans,
        },
        &mut permit,
    );
    if let Ok(Walked { walk, .. }) = &mut walked {
        walk.is_of_a_dump = true;
    }
    stopped.map(|()| walked)
}

struct Counting<'a, D> {
    dump: &'a mut D,
    scans: &'a Cell<u64>,
}

impl<D: Dump> StillHeap for Counting<'_, D> {
    fn names(&self) -> &Names {
        self.dump.names()
    }

    fn used_bytes(&self) -> u64 {
        self.dump.used_bytes()
    }

    fn roots(&self) -> Vec<Reference> {
        self.dump.roots()
    }

    #[inline]
    fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        self.scans.set(self.scans.get() + 1);
        self.dump.scan(object, part, references)
    }
}
