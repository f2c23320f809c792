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
                let mut map = serializer.serialize_map(None)?; let $it = self.0;
                entries!(map, $($entries)*);
                map.end()
            }
        }
    };
}

pub(super) use {entries, object};

/// Returns `None` for an empty list.
pub(super) fn list<T>(items: &[T]) -> Option<Vec<Json<&T>>> {
    (!items.is_empty()).then(|| items.iter().map(Json).collect())
}

object!(Tally, |tally| { "objects": tally.objects, "bytes": tally.bytes, "error"? tally.error, });

// Each class comes with its average, where there is one.
object!((&Class, Option<Tally>), |(class, average)| {
    "id": class.id,
    "name": class.name,
    "accuracy"? class.accuracy.map(Json),
    "live"? class.live.map(Json),
    "live_noise"? class.live_noise,
    "before"? class.before.map(Json),
    "allocated"? class.allocated.map(Json),
    "freed"? class.freed.map(Json),
    "average"? average.map(Json),
    "spaces"? class.spaces.as_deref().map(Json),
    "sizes"? class.sizes,
    "dead_sizes"? class.dead_sizes,
    "over_allocated_bytes"? class.over_allocated.as_ref().map(|over| over.bytes),
    "over_allocated_sizes"? class.over_allocated.as_ref().and_then(|over| over.sizes),
    "subtypes"? class.subtypes.as_deref().and_then(list),
    "survival"? class.survival,
    "survival_bytes"? class.survival_bytes,
    "live_ages"? class.live_ages,
    "generations"? class.generations,
    "sites"? class.sites.as_deref().and_then(list),
    "holders"? class.holders.as_deref().map(Json),
});

object!(&Site, |site| {
    "frames": Vec::from_iter(site.frames.iter().map(|frame| &**frame)),
    "own_frame"? site.own_frame,
    "live": Json(site.live),
});

object!(&Holders, |holders| {
    "collections": holders.collections,
    "pause_ns": holders.pause_ns,
    "objects": holders.objects,
    "partial": holders.partial,
    "chains": Vec::from_iter(holders.chains.iter().map(Json)),
});

object!(&Chain, |chain| { "links": chain.links, "objects": chain.objects, });

object!(&Spaces, |spaces| { "new": Json((&spaces.new, spaces.promoted)), "old": Json((&spaces.old, spaces.promoted)), });

object!((&SpaceTallies, Option<Tally>), |(space, promoted)| {
    "live"? space.live.map(Json),
    "before"? space.before.map(Json),
    "allocated"? space.allocated.map(Json),
    "freed"? space.freed.map(Json),
    "promoted"? promoted.map(Json),
});

object!(&Subtype, |subtype| { "axis": subtype.axis, "name": subtype.name, "live": Json(subtype.live), "sizes"? subtype.sizes, });

object!(&Usage, |usage| {
    "used_bytes"? usage.used,
    "used_before_bytes"? usage.used_before,
    "capacity_bytes"? usage.capacity,
    "limit_bytes"? usage.limit,
    "live_bytes"? usage.live,
    "dead_bytes"? usage.dead,
    "free_bytes"? usage.free,
    "pages"? usage.pages,
    "new"? usage.new.map(Json),
    "old"? usage.old.map(Json),
});

object!(SpaceUsage, |space| { "used_bytes": space.used, "capacity_bytes": space.capacity, });

object!(ProcessMemory, |memory| { "resident_bytes": memory.resident, "limit_bytes"? memory.limit, });

object!(Activity, |activity| {
    "allocated": Json(activity.allocated),
    "freed": Json(activity.freed),
    "collections_triggered"? activity.triggered,
});

object!(&Thread, |thread| {
    "id": thread.id,
    "name": thread.name,
    "exited": thread.exited,
    "allocated": Json(thread.activity.allocated),
    "freed": Json(thread.activity.freed),
    "collections_triggered"? thread.activity.triggered,
    "class_init"? thread.class_init.map(Json),
});

object!(ClassInit, |init| { "count": init.count, "time_ns": init.time_ns, });

object!(&Misuse, |misuse| { "what": misuse.what, "count": misuse.count, });

impl Serialize for Json<Accuracies> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for measure in Measure::ALL {
            let Some(word) = self.0.of(measure).map(super::accuracy_name) else {
                continue;
            };
            for key in keys(measure) {
                map.serialize_entry(key, word)?;
            }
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
