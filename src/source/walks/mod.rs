//! Adds walks of the heap to a live stream. They run on a thread of their own.

mod pace;
mod resident;
mod room;
mod sites;
mod table;
mod walker;

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use self::table::WalkedTable;
use self::walker::{Finished, Input, Walker};
use super::{Attachment, Options, Process, Remote, Source};
use crate::error::Result;
use crate::model::{Action, Message, Offer, Record, Request, Samples};
use crate::walk::{Failure, Permit, Walked};

/// An agent that is older than the request for samples never answers it.
const SAMPLES_TIMEOUT: Duration = Duration::from_millis(1500);

/// Stands for a heap that can be read while its program runs.
pub(super) trait Walkable: Send {
    /// `samples` are the handles of the objects whose holders are wanted.
    fn walk(&self, samples: &[u64], permit: Permit) -> Result<Walked, Failure>;

    /// Returns the size that the heap may grow to.
    fn limit_bytes(&self) -> u64;

    /// Returns the addresses that are reserved for the heap, if they are one dense range.
    fn addresses(&self) -> Option<Range<u64>>;
}

struct WithWalks {
    source: Box<dyn Source>,
    walker: Walker,
    /// This walk waits for the agent's second list of samples, until the given time.
    finished: Option<(Finished, Instant)>,
    table: WalkedTable,
    heap_limit: u64,
}

struct WalksOnRequest {
    target: Arc<dyn Remote>,
    walker: Sender<Input>,
}

impl Attachment {
    /// Takes the place of [`with_first_requests`](Self::with_first_requests). A walk counts every
    /// object, so the target is asked for a census only if the user wants one or walks keep failing.
    pub(super) fn with_walks(
        self,
        heap: Box<dyn Walkable>,
        process: Process,
        options: &Options,
    ) -> Result<Self> {
        options.ask_for_sites(&*self.remote)?;
        if options.census {
            options.ask_for_census(&*self.remote)?;
        }
        let heap_limit = heap.limit_bytes();
        let walker = Walker::start(heap, process, Arc::downgrade(&self.remote), *options);
        Ok(Self {
            remote: Arc::new(WalksOnRequest {
                target: self.remote,
                walker: walker.inputs.clone(),
            }),
            source: Box::new(WithWalks {
                source: self.source,
                walker,
                finished: None,
                table: WalkedTable::default(),
                heap_limit,
            }),
        })
    }

    /// Tells the user in each record why there are no walks. `why` is a clause.
    pub(super) fn without_walks(self, why: &str) -> Self {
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
        // The walker ends only with the stream.
        let _ = self.walker.send(Input::WalkNow);
        Ok(())
    }
}

impl Source for WithWalks {
    fn next(&mut self) -> Message {
        let mut message = self.source.next();
        if let Message::Record(record) = &mut message {
            self.add_to(Arc::make_mut(record));
        }
        message
    }
}

impl WithWalks {
    fn add_to(&mut self, record: &mut Record) {
        if let Some(finished) = self.walker.take_finished() {
            self.finished = Some((finished, Instant::now() + SAMPLES_TIMEOUT));
        }
        let samples = take_samples(record);
        let is_ready = |(finished, deadline): &mut (Finished, Instant)| {
            samples.is_some() || finished.samples.objects.is_empty() || *deadline <= Instant::now()
        };
        let mut rows = None;
        if let Some((mut finished, _)) = self.finished.take_if(is_ready) {
            sites::tie(&mut finished, &samples.unwrap_or_default());
            record.walk = Some(Arc::new(finished.walked.walk));
            rows = Some(finished.walked.classes);
        } else if let Some(samples) = samples {
            let _ = self.walker.inputs.send(Input::Samples(samples));
        }
        self.table.apply(record, rows);
        record.usage.limit.get_or_insert(self.heap_limit);
        let failure = self.walker.note();
        // Until a walk succeeds, a target whose walks fail is judged and asked as one without walks.
        if record.live_by_walk || failure.is_none() {
            record.offers.push(Offer::new(Action::Walk, Some(0)));
        }
        record.notes.extend(failure);
        if record.live_by_walk {
            let is_needless = |action| matches!(action, Some(Action::Census | Action::Holders));
            record.offers.retain(|offer| !is_needless(offer.action));
        }
    }
}

/// Takes the answers to the walker's requests out of a record. A refusal counts as no samples.
fn take_samples(record: &mut Record) -> Option<Samples> {
    let answers = record.answers.as_mut()?.extract_if(.., |answer| {
        (answer.request.as_ref()).is_some_and(|request| request.action == Action::Samples)
    });
    let latest = answers.last()?;
    Some(latest.samples.map(Arc::unwrap_or_clone).unwrap_or_default())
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
