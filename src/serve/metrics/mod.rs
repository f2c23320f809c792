//! Sets of series, and their text for Prometheus.

pub(super) mod catalog;
mod process;
mod stable;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use procfs::WithCurrentSystemInfo;
use prometheus::TextEncoder;
use prometheus::proto::{Counter, Gauge, Histogram, LabelPair, Metric, MetricFamily, MetricType};

use self::catalog::Family;
pub(super) use self::process::ProcessMetrics;
use crate::model::printable;
use crate::source::{Member, Obstacle, Unwatched};

const MAX_LABEL_CHARS: usize = 200;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Labels(Vec<(&'static str, Arc<str>)>);

/// Returns a name from a target as a label has it.
fn label_text(name: &str) -> String {
    printable(name).chars().take(MAX_LABEL_CHARS).collect()
}

impl Labels {
    pub(super) fn of(member: &Member) -> Self {
        Self::default()
            .with("pid", &member.key.pid.to_string())
            .with("program", &member.program)
    }

    pub(super) fn with(&self, name: &'static str, value: &str) -> Self {
        Self([&self.0[..], &[(name, label_text(value).into())]].concat())
    }
}

enum Value {
    Number(f64),
    Histogram(Histogram),
}

/// Prometheus refuses a page that has a series twice, so this is a map.
#[derive(Default)]
pub(super) struct Series(BTreeMap<(&'static str, Labels), (&'static Family, Value)>);

impl Series {
    /// A value of `None` is absent, and has no series.
    pub(super) fn set(
        &mut self,
        family: &'static Family,
        labels: &Labels,
        value: impl Into<Option<f64>>,
    ) {
        if let Some(value) = value.into() {
            self.insert(family, labels, Value::Number(value));
        }
    }

    /// Adds to the value of a series, which begins at zero.
    fn add(&mut self, family: &'static Family, labels: &Labels, value: f64) {
        let entry = self.0.entry((family.name, labels.clone()));
        if let (_, Value::Number(sum)) = entry.or_insert((family, Value::Number(0.0))) {
            *sum += value;
        }
    }

    fn insert(&mut self, family: &'static Family, labels: &Labels, value: Value) {
        self.0
            .insert((family.name, labels.clone()), (family, value));
    }

    pub(super) fn set_unwatched(&mut self, member: &Member, why: &Unwatched) {
        let reason = match why.obstacle {
            Obstacle::NotARuntime => "not_a_runtime",
            Obstacle::NoPermission => "no_permission",
            Obstacle::Refused => "refused",
            Obstacle::TooMany => "too_many",
            Obstacle::Ended => "ended",
            Obstacle::Silent => "silent",
        };
        let labels = Labels::of(member)
            .with("reason", reason)
            .with("detail", &why.detail);
        self.set(&catalog::UNWATCHED, &labels, 1.0);
    }
}

/// Returns the series about heaptop's own process.
pub(super) fn own_series() -> Series {
    let mut series = Series::default();
    let none = Labels::default();
    series.set(
        &catalog::BUILD,
        &none.with("version", env!("CARGO_PKG_VERSION")),
        1.0,
    );
    if let Ok(process) = procfs::process::Process::myself()
        && let Ok(stat) = process.stat()
    {
        let seconds = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
        series.set(&catalog::OWN_CPU, &none, seconds);
        series.set(&catalog::OWN_RESIDENT, &none, stat.rss_bytes().get() as f64);
        series.set(
            &catalog::OWN_DESCRIPTORS,
            &none,
            process.fd_count().ok().map(|count| count as f64),
        );
    }
    series
}

pub(super) fn encode(all: Vec<Arc<Series>>) -> String {
    let mut families = BTreeMap::new();
    for ((name, labels), (family, value)) in all.iter().flat_map(|series| &series.0) {
        let encoded = families.entry(name).or_insert_with(|| {
            let mut encoded = MetricFamily::default();
            encoded.set_name(family.name.into());
            encoded.set_help(family.help.into());
            encoded.set_field_type(family.kind);
            encoded
        });
        encoded.mut_metric().push(metric(family, labels, value));
    }
    let families = Vec::from_iter(families.into_values());
    TextEncoder::new()
        .encode_to_string(&families)
        .expect("each family has a name and a series")
}

fn metric(family: &Family, labels: &Labels, value: &Value) -> Metric {
    let pair = |(name, value): &(&str, Arc<str>)| {
        let mut pair = LabelPair::default();
        pair.set_name((*name).into());
        pair.set_value(value.to_string());
        pair
    };
    let mut metric = Metric::from_label(labels.0.iter().map(pair).collect());
    match value {
        Value::Histogram(histogram) => metric.set_histogram(histogram.clone()),
        Value::Number(number) if family.kind == MetricType::COUNTER => {
            let mut counter = Counter::default();
            counter.set_value(*number);
            metric.set_counter(counter);
        }
        Value::Number(number) => {
            let mut gauge = Gauge::default();
            gauge.set_value(*number);
            metric.set_gauge(gauge);
        }
    }
    metric
}
