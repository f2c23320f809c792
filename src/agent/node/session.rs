//! The agent's thread: serves monitors until the last has gone, and decides when to scan.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::books::Books;
use super::entry::program_of;
use super::port::{Port, Task};
use super::scan::{self, SIZE_LIMITS, Scan};
use super::stats;
use super::vm::reading;
use crate::agent::failure;
use crate::agent::guard::{guarded, has_panicked};
use crate::agent::load::Audience;
use crate::ipc::{Consent, Link, Publisher};
use crate::model::{Action, Description, Record, Request, TICK};
use crate::support::{Budget, keep_descriptors_apart, spawn};

/// Of one core, for the scans of all heaps together.
const SCAN_SHARE: f64 = 0.0125;
/// While object stats are on, every major collection is slow.
const WAIT_FOR_STATS: Duration = Duration::from_secs(5);
const EXITED: &str = "the program has exited";

pub(super) enum Event {
    Joined(Arc<Port>),
    /// A thread of JavaScript has ended.
    Left,
    /// With the address of the isolate.
    Collected(u64, Box<Record>),
    Done(Task),
    /// The heap, what was found in it, and the CPU time that took.
    Scanned(u32, Option<Scan>, Duration),
    Stats(String),
    Link(Link),
    /// The process is exiting, and waits a moment for this to be dropped.
    Exiting(SyncSender<()>),
}

struct Session<'a> {
    publisher: &'a Publisher,
    events: SyncSender<Event>,
    /// The main thread's comes first.
    heaps: Vec<Books>,
    budget: Budget,
    is_scanning: bool,
    /// The isolate whose object stats are wanted, and when to stop waiting for its collection.
    stats_for: Option<(u64, Option<Instant>)>,
}

pub(super) fn run(
    command_line: &str,
    version: u32,
    events: SyncSender<Event>,
    inbox: &Receiver<Event>,
    gate: SyncSender<()>,
) {
    let target = Description {
        size_limits: SIZE_LIMITS.into(),
        ..Description::new(program_of(command_line), &format!("Node {version}"))
    };
    let links = events.clone();
    let publisher = Publisher::new(target, move |link| _ = links.send(Event::Link(link)));
    let mut session = Session {
        publisher: &publisher,
        events,
        heaps: Vec::new(),
        budget: Budget::new(SCAN_SHARE),
        is_scanning: false,
        stats_for: None,
    };
    let reason = guarded(|| session.serve(inbox, gate)).flatten();
    session.heaps.iter().for_each(|books| books.port.leave());
    publisher.close(reason.unwrap_or("the agent failed and detached"));
}

/// For threads that joined as the session ended.
pub(super) fn turn_away(inbox: &Receiver<Event>) {
    for event in inbox.try_iter() {
        if let Event::Joined(port) = event {
            port.leave();
        }
    }
}

impl Session<'_> {
    /// Returns why it has ended, unless it has failed.
    fn serve(&mut self, inbox: &Receiver<Event>, gate: SyncSender<()>) -> Option<&'static str> {
        let (mut audience, mut gate) = (Audience::awaited(), Some(gate));
        while audience.remains(self.publisher) {
            let tick = self.heaps.iter().map(|books| books.next_tick).min();
            match inbox
                .recv_timeout(tick.map_or(TICK, |it| it.saturating_duration_since(Instant::now())))
            {
                Ok(Event::Joined(port)) => self.welcome(port)?,
                Ok(Event::Collected(isolate, record)) => {
                    if let Some(books) = self.heaps.iter_mut().find(|it| it.port.isolate == isolate)
                    {
                        books.collected(*record, self.publisher);
                    }
                }
                Ok(Event::Scanned(heap, scan, cost)) => {
                    self.is_scanning = false;
                    self.budget.spend(cost);
                    if let Some(books) = self.heaps.iter_mut().find(|it| it.id == heap) {
                        books.end_scan(scan, self.publisher);
                    }
                }
                Ok(Event::Done(task)) => self.go_on_with_stats(task),
                Ok(Event::Stats(table)) => drop(self.enter_stats(&table)),
                Ok(Event::Link(Link::Changed)) => audience.has_come(),
                Ok(Event::Link(Link::Request(request, consent))) => {
                    self.obey(&request, consent);
                    gate.take();
                }
                Ok(Event::Exiting(_waiting)) => self.publisher.close(EXITED),
                Ok(Event::Left) | Err(_) => {}
            }
            (!has_panicked()).then_some(())?;
            if self.publisher.is_closed() || self.heaps.first().is_some_and(|it| it.port.has_left())
            {
                return Some(EXITED);
            }
            self.do_chores();
        }
        Some("the agent detached")
    }

    fn welcome(&mut self, port: Arc<Port>) -> Option<()> {
        self.heaps.push(Books::open(port, self.publisher));
        if let [main] = &self.heaps[..] {
            main.port.ask(Task::Begin);
            self.publisher.listen().map_err(failure::report_listening).ok()?;
        }
        Some(())
    }

    fn do_chores(&mut self) {
        let now = Instant::now();
        for books in self.heaps.extract_if(.., |books| books.port.has_left()) {
            books.close(self.publisher);
        }
        for books in self.heaps.iter_mut().filter(|books| books.next_tick <= now) {
            books.tick(self.publisher);
        }
        if self.stats_for.is_some_and(|(_, until)| until.is_some_and(|it| it <= now)) {
            self.go_on_with_stats(Task::CollectForStats);
        }
        if !self.is_scanning {
            self.is_scanning = self.begin_scan().is_some();
        }
    }

    /// Of the heap that has waited longest. It runs beside this thread, so that records are not held up.
    fn begin_scan(&mut self) -> Option<()> {
        let orders = self.heaps.iter_mut().filter_map(|books| Some((books.order()?, books)));
        let ((_, order), books) = orders
            .filter(|((last, order), _)| last.is_none() || self.budget.allows(order.follows_major))
            .min_by_key(|((last, _), _)| *last)?;
        books.begin_scan();
        let (heap, port, events) = (books.id, books.port.clone(), self.events.clone());
        let work = move || {
            // SAFETY: the only descriptors of this thread are those that `reading` opens and closes.
            #[allow(unsafe_code)]
            unsafe {
                keep_descriptors_apart();
            }
            let scan = guarded(|| {
                reading(|| {
                    scan::run(port.anchor.as_ref().ok()?, &port.epochs, order, || port.has_left())
                })
            });
            let cost = clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default();
            let _ = events.send(Event::Scanned(heap, scan.flatten(), cost));
        };
        spawn("heaptop-scan", work).ok().map(drop)
    }

    /// These pauses are only for a user who has accepted them.
    fn obey(&mut self, request: &Request, consent: Consent) {
        let asked = self.heaps.iter().find(|books| books.has(request.heap));
        let Some(books) = asked.filter(|_| request.max_pause_ns.is_none()) else { return };
        books.port.set_consent(consent);
        match request.action {
            Action::Collect => books.port.ask(Task::Collect),
            Action::Census => {
                // Only the main thread can turn them on, for all isolates.
                self.stats_for = Some((books.port.isolate, None));
                self.heaps[0].port.ask(Task::StartStats);
            }
            _ => {}
        }
    }

    fn go_on_with_stats(&mut self, done: Task) {
        let Some((isolate, until)) = &mut self.stats_for else { return };
        match (done, self.heaps.iter().find(|books| books.port.isolate == *isolate)) {
            (Task::StartStats, Some(books)) => {
                books.port.ask(Task::CollectForStats);
                *until = Some(Instant::now() + WAIT_FOR_STATS);
            }
            _ => {
                self.heaps[0].port.ask(Task::StopStats);
                *until = None;
            }
        }
    }

    fn enter_stats(&mut self, table: &str) -> Option<()> {
        let (isolate, classes) = stats::parse(table)?;
        self.stats_for.take_if(|(wanted, _)| *wanted == isolate)?;
        let books = self.heaps.iter_mut().find(|books| books.port.isolate == isolate)?;
        books.enter_stats(classes, self.publisher);
        Some(())
    }
}
