//! The agent's foothold in one thread of JavaScript: it reports collections, and runs errands.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::scan::{Anchor, Epochs};
use super::session::Event;
use super::start::forget;
use super::vm::{Env, Errand, Errands, Hooks, Isolate, Value, reading};
use crate::agent::guard::panic_if_told;
use crate::ipc::Consent;
use crate::model::{Kind, Record, Usage, now_ns};
use crate::support::{PauseModel, lock};

/// The costs are those of a heap of small objects.
const PAUSES: [PauseModel; 2] = [
    PauseModel::new(Duration::from_millis(30), 5.0),
    PauseModel::new(Duration::from_millis(30), 12.0),
];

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
    /// V8's limit on the whole heap, and the part of that which only the young generation can use.
    limit: AtomicU64,
    young_reserve: Option<u64>,
    /// They predict the pauses of [`Task::Collect`] and [`Task::CollectForStats`] from the bytes in use.
    pauses: Mutex<[PauseModel; 2]>,
    /// This is the consent to the last of those two that was asked for.
    consent: Mutex<Consent>,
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
        let limit = env.isolate.limit();
        let anchor = reading(|| Anchor::find(env));
        let young_reserve = reading(|| anchor.ok()?.young_reserve(limit));
        let port = Arc::new(Self {
            name,
            isolate: env.isolate.address(),
            limit: limit.into(),
            young_reserve,
            pauses: PAUSES.into(),
            consent: Mutex::default(),
            usage: env.isolate.usage().into(),
            anchor,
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
        let limit =
            self.young_reserve.map(|reserve| self.limit.load(Relaxed).saturating_sub(reserve));
        Usage { limit, ..lock(&self.usage).clone() }
    }

    /// The pauses that a collection and V8's object stats are expected to cause.
    pub(super) fn predicted_pauses(&self) -> [Duration; 2] {
        let used = self.usage().used.unwrap_or(0);
        lock(&self.pauses).map(|model| model.predict(used))
    }

    /// A forced collection waits for the event loop, and is dropped if this is withdrawn meanwhile.
    pub(super) fn set_consent(&self, consent: Consent) {
        *lock(&self.consent) = consent;
    }

    fn force(&self, isolate: Isolate, for_stats: bool) {
        if self.has_left() || lock(&self.consent).is_withdrawn() {
            return;
        }
        let (used, began) = (isolate.usage().used.unwrap_or(0), Instant::now());
        self.is_forcing.store(true, Relaxed);
        if for_stats {
            isolate.collect_once()
        } else {
            isolate.collect_all()
        }
        self.is_forcing.store(false, Relaxed);
        lock(&self.pauses)[usize::from(for_stats)].learn(used, began.elapsed());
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
            Task::Collect => self.force(env.isolate, false),
            Task::CollectForStats => self.force(env.isolate, true),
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
