//! Makes the profiles of a Node's heaps from the events of their samples, on a thread for each heap.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::heap::{Opener, Stacks};
use crate::model::{Message, Profile, Record, SampleEvents, Samples};
use crate::probe::sampled::{Sample, Stack, StackStatistics};
use crate::source::Source;
use crate::support::lock;

/// Reading stacks takes at most this share of a core, and waits at least so long in between.
const SHARE: f64 = 0.05;
const INTERVALS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));
const MAX_WAITING_RECORDS: usize = 4096;
/// A worker whose heap has had no record for this long has ended. Each costs a thread and two descriptors.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct WithProfiles {
    source: Box<dyn Source>,
    opener: Arc<Opener>,
    keeps_whole_stacks: bool,
    heaps: BTreeMap<u32, Profiler>,
    dropped: u64,
}

/// Dropping this ends the thread.
struct Profiler {
    events: SyncSender<Arc<SampleEvents>>,
    profile: Arc<Mutex<Option<Profile>>>,
    heard_at: Instant,
    /// Says whether the thread has missed events, and so may take dead samples for living ones.
    has_missed: bool,
}

struct Worker {
    stacks: Stacks,
    statistics: StackStatistics,
    /// The keys of both are the ids of samples.
    newborn: FxHashMap<u64, Sample<()>>,
    live: FxHashMap<u64, Sample<()>>,
    /// This stands in for a stack that could not be read.
    unknown: Arc<Stack>,
}

impl WithProfiles {
    pub(super) fn new(
        source: Box<dyn Source>,
        opener: Arc<Opener>,
        keeps_whole_stacks: bool,
    ) -> Self {
        Self {
            source,
            opener,
            keeps_whole_stacks,
            heaps: BTreeMap::new(),
            dropped: 0,
        }
    }

    fn add_to(&mut self, record: &mut Record) -> Option<()> {
        let has_lost_records =
            std::mem::replace(&mut self.dropped, record.dropped) != record.dropped;
        self.heaps.retain(|&heap, profiler| {
            profiler.has_missed |= has_lost_records;
            if heap == record.heap {
                profiler.heard_at = Instant::now();
            }
            heap == 0 || profiler.heard_at.elapsed() < IDLE_TIMEOUT
        });
        let mut events = record.sample_events.take()?;
        if !self.heaps.contains_key(&record.heap) {
            let stacks = self.opener.stacks(self.keeps_whole_stacks)?;
            self.heaps.insert(record.heap, Profiler::start(stacks));
        }
        let profiler = self.heaps.get_mut(&record.heap)?;
        Arc::make_mut(&mut events).restarts |= profiler.has_missed;
        profiler.has_missed = profiler.events.try_send(events).is_err();
        record.profile = lock(&profiler.profile).take().map(Arc::new);
        Some(())
    }
}

impl Source for WithProfiles {
    fn next(&mut self) -> Message {
        let mut message = self.source.next();
        if let Message::Record(record) = &mut message {
            self.add_to(Arc::make_mut(record));
        }
        message
    }
}

impl Profiler {
    fn start(stacks: Stacks) -> Self {
        let (events, inbox) = sync_channel(MAX_WAITING_RECORDS);
        let profile = Arc::<Mutex<_>>::default();
        let worker = Worker {
            stacks,
            statistics: StackStatistics::new(),
            newborn: FxHashMap::default(),
            live: FxHashMap::default(),
            unknown: Arc::default(),
        };
        let outbox = profile.clone();
        std::thread::spawn(move || worker.run(&inbox, &outbox));
        Self {
            events,
            profile,
            heard_at: Instant::now(),
            has_missed: false,
        }
    }
}

impl Worker {
    fn run(mut self, inbox: &Receiver<Arc<SampleEvents>>, outbox: &Mutex<Option<Profile>>) {
        while let Ok(first) = inbox.recv() {
            let began = Instant::now();
            let all = Vec::from_iter([first].into_iter().chain(inbox.try_iter()));
            self.read_stacks(&all);
            for events in &all {
                self.apply(events);
            }
            if self.statistics.is_profile_due() {
                *lock(outbox) = Some(self.statistics.profile(self.live.values(), true, |_| None));
            }
            std::thread::sleep(
                began
                    .elapsed()
                    .div_f64(SHARE)
                    .clamp(INTERVALS.0, INTERVALS.1),
            );
        }
    }

    fn read_stacks(&mut self, all: &[Arc<SampleEvents>]) -> Option<()> {
        let births = all
            .iter()
            .flat_map(|events| events.births.iter().map(move |birth| (events, birth)));
        let (last, majors) = births
            .clone()
            .next_back()
            .map(|(events, birth)| (events, birth.majors))?;
        let recent = births.filter(|(_, birth)| birth.majors == majors);
        let code_stacks =
            recent.filter_map(|(events, birth)| events.code_stacks.get(birth.code_stack as usize));
        let landmarks = Samples {
            landmarks: last.landmarks.clone(),
            ..Samples::default()
        };
        self.stacks
            .read(&landmarks, majors, code_stacks.map(Vec::as_slice));
        Some(())
    }

    fn apply(&mut self, events: &SampleEvents) {
        if events.restarts {
            (self.newborn, self.live) = Default::default();
        }
        for birth in &events.births {
            let words = events.code_stacks.get(birth.code_stack as usize);
            let stack = words.and_then(|words| self.stacks.of(words));
            let mut sample = Sample::allocated(Some(()), 0, birth.size, birth.interval.max(1));
            sample.stack = Some(stack.unwrap_or_else(|| self.unknown.clone()));
            self.statistics.allocate(&sample);
            self.newborn.extend(birth.id.map(|id| (id, sample)));
        }
        for id in &events.survivors {
            self.live.extend(self.newborn.remove_entry(id));
        }
        for id in &events.promotions {
            if let Some(sample) = self.live.get_mut(id) {
                self.statistics.promote(sample);
            }
        }
        for id in &events.deaths {
            if let Some(sample) = self.newborn.remove(id).or_else(|| self.live.remove(id)) {
                self.statistics.bury(&sample);
            }
        }
    }
}
