//! Goes once through all that is reachable, while collections move objects.
//!
//! Old objects stay where they are, so they are scanned once. Young objects are scanned in rounds.
//! A round starts from the roots and from the old slots that refer to young objects. A collection
//! voids what the round has found among the young, and the first round that meets none is the last.

mod repair;

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use super::Permit;
use super::census::Census;
use super::marks::{Chunk, Mark, Marks, address_of, chunk_number, index_in_chunk};
use super::names::{FieldId, Names, Strength};
use super::queue::{Entry, Queue};
use super::reader::{Address, Failure, Object, Reader, Reference, Slot, Stop};

/// Long arrays feed the queue until it has one entry for this many bytes of the heap. A longer
/// queue takes more memory, and a shorter one makes the engine read each chunk more often.
const HEAP_BYTES_FOR_AN_ENTRY: u64 = 1024;
const MIN_QUEUE_LIMIT: u64 = 64 * 1024;
/// A sound walk meets a few addresses with no object, where the program was just changing its heap.
const MAX_BAD_ADDRESSES: u64 = 50;
const OBJECTS_FOR_A_BAD_ADDRESS: u64 = 10_000;
/// A busy queue can unlink its head again before the engine has read it.
const TRIES_FOR_A_CHANGED_SLOT: usize = 2;
const RECENT_COMMON_SLOTS: usize = 1024;

/// Holds one reference that a pass is to follow.
pub(super) struct Arrival<S> {
    pub source: S,
    pub field: FieldId,
    /// This is the target's index in its chunk.
    pub index: u16,
    /// Says whether the target must be a node, even if this is the only reference to it.
    pub needs_node: bool,
    /// Says whether the next collection voids the reference.
    pub is_passing: bool,
}

pub(super) struct Entered<S> {
    /// The references of the object come from this.
    pub source: S,
    /// Says whether the first pass missed the object.
    pub is_new: bool,
    /// Says whether the object's watched fields are read again at the end.
    pub is_watched: bool,
}

pub(super) trait Pass {
    /// The queue keeps this with each object.
    type Tag: Copy;
    type Source: Copy + PartialEq + Hash;

    const ROOT: Self::Source;

    fn has_reached(chunk: &Chunk, index: u16) -> bool;

    /// Returns a tag if the target has yet to be scanned.
    fn arrive(
        &mut self,
        chunk: &mut Chunk,
        arrival: Arrival<Self::Source>,
        names: &Names,
    ) -> Option<Self::Tag>;

    fn enter(&mut self, tag: Self::Tag, object: Object, names: &Names) -> Entered<Self::Source>;

    fn forget_young(&mut self);
}

/// Says where references come from.
#[derive(Clone, Copy)]
struct Origin<S> {
    /// This is `None` for the roots.
    object: Option<Address>,
    source: S,
    /// The roots count as young, since each round reads them again.
    is_young: bool,
}

/// Holds a reference whose slot is read again later.
#[derive(Clone, Copy)]
struct Remembered<S> {
    origin: Origin<S>,
    reference: Reference,
}

impl<S> Remembered<S> {
    fn slot(&self) -> Slot {
        Slot {
            object: self.origin.object.unwrap_or_default(),
            position: self.reference.position,
        }
    }
}

pub(super) struct Traversed {
    pub census: Census,
    pub samples: Vec<Option<Address>>,
}

pub(super) struct Traversal<'a, R, P: Pass> {
    reader: &'a mut R,
    marks: &'a mut Marks,
    pass: &'a mut P,
    permit: Permit<'a>,
    queue: Queue<P::Tag>,
    /// These are the long arrays that are partly scanned, each with its next part.
    arrays: Vec<(Origin<P::Source>, u32)>,
    slots_to_young: Vec<Remembered<P::Source>>,
    watched: Vec<Remembered<P::Source>>,
    recent_common_slots: Vec<Option<(u64, P::Source)>>,
    /// This is true until a collection voids the round.
    follows_young: bool,
    is_guessing: bool,
    census: Census,
    samples: Vec<Option<Address>>,
    objects: u64,
    /// This counts the addresses with no object, and the objects whose fate is unknown.
    flaws: u64,
    batch: Vec<Entry<P::Tag>>,
    references: Vec<Reference>,
}

impl<'a, R: Reader, P: Pass> Traversal<'a, R, P> {
    pub(super) fn new(
        reader: &'a mut R,
        marks: &'a mut Marks,
        pass: &'a mut P,
        permit: Permit<'a>,
    ) -> Self {
        Self {
            reader,
            marks,
            pass,
            permit,
            queue: Queue::new(),
            arrays: Vec::new(),
            slots_to_young: Vec::new(),
            watched: Vec::new(),
            recent_common_slots: vec![None; RECENT_COMMON_SLOTS],
            follows_young: false,
            is_guessing: false,
            census: Census::default(),
            samples: Vec::new(),
            objects: 0,
            flaws: 0,
            batch: Vec::new(),
            references: Vec::new(),
        }
    }

    pub(super) fn run(mut self) -> Result<Traversed, Failure> {
        let mut quick_rounds = 0;
        for round in 1.. {
            self.repair()?;
            match self.round() {
                // Where collections void most rounds, it takes too long to get more than one.
                Ok(()) if quick_rounds < R::QUICK_ROUNDS && round <= 2 * R::QUICK_ROUNDS => {
                    quick_rounds += 1;
                    self.forget_young();
                }
                Ok(()) => break,
                Err(Stop::Failed(failure)) => return Err(*failure),
                Err(Stop::Collected) => self.finish_old()?,
            }
            if round == R::MAX_ROUNDS {
                return Err(Failure::Disturbed("collections came too often"));
            }
        }
        if self.flaws > MAX_BAD_ADDRESSES + self.objects / OBJECTS_FOR_A_BAD_ADDRESS {
            return Err(Failure::Disturbed("too many references led to no object"));
        }
        if self.objects == 0 {
            return Err(Failure::Disturbed("no root led to an object"));
        }
        Ok(Traversed {
            census: self.census,
            samples: self.samples,
        })
    }

    fn round(&mut self) -> Result<(), Stop> {
        self.follows_young = true;
        self.is_guessing = false;
        self.make_samples_nodes()?;
        let mut roots = self.reader.roots()?;
        let names = self.reader.names();
        let is_certain = |root: &mut Reference| !names.field(root.field).is_guess;
        let certain = Vec::from_iter(roots.extract_if(.., is_certain));
        self.follow_slots_to_young()?;
        self.drain_by_strength(certain)?;
        self.drain()?;
        self.follow_changed_slots()?;
        self.is_guessing = true;
        self.drain_by_strength(roots)?;
        self.follow_late_roots()
    }

    /// Scans the old objects that a voided round has left in the queue.
    fn finish_old(&mut self) -> Result<(), Failure> {
        // A pause that moves nothing, such as G1's remark, voids the round too. Young objects that
        // stayed in the queue would be scanned without their references being followed.
        self.forget_young();
        self.follows_young = false;
        loop {
            self.repair()?;
            match self.drain() {
                Ok(()) => return Ok(()),
                Err(Stop::Collected) => {}
                Err(Stop::Failed(failure)) => return Err(*failure),
            }
        }
    }

    /// Only a node can be found by its address once the walk is over.
    fn make_samples_nodes(&mut self) -> Result<(), Stop> {
        self.samples = self.reader.samples()?;
        for &object in self.samples.iter().flatten() {
            let is_young = |range| self.reader.is_young(range);
            let chunk = self.marks.chunk_of(object, is_young);
            if chunk.mark(index_in_chunk(object)) == Mark::Single {
                chunk.set(index_in_chunk(object), Mark::Shared);
            }
        }
        Ok(())
    }

    /// Weaker roots come later, so that they do not take objects from their true holders.
    fn drain_by_strength(&mut self, mut roots: Vec<Reference>) -> Result<(), Stop> {
        let strength = |reader: &R, root: &Reference| reader.names().field(root.field).strength;
        roots.sort_by_key(|root| strength(self.reader, root));
        let groups = roots.chunk_by(|a, b| strength(self.reader, a) == strength(self.reader, b));
        for group in Vec::from_iter(groups) {
            self.follow_roots(group);
            self.drain()?;
        }
        Ok(())
    }

    fn follow_late_roots(&mut self) -> Result<(), Stop> {
        loop {
            let is_reached = |object| {
                let chunk = self.marks.existing(object);
                chunk.is_some_and(|chunk| P::has_reached(chunk, index_in_chunk(object)))
            };
            let roots = self.reader.late_roots(is_reached, self.permit)?;
            if roots.is_empty() {
                return Ok(());
            }
            self.follow_roots(&roots);
            self.drain()?;
        }
    }

    fn follow_roots(&mut self, roots: &[Reference]) {
        let origin = Origin {
            object: None,
            source: P::ROOT,
            is_young: true,
        };
        for &root in roots {
            self.follow(origin, root);
        }
    }

    fn follow_slots_to_young(&mut self) -> Result<(), Stop> {
        let slots = Vec::from_iter(self.slots_to_young.iter().map(Remembered::slot));
        let targets = self.reader.reread(&slots)?;
        for (earlier, target) in std::mem::take(&mut self.slots_to_young)
            .into_iter()
            .zip(targets)
        {
            // A slot that is empty for the moment may refer to a young object in the next round.
            if target.is_none() {
                self.slots_to_young.push(earlier);
            }
            self.follow_again(earlier, target);
        }
        Ok(())
    }

    /// A map that grows moves its entries to a new table, and a queue unlinks the head that was
    /// read a moment ago. So each changed slot is read again, and followed without delay.
    fn follow_changed_slots(&mut self) -> Result<(), Stop> {
        let slots = Vec::from_iter(self.watched.iter().map(Remembered::slot));
        let targets = self.reader.reread(&slots)?;
        for (at, target) in targets.into_iter().enumerate() {
            let earlier = self.watched[at];
            if target == Some(earlier.reference.target) {
                continue;
            }
            for _ in 0..TRIES_FOR_A_CHANGED_SLOT {
                let target = self.reader.reread(&[earlier.slot()])?[0];
                self.follow_again(earlier, target);
                self.drain()?;
            }
        }
        Ok(())
    }

    fn follow_again(&mut self, earlier: Remembered<P::Source>, target: Option<Address>) {
        if let Some(target) = target {
            let reference = Reference {
                target,
                ..earlier.reference
            };
            self.follow(earlier.origin, reference);
        }
    }

    fn drain(&mut self) -> Result<(), Stop> {
        let limit = MIN_QUEUE_LIMIT.max(self.reader.used_bytes() / HEAP_BYTES_FOR_AN_ENTRY);
        loop {
            (self.permit)(0)?;
            if (self.queue.len() as u64) < limit && !self.arrays.is_empty() {
                self.scan_part_of_array()?;
            } else if let Some(chunk) = self.queue.open_next() {
                let mut batch = std::mem::take(&mut self.batch);
                let scanned = self.scan_chunk(chunk, &mut batch);
                self.batch = batch;
                self.queue.close(chunk);
                scanned?;
            } else {
                return Ok(());
            }
        }
    }

    /// Scans the waiting objects of a chunk, and those that they lead to within it.
    fn scan_chunk(&mut self, chunk: usize, batch: &mut Vec<Entry<P::Tag>>) -> Result<(), Stop> {
        let is_young = self.marks.is_young(chunk);
        let mut is_first = true;
        loop {
            self.queue.take_into(chunk, batch);
            if batch.is_empty() {
                return Ok(());
            }
            let objects = batch.iter().map(|entry| address_of(chunk, entry.index));
            let mut outcome = self.reader.prefetch(objects, is_first);
            is_first = false;
            for &entry in batch.iter() {
                if outcome.is_ok() {
                    outcome = self.scan(address_of(chunk, entry.index), entry, is_young);
                }
                if outcome.is_err() {
                    self.queue.push(chunk, entry);
                }
            }
            outcome?;
        }
    }

    #[inline]
    fn scan(&mut self, address: Address, entry: Entry<P::Tag>, is_young: bool) -> Result<(), Stop> {
        self.references.clear();
        let Some(object) = self.reader.scan(address, 0, &mut self.references)? else {
            self.flaws += u64::from(!entry.is_guess);
            return Ok(());
        };
        let entered = self.pass.enter(entry.tag, object, self.reader.names());
        self.objects += 1;
        self.census
            .add(object, is_young, entered.is_new, R::HAS_EXCLUSIVE_EDGES);
        let origin = Origin {
            object: Some(address),
            source: entered.source,
            is_young,
        };
        if object.has_more {
            self.arrays.push((origin, 1));
        }
        for at in 0..self.references.len() {
            let reference = self.references[at];
            if entered.is_watched && self.reader.names().field(reference.field).is_watched {
                self.watched.push(Remembered { origin, reference });
            }
            self.follow(origin, reference);
        }
        Ok(())
    }

    fn scan_part_of_array(&mut self) -> Result<(), Stop> {
        let Some(&(origin, part)) = self.arrays.last() else {
            return Ok(());
        };
        self.references.clear();
        let address = origin.object.unwrap_or_default();
        let object = self.reader.scan(address, part, &mut self.references)?;
        self.arrays.pop();
        if object.is_some_and(|object| object.has_more) {
            self.arrays.push((origin, part + 1));
        }
        for at in 0..self.references.len() {
            self.follow(origin, self.references[at]);
        }
        Ok(())
    }

    #[inline(always)]
    fn follow(&mut self, origin: Origin<P::Source>, reference: Reference) {
        let names = self.reader.names();
        let field = names.field(reference.field);
        if field.is_common {
            let slot = (reference.position, origin.source);
            let at = FxBuildHasher.hash_one(slot) as usize % RECENT_COMMON_SLOTS;
            if self.recent_common_slots[at].replace(slot) == Some(slot) {
                return;
            }
        }
        let is_young = |range| self.reader.is_young(range);
        let chunk = self.marks.chunk_of(reference.target, is_young);
        if chunk.is_young {
            if !origin.is_young {
                self.slots_to_young.push(Remembered { origin, reference });
            }
            if !self.follows_young {
                return;
            }
        }
        // The objects of one node are then all young or all old, and all held with one strength.
        let needs_node = chunk.is_young != origin.is_young
            || origin.object.is_none()
            || field.strength != Strength::Strong
            || field.is_of_a_module
            || field.is_common;
        let index = index_in_chunk(reference.target);
        let arrival = Arrival {
            source: origin.source,
            field: reference.field,
            index,
            needs_node,
            is_passing: chunk.is_young || origin.is_young,
        };
        if let Some(tag) = self.pass.arrive(chunk, arrival, names) {
            let entry = Entry {
                index,
                is_guess: self.is_guessing || field.is_guess,
                tag,
            };
            self.queue.push(chunk_number(reference.target), entry);
        }
    }
}
