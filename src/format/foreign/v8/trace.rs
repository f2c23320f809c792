//! The trace event `V8.GC_Objects_Stats`: alone, in a trace file, or in the inspector's messages.

use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::stats::{Collection, TypeStats, Types};
use crate::error::{Error, Result};
use crate::format::foreign::import::Importer;
use crate::format::foreign::text::{Allowance, Document, Text, json_cause};
use crate::model::SIZE_BUCKETS;

const REMEDY: &str = "Give the trace as Node or Chrome wrote it.";

pub(in crate::format::foreign) fn read(text: &mut Text, importer: &mut Importer) -> Result<()> {
    let name = text.name.clone();
    let allowance = text.allowance.clone();
    let mut search = Search {
        importer,
        name,
        allowance,
        events: 0,
        failure: None,
    };
    loop {
        if !text.has_json()? {
            let Some(line) = text.line()? else {
                return Ok(());
            };
            if let Some(warning) = line.hidden_json(text) {
                search.importer.warn(warning)?;
            }
            continue;
        }
        let document = text.document(&mut search, REMEDY);
        if let Some(failure) = search.failure.take() {
            return Err(failure);
        }
        if let Document::Cut(line) = document? {
            return search
                .importer
                .warn(text.at(line, "the trace that starts here is cut off"));
        }
    }
}

/// Goes through JSON for events, and holds no more than one at a time.
struct Search<'a, 'b, 'c> {
    importer: &'a mut Importer<'b, 'c>,
    name: String,
    allowance: Allowance,
    events: u64,
    /// Holds an error of heaptop's own, which serde has no way to carry.
    failure: Option<Error>,
}

/// This JSON stands inside a string in the event's arguments.
#[derive(Deserialize)]
struct Dump {
    isolate: String,
    id: u64,
    time: f64,
    bucket_sizes: [u64; SIZE_BUCKETS],
    type_data: serde_json::Map<String, Value>,
}

fn dump(arguments: &Value, key: &str) -> Result<(Dump, Types), String> {
    let text = arguments[key]
        .as_str()
        .ok_or_else(|| format!("the event has no text under `{key}`"))?;
    let cause = |error| format!("under `{key}`: {}", json_cause(&error));
    let mut dump: Dump = serde_json::from_str(text).map_err(cause)?;
    let types = std::mem::take(&mut dump.type_data)
        .into_iter()
        .filter(|(name, _)| name != "END");
    let types =
        types.map(|(name, stats)| Ok((name, TypeStats::deserialize(stats).map_err(cause)?)));
    Ok((dump, types.collect::<Result<_, String>>()?))
}

impl Search<'_, '_, '_> {
    fn event<E: de::Error>(&mut self, arguments: &Value) -> Result<(), E> {
        self.events += 1;
        let (living, live) = dump(arguments, "live").map_err(E::custom)?;
        let collection = Collection {
            place: format!("{}, event {}", self.name, self.events),
            isolate: living.isolate,
            id: living.id,
            time_ms: living.time,
            edges: Some(living.bucket_sizes),
            live,
            dead: Some(dump(arguments, "dead").map_err(E::custom)?.1),
            labels: None,
        };
        if !collection.is_whole() {
            return Err(E::custom(
                "the living and the dead are not of the same types",
            ));
        }
        self.failure = collection.add(self.importer).err();
        self.failure
            .as_ref()
            .map_or(Ok(()), |failure| Err(E::custom(failure)))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Search<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Search<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a trace event or a list of them")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(&mut *self)?.is_some() {
            self.allowance.renew();
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut name = Value::Null;
        let mut arguments = Value::Null;
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "traceEvents" | "params" | "value" => map.next_value_seed(&mut *self)?,
                "name" => name = map.next_value()?,
                "args" => arguments = map.next_value()?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        if name == "V8.GC_Objects_Stats" {
            self.event(&arguments)
        } else {
            Ok(())
        }
    }
}
