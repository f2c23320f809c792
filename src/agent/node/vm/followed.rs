//! Follows each sample of a thread to its death. V8's profiler forgets a sample once it has died.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::weak::{Weak, WeakHandles};
use crate::agent::node::code_stacks::CodeStack;
use crate::model::{Birth, Kind, SampleEvents};

/// Each handle lengthens a major collection. Past this many, a sample counts only as allocated.
const MAX_FOLLOWED: usize = 200_000;
/// Samples wait here for a collection or a turn of the event loop. Later ones are left out.
const MAX_WAITING: usize = 20_000;

/// Holds events whose code stacks are still shared with the thread.
#[derive(Default)]
pub(crate) struct Batch {
    events: SampleEvents,
    /// The index is that of the birth.
    code_stacks: Vec<CodeStack>,
}

struct Followed {
    handles: WeakHandles,
    /// V8 promotes an object when it survives its second scavenge.
    newborn: Vec<(u64, Weak)>,
    young: Vec<(u64, Weak)>,
    old: Vec<(u64, Weak)>,
    last_id: u64,
    batch: Batch,
}

thread_local! {
    static FOLLOWED: RefCell<Option<Followed>> = const { RefCell::new(None) };
}

fn with_followed<T>(work: impl FnOnce(&mut Option<Followed>) -> Option<T>) -> Option<T> {
    FOLLOWED
        .try_with(|followed| work(&mut *followed.try_borrow_mut().ok()?))
        .ok()?
}

/// # Safety
/// This must be the isolate's thread, and V8's profiler must just have sampled the object at `address`.
pub(super) unsafe fn add(isolate: u64, address: usize, size: u64, interval: u32, stack: CodeStack) {
    with_followed(|followed| {
        if followed.is_none() {
            *followed = Some(Followed {
                // SAFETY: only the hooks and the tasks of the isolate use this thread's variable.
                handles: unsafe { WeakHandles::new(isolate) }?,
                newborn: Vec::new(),
                young: Vec::new(),
                old: Vec::new(),
                last_id: 0,
                batch: Batch::default(),
            });
            followed.as_mut()?.batch.events.restarts = true;
        }
        let followed = followed
            .as_mut()
            .filter(|followed| followed.batch.code_stacks.len() < MAX_WAITING)?;
        let has_room =
            followed.newborn.len() + followed.young.len() + followed.old.len() < MAX_FOLLOWED;
        followed.last_id += 1;
        if has_room {
            // SAFETY: the caller's promise.
            followed
                .newborn
                .push((followed.last_id, unsafe { followed.handles.add(address) }));
        }
        followed.batch.code_stacks.push(stack);
        followed.batch.events.births.push(Birth {
            id: has_room.then_some(followed.last_id),
            size,
            interval,
            code_stack: 0,
            majors: 0,
        });
        Some(())
    });
}

/// Ends all handles of this thread.
pub(super) fn forget() {
    if let Some(mut followed) = with_followed(Option::take) {
        followed.handles.clear();
    }
}

/// Returns what has happened on this thread since the last call, which was after `majors` major
/// collections. `collection` is the one that has just ended.
pub(crate) fn take_batch(collection: Option<Kind>, majors: u64) -> Option<Batch> {
    with_followed(|followed| {
        let followed = followed.as_mut()?;
        if let Some(kind) = collection {
            followed.sweep(kind);
        }
        for birth in &mut followed.batch.events.births {
            birth.majors = majors;
        }
        Some(std::mem::take(&mut followed.batch))
    })
}

impl Followed {
    fn sweep(&mut self, kind: Kind) {
        let SampleEvents {
            survivors,
            promotions,
            deaths,
            ..
        } = &mut self.batch.events;
        let mut living = |samples: &mut Vec<(u64, Weak)>| {
            let unless_dead = |(id, weak)| {
                let weak = self.handles.unless_dead(weak);
                deaths.extend(weak.is_none().then_some(id));
                Some((id, weak?))
            };
            Vec::from_iter(samples.drain(..).filter_map(unless_dead))
        };
        let mut promoted = living(&mut self.young);
        self.young = living(&mut self.newborn);
        survivors.extend(self.young.iter().map(|&(id, _)| id));
        if kind == Kind::Major {
            self.old = living(&mut self.old);
        }
        promotions.extend(promoted.iter().map(|&(id, _)| id));
        self.old.append(&mut promoted);
    }
}

impl Batch {
    /// If too many events wait, they are dropped, and monitors forget the samples that they have.
    pub(crate) fn append(&mut self, mut later: Self) {
        if later.events.restarts || self.code_stacks.len() > 2 * MAX_WAITING {
            *self = Self::default();
            self.events.restarts = true;
        }
        self.code_stacks.append(&mut later.code_stacks);
        self.events.births.append(&mut later.events.births);
        self.events.survivors.append(&mut later.events.survivors);
        self.events.promotions.append(&mut later.events.promotions);
        self.events.deaths.append(&mut later.events.deaths);
    }

    pub(crate) fn into_events(mut self, landmarks: Vec<(String, u64)>) -> SampleEvents {
        let mut indices = FxHashMap::default();
        for (birth, stack) in self.events.births.iter_mut().zip(&self.code_stacks) {
            birth.code_stack = *indices.entry(Arc::as_ptr(stack)).or_insert_with(|| {
                self.events.code_stacks.push(stack.to_vec());
                self.events.code_stacks.len() as u32 - 1
            });
        }
        SampleEvents {
            landmarks,
            ..self.events
        }
    }
}
