//! Writes stacks as the lines that flame graph tools read: frames between semicolons, and a number.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::sites::OTHERS;
use crate::model::{ProfileRow, printable};

/// The outermost frame comes first, and the class last. Returns how many lines it wrote.
pub(crate) fn write(
    mut out: impl Write,
    rows: &[ProfileRow],
    bytes: impl Fn(&ProfileRow) -> u64,
) -> io::Result<usize> {
    let mut lines = BTreeMap::<String, u64>::new();
    for row in rows.iter().filter(|row| bytes(row) > 0) {
        let frames = row.site.frames.iter().rev().map(|frame| &**frame);
        let names = frames
            .chain(row.class.as_deref())
            .chain(row.site.frames.is_empty().then_some(OTHERS));
        let names = Vec::from_iter(names.map(|name| printable(name).replace(';', ",")));
        let sum = lines.entry(names.join(";")).or_default();
        *sum = sum.saturating_add(bytes(row));
    }
    for (stack, bytes) in &lines {
        writeln!(out, "{stack} {bytes}")?;
    }
    Ok(lines.len())
}
