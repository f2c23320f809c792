//! The Dart VM service's `AllocationProfile`.

use std::io::{self, Write};
use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::dates::Dates;
use super::import::{Importer, Table};
use super::labels::Labels;
use super::text::{Document, Text};
use crate::error::Result;
use crate::format::json::write_line;
use crate::model::{
    Accuracies, Accuracy, Class, Kind, Measure, Record, SpaceTallies, SpaceUsage, Spaces, Tally,
    Usage,
};

const REMEDY: &str = "Give the reply to getAllocationProfile as the VM wrote it.";

/// This is a profile, or the JSON-RPC reply around one.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Profile {
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(skip_serializing)]
    result: Option<Box<Profile>>,
    #[serde(rename = "_heaps", skip_serializing)]
    pub heaps: Option<Heaps>,
    memory_usage: Option<MemoryUsage>,
    #[serde(rename = "_heaptop")]
    labels: Option<Labels>,
    members: Option<Vec<Member>>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Heaps {
    pub new: HeapSpace,
    pub old: HeapSpace,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct HeapSpace {
    collections: u64,
    used: u64,
    capacity: u64,
    /// The seconds that all its collections have taken.
    #[serde(default)]
    pub time: f64,
}

impl Heaps {
    pub(crate) fn collections(&self) -> u64 {
        self.new.collections.saturating_add(self.old.collections)
    }

    pub(crate) fn usage(&self) -> Usage {
        let [new, old] =
            [self.new, self.old].map(|space| SpaceUsage::new(space.used, space.capacity));
        Usage {
            used: Some(new.used.saturating_add(old.used)),
            capacity: Some(new.capacity.saturating_add(old.capacity)),
            new: Some(new),
            old: Some(old),
            ..Usage::default()
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
struct MemoryUsage {
    heap_usage: u64,
    heap_capacity: u64,
    external_usage: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "ClassHeapStats", rename_all = "camelCase")]
struct Member {
    class: ClassRef,
    instances_current: u64,
    bytes_current: u64,
    /// The VM repeats the two above in these, so they say nothing of allocation.
    #[serde(skip_deserializing)]
    instances_accumulated: u64,
    #[serde(skip_deserializing)]
    accumulated_size: u64,
    /// The numbers are objects, bytes and external bytes.
    #[serde(rename = "_new", skip_serializing_if = "Option::is_none")]
    new: Option<[u64; 3]>,
    #[serde(rename = "_old", skip_serializing_if = "Option::is_none")]
    old: Option<[u64; 3]>,
    /// heaptop adds this field when it exports estimates.
    #[serde(rename = "_error", skip_serializing_if = "Option::is_none")]
    error: Option<f32>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "@Class")]
struct ClassRef {
    #[serde(default)]
    id: String,
    name: String,
}

pub(super) fn read(text: &mut Text, importer: &mut Importer) -> Result<()> {
    let mut dates = Dates::default();
    loop {
        if !text.has_json()? {
            let Some(line) = text.line()? else {
                return Ok(());
            };
            dates.see(text, &line);
            if let Some(warning) = line.hidden_json(text) {
                importer.warn(warning)?;
            }
            continue;
        }
        let (line, mut profile) = match text.document(PhantomData::<Profile>, REMEDY)? {
            Document::Whole(whole) => whole,
            Document::Cut(line) => {
                return importer.warn(text.at(
                    line,
                    "the profile that starts here is cut off, and is left out",
                ));
            }
        };
        let profile = profile.result.take().map_or(profile, |result| *result);
        match profile.members {
            Some(_) => {
                let place = format!("{}, line {line}", text.name);
                let (record, classes) = profile.into_table();
                let time = dates.take("", importer)?;
                let classes = Box::new(classes.into_iter());
                importer.add(Table {
                    place,
                    heap: "main".into(),
                    record,
                    time,
                    classes,
                })?;
            }
            None if profile.kind == "AllocationProfile" => {
                return Err(text.error(line, "the profile has no members", REMEDY));
            }
            None => importer
                .warn(text.at(line, "this JSON is no allocation profile, and is left out"))?,
        }
    }
}

impl Profile {
    pub(crate) fn has_table(&self) -> bool {
        self.members.is_some()
    }

    /// Returns a record with no classes, and the classes with the VM's ids for them.
    pub(crate) fn into_table(mut self) -> (Record, Vec<(String, Class)>) {
        let members = self.members.take().unwrap_or_default();
        (
            self.record(&members),
            members.into_iter().filter_map(Member::into_class).collect(),
        )
    }

    /// Nothing in a reply says whether it was asked for with a collection, so it may count garbage.
    fn record(&self, members: &[Member]) -> Record {
        let bound = Some(Accuracy::UpperBound);
        let with_spaces = members.iter().any(|member| member.new.is_some());
        let accuracy = Accuracies::default()
            .with(&[Measure::Live], bound)
            .with(&[Measure::Spaces], bound.filter(|_| with_spaces));
        Record {
            kind: Kind::Census,
            collections: self.heaps.map_or(0, |heaps| heaps.collections()),
            accuracy: self
                .labels
                .map_or(accuracy, |labels| labels.apply(accuracy)),
            usage: Usage {
                used: self.memory_usage.as_ref().map(|usage| usage.heap_usage),
                capacity: self.memory_usage.as_ref().map(|usage| usage.heap_capacity),
                ..self.heaps.map(|heaps| heaps.usage()).unwrap_or_default()
            },
            partial: self.labels.is_some_and(|labels| labels.partial),
            ..Record::default()
        }
    }
}

impl Member {
    /// Returns `None` for a class with no objects, which most are.
    fn into_class(self) -> Option<(String, Class)> {
        let live = Tally {
            objects: self.instances_current,
            bytes: self.bytes_current,
            error: self.error,
        };
        let space = |[objects, bytes, _]: [u64; 3]| SpaceTallies {
            live: Some(Tally::new(objects, bytes)),
            ..SpaceTallies::default()
        };
        let spaces = self.new.zip(self.old).map(|(new, old)| {
            Box::new(Spaces {
                new: space(new),
                old: space(old),
                promoted: None,
            })
        });
        let class = Class {
            name: self.class.name,
            live: Some(live),
            spaces,
            ..Class::default()
        };
        (live.objects > 0 || live.bytes > 0).then_some((self.class.id, class))
    }

    fn of(class: &Class) -> Option<Self> {
        let live = class.live?;
        let spaces = class.spaces.as_deref();
        let accumulated = class.allocated.unwrap_or(live);
        let space = |space: &SpaceTallies| space.live.map(|live| [live.objects, live.bytes, 0]);
        Some(Self {
            class: ClassRef {
                id: format!("classes/{}", class.id),
                name: class.name.clone(),
            },
            instances_current: live.objects,
            bytes_current: live.bytes,
            instances_accumulated: accumulated.objects,
            accumulated_size: accumulated.bytes,
            new: spaces.and_then(|spaces| space(&spaces.new)),
            old: spaces.and_then(|spaces| space(&spaces.old)),
            error: live.error,
        })
    }
}

/// Returns whether the record has live objects to write.
pub(crate) fn write(out: impl Write, record: &Record) -> io::Result<bool> {
    let Some(labels) = Labels::of(record) else {
        return Ok(false);
    };
    let members: Vec<Member> = record
        .classes
        .iter()
        .filter_map(|class| Member::of(class))
        .collect();
    let counted = || {
        members
            .iter()
            .map(|member| member.bytes_current)
            .fold(0, u64::saturating_add)
    };
    let heap_usage = record
        .usage
        .used
        .or(record.usage.live)
        .unwrap_or_else(counted);
    let heap_capacity = record.usage.capacity.unwrap_or(heap_usage);
    let profile = Profile {
        kind: "AllocationProfile".into(),
        memory_usage: Some(MemoryUsage {
            heap_usage,
            heap_capacity,
            external_usage: 0,
        }),
        labels: Some(labels),
        members: Some(members),
        ..Profile::default()
    };
    write_line(out, &profile).map(|()| true)
}
