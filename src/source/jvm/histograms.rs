//! Watches a JVM that takes no agent, by its counters and by class histograms over the attach socket.

mod counters;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::counters::{EDEN_CAPACITY, Eden, gauges, time_stopped, used_is_stale};
use super::{Attachment, Process, inspect, socket};
use crate::agent::jvm::perf_data::PerfData;
use crate::error::Result;
use crate::format::foreign::Histograms;
use crate::model::{
    Accuracies, Accuracy, Action, Description, HeapInfo, Kind, Measure, Message, OwnPause,
    ProcessMemory, Record, TICK, Tally, now_ns,
};
use crate::schedule::{Job, Outcome, PauseModel, Scheduler, Timing, Unasked, Work};
use crate::source::Source;
use crate::source::requests::Requests;

/// The counters are checked this often for a collection, since there is least garbage right after
/// one.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const HISTOGRAMS: Unasked = Unasked::Repeated {
    share: 0.02,
    min_interval: Duration::from_secs(2),
};
/// These are the costs for each object. ZGC and Shenandoah cannot step through their heaps. They
/// follow references from the roots, and each object can then miss the processor's caches.
const STEPPING: PauseModel = PauseModel::new(Duration::from_millis(20), 25.0);
const FROM_ROOTS: PauseModel = PauseModel::new(Duration::from_millis(20), 300.0);
/// A histogram cannot be ended early. So an unasked one must fit even if all objects are this small.
const SMALLEST_OBJECT: u64 = 16;
/// The pause that a user is offered assumes this size, until a histogram has told the true one.
const USUAL_OBJECT: u64 = 32;

/// Says what the class histograms are for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Alone,
    /// They are taken only if walks fail, or the user asks.
    BesideWalks,
    /// The JVM takes no commands, so only its counters are read.
    CountersOnly,
}

struct Poller {
    role: Role,
    process: Process,
    ready: VecDeque<Message>,
    requests: Requests,
    tables: Histograms,
    /// Each record starts from this one.
    template: Record,
    from_roots: bool,
    /// The scheduler's unit of work is one object.
    scheduler: Scheduler,
    object_bytes: u64,
    eden: Eden,
    next_tick: Instant,
    memory_limit: Option<u64>,
}

/// `why` is a clause about the JVM, such as "it is older than JDK 11".
pub(super) fn attach(process: Process, role: Role, why: &str) -> Result<Attachment> {
    let note = if role == Role::Alone {
        // Whatever is wrong with the socket is an error now, and not a screen that stays empty.
        socket::command(&process, ["agentProperties", "", "", ""])?;
        format!("Class histograms only: {why}")
    } else {
        format!("No agent, and so no lines or allocation rates: {why}")
    };
    let counters = inspect::counters(&process);
    let identity = inspect::identity(&process);
    let why_absent = |measure| (measure != Measure::Live).then_some("it takes the agent");
    let heap = HeapInfo {
        live_by_census: true,
        ..HeapInfo::new("main", bound(), why_absent)
    };
    let target = Description {
        pid: Some(process.pid),
        heaps: vec![heap],
        ..Description::new(&identity.name, &identity.runtime).with_naming()
    };
    let flags = process.read("cmdline") + &process.read("environ");
    let from_roots = counters
        .as_ref()
        .and_then(PerfData::collector)
        .is_some_and(|collector| collector.is_concurrent())
        || ["+UseZGC", "+UseShenandoahGC"]
            .iter()
            .any(|flag| flags.contains(flag));
    let (requests, remote) = Requests::open()?;
    let now = Instant::now();
    let poller = Poller {
        role,
        ready: [Message::Description(Arc::new(target))].into(),
        requests,
        tables: Histograms::default(),
        template: Record {
            notes: vec![note],
            partial: true,
            collections: counters.as_ref().map_or(0, |counters| gauges(counters).0),
            ..Record::default()
        },
        from_roots,
        scheduler: Scheduler::new(if from_roots { FROM_ROOTS } else { STEPPING }, HISTOGRAMS),
        object_bytes: USUAL_OBJECT,
        eden: Eden::new(now),
        next_tick: now,
        memory_limit: process.memory_limit(),
        process,
    };
    Ok(Attachment {
        source: Box::new(poller),
        remote,
    })
}

fn bound() -> Accuracies {
    Accuracies::default().with(&[Measure::Live], Some(Accuracy::UpperBound))
}

impl Source for Poller {
    fn next(&mut self) -> Message {
        loop {
            if let Some(message) = self.ready.pop_front() {
                return message;
            }
            self.look();
            if self.ready.is_empty() && self.process.exits_within(POLL_INTERVAL) {
                return Message::End("the process has exited".into());
            }
        }
    }
}

impl Poller {
    fn look(&mut self) {
        for ticket in self.requests.take() {
            match ticket.request.action {
                Action::Census if self.role != Role::CountersOnly => self.scheduler.submit(ticket),
                _ => ticket.refuse("it takes the agent"),
            }
            self.next_tick = Instant::now();
        }
        let counters = inspect::counters(&self.process);
        let now = Instant::now();
        let (collections, mut usage) = counters.as_ref().map(gauges).unwrap_or_default();
        let new_collections = collections.saturating_sub(self.template.collections);
        self.template.collections = collections;
        let resident = self.process.resident_bytes();
        let eden_capacity = counters.as_ref().and_then(|all| all.number(EDEN_CAPACITY));
        let uncounted =
            eden_capacity.unwrap_or(0) as f64 * self.eden.share_in_use(new_collections, now);
        let by_counters = usage
            .used
            .filter(|_| !self.from_roots)
            .map(|used| used + uncounted as u64);
        let Some(bytes) = by_counters.into_iter().chain(resident).min() else {
            return;
        };
        if counters.as_ref().is_some_and(used_is_stale) {
            usage.used = None;
        }

        self.template.usage = usage;
        self.template.process = resident.map(|resident| ProcessMemory {
            resident,
            limit: self.memory_limit,
        });
        let objects = bytes / self.object_bytes;
        if self.role != Role::CountersOnly {
            self.template.offers = vec![self.scheduler.offer(Action::Census, objects)];
        }
        let timing = if new_collections > 0 {
            Timing::Good
        } else {
            Timing::Poor
        };
        let work = Work {
            worst_pause: self.worst_pause(bytes),
            timing,
            ..Work::new(0, objects)
        };
        if self.scheduler.is_due(now, &work)
            && self.process.check_running().is_ok()
            && let Some(job) = self.scheduler.next(now, &[work])
        {
            self.count(job);
        } else if now >= self.next_tick {
            let mut record = Record {
                kind: Kind::Tick,
                ..self.template.clone()
            };
            record.notes.extend(self.scheduler.note(now, &work));
            self.push(record);
        }
    }

    fn worst_pause(&self, bytes: u64) -> Duration {
        let objects = bytes / SMALLEST_OBJECT;
        // Only stepping costs the same for each object, however the objects are linked.
        if self.from_roots {
            self.scheduler.model.predict_worst(objects)
        } else {
            self.scheduler.model.predict(objects)
        }
    }

    /// `-all` counts garbage too. Without it the JVM would run a full collection first.
    fn count(&mut self, mut job: Job) {
        let before = inspect::counters(&self.process);
        let began = Instant::now();
        let reply = socket::command(&self.process, ["inspectheap", "-all", "", ""]);
        let round_trip = began.elapsed();
        let stopped = time_stopped(before, inspect::counters(&self.process));
        let pause = stopped.unwrap_or(round_trip).min(round_trip);
        self.template.notes.truncate(1);
        let total = reply.as_deref().ok().and_then(total_of);
        match reply.and_then(|reply| self.tables.changes(reply)) {
            Ok(mut classes) => {
                // These rows count gaps in the heap, and not objects.
                classes.retain(|class| !class.name.starts_with("jdk.internal.vm.Filler"));
                if let Some(total) = total {
                    job.units = total.objects;
                    self.object_bytes = (total.bytes / total.objects.max(1)).max(1);
                    // The counters lag, and the histogram has counted all that is in the heap.
                    self.template.usage.used = self.template.usage.used.max(Some(total.bytes));
                }
                self.scheduler
                    .finish(Instant::now(), job, Outcome::paused(pause));
                (self.template.accuracy, self.template.partial) = (bound(), false);
                let pause_ns = Some(pause.as_nanos() as u64);
                self.push(Record {
                    kind: Kind::Census,
                    pause_ns,
                    classes,
                    ..self.template.clone()
                });
            }
            Err(error) => {
                let outcome = Outcome::Failed {
                    reason: error.cause().into(),
                    cost: pause,
                };
                self.scheduler.finish(Instant::now(), job, outcome);
                self.template.notes.push(error.cause().into());
                if let Some(pause) = stopped {
                    let own_pause = Some(OwnPause::new("census, failed", pause));
                    self.push(Record {
                        own_pause,
                        ..self.template.clone()
                    });
                }
            }
        }
    }

    fn push(&mut self, record: Record) {
        self.template.seq += 1;
        self.next_tick = Instant::now() + TICK;
        self.ready.push_back(Message::Record(Arc::new(Record {
            seq: self.template.seq,
            time_ns: now_ns(),
            answers: self.requests.answers.take(),
            ..record
        })));
    }
}

/// Reads the last line of a histogram, which is `Total`, the objects and the bytes.
fn total_of(reply: &[u8]) -> Option<Tally> {
    let last_line = reply
        .trim_ascii_end()
        .rsplit(|&byte| byte == b'\n')
        .next()?;
    let mut numbers = str::from_utf8(last_line)
        .ok()?
        .strip_prefix("Total")?
        .split_whitespace();
    Some(Tally::new(
        numbers.next()?.parse().ok()?,
        numbers.next()?.parse().ok()?,
    ))
}
