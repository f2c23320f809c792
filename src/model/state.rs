//! The whole state of a heap, built from records that carry only what changed.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Class, MAX_CLASSES, Record};

#[derive(Clone, Debug, Default)]
pub(crate) struct HeapState {
    latest: Arc<Record>,
    /// The classes are in order of first appearance, so a position here stays valid.
    classes: Vec<Arc<Class>>,
    /// The `seq` at which each of them last changed.
    changed_at: Vec<u64>,
    ids: Vec<u32>,
    /// This has the positions of the classes whose id is not their position.
    positions: FxHashMap<u32, u32>,
}

impl HeapState {
    pub(crate) fn apply(&mut self, record: &Arc<Record>) {
        for class in &record.classes {
            if let Some(position) = self.position(class.id) {
                self.classes[position] = class.clone();
                self.changed_at[position] = record.seq;
            } else if self.classes.len() < MAX_CLASSES {
                if class.id as usize != self.classes.len() {
                    self.positions.insert(class.id, self.classes.len() as u32);
                }
                self.ids.push(class.id);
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
        // Most sources number their classes in order, which spares the lookup.
        if self.ids.get(id as usize) == Some(&id) {
            return Some(id as usize);
        }
        self.positions.get(&id).map(|&position| position as usize)
    }

    pub(crate) fn class(&self, id: u32) -> Option<&Arc<Class>> {
        self.position(id).map(|position| &self.classes[position])
    }

    /// Returns the latest record, carrying every class that a reader who stopped at `seq` lacks.
    pub(crate) fn changes_since(&self, seq: u64) -> Record {
        let changed = self
            .classes
            .iter()
            .zip(&self.changed_at)
            .filter(|&(_, &at)| at > seq);
        let classes = changed.map(|(class, _)| class.clone()).collect();
        Record {
            classes,
            ..Record::clone(&self.latest)
        }
    }
}

#[cfg(feature = "monitor")]
impl HeapState {
    pub(crate) fn classes(&self) -> &[Arc<Class>] {
        &self.classes
    }

    /// Puts one empty class in the place of each. Their positions stay as they are.
    pub(crate) fn forget_classes(&mut self) {
        self.classes.fill(Arc::default());
        Arc::make_mut(&mut self.latest).classes = Vec::new();
    }

    /// Puts back what [`forget_classes`](Self::forget_classes) took out.
    pub(crate) fn restore_classes(&mut self, classes: &[Arc<Class>]) {
        for class in classes {
            if let Some(position) = self.position(class.id) {
                self.classes[position] = class.clone();
            }
        }
    }

    /// Returns the latest record with every class, in the form that is sent.
    pub(crate) fn whole(&self) -> Record {
        Record {
            classes: self.classes.clone(),
            ..Record::clone(&self.latest)
        }
    }
}

impl Record {
    /// Takes out of the classes what this record says is absent, such as `before` in a tick.
    /// Sources leave it in, or every class would change at every tick.
    pub(crate) fn for_reading(mut self) -> Self {
        if !self.kind.is_collection() {
            for class in &mut self.classes {
                Arc::make_mut(class).keep(&self.accuracy);
            }
        }
        self
    }

    /// Does the same for one class.
    #[cfg(feature = "monitor")]
    pub(crate) fn drop_absent(&self, class: &mut Class) {
        if !self.kind.is_collection() {
            class.keep(&self.accuracy);
        }
    }
}
