//! The agent's thread: serves monitors until the last has gone. It takes the interpreter's lock
//! about once a second, and keeps the books without it.

use std::sync::mpsc::{Receiver, SyncSender, channel};
use std::time::{Duration, Instant};

use super::census::predicted_pause;
use super::collections::SPACING;
use super::entry::program_of;
use super::measures::heap_info;
use super::records::Books;
use super::stacks::Stacks;
use super::start::has_exited;
use super::tracker::{self, Harvest};
use super::vm::{Api, Runtime, Visitor};
use crate::agent::guard::{guarded, has_panicked};
use crate::agent::load::Audience;
use crate::ipc::{Link, Publisher};
use crate::model::{Action, Description, Offer, Record, Request, TICK};

const FULL_COLLECTION_NANOS_PER_BLOCK: u64 = 100;
const GIVEN_UP: &str = "The census was given up, to stay within --max-pause";

pub(super) enum Event {
    Harvest(Box<Harvest>),
    /// A collection came too soon after the last for a record of its own.
    Unrecorded,
    Link(Link),
    /// The interpreter is exiting, and waits a moment for this to be dropped.
    Exiting(SyncSender<()>),
}

struct Session<'a> {
    visitor: &'a Visitor,
    runtime: &'static Runtime,
    publisher: &'a Publisher,
    books: Books,
    /// The budget of the last request for a census, which `None` does not bound.
    budget: Option<Option<Duration>>,
    wants_census: bool,
    census_given_up: bool,
    sites: bool,
    /// How many the allocator had out when a census was last asked for.
    blocks: u64,
    next_record: Instant,
    next_chores: Instant,
}

pub(super) fn run(api: &Api, visitor: &Visitor, exact: bool, gate: SyncSender<()>) -> Option<()> {
    let (sender, events) = channel();
    let (links, command_line) = (sender.clone(), std::fs::read("/proc/self/cmdline").ok()?);
    let target = Description::new(
        &program_of(&String::from_utf8_lossy(&command_line)),
        &format!("CPython 3.{}", api.version.minor),
    );
    let publisher = Publisher::new(target, move |link| _ = links.send(Event::Link(link)));
    publisher.add_heap(heap_info(exact));
    // Before the lock is waited for, which C code can hold for long.
    publisher.listen().ok()?;
    let runtime = visitor.visit(|gil| {
        let runtime = (!has_exited()).then(|| Runtime::get(gil)).flatten()?;
        tracker::install(gil, runtime, exact, sender);
        Some(runtime)
    });
    let reason = runtime.and_then(|runtime| {
        let now = Instant::now();
        let session = Session {
            visitor,
            runtime,
            publisher: &publisher,
            books: Books::new(exact),
            budget: None,
            wants_census: false,
            census_given_up: false,
            sites: false,
            blocks: 0,
            next_record: now + TICK,
            next_chores: now + TICK,
        };
        guarded(|| session.serve(&events, gate)).flatten()
    });
    publisher.close(reason.unwrap_or("the agent failed and detached"));
    Some(())
}

impl Session<'_> {
    /// Returns why it has ended, unless it has failed.
    fn serve(mut self, events: &Receiver<Event>, gate: SyncSender<()>) -> Option<&'static str> {
        let (mut audience, mut gate) = (Audience::awaited(), Some(gate));
        while audience.remains(self.publisher) {
            let wait =
                self.next_record.min(self.next_chores).saturating_duration_since(Instant::now());
            match events.recv_timeout(wait) {
                Ok(Event::Harvest(harvest))
                    if harvest.counts.as_ref().is_some_and(|it| it.is_out_of_memory) =>
                {
                    return Some("the agent ran out of address space and detached");
                }
                Ok(Event::Harvest(harvest)) => self.publish(*harvest),
                Ok(Event::Unrecorded) => {
                    self.next_record = self.next_record.min(Instant::now() + 2 * SPACING)
                }
                Ok(Event::Link(Link::Changed)) => audience.has_come(),
                Ok(Event::Link(Link::Request(request, _))) => self.obey(&request),
                Ok(Event::Exiting(_waiting)) => self.publisher.close("the program has exited"),
                Err(_) => {
                    self.visit();
                    // A monitor asks for a census last.
                    gate.take_if(|_| self.budget.is_some());
                }
            }
            (!has_panicked()).then_some(())?;
            if self.publisher.is_closed() {
                break;
            }
        }
        Some("the agent detached")
    }

    fn obey(&mut self, request: &Request) {
        match request.action {
            // A second monitor asks too, and the books have all that it wants.
            Action::Census if request.max_pause_ns.is_some() && self.books.has_census() => return,
            Action::Census => {
                self.budget = Some(request.max_pause_ns.map(Duration::from_nanos));
                self.wants_census = true;
            }
            Action::StartSites | Action::StopSites => {
                self.sites = request.action == Action::StartSites;
                if !self.sites {
                    self.books.ledger.forget_stacks();
                }
            }
            // This pause is only for a user who has accepted it.
            Action::Collect if request.max_pause_ns.is_none() && !has_exited() => {
                return self.runtime.collect(self.visitor);
            }
            _ => return,
        }
        if self.budget.is_some() {
            self.next_record = Instant::now();
        }
    }

    fn visit(&mut self) {
        let (now, visitor) = (Instant::now(), self.visitor);
        let wants_record = self.next_record <= now;
        self.next_chores = now + TICK;
        if wants_record {
            self.next_record = now + TICK;
        }
        if has_exited() {
            return;
        }
        visitor.visit(|gil| {
            tracker::check_hooks(gil);
            let is_collecting = tracker::with(gil, |tracker| {
                self.books.released.drain(..).for_each(|handle| tracker.sampler.release(handle));
                self.books
                    .ledger
                    .measure_spare(true, |_, handle| tracker.sampler.spare_bytes(gil, handle));
                if tracker.sampler.stacks.is_some() != self.sites {
                    tracker.sampler.stacks = self.sites.then(Stacks::default);
                }
                tracker.is_collecting()
            })?;
            self.runtime.hear_collections(gil);
            let is_due = self.wants_census && !is_collecting;
            if is_due {
                (self.blocks, self.wants_census) = (gil.allocated_blocks(), false);
            }
            let fits =
                |budget: &Option<_>| budget.is_none_or(|it| predicted_pause(self.blocks) <= it);
            let census = self.budget.filter(|_| is_due).filter(fits);
            if wants_record || census.is_some() {
                let counted = tracker::harvest(gil, census);
                self.census_given_up = census.map_or(self.census_given_up, |_| !counted);
            }
            Some(())
        });
    }

    fn publish(&mut self, harvest: Harvest) {
        if harvest.hooks_were_off && harvest.census.is_none() {
            self.wants_census = true;
            self.next_chores = Instant::now();
        }
        if !self.wants_census {
            self.next_record = Instant::now() + TICK;
        }
        let mut record = self.books.enter(harvest, self.sites);
        record.notes.extend(self.census_given_up.then(|| GIVEN_UP.to_owned()));
        record.offers = self.offers(&record);
        self.publisher.publish(record);
    }

    fn offers(&self, record: &Record) -> Vec<Offer> {
        let blocks = self.books.live_objects() + if record.partial { self.blocks } else { 0 };
        let offers = [
            (Action::Census, predicted_pause(blocks).as_nanos() as u64),
            (Action::Collect, blocks * FULL_COLLECTION_NANOS_PER_BLOCK),
            (if self.sites { Action::StopSites } else { Action::StartSites }, 0),
        ];
        offers.map(|(action, pause)| Offer::new(action, Some(pause))).into()
    }
}
