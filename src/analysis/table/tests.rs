//! The order and the grouping of rows.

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
    let rows = Vec::from_iter(Table::of(script.heap(), query).rows(script.heap()));
    let line = |row: &Row| format!("{}{}", " ".repeat(row.depth.into()), row.name);
    rows.iter()
        .map(|row| (line(row), row.figures.live.unwrap().bytes))
        .collect()
}

fn rows<const N: usize>(rows: [(&str, u64); N]) -> Vec<(String, u64)> {
    rows.map(|(name, bytes)| (name.to_owned(), bytes)).into()
}

#[test]
fn generated_classes_fold_into_one_row() {
    let expected = [
        ("All classes", 1100),
        ("a.F$$Lambda", 590),
        ("b.Large", 500),
        ("a.Small", 10),
    ];
    assert_eq!(table(&Query::default()), rows(expected));
}

#[test]
fn an_open_package_lists_the_classes_that_pass_the_filter() {
    let query = Query {
        by_package: true,
        opened: [RowKey::Group("a".into())].into(),
        filter: "!0x01".parse().unwrap(),
        sort: Sort {
            column: Column::Live,
            inverted: true,
        },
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
fn a_family_sorts_by_name_among_the_classes() {
    let query = Query {
        sort: Sort {
            column: Column::Class,
            inverted: false,
        },
        ..Query::default()
    };
    let names = Vec::from_iter(table(&query).into_iter().skip(1).map(|row| row.0));
    assert_eq!(names, ["a.F$$Lambda", "a.Small", "b.Large"]);
}

#[test]
fn change_counts_from_the_last_collection_or_the_baseline() {
    let mut script = Script::exact();
    let change =
        |script: &Script, query: &Query| Table::of(script.heap(), query).total().figures.change;
    script.collect(Kind::Minor, &[("A", 100)]);
    assert_eq!(change(&script, &Query::default()), None);
    let since_first = Query {
        baseline: Baseline::of(script.heap()),
        ..Query::default()
    };
    script.collect(Kind::Minor, &[("A", 150)]);
    script.collect(Kind::Minor, &[("A", 130)]);
    script.collect(Kind::Tick, &[]);
    assert_eq!(change(&script, &Query::default()), Some(-20));
    assert_eq!(change(&script, &since_first), Some(30));
    script.collect(Kind::Minor, &[]);
    assert_eq!(change(&script, &Query::default()), Some(0));
}
