//! Streams written by hand, for tests of what reads them.

use std::sync::Arc;

use super::{HeapHistory, History};
use crate::model::{
    Accuracies, Accuracy, AgeUnit, Class, Description, HeapInfo, Holder, Kind, Measure, Message,
    Record, Site, Tally, Usage, Walk,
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

/// Stands for a holder in the walk that a test makes.
pub(crate) struct Planted(pub Holder);

impl Planted {
    pub(crate) fn new(link: &str, instances: u64, bytes: f64) -> Self {
        let class = if instances > 10 {
            "shop.Item"
        } else {
            "java.util.HashMap"
        };
        Self(Holder {
            link: link.into(),
            class: class.into(),
            instances,
            retained: Tally::new(bytes as u64 / 50, bytes as u64),
            is_named: link.contains(' '),
            made_of: vec![(class.into(), bytes as u64)],
            ..Holder::default()
        })
    }

    pub(crate) fn under(mut self, parent: u32) -> Self {
        self.0.parent = Some(parent);
        self
    }
}

pub(crate) fn walked_description() -> Message {
    Message::Description(Arc::new(Description {
        heaps: vec![HeapInfo::new("main", Accuracies::default(), |_| None)],
        ..Description::new("shop.Server", "HotSpot 21 G1").with_naming()
    }))
}

/// Makes a record with a walk, of a heap whose limit is 2 GB.
pub(crate) fn walk_record(seconds: u64, holders: &[Planted]) -> Message {
    let holders = Vec::from_iter(holders.iter().map(|planted| planted.0.clone()));
    let top_level = holders.iter().filter(|holder| holder.parent.is_none());
    let reachable = top_level.fold(Tally::default(), |sum, holder| sum + holder.retained);
    let time_ns = seconds * 1_000_000_000;
    let class = Class {
        name: "shop.Item".into(),
        live: Some(reachable),
        ..Class::default()
    };
    Message::Record(Arc::new(Record {
        seq: seconds + 1,
        time_ns,
        accuracy: Accuracies::default().with(&[Measure::Live], Some(Accuracy::Estimated)),
        usage: Usage {
            limit: Some(2_000_000_000),
            ..Usage::default()
        },
        classes: vec![Arc::new(class)],
        live_by_walk: true,
        walk: Some(Arc::new(Walk {
            time_ns,
            reachable,
            holders,
            ..Walk::default()
        })),
        ..Record::default()
    }))
}
