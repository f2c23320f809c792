//! Keeps the sites and the holders of a heap's classes beside their counts.
//!
//! Counts come from samples, censuses, scans or exact counters, and each of those makes its classes
//! anew. Adding the origins only as a record is published means that none of them can drop one.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Class, HeapState, Holders, Site};

/// The keys are the ids of classes.
#[derive(Default)]
pub(super) struct Origins {
    sites: FxHashMap<u32, Vec<Site>>,
    holders: FxHashMap<u32, Holders>,
    /// These classes have origins that no record has carried yet.
    changed: BTreeSet<u32>,
}

#[cfg(any(feature = "agent", test))]
impl Origins {
    pub(super) fn set_sites(&mut self, class: u32, sites: Vec<Site>) {
        if self.sites.get(&class).map_or(&[][..], Vec::as_slice) == sites {
            return;
        }
        self.changed.insert(class);
        if sites.is_empty() {
            self.sites.remove(&class);
        } else {
            self.sites.insert(class, sites);
        }
    }

    pub(super) fn set_holders(&mut self, class: u32, holders: Holders) {
        self.changed.insert(class);
        self.holders.insert(class, holders);
    }
}

impl Origins {
    /// Gives `classes` their origins, and adds those from `state` whose origins alone have changed.
    pub(super) fn add_to(&mut self, classes: &mut Vec<Arc<Class>>, state: &HeapState) {
        let mut changed = std::mem::take(&mut self.changed);
        for class in classes.iter_mut() {
            changed.remove(&class.id);
            if self.sites.contains_key(&class.id) || self.holders.contains_key(&class.id) {
                self.fill(class);
            }
        }
        for mut class in changed
            .into_iter()
            .filter_map(|id| state.class(id).cloned())
        {
            self.fill(&mut class);
            classes.push(class);
        }
    }

    fn fill(&self, class: &mut Arc<Class>) {
        let class = Arc::make_mut(class);
        class.sites = self.sites.get(&class.id).cloned();
        class.holders = self.holders.get(&class.id).cloned().map(Box::new);
    }
}
