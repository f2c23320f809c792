//! The calls of a collector.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use super::heap::HeapCore;
use super::journal::{Entry, Journal, Summary};
use super::misuse::Fault;
use super::mutator::Seat;
use super::population::NEWBORN;
use super::report::{Clock, Event, Report};
use super::switch::Switch;
use super::{Object, Reporting, Space, SubtypeId, ThreadId};
use crate::model::{Kind, Usage, now_ns};
use crate::support::lock;

/// What set a collection off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trigger {
    /// An allocation by the thread that begins the collection set it off.
    Allocation,
    /// Something else in the program set it off, such as a timer or an explicit call.
    Program,
    /// A monitor asked for it. The record says `forced`.
    Monitor,
}

/// A collection under way. One that is dropped, or overtaken by the next, counts as misuse.
#[must_use = "a collection must be finished"]
pub struct Collection(Switch<Open>);

struct Open {
    ticket: Ticket,
    began: Instant,
    pause: Option<Duration>,
    summary: Option<Box<Summary>>,
}

/// Names a collection to those who report to it.
#[derive(Clone)]
struct Ticket {
    heap: Arc<HeapCore>,
    thread: ThreadId,
    clock: Clock,
}

impl Ticket {
    fn is_open(&self, journal: &Journal) -> bool {
        journal.clock.collecting && journal.clock.finished == self.clock.finished
    }
}

impl Collection {
    pub(super) fn begin(seat: &Switch<Seat>, kind: Kind, trigger: Trigger, cause: &str) -> Self {
        Self(seat.map(|Seat { heap, shared, .. }| {
            let began = Instant::now();
            let clock = heap.write(|journal| {
                let classes = heap.classes.load(Relaxed);
                if journal.clock.collecting {
                    heap.faults.count(Fault::Unfinished);
                    journal.end(classes, None);
                }
                journal.begin(classes);
                heap.birth_stamp
                    .store(journal.clock.finished.wrapping_add(1), Relaxed);
                journal.clock
            });
            if !kind.is_collection() {
                heap.faults.count(Fault::BadArgument);
            }
            let summary = Summary {
                thread: shared.id,
                kind: if kind.is_collection() {
                    kind
                } else {
                    Kind::Major
                },
                trigger,
                cause: heap.name(cause),
                time_ns: 0,
                pause: Duration::ZERO,
                usage: Usage::default(),
            };
            let ticket = Ticket {
                heap: heap.clone(),
                thread: shared.id,
                clock,
            };
            Open {
                ticket,
                began,
                pause: None,
                summary: Some(Box::new(summary)),
            }
        }))
    }

    /// Makes a reporter for one marking, copying or sweeping thread. Drop it before the finish.
    pub fn marker(&self) -> Marker {
        Marker(self.0.map(|Open { ticket, .. }| Marking {
            report: *lock(&ticket.heap.journal).blank_report(),
            reporting: ticket.heap.config.reporting,
            known: 0,
            ticket: ticket.clone(),
        }))
    }

    /// Sets how long the program really stood still, for a concurrent or incremental collector. By
    /// default the pause is the time from the beginning to the finish.
    pub fn set_pause(&mut self, pause: Duration) {
        if let Some(open) = self.0.on_mut() {
            open.pause = Some(pause);
        }
    }

    /// Ends the collection. `usage` has whatever the runtime knows; the probe adds live and dead.
    pub fn finish(mut self, usage: Usage) {
        let Some(open) = self.0.on_mut() else { return };
        let Some(mut summary) = open.summary.take() else {
            return;
        };
        summary.pause = open.pause.unwrap_or_else(|| open.began.elapsed());
        (summary.time_ns, summary.usage) = (now_ns(), usage);
        open.end(Some(summary));
    }
}

impl Open {
    fn end(&self, summary: Option<Box<Summary>>) {
        let heap = &self.ticket.heap;
        heap.write(|journal| {
            if self.ticket.is_open(journal) {
                if summary.is_none() {
                    heap.faults.count(Fault::Unfinished);
                }
                journal.end(heap.classes.load(Relaxed), summary);
            }
        });
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        if self.summary.is_some() {
            self.end(None);
        }
    }
}

/// Where one thread of a collection reports objects. Markers share nothing until they are dropped.
pub struct Marker(pub(super) Switch<Marking>);

pub(super) struct Marking {
    ticket: Ticket,
    /// The report is not boxed while it is written, which saves a load for each object.
    report: Report,
    reporting: [Reporting; 2],
    /// Class ids below this are known to be good.
    known: u32,
}

impl Marker {
    /// Reports a survivor that stays in its space. Ignored where the space reports deaths.
    #[inline]
    pub fn live(&mut self, object: Object) {
        if let Some(marking) = self.reporting(object.space, Reporting::Survivors) {
            marking.enter(Event::Survived, object);
        }
    }

    /// Reports a survivor that moves from the new space to the old, in place of [`live`](Self::live).
    #[inline]
    pub fn promoted(&mut self, object: Object) {
        if let Some(marking) = self.0.on_mut() {
            marking.enter(Event::Promoted, object.in_space(Space::New));
        }
    }

    /// Reports a dead object. Ignored where the space reports survivors.
    #[inline]
    pub fn dead(&mut self, object: Object) {
        if let Some(marking) = self.reporting(object.space, Reporting::Deaths) {
            marking.enter(Event::Died, object);
        }
    }

    /// Says that `bytes` of a survivor are unused capacity. Give the space that it ends up in.
    #[inline]
    pub fn spare(&mut self, object: Object, bytes: u64) {
        let Some(marking) = self.0.on_mut().filter(|_| bytes > 0) else {
            return;
        };
        let class = marking.class(object);
        marking
            .report
            .row(Event::Spare, object.space, class)
            .add_object(bytes, 0);
    }

    /// Counts a survivor under `subtype` too. Give the space that it ends up in.
    #[inline]
    pub fn subtype(&mut self, object: Object, subtype: SubtypeId) {
        let Some(Marking { ticket, report, .. }) = self.0.on_mut() else {
            return;
        };
        let id = ticket.heap.checked(subtype.0, &ticket.heap.subtypes);
        report
            .row(Event::Subtype, object.space, id)
            .add_object(object.size, 0);
    }

    #[inline]
    fn reporting(&mut self, space: Space, reporting: Reporting) -> Option<&mut Marking> {
        self.0
            .on_mut()
            .filter(|marking| marking.reporting[space as usize] == reporting)
    }
}

impl Marking {
    #[inline]
    fn class(&mut self, object: Object) -> u32 {
        if object.class.0 < self.known {
            object.class.0
        } else {
            self.look_again(object.class.0)
        }
    }

    #[cold]
    fn look_again(&mut self, class: u32) -> u32 {
        let heap = &self.ticket.heap;
        self.known = heap.classes.load(Acquire);
        heap.checked(class, &heap.classes)
    }

    #[inline(always)]
    fn enter(&mut self, event: Event, object: Object) {
        let class = self.class(object);
        let Ticket { heap, clock, .. } = &self.ticket;
        let age = clock.age(object, &heap.faults);
        // A newborn is live where it was allocated, whether or not a marker meets it.
        if age != NEWBORN || event == Event::Died {
            self.report.enter(event, class, object, age, clock);
        }
    }
}

impl Drop for Marking {
    fn drop(&mut self) {
        let report = Box::new(std::mem::take(&mut self.report));
        let Ticket { heap, thread, .. } = &self.ticket;
        heap.write(|journal| {
            if self.ticket.is_open(journal) {
                journal.entries.push(Entry::Worked {
                    thread: *thread,
                    report,
                })
            } else {
                heap.faults.count(Fault::LateMarker)
            }
        });
    }
}
