//! Learns from the functions in a snapshot which words are the program's, and which file a variable is in.

use rustc_hash::FxHashMap;

use super::graph::{EdgeKind, Graph, Node, NodeKind};
use crate::terms::Vocabulary;
use crate::terms::javascript::{EVENTS, TIMER_LINKS};

/// This bounds the search for the parts of a module.
const MODULE_EDGES: usize = 16;

#[derive(Default)]
pub(super) struct Code<'a> {
    /// A snapshot cuts sources short. So this has the words of the compiled functions alone.
    pub vocabulary: Vocabulary,
    /// This has each function's name, and whether one with that name is from outside Node.
    pub functions: FxHashMap<&'a str, bool>,
    /// The key is a context.
    pub files: FxHashMap<Node, &'a str>,
    /// The key is the cell of a module's export, and the value has its name and its file.
    pub exports: FxHashMap<Node, (&'a str, &'a str)>,
}

impl<'a> Code<'a> {
    pub(super) fn of(graph: &'a Graph) -> Self {
        let mut code = Self::default();
        for node in graph.nodes() {
            match (graph.kind(node), graph.name(node)) {
                (NodeKind::Closure, _) => code.add_closure(graph, node),
                (NodeKind::Code, "(constant pool)") => {
                    code.add_words(graph, node);
                    // Node 20 gives no name to the list of an object literal's keys.
                    let is_literal = |&part: &Node| {
                        graph.kind(part) == NodeKind::Code && graph.name(part).is_empty()
                    };
                    for literal in graph.children(node).filter(is_literal) {
                        code.add_words(graph, literal);
                    }
                }
                (
                    NodeKind::Code,
                    "system / ObjectBoilerplateDescription" | "system / ScopeInfo",
                ) => code.add_words(graph, node),
                (NodeKind::Hidden, "system / SourceTextModule" | "system") => {
                    _ = code.add_exports(graph, node)
                }
                _ => {}
            }
        }
        code
    }

    /// Returns the name of a property, unless it may be data.
    pub(super) fn key(&self, name: &str) -> Option<String> {
        let symbol = name
            .strip_prefix("<symbol ")
            .and_then(|rest| rest.strip_suffix('>'));
        let word = symbol.unwrap_or(name);
        let is_known = self.vocabulary.has(word) || word == EVENTS || TIMER_LINKS.contains(&word);
        is_known.then(|| match symbol {
            Some(word) if !word.starts_with('#') => format!("[{word}]"),
            _ => word.into(),
        })
    }

    fn add_words(&mut self, graph: &Graph, node: Node) {
        for string in graph
            .children(node)
            .filter(|&child| graph.kind(child) == NodeKind::String)
        {
            self.vocabulary.add(graph.name(string).as_bytes());
        }
    }

    fn add_closure(&mut self, graph: &'a Graph, closure: Node) {
        let file = graph
            .internal(closure, "shared")
            .and_then(|shared| file_of(graph, shared));
        *self.functions.entry(graph.name(closure)).or_default() |=
            file.is_some_and(|file| !file.starts_with("node:"));
        let mut context = graph.internal(closure, "context");
        while let Some((inner, file)) = context
            .filter(|&context| graph.is_context(context))
            .zip(file)
            && self.files.insert(inner, file).is_none()
        {
            context = graph.internal(inner, "previous");
        }
    }

    /// A module has a table in which each name is followed by its cell.
    fn add_exports(&mut self, graph: &'a Graph, module: Node) -> Option<()> {
        let parts = || graph.children(module).take(MODULE_EDGES);
        let file = parts().find_map(|part| {
            let closure = graph.internal(part, "function").unwrap_or(part);
            file_of(graph, graph.internal(closure, "shared").unwrap_or(closure))
        })?;
        let table = parts().find(|&part| graph.kind(part) == NodeKind::Array)?;
        for edge in graph
            .edges(table)
            .skip(1)
            .filter(|&edge| graph.edge_kinds[edge] != EdgeKind::Weak)
        {
            let [name, cell] = [graph.targets[edge - 1], graph.targets[edge]];
            if graph.kind(name) == NodeKind::String && graph.name(cell) == "system / Cell" {
                self.exports.entry(cell).or_insert((graph.name(name), file));
            }
        }
        Some(())
    }
}

/// Returns the path of a function's script. A URL can have data after its path, or in its place.
fn file_of(graph: &Graph, shared: Node) -> Option<&str> {
    let script = graph
        .internal(shared, "script")
        .or_else(|| graph.internal(shared, "script_or_debug_info"))?;
    let name = graph.name(script).trim_start_matches("system / Script / ");
    let is_no_path = name.is_empty() || name.starts_with("system") || name.starts_with("data:");
    name.split(['?', '#']).next().filter(|_| !is_no_path)
}
