//! The imports of the source follow the layout that `docs/architecture.md` describes.
#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Maps each module, such as `agent::python::vm::gil`, to its source without comments and tests.
type Modules = BTreeMap<String, String>;

fn read_modules(folder: &Path, modules: &mut Modules) {
    for path in std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        let name = path.to_str().unwrap();
        if name.contains("/test") {
            continue;
        }
        if path.is_dir() {
            read_modules(&path, modules);
        } else if let Some(name) = name.strip_suffix(".rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|&line| line != "mod tests {");
            let code = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
            let name = name
                .trim_start_matches("src/")
                .trim_end_matches("/mod")
                .replace('/', "::");
            modules.insert(name, code.join("\n"));
        }
    }
}

/// Returns the paths that `text` starts with. A list in braces gives one path for each entry.
fn paths_at(text: &mut &str) -> Vec<String> {
    let is_path = |c: char| c.is_alphanumeric() || c == '_' || c == ':';
    *text = text.trim_start();
    let (start, rest) = text.split_at(text.find(|c| !is_path(c)).unwrap_or(text.len()));
    *text = rest;
    if !start.ends_with("::") || !rest.starts_with('{') {
        return vec![start.into()];
    }
    let mut paths = Vec::new();
    while !text.starts_with('}') {
        *text = &text[1..];
        let entries = paths_at(text).into_iter().filter(|entry| !entry.is_empty());
        paths.extend(entries.map(|entry| format!("{start}{entry}")));
        *text = text.trim_start_matches(|c| c != ',' && c != '}');
    }
    *text = &text[1..];
    paths
}

/// Returns the module that defines what `path` names within `module`. It follows re-exports.
fn definer(modules: &Modules, module: &str, path: &str) -> String {
    let mut at = module.to_owned();
    for word in path.split("::") {
        let child = format!("{at}::{word}").trim_start_matches(':').to_owned();
        match word {
            "crate" => at.clear(),
            "super" => at.truncate(at.rfind("::").unwrap_or(0)),
            "self" => {}
            _ if modules.contains_key(&child) => at = child,
            _ => {
                let code = modules.get(&at).map_or("", String::as_str);
                let mut imported = code
                    .split("use ")
                    .skip(1)
                    .flat_map(|mut rest| paths_at(&mut rest));
                let origin = imported.find(|path| path.ends_with(&format!("::{word}")));
                return origin.map_or(at.clone(), |path| definer_of_import(modules, &at, &path));
            }
        }
    }
    at
}

/// An import from another crate counts as a part of the module that has it.
fn definer_of_import(modules: &Modules, module: &str, path: &str) -> String {
    let first = path.split("::").next().unwrap();
    let is_ours = ["crate", "super", "self"].contains(&first)
        || modules.contains_key(&format!("{module}::{first}"));
    if is_ours {
        definer(modules, module, path)
    } else {
        module.into()
    }
}

/// Maps each module to those that it uses. A re-export is no use.
fn imports() -> BTreeMap<String, BTreeSet<String>> {
    let mut modules = Modules::new();
    read_modules(Path::new("src"), &mut modules);
    let used_by = |module: &String| {
        let code = &modules[module];
        let starts = ["crate::", "super::", "self::"]
            .iter()
            .flat_map(|start| code.match_indices(start));
        let is_use = |&(at, _): &(usize, &str)| {
            !["::", ") use ", "pub use ", "pub(in "]
                .iter()
                .any(|end| code[..at].ends_with(end))
        };
        let paths = starts
            .filter(is_use)
            .flat_map(|(at, _)| paths_at(&mut &code[at..]));
        paths
            .map(|path| definer(&modules, module, &path))
            .filter(|used| used != module)
            .collect()
    };
    modules
        .keys()
        .map(|module| (module.clone(), used_by(module)))
        .collect()
}

#[test]
fn the_files_of_the_agents_have_no_import_cycle() {
    let mut left = imports();
    left.retain(|module, _| module.starts_with("agent"));
    assert!(left["agent::python::tracker"].contains("agent::python::vm::gil"));
    // A module that uses none of those that are left is in no cycle.
    while let Some(leaf) = left
        .keys()
        .find(|&module| left[module].iter().all(|used| !left.contains_key(used)))
    {
        left.remove(&leaf.clone());
    }
    assert_eq!(Vec::from_iter(left.keys()), [""; 0]);
}

#[test]
fn each_folder_imports_only_from_those_before_it() {
    let order = [
        "support", "error", "model", "layouts", "ipc", "schedule", "walk", "terms", "probe",
        "agent", "demo", "format", "source", "analysis", "archive", "report", "serve", "tui",
        "cli",
    ];
    let rank = |module: &str| {
        order
            .iter()
            .position(|folder| module.split("::").next() == Some(folder))
    };
    for (module, used) in imports()
        .iter()
        .filter(|(module, _)| !["error", "lib", "main"].contains(&&***module))
    {
        assert!(rank(module).is_some(), "{module} is not in the list");
        for used in used {
            assert!(rank(used) <= rank(module), "{module} uses {used}");
        }
    }
}

#[test]
fn the_code_that_touches_cpython_calls_nothing_above_it() {
    let shared = ["agent::guard", "agent::symbols", "agent::python::entry"];
    for (module, used) in imports()
        .iter()
        .filter(|(module, _)| module.starts_with("agent::python::vm"))
    {
        for used in used {
            assert!(
                used.starts_with("agent::python::vm")
                    || used.starts_with("layouts")
                    || shared.contains(&&**used),
                "{module} uses {used}"
            );
        }
    }
}
