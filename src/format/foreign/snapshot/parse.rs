//! Reads the JSON of a snapshot as a stream, and keeps what it has when the file ends early.

use std::fmt;
use std::io::{BufReader, Read};

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::graph::{EdgeKind, Graph, NodeKind};
use crate::error::{Error, Result};
use crate::format::Work;
use crate::format::foreign::import::Importer;

const MAX_NODES: u64 = 500_000_000;
const MAX_EDGES: u64 = 4_000_000_000;
const MAX_FIELDS: usize = 16;
/// No object is this large, and sums of such sizes cannot overflow.
const MAX_OBJECT_BYTES: u64 = 1 << 34;
const ITEMS_BETWEEN_REPORTS: usize = 1 << 16;
/// V8 cuts the contents of strings at about this length, and a name is never longer.
const MAX_NAME_BYTES: usize = 1024;

#[derive(Deserialize)]
struct Header {
    meta: Meta,
    node_count: u64,
    edge_count: u64,
}

#[derive(Deserialize)]
struct Meta {
    node_fields: Vec<String>,
    node_types: Vec<serde_json::Value>,
    edge_fields: Vec<String>,
    edge_types: Vec<serde_json::Value>,
}

/// Says how a flat list of numbers is made of rows, and which of their columns are wanted.
struct Columns<K, const N: usize> {
    width: usize,
    wanted: [usize; N],
    kinds: Vec<K>,
}

impl<K: de::DeserializeOwned, const N: usize> Columns<K, N> {
    fn of(fields: &[String], types: &[serde_json::Value], names: [&str; N]) -> Option<Self> {
        let wanted = names
            .iter()
            .map(|name| fields.iter().position(|field| field == name));
        let wanted: [usize; N] = wanted.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let kinds = Vec::deserialize(types.get(wanted[0])?).ok()?;
        (fields.len() <= MAX_FIELDS).then_some(Self {
            width: fields.len(),
            wanted,
            kinds,
        })
    }
}

struct Parser<'a, 'b, 'c> {
    file: &'a str,
    graph: Graph,
    importer: &'a mut Importer<'b, 'c>,
    /// serde can carry only a text, so an error of our own waits here.
    refusal: Option<Error>,
}

/// If a part of the graph is missing, the clause says why.
pub(super) fn read(
    file: &str,
    bytes: impl Read,
    importer: &mut Importer,
) -> Result<(Graph, Option<String>)> {
    let mut parser = Parser {
        file,
        graph: Graph::default(),
        importer,
        refusal: None,
    };
    let mut json = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 16, bytes));
    let outcome = json.deserialize_map(&mut parser);
    if let Some(refusal) = parser.refusal {
        return Err(refusal);
    }
    parser.graph.make_consistent();
    // The text of serde's error can quote the contents of the heap, so it is never shown.
    let flaw = outcome
        .err()
        .map(|error| match error.is_eof() || error.is_io() {
            true => format!("is cut off in line {}", error.line()),
            false => format!("is damaged in line {}", error.line()),
        });
    Ok((parser.graph, flaw))
}

fn damaged<E: de::Error>() -> E {
    E::custom("damaged")
}

impl Parser<'_, '_, '_> {
    fn refuse<E: de::Error>(&mut self, error: Error) -> E {
        self.refusal = Some(error);
        damaged()
    }

    fn report<E: de::Error>(&mut self, items: usize) -> Result<(), E> {
        if !items.is_multiple_of(ITEMS_BETWEEN_REPORTS) {
            return Ok(());
        }
        self.importer
            .report(Work::default())
            .map_err(|error| self.refuse(error))
    }

    fn read_nodes<'de, A: MapAccess<'de>>(
        &mut self,
        map: &mut A,
        header: &Header,
    ) -> Result<(), A::Error> {
        let Meta {
            node_fields,
            node_types,
            ..
        } = &header.meta;
        let columns = Columns::<NodeKind, 4>::of(
            node_fields,
            node_types,
            ["type", "name", "self_size", "edge_count"],
        )
        .ok_or_else(damaged)?;
        let mut edges = 0_u64;
        self.graph.first_edges.push(0);
        let add = |graph: &mut Graph, kind, [_, name, size, edge_count]: [u64; 4]| {
            edges = edges
                .checked_add(edge_count)
                .filter(|&edges| edges <= header.edge_count && size <= MAX_OBJECT_BYTES)?;
            graph.node_names.push(name.try_into().ok()?);
            graph.node_kinds.push(kind);
            graph.sizes.push(size);
            graph.first_edges.push(edges as u32);
            Some(())
        };
        map.next_value_seed(Rows {
            parser: self,
            columns,
            count: header.node_count,
            add,
        })
    }

    fn read_edges<'de, A: MapAccess<'de>>(
        &mut self,
        map: &mut A,
        header: &Header,
    ) -> Result<(), A::Error> {
        let Meta {
            node_fields,
            edge_fields,
            edge_types,
            ..
        } = &header.meta;
        let columns = Columns::<EdgeKind, 3>::of(
            edge_fields,
            edge_types,
            ["type", "name_or_index", "to_node"],
        )
        .ok_or_else(damaged)?;
        let add = |graph: &mut Graph, kind, [_, name, to]: [u64; 3]| {
            let target = to
                .checked_div(node_fields.len() as u64)
                .filter(|&node| node < header.node_count)?;
            graph.targets.push(target as u32);
            graph.edge_kinds.push(kind);
            graph.edge_names.push(name as u32);
            Some(())
        };
        map.next_value_seed(Rows {
            parser: self,
            columns,
            count: header.edge_count,
            add,
        })
    }
}

impl<'de> Visitor<'de> for &mut Parser<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a heap snapshot")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (_, header): (IgnoredAny, Header) = map.next_entry()?.ok_or_else(damaged)?;
        if header.node_count > MAX_NODES || header.edge_count > MAX_EDGES {
            let cause = format!(
                "{} is past the limit of 500 million objects and 4 billion references",
                self.file
            );
            return Err(self.refuse(Error::new(
                cause,
                "Watch the program with `heaptop why PID`.",
            )));
        }
        for wanted in ["nodes", "edges", "strings"] {
            while map.next_key::<String>()?.ok_or_else(damaged)? != wanted {
                map.next_value::<IgnoredAny>()?;
            }
            match wanted {
                "nodes" => self.read_nodes(&mut map, &header)?,
                "edges" => self.read_edges(&mut map, &header)?,
                _ => map.next_value_seed(Strings(self))?,
            }
        }
        while map.next_entry::<IgnoredAny, IgnoredAny>()?.is_some() {}
        Ok(())
    }
}

/// Reads exactly `count` rows. `add` returns `None` for one that makes no sense.
struct Rows<'p, 'a, 'b, 'c, K, F, const N: usize> {
    parser: &'p mut Parser<'a, 'b, 'c>,
    columns: Columns<K, N>,
    count: u64,
    add: F,
}

impl<'de, K: Copy, F: FnMut(&mut Graph, K, [u64; N]) -> Option<()>, const N: usize>
    DeserializeSeed<'de> for Rows<'_, '_, '_, '_, K, F, N>
{
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de, K: Copy, F: FnMut(&mut Graph, K, [u64; N]) -> Option<()>, const N: usize> Visitor<'de>
    for Rows<'_, '_, '_, '_, K, F, N>
{
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list of numbers")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        let mut row = [0; MAX_FIELDS];
        for index in 0..self.count as usize {
            self.parser.report(index)?;
            for number in &mut row[..self.columns.width] {
                // Some versions write the index of an element as a signed number.
                *number = list.next_element::<i64>()?.ok_or_else(damaged)? as u64;
            }
            let wanted = self.columns.wanted.map(|column| row[column]);
            let kind = *self
                .columns
                .kinds
                .get(wanted[0] as usize)
                .ok_or_else(damaged)?;
            (self.add)(&mut self.parser.graph, kind, wanted).ok_or_else(damaged)?;
        }
        Ok(())
    }
}

struct Strings<'p, 'a, 'b, 'c>(&'p mut Parser<'a, 'b, 'c>);

impl<'de> DeserializeSeed<'de> for Strings<'_, '_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Strings<'_, '_, '_, '_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list of strings")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let parser = self.0;
        parser.graph.make_consistent();
        let is_name = parser.graph.possible_names();
        for index in 0.. {
            parser.report(index)?;
            let graph = &mut parser.graph;
            let has_more = match is_name.get(index) {
                Some(true) => list.next_element_seed(Name(&mut graph.text))?.is_some(),
                _ => list.next_element::<IgnoredAny>()?.is_some(),
            };
            if !has_more {
                break;
            }
            graph.string_ends.push(graph.text.len());
        }
        Ok(())
    }
}

/// Appends a string. It is read as bytes, since JavaScript allows half of a surrogate pair in one.
struct Name<'a>(&'a mut String);

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a string")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<(), E> {
        self.0.push_str(&String::from_utf8_lossy(
            &bytes[..bytes.len().min(MAX_NAME_BYTES)],
        ));
        Ok(())
    }
}
