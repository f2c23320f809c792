//! The whole state of a heap, built from records that carry only what changed.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Class, MAX_CLASSES, Record};

#[derive(Clone, Debug, Default)]
pub(crate) struct HeapState {
    latest: Arc<Record>,
    /// In order of first appearance, so a position here stays valid.
    classes: Vec<Arc<Class>>,
    /// The `seq` at which each of them last changed.
    changed_at: Vec<u64>,
    positions: FxHashMap<u32, usize>,
}

impl HeapState {
    pub(crate) fn apply(&mut self, record: &Arc<Record>) {
        for class in &record.classes {
            if let Some(position) = self.position(class.id) {
                self.classes[position] = class.clone();
                self.changed_at[position] = record.seq;
            } else if self.classes.len() < MAX_CLASSES {
                self.positions.insert(class.id, self.classes.len());
                self.classes.push(class.clone());
                self.changed_at.push(record.seq);
            }
        }
        self.latest = record.clone();
    }

    /// The last record applied. Its `classes` are only those that it changed.
    pub(crate) fn latest(&self) -> &Record {
        &self.latest
    }

    pub(crate) fn position(&self, id: u32) -> Option<usize> {
        self.positions.get(&id).copied()
    }

    pub(crate) fn class(&self, id: u32) -> Option<&Arc<Class>> {
        self.position(id).map(|position| &self.classes[position])
    }

    /// The latest record, carrying every class that a reader who stopped at `seq` lacks.
    pub(crate) fn changes_since(&self, seq: u64) -> Record {
        let changed = self.classes.iter().zip(&self.changed_at).filter(|&(_, &at)| at > seq);
        let classes = changed.map(|(class, _)| class.clone()).collect();
        Record { classes, ..Record::clone(&self.latest) }
    }
}

#[cfg(feature = "monitor")]
impl HeapState {
    pub(crate) fn classes(&self) -> &[Arc<Class>] {
        &self.classes
    }

    /// The latest record with every class, as it travels.
    pub(crate) fn whole(&self) -> Record {
        Record { classes: self.classes.clone(), ..Record::clone(&self.latest) }
    }
}

impl Record {
    /// Takes out of the classes what this record says is absent, such as `before` in a tick.
    /// Sources leave it in, or every class would change at every tick.
    pub(crate) fn for_reading(mut self) -> Self {
        if !self.kind.is_collection() {
            self.classes.iter_mut().for_each(|class| Arc::make_mut(class).keep(&self.accuracy));
        }
        self
    }
}
