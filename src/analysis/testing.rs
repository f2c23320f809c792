//! Streams written by hand, for tests of what reads them.

use std::sync::Arc;

use super::{HeapHistory, History};
use crate::model::{
    Accuracies, Accuracy, AgeUnit, Class, Description, HeapInfo, Kind, Measure, Message, Record,
    Site, Tally,
};

pub(crate) struct Script {
    pub history: History,
    /// The next record starts from this one.
    pub template: Record,
    /// The relative error of every tally.
    pub error: Option<f32>,
    /// Every class gets these sites.
    pub sites: Option<Vec<Site>>,
    pub names: Vec<String>,
}

impl Script {
    /// Makes a source that has only live bytes, and sends a record a second.
    pub(crate) fn exact() -> Self {
        Self::of(HeapInfo::default())
    }

    /// Makes the same source for a heap that frees most objects as they die.
    pub(crate) fn counting_references() -> Self {
        Self::of(HeapInfo {
            age_unit: Some(AgeUnit::Ticks),
            ..HeapInfo::default()
        })
    }

    pub(crate) fn of(info: HeapInfo) -> Self {
        let accuracy = Accuracies::default().with(&[Measure::Live], Some(Accuracy::Exact));
        let mut description = Description::new("program", "runtime").with_naming();
        description.heaps.push(HeapInfo {
            name: "main".into(),
            accuracy,
            ..info
        });
        let mut history = History::default();
        history.apply(&Message::Description(Arc::new(description)));
        Self {
            history,
            template: Record {
                accuracy,
                ..Record::default()
            },
            error: None,
            sites: None,
            names: Vec::new(),
        }
    }

    pub(crate) fn collect(&mut self, kind: Kind, live_bytes: &[(&str, u64)]) {
        self.template.seq += 1;
        self.template.time_ns += 1_000_000_000;
        self.template.collections += u64::from(kind.is_collection());
        let classes = live_bytes.iter().map(|&(name, bytes)| {
            if !self.names.iter().any(|known| known == name) {
                self.names.push(name.into());
            }
            let id = self.names.iter().position(|known| known == name).unwrap() as u32;
            let live = Some(Tally {
                objects: bytes / 10,
                bytes,
                error: self.error,
            });
            Arc::new(Class {
                id,
                name: name.into(),
                live,
                sites: self.sites.clone(),
                ..Class::default()
            })
        });
        let record = Record {
            kind,
            classes: classes.collect(),
            ..self.template.clone()
        };
        self.history.apply(&Message::Record(Arc::new(record)));
    }

    pub(crate) fn heap(&self) -> &HeapHistory {
        self.history.heap(0).unwrap()
    }
}
