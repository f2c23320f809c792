//! The class table: filtered, grouped and sorted. It holds only the order of its rows, and works out
//! a row when that is asked for, so that a picture costs what is visible.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Baseline, Column, Figures, Filter, HeapHistory};
use crate::model::{Class, Measure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Sort {
    pub column: Column,
    /// Unless the order is inverted, numbers fall and names rise.
    pub inverted: bool,
}

impl Default for Sort {
    fn default() -> Self {
        Self {
            column: Column::Live,
            inverted: false,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Query {
    pub filter: Filter,
    pub sort: Sort,
    pub by_package: bool,
    /// These rows show what is inside them.
    pub opened: BTreeSet<RowKey>,
    pub baseline: Option<Baseline>,
}

/// Identifies a row, and stays the same when the row moves.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RowKey {
    #[default]
    Total,
    Class(u32),
    /// A group is a package, or generated classes that are folded together.
    Group(Arc<str>),
    Subtype(u32, usize),
}

#[derive(Clone)]
pub(crate) struct Row {
    pub key: RowKey,
    pub name: Arc<str>,
    pub figures: Figures,
    pub depth: u8,
    /// If the row has anything inside it, this says whether it is open.
    pub open: Option<bool>,
    /// These are the positions of the row's classes in the heap's state. A sub-type has the
    /// position of its class.
    positions: Arc<Vec<usize>>,
}

impl Row {
    pub(crate) fn positions(&self) -> &[usize] {
        &self.positions
    }
}

/// The numbers are positions in the heap's state, or indices of sums.
#[derive(Clone, Copy, PartialEq)]
enum Line {
    Sum(u32),
    Class {
        position: u32,
        depth: u8,
    },
    Subtype {
        position: u32,
        depth: u8,
        index: u16,
    },
}

/// It stays valid while its heap takes more records, and its order and sums grow stale.
pub(crate) struct Table {
    lines: Vec<Line>,
    /// The total of the classes that pass the filter, and then the groups.
    sums: Vec<Row>,
    total_histograms: OnceCell<Class>,
    total_in_full: OnceCell<Class>,
    opened: BTreeSet<RowKey>,
    baseline: Option<Baseline>,
    /// The columns that are not absent.
    pub columns: Vec<Column>,
    /// This is the query's sort column, unless that column is absent.
    pub sort: Sort,
}

/// Lines are sorted by this, lowest first. Ties go by age in the table, so that rows keep still.
type Place = (i64, u32);

fn place(column: Column, figures: &Figures, position: usize) -> Place {
    let value = column
        .value(figures)
        .map(|value| (-value).clamp(i64::MIN.into(), (i64::MAX - 1).into()));
    (
        value.map_or(i64::MAX, |value| value as i64),
        position as u32,
    )
}

#[derive(Default)]
struct Group {
    figures: Figures,
    members: Vec<(Place, Line)>,
}

impl Table {
    pub(crate) fn of(heap: &HeapHistory, query: &Query) -> Self {
        let table = Self::sorted_by(heap, query, query.sort);
        let stand_ins = [
            query.sort.column,
            Column::Live,
            Column::Rate,
            Column::Allocated,
        ];
        let column = stand_ins
            .into_iter()
            .find(|stand_in| table.columns.contains(stand_in));
        match column.unwrap_or(Column::Class) {
            column if column == query.sort.column => table,
            column => Self::sorted_by(
                heap,
                query,
                Sort {
                    column,
                    ..query.sort
                },
            ),
        }
    }

    fn sorted_by(heap: &HeapHistory, query: &Query, sort: Sort) -> Self {
        let mut total = Figures::default();
        let mut left_out = Figures::default();
        let mut passing = Vec::new();
        let mut top = Vec::new();
        let mut groups: FxHashMap<&str, Group> = FxHashMap::default();
        let ranks = (sort.column == Column::Class).then(|| heap.ranks_by_name());
        for (position, track) in heap.tracks.iter().enumerate() {
            let figures = Figures::of(heap, position, query.baseline.as_ref());
            if !query.filter.matches(&track.names.full, &figures) {
                left_out += &figures;
                continue;
            }
            total += &figures;
            passing.push(position);
            let place = match &ranks {
                Some(ranks) => (ranks[position].into(), position as u32),
                None => place(sort.column, &figures, position),
            };
            let line = |depth| {
                (
                    place,
                    Line::Class {
                        position: position as u32,
                        depth,
                    },
                )
            };
            match if query.by_package {
                Some(track.names.package())
            } else {
                track.names.family.as_deref()
            } {
                Some(name) => {
                    let group = groups.entry(name).or_default();
                    group.figures += &figures;
                    group.members.push(line(1));
                }
                None => top.push(line(0)),
            }
        }
        left_out += &total;
        let is_present =
            |&column: &Column| column == Column::Class || column.value(&left_out).is_some();
        let name = if query.filter.is_empty() {
            "All classes"
        } else {
            "All matching"
        }
        .into();
        let positions = Arc::new(passing);
        let mut table = Self {
            lines: Vec::with_capacity(top.len() + groups.len() + 1),
            sums: vec![Row {
                key: RowKey::Total,
                name,
                figures: total,
                depth: 0,
                open: None,
                positions,
            }],
            total_histograms: OnceCell::new(),
            total_in_full: OnceCell::new(),
            opened: query.opened.clone(),
            baseline: query.baseline.clone(),
            columns: Column::all().filter(is_present).collect(),
            sort,
        };
        let mut insides = table.add_groups(groups, query.by_package, &mut top);
        table.lines.push(Line::Sum(0));
        for line in sorted(top, sort) {
            table.push(heap, line);
            if let Line::Sum(at) = line {
                let inside = insides.remove(&at).unwrap_or_default();
                for line in sorted(inside, sort) {
                    table.push(heap, line);
                }
            }
        }
        table
    }

    /// Returns the members of those that are open.
    fn add_groups(
        &mut self,
        groups: FxHashMap<&str, Group>,
        by_package: bool,
        top: &mut Vec<(Place, Line)>,
    ) -> FxHashMap<u32, Vec<(Place, Line)>> {
        let mut groups = Vec::from_iter(groups);
        let mut insides = FxHashMap::default();
        if by_package && self.sort.column == Column::Class {
            groups.sort_by_cached_key(|(name, _)| name.to_lowercase());
        }
        for (name, Group { figures, members }) in groups {
            let first = members[0].0;
            let at = self.sums.len() as u32;
            if members.len() == 1 && !by_package {
                top.push((
                    first,
                    Line::Class {
                        position: first.1,
                        depth: 0,
                    },
                ));
                continue;
            }
            let place = match self.sort.column {
                Column::Class if by_package => (at.into(), 0),
                Column::Class => first,
                column => place(column, &figures, first.1 as usize),
            };
            top.push((place, Line::Sum(at)));
            let name = Arc::<str>::from(name);
            let key = RowKey::Group(name.clone());
            let positions = Arc::new(members.iter().map(|(place, _)| place.1 as usize).collect());
            let is_open = self.opened.contains(&key);
            insides.extend(is_open.then_some((at, members)));
            self.sums.push(Row {
                key,
                name,
                figures,
                depth: 0,
                open: Some(is_open),
                positions,
            });
        }
        insides
    }

    /// Adds a line, and its sub-types if it is an open class.
    fn push(&mut self, heap: &HeapHistory, line: Line) {
        self.lines.push(line);
        if let Line::Class { position, depth } = line
            && !self.opened.is_empty()
            && self.class_row(heap, position, depth).open == Some(true)
        {
            let count = heap.state.classes()[position as usize]
                .subtypes
                .iter()
                .flatten()
                .count();
            let subtype = |index| Line::Subtype {
                position,
                depth: depth + 1,
                index,
            };
            self.lines
                .extend((0..count.try_into().unwrap_or(u16::MAX)).map(subtype));
        }
    }

    /// Takes over the total's histograms from a table of the same moment, if that is of the same classes.
    pub(crate) fn after(mut self, earlier: Option<Self>) -> Self {
        if let Some(earlier) =
            earlier.filter(|table| table.total().positions == self.total().positions)
        {
            self.total_histograms = earlier.total_histograms;
        }
        self
    }

    pub(crate) fn len(&self) -> usize {
        self.lines.len()
    }

    /// Returns the first row, which sums all the classes that pass the filter.
    pub(crate) fn total(&self) -> &Row {
        &self.sums[0]
    }

    /// Returns the sizes and the survival of a row.
    pub(crate) fn histograms(&self, heap: &HeapHistory, row: &Row) -> Class {
        kept_if_total(row, &self.total_histograms, || {
            heap.combined_histograms(row.positions())
        })
    }

    /// Returns all the measures of a row.
    pub(crate) fn in_full(&self, heap: &HeapHistory, row: &Row) -> Class {
        kept_if_total(row, &self.total_in_full, || heap.combined(row.positions()))
    }

    pub(crate) fn row(&self, heap: &HeapHistory, index: usize) -> Option<Row> {
        Some(match *self.lines.get(index)? {
            Line::Sum(at) => self.sums[at as usize].clone(),
            Line::Class { position, depth } => self.class_row(heap, position, depth),
            Line::Subtype {
                position,
                depth,
                index,
            } => subtype_row(heap, position as usize, depth, index.into()),
        })
    }

    pub(crate) fn rows(&self, heap: &HeapHistory) -> impl DoubleEndedIterator<Item = Row> {
        (0..self.len()).filter_map(move |index| self.row(heap, index))
    }

    pub(crate) fn index_of(&self, heap: &HeapHistory, key: &RowKey) -> Option<usize> {
        let (id, subtype) = match *key {
            RowKey::Class(id) => (id, None),
            RowKey::Subtype(id, index) => (id, Some(index)),
            _ => {
                let sum = Line::Sum(self.sums.iter().position(|row| row.key == *key)? as u32);
                return self.lines.iter().position(|&line| line == sum);
            }
        };
        let wanted = (heap.state.position(id)? as u32, subtype);
        self.lines.iter().position(|line| match *line {
            Line::Class { position, .. } => (position, None) == wanted,
            Line::Subtype {
                position, index, ..
            } => (position, Some(index.into())) == wanted,
            Line::Sum(_) => false,
        })
    }

    /// Returns the key of the outermost row that has each class, by its position.
    pub(crate) fn keys_of(
        &self,
        heap: &HeapHistory,
        positions: impl Iterator<Item = usize>,
    ) -> Vec<RowKey> {
        let in_groups = self.sums[1..]
            .iter()
            .flat_map(|row| row.positions().iter().map(|&at| (at, &row.key)));
        let groups: FxHashMap<usize, &RowKey> = in_groups.collect();
        let own = |at: usize| RowKey::Class(heap.state.classes()[at].id);
        let shown = positions.filter(|at| self.total().positions().binary_search(at).is_ok());
        shown
            .map(|at| groups.get(&at).map_or_else(|| own(at), |&key| key.clone()))
            .collect()
    }

    fn class_row(&self, heap: &HeapHistory, position: u32, depth: u8) -> Row {
        let position = position as usize;
        let class = &heap.state.classes()[position];
        let names = &heap.tracks[position].names;
        let key = RowKey::Class(class.id);
        let figures = Figures::of(heap, position, self.baseline.as_ref());
        let divided = figures.accuracy.has(Measure::Subtypes)
            && class.subtypes.iter().flatten().next().is_some();
        let open = divided.then(|| self.opened.contains(&key));
        // A class that is the only one of its family is shown under the family's name.
        let name = names
            .family
            .as_ref()
            .filter(|_| depth == 0)
            .unwrap_or(&names.full)
            .clone();
        Row {
            key,
            name,
            figures,
            depth,
            open,
            positions: Arc::new(vec![position]),
        }
    }
}

/// Adding up all classes for each frame is too slow, so the total is cached.
fn kept_if_total(row: &Row, kept: &OnceCell<Class>, sum: impl FnOnce() -> Class) -> Class {
    if row.key == RowKey::Total {
        kept.get_or_init(sum).clone()
    } else {
        sum()
    }
}

fn subtype_row(heap: &HeapHistory, position: usize, depth: u8, index: usize) -> Row {
    let class = &heap.state.classes()[position];
    let accuracy = class.accuracy_in(&heap.latest().accuracy);
    let subtype = class.subtypes.iter().flatten().nth(index);
    let accuracy = accuracy.with(&[Measure::Live], accuracy.of(Measure::Subtypes));
    Row {
        key: RowKey::Subtype(class.id, index),
        name: subtype
            .map(|subtype| format!("{} = {}", subtype.axis, subtype.name))
            .unwrap_or_default()
            .into(),
        figures: Figures {
            accuracy,
            live: subtype.map(|subtype| subtype.live),
            ..Figures::default()
        },
        depth,
        open: None,
        positions: Arc::new(vec![position]),
    }
}

fn sorted(mut lines: Vec<(Place, Line)>, sort: Sort) -> impl Iterator<Item = Line> {
    lines.sort_unstable_by_key(|&(place, _)| place);
    if sort.inverted {
        lines.reverse();
    }
    lines.into_iter().map(|(_, line)| line)
}

#[cfg(test)]
mod tests;
