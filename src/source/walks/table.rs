//! Puts the counts of the latest walk into the class table, beside what the target itself reports.
//!
//! A walk knows a class only by its name. Of several classes with one name, the first gets them all.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Accuracy, Action, Class, Measure, Record};
use crate::walk::Row;

/// The classes that only walks know get ids from here on, far from those of an agent.
const FIRST_OWN_ID: u32 = 1 << 30;

/// Says what walks give the class table.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::source) enum TableRule {
    Counts,
    /// The agent cannot tell the class of a sample, so walks give the sites too.
    CountsAndSites,
    /// The agent's own counts are better, if its census has fitted the limit on pauses.
    WhileTargetLacksOne,
}

struct Entry {
    id: u32,
    /// This is the class as the target last reported it, or else it has only a name.
    reported: Arc<Class>,
    is_reported: bool,
    walked: Row,
}

pub(super) struct WalkedTable {
    rule: TableRule,
    entries: Vec<Entry>,
    /// Both maps give an index into the entries. The keys of the first are the target's ids.
    by_id: FxHashMap<u32, usize>,
    by_name: FxHashMap<String, usize>,
    has_walked: bool,
    /// These say whether the last record had the walk's counts, and whether it had its sites.
    shown: (bool, bool),
}

impl WalkedTable {
    pub(super) fn new(rule: TableRule) -> Self {
        Self {
            rule,
            entries: Vec::new(),
            by_id: FxHashMap::default(),
            by_name: FxHashMap::default(),
            has_walked: false,
            shown: (false, false),
        }
    }

    pub(super) fn has_walked(&self) -> bool {
        self.has_walked
    }

    /// `rows` are those of a walk that has just ended. Before the first, records stay as they are.
    pub(super) fn apply(&mut self, record: &mut Record, rows: Option<Vec<Row>>) {
        let mut changed = Vec::from_iter(record.classes.iter().map(|class| self.report(class)));
        let is_wanted = record.partial || self.rule != TableRule::WhileTargetLacksOne;
        if let Some(rows) = rows {
            if is_wanted {
                changed.extend(self.count(rows));
                changed.sort_unstable();
                changed.dedup();
            }
            self.has_walked = true;
        }
        if !self.has_walked {
            return;
        }
        let has_counts = is_wanted && (self.shown.0 || record.walk.is_some());
        let has_sites = self.rule == TableRule::CountsAndSites && record.offers(Action::StopSites);
        if std::mem::replace(&mut self.shown, (has_counts, has_sites)) != self.shown {
            changed = (0..self.entries.len()).collect();
        }
        let class = |at: usize| match &self.entries[at] {
            entry if has_counts => Arc::new(entry.with_counts(has_sites)),
            entry => entry.as_reported(),
        };
        record.classes = changed.into_iter().map(class).collect();
        if !has_counts {
            return;
        }
        let estimated = Some(Accuracy::Estimated);
        record.accuracy = (record.accuracy)
            .with(&[Measure::Live, Measure::Sizes], estimated)
            .with(&[Measure::Before], None);
        if self.rule == TableRule::CountsAndSites {
            record.accuracy = (record.accuracy)
                .with(&[Measure::Subtypes], estimated)
                .with(&[Measure::Sites], estimated.filter(|_| has_sites));
        }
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
            walked: Row::default(),
        });
        at
    }

    /// Returns the entries that have changed.
    fn count(&mut self, rows: Vec<Row>) -> Vec<usize> {
        let mut counts = FxHashMap::default();
        for row in rows.into_iter().filter(|row| row.live.bytes > 0) {
            let at = self.by_name.get(&row.name).copied().unwrap_or_else(|| {
                let class = Class {
                    name: row.name.clone(),
                    ..Class::default()
                };
                self.add(FIRST_OWN_ID + self.entries.len() as u32, Arc::new(class))
            });
            counts.insert(at, row);
        }
        let mut changed = Vec::new();
        for (at, entry) in self.entries.iter_mut().enumerate() {
            let count = counts.remove(&at).unwrap_or_default();
            if count != entry.walked {
                entry.walked = count;
                changed.push(at);
            }
        }
        changed
    }
}

impl Entry {
    fn with_counts(&self, has_sites: bool) -> Class {
        let walked = &self.walked;
        let mut class = Class {
            id: self.id,
            before: None,
            live: Some(walked.live),
            // The error of a walk is what was changing meanwhile, and cannot pass for a trend.
            live_noise: Some(0.0),
            sizes: Some(walked.sizes),
            ..Class::clone(&self.reported)
        };
        if !walked.subtypes.is_empty() {
            class.subtypes = Some(walked.subtypes.clone());
        }
        if has_sites {
            class.sites = Some(walked.sites.clone());
        }
        class
    }

    /// A class that a walk found before the target reported it keeps the id that it got then.
    fn as_reported(&self) -> Arc<Class> {
        if self.reported.id == self.id {
            return self.reported.clone();
        }
        Arc::new(Class {
            id: self.id,
            ..Class::clone(&self.reported)
        })
    }
}
