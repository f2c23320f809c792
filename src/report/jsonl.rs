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

object!((&Description, &Record), |(target, record)| {
    "seq": record.seq,
    "heap"? target.heap(record.heap).map(|heap| &heap.name),
    "pid"? target.heap(record.heap).and_then(|heap| heap.worker.as_ref()?.pid),
    "time"? record.clock.is_none().then(|| timestamp(record.time_ns)),
    "elapsed_ns"? (record.clock == Some(Clock::Elapsed)).then_some(record.time_ns),
    "kind": kind_name(record.kind),
    "collections": record.collections,
    "cause"? record.cause,
    "forced": record.forced,
    "pause_ns"? record.pause_ns,
    "own_pause"? record.own_pause.as_ref().map(Json),
    "dropped": record.dropped,
    "partial": record.partial,
    "workers"? record.workers,
    "size_limits": target.size_limits,
    "age_unit"? target.heap(record.heap).and_then(|heap| heap.age_unit).map(age_unit),
    "generations_cap"? target.heap(record.heap).and_then(|heap| heap.generations_cap),
    "live_by_census"? target.heap(record.heap).and_then(|heap| heap.live_by_census.then_some(true)),
    "live_by_walk"? record.live_by_walk.then_some(true),
    "walk"? record.walk.as_deref().map(Json),
    "profile"? record.profile.as_deref().map(Json),
    "follows_major"? record.follows_major.then_some(true),
    "accuracy": Json(record.accuracy),
    "usage": Json(&record.usage),
    "process"? record.process.map(Json),
    "all_threads"? record.activity.map(Json),
    "threads"? list(&record.threads),
    "freed_by"? target.heap(record.heap).and_then(|heap| heap.freed_by).map(freed_by),
    "class_init"? record.class_init.map(Json),
    "notes"? Some(&record.notes).filter(|notes| !notes.is_empty()),
    "misuse"? list(&record.misuse),
    "classes": Vec::from_iter(record.classes.iter().map(|class| Json((&**class, None)))),
});

object!(&OwnPause, |pause| {
    "cause": pause.cause,
    "pause_ns": pause.pause_ns,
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
