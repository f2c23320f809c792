//! Adds walks of the heaps to a live stream. Each heap's walks run on a thread of their own.

mod pace;
mod resident;
mod room;
mod sites;
mod sparse;
mod table;
mod walker;

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(super) use self::resident::Pages;
pub(crate) use self::room::Room;
pub(super) use self::room::release_free_memory;
pub(super) use self::sites::Finished;
pub(super) use self::sparse::{AddressMap, Cache, PAGE_BYTES, PageKind};
pub(super) use self::table::TableRule;
use self::table::WalkedTable;
use self::walker::{Common, Input, Walker};
use super::{Attachment, Options, Process, Purpose, Remote, Source, live};
use crate::error::Result;
use crate::model::{Action, Answer, HeapInfo, Message, Offer, Record, Request, Samples, Site};
use crate::support::lock;
use crate::walk::{Failure, Permit, Walked};

/// An agent that is older than the request for samples never answers it.
const SAMPLES_TIMEOUT: Duration = Duration::from_millis(1500);

/// Stands for a heap that can be read while its program runs.
pub(super) trait Walkable: Send {
    /// The walk also finds the holders of the sampled objects.
    fn walk(&mut self, samples: &Samples, permit: Permit) -> Result<Walked, Failure>;

    /// Returns the addresses that are reserved for the heap, if they are one dense range.
    fn addresses(&self) -> Option<Range<u64>> {
        None
    }

    /// Where the agent's stacks have only functions, this returns the stack of a sample with lines.
    fn exact_stack(&self, _sample: u64) -> Option<Arc<Site>> {
        None
    }

    /// Turns a stack as the agent sent it into one for people.
    fn restate(&mut self, _stack: &mut Site) {}
}

type Opener = Box<dyn FnMut(&HeapInfo) -> Option<Box<dyn Walkable>> + Send>;

/// Says how the heaps of one target are walked.
pub(super) struct WalkPlan {
    /// This is called once for each heap, and returns `None` for one that is not walked.
    pub open: Opener,
    pub table: TableRule,
    /// The target's offers of these actions are dropped while walks fill the class table.
    pub needless: &'static [Action],
    /// This is the size that the heap may grow to, in case the target does not say.
    pub limit_bytes: Option<u64>,
}

struct WithWalks {
    source: Box<dyn Source>,
    plan: WalkPlan,
    common: Arc<Common>,
    /// A heap that is not walked, or has ended, has `None`.
    heaps: BTreeMap<u32, Option<WalkedHeap>>,
    remote: Arc<WalksOnRequest>,
}

struct WalkedHeap {
    walker: Walker,
    /// This walk waits for the agent's second list of samples, until the given time.
    finished: Option<(Finished, Instant)>,
    /// This is that second list, which may have come with a record of another heap.
    later_samples: Option<Samples>,
    table: WalkedTable,
    /// The program waits for the last walk to be in a record.
    may_exit: bool,
}

struct WalksOnRequest {
    target: Arc<dyn Remote>,
    walkers: Mutex<BTreeMap<u32, Sender<Input>>>,
}

/// The error is a clause that says why a heap cannot be walked.
pub(super) fn open_memory(process: &Process) -> Result<File, String> {
    live::open_memory(process).map_err(|error| {
        format!("heaptop cannot read the process's memory ({error}); run it with sudo")
    })
}

impl Attachment {
    /// Takes the place of [`with_first_requests`](Self::with_first_requests). Where a walk fills the
    /// class table, the target is asked for a census only if the user wants one or walks keep failing.
    fn with_walks(self, plan: WalkPlan, process: Process, options: &Options) -> Result<Self> {
        options.ask_for_sites(&*self.remote)?;
        if options.purpose == Purpose::Gate {
            self.remote.request(&Request::new(0, Action::HoldExit))?;
        }
        let has_census = options.census || plan.table == TableRule::WhileTargetLacksOne;
        if has_census {
            options.ask_for_census(&*self.remote)?;
        }
        let common = Common {
            process,
            target: Arc::downgrade(&self.remote),
            options: options.clone(),
            has_census,
        };
        let remote = Arc::new(WalksOnRequest {
            target: self.remote,
            walkers: Mutex::default(),
        });
        Ok(Self {
            remote: remote.clone(),
            source: Box::new(WithWalks {
                source: self.source,
                plan,
                common: Arc::new(common),
                heaps: BTreeMap::new(),
                remote,
            }),
        })
    }

    /// `plan` gets the process's memory. Its error is a clause that says why there are no walks.
    pub(super) fn with_walks_if_possible(
        self,
        plan: impl FnOnce(&Process, File) -> Result<WalkPlan, String>,
        process: Process,
        options: &Options,
    ) -> Result<Self> {
        let plan = options.walk.then(|| plan(&process, open_memory(&process)?));
        self.with_plan(plan, process, options)
    }

    /// `plan` is `None` if the user wants no walks.
    pub(super) fn with_plan(
        self,
        plan: Option<Result<WalkPlan, String>>,
        process: Process,
        options: &Options,
    ) -> Result<Self> {
        match plan {
            Some(Ok(plan)) => self.with_walks(plan, process, options),
            Some(Err(why)) => self.without_walks(&why).with_first_requests(options),
            None => self.with_first_requests(options),
        }
    }

    /// Tells the user in each record why there are no walks. `why` is a clause.
    fn without_walks(self, why: &str) -> Self {
        Self {
            source: Box::new(WithNote {
                source: self.source,
                note: format!("No heap walk: {why}"),
            }),
            ..self
        }
    }
}

impl Remote for WalksOnRequest {
    fn request(&self, request: &Request) -> Result<()> {
        if request.action != Action::Walk {
            return self.target.request(request);
        }
        if let Some(walker) = lock(&self.walkers).get(&request.heap) {
            // The walker ends only with its heap.
            let _ = walker.send(Input::WalkNow);
        }
        Ok(())
    }
}

impl Source for WithWalks {
    fn next(&mut self) -> Message {
        let mut message = self.source.next();
        match &mut message {
            Message::Description(description) => {
                for info in &description.heaps {
                    self.add_heap(info);
                }
            }
            Message::Record(record) => self.add_to(Arc::make_mut(record)),
            Message::End(_) => {}
        }
        message
    }
}

impl WithWalks {
    fn add_heap(&mut self, info: &HeapInfo) {
        self.heaps.entry(info.id).or_insert_with(|| {
            let walker = Walker::start(info.id, (self.plan.open)(info)?, self.common.clone());
            lock(&self.remote.walkers).insert(info.id, walker.inputs.clone());
            Some(WalkedHeap {
                walker,
                finished: None,
                later_samples: None,
                may_exit: false,
                table: WalkedTable::new(self.plan.table),
            })
        });
    }

    fn add_to(&mut self, record: &mut Record) {
        self.take_samples(record);
        let Some(Some(heap)) = self.heaps.get_mut(&record.heap) else {
            return;
        };
        let has_made_last_walk = heap.walker.has_made_last_walk();
        heap.add_to(record);
        heap.may_exit |= has_made_last_walk;
        if heap.finished.is_none() && std::mem::take(&mut heap.may_exit) {
            // If this fails, the program has gone already.
            let _ = self.remote.request(&Request::new(0, Action::ReleaseExit));
        }
        record.usage.limit = record.usage.limit.or(self.plan.limit_bytes);
        if record.live_by_walk {
            let is_needless = |action: Action| self.plan.needless.contains(&action);
            (record.offers).retain(|offer| !offer.action.is_some_and(is_needless));
        }
    }

    /// Takes the answers to the walkers' requests out of a record. A refusal counts as no samples.
    fn take_samples(&mut self, record: &mut Record) {
        let Some(answers) = &mut record.answers else {
            return;
        };
        let is_ending = |answer: &Answer| {
            answer.refusal.is_none()
                && (answer.request.as_ref())
                    .is_some_and(|request| request.action == Action::HoldExit)
        };
        if let Some(Some(main)) = self.heaps.get(&0).filter(|_| answers.iter().any(is_ending)) {
            main.walker.begin_last_walk();
        }
        let heap_of = |answer: &Answer| {
            let request = answer.request.as_ref()?;
            (request.action == Action::Samples).then_some(request.heap)
        };
        for answer in answers.extract_if(.., |answer| heap_of(answer).is_some()) {
            let Some(heap) = heap_of(&answer).and_then(|id| self.heaps.get_mut(&id)) else {
                continue;
            };
            if answer.refusal.as_deref() == Some(Answer::HEAP_HAS_ENDED) {
                *heap = None;
            } else if let Some(heap) = heap {
                heap.receive(answer.samples.map(Arc::unwrap_or_clone).unwrap_or_default());
            }
        }
    }
}

impl WalkedHeap {
    fn take_finished(&mut self) {
        if let Some(finished) = self.walker.take_finished() {
            self.finished = Some((finished, Instant::now() + SAMPLES_TIMEOUT));
        }
    }

    fn receive(&mut self, samples: Samples) {
        self.take_finished();
        if self.finished.is_some() && self.later_samples.is_none() {
            self.later_samples = Some(samples);
        } else {
            let _ = self.walker.inputs.send(Input::Samples(samples));
        }
    }

    fn add_to(&mut self, record: &mut Record) {
        self.take_finished();
        let later = self.later_samples.take();
        let is_ready = |(finished, deadline): &mut (Finished, Instant)| {
            later.is_some() || finished.samples.objects.is_empty() || *deadline <= Instant::now()
        };
        let mut rows = None;
        if let Some((finished, _)) = self.finished.take_if(is_ready) {
            let walked = finished.with_sites(&later.unwrap_or_default());
            record.walk = Some(Arc::new(walked.walk));
            rows = Some(walked.classes);
        }
        self.table.apply(record, rows);
        let failure = self.walker.note();
        // Until a walk succeeds, a target whose walks fail is judged and asked as one without walks.
        if self.table.has_walked() || failure.is_none() {
            record.offers.push(Offer::new(Action::Walk, Some(0)));
        }
        record.notes.extend(failure);
    }
}

struct WithNote {
    source: Box<dyn Source>,
    note: String,
}

impl Source for WithNote {
    fn next(&mut self) -> Message {
        let mut message = self.source.next();
        if let Message::Record(record) = &mut message {
            Arc::make_mut(record).notes.push(self.note.clone());
        }
        message
    }
}
