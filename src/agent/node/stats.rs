//! V8's own object stats. Their rows are instance types, so they go in a heap of their own.

use super::entry::STATS_SUFFIX;
use crate::model::{
    Accuracies, Accuracy, Class, HeapInfo, Measure, OverAllocation, SIZE_BUCKETS, Sizes, Tally,
};

pub(super) fn accuracy() -> Accuracies {
    use Measure::*;
    Accuracies::default().with(
        &[Before, Live, Sizes, DeadSizes, OverAllocated],
        Some(Accuracy::Exact),
    )
}

pub(super) fn heap_name(of: &str) -> String {
    format!("{of}{STATS_SUFFIX}")
}

pub(super) fn heap_info(of: &str) -> HeapInfo {
    let why = |measure| (!accuracy().has(measure)).then_some("not in V8's object stats");
    HeapInfo::new(&heap_name(of), accuracy(), why)
}

/// Returns the address of the isolate and its rows, from the table that `agent.js` writes.
pub(super) fn parse(table: &str) -> Option<(u64, Vec<Class>)> {
    let mut lines = table.lines();
    let isolate = u64::from_str_radix(lines.next()?.trim_start_matches("0x"), 16).ok()?;
    let mut classes = lines.map(row).collect::<Option<Vec<Class>>>()?;
    classes.retain(|class| class.before != Some(Tally::default()));
    Some((isolate, classes))
}

fn row(line: &str) -> Option<Class> {
    let mut words = line.split(' ');
    let name = words.next()?.into();
    let numbers = words
        .map(|word| word.parse().ok())
        .collect::<Option<Vec<u64>>>()?;
    let (live, dead) = numbers.split_at_checked(3 + SIZE_BUCKETS)?;
    let sizes = |numbers: &[u64]| Sizes::try_from(numbers.get(3..)?).ok();
    Some(Class {
        name,
        dead_sizes: Some(sizes(dead)?),
        sizes: sizes(live),
        before: Some(Tally::new(live[0] + dead[0], live[1] + dead[1])),
        live: Some(Tally::new(live[0], live[1])),
        over_allocated: Some(Box::new(OverAllocation {
            bytes: live[2],
            sizes: None,
        })),
        ..Class::default()
    })
}
