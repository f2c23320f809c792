//! The agent's foothold in one thread of JavaScript: it reports collections, and runs errands.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::scan::{Anchor, Epochs};
use super::session::Event;
use super::start::forget;
use super::vm::{Env, Errand, Errands, Hooks, Isolate, Value};
use crate::agent::guard::panic_if_told;
use crate::model::{Kind, Record, Usage, now_ns};
use crate::support::lock;

/// Those that are not named in [`Port::run`] are in `agent.js`.
#[derive(Clone, Copy, Debug)]
pub(super) enum Task {
    Begin,
    Measure,
    Collect,
    StartStats,
    CollectForStats,
    StopStats,
    Leave,
}

const TASKS: [Task; 7] = {
    use Task::*;
    [Begin, Measure, Collect, StartStats, CollectForStats, StopStats, Leave]
};

pub(super) struct Port {
    pub name: String,
    pub isolate: u64,
    /// Or why its pages cannot be read.
    pub anchor: Result<Anchor, &'static str>,
    pub epochs: Epochs,
    limit: AtomicU64,
    usage: Mutex<Usage>,
    /// Of the collection under way: when it began, and what was in use.
    began: Mutex<Option<(Instant, Option<u64>)>>,
    is_forcing: AtomicBool,
    /// The tasks that wait for the event loop, as bits. A blocked loop gets each only once.
    waiting: AtomicU8,
    has_left: AtomicBool,
    errands: Errands,
    events: SyncSender<Event>,
}

impl Port {
    pub(super) fn open(
        env: Env,
        name: String,
        tasks: Value,
        events: SyncSender<Event>,
    ) -> Option<()> {
        let port = Arc::new(Self {
            name,
            isolate: env.isolate.address(),
            limit: env.isolate.limit().into(),
            usage: env.isolate.usage().into(),
            anchor: Anchor::find(env),
            epochs: Epochs::default(),
            began: Mutex::default(),
            is_forcing: false.into(),
            waiting: 0.into(),
            has_left: false.into(),
            errands: Errands::default(),
            events,
        });
        Errands::open(env, tasks, port.clone())?;
        port.events.try_send(Event::Joined(port.clone())).map_err(|_| port.leave()).ok()
    }

    pub(super) fn ask(&self, task: Task) {
        if self.waiting.fetch_or(1 << task as u8, Relaxed) & (1 << task as u8) == 0 {
            self.errands.send(task as u8);
        }
    }

    /// Its hooks do nothing from now on, and come off when its event loop next turns.
    pub(super) fn leave(&self) {
        self.has_left.store(true, Relaxed);
        self.ask(Task::Leave);
        self.errands.close();
    }

    pub(super) fn has_left(&self) -> bool {
        self.has_left.load(Relaxed)
    }

    /// As of the last collection or [`Task::Measure`].
    pub(super) fn usage(&self) -> Usage {
        Usage { limit: Some(self.limit.load(Relaxed)), ..lock(&self.usage).clone() }
    }

    fn force(&self, collect: impl FnOnce()) {
        self.is_forcing.store(true, Relaxed);
        collect();
        self.is_forcing.store(false, Relaxed);
    }
}

impl Hooks for Port {
    fn before(&self, isolate: Isolate) {
        if !self.has_left() {
            self.epochs.begin();
            *lock(&self.began) = Some((Instant::now(), isolate.usage().used));
        }
    }

    fn after(&self, isolate: Isolate, kind: Kind) {
        let Some((began, used_before)) = lock(&self.began).take() else { return };
        let collections = self.epochs.end(kind);
        panic_if_told("collection");
        *lock(&self.usage) = isolate.usage();
        if kind == Kind::Major {
            self.limit.store(isolate.limit(), Relaxed);
        }
        let record = Record {
            time_ns: now_ns(),
            kind,
            collections,
            forced: self.is_forcing.load(Relaxed),
            pause_ns: Some(began.elapsed().as_nanos() as u64),
            usage: Usage { used_before, ..self.usage() },
            ..Record::default()
        };
        let _ = self.events.try_send(Event::Collected(self.isolate, Box::new(record)));
    }
}

impl Errand for Port {
    fn errands(&self) -> &Errands {
        &self.errands
    }

    fn run(self: &Arc<Self>, env: Env, function: Value, task: u8) {
        self.waiting.fetch_and(!(1 << task), Relaxed);
        match TASKS[usize::from(task)] {
            Task::Measure => *lock(&self.usage) = env.isolate.usage(),
            // Whoever asked for this pause has gone.
            Task::Collect | Task::CollectForStats if self.has_left() => {}
            Task::Collect => self.force(|| env.isolate.collect_all()),
            Task::CollectForStats => self.force(|| env.isolate.collect_once()),
            task => drop(env.string(&format!("{task:?}")).map(|it| env.call(function, &[it]))),
        }
        if let task @ (Task::StartStats | Task::CollectForStats) = TASKS[usize::from(task)] {
            let _ = self.events.try_send(Event::Done(task));
        }
    }

    fn end(self: &Arc<Self>) {
        if !self.has_left.swap(true, Relaxed) {
            forget(self.isolate);
            let _ = self.events.try_send(Event::Left);
        }
    }
}
