//! The average histogram that a runtime can print at exit.

use std::cmp::Reverse;
use std::fmt::Write;

use super::class::ClassStatistics;
use crate::model::{Average, printable};

pub(super) fn table(classes: &[ClassStatistics], sums: &[Average], majors: u64) -> String {
    if majors == 0 {
        return "No major collection has run, so there is no average.\n".into();
    }
    let mut rows: Vec<_> = classes
        .iter()
        .zip(sums)
        .map(|(class, sum)| (sum.over(majors), &class.name))
        .collect();
    rows.retain(|(mean, _)| mean.bytes > 0);
    rows.sort_by_key(|&(mean, name)| (Reverse(mean.bytes), name));
    let mut table = format!("Mean live objects over {majors} major collections\n");
    let _ = writeln!(table, "{:>14} {:>12}  class", "bytes", "objects");
    for (mean, name) in rows {
        let _ = writeln!(
            table,
            "{:>14} {:>12}  {}",
            mean.bytes,
            mean.objects,
            printable(name)
        );
    }
    table
}
