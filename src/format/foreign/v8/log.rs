//! Picks the lines of V8's log out of a program's output, and puts collections together from them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::line::{Content, Key, Line};
use super::stats::Collection;
use crate::error::{Error, Result};
use crate::format::foreign::import::Importer;
use crate::format::foreign::text::{Text, json_cause};
use crate::model::limits;

const REMEDY: &str = "Mend or delete the lines of that collection.";

/// Matches a line of V8's wherever it starts, since a logger or the program may have put text
/// before it.
static START: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"\{\s*"isolate":\s*"[^"]*",\s*"id":\s*\d+,\s*"key"|^\{.*"type":\s*"(gc_descriptor|bucket_sizes|instance_type_data)""#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Holds the collections whose lines are still coming. Each isolate has at most one.
#[derive(Default)]
struct Open {
    collections: BTreeMap<String, Collection>,
    /// How many types a whole collection lists, as far as that is known.
    types: BTreeMap<String, usize>,
    /// Says whether the dead are listed, once a collection has shown it.
    with_dead: Option<bool>,
    /// The first flaw that is not at the end of the file.
    flaw: Option<String>,
}

pub(in crate::format::foreign) fn read(text: &mut Text, importer: &mut Importer) -> Result<()> {
    let mut open = Open::default();
    let mut unreadable = None;
    let mut isolates = BTreeSet::new();
    while let Some(line) = text.line()? {
        let Some(start) = START.find(&line.text) else {
            continue;
        };
        // Only with a line of V8's after it is it more than the file's cut-off end.
        if let Some(flaw) = unreadable.take() {
            open.flaw(flaw, importer)?;
        }
        // The program may have written after it too.
        match Line::deserialize(&mut serde_json::Deserializer::from_str(
            &line.text[start.start()..],
        )) {
            Ok(parsed) => {
                isolates.insert(parsed.isolate.clone());
                limits::check_heap_count(isolates.len())
                    .map_err(|cause| text.error(line.number, cause, REMEDY))?;
                open.enter(parsed, text, line.number, importer)?;
            }
            Err(error) => unreadable = Some(text.at(line.number, json_cause(&error))),
        }
    }
    let last = std::mem::take(&mut open.collections);
    let cut = last.values().any(|collection| !open.is_whole(collection));
    for collection in last.into_values() {
        if open.is_whole(&collection) {
            collection.add(importer)?
        } else {
            importer.warn(format!(
                "{}: the last collection is cut off, and is left out",
                collection.place
            ))?
        }
    }
    if let Some(flaw) = unreadable.filter(|_| !cut) {
        importer.warn(format!("{flaw}: the file is cut off"))?;
    }
    // Isolates write at once, and tear each other's lines. With one there is no such excuse.
    match open.flaw.filter(|_| isolates.len() < 2) {
        Some(flaw) => Err(Error::new(flaw, REMEDY)),
        None => Ok(()),
    }
}

impl Open {
    fn enter(
        &mut self,
        line: Line,
        text: &Text,
        number: u64,
        importer: &mut Importer,
    ) -> Result<()> {
        let Line {
            isolate,
            id,
            key,
            content,
        } = line;
        if let (
            Content::GcDescriptor {
                time,
                labels,
                types,
            },
            Key::Live,
        ) = (&content, key)
        {
            self.close(&isolate, importer)?;
            self.types
                .extend(types.map(|types| (isolate.clone(), types)));
            let collection = Collection {
                place: format!("{}, line {number}", text.name),
                isolate: isolate.clone(),
                id,
                time_ms: *time,
                edges: None,
                live: Vec::new(),
                dead: None,
                labels: *labels,
            };
            self.collections.insert(isolate, collection);
            return Ok(());
        }
        // Lines with no start are of a collection that `tail` has cut, or that was torn.
        let Some(collection) = self
            .collections
            .get_mut(&isolate)
            .filter(|open| open.id == id)
        else {
            let is_dead_start = matches!(content, Content::GcDescriptor { .. });
            return if is_dead_start && importer.heap_count() > 0 {
                importer.warn(text.at(number, "a collection lacks its first line, and is left out"))
            } else {
                Ok(())
            };
        };
        let types = if key == Key::Live {
            &mut collection.live
        } else {
            collection.dead.get_or_insert_default()
        };
        match content {
            Content::BucketSizes { sizes } => collection.edges = Some(sizes),
            Content::InstanceTypeData {
                instance_type_name: name,
                stats,
                ..
            } => {
                limits::check_class(types.len(), &name)
                    .map_err(|cause| text.error(number, cause, REMEDY))?;
                types.push((name, *stats));
            }
            _ => {}
        }
        // V8 lists every type among the dead too, so the end is known without waiting for more.
        if collection
            .dead
            .as_ref()
            .is_some_and(|dead| !dead.is_empty() && dead.len() == collection.live.len())
        {
            self.close(&isolate, importer)?;
        }
        Ok(())
    }

    fn close(&mut self, isolate: &str, importer: &mut Importer) -> Result<()> {
        let Some(collection) = self.collections.remove(isolate) else {
            return Ok(());
        };
        // A log that was filtered down to the living shows as one when its second collection starts.
        self.with_dead.get_or_insert(collection.dead.is_some());
        if !self.is_whole(&collection) {
            return self.flaw(
                format!("{}: the collection that starts here lacks a line, or has a type among the living that it lacks among the dead", collection.place),
                importer,
            );
        }
        self.types.insert(isolate.into(), collection.live.len());
        collection.add(importer)
    }

    fn is_whole(&self, collection: &Collection) -> bool {
        let is_ours = collection.labels.is_some();
        collection.is_whole()
            && collection.edges.is_some()
            && (is_ours || collection.dead.is_some() || self.with_dead == Some(false))
            && self
                .types
                .get(&collection.isolate)
                .is_none_or(|&types| collection.live.len() >= types)
    }

    fn flaw(&mut self, flaw: String, importer: &mut Importer) -> Result<()> {
        self.flaw.get_or_insert_with(|| flaw.clone());
        importer.warn(format!("{flaw}, and it is left out"))
    }
}
