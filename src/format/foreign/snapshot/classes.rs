//! Gives each node of a snapshot the class that a live walk would.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Code;
use super::graph::{Graph, MAX_KEYS, Node, NodeKind};
use crate::model::Pool;
use crate::terms::javascript::{self, Owner};
use crate::walk::{Class, ClassId, ClassRole, Names};

const CODE: &str = "(compiled code)";
/// This is the class of memory outside the heap, such as the data of a buffer.
const EXTERNAL: &str = "(external)";

/// This has the kind of a receiver, its name and its map.
type ReceiverKey = (NodeKind, u32, Option<Node>);

pub(super) struct Classes<'a> {
    graph: &'a Graph,
    code: &'a Code<'a>,
    receivers: FxHashMap<ReceiverKey, (ClassId, Rc<Owner>)>,
    internals: FxHashMap<(&'static str, ClassRole), ClassId>,
}

impl<'a> Classes<'a> {
    pub(super) fn new(graph: &'a Graph, code: &'a Code<'a>) -> Self {
        Self {
            graph,
            code,
            receivers: FxHashMap::default(),
            internals: FxHashMap::default(),
        }
    }

    pub(super) fn of_receiver(&mut self, node: Node, names: &mut Names) -> (ClassId, Rc<Owner>) {
        let id = (
            self.graph.kind(node),
            self.graph.node_names[node as usize],
            self.graph.internal(node, "map"),
        );
        if let Some(known) = self.receivers.get(&id) {
            return known.clone();
        }
        let (class, owner) = self.describe_receiver(node, id.2);
        let described = (names.add_class(class), Rc::new(owner));
        self.receivers.insert(id, described.clone());
        described
    }

    fn describe_receiver(&self, node: Node, map: Option<Node>) -> (Class, Owner) {
        let graph = self.graph;
        let name = graph.name(node);
        let is_own = self.code.functions.get(name).copied();
        let is_prototype = || {
            graph.edges(node).take(MAX_KEYS).any(|edge| {
                graph.edge_name(edge) == "constructor"
                    && graph.kind(graph.targets[edge]) == NodeKind::Closure
            })
        };
        match graph.kind(node) {
            NodeKind::Closure => {
                let owner = if is_own == Some(true) && !name.is_empty() {
                    Owner::Named(name.into())
                } else {
                    Owner::BuiltIn
                };
                (
                    javascript::class_of_closures(graph.function_name(node)),
                    owner,
                )
            }
            // The name of such a node is its pattern.
            NodeKind::Regexp => javascript::class_of_instances("RegExp", false),
            _ if graph.is_global(node) => (Class::new("global", ClassRole::Module), Owner::Plain),
            _ if graph.internal(node, "parameters_and_registers").is_some() => {
                (javascript::class_of_suspended_functions(), Owner::BuiltIn)
            }
            _ if is_prototype() => (javascript::class_of_plain_objects(&[]), Owner::Plain),
            _ if name == "Object" => (
                javascript::class_of_plain_objects(&self.keys_of(node, map)),
                Owner::Plain,
            ),
            // A name that is no function's comes from `Symbol.toStringTag`, and can be data.
            _ if name.is_empty() || is_own.is_none() && !self.code.vocabulary.has(name) => {
                (javascript::class_of_plain_objects(&[]), Owner::Plain)
            }
            _ => javascript::class_of_instances(name, is_own == Some(true)),
        }
    }

    /// A property that is a small integer has no edge, and maps share their lists of keys. So the
    /// keys are those of the list, up to the last that has an edge.
    fn keys_of(&self, object: Node, map: Option<Node>) -> Vec<Option<String>> {
        let graph = self.graph;
        let descriptors = map.and_then(|map| graph.internal(map, "descriptors"));
        let listed = descriptors
            .into_iter()
            .flat_map(|list| graph.children(list).take(3 * MAX_KEYS));
        let mut keys = Vec::from_iter(
            listed
                .filter(|&key| graph.kind(key) == NodeKind::String)
                .map(|key| graph.name(key)),
        );
        let with_edges = FxHashSet::from_iter(
            graph
                .edges(object)
                .take(MAX_KEYS)
                .map(|edge| graph.edge_name(edge)),
        );
        keys.truncate(
            keys.iter()
                .rposition(|key| with_edges.contains(key))
                .map_or(0, |last| last + 1),
        );
        keys.into_iter().map(|key| self.code.key(key)).collect()
    }

    pub(super) fn of_internal(
        &mut self,
        node: Node,
        is_of_a_module: bool,
        names: &mut Names,
    ) -> ClassId {
        use ClassRole::{BuiltIn, Module, Part};
        let name = self.graph.name(node);
        let (class, role) = match self.graph.kind(node) {
            NodeKind::String => ("(string)", BuiltIn),
            NodeKind::ConcatenatedString => ("(concatenated string)", BuiltIn),
            NodeKind::SlicedString => ("(sliced string)", BuiltIn),
            NodeKind::Number => ("(number)", BuiltIn),
            NodeKind::Bigint => ("(bigint)", BuiltIn),
            NodeKind::Symbol => ("(symbol)", BuiltIn),
            NodeKind::Code => (CODE, Module),
            NodeKind::Shape => ("(object shape)", Module),
            NodeKind::Array => ("(array)", Part),
            NodeKind::Native | NodeKind::Synthetic => (EXTERNAL, Part),
            NodeKind::Object if is_of_a_module => ("(context)", Module),
            NodeKind::Object => ("(context)", Part),
            _ if name.starts_with("system / NativeContext") => ("(context)", Module),
            _ if name == "system / SourceTextModule" || self.code.exports.contains_key(&node) => {
                ("(system)", Module)
            }
            _ => ("(system)", Part),
        };
        *self.internals.entry((class, role)).or_insert_with(|| {
            names.add_class(Class {
                awaits_collector: class == CODE,
                pool: (class == EXTERNAL).then_some(Pool::External),
                ..Class::new(class, role)
            })
        })
    }
}
