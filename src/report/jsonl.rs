//! One whole record on each line.

use std::io::{self, Write};

use super::json::{Json, entries, list, object};
use super::kind_name;
use super::units::timestamp;
use crate::format::json::write_line;
use crate::model::{AgeUnit, Clock, Description, FreedBy, OwnPause, Record};

pub(crate) fn write(out: impl Write, description: &Description, record: &Record) -> io::Result<()> {
    write_line(out, &Json((description, record)))
}

object!((&Description, &Record), |(target, it)| {
    "seq": it.seq,
    "heap"? target.heap(it.heap).map(|heap| &heap.name),
    "time"? it.clock.is_none().then(|| timestamp(it.time_ns)),
    "elapsed_ns"? (it.clock == Some(Clock::Elapsed)).then_some(it.time_ns),
    "kind": kind_name(it.kind),
    "collections": it.collections,
    "cause"? it.cause,
    "forced": it.forced,
    "pause_ns"? it.pause_ns,
    "own_pause"? it.own_pause.as_ref().map(Json),
    "dropped": it.dropped,
    "partial": it.partial,
    "workers"? it.workers,
    "size_limits": target.size_limits,
    "age_unit"? target.heap(it.heap).and_then(|heap| heap.age_unit).map(age_unit),
    "generations_cap"? target.heap(it.heap).and_then(|heap| heap.generations_cap),
    "live_by_census"? target.heap(it.heap).and_then(|heap| heap.live_by_census.then_some(true)),
    "follows_major"? it.follows_major.then_some(true),
    "accuracy": Json(it.accuracy),
    "usage": Json(&it.usage),
    "process"? it.process.map(Json),
    "all_threads"? it.activity.map(Json),
    "threads"? list(&it.threads),
    "freed_by"? target.heap(it.heap).and_then(|heap| heap.freed_by).map(freed_by),
    "class_init"? it.class_init.map(Json),
    "notes"? Some(&it.notes).filter(|notes| !notes.is_empty()),
    "misuse"? list(&it.misuse),
    "classes": Vec::from_iter(it.classes.iter().map(|class| Json((&**class, None)))),
});

object!(&OwnPause, |it| {
    "cause": it.cause,
    "pause_ns": it.pause_ns,
});

fn age_unit(unit: AgeUnit) -> &'static str {
    match unit {
        AgeUnit::Collections => "collections",
        AgeUnit::Tests => "tests",
        AgeUnit::Ticks => "ticks",
    }
}

fn freed_by(who: FreedBy) -> &'static str {
    match who {
        FreedBy::Freer => "freer",
        FreedBy::Allocator => "allocator",
    }
}
