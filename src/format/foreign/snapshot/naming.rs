//! Gives the roots and the edges of a snapshot the names that a live walk would.

use rustc_hash::{FxHashMap, FxHashSet};

use super::classes::Classes;
use super::code::Code;
use super::graph::{Edge, EdgeKind, Graph, MAX_KEYS, Node, NodeKind};
use super::{Heap, WEAK, address_of};
use crate::terms::javascript::{self, EVENTS, Fields, Owner};
use crate::walk::{ClassId, Field, FieldId, FieldRole, Names, Reference};

/// Says what the owner of a node uses it for.
#[derive(Clone, Copy)]
enum Purpose {
    Events,
    MapTable,
    Locals(FieldId),
}

struct Namer<'a> {
    graph: &'a Graph,
    code: &'a Code<'a>,
    classes: Classes<'a>,
    names: Names,
    common: Fields,
    fields: Vec<FieldId>,
    purposes: FxHashMap<Node, Purpose>,
    /// The key has the class of the owner, and the name of the edge.
    properties: FxHashMap<(Option<ClassId>, u32), FieldId>,
    variables: FxHashMap<(u32, Option<&'a str>, bool), FieldId>,
}

pub(super) fn name_all(graph: Graph) -> Heap {
    let mut names = Names::new(javascript::SCOPES);
    let code = Code::of(&graph);
    let mut namer = Namer {
        graph: &graph,
        code: &code,
        classes: Classes::new(&graph, &code),
        common: Fields::new(&mut names),
        names,
        fields: vec![WEAK; graph.targets.len()],
        purposes: FxHashMap::default(),
        properties: FxHashMap::default(),
        variables: FxHashMap::default(),
    };
    for node in graph
        .nodes()
        .filter(|&node| graph.kind(node) == NodeKind::Object)
    {
        namer.note_purposes(node);
    }
    let classes = graph.nodes().map(|node| namer.name(node)).collect();
    namer.drop_second_edges();
    // The names come last in the file, and without them no chain would mean anything.
    let roots = if graph.string_ends.is_empty() {
        Vec::new()
    } else {
        namer.roots()
    };
    let Namer { names, fields, .. } = namer;
    Heap {
        names,
        roots,
        classes,
        fields,
        sizes: graph.sizes,
        first_edges: graph.first_edges,
        targets: graph.targets,
    }
}

impl<'a> Namer<'a> {
    /// The roots hang from a few levels of synthetic nodes, of which the first is the first node.
    fn roots(&mut self) -> Vec<Reference> {
        let graph = self.graph;
        let mut roots = Vec::new();
        let mut waiting = Vec::from_iter(graph.nodes().take(1));
        let mut seen = FxHashSet::default();
        while let Some(group) = waiting.pop() {
            let field = match graph.name(group) {
                "(Internalized strings)" | "(External strings)" => continue,
                "(Stack roots)" | "(Handle scope)" | "(Relocatable)" => Field {
                    is_guess: false,
                    ..javascript::local_on_the_stack()
                },
                // While a function is being optimised, the compiler lists here the objects that it uses.
                "(Strong roots)" => Field {
                    strength: javascript::local_on_the_stack().strength,
                    ..Field::new(javascript::ENGINE_ROOTS, FieldRole::Root)
                },
                name if name.ends_with("handles)") || name.starts_with("Node / ") => {
                    Field::new(javascript::NATIVE_HANDLE, FieldRole::Root)
                }
                _ => Field::new(javascript::ENGINE_ROOTS, FieldRole::Root),
            };
            let field = self.names.add_field(field);
            for edge in graph
                .edges(group)
                .filter(|&edge| graph.edge_kinds[edge] != EdgeKind::Weak)
            {
                let target = graph.targets[edge];
                if graph.kind(target) != NodeKind::Synthetic {
                    roots.push(Reference::to(address_of(target), field));
                } else if seen.insert(target) {
                    waiting.push(target);
                }
            }
        }
        roots
    }

    fn note_purposes(&mut self, object: Node) {
        let graph = self.graph;
        for edge in graph.edges(object) {
            let purpose = match (graph.edge_kinds[edge], graph.edge_name(edge)) {
                (EdgeKind::Property, EVENTS) => Purpose::Events,
                (EdgeKind::Internal, "table") => Purpose::MapTable,
                (EdgeKind::Internal, "parameters_and_registers") => {
                    let function = graph
                        .internal(object, "function")
                        .map_or("", |closure| graph.function_name(closure));
                    Purpose::Locals(self.names.add_field(javascript::local_of(function)))
                }
                _ => continue,
            };
            self.purposes.insert(graph.targets[edge], purpose);
        }
    }

    /// Names the node's edges, and returns its class.
    fn name(&mut self, node: Node) -> ClassId {
        let graph = self.graph;
        let is_context = graph.is_context(node);
        let is_receiver = !is_context
            && matches!(
                graph.kind(node),
                NodeKind::Object | NodeKind::Closure | NodeKind::Regexp
            );
        let is_of_a_module = is_context
            && graph
                .internal(node, "previous")
                .is_none_or(|outer| !graph.is_context(outer));
        let (class, owner) = if is_receiver {
            let (class, owner) = self.classes.of_receiver(node, &mut self.names);
            (class, Some(owner))
        } else {
            (
                self.classes
                    .of_internal(node, is_of_a_module, &mut self.names),
                None,
            )
        };
        let purpose = self.purposes.get(&node).copied();
        let mut of_block = is_context
            .then(|| variables_of_block(graph, node))
            .flatten()
            .unwrap_or_default()
            .into_iter();
        for edge in graph.edges(node) {
            let name = graph.edge_name(edge);
            self.fields[edge] = match (graph.edge_kinds[edge], &owner) {
                (EdgeKind::Weak | EdgeKind::Shortcut, _) => WEAK,
                _ if graph.kind(graph.targets[edge]) == NodeKind::Synthetic => WEAK,
                (EdgeKind::Internal, _) if name == "map" => self.common.map,
                // The entry of a weak map has an edge from its table and one from its key.
                (EdgeKind::Internal, _) if name.contains("part of key") => match graph.kind(node) {
                    NodeKind::Array => self.common.value,
                    _ => WEAK,
                },
                (EdgeKind::Context, _) => {
                    self.variable(node, graph.edge_names[edge], is_of_a_module)
                }
                (EdgeKind::Hidden, _) if is_context => match of_block.next() {
                    Some(name) => self.variable(node, name, false),
                    None => self.common.internal,
                },
                (EdgeKind::Property, Some(_)) if name == "__proto__" => WEAK,
                (EdgeKind::Property, Some(_)) if matches!(purpose, Some(Purpose::Events)) => {
                    self.property(None, &Owner::Events, edge)
                }
                (EdgeKind::Property, Some(_)) if graph.is_global(node) => {
                    let field = javascript::global(self.code.key(name).as_deref());
                    self.names.add_field(field)
                }
                (EdgeKind::Property, Some(owner)) => self.property(Some(class), owner, edge),
                (EdgeKind::Element, Some(_)) => self.common.element,
                (_, Some(_)) if is_a_store(name) => self.common.inner,
                (_, Some(_)) => self.common.internal,
                (_, None) => self.part_of_internal(node, edge, purpose),
            };
        }
        class
    }

    fn part_of_internal(&mut self, node: Node, edge: Edge, purpose: Option<Purpose>) -> FieldId {
        let graph = self.graph;
        match (graph.kind(node), purpose, graph.name(node)) {
            (_, Some(Purpose::Locals(field)), _) => field,
            (_, Some(Purpose::MapTable), _) => match place_in_entry(graph, node, edge) {
                Some(0) => self.common.key,
                Some(_) => self.common.value,
                None => self.common.element,
            },
            (NodeKind::Array, _, "(object properties)") => self.common.inner,
            (NodeKind::Array, ..) => self.common.element,
            (NodeKind::Native, ..) => self.common.internal,
            (_, _, "system / PromiseReaction") => self.common.reaction,
            // The global object has an edge of its own to the value of each such cell.
            (_, _, "system / PropertyCell") if graph.edge_name(edge) == "value" => WEAK,
            _ => match self.code.exports.get(&node) {
                Some((name, file)) => self.names.add_field(javascript::export(name, file)),
                None => self.common.inner,
            },
        }
    }

    /// An object has edges to its values, and so have its stores. The second edge would make each value look shared.
    fn drop_second_edges(&mut self) {
        let graph = self.graph;
        let mut last_owner = vec![Node::MAX; graph.node_kinds.len()];
        let mut is_done = vec![false; graph.node_kinds.len()];
        for owner in graph
            .nodes()
            .filter(|&node| matches!(graph.kind(node), NodeKind::Object | NodeKind::Closure))
        {
            for value in graph.edges(owner).filter(|&edge| {
                matches!(
                    graph.edge_kinds[edge],
                    EdgeKind::Property | EdgeKind::Element
                )
            }) {
                last_owner[graph.targets[value] as usize] = owner;
            }
            for store in graph.edges(owner).filter(|&edge| {
                graph.edge_kinds[edge] == EdgeKind::Internal
                    && matches!(graph.edge_name(edge), "properties" | "elements")
            }) {
                let store = graph.targets[store];
                if !std::mem::replace(&mut is_done[store as usize], true) {
                    for edge in graph
                        .edges(store)
                        .filter(|&edge| last_owner[graph.targets[edge] as usize] == owner)
                    {
                        self.fields[edge] = WEAK;
                    }
                }
            }
        }
    }

    fn property(&mut self, class: Option<ClassId>, owner: &Owner, edge: Edge) -> FieldId {
        let id = (class, self.graph.edge_names[edge]);
        if let Some(&known) = self.properties.get(&id) {
            return known;
        }
        // A dictionary has as many keys as entries, so only names are remembered.
        let Some(key) = self.code.key(self.graph.edge_name(edge)) else {
            return self.common.property;
        };
        let field = self.common.of_property(&mut self.names, Some(&key), owner);
        self.properties.insert(id, field);
        field
    }

    fn variable(&mut self, context: Node, name: u32, is_of_a_module: bool) -> FieldId {
        let file = self.code.files.get(&context).copied();
        let field = || {
            let field = javascript::variable(self.graph.string(name), file, is_of_a_module);
            field.map_or(self.common.internal, |field| self.names.add_field(field))
        };
        *self
            .variables
            .entry((name, file, is_of_a_module))
            .or_insert_with(field)
    }
}

/// V8 names no edge from the context of a block. Its scope has the names in order, but a variable
/// that is a small integer has no edge, and so the names serve only if each has one.
fn variables_of_block(graph: &Graph, context: Node) -> Option<Vec<u32>> {
    let unnamed = graph
        .edges(context)
        .filter(|&edge| graph.edge_kinds[edge] == EdgeKind::Hidden)
        .count();
    let scope = graph
        .internal(context, "scope_info")
        .filter(|_| unnamed > 0)?;
    let strings = graph
        .children(scope)
        .take(MAX_KEYS)
        .filter(|&name| graph.kind(name) == NodeKind::String);
    Some(Vec::from_iter(
        strings.map(|name| graph.node_names[name as usize]),
    ))
    .filter(|names| names.len() == unnamed)
}

fn is_a_store(edge_name: &str) -> bool {
    matches!(
        edge_name,
        "properties" | "elements" | "table" | "backing_store" | "parameters_and_registers"
    )
}

/// Returns 0 for the key of a `Map`'s entry and 1 for its value, or `None` in the table of a `Set`.
///
/// The table has two words as an array and three as a table. Then come its buckets, whose number is
/// a power of two, and for each of those two entries of three words.
fn place_in_entry(graph: &Graph, table: Node, edge: Edge) -> Option<u64> {
    let words = (graph.sizes[table as usize] / 8).checked_sub(5)?;
    let buckets = Some(words / 7).filter(|buckets| words % 7 == 0 && buckets.is_power_of_two())?;
    Some(
        graph
            .edge_name(edge)
            .parse::<u64>()
            .ok()?
            .checked_sub(3 + buckets)?
            % 3,
    )
}
