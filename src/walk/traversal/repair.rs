//! Brings a traversal up to date with what a collection has done.

use rustc_hash::FxHashMap;

use super::{Origin, Pass, Traversal};
use crate::walk::marks::{address_of, chunk_number, index_in_chunk};
use crate::walk::queue::Entry;
use crate::walk::reader::{Address, Failure, Fate, Reader, Stop};

const LOST: Failure = Failure::Disturbed("a collection moved old objects, and left no trace");

/// Holds the fates of the marked objects of some emptied chunks. Dead objects are left out.
#[derive(Default)]
struct Fates {
    chunks: Vec<usize>,
    of: FxHashMap<Address, Fate>,
}

impl Fates {
    /// Returns where an object is now, or `None` if it is dead.
    fn address_now(&self, object: Address) -> Result<Option<Address>, Failure> {
        if self.chunks.binary_search(&chunk_number(object)).is_err() {
            return Ok(Some(object));
        }
        match self.of.get(&object) {
            Some(&Fate::Moved(address)) => Ok(Some(address)),
            // Any part of the heap may lie behind work that is lost.
            Some(Fate::Unknown) => Err(LOST),
            Some(Fate::Dead) | None => Ok(None),
        }
    }

    /// Updates the origin of each item, and drops the items whose origin is dead.
    fn update<T, S>(
        &self,
        items: &mut Vec<T>,
        origin: impl Fn(&mut T) -> &mut Origin<S>,
    ) -> Result<(), Failure> {
        for item in items.iter_mut() {
            let object = &mut origin(item).object;
            *object = self.address_now(object.unwrap_or_default())?;
        }
        items.retain_mut(|item| origin(item).object.is_some());
        Ok(())
    }
}

impl<R: Reader, P: Pass> Traversal<'_, R, P> {
    pub(super) fn repair(&mut self) -> Result<(), Failure> {
        let changes = self.reader.refresh()?;
        // The first round of a pass has nothing to forget, and the marks of the young still hold.
        if changes.has_collected {
            self.forget_young();
        }
        self.recent_common_slots.fill(None);
        let chunks = (changes.emptied.iter())
            .flat_map(|range| chunk_number(range.start)..chunk_number(range.end));
        let mut chunks = Vec::from_iter(chunks);
        chunks.sort_unstable();
        if chunks.is_empty() {
            return Ok(());
        }
        let fates = self.move_marks(chunks)?;
        self.move_work(&fates)
    }

    pub(super) fn forget_young(&mut self) {
        for chunk in self.queue.waiting_chunks() {
            if self.marks.is_young(chunk) {
                self.queue.remove(chunk);
            }
        }
        self.arrays.retain(|(origin, _)| !origin.is_young);
        self.watched.retain(|slot| !slot.origin.is_young);
        self.marks.forget_young();
        self.census.forget_young();
        self.pass.forget_young();
    }

    fn move_marks(&mut self, chunks: Vec<usize>) -> Result<Fates, Failure> {
        let emptied = chunks
            .iter()
            .filter_map(|&number| Some((number, self.marks.take(number)?)));
        let mut of = FxHashMap::default();
        for (number, chunk) in Vec::from_iter(emptied) {
            (self.permit)(0)?;
            let objects = Vec::from_iter(chunk.marked().map(|index| address_of(number, index)));
            let fates = match self.reader.fates(&objects) {
                Ok(fates) => fates,
                Err(Stop::Collected) => return Err(LOST),
                Err(Stop::Failed(failure)) => return Err(*failure),
            };
            for (object, fate) in objects.into_iter().zip(fates) {
                let index = index_in_chunk(object);
                match fate {
                    Fate::Dead => continue,
                    Fate::Unknown => self.flaws += 1,
                    Fate::Moved(address) => {
                        let is_young = |range| self.reader.is_young(range);
                        let target = self.marks.chunk_of(address, is_young);
                        // It was young after all, and the next round finds it again.
                        if target.is_young {
                            continue;
                        }
                        target.set(index_in_chunk(address), chunk.mark(index));
                        if let Some(&node) = chunk.nodes.get(&index) {
                            target.nodes.insert(index_in_chunk(address), node);
                        }
                    }
                }
                of.insert(object, fate);
            }
        }
        Ok(Fates { chunks, of })
    }

    fn move_work(&mut self, fates: &Fates) -> Result<(), Failure> {
        let waiting = (fates.chunks.iter()).map(|&chunk| (chunk, self.queue.remove(chunk)));
        for (chunk, entries) in Vec::from_iter(waiting) {
            for entry in entries {
                if let Some(address) = fates.address_now(address_of(chunk, entry.index))? {
                    let index = index_in_chunk(address);
                    let entry = Entry { index, ..entry };
                    self.queue.push(chunk_number(address), entry);
                }
            }
        }
        fates.update(&mut self.arrays, |(origin, _)| origin)?;
        fates.update(&mut self.slots_to_young, |slot| &mut slot.origin)?;
        self.watched.retain(|slot| {
            let object = slot.origin.object.unwrap_or_default();
            fates.address_now(object).is_ok()
        });
        fates.update(&mut self.watched, |slot| &mut slot.origin)
    }
}
