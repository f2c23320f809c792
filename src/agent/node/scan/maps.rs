//! Tells which words point to maps, V8's hidden classes, and remembers those that do.

use rustc_hash::FxHashMap;

use super::peek::Peek;
use crate::layouts::v8::{Extent, Layout, Sort, Words, instance_type, is_pointer};

const RECENT: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Map {
    pub pointer: u64,
    /// Counts the maps in the order that they were met.
    pub index: u32,
    pub sort: Sort,
    pub extent: Extent,
}

pub(super) struct Maps {
    layout: &'static Layout,
    pub peek: Peek,
    pub all: Vec<Map>,
    indices: FxHashMap<u64, u32>,
    recent: Vec<Map>,
}

impl Maps {
    pub(super) fn new(layout: &'static Layout) -> Self {
        // Every word that is looked up is odd, so an even one marks an empty slot.
        let none = Map {
            pointer: 0,
            index: 0,
            sort: Sort::Gap,
            extent: Extent::Unknown,
        };
        let (all, indices) = Default::default();
        Self {
            layout,
            peek: Peek::new(),
            all,
            indices,
            recent: vec![none; RECENT],
        }
    }

    #[inline]
    pub(super) fn at(&mut self, word: u64) -> Option<Map> {
        let slot = (word >> 3) as usize % RECENT;
        if self.recent[slot].pointer != word || word == 0 {
            if !is_pointer(word) {
                return None;
            }
            self.recent[slot] = self.look_up(word)?;
        }
        Some(self.recent[slot])
    }

    /// A word points to a map if the map of its target is the meta map, which is its own map.
    #[inline(never)]
    fn look_up(&mut self, pointer: u64) -> Option<Map> {
        if let Some(&index) = self.indices.get(&pointer) {
            return Some(self.all[index as usize]);
        }
        let meta = self.peek.word(pointer, 0)?;
        if self.peek.word(meta, 0)? != meta {
            return None;
        }
        if instance_type(self.peek.word(meta, 1)?) != self.layout.map {
            return None;
        }
        let fields = self.peek.word(pointer, 1)?;
        let (sort, extent) = self.layout.of(instance_type(fields), fields as u32 & 0xff);
        let map = Map {
            pointer,
            index: self.all.len() as u32,
            sort,
            extent,
        };
        self.indices.insert(pointer, map.index);
        self.all.push(map);
        Some(map)
    }
}
