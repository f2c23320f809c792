//! Puts the counts of the latest walk into the class table, beside what the target itself reports.
//!
//! A walk knows a class only by its name. Of several classes with one name, the first gets them all.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Accuracy, Class, Measure, Record, Sizes, Tally};
use crate::walk::Row;

/// The classes that only walks know get ids from here on, far from those of an agent.
const FIRST_OWN_ID: u32 = 1 << 30;

struct Entry {
    id: u32,
    /// This is the class as the target last reported it, or else it has only a name.
    reported: Arc<Class>,
    is_reported: bool,
    live: Tally,
    sizes: Sizes,
}

#[derive(Default)]
pub(super) struct WalkedTable {
    entries: Vec<Entry>,
    /// Both maps give an index into the entries. The keys of the first are the target's ids.
    by_id: FxHashMap<u32, usize>,
    by_name: FxHashMap<String, usize>,
    has_walked: bool,
}

impl WalkedTable {
    /// `rows` are those of a walk that has just ended. Before the first, records stay as they are.
    pub(super) fn apply(&mut self, record: &mut Record, rows: Option<Vec<Row>>) {
        let mut changed = Vec::from_iter(record.classes.iter().map(|class| self.report(class)));
        if let Some(rows) = rows {
            changed.extend(self.count(rows));
            changed.sort_unstable();
            changed.dedup();
            self.has_walked = true;
        }
        if !self.has_walked {
            return;
        }
        let class = |at: usize| Arc::new(self.entries[at].class());
        record.classes = changed.into_iter().map(class).collect();
        record.accuracy = (record.accuracy)
            .with(&[Measure::Live, Measure::Sizes], Some(Accuracy::Estimated))
            .with(&[Measure::Before], None);
        record.partial = false;
        record.live_by_walk = true;
    }

    fn report(&mut self, class: &Arc<Class>) -> usize {
        let namesake = || {
            let at = *self.by_name.get(&class.name)?;
            (!self.entries[at].is_reported).then_some(at)
        };
        let known = self.by_id.get(&class.id).copied().or_else(namesake);
        let at = known.unwrap_or_else(|| self.add(class.id, class.clone()));
        self.by_id.insert(class.id, at);
        self.entries[at].reported = class.clone();
        self.entries[at].is_reported = true;
        at
    }

    fn add(&mut self, id: u32, class: Arc<Class>) -> usize {
        let at = self.entries.len();
        self.by_name.entry(class.name.clone()).or_insert(at);
        self.entries.push(Entry {
            id,
            reported: class,
            is_reported: false,
            live: Tally::default(),
            sizes: Sizes::default(),
        });
        at
    }

    /// Returns the entries that have changed.
    fn count(&mut self, rows: Vec<Row>) -> Vec<usize> {
        let mut counts = FxHashMap::default();
        for row in rows {
            let at = self.by_name.get(&row.name).copied().unwrap_or_else(|| {
                let class = Class {
                    name: row.name,
                    ..Class::default()
                };
                self.add(FIRST_OWN_ID + self.entries.len() as u32, Arc::new(class))
            });
            counts.insert(at, (row.live, row.sizes));
        }
        let mut changed = Vec::new();
        for (at, entry) in self.entries.iter_mut().enumerate() {
            let count = counts.remove(&at).unwrap_or_default();
            if !self.has_walked || count != (entry.live, entry.sizes) {
                (entry.live, entry.sizes) = count;
                changed.push(at);
            }
        }
        changed
    }
}

impl Entry {
    fn class(&self) -> Class {
        Class {
            id: self.id,
            before: None,
            live: Some(self.live),
            // The error of a walk is what was changing meanwhile, and cannot pass for a trend.
            live_noise: Some(0.0),
            sizes: Some(self.sizes),
            ..Class::clone(&self.reported)
        }
    }
}
