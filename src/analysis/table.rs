//! The class table: filtered, grouped and sorted.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Baseline, Column, Figures, Filter, HeapHistory};
use crate::model::Measure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sort {
    pub column: Column,
    /// Otherwise numbers fall and names rise.
    pub inverted: bool,
}

impl Default for Sort {
    fn default() -> Self {
        Self { column: Column::Live, inverted: false }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Query {
    pub filter: Filter,
    pub sort: Sort,
    pub by_package: bool,
    /// The rows that show what is inside them.
    pub opened: BTreeSet<RowKey>,
    pub baseline: Option<Baseline>,
}

/// What a row is of, which stays the same as it moves.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RowKey {
    #[default]
    Total,
    Class(u32),
    /// A package, or generated classes folded together.
    Group(Arc<str>),
    Subtype(u32, usize),
}

pub(crate) struct Row {
    pub key: RowKey,
    pub name: Arc<str>,
    pub figures: Figures,
    pub depth: u8,
    /// Whether it is open, if there is anything inside it.
    pub open: Option<bool>,
    members: Members,
}

/// Most rows are of one class, and there can be very many.
enum Members {
    One([usize; 1]),
    Many(Vec<usize>),
}

impl Row {
    /// Where its classes are in the heap's state. A sub-type's is the class that it is of.
    pub(crate) fn positions(&self) -> &[usize] {
        match &self.members {
            Members::One(position) => position,
            Members::Many(positions) => positions,
        }
    }
}

pub(crate) struct Table {
    /// The first is the total of the classes that pass the filter.
    pub rows: Vec<Row>,
    /// The columns that are not absent.
    pub columns: Vec<Column>,
    /// The query's, unless that column is absent.
    pub sort: Sort,
}

impl Table {
    pub(crate) fn of(heap: &HeapHistory, query: &Query) -> Self {
        let (mut everything, mut total) = (Figures::default(), Figures::default());
        let (mut passing, mut top) = (Vec::new(), Vec::new());
        let mut groups: FxHashMap<&Arc<str>, Vec<Row>> = FxHashMap::default();
        for (position, track) in heap.tracks.iter().enumerate() {
            let figures = Figures::of(heap, position, query.baseline.as_ref());
            everything += figures;
            if query.filter.matches(&track.names.full, &figures) {
                total += figures;
                passing.push(position);
                let row = class_row(heap, position, figures, query);
                match query
                    .by_package
                    .then_some(&track.names.package)
                    .or(track.names.family.as_ref())
                {
                    Some(group) => groups.entry(group).or_default().push(row),
                    None => top.push(row),
                }
            }
        }
        let present =
            |&column: &Column| column == Column::Class || column.value(&everything).is_some();
        let columns: Vec<Column> = Column::all().filter(present).collect();
        let stand_ins = [Column::Live, Column::Rate, Column::Allocated, Column::Class];
        let column = [query.sort.column].into_iter().chain(stand_ins).find(present);
        let sort = Sort { column: column.unwrap_or(Column::Class), ..query.sort };

        for (&name, members) in &mut groups {
            if members.len() == 1 && !query.by_package {
                top.extend(members.pop().map(|row| Row { name: name.clone(), ..row }));
            } else {
                top.push(group_row(name, members, query));
            }
        }
        let mut rows = Vec::with_capacity(top.len() + 1);
        let name = if query.filter.is_empty() { "All classes" } else { "All matching" }.into();
        let members = Members::Many(passing);
        rows.push(Row { key: RowKey::Total, name, figures: total, depth: 0, open: None, members });
        for row in sorted(top, sort) {
            let inside = match (&row.key, row.open) {
                (RowKey::Group(name), Some(true)) => groups.remove(name).unwrap_or_default(),
                _ => Vec::new(),
            };
            push_with_subtypes(&mut rows, heap, row);
            for member in sorted(inside, sort) {
                push_with_subtypes(&mut rows, heap, Row { depth: 1, ..member });
            }
        }
        Self { rows, columns, sort }
    }
}

fn class_row(heap: &HeapHistory, position: usize, figures: Figures, query: &Query) -> Row {
    let class = &heap.state.classes()[position];
    let key = RowKey::Class(class.id);
    let divided =
        figures.accuracy.has(Measure::Subtypes) && class.subtypes.iter().flatten().next().is_some();
    let open = divided.then(|| query.opened.contains(&key));
    let name = heap.tracks[position].names.full.clone();
    Row { key, name, figures, depth: 0, open, members: Members::One([position]) }
}

fn group_row(name: &Arc<str>, members: &[Row], query: &Query) -> Row {
    let (key, mut figures) = (RowKey::Group(name.clone()), Figures::default());
    members.iter().for_each(|member| figures += member.figures);
    let positions = members.iter().flat_map(Row::positions).copied().collect();
    let open = Some(query.opened.contains(&key));
    Row { key, name: name.clone(), figures, depth: 0, open, members: Members::Many(positions) }
}

fn push_with_subtypes(rows: &mut Vec<Row>, heap: &HeapHistory, row: Row) {
    let (&RowKey::Class(id), Some(true)) = (&row.key, row.open) else { return rows.push(row) };
    let (position, depth, accuracy) = (row.positions()[0], row.depth + 1, row.figures.accuracy);
    rows.push(row);
    let accuracy = accuracy.with(&[Measure::Live], accuracy.of(Measure::Subtypes));
    let subtypes = heap.state.classes()[position].subtypes.iter().flatten().enumerate();
    rows.extend(subtypes.map(|(index, subtype)| Row {
        key: RowKey::Subtype(id, index),
        name: format!("{} = {}", subtype.axis, subtype.name).into(),
        figures: Figures { accuracy, live: Some(subtype.live), ..Figures::default() },
        depth,
        open: None,
        members: Members::One([position]),
    }));
}

/// Sorts small keys and moves each row once. Ties go by age in the table, so that rows keep still.
fn sorted(rows: Vec<Row>, sort: Sort) -> impl Iterator<Item = Row> {
    let mut order: Vec<usize> = (0..rows.len()).collect();
    if sort.column == Column::Class {
        order.sort_by_cached_key(|&at| rows[at].name.to_lowercase());
    } else {
        order.sort_by_cached_key(|&at| {
            (Reverse(sort.column.value(&rows[at].figures)), rows[at].positions()[0])
        });
    }
    if sort.inverted {
        order.reverse();
    }
    let mut rows: Vec<Option<Row>> = rows.into_iter().map(Some).collect();
    order.into_iter().filter_map(move |at| rows[at].take())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::testing::Script;
    use crate::model::Kind;

    fn table(query: &Query) -> Vec<(String, u64)> {
        let mut script = Script::exact();
        let classes = [
            ("a.Small", 10),
            ("b.Large", 500),
            ("a.F$$Lambda$1/0x01", 300),
            ("a.F$$Lambda$2/0x02", 290),
        ];
        script.collect(Kind::Minor, &classes);
        let rows = Table::of(script.heap(), query).rows;
        let line = |row: &Row| format!("{}{}", " ".repeat(row.depth.into()), row.name);
        rows.iter().map(|row| (line(row), row.figures.live.unwrap().bytes)).collect()
    }

    fn rows<const N: usize>(rows: [(&str, u64); N]) -> Vec<(String, u64)> {
        rows.map(|(name, bytes)| (name.to_owned(), bytes)).into()
    }

    #[test]
    fn generated_classes_fold_into_one_row() {
        let expected =
            [("All classes", 1100), ("a.F$$Lambda", 590), ("b.Large", 500), ("a.Small", 10)];
        assert_eq!(table(&Query::default()), rows(expected));
    }

    #[test]
    fn an_open_package_lists_the_classes_that_pass_the_filter() {
        let query = Query {
            by_package: true,
            opened: [RowKey::Group("a".into())].into(),
            filter: "!0x01".parse().unwrap(),
            sort: Sort { column: Column::Live, inverted: true },
            baseline: None,
        };
        let expected = [
            ("All matching", 800),
            ("a", 300),
            (" a.Small", 10),
            (" a.F$$Lambda$2/0x02", 290),
            ("b", 500),
        ];
        assert_eq!(table(&query), rows(expected));
    }

    #[test]
    fn change_counts_from_the_last_collection_or_the_baseline() {
        let mut script = Script::exact();
        let change =
            |script: &Script, query: &Query| Table::of(script.heap(), query).rows[0].figures.change;
        script.collect(Kind::Minor, &[("A", 100)]);
        assert_eq!(change(&script, &Query::default()), None);
        let since_first = Query { baseline: Baseline::of(script.heap()), ..Query::default() };
        script.collect(Kind::Minor, &[("A", 150)]);
        script.collect(Kind::Minor, &[("A", 130)]);
        script.collect(Kind::Tick, &[]);
        assert_eq!(change(&script, &Query::default()), Some(-20));
        assert_eq!(change(&script, &since_first), Some(30));
        script.collect(Kind::Minor, &[]);
        assert_eq!(change(&script, &Query::default()), Some(0));
    }
}
