//! Finds the pages of one heap, by V8's own lists. Pages that merely look like its are stale.

use std::ops::Range;
use std::sync::OnceLock;

use crate::agent::node::vm::{Env, constant, read};
use crate::layouts::v8::{Layout, is_pointer};

pub(super) const PAGE_BYTES: u64 = 256 << 10;
/// V8 exports no constants for these layouts, so each is tried on a known page.
const RECORDS: [Fields; 4] = [
    Fields {
        is_apart: false,
        heap: 2,
        start: 3,
        end: 4,
        owner: 8,
        sweeping: 28,
        next: 33,
        versions: (0, 24),
    },
    Fields {
        is_apart: true,
        heap: 3,
        start: 4,
        end: 5,
        owner: 9,
        sweeping: 30,
        next: 33,
        versions: (0, 24),
    },
    Fields {
        is_apart: true,
        heap: 8,
        start: 9,
        end: 7,
        owner: 10,
        sweeping: 30,
        next: 33,
        versions: (0, 24),
    },
    Fields {
        is_apart: true,
        heap: 8,
        start: 9,
        end: 7,
        owner: 10,
        sweeping: 29,
        next: 32,
        versions: (25, u32::MAX),
    },
];
/// These follow the link to the next page.
const PREVIOUS: usize = 1;
const FREE_LISTS: usize = 2;
/// Bounds a walk along a list that is being changed. It is 64 GiB of pages.
const MAX_PAGES: usize = 1 << 18;
/// The heap is a field of its isolate.
const ISOLATE_BYTES: u64 = 1 << 20;

/// The limits of the old generation and of global memory are within this many words of that of a
/// semi-space.
const LIMIT_FIELDS: usize = 10;
/// From this version of Node on, those two limits are no fields of the heap.
const FIRST_WITH_LIMITS_APART: u32 = 25;

/// Holds the indices of words in V8's record of a page.
#[derive(Clone, Copy)]
struct Fields {
    /// Says whether the page only points to its record.
    is_apart: bool,
    heap: usize,
    start: usize,
    end: usize,
    owner: usize,
    sweeping: usize,
    next: usize,
    /// These are the first and the last version of Node that may have this layout.
    versions: (u32, u32),
}

type Record = [u64; 36];

pub(super) struct Page {
    pub area: Range<u64>,
    pub is_swept: bool,
}

/// Holds the addresses from which all pages of one heap can be found.
#[derive(Clone, Copy)]
pub(crate) struct Anchor {
    pub(super) layout: &'static Layout,
    fields: Fields,
    heap: u64,
    /// V8 keeps the top and the limit of the young allocation area here. Those of the old area
    /// follow.
    tops: u64,
}

fn words<const N: usize>(address: u64) -> Option<[u64; N]> {
    let mut words = [0; N];
    read(address, &mut words).map(|()| words)
}

impl Fields {
    fn record_around(&self, address: u64) -> Option<u64> {
        let page = address & !(PAGE_BYTES - 1);
        if self.is_apart {
            words::<2>(page).map(|header| header[1])
        } else {
            Some(page)
        }
    }
}

impl Anchor {
    /// Works back from an object that is made for the purpose.
    pub(crate) fn find(env: Env) -> Result<Self, &'static str> {
        static LAYOUT: OnceLock<Option<Layout>> = OnceLock::new();
        let layout = LAYOUT.get_or_init(|| Layout::find(&constant)).as_ref();
        let layout = layout.ok_or("this build of V8 lays objects out in another way")?;
        let isolate = env.isolate.address();
        words::<1>(isolate).ok_or("its sandbox does not let the process read its own memory")?;
        let anchor = || {
            let [object] = words(env.newest_object()?).filter(|word| is_pointer(word[0]))?;
            let [map] = words(object - 1)?;
            let top = object - 1 + 8 * (words::<2>(map.wrapping_sub(1))?[1] & 0xff);
            let is_area = |area: &[u64]| {
                area[0] <= area[1] && area[1] == top && area[2].wrapping_sub(top) < PAGE_BYTES
            };
            let tops =
                isolate + 8 * (words::<1024>(isolate)?.windows(3).position(is_area)? as u64 + 1);
            let version = env.major_version()?;
            let fits = |fields: &Fields| (fields.versions.0..=fields.versions.1).contains(&version);
            RECORDS.into_iter().filter(fits).find_map(|fields| {
                let record: Record = words(fields.record_around(object)?)?;
                let anchor = Self {
                    layout,
                    fields,
                    heap: record[fields.heap],
                    tops,
                };
                // Young pages with free lists are of a collector that leaves gaps between objects.
                let fits = anchor.heap.wrapping_sub(isolate) < ISOLATE_BYTES
                    && record[fields.next + FREE_LISTS] == 0;
                (fits && anchor.area_of(&record)?.contains(&object)).then_some(anchor)
            })
        };
        anchor().ok_or("this build of V8 lays pages out in another way")
    }

    /// V8's limit on the heap is that of the old generation, which is what ends a program, plus three
    /// times the largest semi-space. This finds those three by the fields of the heap that add up so.
    /// Other round numbers can add up too, so the old generation's limit must also have the limit of
    /// global memory, which is twice as large, two words after it.
    pub(crate) fn young_reserve(&self, heap_limit: u64) -> Option<u64> {
        let fields = words::<512>(self.heap)?;
        fields.windows(LIMIT_FIELDS).find_map(|near| {
            let reserve = near[0]
                .checked_mul(3)
                .filter(|&bytes| bytes > 0 && near[0] % PAGE_BYTES == 0)?;
            let old = heap_limit.checked_sub(reserve).filter(|&old| old > 0)?;
            if self.fields.versions.0 >= FIRST_WITH_LIMITS_APART {
                // The first and the least size of a semi-space follow the largest.
                let is_smaller =
                    |&size: &u64| (1..=near[0]).contains(&size) && size % PAGE_BYTES == 0;
                return near[1..3].iter().all(is_smaller).then_some(reserve);
            }
            let is_old_limit = |words: &[u64]| words[0] == old && words[2] == 2 * old;
            near[1..].windows(3).any(is_old_limit).then_some(reserve)
        })
    }

    fn area_of(&self, record: &Record) -> Option<Range<u64>> {
        let area = record[self.fields.start]..record[self.fields.end];
        let is_sound = (area.start | area.end) % 8 == 0 && !area.is_empty() && area.end >> 48 == 0;
        (record[self.fields.heap] == self.heap && is_sound).then_some(area)
    }

    fn record(&self, address: u64) -> Option<Record> {
        words(address).filter(|record| self.area_of(record).is_some())
    }

    pub(super) fn page(&self, record: u64) -> Option<Page> {
        let record = words(record)?;
        Some(Page {
            area: self.area_of(&record)?,
            is_swept: record[self.fields.sweeping] == 0,
        })
    }

    /// Returns the records of one list from `first` on, each with its address.
    fn list(&self, first: u64, link: usize) -> impl Iterator<Item = (u64, Record)> {
        let at = |address| Some((address, self.record(address)?));
        std::iter::successors(at(first), move |(_, record)| at(record[link])).take(MAX_PAGES)
    }

    /// Returns the young pages, as far as they have been filled since the last scavenge.
    pub(super) fn young_pages(&self) -> Vec<Page> {
        let Some([top]) = words(self.tops) else {
            return Vec::new();
        };
        let newest = self.fields.record_around(top.wrapping_sub(1)).unwrap_or(0);
        let areas = self
            .list(newest, self.fields.next + PREVIOUS)
            .filter_map(|(_, record)| self.area_of(&record));
        let filled = |area: Range<u64>| {
            if area.contains(&top) {
                area.start..top
            } else {
                area
            }
        };
        areas
            .map(|area| Page {
                area: filled(area),
                is_swept: true,
            })
            .collect()
    }

    /// Returns the page records of every space of the heap, large objects and code included.
    pub(super) fn old_records(&self) -> Vec<u64> {
        let mut spaces = Vec::from(words::<512>(self.heap).unwrap_or([0; _]));
        spaces.retain(|&word| is_pointer(word | 1));
        spaces.sort_unstable();
        spaces.dedup();
        let first_record = |space: u64| {
            let start = words::<12>(space).filter(|fields| fields[..4].contains(&self.heap))?;
            let is_first = |record: Record| {
                record[self.fields.owner] == space && record[self.fields.next + PREVIOUS] == 0
            };
            start
                .into_iter()
                .find(|&word| self.record(word).is_some_and(is_first))
        };
        let lists = spaces
            .into_iter()
            .filter_map(first_record)
            .flat_map(|first| self.list(first, self.fields.next));
        lists.map(|(address, _)| address).collect()
    }

    /// Returns the range that the program is about to fill in the old space. It still holds dead
    /// objects.
    pub(super) fn unused_old(&self) -> Range<u64> {
        words::<5>(self.tops).map_or(0..0, |tops| tops[3]..tops[4])
    }
}
