//! All that is known of a target: a fold over its messages.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{HeapHistory, Rules, Verdict};
use crate::error::{Error, Result};
use crate::model::{Description, Message, Record};

/// Besides the first heap, this many heaps are kept after the target has ended them.
const ENDED_HEAPS: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct History {
    pub description: Arc<Description>,
    heaps: BTreeMap<u32, HeapHistory>,
    /// Once the stream is over, this says why.
    pub end: Option<String>,
    rules: Rules,
}

impl History {
    pub(crate) fn judged_by(rules: Rules) -> Self {
        Self {
            rules,
            ..Self::default()
        }
    }

    pub(crate) fn apply(&mut self, message: &Message) {
        match message {
            Message::Description(description) => {
                let mut merged = self.description.updated(description);
                let excess = merged
                    .heaps
                    .len()
                    .saturating_sub(description.heaps.len() + ENDED_HEAPS);
                // Those that leaked go last, so that a long run does not forget them.
                let has_leaked = |id| {
                    self.heaps
                        .get(id)
                        .and_then(|heap| heap.growing_holders.first())
                        .is_some_and(|first| first.verdict == Verdict::Leaking)
                };
                let ended = merged
                    .heaps
                    .iter()
                    .skip(1)
                    .filter(|heap| description.heap(heap.id).is_none());
                let mut ended = Vec::from_iter(ended.map(|heap| (has_leaked(&heap.id), heap.id)));
                ended.sort_unstable();
                for (_, id) in ended.into_iter().take(excess) {
                    merged.heaps.retain(|heap| heap.id != id);
                    self.heaps.remove(&id);
                }
                self.description = Arc::new(merged)
            }
            Message::Record(record) => {
                // A record of a heap that was never described has no place to be shown.
                if let Some(info) = self.description.heap(record.heap) {
                    let new = || {
                        HeapHistory::new(self.description.of_heap(record.heap).naming, self.rules)
                    };
                    self.heaps
                        .entry(record.heap)
                        .or_insert_with(new)
                        .apply(record, info);
                }
            }
            Message::End(reason) => self.end = Some(reason.clone()),
        }
    }

    /// Forgets the heaps that are not in the target's `latest` description, and with them their findings.
    pub(crate) fn forget_ended_heaps(&mut self, latest: &Arc<Description>) {
        self.heaps.retain(|&id, _| latest.heap(id).is_some());
        self.description = latest.clone();
    }

    /// Takes in a record that lacks its classes. The next one that is applied must have them all.
    pub(crate) fn skim(&mut self, record: Record) {
        if let Some(info) = self.description.heap(record.heap) {
            let new = || HeapHistory::new(self.description.of_heap(record.heap).naming, self.rules);
            self.heaps
                .entry(record.heap)
                .or_insert_with(new)
                .skim(&Arc::new(record), info);
        }
    }

    pub(crate) fn class_count(&self) -> usize {
        self.heaps
            .values()
            .map(|heap| heap.state.classes().len())
            .sum()
    }

    /// Returns `None` until the heap's first record.
    pub(crate) fn heap(&self, id: u32) -> Option<&HeapHistory> {
        self.heaps.get(&id)
    }

    pub(crate) fn heap_ids(&self) -> impl Iterator<Item = u32> {
        self.heaps.keys().copied()
    }

    /// Returns a copy that keeps none of the classes alive, which are most of a history's memory.
    /// Each of its heaps needs [`restore_classes`](Self::restore_classes) before it is used.
    pub(crate) fn without_classes(&self) -> Self {
        let mut copy = self.clone();
        for heap in copy.heaps.values_mut() {
            heap.state.forget_classes();
        }
        copy
    }

    /// `whole` is the latest record of a heap, with every class.
    pub(crate) fn restore_classes(&mut self, whole: &Record) {
        if let Some(heap) = self.heaps.get_mut(&whole.heap) {
            heap.state.restore_classes(&whole.classes);
        }
    }
}

impl Description {
    /// Returns the id of the heap that `--heap` names, or of the main one.
    pub(crate) fn choose_heap(&self, name: Option<&str>) -> Result<u32> {
        let found = self
            .heaps
            .iter()
            .find(|heap| name.is_none_or(|name| heap.name == name));
        let found = found.or(self.heaps.first().filter(|_| name == Some("main")));
        found.map(|heap| heap.id).ok_or_else(|| {
            let names: Vec<&str> = self.heaps.iter().map(|heap| heap.name.as_str()).collect();
            match name.filter(|_| !names.is_empty()) {
                Some(name) => Error::new(
                    format!("no heap is named {name}"),
                    format!("Give --heap one of: {}.", names.join(", ")),
                ),
                None => Error::new("the target has no heap", "Watch it until it has made one."),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::HeapInfo;

    #[test]
    fn workers_can_come_and_go_for_good() {
        let mut history = History::default();
        for worker in 1..500 {
            let heaps = [0, worker]
                .map(|id| HeapInfo {
                    id,
                    ..HeapInfo::default()
                })
                .into();
            history.apply(&Message::Description(Arc::new(Description {
                heaps,
                ..Description::default()
            })));
            history.apply(&Message::Record(Arc::new(Record {
                heap: worker,
                ..Record::default()
            })));
        }
        assert_eq!(
            (history.heaps.len(), history.description.heaps[0].id),
            (ENDED_HEAPS + 1, 0)
        );
        assert!(history.heap(499).is_some() && history.heap(1).is_none());
    }
}
