//! V8's heap snapshots. The graph is kept in compact lists, and the contents of strings are not kept.

mod classes;
mod code;
mod graph;
mod naming;
mod parse;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use regex::Regex;

use super::dates;
use super::dump::{self, Dump, Facts};
use super::import::{Importer, Time};
use super::text::Text;
use crate::error::Result;
use crate::model::Accuracy;
use crate::walk::{Address, ClassId, FieldId, Names, Object, Reference, StillHeap, Stop};

pub(super) const NAME: &str = "V8 heap snapshot";
const EDGES_IN_A_PART: usize = 4096;
/// An edge with this field holds nothing.
const WEAK: FieldId = FieldId::MAX;

/// The index of a node, times eight, is its address.
struct Heap {
    names: Names,
    roots: Vec<Reference>,
    classes: Vec<ClassId>,
    sizes: Vec<u64>,
    /// The edges of a node end where those of the next begin.
    first_edges: Vec<u32>,
    targets: Vec<u32>,
    fields: Vec<FieldId>,
}

pub(super) fn read(text: &mut Text, importer: &mut Importer) -> Result<()> {
    while !text.has_json()? && text.line()?.is_some() {}
    let file = text.name.clone();
    let (graph, flaw) = parse::read(&file, text.bytes(), importer)?;
    let facts = Facts {
        file: &file,
        time: time_in_name(&file),
        accuracy: Accuracy::Exact,
        flaw,
    };
    dump::import(naming::name_all(graph), facts, importer)
}

/// A snapshot has no time. But Node names its file by the local time, the pid, the thread and a serial number.
fn time_in_name(file: &str) -> Option<Time> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"Heap\.(\d{4})(\d\d)(\d\d)\.(\d\d)(\d\d)(\d\d)\.\d+\.\d+\.(\d{3})[^/]*$")
            .expect("the pattern is valid")
    });
    let mut date = String::new();
    // The serial number keeps the snapshots of one second apart.
    NAME.captures(file)?
        .expand("$1-$2-$3 $4:$5:$6.000$7", &mut date);
    dates::wall_time(&date)
}

fn address_of(node: u32) -> Address {
    u64::from(node) * 8
}

impl Heap {
    fn object(&self, node: usize) -> Object {
        let (class, bytes) = (self.classes[node], self.sizes[node]);
        match self.names.class(class).pool {
            Some(_) => Object {
                outside: bytes,
                ..Object::new(class, 0)
            },
            None => Object::new(class, bytes),
        }
    }
}

impl StillHeap for Heap {
    fn names(&self) -> &Names {
        &self.names
    }

    fn used_bytes(&self) -> u64 {
        address_of(self.classes.len() as u32) * 8
    }

    fn roots(&self) -> Vec<Reference> {
        self.roots.clone()
    }

    fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        let node = (object / 8) as usize;
        let start = self.first_edges[node] as usize + part as usize * EDGES_IN_A_PART;
        let end = self.first_edges[node + 1] as usize;
        let strong = (start..end)
            .take(EDGES_IN_A_PART)
            .filter(|&edge| self.fields[edge] != WEAK);
        references.extend(
            strong.map(|edge| Reference::to(address_of(self.targets[edge]), self.fields[edge])),
        );
        Ok(Some(Object {
            has_more: start + EDGES_IN_A_PART < end,
            ..self.object(node)
        }))
    }
}

impl Dump for Heap {
    fn object_count(&self) -> u64 {
        (0..self.classes.len())
            .filter(|&node| self.object(node).bytes > 0)
            .count() as u64
    }

    fn for_each_object(&mut self, each: impl FnMut(Object)) -> Result<(), Stop> {
        (0..self.classes.len())
            .map(|node| self.object(node))
            .for_each(each);
        Ok(())
    }
}
