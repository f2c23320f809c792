//! Steps from object to object through a page, and makes rows of what it has met.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::count::{Count, Sum, bucket};
use super::maps::{Map, Maps};
use super::names::{Namer, PROTOTYPE_SLOT};
use super::pages::{Anchor, PAGE_BYTES, Page};
use crate::agent::limits::MAX_ROWS;
use crate::agent::node::entry::WITNESS;
use crate::agent::node::vm::read;
use crate::layouts::v8::{CLOSURE, Extent, Sort};
use crate::model::{Class, Subtype};

/// Node's own modules alone leave thousands in the old pages.
const FEWEST_CLOSURES: u64 = 1000;
const LISTED_FUNCTIONS: usize = 8;

pub(super) struct Walk<'a> {
    anchor: &'a Anchor,
    maps: Maps,
    pub count: Count,
    buffer: Vec<u64>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(anchor: &'a Anchor) -> Self {
        let buffer = vec![0; PAGE_BYTES as usize / 8];
        Self {
            anchor,
            maps: Maps::new(anchor.layout),
            count: Count::default(),
            buffer,
        }
    }

    pub(super) fn page(&mut self, Page { area, .. }: Page) {
        let unused = self.anchor.unused_old();
        if area.contains(&unused.start) && (unused.start..=area.end).contains(&unused.end) {
            self.span(area.start, unused.start);
            self.span(unused.end, area.end);
        } else {
            self.span(area.start, area.end);
        }
    }

    fn span(&mut self, start: u64, end: u64) {
        let mut buffer = std::mem::take(&mut self.buffer);
        // A page that is longer holds one object, whose start tells all.
        let length = if end - start > PAGE_BYTES {
            16
        } else {
            (end - start) as usize / 8
        };
        if read(start, &mut buffer[..length]).is_some() {
            self.objects(&buffer[..length], (end - start) / 8);
        }
        self.buffer = buffer;
    }

    /// A word that is no map means that the program was writing there. The next word that is a map
    /// begins an object.
    fn objects(&mut self, words: &[u64], room: u64) {
        let mut at = 0;
        while let Some(&first) = words.get(at) {
            let sized = self
                .maps
                .at(first)
                .map(|map| (map, self.size(map, &words[at..], room - at as u64)));
            let Some((map, bytes)) =
                sized.filter(|sized| (1..=room - at as u64).contains(&(sized.1 / 8)))
            else {
                at += 1;
                continue;
            };
            self.count.add(map.index, bytes);
            if !matches!(map.extent, Extent::Fixed(_)) {
                self.count.sizes.entry(map.index).or_default()[bucket(bytes)] += 1;
            }
            let next = at + bytes as usize / 8;
            if map.sort == Sort::Closure {
                self.closure(words.get(at..next).unwrap_or_default());
            }
            at = next;
        }
    }

    #[inline]
    fn size(&mut self, map: Map, words: &[u64], room: u64) -> u64 {
        let second = words.get(1).copied().unwrap_or(0);
        map.extent.bytes(second).unwrap_or_else(|| {
            let next = (words[1..].iter()).position(|&word| self.maps.at(word).is_some());
            8 * next.map_or(room, |index| index as u64 + 1)
        })
    }

    fn closure(&mut self, words: &[u64]) {
        if let Some(&shared) = words.get(self.anchor.layout.function_shared as usize) {
            self.count
                .closures
                .entry(shared)
                .or_default()
                .add(1, 8 * words.len() as u64);
            self.count
                .constructors
                .extend(words.get(PROTOTYPE_SLOT).map(|&slot| (slot, shared)));
        }
    }

    /// Returns the rows, and whether the planted objects are among them.
    pub(super) fn finish(self) -> (Vec<Class>, bool) {
        let Self {
            anchor,
            maps: Maps { peek, all, .. },
            count,
            ..
        } = self;
        let mut namer = Namer::new(anchor.layout, peek, &count.constructors);
        let mut rows = BTreeMap::<String, Class>::new();
        for (map, sum) in all
            .iter()
            .zip(&count.sums)
            .filter(|(_, sum)| sum.objects > 0)
        {
            let name = match map.sort {
                Sort::Gap => continue,
                Sort::Internal(name) => name,
                Sort::Closure => CLOSURE,
                Sort::Receiver => namer.of_map(map.pointer),
            };
            let has_room = rows.len() < MAX_ROWS || rows.contains_key(name);
            let name = if has_room { name } else { "(other classes)" };
            let row = rows.entry(name.into()).or_default();
            *row.live.get_or_insert_default() += sum.tally();
            let sizes = row.sizes.get_or_insert_default();
            match count.sizes.get(&map.index) {
                Some(various) => sizes
                    .iter_mut()
                    .zip(various)
                    .for_each(|(all, more)| *all += more),
                None => sizes[bucket(sum.bytes / sum.objects)] += sum.objects,
            }
        }

        let objects = |row: Option<&Class>| {
            row.and_then(|class| class.live)
                .map_or(0, |live| live.objects)
        };
        let is_proven = objects(rows.remove(WITNESS.0).as_ref()) >= WITNESS.1
            && objects(rows.get(CLOSURE)) >= FEWEST_CLOSURES;
        if let Some(row) = rows.get_mut(CLOSURE) {
            row.subtypes = Some(commonest_functions(
                count.closures.into_iter().collect(),
                &mut namer,
            ));
        }
        (
            rows.into_iter()
                .map(|(name, row)| Class { name, ..row })
                .collect(),
            is_proven,
        )
    }
}

fn commonest_functions(mut closures: Vec<(u64, Sum)>, namer: &mut Namer) -> Vec<Subtype> {
    closures.sort_unstable_by_key(|&(shared, sum)| (Reverse(sum.objects), shared));
    let mut listed: Vec<Subtype> = Vec::new();
    for (shared, sum) in closures.into_iter().take(LISTED_FUNCTIONS) {
        let name = namer.of_shared(shared);
        match listed.iter_mut().find(|subtype| subtype.name == name) {
            Some(namesake) => namesake.live += sum.tally(),
            None => listed.push(Subtype {
                axis: "function".into(),
                name: name.into(),
                live: sum.tally(),
                sizes: None,
            }),
        }
    }
    listed
}
