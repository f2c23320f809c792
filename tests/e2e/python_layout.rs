//! heaptop's offsets are those of each CPython's own headers.

// The test reads the tables through `Debug`, so that it cannot miss a field.
#[allow(dead_code)]
#[path = "../../src/layouts/cpython/offsets.rs"]
mod layout;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use crate::support::tool::Tool;
use crate::support::{c, stdout_of};

fn include_folder(python: &Tool) -> PathBuf {
    let script = "import sysconfig; print(sysconfig.get_path('include'))";
    stdout_of(&mut python.command(&["-c", script]))
        .trim()
        .into()
}

pub fn has_headers(python: &Tool) -> bool {
    c::has_compiler() && include_folder(python).join("internal").exists()
}

/// Reads lines of the form `name: value`.
fn by_name<'a>(lines: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, &'a str> {
    lines
        .filter_map(|line| line.trim().split_once(": "))
        .collect()
}

pub fn the_offsets_are_those_of_the_headers(python: &Tool) {
    let folder = tempfile::tempdir().unwrap();
    let options = [
        format!("-I{}", include_folder(python).display()),
        "-w".into(),
    ];
    let program = c::compile("tests/c/python_layout.c", folder.path(), &options);
    let printed = stdout_of(&mut Command::new(program));
    let mut theirs = by_name(printed.lines());

    let table = layout::LAYOUTS
        .iter()
        .find(|table| table.minor.to_string() == theirs["minor"]);
    let tables = format!("{:?}{:?}", layout::SHARED, table.unwrap());
    let ours = by_name(tables.split(['{', '}', ',']));
    for (name, value) in theirs.iter_mut().filter(|(_, value)| **value == "?") {
        *value = ours[name];
    }
    assert_eq!(ours, theirs);
}
