//! V8's object statistics of one major collection, which its log and its trace event both carry.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::format::foreign::import::{Importer, Table, Time};
use crate::format::foreign::labels::Labels;
use crate::model::{
    Accuracies, Accuracy, Class, Kind, Measure, OverAllocation, Record, SIZE_BUCKETS, Sizes, Tally,
    Usage,
};

/// Holds the numbers of one instance type, living or dead.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct TypeStats {
    pub overall: u64,
    pub count: u64,
    pub over_allocated: u64,
    pub histogram: Sizes,
    /// V8 only repeats `histogram` here.
    #[serde(skip_deserializing)]
    pub over_allocated_histogram: Sizes,
    /// heaptop adds this field when it exports estimates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<f32>,
}

pub(super) type Types = Vec<(String, TypeStats)>;

pub(super) struct Collection {
    pub place: String,
    pub isolate: String,
    pub id: u64,
    pub time_ms: f64,
    /// These are the buckets' upper edges, which are exclusive. The last bucket has no edge,
    /// whatever the file says.
    pub edges: Option<[u64; SIZE_BUCKETS]>,
    pub live: Types,
    /// The dead have the same types as the living, in the same order.
    pub dead: Option<Types>,
    pub labels: Option<Labels>,
}

impl Collection {
    pub(super) fn is_whole(&self) -> bool {
        let names = |types: &'_ Types| {
            types
                .iter()
                .map(|(name, _)| name.clone())
                .collect::<Vec<_>>()
        };
        self.dead
            .as_ref()
            .is_none_or(|dead| names(dead) == names(&self.live))
    }

    pub(super) fn add(self, importer: &mut Importer) -> Result<()> {
        let Some(edges) = self.edges else {
            let cause = format!("{}: the collection has no bucket_sizes", self.place);
            return Err(Error::new(cause, "Keep every line that V8 wrote."));
        };
        if let Some(target) = importer.description() {
            target.size_limits = edges[..SIZE_BUCKETS - 1]
                .iter()
                .map(|edge| edge.saturating_sub(1))
                .collect();
        }
        let exact = Some(Accuracy::Exact);
        let accuracy = Accuracies::default()
            .with(
                &[Measure::Live, Measure::Sizes, Measure::OverAllocated],
                exact,
            )
            .with(
                &[Measure::Before, Measure::DeadSizes],
                self.dead.as_ref().and(exact),
            );
        let accuracy = self
            .labels
            .map_or(accuracy, |labels| labels.apply(accuracy));
        let total = |types: &Types| {
            types
                .iter()
                .map(|(_, stats)| stats.overall)
                .fold(0, u64::saturating_add)
        };
        let record = Record {
            kind: self.labels.map_or(Kind::Major, |labels| labels.kind),
            collections: self.id,
            accuracy,
            usage: Usage {
                live: Some(total(&self.live)),
                dead: self.dead.as_ref().map(total),
                ..Usage::default()
            },
            partial: self.labels.is_some_and(|labels| labels.partial),
            ..Record::default()
        };
        let mut dead = self.dead.into_iter().flatten().map(|(_, stats)| stats);
        let classes = self.live.into_iter().filter_map(|(name, live)| {
            let mut class = class(name, &live, &dead.next().unwrap_or_default())?;
            class.keep(&accuracy);
            Some((String::new(), class))
        });
        let time = Some(Time::Elapsed((self.time_ms * 1e6).round() as u64));
        importer.add(Table {
            place: self.place,
            heap: self.isolate,
            record,
            time,
            classes: Box::new(Vec::from_iter(classes).into_iter()),
        })
    }
}

/// Returns `None` for a type with no objects, which most are.
fn class(name: String, live: &TypeStats, dead: &TypeStats) -> Option<Class> {
    let tally = |type_stats: &TypeStats| Tally {
        objects: type_stats.count,
        bytes: type_stats.overall,
        error: type_stats.error,
    };
    let before = tally(live) + tally(dead);
    (before.objects > 0 || before.bytes > 0).then(|| Class {
        name,
        before: Some(before),
        live: Some(tally(live)),
        sizes: Some(live.histogram),
        dead_sizes: Some(dead.histogram),
        over_allocated: Some(Box::new(OverAllocation {
            bytes: live.over_allocated,
            sizes: None,
        })),
        ..Class::default()
    })
}
