//! The JSON form of the model. These keys are a contract, and what is absent has no key.

use serde::ser::{Serialize, SerializeMap, Serializer};

use crate::model::{
    Accuracies, Activity, Chain, Class, ClassInit, Holders, Measure, Misuse, ProcessMemory, Site,
    SpaceTallies, SpaceUsage, Spaces, Subtype, Tally, Thread, Usage,
};

/// Gives a model type its JSON form, without making that part of the Rust API.
pub(super) struct Json<T>(pub T);

/// Writes entries to a map. `key: value` is always written, and `key? option` if there is a value.
macro_rules! entries {
    ($map:ident,) => {};
    ($map:ident, $key:literal: $value:expr, $($rest:tt)*) => {
        $map.serialize_entry($key, &$value)?;
        entries!($map, $($rest)*);
    };
    ($map:ident, $key:literal? $value:expr, $($rest:tt)*) => {
        if let Some(value) = &$value {
            $map.serialize_entry($key, value)?;
        }
        entries!($map, $($rest)*);
    };
}

macro_rules! object {
    ($type:ty, |$it:pat_param| { $($entries:tt)* }) => {
        impl serde::Serialize for Json<$type> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeMap as _;
                let (mut map, $it) = (serializer.serialize_map(None)?, self.0);
                entries!(map, $($entries)*);
                map.end()
            }
        }
    };
}

pub(super) use {entries, object};

/// `None` for an empty list.
pub(super) fn list<T>(items: &[T]) -> Option<Vec<Json<&T>>> {
    (!items.is_empty()).then(|| items.iter().map(Json).collect())
}

object!(Tally, |it| { "objects": it.objects, "bytes": it.bytes, "error"? it.error, });

// With its average, where there is one.
object!((&Class, Option<Tally>), |(it, average)| {
    "id": it.id,
    "name": it.name,
    "accuracy"? it.accuracy.map(Json),
    "live"? it.live.map(Json),
    "live_noise"? it.live_noise,
    "before"? it.before.map(Json),
    "allocated"? it.allocated.map(Json),
    "freed"? it.freed.map(Json),
    "average"? average.map(Json),
    "spaces"? it.spaces.as_deref().map(Json),
    "sizes"? it.sizes,
    "dead_sizes"? it.dead_sizes,
    "over_allocated_bytes"? it.over_allocated.as_ref().map(|over| over.bytes),
    "over_allocated_sizes"? it.over_allocated.as_ref().and_then(|over| over.sizes),
    "subtypes"? it.subtypes.as_deref().and_then(list),
    "survival"? it.survival,
    "live_ages"? it.live_ages,
    "generations"? it.generations,
    "sites"? it.sites.as_deref().and_then(list),
    "holders"? it.holders.as_deref().map(Json),
});

object!(&Site, |it| {
    "frames": Vec::from_iter(it.frames.iter().map(|frame| &**frame)),
    "own_frame"? it.own_frame,
    "live": Json(it.live),
});

object!(&Holders, |it| {
    "collections": it.collections,
    "pause_ns": it.pause_ns,
    "objects": it.objects,
    "partial": it.partial,
    "chains": Vec::from_iter(it.chains.iter().map(Json)),
});

object!(&Chain, |it| { "links": it.links, "objects": it.objects, });

object!(&Spaces, |it| { "new": Json((&it.new, it.promoted)), "old": Json((&it.old, it.promoted)), });

object!((&SpaceTallies, Option<Tally>), |(it, promoted)| {
    "live"? it.live.map(Json),
    "before"? it.before.map(Json),
    "allocated"? it.allocated.map(Json),
    "freed"? it.freed.map(Json),
    "promoted"? promoted.map(Json),
});

object!(&Subtype, |it| { "axis": it.axis, "name": it.name, "live": Json(it.live), "sizes"? it.sizes, });

object!(&Usage, |it| {
    "used_bytes"? it.used,
    "used_before_bytes"? it.used_before,
    "capacity_bytes"? it.capacity,
    "limit_bytes"? it.limit,
    "live_bytes"? it.live,
    "dead_bytes"? it.dead,
    "free_bytes"? it.free,
    "pages"? it.pages,
    "new"? it.new.map(Json),
    "old"? it.old.map(Json),
});

object!(SpaceUsage, |it| { "used_bytes": it.used, "capacity_bytes": it.capacity, });

object!(ProcessMemory, |it| { "resident_bytes": it.resident, "limit_bytes"? it.limit, });

object!(Activity, |it| {
    "allocated": Json(it.allocated),
    "freed": Json(it.freed),
    "collections_triggered"? it.triggered,
});

object!(&Thread, |it| {
    "id": it.id,
    "name": it.name,
    "exited": it.exited,
    "allocated": Json(it.activity.allocated),
    "freed": Json(it.activity.freed),
    "collections_triggered"? it.activity.triggered,
    "class_init"? it.class_init.map(Json),
});

object!(ClassInit, |it| { "count": it.count, "time_ns": it.time_ns, });

object!(&Misuse, |it| { "what": it.what, "count": it.count, });

impl Serialize for Json<Accuracies> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for measure in Measure::ALL {
            let Some(word) = self.0.of(measure).map(super::accuracy_name) else { continue };
            keys(measure).iter().try_for_each(|key| map.serialize_entry(key, word))?;
        }
        map.end()
    }
}

fn keys(measure: Measure) -> &'static [&'static str] {
    match measure {
        Measure::Before => &["before"],
        Measure::Live => &["live"],
        Measure::Allocated => &["allocated"],
        Measure::Freed => &["freed"],
        Measure::Spaces => &["spaces"],
        Measure::Sizes => &["sizes"],
        Measure::DeadSizes => &["dead_sizes"],
        Measure::OverAllocated => &["over_allocated_bytes", "over_allocated_sizes"],
        Measure::Subtypes => &["subtypes"],
        Measure::Survival => &["survival"],
        Measure::LiveAges => &["live_ages"],
        Measure::Generations => &["generations"],
        Measure::Threads => &["threads"],
        Measure::Sites => &["sites"],
    }
}
