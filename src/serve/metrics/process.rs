//! The series of one process. The limits here keep them under 500.

use std::collections::BTreeMap;

use prometheus::proto::{Bucket, Histogram};

use super::stable::{Largest, SettledLine};
use super::{Labels, Series, Value, catalog, label_text};
use crate::analysis::{Findings, HeapHistory, History, Limit, Query, Table, Verdict};
use crate::model::{Accuracy, HeapInfo, Kind, Measure, Memory, Record};
use crate::report::cause::Cause;
use crate::report::{accuracy_name, holders, kind_name};
use crate::source::Member;

/// Further heaps count for the verdict and the findings, and have no series of their own.
const MAX_HEAPS: usize = 4;
const MAX_CLASSES: usize = 20;
const MAX_RETAINERS: usize = 8;
const MAX_FINDINGS: usize = 16;
const MAX_COUNTS_OF_A_POOL: usize = 2;
/// The classes are chosen among this many of the largest.
const CLASS_CANDIDATES: usize = 5 * MAX_CLASSES;
const PAUSE_EDGES_MS: [u64; 12] = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000];

#[derive(Default)]
pub(in crate::serve) struct ProcessMetrics {
    heaps: BTreeMap<u32, HeapMetrics>,
    /// The labels of each finding but its line are the key.
    lines: BTreeMap<Labels, SettledLine>,
}

#[derive(Default)]
struct HeapMetrics {
    classes: Largest,
    retainers: Largest,
    walk_cpu_ns: u64,
}

fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

fn number(count: Option<u64>) -> Option<f64> {
    count.map(|count| count as f64)
}

impl ProcessMetrics {
    pub(in crate::serve) fn count(&mut self, record: &Record) {
        if let Some(walk) = &record.walk {
            self.heaps.entry(record.heap).or_default().walk_cpu_ns += walk.cpu_ns;
        }
    }

    /// `causes` are the findings of all heaps, the worst first.
    pub(in crate::serve) fn series(
        &mut self,
        member: &Member,
        history: &History,
        causes: &[Cause],
    ) -> Series {
        self.heaps.retain(|&id, _| history.heap(id).is_some());
        let mut series = Series::default();
        let target = &history.description;
        let heaps = Vec::from_iter(
            target
                .heaps
                .iter()
                .filter_map(|info| Some((info, history.heap(info.id)?))),
        );
        let Some(&(_, main)) = heaps.first() else {
            return series;
        };
        let labels = Labels::of(member);
        let container = member.container.as_deref().unwrap_or_default();
        series.set(
            &catalog::WATCHED,
            &labels
                .with("runtime", &target.runtime)
                .with("container_id", container),
            1.0,
        );
        series.set(&catalog::HEAPS, &labels, heaps.len() as f64);
        if let Some(process) = main.latest().process {
            series.set(&catalog::RESIDENT, &labels, process.resident as f64);
            series.set(&catalog::MEMORY_LIMIT, &labels, number(process.limit));
        }
        let verdict = Findings::of_target(history, main).verdict();
        for each in [
            Verdict::Leaking,
            Verdict::Growing,
            Verdict::Steady,
            Verdict::Unknown,
        ] {
            series.set(
                &catalog::VERDICT,
                &labels.with("verdict", each.word()),
                f64::from(each == verdict),
            );
        }
        self.add_findings(&mut series, &labels, causes, main.latest().time_ns);
        if let Some(memory) = main.walks.memory() {
            add_pools(&mut series, &labels, memory);
        }
        for (info, heap) in heaps.into_iter().take(MAX_HEAPS) {
            let labels = labels.with("heap", &info.name);
            add_totals(&mut series, &labels, info, heap);
            add_pauses(&mut series, &labels, heap);
            let metrics = self.heaps.entry(info.id).or_default();
            metrics.add_classes(&mut series, &labels, heap);
            metrics.add_walks(&mut series, &labels, heap);
        }
        series
    }

    fn add_findings(
        &mut self,
        series: &mut Series,
        process: &Labels,
        causes: &[Cause],
        time_ns: u64,
    ) {
        let mut earlier = std::mem::take(&mut self.lines);
        for cause in causes.iter().take(MAX_FINDINGS) {
            let labels = process
                .with("heap", cause.heap)
                .with("holder", &cause.subject())
                .with("memory", cause.memory().name());
            let line = self
                .lines
                .entry(labels.clone())
                .or_insert_with(|| earlier.remove(&labels).unwrap_or_default());
            let labels = labels.with("site", line.after(cause.line(), time_ns));
            if cause.verdict() != Verdict::Leaking {
                series.add(&catalog::GROWTH, &labels, cause.bytes_per_second().round());
                continue;
            }
            series.add(&catalog::LEAK, &labels, cause.bytes_per_second().round());
            if let Some(left) = cause.findings.time_left {
                let limit = match left.limit {
                    Limit::Pool(pool) => pool.name(),
                    Limit::Process => "memory",
                };
                series.set(
                    &catalog::TIME_LEFT,
                    &labels.with("limit", limit),
                    seconds(left.nanos).round(),
                );
            }
        }
    }
}

fn add_pools(series: &mut Series, process: &Labels, memory: &Memory) {
    for size in &memory.pools {
        let labels = process.with("pool", size.pool.name());
        series.set(&catalog::POOL, &labels, size.bytes as f64);
        series.set(&catalog::POOL_LIMIT, &labels, number(size.limit));
        for (item, count) in size.counts.iter().take(MAX_COUNTS_OF_A_POOL) {
            series.set(
                &catalog::POOL_ITEMS,
                &labels.with("item", item),
                *count as f64,
            );
        }
    }
}

fn add_totals(series: &mut Series, labels: &Labels, info: &HeapInfo, heap: &HeapHistory) {
    let record = heap.latest();
    series.set(
        &catalog::USED,
        labels,
        number(record.usage.used.or(record.usage.live)),
    );
    series.set(&catalog::CAPACITY, labels, number(record.usage.capacity));
    series.set(&catalog::LIMIT, labels, number(record.usage.limit));
    series.set(&catalog::PARTIAL, labels, f64::from(record.partial));
    series.set(&catalog::COLLECTIONS, labels, record.collections as f64);
    series.set(&catalog::DROPPED, labels, record.dropped as f64);
    series.set(
        &catalog::OWN_PAUSE,
        labels,
        seconds(heap.pauses.own.total_ns),
    );
    let by_threads = record.activity.and(info.accuracy.of(Measure::Threads));
    if let Some(accuracy) = by_threads.or(info.accuracy.of(Measure::Allocated)) {
        let allocated = heap
            .timeline
            .moments()
            .last()
            .map(|moment| moment.allocated);
        series.set(
            &catalog::ALLOCATED,
            &with_accuracy(labels, accuracy),
            number(allocated),
        );
    }
}

fn with_accuracy(labels: &Labels, accuracy: Accuracy) -> Labels {
    labels.with("accuracy", accuracy_name(accuracy))
}

fn add_pauses(series: &mut Series, labels: &Labels, heap: &HeapHistory) {
    // A source that collects and times no pause must not seem to have none.
    if heap.pauses.count() > 0 && heap.pauses.longest_ns.is_none() {
        return;
    }
    for kind in [Kind::Minor, Kind::Major] {
        let times = heap.pauses.of(Some(kind));
        let bucket = |millis: u64| {
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(millis as f64 / 1e3);
            bucket.set_cumulative_count(times.count_up_to(millis * 1_000_000));
            bucket
        };
        let mut histogram = Histogram::default();
        histogram.set_bucket(PAUSE_EDGES_MS.map(bucket).into());
        histogram.set_sample_count(times.count_up_to(u64::MAX));
        histogram.set_sample_sum(seconds(times.total_ns()));
        series.insert(
            &catalog::PAUSES,
            &labels.with("kind", kind_name(kind)),
            Value::Histogram(histogram),
        );
    }
}

impl HeapMetrics {
    fn add_classes(&mut self, series: &mut Series, labels: &Labels, heap: &HeapHistory) {
        let table = Table::of(heap, &Query::default());
        // The first row is the total. Classes of several loaders can have one name, and then count together.
        let rows = table.rows(heap).skip(1).take(CLASS_CANDIDATES);
        let classes = Vec::from_iter(rows.filter_map(|row| {
            Some((
                label_text(&row.name),
                row.figures.live?,
                row.figures.accuracy.of(Measure::Live)?,
            ))
        }));
        let mut sizes = BTreeMap::<String, u64>::new();
        for (name, live, _) in &classes {
            let sum = sizes.entry(name.clone()).or_default();
            *sum = sum.saturating_add(live.bytes);
        }
        for chosen in self.classes.choose(&sizes, MAX_CLASSES) {
            let of_name = || classes.iter().filter(|(name, ..)| name == chosen);
            let accuracies = of_name().map(|&(_, _, accuracy)| accuracy);
            let least_exact = accuracies.max_by_key(|&accuracy| accuracy as u8);
            let labels = with_accuracy(
                &labels.with("class", chosen),
                least_exact.unwrap_or(Accuracy::Estimated),
            );
            for (_, live, _) in of_name() {
                series.add(&catalog::CLASS_BYTES, &labels, live.bytes as f64);
                series.add(&catalog::CLASS_OBJECTS, &labels, live.objects as f64);
            }
        }
    }

    fn add_walks(&mut self, series: &mut Series, labels: &Labels, heap: &HeapHistory) {
        series.set(&catalog::WALKS, labels, heap.walks.count as f64);
        series.set(&catalog::WALK_CPU, labels, seconds(self.walk_cpu_ns));
        let Some(tree) = &heap.walks.latest else {
            return;
        };
        series.set(
            &catalog::REACHABLE,
            labels,
            tree.walk.reachable.bytes as f64,
        );
        series.set(
            &catalog::WALK_TIME,
            labels,
            seconds(tree.walk.time_ns).round(),
        );
        let mut sizes = BTreeMap::<String, u64>::new();
        for at in tree.retainers() {
            let name = label_text(&holders::name(&tree.chain(at), &heap.naming));
            *sizes.entry(name).or_default() += tree.holder(at).retained.bytes;
        }
        for chosen in self.retainers.choose(&sizes, MAX_RETAINERS) {
            series.set(
                &catalog::RETAINED,
                &labels.with("holder", chosen),
                sizes[chosen] as f64,
            );
        }
    }
}
