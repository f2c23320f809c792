//! The agent's thread: serves monitors until the last has gone. It takes the interpreter's lock
//! about once a second, and keeps the books without it.

use std::sync::mpsc::{Receiver, SyncSender, channel};
use std::time::{Duration, Instant};

use super::census::{self, Limit, Order};
use super::collections::SPACING;
use super::entry::program_of;
use super::measures::heap_info;
use super::records::Books;
use super::stacks::Stacks;
use super::start::has_exited;
use super::tracker::{self, Harvest};
use super::vm::{Api, Runtime, StaticData, Visitor};
use crate::agent::failure;
use crate::agent::guard::{guarded, has_panicked};
use crate::agent::load::Audience;
use crate::ipc::{Consent, Link, Publisher};
use crate::model::{Action, Description, Kind, Offer, OwnPause, Record, Request, TICK};
use crate::support::PauseModel;

/// It predicts the pause of a full collection from the number of blocks.
const COLLECTION_PAUSE: PauseModel = PauseModel::new(Duration::from_millis(1), 100.0);
/// CPython lets any thread keep the GIL for this long, so a shorter hold is no pause of ours.
const SWITCH_INTERVAL: Duration = Duration::from_millis(5);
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
    /// The limit of the last request for a census.
    limit: Option<Limit>,
    census_pause: PauseModel,
    collection_pause: PauseModel,
    /// A pause of ours that no record has told of, and its cause.
    unreported: Option<(&'static str, Duration)>,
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
    let links = sender.clone();
    let command_line = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let target = Description::new(
        &program_of(&String::from_utf8_lossy(&command_line)),
        &format!("CPython 3.{}", api.version.minor),
    );
    let publisher = Publisher::new(target, move |link| _ = links.send(Event::Link(link)));
    publisher.add_heap(heap_info(exact));
    // Before the lock is waited for, which C code can hold for long.
    publisher.listen().map_err(failure::report_listening).ok()?;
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
            limit: None,
            census_pause: census::PAUSE,
            collection_pause: COLLECTION_PAUSE,
            unreported: None,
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
                Ok(Event::Link(Link::Request(request, consent))) => self.obey(&request, consent),
                Ok(Event::Exiting(_waiting)) => self.publisher.close("the program has exited"),
                Err(_) => {
                    self.visit();
                    // A monitor asks for a census last.
                    gate.take_if(|_| self.limit.is_some());
                }
            }
            (!has_panicked()).then_some(())?;
            if self.publisher.is_closed() {
                break;
            }
        }
        Some("the agent detached")
    }

    fn obey(&mut self, request: &Request, consent: Consent) {
        match request.action {
            // A second monitor asks too, and the books have all that it wants.
            Action::Census if request.max_pause_ns.is_some() && self.books.has_census() => return,
            Action::Census => {
                let budget = request.max_pause_ns.map(Duration::from_nanos);
                self.limit = Some(budget.map_or(Limit::Consent(consent), Limit::Budget));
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
                return self.runtime.collect(self.visitor, || !consent.is_withdrawn());
            }
            _ => return,
        }
        if self.limit.is_some() {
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
        let statics = self.wants_census.then(StaticData::find);
        visitor.visit(|gil| {
            let began = Instant::now();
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
            let order = statics
                .filter(|_| !is_collecting)
                .and_then(|statics| self.order(began, gil.allocated_blocks(), statics));
            let is_bounded = order.as_ref().map(|order| matches!(order.limit, Limit::Budget(_)));
            let counted = (wants_record || order.is_some()) && tracker::harvest(gil, order);
            self.account(is_bounded, counted, began.elapsed());
            Some(())
        });
    }

    /// Decides on the census that is wanted.
    fn order(&mut self, began: Instant, blocks: Option<u64>, statics: StaticData) -> Option<Order> {
        self.wants_census = false;
        self.blocks = blocks.unwrap_or_else(census::guess_blocks);
        let limit = self.limit.clone().filter(|limit| match limit {
            Limit::Budget(budget) => self.census_pause.predict(self.blocks) <= *budget,
            Limit::Consent(consent) => !consent.is_withdrawn(),
        })?;
        Some(Order { limit, began, blocks, statics })
    }

    /// Learns from one hold of the GIL. `is_bounded` is `None` if no census was begun in it.
    fn account(&mut self, is_bounded: Option<bool>, counted: bool, pause: Duration) {
        match is_bounded {
            Some(_) if counted => self.census_pause.learn(self.blocks, pause),
            Some(_) => {
                self.census_pause.learn_unfinished(self.blocks, pause);
                self.unreported = Some(("census, stopped early", pause));
            }
            None if pause > SWITCH_INTERVAL => {
                let longest = self.unreported.filter(|&(_, earlier)| earlier > pause);
                self.unreported = longest.or(Some(("reading the samples", pause)));
            }
            None => {}
        }
        if let Some(is_bounded) = is_bounded {
            self.census_given_up = is_bounded && !counted;
        }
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
        if let (Kind::Major, Some(pause)) = (record.kind, record.pause_ns) {
            self.collection_pause.learn(self.heap_blocks(&record), Duration::from_nanos(pause));
        }
        record.offers = self.offers(&record);
        record.own_pause = self.unreported.take().map(|(cause, pause)| OwnPause::new(cause, pause));
        self.publisher.publish(record);
    }

    fn heap_blocks(&self, record: &Record) -> u64 {
        self.books.live_objects() + if record.partial { self.blocks } else { 0 }
    }

    fn offers(&self, record: &Record) -> Vec<Offer> {
        let blocks = self.heap_blocks(record);
        let offers = [
            (Action::Census, self.census_pause.predict(blocks)),
            (Action::Collect, self.collection_pause.predict(blocks)),
            (if self.sites { Action::StopSites } else { Action::StartSites }, Duration::ZERO),
        ];
        offers.map(|(action, pause)| Offer::new(action, Some(pause.as_nanos() as u64))).into()
    }
}
