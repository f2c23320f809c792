//! Records as the lines of V8's log, which its heap-stats viewer reads.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::line::{Content, Key, Line};
use super::stats::TypeStats;
use crate::format::foreign::labels::Labels;
use crate::format::json::write_line;
use crate::model::{Class, Description, Kind, Measure, Record, SIZE_BUCKETS, Tally};

/// Writes the records that have live objects: the viewer has no use for a tick.
#[derive(Default)]
pub(crate) struct Writer {
    /// For each heap, this has the last `id` and whether the dead are listed. The viewer needs them
    /// in every collection of an isolate or in none.
    heaps: BTreeMap<u32, (u64, bool)>,
    first_time_ns: Option<u64>,
}

impl Writer {
    /// Returns whether the record was one to write.
    pub(crate) fn write(
        &mut self,
        mut out: impl Write,
        target: &Description,
        record: &Record,
    ) -> io::Result<bool> {
        let (Some(labels), Some(heap)) = (Labels::of(record), target.heap(record.heap)) else {
            return Ok(false);
        };
        let (id, with_dead) = self
            .heaps
            .entry(record.heap)
            .or_insert((0, heap.accuracy.has(Measure::Before)));
        if record.kind == Kind::Tick || (*with_dead && !record.accuracy.has(Measure::Before)) {
            return Ok(false);
        }
        *id = record.collections.max(id.saturating_add(1));
        let zero_ns = if record.clock.is_some() {
            0
        } else {
            *self.first_time_ns.get_or_insert(record.time_ns)
        };
        let time = record.time_ns.saturating_sub(zero_ns) as f64 / 1e6;
        let edge = |at: usize| {
            target
                .size_limits
                .get(at)
                .map(|limit| limit.saturating_add(1))
        };
        let last_edge = edge(SIZE_BUCKETS - 2).unwrap_or(0).saturating_mul(2);

        // The viewer knows a type by its name alone.
        let mut types: BTreeMap<&str, (u32, [TypeStats; 2])> = BTreeMap::new();
        for class in &record.classes {
            add(
                &mut types
                    .entry(&class.name)
                    .or_insert_with(|| (class.id, Default::default()))
                    .1,
                class,
            );
        }
        for key in [Key::Live, Key::Dead]
            .into_iter()
            .take(1 + usize::from(*with_dead))
        {
            let start = [
                Content::GcDescriptor {
                    time,
                    labels: Some(labels),
                    types: Some(types.len()),
                },
                Content::BucketSizes {
                    sizes: std::array::from_fn(|at| edge(at).unwrap_or(last_edge)),
                },
            ];
            let rows = types
                .iter()
                .map(|(&name, (id, stats))| Content::InstanceTypeData {
                    instance_type: *id,
                    instance_type_name: name.into(),
                    stats: Box::new(stats[key as usize].clone()),
                });
            for content in start.into_iter().chain(rows) {
                write_line(
                    &mut out,
                    &Line {
                        isolate: heap.name.clone(),
                        id: *id,
                        key,
                        content,
                    },
                )?;
            }
        }
        Ok(true)
    }
}

fn add([live, dead]: &mut [TypeStats; 2], class: &Class) {
    let survivors = class.live.unwrap_or_default();
    let died = class.before.unwrap_or_default().since(survivors);
    let spare = class.over_allocated.as_deref().cloned().unwrap_or_default();
    live.over_allocated = live.over_allocated.saturating_add(spare.bytes);
    add_counts(&mut live.over_allocated_histogram, spare.sizes);
    for (stats, tally, sizes) in [
        (live, survivors, class.sizes),
        (dead, died, class.dead_sizes),
    ] {
        let sum = Tally {
            objects: stats.count,
            bytes: stats.overall,
            error: stats.error,
        } + tally;
        (stats.count, stats.overall, stats.error) = (sum.objects, sum.bytes, sum.error);
        add_counts(&mut stats.histogram, sizes);
    }
}

fn add_counts(sum: &mut [u64; SIZE_BUCKETS], more: Option<[u64; SIZE_BUCKETS]>) {
    for (sum, more) in sum.iter_mut().zip(more.into_iter().flatten()) {
        *sum = sum.saturating_add(more);
    }
}
