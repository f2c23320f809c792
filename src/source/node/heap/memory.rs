//! Reads the pages of one heap, and tells whether a collection has run meanwhile.

use std::time::{Duration, Instant};

use super::constants::Constants;
use crate::agent::node::entry::landmark;
use crate::layouts::v8::{Words, is_pointer};
use crate::model::Samples;
use crate::source::memory::RemoteMemory;
use crate::source::walks::{AddressMap, Cache, PAGE_BYTES, PageKind};
use crate::walk::{Address, Failure, FieldId, Reference, Stop};

const POLL_INTERVAL: Duration = Duration::from_micros(50);
const COLLECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// Short work that no collection may interrupt is tried this often.
const ATTEMPTS: usize = 200;
/// Most objects end within this many bytes.
const USUAL_OBJECT_BYTES: u64 = 96;
/// These are flags of a page. Live young objects are in the to-space, and stale ones in the from-space.
const FROM_PAGE: u64 = 1 << 3;
const TO_PAGE: u64 = 1 << 4;
/// The heap is a field of its isolate, and is among the first words of V8's record of a page.
const ISOLATE_BYTES: u64 = 1 << 20;
const RECORD_WORDS: u64 = 16;
const SCRIPT_NAME: u64 = 2;

pub(super) struct Memory<'a> {
    remote: &'a RemoteMemory,
    pub cache: Cache<'a>,
    pub map: AddressMap,
    pub isolate: u64,
    pages: Pages,
    /// Each of these is the address of one of the agent's counts, and its last value.
    steps: (u64, Option<u64>),
    majors: (u64, Option<u64>),
}

#[derive(Clone, Copy)]
struct Pages {
    /// A page of Node 20 is its own record, and has its flags second. Later ones have their flags
    /// first, and then a pointer to their record.
    is_record_apart: bool,
    /// A page is of this heap if the word at this offset of its record has this value.
    heap: (u64, u64),
}

impl Pages {
    fn record(&self, remote: &RemoteMemory, page: u64) -> u64 {
        if self.is_record_apart {
            remote.word(page + 8)
        } else {
            page
        }
    }

    /// Read-only objects belong to no heap, and so are left out.
    #[cold]
    fn kind(&self, remote: &RemoteMemory, page: u64) -> Option<PageKind> {
        let (offset, heap) = self.heap;
        if remote.word(self.record(remote, page).wrapping_add(offset)) != heap {
            return None;
        }
        match remote.word(if self.is_record_apart { page } else { page + 8 }) {
            flags if flags & FROM_PAGE != 0 => None,
            flags if flags & TO_PAGE != 0 => Some(PageKind::Young),
            _ => Some(PageKind::Old),
        }
    }
}

impl<'a> Memory<'a> {
    pub(super) fn new(remote: &'a RemoteMemory, samples: &Samples, version: u64) -> Option<Self> {
        let landmark = |name| samples.landmarks(name).next();
        Some(Self {
            remote,
            cache: Cache::new(remote),
            map: AddressMap::new(),
            isolate: landmark(landmark::ISOLATE)?,
            pages: Pages {
                is_record_apart: version > 20,
                heap: (0, u64::MAX),
            },
            steps: (landmark(landmark::STEPS)?, None),
            majors: (landmark(landmark::MAJORS)?, None),
        })
    }

    /// Learns from the page of one object how all pages of the heap are known.
    pub(super) fn learn_pages_from(&mut self, object: u64) -> Option<()> {
        let record = self
            .pages
            .record(self.remote, object / PAGE_BYTES * PAGE_BYTES);
        let fields = (0..8 * RECORD_WORDS).step_by(8);
        let mut fields =
            fields.map(|offset| (offset, self.cache.word(record.wrapping_add(offset))));
        self.pages.heap =
            fields.find(|(_, word)| word.wrapping_sub(self.isolate) < ISOLATE_BYTES)?;
        Some(())
    }

    /// Waits until no collection is running. Returns whether one has run since the last call.
    pub(super) fn refresh(&mut self) -> Result<bool, Failure> {
        let deadline = Instant::now() + COLLECTION_TIMEOUT;
        let steps = loop {
            match self.remote.word(self.steps.0) {
                steps if steps.is_multiple_of(2) => break steps,
                _ if Instant::now() > deadline => {
                    return Err(Failure::Disturbed("a collection did not end"));
                }
                _ => std::thread::sleep(POLL_INTERVAL),
            }
        };
        let majors = self.remote.word(self.majors.0);
        if *self.majors.1.get_or_insert(majors) != majors {
            return Err(Failure::Disturbed("a major collection moved its objects"));
        }
        self.cache.guard(self.steps.0, steps);
        let has_collected = self.steps.1.replace(steps) != Some(steps);
        if has_collected {
            self.map.forget_all_but_old();
        }
        Ok(has_collected)
    }

    pub(super) fn between_collections<T>(
        &mut self,
        mut work: impl FnMut(&mut Self) -> T,
    ) -> Result<T, Failure> {
        for _ in 0..ATTEMPTS {
            self.refresh()?;
            let result = work(self);
            if !self.cache.is_disturbed() {
                return Ok(result);
            }
        }
        Err(Failure::Disturbed("collections came too often"))
    }

    /// Returns what has been read, unless a collection has spoilt it.
    #[inline(always)]
    pub(super) fn checked<T>(&self, result: T) -> Result<T, Stop> {
        if self.cache.is_disturbed() {
            return Err(Stop::Collected);
        }
        Ok(result)
    }

    /// Returns `None` unless `word` is a strong pointer into the heap.
    #[inline(always)]
    pub(super) fn address(&mut self, word: u64) -> Option<Address> {
        if !is_pointer(word) {
            return None;
        }
        let Self {
            map,
            pages,
            remote,
            cache,
            ..
        } = self;
        map.address(word - 1, |page| {
            let kind = pages.kind(remote, page);
            // A collection changes what kind a page is.
            kind.filter(|_| cache.check_guard())
        })
    }

    #[inline(always)]
    pub(super) fn follow(&mut self, slot: u64, field: FieldId, references: &mut Vec<Reference>) {
        let word = self.cache.word(slot);
        if let Some(target) = self.address(word) {
            references.push(Reference {
                target,
                field,
                position: slot,
            });
        }
    }

    pub(super) fn script_of(&mut self, constants: &Constants, function: u64) -> Option<u64> {
        let script = self.word(function, constants.shared_script)?;
        if self.type_of(script)? == constants.script {
            return Some(script);
        }
        // Node 20 has its information for a debugger there, with the script third.
        self.word(script, 3)
    }

    pub(super) fn name_of_script(&mut self, script: u64) -> Option<String> {
        let name = self.word(script, SCRIPT_NAME)?;
        // V8 flattens a concatenated string into its first half.
        self.text(name).or_else(|| {
            let first = self.word(name, 2)?;
            self.text(first)
        })
    }

    /// Returns whether the heap has had this many major collections, and is in no other.
    pub(super) fn has_had_majors(&mut self, count: Option<u64>) -> bool {
        self.refresh().is_ok() && self.majors.1 == count
    }

    pub(super) fn targets_of(&mut self, slots: &[u64]) -> Vec<Option<Address>> {
        self.cache.forget();
        for &slot in slots {
            self.cache.want(slot, 8);
        }
        self.cache.load();
        let target = |&slot: &u64| {
            let word = self.cache.word(slot);
            self.address(word)
        };
        slots.iter().map(target).collect()
    }

    #[inline]
    pub(super) fn prefetch(
        &mut self,
        objects: impl Iterator<Item = Address>,
        is_first: bool,
    ) -> Result<(), Stop> {
        if is_first {
            self.cache.forget();
        }
        for object in objects {
            self.cache
                .want(self.map.pointer(object), USUAL_OBJECT_BYTES);
        }
        self.cache.load();
        self.checked(())
    }
}

impl Words for Memory<'_> {
    #[inline]
    fn word(&mut self, pointer: u64, index: u64) -> Option<u64> {
        is_pointer(pointer).then(|| self.cache.word((pointer - 1).wrapping_add(8 * index)))
    }
}
