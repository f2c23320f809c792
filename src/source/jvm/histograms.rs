//! What is left where the agent cannot run: class histograms, over the attach socket.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use super::{Attachment, Options, Process, inspect, socket};
use crate::agent::jvm::perf_data::PerfData;
use crate::error::{Explain, Result};
use crate::format::foreign::Histograms;
use crate::model::{
    Accuracies, Accuracy, Action, Description, HeapInfo, Kind, Measure, Message, Offer,
    ProcessMemory, Record, Request, TICK, Usage, now_ns,
};
use crate::source::{Remote, Source};

/// How often the counters are looked at for a collection, right after which there is least garbage.
const LOOKS: Duration = Duration::from_millis(100);
/// Histograms stop the program for at most a fiftieth of the time.
const REST_PER_PAUSE: u32 = 50;
const SHORTEST_REST: Duration = Duration::from_secs(2);
/// For a heap of 32-byte objects, until one has been timed. A concurrent collector cannot step
/// through its heap, and follows references from the roots.
const NANOS_PER_BYTE: f64 = 1.0;
const NANOS_PER_BYTE_FROM_ROOTS: f64 = 5.0;
const FIXED_COST: Duration = Duration::from_millis(20);

struct Poller {
    process: Process,
    ready: VecDeque<Message>,
    requests: Receiver<Request>,
    tables: Histograms,
    /// What each record starts from.
    template: Record,
    max_pause: Duration,
    insisted: bool,
    from_roots: bool,
    nanos_per_byte: f64,
    /// The next histogram waits until the first of these for a collection, and the second at most.
    rest: [Instant; 2],
    next_tick: Instant,
    memory_limit: Option<u64>,
}

/// `why` is a clause about the JVM, such as "it is older than JDK 11".
pub(super) fn attach(process: Process, options: &Options, why: &str) -> Result<Attachment> {
    // Whatever is wrong with the socket is an error now, and not a screen that stays empty.
    socket::command(&process, ["agentProperties", "", "", ""])?;
    let (counters, identity) = (inspect::counters(&process), inspect::identity(&process));
    let why_absent = |measure| (measure != Measure::Live).then_some("it takes the agent");
    let heap = HeapInfo { live_by_census: true, ..HeapInfo::new("main", bound(), why_absent) };
    let target = Description {
        pid: Some(process.pid),
        heaps: vec![heap],
        ..Description::new(&identity.name, &identity.runtime)
    };
    let flags = process.read("cmdline") + &process.read("environ");
    let from_roots =
        counters.as_ref().and_then(PerfData::collector).is_some_and(|it| it.is_concurrent())
            || ["+UseZGC", "+UseShenandoahGC"].iter().any(|flag| flags.contains(flag));
    let ((remote, requests), now) = (channel(), Instant::now());
    let poller = Poller {
        ready: [Message::Description(Arc::new(target))].into(),
        requests,
        tables: Histograms::default(),
        template: Record {
            notes: vec![format!("Class histograms only: {why}")],
            partial: true,
            collections: counters.as_ref().map_or(0, |it| gauges(it).0),
            ..Record::default()
        },
        max_pause: options.max_pause,
        insisted: options.census,
        from_roots,
        nanos_per_byte: if from_roots { NANOS_PER_BYTE_FROM_ROOTS } else { NANOS_PER_BYTE },
        rest: [now; 2],
        next_tick: now,
        memory_limit: process.memory_limit(),
        process,
    };
    Ok(Attachment { source: Box::new(poller), remote: Arc::new(remote) })
}

fn bound() -> Accuracies {
    Accuracies::default().with(&[Measure::Live], Some(Accuracy::UpperBound))
}

impl Remote for Sender<Request> {
    fn request(&self, request: &Request) -> Result<()> {
        self.send(request.clone()).explain("the watch has ended", "Attach again.")
    }
}

impl Source for Poller {
    fn next(&mut self) -> Message {
        loop {
            if let Some(message) = self.ready.pop_front() {
                return message;
            }
            self.look();
            if self.ready.is_empty() && self.process.exits_within(LOOKS) {
                return Message::End("the process has exited".into());
            }
        }
    }
}

impl Poller {
    fn look(&mut self) {
        self.insisted |= self.requests.try_iter().any(|request| request.action == Action::Census);
        let (counters, now) = (inspect::counters(&self.process), Instant::now());
        let (collections, usage) = counters.as_ref().map(gauges).unwrap_or_default();
        let collected =
            std::mem::replace(&mut self.template.collections, collections) != collections;
        let resident = self.process.resident_bytes();
        // The counters lag by what was allocated since the last collection, which only a young
        // space bounds.
        let young = counters
            .and_then(|it| it.number("sun.gc.generation.0.space.0.capacity"))
            .filter(|_| !collected);
        let most = usage
            .used
            .filter(|_| !self.from_roots)
            .map(|used| used + young.unwrap_or(0))
            .into_iter()
            .chain(resident)
            .min();
        let Some(bytes) = most else { return };
        let expected =
            FIXED_COST + Duration::from_nanos((bytes as f64 * self.nanos_per_byte) as u64);

        self.template.usage = usage;
        self.template.process =
            resident.map(|resident| ProcessMemory { resident, limit: self.memory_limit });
        self.template.offers = vec![Offer::new(Action::Census, Some(expected.as_nanos() as u64))];
        let due = expected <= self.max_pause && now >= self.rest[usize::from(!collected)];
        if (std::mem::take(&mut self.insisted) || due) && self.process.check_running().is_ok() {
            self.count(bytes);
        } else if now >= self.next_tick {
            self.push(Record { kind: Kind::Tick, ..self.template.clone() });
        }
    }

    /// `-all` counts garbage too. Without it the JVM would run a full collection first.
    fn count(&mut self, bytes: u64) {
        let began = Instant::now();
        let reply = socket::command(&self.process, ["inspectheap", "-all", "", ""]);
        let pause = began.elapsed();
        let rest = SHORTEST_REST.max(pause * REST_PER_PAUSE);
        self.rest = [rest, 3 * rest].map(|rest| Instant::now() + rest);
        self.template.notes.truncate(1);
        match reply.and_then(|reply| self.tables.changes(reply)) {
            Ok(mut classes) => {
                // Gaps in the heap.
                classes.retain(|class| !class.name.starts_with("jdk.internal.vm.Filler"));
                let measured =
                    pause.saturating_sub(FIXED_COST).as_nanos() as f64 / bytes.max(1) as f64;
                self.nanos_per_byte =
                    (measured * 1.3).max(self.nanos_per_byte / 2.0).max(NANOS_PER_BYTE / 2.0);
                (self.template.accuracy, self.template.partial) = (bound(), false);
                let pause_ns = Some(pause.as_nanos() as u64);
                self.push(Record {
                    kind: Kind::Census,
                    pause_ns,
                    classes,
                    ..self.template.clone()
                });
            }
            Err(error) => self.template.notes.push(error.cause().into()),
        }
    }

    fn push(&mut self, record: Record) {
        self.template.seq += 1;
        self.next_tick = Instant::now() + TICK;
        self.ready.push_back(Message::Record(Arc::new(Record {
            seq: self.template.seq,
            time_ns: now_ns(),
            ..record
        })));
    }
}

/// The number of collections, and the size of the heap.
fn gauges(counters: &PerfData) -> (u64, Usage) {
    let sum = |names: &mut dyn Iterator<Item = String>| {
        names.filter_map(|name| counters.number(&name)).reduce(u64::saturating_add)
    };
    let generations =
        |part: &'static str| (0..2).map(move |at| format!("sun.gc.generation.{at}.{part}"));
    let used = sum(&mut ["space.0.used", "space.1.used", "space.2.used"]
        .into_iter()
        .flat_map(generations));
    // What a concurrent collector counts are its phases.
    let countable = counters.collector().is_none_or(|collector| !collector.is_concurrent());
    let collections = sum(&mut (0..2)
        .filter(|_| countable)
        .map(|at| format!("sun.gc.collector.{at}.invocations")));
    (
        collections.unwrap_or(0),
        Usage { used, capacity: sum(&mut generations("capacity")), ..Usage::default() },
    )
}
