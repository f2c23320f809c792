//! Counts a heap's objects by reading its pages while the program runs.
//!
//! Everything is read through the kernel into buffers of ours, so a wrong guess or a page that has
//! just gone costs a wrong count at worst. Garbage is counted until V8 has swept it.

mod count;
mod maps;
mod names;
mod pages;
mod peek;
mod walk;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(super) use count::SIZE_LIMITS;
pub(super) use pages::Anchor;

use self::count::Count;
use self::pages::Page;
use self::walk::Walk;
use super::entry::landmark;
use crate::model::{Class, Kind};

/// A step that no collection may interrupt is tried this often.
const ATTEMPTS: usize = 12;
/// V8's own threads get this long to sweep the pages after a major collection.
const WAIT_FOR_SWEEP: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(2);

/// Tells a scan whether objects may have moved under it.
#[derive(Default)]
pub(super) struct Epochs {
    /// The count is odd during a collection.
    steps: AtomicU64,
    majors: AtomicU64,
}

impl Epochs {
    pub(super) fn begin(&self) {
        self.steps.fetch_or(1, Ordering::SeqCst);
    }

    /// A walk from outside reads these two counts to tell whether objects have moved.
    pub(super) fn landmarks(&self) -> [(&'static str, u64); 2] {
        [
            (landmark::STEPS, self.steps.as_ptr() as u64),
            (landmark::MAJORS, self.majors.as_ptr() as u64),
        ]
    }

    pub(super) fn majors(&self) -> u64 {
        self.majors.load(Ordering::SeqCst)
    }

    /// Returns how many collections there have been.
    pub(super) fn end(&self, kind: Kind) -> u64 {
        self.majors
            .fetch_add(u64::from(kind == Kind::Major), Ordering::SeqCst);
        self.steps.fetch_add(1, Ordering::SeqCst).div_ceil(2)
    }

    /// Waits out a collection that is under way, and returns the step after it.
    fn calm(&self, is_abandoned: &impl Fn() -> bool) -> Option<u64> {
        loop {
            match self.steps.load(Ordering::SeqCst) {
                step if step % 2 == 0 => return Some(step),
                _ if is_abandoned() => return None,
                _ => std::thread::sleep(POLL_INTERVAL / 4),
            }
        }
    }

    /// Repeats `work` until it has run between two collections. Returns whether it has.
    fn between(&self, is_abandoned: &impl Fn() -> bool, mut work: impl FnMut()) -> bool {
        (0..ATTEMPTS)
            .map_while(|_| self.calm(is_abandoned))
            .any(|step| {
                work();
                step == self.steps.load(Ordering::SeqCst)
            })
    }
}

#[derive(Clone, Copy)]
pub(super) struct ScanPlan {
    /// A major collection leaves nothing young, so its survivors are the old pages once swept.
    pub follows_major: bool,
    /// Says whether the scan ends when another major collection comes.
    pub gives_way: bool,
}

pub(super) struct Scan {
    pub classes: Vec<Class>,
    pub follows_major: bool,
    /// False if a collection may have moved objects past the scan.
    pub is_whole: bool,
    /// Says whether the scan found the objects that the agent planted.
    pub is_proven: bool,
}

pub(super) fn run(
    anchor: &Anchor,
    epochs: &Epochs,
    ScanPlan {
        follows_major,
        gives_way,
    }: ScanPlan,
    is_abandoned: impl Fn() -> bool,
) -> Option<Scan> {
    epochs.calm(&is_abandoned)?;
    let majors = epochs.majors.load(Ordering::SeqCst);
    let was_compacted = || epochs.majors.load(Ordering::SeqCst) != majors;
    let mut walk = Walk::new(anchor);

    // The young come first: one that is promoted meanwhile is then counted twice, and not missed.
    let has_young = follows_major
        || epochs.between(&is_abandoned, || {
            walk.count = Count::default();
            for page in anchor.young_pages() {
                walk.page(page);
            }
        });
    // A scavenge borrows old pages, so those of each attempt are kept.
    let mut records = std::collections::BTreeSet::new();
    epochs.between(&is_abandoned, || records.extend(anchor.old_records()));

    let until = Instant::now() + WAIT_FOR_SWEEP;
    for record in records {
        let is_unswept = |page: &Page| !page.is_swept && Instant::now() < until && !was_compacted();
        while anchor.page(record).is_some_and(|page| is_unswept(&page)) && !is_abandoned() {
            std::thread::sleep(POLL_INTERVAL);
        }
        if let Some(page) = anchor.page(record) {
            walk.page(page);
        }
        if is_abandoned() || (gives_way && was_compacted()) {
            return None;
        }
    }
    let (classes, is_proven) = walk.finish();
    // Names are read last, and a collection that has begun may be moving those.
    epochs.calm(&is_abandoned)?;
    let is_whole = has_young && !was_compacted();
    (!gives_way || !was_compacted()).then_some(Scan {
        classes,
        follows_major,
        is_whole,
        is_proven,
    })
}
