//! Takes in samples, on the threads that allocate.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::names::{class_name, is_primitive_array};
use super::vm::{Jni, Jvmti, Local, Weak};
use crate::model::clip_name;
use crate::probe::sampled::{Rate, Sample, Watcher};
use crate::support::lock;

/// The JVM's own interval, which holds before we come and after we go.
pub(super) const DEFAULT_INTERVAL: u32 = 512 * 1024;
/// Classes past this many share the first row.
const MAX_CLASSES: u32 = 65_536;
/// Set in the tag of a primitive array's class, above the id.
const PRIMITIVE_ARRAY: i64 = 1 << 32;
const TAGGED: i64 = 1 << 33;

thread_local! {
    /// A thread draws the distance to its next sample when it takes one. So a sample must be
    /// weighed by the interval at the thread's last sample, and not by today's.
    static DRAWN_AT: Cell<u32> = const { Cell::new(DEFAULT_INTERVAL) };
}

pub(super) struct Sampler {
    /// Never held during a call to the JVM.
    inbox: Mutex<Inbox>,
    /// How many classes have an id. Held while one is given its tag.
    classes: Mutex<u32>,
    pauses: AtomicU64,
    /// The number that the latest heap walk took among them.
    last_walk: AtomicU64,
    humongous: Option<Humongous>,
    /// The JDK's feature release.
    release: u32,
}

/// G1 frees a dead humongous array of primitives at the next young collection, unless a weak
/// reference points at it: then it stays until a marking cycle. So we follow only a few at a time.
#[derive(Clone, Copy)]
pub(super) struct Humongous {
    pub from_bytes: u64,
    /// How many bytes of them may be followed between two major collections.
    pub allowance: u64,
}

struct Inbox {
    open: bool,
    names: Vec<String>,
    /// Each with the number of pauses that came before it.
    samples: VecDeque<(u64, Sample<Weak>)>,
    rate: Rate,
    humongous_followed: u64,
}

impl Sampler {
    pub(super) fn new(jvmti: Jvmti, humongous: Option<Humongous>, release: u32) -> Self {
        let rate = Rate::new(Instant::now());
        jvmti.set_sampling_interval(rate.interval());
        let names = vec!["(other classes)".into()];
        let inbox =
            Inbox { open: true, names, samples: VecDeque::new(), rate, humongous_followed: 0 };
        Self {
            inbox: Mutex::new(inbox),
            classes: Mutex::new(1),
            pauses: AtomicU64::new(0),
            last_walk: AtomicU64::new(0),
            humongous,
            release,
        }
    }

    pub(super) fn thread_started(&self) {
        DRAWN_AT.set(lock(&self.inbox).rate.interval());
    }

    pub(super) fn count_pause(&self) -> u64 {
        self.pauses.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn count_walk(&self) {
        self.last_walk.store(self.count_pause(), Ordering::Relaxed);
    }

    pub(super) fn last_walk(&self) -> u64 {
        self.last_walk.load(Ordering::Relaxed)
    }

    fn pauses(&self) -> u64 {
        self.pauses.load(Ordering::Relaxed)
    }

    pub(super) fn take(&self, jvmti: Jvmti, mut jni: Jni, object: Local, class: Local, size: u64) {
        let Some(tag) = self.class_tag(jvmti, class) else { return };
        let follow = tag & PRIMITIVE_ARRAY == 0 || self.may_follow_array(size);
        let weak = if follow { jni.weak(object) } else { None };

        let mut inbox = lock(&self.inbox);
        if !inbox.open {
            drop(inbox);
            return weak.into_iter().for_each(|weak| jni.release(weak));
        }
        let interval = DRAWN_AT.replace(inbox.rate.interval());
        let mut sample = Sample::allocated(weak, tag as u32, size, interval);
        sample.doubt = self.doubt(&sample, interval);
        inbox.rate.count(sample.bytes);
        inbox.samples.push_back((self.pauses(), sample));
        drop(inbox);
        self.adapt(jvmti);
    }

    /// The known faults of the JVM's sampler, as a standard error.
    fn doubt(&self, sample: &Sample<Weak>, interval: u32) -> f32 {
        // JDK 11 shortens the gap after a large sample, and so over-counts what comes next.
        let general = if self.release < 17 { 0.02 } else { 0.0 };
        // Until JDK 25, up to 40 % of the objects that are allocated outside a thread's buffer, and
        // that are not sure to be picked, go uncounted (JDK-8356372).
        let large = self.release < 25 && sample.size >= u64::from(interval / 16).max(4096);
        general + if large { 0.3 * (1.0 - 1.0 / sample.objects as f32) } else { 0.0 }
    }

    /// Fits the interval to the allocation rate, if it is time to.
    pub(super) fn adapt(&self, jvmti: Jvmti) {
        let interval = lock(&self.inbox).rate.adapt(Instant::now());
        interval.into_iter().for_each(|bytes| jvmti.set_sampling_interval(bytes));
    }

    fn may_follow_array(&self, size: u64) -> bool {
        let Some(limits) = self.humongous.filter(|limits| size >= limits.from_bytes) else {
            return true;
        };
        let followed = &mut lock(&self.inbox).humongous_followed;
        let fits = *followed + size <= limits.allowance;
        *followed += if fits { size } else { 0 };
        fits
    }

    /// After a major collection, the followed arrays that are left are alive on their own account.
    pub(super) fn renew_allowance(&self) {
        lock(&self.inbox).humongous_followed = 0;
    }

    pub(super) fn class_id(&self, jvmti: Jvmti, class: Local) -> Option<u32> {
        self.class_tag(jvmti, class).map(|tag| tag as u32)
    }

    /// A tag does not keep its class alive.
    fn class_tag(&self, jvmti: Jvmti, class: Local) -> Option<i64> {
        if let tag @ 1.. = jvmti.tag(class)? {
            return Some(tag);
        }
        let mut classes = lock(&self.classes);
        if let tag @ 1.. = jvmti.tag(class)? {
            return Some(tag);
        }
        let mut tag = TAGGED;
        if let Some(signature) = jvmti.signature(class).filter(|_| *classes < MAX_CLASSES) {
            tag |=
                i64::from(*classes) | (i64::from(is_primitive_array(&signature)) * PRIMITIVE_ARRAY);
            *classes += 1;
            lock(&self.inbox).names.push(clip_name(&class_name(&signature)).to_owned());
        }
        jvmti.set_tag(class, tag);
        Some(tag)
    }

    /// The names of the classes that were given an id since the last call, in order.
    pub(super) fn new_classes(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.inbox).names)
    }

    /// The samples that were taken with at most `pause` pauses before them.
    pub(super) fn drain(&self, pause: u64) -> Vec<Sample<Weak>> {
        let mut inbox = lock(&self.inbox);
        let count = inbox.samples.partition_point(|&(after, _)| after <= pause);
        inbox.samples.drain(..count).map(|(_, sample)| sample).collect()
    }

    /// Refuses samples from now on, and releases those that nobody has collected.
    pub(super) fn close(&self, mut jni: Jni) {
        lock(&self.inbox).open = false;
        let samples = self.drain(u64::MAX);
        samples.into_iter().filter_map(|sample| sample.handle).for_each(|weak| jni.release(weak));
    }
}
