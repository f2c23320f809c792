//! What grew between two recordings.

use std::io::{self, Write};

use super::json::{Json, entries, object};
use super::units;
use super::{accuracy_name, cells, holders};
use crate::analysis::{Change, Difference, HolderChange, Side};
use crate::format::json::write_line;
use crate::model::{Accuracy, Tally, printable};

const MOST_GROWN: usize = 15;
const MOST_SHRUNK: usize = 4;
const MOST_HOLDERS: usize = 4;

pub(crate) fn write_json(out: impl Write, difference: &Difference) -> io::Result<()> {
    write_line(out, &Json(difference))
}

/// Without `all`, this writes only what fits on a screen.
pub(crate) fn write_text(
    mut out: impl Write,
    difference: &Difference,
    all: bool,
) -> io::Result<()> {
    let changed = |change: &&Change| change.growth().is_some_and(|growth| growth != (0, 0));
    let changed: Vec<&Change> = difference.classes.iter().filter(changed).collect();
    let bytes = |change: &Change| change.growth().map_or(0, |(_, bytes)| bytes);
    let fits = |&(at, change): &(usize, &&Change)| {
        all || changed.len() <= MOST_GROWN + MOST_SHRUNK
            || (at < MOST_GROWN && bytes(change) > 0)
            || (at + MOST_SHRUNK >= changed.len() && bytes(change) < 0)
    };
    let shown: Vec<&Change> = changed
        .iter()
        .enumerate()
        .filter(fits)
        .map(|(_, &change)| change)
        .collect();

    let sampled = difference.total.error_bytes().is_some();
    let titles = ["Δ LIVE", "ERROR", "Δ OBJECTS", "A", "B"].map(String::from);
    let line = |texts: [String; 5]| {
        cells(
            texts
                .into_iter()
                .enumerate()
                .filter(|&(at, _)| sampled || at != 1)
                .map(|(_, cell)| cell),
        )
    };
    writeln!(out, "{}  CLASS", line(titles))?;
    for change in [&difference.total].into_iter().chain(shown.iter().copied()) {
        writeln!(out, "{}  {}", line(texts(change)), printable(&change.name))?;
    }
    match changed.len() - shown.len() {
        _ if changed.is_empty() => writeln!(out, "No class changed.")?,
        0 => {}
        more => writeln!(out, "--all lists {more} more.")?,
    }
    let grown = difference.holders.as_deref().unwrap_or_default();
    if !grown.is_empty() {
        writeln!(
            out,
            "\n{}  HOLDER",
            cells(["Δ RETAINED", "A", "B"].map(String::from))
        )?;
    }
    for change in grown
        .iter()
        .take(if all { usize::MAX } else { MOST_HOLDERS })
    {
        let size = |tally: Option<Tally>| {
            tally
                .map(|tally| format!("~{}", units::bytes(tally.bytes)))
                .unwrap_or_default()
        };
        let later = change.chain.last().map(|holder| holder.retained);
        let numbers = cells([
            format!("~+{}", units::bytes(change.bytes)),
            size(change.earlier),
            size(later),
        ]);
        writeln!(
            out,
            "{numbers}  {}",
            holders::chain_text(&change.chain, holders::CHAIN_WIDTH)
        )?;
    }
    Ok(())
}

fn texts(change: &Change) -> [String; 5] {
    let mark = if change.accuracy() == Accuracy::Exact {
        ""
    } else {
        "~"
    };
    let signed = |amount: i64, size: fn(u64) -> String| match amount {
        0 => units::change(0),
        _ => format!(
            "{mark}{}{}",
            if amount > 0 { '+' } else { '−' },
            size(amount.unsigned_abs())
        ),
    };
    let side = |side: Option<Side>| {
        side.map(|side| {
            units::mark(Some(side.accuracy)).to_owned() + &units::bytes(side.live.bytes)
        })
    };
    [
        change
            .growth()
            .map(|(_, bytes)| signed(bytes, units::bytes)),
        change
            .error_bytes()
            .map(|error| format!("±{}", units::bytes(error))),
        change
            .growth()
            .map(|(objects, _)| signed(objects, units::count)),
        side(change.sides[0]),
        side(change.sides[1]),
    ]
    .map(Option::unwrap_or_default)
}

object!(&Difference, |difference| {
    "total": Json(&difference.total),
    "classes": Vec::from_iter(difference.classes.iter().map(Json)),
    "holders"? difference.holders.as_ref().map(|grown| Vec::from_iter(grown.iter().map(Json))),
});

object!(&HolderChange, |change| {
    "links": holders::links(&change.chain),
    "a"? change.earlier.map(Json),
    "b"? change.chain.last().map(|holder| Json(holder.retained)),
    "growth_bytes": change.bytes,
});

object!(&Change, |change| {
    "name": &*change.name,
    "a"? change.sides[0].map(Json),
    "b"? change.sides[1].map(Json),
    "growth"? change.growth().map(|growth| Json((change, growth))),
});

object!(Side, |side| {
    "objects": side.live.objects,
    "bytes": side.live.bytes,
    "error"? side.live.error,
    "accuracy": accuracy_name(side.accuracy),
});

object!((&Change, (i64, i64)), |(change, (objects, bytes))| {
    "objects": objects,
    "bytes": bytes,
    "error_bytes"? change.error_bytes(),
    "accuracy": accuracy_name(change.accuracy()),
});
