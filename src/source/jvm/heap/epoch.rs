//! Reads the heap between two collections, and notices when the next one comes.
//!
//! Each read ends with the JVM's flag for a collection and its count of them. If the flag is clear
//! and the count is as it was, no object has moved during the read.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::encoding::{Encoding, u32_at, u64_at};
use super::metadata::Metadata;
use super::pools::PoolVariables;
use super::spaces::{Collector, Kind, Space, space_at};
use super::structs::{Found, Structs};
use super::zgc::Relocations;
use crate::source::memory::{Piece, RemoteMemory};
use crate::walk::{Address, CHUNK_BYTES, Changes, Failure, Fate, Stop};

const POLL_INTERVAL: Duration = Duration::from_millis(1);
const COLLECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// A mark word with these bits is a pointer to the object's new place.
const FORWARDED: u64 = 3;
const MOVED_TWICE: Failure = Failure::Disturbed("collections moved old objects twice");

/// Holds the addresses that tell of a collection.
pub(super) struct Signs {
    is_collecting: u64,
    /// The count of all collections is here, and the count of full ones follows it.
    counts: u64,
    /// A concurrent collector needs one more sign. For Shenandoah, which does not count its cycles
    /// there, it is the total time of all pauses. For ZGC it is the color of a good pointer.
    phase: Option<u64>,
}

impl Signs {
    pub(super) fn find(
        structs: &Structs,
        metadata: &Metadata,
        heap: u64,
        collector: &Collector,
    ) -> Found<Self> {
        let flag = [
            "CollectedHeap::_is_stw_gc_active",
            "CollectedHeap::_is_gc_active",
        ];
        let mut phase = collector.zgc().map(|zgc| zgc.good_color);
        if structs.is_on("UseShenandoahGC", metadata) {
            let counters = PoolVariables::find(structs).counters(metadata);
            let (start, place) = counters
                .and_then(|(start, counters)| {
                    Some((start, counters.place("sun.rt.safepointTime")?))
                })
                .ok_or("Shenandoah's pauses cannot be seen under -XX:-UsePerfData")?;
            phase = Some(start.wrapping_add(place.start as u64));
        }
        Ok(Self {
            is_collecting: heap.wrapping_add(structs.place(&flag)?),
            counts: heap.wrapping_add(structs.place(&["CollectedHeap::_total_collections"])?),
            phase,
        })
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Reading {
    is_collecting: [u8; 1],
    counts: [u8; 8],
    phase: [u8; 8],
}

pub(super) struct Epoch<'a> {
    memory: &'a RemoteMemory,
    pub encoding: Encoding,
    signs: &'a Signs,
    collector: &'a Collector,
    reading: Option<Reading>,
    spaces: Vec<Space>,
    relocations: Option<Relocations<'a>>,
    /// These old spaces, as they were, have been emptied by the last collection.
    emptied: Vec<Space>,
    pub used_bytes: u64,
}

impl<'a> Epoch<'a> {
    pub(super) fn new(
        memory: &'a RemoteMemory,
        encoding: Encoding,
        signs: &'a Signs,
        collector: &'a Collector,
    ) -> Self {
        Self {
            memory,
            encoding,
            signs,
            collector,
            reading: None,
            spaces: Vec::new(),
            relocations: None,
            emptied: Vec::new(),
            used_bytes: 0,
        }
    }

    fn read_with_signs(&self, pieces: Vec<Piece>) -> Reading {
        let mut reading = Reading::default();
        let mut all: Vec<Piece> = pieces;
        all.push((self.signs.is_collecting, &mut reading.is_collecting));
        all.push((self.signs.counts, &mut reading.counts));
        if let Some(address) = self.signs.phase {
            all.push((address, &mut reading.phase));
        }
        self.memory.read(&mut all);
        reading
    }

    /// The addresses of the pieces are the process's own.
    pub(super) fn read(&self, pieces: Vec<Piece>) -> Result<(), Stop> {
        if Some(self.read_with_signs(pieces)) != self.reading {
            return Err(Stop::Collected);
        }
        Ok(())
    }

    pub(super) fn bytes(&self, object: Address, length: usize) -> Result<Vec<u8>, Stop> {
        let mut bytes = vec![0; length];
        self.read(vec![(self.encoding.pointer_to(object), &mut bytes)])?;
        Ok(bytes)
    }

    /// Returns the object that a whole pointer leads to, if it can lead to one.
    #[inline]
    pub(super) fn object_at(&self, pointer: u64) -> Option<Address> {
        match &self.relocations {
            None => self.encoding.object_at(pointer),
            Some(relocations) => self.encoding.checked(relocations.object_at(pointer)?),
        }
    }

    /// Decodes the reference at `offset` in the bytes of an object.
    #[inline]
    pub(super) fn target(&self, bytes: &[u8], offset: usize) -> Option<Address> {
        self.object_at(self.encoding.pointer_in(bytes, offset)?)
    }

    /// Reads whole pointers to objects from outside the heap.
    pub(super) fn objects_in(
        &self,
        slots: impl IntoIterator<Item = u64>,
    ) -> Result<Vec<Option<Address>>, Stop> {
        let pointers = self.memory.words(slots);
        self.read(Vec::new())?;
        let object = |pointer| self.object_at(pointer);
        Ok(pointers.into_iter().map(object).collect())
    }

    /// Returns whether an object can start here. Memory that is not in use still has old objects.
    pub(super) fn is_in_use(&self, object: Address) -> bool {
        space_at(&self.spaces, object).is_some_and(|space| object < space.top)
    }

    /// Under a concurrent collector, the program can still use an object that has been copied.
    fn is_concurrent(&self) -> bool {
        self.signs.phase.is_some()
    }

    /// Returns the addresses in use around an object, which may be newer than the last refresh.
    #[cold]
    pub(super) fn in_use_around(&self, object: Address) -> Result<Option<Range<Address>>, Stop> {
        if self.is_concurrent() {
            return Ok(Some(0..Address::MAX));
        }
        let around = |spaces: &[Space]| {
            let used = space_at(spaces, object).map(|space| space.bottom..space.top);
            used.filter(|used| used.contains(&object))
        };
        if let Some(used) = around(&self.spaces) {
            return Ok(Some(used));
        }
        let now = self
            .collector
            .spaces(self.memory, &self.encoding, object..object + 1);
        self.read(Vec::new())?;
        Ok(around(&now))
    }

    /// Leaves out the objects that a collection has copied to another place.
    pub(super) fn without_old_copies(&self, objects: Vec<Address>) -> Result<Vec<Address>, Stop> {
        if self.is_concurrent() {
            return Ok(objects);
        }
        let marks = self.memory.words(
            objects
                .iter()
                .map(|&object| self.encoding.pointer_to(object)),
        );
        self.read(Vec::new())?;
        let current = objects
            .into_iter()
            .zip(marks)
            .filter(|(_, mark)| mark & FORWARDED != FORWARDED);
        Ok(current.map(|(object, _)| object).collect())
    }

    /// A free region counts as young, since the program may soon allocate there.
    pub(super) fn is_young(&self, range: Range<Address>) -> bool {
        let mut start = range.start;
        while start < range.end {
            match space_at(&self.spaces, start) {
                Some(space) if space.is_old() => start = space.end,
                _ => return true,
            }
        }
        false
    }

    pub(super) fn refresh(&mut self) -> Result<Changes, Failure> {
        let (reading, spaces, mut relocations) = self.wait_for_calm()?;
        if let Some((now, earlier)) = relocations.as_mut().zip(self.relocations.as_ref())
            && !now.follow(earlier)
        {
            return Err(MOVED_TWICE);
        }
        self.relocations = relocations;
        if let Some(zgc) = self.collector.zgc() {
            self.encoding.heap_start = zgc.heap_start(u64::from_le_bytes(reading.phase));
        }
        let earlier_spaces = std::mem::replace(&mut self.spaces, spaces);
        let used = |space: &Space| space.top.saturating_sub(space.bottom);
        self.used_bytes = self.spaces.iter().map(used).sum();
        let earlier = self.reading.replace(reading).unwrap_or(reading);
        let more =
            |offset| u32_at(&reading.counts, offset).wrapping_sub(u32_at(&earlier.counts, offset));
        // ZGC counts its major cycles as full collections.
        if more(4) > 0 && self.relocations.is_none() {
            return Err(Failure::Disturbed("a full collection moved all objects"));
        }
        let is_emptied = |was: &Space| {
            let now = space_at(&self.spaces, was.bottom);
            let is_relocated = (self.relocations.as_ref())
                .is_some_and(|all| all.new_forwarding(was.bottom).is_some());
            is_relocated
                || was.is_old() && now.is_none_or(|now| now.kind != was.kind || now.top < was.top)
        };
        self.emptied = earlier_spaces.into_iter().filter(is_emptied).collect();
        // One collection can fill a region that the one before has emptied, and hide the change.
        if more(0) > 1 && self.emptied.iter().any(|space| space.kind == Kind::Old) {
            return Err(MOVED_TWICE);
        }
        let chunks = |space: &Space| {
            space.bottom / CHUNK_BYTES * CHUNK_BYTES..space.end.next_multiple_of(CHUNK_BYTES)
        };
        Ok(Changes {
            has_collected: reading != earlier,
            emptied: self.emptied.iter().map(chunks).collect(),
        })
    }

    fn wait_for_calm(&self) -> Result<(Reading, Vec<Space>, Option<Relocations<'a>>), Failure> {
        let deadline = Instant::now() + COLLECTION_TIMEOUT;
        let whole = 0..self.encoding.heap_bytes;
        while Instant::now() < deadline {
            // A collection can begin between the flag and the count, so one reading is not enough.
            let reading = self.read_with_signs(Vec::new());
            let is_same = || self.read_with_signs(Vec::new()) == reading;
            if reading.is_collecting == [0] && is_same() {
                let relocations = self.collector.zgc().map(|zgc| {
                    let good_color = u64::from_le_bytes(reading.phase);
                    Relocations::read(zgc, self.memory, good_color, u32_at(&reading.counts, 0))
                });
                let spaces = (self.collector).spaces(self.memory, &self.encoding, whole.clone());
                let is_moving = relocations.as_ref().is_some_and(Option::is_none)
                    || spaces.iter().any(|space| space.kind == Kind::Moving);
                if is_same() && !is_moving {
                    return Ok((reading, spaces, relocations.flatten()));
                }
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Err(Failure::Disturbed("the collector ran for over 10 s"))
    }

    /// An emptied region keeps a pointer to the new place of each object until it is used again.
    pub(super) fn fates(&self, objects: &[Address]) -> Result<Vec<Fate>, Stop> {
        let (Some(&first), Some(&last)) = (objects.first(), objects.last()) else {
            return Ok(Vec::new());
        };
        if let Some(relocations) = &self.relocations {
            let fate = |&object: &Address| {
                let moved = relocations.forward(relocations.new_forwarding(object)?, object)?;
                Some(Fate::Moved(self.encoding.checked(moved)?))
            };
            let fates = objects
                .iter()
                .map(|object| fate(object).unwrap_or(Fate::Dead))
                .collect();
            return self.read(Vec::new()).map(|()| fates);
        }
        let bytes = self.bytes(first, (last - first) as usize + 8)?;
        let spaces_now = (self.collector).spaces(self.memory, &self.encoding, first..last + 8);
        let fate = |&object: &Address| {
            let mark = u64_at(&bytes, (object - first) as usize);
            let is_reused = space_at(&spaces_now, object).is_some_and(|space| object < space.top);
            match space_at(&self.emptied, object).map(|space| space.kind) {
                None => Fate::Moved(object),
                Some(Kind::Humongous) => Fate::Dead,
                Some(_) if is_reused => Fate::Unknown,
                Some(_) if mark & FORWARDED != FORWARDED => Fate::Dead,
                Some(_) => (self.encoding.object_at(mark & !7)).map_or(Fate::Unknown, Fate::Moved),
            }
        };
        Ok(objects.iter().map(fate).collect())
    }
}
