//! Takes in samples, on the threads that allocate.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::time::Instant;

use super::intervals::{Corrector, Intervals};
use super::rows::Rows;
use super::stacks::Stacks;
use super::vm::{Jni, Jvmti, Local, Weak};
use crate::model::clip_name;
use crate::probe::sampled::{Rate, Sample, ThreadNews, Watcher, process_cpu_time};
use crate::support::lock;

/// A JVM that has rested has a short interval, and its next burst pays for that only this many times.
const BURST_SAMPLES: u32 = 250;

/// It goes on from session to session, so that a thread's id tells which one named it.
static LAST_THREAD: AtomicU32 = AtomicU32::new(0);

// Virtual threads share it with their carrier, as they share its allocation buffer.
thread_local! {
    static THREAD: Cell<u32> = const { Cell::new(0) };
}

/// Holds what the JVM reports about a sampled allocation.
pub(super) struct Allocation<'a> {
    pub thread: Option<Local<'a>>,
    pub object: Local<'a>,
    pub class: Local<'a>,
    pub size: u64,
}

/// Says which samples get a weak reference.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Following {
    Everything,
    /// G1 frees a dead humongous array of primitives at the next young collection, unless a weak
    /// reference points at it: then it stays until a marking cycle. So between two major
    /// collections, only `allowance` bytes of them are followed.
    FewHumongous {
        from_bytes: u64,
        allowance: u64,
    },
    /// Generational ZGC keeps a weakly referenced object alive until it is old, with everything
    /// that it refers to. So no sample is tracked there.
    Nothing,
}

pub(super) struct Sampler {
    /// This lock is never held during a call to the JVM.
    inbox: Mutex<Inbox>,
    corrector: Option<Corrector>,
    pub rows: Rows,
    pub stacks: Stacks,
    takes_stacks: AtomicBool,
    pauses: AtomicU64,
    following: Following,
    /// Thread ids up to this one were given in earlier sessions.
    old_threads: u32,
}

struct Inbox {
    open: bool,
    /// Each sample comes with the number of pauses that came before it.
    samples: VecDeque<(u64, Sample<Weak>)>,
    news: Vec<ThreadNews>,
    rate: Rate,
    intervals: Intervals,
    humongous_followed: u64,
}

impl Sampler {
    pub(super) fn new(jvmti: Jvmti, following: Following, intervals: Intervals) -> Self {
        let rate = Rate::new(Instant::now(), process_cpu_time()).with_burst(BURST_SAMPLES);
        jvmti.set_sampling_interval(rate.interval());
        let corrector = intervals.corrector;
        let inbox = Inbox {
            open: true,
            samples: VecDeque::new(),
            news: Vec::new(),
            rate,
            intervals,
            humongous_followed: 0,
        };
        Self {
            inbox: Mutex::new(inbox),
            corrector,
            rows: Rows::new(),
            stacks: Stacks::default(),
            takes_stacks: AtomicBool::new(false),
            pauses: AtomicU64::new(0),
            following,
            old_threads: LAST_THREAD.load(Ordering::Relaxed),
        }
    }

    pub(super) fn follows(&self) -> bool {
        self.following != Following::Nothing
    }

    pub(super) fn take_stacks(&self, on: bool) {
        self.takes_stacks
            .store(on && self.follows(), Ordering::Relaxed);
        if !on {
            self.stacks.clear();
            for (_, sample) in &mut lock(&self.inbox).samples {
                sample.stack = None;
            }
        }
    }

    pub(super) fn takes_stacks(&self) -> bool {
        self.takes_stacks.load(Ordering::Relaxed)
    }

    pub(super) fn is_biased(&self) -> bool {
        lock(&self.inbox).intervals.is_biased
    }

    pub(super) fn thread_started(&self, jni: Jni) {
        let Inbox {
            intervals, rate, ..
        } = &mut *lock(&self.inbox);
        intervals.at_thread_start(jni, rate.interval());
    }

    pub(super) fn thread_ended(&self) {
        let id = THREAD.replace(0);
        if id > self.old_threads {
            lock(&self.inbox).news.push(ThreadNews::Exited(id));
        }
    }

    /// A thread that is attaching to the JVM has at first no object, and then no name. Its samples
    /// count for no thread.
    fn thread_id(&self, jvmti: Jvmti, jni: Jni, thread: Option<Local>) -> u32 {
        if THREAD.get() > self.old_threads {
            return THREAD.get();
        }
        let name = thread.filter(|_| self.follows()).and_then(|thread| {
            jni.in_frame(|frame| {
                match frame.with_class_of(thread, |class| jvmti.signature(class))? {
                    class if class.ends_with("/VirtualThread;") => {
                        Some("(carrier of virtual threads)".into())
                    }
                    _ => jvmti.thread_name(frame, thread),
                }
            })
        });
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            return 0;
        };
        THREAD.set(LAST_THREAD.fetch_add(1, Ordering::Relaxed).wrapping_add(1));
        lock(&self.inbox)
            .news
            .push(ThreadNews::Named(THREAD.get(), clip_name(&name).to_owned()));
        THREAD.get()
    }

    pub(super) fn pauses(&self) -> u64 {
        self.pauses.load(Ordering::Relaxed)
    }

    pub(super) fn count_pause(&self) -> u64 {
        self.pauses.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn take(
        &self,
        jvmti: Jvmti,
        mut jni: Jni,
        Allocation {
            thread,
            object,
            class,
            size,
        }: Allocation,
    ) {
        if self
            .corrector
            .is_some_and(|corrector| corrector.postpone_if_early(jni))
        {
            return;
        }
        let Some(row) = self.rows.of(jvmti, class) else {
            return;
        };
        let thread = self.thread_id(jvmti, jni, thread);
        let chance = if self.takes_stacks() {
            lock(&self.inbox).rate.stack_chance(row.id)
        } else {
            0.0
        };
        let stack = (chance > 0.0 && fastrand::f32() < chance)
            .then(|| self.stacks.of_this_thread(jvmti, jni))
            .flatten();
        let weak = self
            .may_follow(size, row.is_primitive_array)
            .then(|| jni.weak(object))
            .flatten();

        let mut inbox = lock(&self.inbox);
        if !inbox.open {
            drop(inbox);
            if let Some(weak) = weak {
                jni.release(weak);
            }
            return;
        }
        let next_interval = inbox.rate.interval();
        let mut sample = inbox.intervals.weigh(jni, next_interval, |interval| {
            Sample::allocated(weak, row.id, size, interval)
        });
        (sample.thread, sample.stack) = (thread, stack);
        sample.stack_chance = chance;
        inbox.rate.count(sample.bytes);
        inbox.samples.push_back((self.pauses(), sample));
        drop(inbox);
        self.adapt(jvmti);
    }

    /// Fits the interval to the allocation rate, if it is time to.
    pub(super) fn adapt(&self, jvmti: Jvmti) {
        let interval = lock(&self.inbox)
            .rate
            .adapt(Instant::now(), process_cpu_time);
        if let Some(bytes) = interval {
            jvmti.set_sampling_interval(bytes);
        }
    }

    fn may_follow(&self, size: u64, is_primitive_array: bool) -> bool {
        match self.following {
            Following::FewHumongous {
                from_bytes,
                allowance,
            } if is_primitive_array && size >= from_bytes => {
                let followed = &mut lock(&self.inbox).humongous_followed;
                let fits = *followed + size <= allowance;
                *followed += if fits { size } else { 0 };
                fits
            }
            _ => self.follows(),
        }
    }

    /// After a major collection, the tracked arrays that are left are held by the program and not
    /// by our references.
    pub(super) fn renew_allowance(&self) {
        lock(&self.inbox).humongous_followed = 0;
    }

    /// Returns the samples that were taken with at most `pause` pauses before them, and all news of
    /// threads.
    pub(super) fn drain(&self, pause: u64) -> (Vec<Sample<Weak>>, Vec<ThreadNews>) {
        let mut inbox = lock(&self.inbox);
        let count = inbox.samples.partition_point(|&(after, _)| after <= pause);
        (
            inbox
                .samples
                .drain(..count)
                .map(|(_, sample)| sample)
                .collect(),
            std::mem::take(&mut inbox.news),
        )
    }

    /// Refuses samples from now on, and releases those that nobody has collected.
    pub(super) fn close(&self, mut jni: Jni) {
        lock(&self.inbox).open = false;
        let (samples, _) = self.drain(u64::MAX);
        for weak in samples.into_iter().filter_map(|sample| sample.handle) {
            jni.release(weak);
        }
    }
}
